"""How far apart two distributions are, from draws of each.

Both are binned at quantiles of the pooled draws, so a monotone change of scale alters nothing and
point masses need no special care. A jackknife over runs of draws removes the bias of counting, and
gives an error that allows for autocorrelation.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats

RUNS = 20
_LEAST_IN_BIN = 20
_PRIOR_COUNT = 0.5
_EMPTY_BIN_VARIANCE = math.pi**2 / 6
"""Of the log of the mass beyond a sample's last draw."""
_RIDGE = 1e-9


class Distances(NamedTuple):
    values: Floats
    """KL(first || second), KL(second || first), Jensen-Shannon and Hellinger."""
    errors: Floats
    uncovered: float
    """The larger share of either's draws that lie in bins where the other has none."""


def distances(first: Floats, second: Floats) -> Distances:
    edges = _edges(first, second)
    by_run = [_counts(draws, edges) for draws in (first, second)]
    p, q = (counts.sum(axis=0) for counts in by_run)
    whole = _plug_in(p, q)
    # The samples are independent, so their biases add and so do their variances.
    without = np.array([_plug_in(p - by_run[0], q), _plug_in(p, q - by_run[1])])
    bias = (RUNS - 1) * (without.mean(axis=2) - whole).sum(axis=0)
    uncovered = np.array([p[q == 0].sum() / p.sum(), q[p == 0].sum() / q.sum(), 0, 0])
    # The jackknife sees neither its own correction's noise, nor that of a count that stays zero.
    unseen = (bias / 2) ** 2 + uncovered**2 * _EMPTY_BIN_VARIANCE
    errors = np.sqrt((RUNS - 1) * without.var(axis=2).sum(axis=0) + unseen)
    values = np.clip(whole - bias, 0, [math.inf, math.inf, math.log(2), 1])
    errors[3] = math.sqrt(values[3] + errors[3]) - math.sqrt(values[3])
    values[3] = math.sqrt(values[3])
    return Distances(values, errors, float(uncovered.max()))


def most_telling(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Draws by (draw, quantity) reduced to one number each: the log ratio of two normal fits.

    No function of the draws can raise a divergence, and for normal distributions this one keeps it.
    The fits use the first third of the draws, and the rest are returned.
    """
    cuts = [len(draws) // 3 for draws in (first, second)]
    pooled = np.vstack([first[: cuts[0]], second[: cuts[1]]])
    centre, scale = pooled.mean(axis=0), np.where(np.ptp(pooled, axis=0), pooled.std(axis=0), 1)
    first, second = (first - centre) / scale, (second - centre) / scale
    rest = np.vstack([first[cuts[0] :], second[cuts[1] :]])
    ratios = _squared_distance(rest, second[: cuts[1]]) - _squared_distance(rest, first[: cuts[0]])
    return ratios[: len(first) - cuts[0]], ratios[len(first) - cuts[0] :]


def _squared_distance(points: Floats, sample: Floats) -> Floats:
    covariance = np.cov(sample, rowvar=False) + _RIDGE * np.eye(sample.shape[1])
    white = np.linalg.solve(np.linalg.cholesky(covariance), (points - sample.mean(axis=0)).T)
    return np.asarray((white**2).sum(axis=0))


def _edges(first: Floats, second: Floats) -> Floats:
    """Bins narrow towards the tails, where the ratio of the densities changes fastest."""
    count = min(len(first), len(second))
    bins = max(3, round(2 * count ** (1 / 3)))
    levels = (1 - np.cos(np.pi * np.arange(1, bins) / bins)) / 2
    levels = levels[np.minimum(levels, 1 - levels) * 2 * count >= _LEAST_IN_BIN]
    pooled = np.concatenate([first, second])
    shares = np.repeat([1 / len(first), 1 / len(second)], [len(first), len(second)])
    edges = np.quantile(pooled, levels, weights=shares, method="inverted_cdf")
    # A point mass gets a bin of its own.
    distinct, repeats = np.unique(edges, return_counts=True)
    heavy = (repeats > 1) | ((pooled[:, None] == distinct).sum(axis=0) >= _LEAST_IN_BIN)
    # So does a stretch that only one of them reaches.
    low, high = max(first.min(), second.min()), min(first.max(), second.max())
    ends = [low] * int((pooled < low).sum() >= _LEAST_IN_BIN)
    ends += [np.nextafter(high, math.inf)] * int((pooled > high).sum() >= _LEAST_IN_BIN)
    return np.unique(np.concatenate([distinct, np.nextafter(distinct[heavy], math.inf), ends]))


def _counts(draws: Floats, edges: Floats) -> Floats:
    """By (run, bin)."""
    bins, runs = len(edges) + 1, np.arange(len(draws)) * RUNS // len(draws)
    places = runs * bins + np.searchsorted(edges, draws, "right")
    return np.bincount(places, minlength=RUNS * bins).reshape(RUNS, bins).astype(float)


def _plug_in(first: Floats, second: Floats) -> Floats:
    """The four divergences, with Hellinger's squared, for counts along the last axis."""
    sizes = [counts.sum(axis=-1, keepdims=True) for counts in (first, second)]
    p, q = np.broadcast_arrays(first / sizes[0], second / sizes[1])
    middle = np.maximum((p + q) / 2, 1e-300)
    return np.array(
        [
            _relative_entropy(p, np.maximum(q, _PRIOR_COUNT / sizes[1])),
            _relative_entropy(q, np.maximum(p, _PRIOR_COUNT / sizes[0])),
            (_relative_entropy(p, middle) + _relative_entropy(q, middle)) / 2,
            1 - np.sqrt(p * q).sum(axis=-1),
        ]
    )


def _relative_entropy(p: Floats, q: Floats) -> Floats:
    return np.asarray(np.vecdot(p, np.log(np.where(p > 0, p / q, 1.0))))
