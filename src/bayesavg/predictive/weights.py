"""Errors of summed scores, and weights other than those of `core.simplex`."""

import math

import numpy as np

from bayesavg.core.arrays import Floats, Ints, r_factor

_CELLS_PER_CHUNK = 2**20
_FEWEST_REPLICATES, _MOST_REPLICATES, _BOOTSTRAP_CELLS = 1_000, 20_000, 2**24


def by_cluster(pointwise: Floats, clusters: Ints | None) -> Floats:
    """Rows summed within each cluster. Clusters are numbered from zero."""
    if clusters is None:
        return pointwise
    sums = np.zeros((clusters.max() + 1, *pointwise.shape[1:]))
    np.add.at(sums, clusters, pointwise)
    return sums


def error_of_sum(pointwise: Floats, clusters: Ints | None = None) -> float:
    """The standard error of the sum, with rows or clusters independent.

    It is infinite if a value is, or if there is only one row.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        if not math.isfinite(total := pointwise.sum()):
            return math.inf
        deviations = by_cluster(pointwise - total / len(pointwise), clusters)
        squares, count = np.einsum("i,i", deviations, deviations), len(deviations)
    return math.sqrt(squares * count / (count - 1)) if count > 1 else math.inf


def bootstrap_weights(log_densities: Floats, seed: int) -> tuple[Floats, Floats]:
    """Pseudo-BMA+ weights for an array (row, model), and their Monte Carlo errors.

    The weights exp(elpd) are averaged over Rubin's Bayesian bootstrap of the rows (Yao, Vehtari,
    Simpson and Gelman 2018). At least one model must have a finite sum.
    """
    rows, possible = len(log_densities), np.isfinite(log_densities).all(axis=0)
    scores = log_densities[:, possible] - log_densities.max(axis=1, keepdims=True)
    replicates = int(np.clip(_BOOTSTRAP_CELLS // rows, _FEWEST_REPLICATES, _MOST_REPLICATES))
    random, sums = np.random.default_rng(seed), np.zeros((2, log_densities.shape[1]))
    step = 1 + _CELLS_PER_CHUNK // max(log_densities.shape)
    for first in range(0, replicates, step):
        shares = random.standard_exponential((min(step, replicates - first), rows))
        totals = shares @ scores * (rows / shares.sum(axis=1, keepdims=True))
        weights = np.exp(totals - totals.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        sums[:, possible] += weights.sum(axis=0), (weights**2).sum(axis=0)
    mean, square = sums / replicates
    return mean, np.sqrt(np.maximum(square - mean**2, 0) / (replicates - 1))


def least_squares_weights(residuals: Floats) -> Floats:
    """The weights on the simplex that minimise |residuals w|, for an array (row, model).

    Minimising |residuals v|^2 + (sum v - 1)^2 over v >= 0 gives a multiple of them.
    """
    from scipy.optimize import nnls

    distinct, group, copies = np.unique(residuals, axis=1, return_inverse=True, return_counts=True)
    triangle = r_factor(distinct)
    unit = np.linalg.norm(triangle, axis=0).min() or 1.0
    problem = np.vstack([triangle / unit, np.ones(len(copies))])
    shares = nnls(problem, np.append(np.zeros(len(triangle)), 1.0), maxiter=50 * len(copies))[0]
    return np.asarray((shares / shares.sum() / copies)[group.ravel()])
