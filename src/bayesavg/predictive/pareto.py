"""Replaces the largest importance ratios by quantiles of a generalised Pareto distribution.

Vehtari, Simpson, Gelman, Yao and Gabry (2024), JMLR 25(72). The shape k is positive for a heavy
tail, and the ratios have 1/k moments.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import kernel
from bayesavg.core.lanes import WIDTH

SHORTEST_TAIL = 5
_PRIOR_DRAWS, _PRIOR_SHAPE = 10, 0.5
_FACTORS = 4
_LEAST_QUARTILE = 1e-70
"""Of the largest excess. Above it, the product of `_FACTORS` terms cannot overflow."""


class Tails(NamedTuple):
    log_weights: Floats
    """By (row, rank), with the largest raw ratio as the unit, and -inf beyond each row's tail."""
    k: Floats
    """Infinite where no distribution could be fitted. The weights are then the raw ratios."""


def tail_lengths(draws: int, r_eff: Floats) -> Ints:
    return np.asarray(np.ceil(np.minimum(draws / 5, 3 * np.sqrt(draws / r_eff))), dtype=np.int64)


def k_threshold(draws: int) -> float:
    """The largest k at which this many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(draws), 0.7)


def smooth(log_ratios: Floats, lengths: Ints) -> Tails:
    """Each row holds its largest log ratios, falling from zero, to one beyond its tail's length."""
    ranks = np.arange(log_ratios.shape[1])
    in_tail = ranks < lengths[:, None]
    ratios = np.exp(log_ratios)
    cutoff = ratios[np.arange(len(lengths)), lengths, None]
    k, scale = _fit(np.maximum(ratios - cutoff, 0), lengths)
    with np.errstate(all="ignore"):
        log_survival = np.log(ranks + 0.5) - np.log(lengths)[:, None]
        quantiles = np.expm1(-k[:, None] * log_survival) * (scale / k)[:, None]
        smoothed = np.minimum(np.log(cutoff + quantiles), 0)
    fitted = np.isfinite(k)
    smoothed[~fitted] = log_ratios[~fitted]
    return Tails(np.where(in_tail, smoothed, -math.inf), np.where(fitted, k, math.inf))


def _fit(excesses: Floats, lengths: Ints) -> tuple[Floats, Floats]:
    """Zhang and Stephens' (2009) posterior mean of theta = -k/scale, over their grid.

    The excesses fall along each row and are padded with zeros. k is NaN where there is no fit.
    """
    largest = excesses[:, :1]
    quartile = excesses[np.arange(len(lengths)), lengths - (lengths + 2) // 4, None]
    points = 30 + np.sqrt(lengths).astype(np.int64)[:, None]
    places = np.arange(-(-points.max() // WIDTH) * WIDTH)
    with np.errstate(all="ignore"):
        grid = 1 / largest + (1 - np.sqrt(points / np.minimum(places + 0.5, points - 0.5))) / (
            3 * quartile
        )
        shapes = np.empty_like(grid)
        _mean_logs(grid, excesses, lengths, shapes)
        profile = lengths[:, None] * (np.log(-grid / shapes) - shapes - 1)
        profile[(places >= points) | np.isnan(profile)] = -math.inf
        weights = np.exp(profile - profile.max(axis=1, keepdims=True))
        theta = (weights * grid).sum(axis=1) / weights.sum(axis=1)
        k = np.log1p(-theta[:, None] * excesses).sum(axis=1) / lengths
    shrunk = (k * lengths + _PRIOR_DRAWS * _PRIOR_SHAPE) / (lengths + _PRIOR_DRAWS)
    can_fit = (lengths >= SHORTEST_TAIL) & (quartile > _LEAST_QUARTILE * largest)[:, 0]
    return np.where(can_fit, shrunk, math.nan), -k / np.where(can_fit, theta, 1.0)


@kernel
def _mean_logs(grid: Floats, excesses: Floats, lengths: Ints, means: Floats) -> None:
    """The mean of log(1 - theta x) at each theta, as the logarithm of one long product."""
    for row in range(len(grid)):
        thetas, out, length = lanes.pointer(grid[row]), lanes.pointer(means[row]), lengths[row]
        for group in range(grid.shape[1] // WIDTH):
            theta, product, octaves = thetas[group], lanes.full(1.0), lanes.full(0.0)
            for rank in range(length):
                product *= 1.0 - theta * excesses[row, rank]
                if rank % _FACTORS == _FACTORS - 1:
                    octave = lanes.exponent(product)
                    product *= lanes.power_of_two(-octave)
                    octaves += octave
            out[group] = (lane_math.log(product) + octaves * math.log(2.0)) * (1 / length)
