"""Jumps built from the pilot runs (Green 2003), through a mixture fitted to each posterior.

A point is standardised by its component, cut short or padded with normal noise, and placed in a
component of the other model. If the mixtures fit well, nearly every jump is accepted.
"""

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.jumps.models.population import Population, choose, standardised
from bayesavg.marginal.mixture import Reading, SkirtedNormals
from bayesavg.marginal.transforms import LOG_ROOT_TWO_PI, log_standard_normal


def automatic_jump(population: Population) -> Floats:
    pilots, rng, out = population.pilots, population.rng, population.staying()
    widest = max(pilot.target.dimension for pilot in pilots)
    standard, heights = rng.standard_normal((len(population), widest)), np.empty(len(population))
    for model, chains, points in population.groups():
        proposal, d = pilots[model].proposal, points.free.shape[1]
        (inner, log_jacobian), mixture = proposal.forward(points.free), proposal.mixture
        reading = mixture.read(inner)
        own = choose(reading.shares, rng)
        standard[chains, :d] = standardised(mixture, inner, own)
        rest = _log_rest(mixture, reading, own, standard[chains, d:])
        heights[chains] = points.log_posterior - log_jacobian + rest
    aims = (population.model + rng.integers(1, len(pilots), len(population))) % len(pilots)
    aims[~population.willing(len(aims))] = -1
    for model in np.unique(aims[aims >= 0]).tolist():
        chains, pilot = np.flatnonzero(aims == model), pilots[model]
        mixture, d = pilot.proposal.mixture, pilot.target.dimension
        own = rng.choice(len(mixture), len(chains), p=mixture.weights)
        inner = mixture.means[own] + mixture.stretched(standard[chains, :d], own)
        points = pilot.target.at(pilot.proposal.backward(inner))
        rest = _log_rest(mixture, mixture.read(inner), own, standard[chains, d:])
        height = points.log_posterior - pilot.proposal.forward(points.free)[1] + rest
        population.offer(model, chains, points, height - heights[chains], out)
    return out


def _log_rest(mixture: SkirtedNormals, reading: Reading, own: Ints, padding: Floats) -> Floats:
    """One side's factors in the acceptance ratio, besides its posterior density."""
    share = reading.shares[own, np.arange(len(own))] / mixture.weights[own]
    stretch = mixture.log_volumes[own] - mixture.dimension * LOG_ROOT_TWO_PI
    return np.asarray(np.log(share) + stretch + log_standard_normal(padding))
