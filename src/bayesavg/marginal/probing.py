"""Looks for posterior mass that an importance sample never reached.

Weights cannot show what was not drawn. Markov chains can: started at the heaviest points, and
following posterior x min(weight, a cap), they spread through whatever is covered thinly.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.marginal.blend import Blend, Sample
from bayesavg.marginal.moves import Chains, Kernel
from bayesavg.marginal.target import Points, Target, resample

_SWEEPS = 16
_SAFE_WEIGHT = 5.0
"""No probe is needed if no weight is more than this many times the mean."""


@dataclass(frozen=True)
class Probe:
    ends: Floats
    beyond: float = 0.0
    """About what share of the posterior has a weight above any in the sample."""
    escaped: float = 0.0
    """The share of chains that reached where one point would outweigh a third of the sample."""


def probe(target: Target, blend: Blend, sample: Sample) -> Probe:
    count = len(sample.points)
    chain_count = min(256 + count // 64, 4096, target.calls_left // _SWEEPS)
    if not sample.weights.max() * count > _SAFE_WEIGHT or not chain_count:
        return Probe(sample.points.free[:0])

    def log_weights(points: Points) -> Floats:
        """On the scale of the sample's, which sum to one."""
        log_total = sample.log_evidence + math.log(count)
        return points.log_posterior - blend.log_density(points) - log_total

    def log_target(points: Points) -> Floats:
        return points.log_posterior + np.minimum(log_weights(points), math.log(sample.ceiling))

    starts = sample.points[resample(sample.weights**2, chain_count, target.rng)]
    chains = Chains(target, starts, log_target, Kernel.local(blend.proposals[0]))
    while chains.sweeps < _SWEEPS:
        for _ in range(4):
            chains.sweep()
        weights = np.exp(log_weights(chains.points))
        if not (above := float((weights > 1.01 * sample.weights.max()).mean())):
            break
    capped_mass = sample.weights @ np.minimum(sample.weights / sample.ceiling, 1)
    return Probe(chains.points.free, above * float(capped_mass), float((weights > 0.5).mean()))
