"""Fits the mixture to weighted points by EM, splitting and dropping components as they merit."""

import numpy as np

from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.weights import thin
from bayesavg.marginal.mixture import FREEDOM, Reading, SkirtedNormals
from bayesavg.marginal.target import effective_count

_MOST_COMPONENTS = 64
_LEAST_GAIN = 0.001
"""A split must add this much to the mean log density."""


def first_guess(points: Floats) -> SkirtedNormals:
    """One component, from quantiles, since a prior may have no moments."""
    low, middle, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
    spread = np.where(high > low, (high - low) / 2, 1.0)
    return SkirtedNormals(np.ones(1), middle[None], np.diag(spread)[None])


def refit(
    mixture: SkirtedNormals, points: Floats, weights: Floats, rounds: int = 1
) -> SkirtedNormals:
    """Improve `mixture`. Weights sum to one. Each round may double the number of components."""
    mixture = _pruned(_iterated(mixture, points, weights, 2), points, weights)
    for _ in range(rounds):
        grown = _grown(mixture, points, weights)
        if len(grown) == len(mixture):
            break
        mixture = _iterated(grown, points, weights, 2)
    return mixture


def _iterated(
    mixture: SkirtedNormals, points: Floats, weights: Floats, steps: int
) -> SkirtedNormals:
    for _ in range(steps):
        reading = mixture.read(points)
        mixture = _updated(mixture, points, reading.shares * weights, _pulls(mixture, reading))
    return mixture


def _pulls(mixture: SkirtedNormals, reading: Reading) -> Floats:
    """How much each point counts in a component's moments: less, far out in the skirt."""
    in_skirt = (FREEDOM + mixture.dimension) / (FREEDOM + reading.squares)
    return np.asarray(1 - reading.heavy + reading.heavy * in_skirt)


def _updated(
    mixture: SkirtedNormals, points: Floats, masses: Floats, pulls: Floats
) -> SkirtedNormals:
    """The M step, in each component's own standard coordinates, where rounding does no harm."""
    totals, d = masses.sum(axis=1), mixture.dimension
    alive = np.flatnonzero(totals > 1e-7 * totals.max())
    shifts, scatters = np.empty((len(alive), d)), np.empty((len(alive), d, d))
    for place, k in enumerate(alive):
        rows = np.flatnonzero(masses[k] > 1e-6 * totals[k] / len(points))
        pull = masses[k, rows] * pulls[k, rows] / totals[k]
        standard = (points.take(rows, axis=0) - mixture.means[k]) @ mixture.inverses[k].T
        shifts[place] = pull @ standard / pull.sum()
        standard -= shifts[place]
        scatters[place] = (standard.T * pull) @ standard
    counts = totals[alive] ** 2 / np.einsum("kn,kn->k", masses, masses)[alive]
    old = mixture.factors[alive]
    means = mixture.means[alive] + np.einsum("kij,kj->ki", old, shifts)
    return SkirtedNormals(
        totals[alive] / totals[alive].sum(), means, old @ _shrunk_roots(scatters, counts)
    )


def _shrunk_roots(scatters: Floats, counts: Floats) -> Floats:
    """Roots of the scatter matrices, with as much of the correlations removed as is noise.

    The coordinates are those of the last fit, so what little data cannot tell stays as it was.
    """
    d = scatters.shape[1]
    sds = np.sqrt(np.einsum("kii->ki", scatters) + 1 / counts[:, None] ** 2)
    correlations = scatters / (sds[:, :, None] * sds[:, None, :]) * (1 - np.eye(d))
    signal = np.einsum("kij,kij->k", correlations, correlations)
    noise = d * (d - 1) / counts
    kept = np.minimum(1 - noise / np.maximum(signal, noise + 1e-300), counts / (counts + d))
    roots = np.linalg.cholesky(kept[:, None, None] * correlations + np.eye(d))
    return np.asarray(sds[:, :, None] * roots)


def component_price(dimension: int) -> float:
    """The log likelihood that a component must earn, as in AIC. Correlations are half shrunk."""
    return 2 * dimension + 4 + dimension * (dimension - 1) / 4


def _pruned(mixture: SkirtedNormals, points: Floats, weights: Floats) -> SkirtedNormals:
    """Without the components that the others can stand in for."""
    if len(mixture) == 1:
        return mixture
    shares, kept = mixture.read(points).shares, np.arange(len(mixture))
    for _ in range(1 + len(mixture) // 8):
        masses = shares * weights
        totals = masses.sum(axis=1)
        losses = np.log(np.maximum(1 - totals, 1e-15)) - np.log(1 + 1e-15 - shares) @ weights
        worths = losses * totals / (np.einsum("kn,kn->k", masses, masses) + 1e-300)
        worths[totals > 0.9] = np.inf
        if worths[worst := worths.argmin()] > component_price(mixture.dimension) / 2:
            break
        kept, shares = np.delete(kept, worst), np.delete(shares, worst, axis=0)
        shares /= shares.sum(axis=0)
    return mixture if len(kept) == len(mixture) else _iterated(mixture[kept], points, weights, 1)


def _grown(mixture: SkirtedNormals, points: Floats, weights: Floats) -> SkirtedNormals:
    masses, room = mixture.read(points).shares * weights, _MOST_COMPONENTS - len(mixture)
    parts = [mixture[k : k + 1] for k in range(len(mixture))]
    for k in np.argsort(-mixture.weights):
        if room > 0 and (mass := masses[k].sum()) > 0:
            rows, shares = thin(masses[k] / mass, 500 + 100 * mixture.dimension, 0.5)
            parts[k] = _split(parts[k], points[rows], shares / shares.sum(), _LEAST_GAIN / mass)
            room -= len(parts[k]) - 1
    return SkirtedNormals.joined(parts, mixture.weights)


def _split(
    single: SkirtedNormals, points: Floats, weights: Floats, least_gain: float
) -> SkirtedNormals:
    """Two components in place of one, if they fit enough better."""
    count, d = effective_count(weights), single.dimension
    if count < 4 * (d + 2):
        return single
    reading, twins = single.read(points), SkirtedNormals.joined([single, single], [1, 1])
    pulls, needed = _pulls(single, reading), max(component_price(d) / count, least_gain)
    standard = (points - single.means[0]) @ single.inverses[0].T
    pairs = [
        _updated(twins, points, np.stack([side, ~side]) * weights, np.vstack([pulls, pulls]))
        for side in _cuts(standard, reading.squares[0], weights * pulls[0] ** 2)
    ]

    def gain(pair: SkirtedNormals) -> float:
        return float(weights @ (pair.read(points).log_density - reading.log_density))

    gains = [gain(pair) for pair in pairs]
    # A hard cut costs a little, which EM wins back only if there is something to find.
    if max(gains) < needed / 2 - 0.025:
        return single
    best = _iterated(pairs[int(np.argmax(gains))], points, weights, 4)
    return best if gain(best) > needed else single


def _cuts(standard: Floats, squares: Floats, weights: Floats) -> list[Bools]:
    """Ways to halve points: across their skew, across their flattest axis, and by distance."""
    excess = weights * (squares - weights @ squares / weights.sum())
    flattest = np.linalg.eigh((standard.T * excess) @ standard)[1][:, 0]
    return [
        standard @ (excess @ standard) > 0,
        standard @ flattest > 0,
        squares > standard.shape[1],
    ]
