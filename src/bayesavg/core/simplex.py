"""The mixture weights that maximise sum_i log sum_k w_k p_ik, with a proof of how nearly.

With f = p w, the optimum also minimises sum(w) - mean(log f) over w >= 0 (Kim, Carbonetto,
Stephens and Anitescu 2020). Newton's method solves that on the few columns that have weight or
would gain from some, so the others cost one product a step and end with a weight of exactly zero.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.blas import single_threaded_blas

_SLACK = 1e-12
"""How far a gain may pass 1 at the optimum: little more than its rounding error."""
_RIDGE = 1e-12
_NEWCOMERS = 32
_MOST_STEPS = 500
_NEGLIGIBLE_LOG = -300.0


class Optimum(NamedTuple):
    weights: Floats
    objective: float
    gap: float
    """No weights reach more than `objective + gap`. By Jensen's inequality it is n log max gain."""
    gains: Floats
    """mean_i(p_ik / f_i): 1 for a column with weight, and less for one that would do harm."""


def best_mixture(log_densities: Floats) -> Optimum:
    """For an array (row, column) with a finite value in each row. Equal columns share equally."""
    peaks = log_densities.max(axis=1)
    densities = np.subtract(log_densities.T, peaks, order="C", dtype=float)
    densities[densities < _NEGLIGIBLE_LOG] = -math.inf  # Subnormal products are slow.
    np.exp(densities, out=densities)
    with single_threaded_blas():
        distinct, group, copies = np.unique(
            _first_copies(densities), return_inverse=True, return_counts=True
        )
        shares = _minimise(densities if len(distinct) == len(group) else densities[distinct])
        weights = (shares / shares.sum() / copies)[group]
        mixed = weights @ densities
        gains = densities @ (1 / mixed) / len(mixed)
    gap = len(mixed) * max(math.log(gains.max()), 0.0)
    return Optimum(weights, float((np.log(mixed) + peaks).sum()), gap, gains)


def _first_copies(densities: Floats) -> Ints:
    """For each row, the first one that equals it."""
    firsts = np.arange(len(densities))
    alike: dict[float, list[int]] = {}
    for row, total in enumerate(densities.sum(axis=1).tolist()):
        others = alike.setdefault(total, [])
        same = (each for each in others if np.array_equal(densities[each], densities[row]))
        firsts[row] = next(same, row)
        if firsts[row] == row:
            others.append(row)
    return firsts


def _minimise(densities: Floats) -> Floats:
    """For an array (column, row) in which the largest density at each row is 1."""
    count, rows = densities.shape
    weights = np.zeros(count)
    promising = np.argsort(-(densities @ (1 / densities.sum(axis=0))), kind="stable")[:_NEWCOMERS]
    weights[promising] = 1 / len(promising)
    mixed, scratch = weights @ densities, np.empty_like(densities)
    for _ in range(_MOST_STEPS):
        _, first, root_second = _extended_log(mixed)
        slopes, held = 1 - densities @ first / rows, weights > 0
        if np.abs(np.where(held, slopes, np.minimum(slopes, 0))).max() <= _SLACK / 2:
            break
        wanting = np.flatnonzero(~held & (slopes < 0))
        wanting = wanting[np.argsort(slopes[wanting], kind="stable")][: _NEWCOMERS + held.sum()]
        free = np.append(np.flatnonzero(held), wanting)
        scaled = np.take(densities, free, 0, scratch[: len(free)], "clip")
        scaled *= root_second
        step = bounded_newton_step(scaled @ scaled.T / rows, slopes[free], weights[free])
        change = step @ scaled / root_second
        length = _step_length(mixed, change, step.sum(), step @ slopes[free])
        weights[free] = np.maximum(weights[free] + length * step, 0)
        mixed = weights @ densities
    return weights


def _extended_log(mixed: Floats) -> tuple[Floats, Floats, Floats]:
    """log, its derivative and the root of minus its second, continued by a parabola near zero.

    No gain passes 1 at the optimum, so there f >= 1/n: the parabola leaves the optimum where it is,
    and lets the search pass through weights that give some row no density (Owen 2001, 3.14).
    """
    floored = np.maximum(mixed, 1 / len(mixed))
    inverse = 1 / floored
    below = (mixed - floored) * inverse
    return np.log(floored) + below * (1 - below / 2), inverse * (1 - below), inverse


def bounded_newton_step(curvature: Floats, slopes: Floats, weights: Floats) -> Floats:
    """Descend the quadratic model, fixing at zero each weight that gets there."""
    curvature[np.diag_indices(len(weights))] += _RIDGE * np.maximum(curvature.diagonal(), 1)
    step, free = np.zeros(len(weights)), np.arange(len(weights))
    while len(free):
        rows = curvature[free]
        move = np.linalg.solve(rows[:, free], -slopes[free] - rows @ step)
        left = np.maximum(weights[free] + step[free], 0)
        room = np.divide(left, -move, out=np.ones(len(free)), where=left + move < 0)
        step[free] += room.min() * move
        if room.min() == 1:
            break
        blocked = room == room.min()
        step[free[blocked]], free = -weights[free[blocked]], free[~blocked]
    return step


def _step_length(mixed: Floats, change: Floats, added_weight: float, slope: float) -> float:
    """Halve the step until it achieves a fair part of what the slope promises, up to rounding."""
    start, length = _extended_log(mixed)[0], 1.0
    while True:
        rise = (_extended_log(mixed + length * change)[0] - start).mean() - length * added_weight
        if rise >= -0.1 * length * slope - 1e-14:
            return length
        length /= 2
