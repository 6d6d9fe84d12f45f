"""How well the mixtures fit: densities with their spread, DIC and predictive checks."""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core import autocorrelation, batches
from bayesavg.core.arrays import Floats
from bayesavg.jumps.mixtures.draws import Draws

_BATCHES = 20
STATISTICS = ("mean", "sd", "skewness", "kurtosis", "minimum", "median", "maximum")


def densities(draws: Draws, points: Floats, level: float) -> Floats:
    """(point, 4): the mean density, its Monte Carlo error, and a band."""
    rows, tails = [], [(1 - level) / 2, (1 + level) / 2]
    for part in draws.chunks(points):
        values = np.exp(draws.log_densities(part))
        band = np.quantile(values, tails, axis=0)
        rows.append(np.vstack([values.mean(axis=0), _error_of_mean(values), band]).T)
    return np.vstack(rows)


def _error_of_mean(values: Floats) -> Floats:
    edges = np.linspace(0, len(values), _BATCHES + 1, dtype=np.int64)
    sums = np.add.reduceat(values, edges[:-1])
    return batches.standard_error(batches.deviations(sums, np.diff(edges).astype(float)))


class Deviance(NamedTuple):
    dic: float
    error: float
    mean_deviance: float
    p: float


def dic(draws: Draws, points: Floats, log_unit: float) -> Deviance:
    """DIC₃ of Celeux et al. (2006), which plugs in the mean density and so needs no labels.

    `log_unit` is the log of the volume that the points were divided by.
    """
    fit, influence, plugged = np.zeros(len(draws)), np.zeros(len(draws)), 0.0
    for part in draws.chunks(points):
        logs = draws.log_densities(part) - log_unit
        ratios = np.exp(logs - logs.max(axis=0))
        plugged += (np.log(ratios.mean(axis=0)) + logs.max(axis=0)).sum()
        fit += logs.sum(axis=1)
        influence += (ratios / ratios.mean(axis=0)).sum(axis=1)
    mean, linear = -2 * fit.mean(), 2 * influence - 4 * fit
    error = linear.std(ddof=1) / math.sqrt(autocorrelation.effective_size(linear[None]))
    return Deviance(2 * mean + 2 * plugged, error, mean, mean + 2 * plugged)


def statistics(values: Floats) -> Floats:
    """(column, statistic), in the order of `STATISTICS`."""
    mean, sd = values.mean(axis=0), values.std(axis=0)
    z = (values - mean) / sd
    shape = (z * z * z).mean(axis=0), ((z * z) ** 2).mean(axis=0)
    order = values.min(axis=0), np.median(values, axis=0), values.max(axis=0)
    return np.column_stack([mean, sd, *shape, *order])
