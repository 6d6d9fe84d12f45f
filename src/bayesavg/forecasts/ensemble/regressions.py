"""Regressions of the observations on single members. Arrays are (member, row), NaN if absent."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.components import TruncatedNormal

_MOST_STEPS = 60
_RESOLUTION = 1e-12
"""A member that varies by less than this part of its size is constant."""


def correct_bias(forecasts: Floats, observed: Floats, groups: Ints, bias: str) -> Floats:
    """The intercepts and the slopes, by least squares within each group."""
    if bias == "none":
        return np.array([[0.0], [1.0]]).repeat(len(groups), axis=1)
    absent = np.isnan(forecasts)
    same = (groups == groups[:, None]).astype(float)
    present = 1.0 - absent
    count = np.maximum(same @ present.sum(axis=1), 1)
    centre = same @ np.nansum(forecasts, axis=1) / count
    mean = same @ (present @ observed) / count
    if bias == "additive":
        return np.array([mean - centre, np.ones(len(groups))])
    centred = forecasts - centre[:, None]
    centred[absent] = 0
    squares = same @ np.vecdot(centred, centred)
    varies = squares > count * (_RESOLUTION * centre) ** 2
    products = same @ (centred @ (observed - observed.mean()))
    slope = np.divide(products, squares, out=np.zeros(len(groups)), where=varies)
    return np.array([mean - slope * centre, slope])


def correct_truncated_bias(
    forecasts: Floats,
    observed: Floats,
    groups: Ints,
    bias: str,
    lines: Floats,
    shape: tuple[float, float, float],
) -> Floats:
    """Move the `lines` until the means after truncation are unbiased, as least squares' are.

    `shape` is the scale and the bounds. This is the truncated regression at that scale.
    """
    scale, lines = shape[0], lines.copy()
    for members, x, y in _pooled(forecasts, observed, groups):
        intercept, slope = lines[:, members.argmax()]
        centre, width = x.mean(), x.std() if bias == "linear" and slope else 0
        design = np.array([np.ones(len(x)), (x - centre) / width] if width else [np.ones(len(x))])

        def model(shift: Floats, y: Floats = y, start: Floats = intercept + slope * x) -> Any:
            normal = TruncatedNormal(start + scale * shift, *shape)
            mean, variance = normal.moments()
            return normal.log_density(y).sum(), (y - mean) / scale, variance / scale**2

        found = scale * _newton(design, model)[0]
        tilt = found[1] / width if width else 0.0
        lines[:, members] = [[intercept + found[0] - tilt * centre], [slope + tilt]]
    return lines


def chance_of_zero(roots: Floats, dry: Bools, groups: Ints) -> tuple[Floats, Bools]:
    """a0, a1 <= 0 and a2 >= 0 in logit P(dry) = a0 + a1 root + a2 [root = 0], for each member.

    Also whether a member separates dry from wet rows, so that its coefficients have no limit.
    """
    coefficients, separates = np.zeros((3, len(groups))), np.zeros(len(groups), bool)
    for members, x, y in _pooled(roots, dry.astype(float), groups):
        found, diverged = _signed_logistic(x, y)
        coefficients[:, members], separates[members] = found[:, None], diverged
    return coefficients, separates


def _signed_logistic(x: Floats, y: Floats) -> tuple[Floats, bool]:
    def model(logit: Floats) -> Any:
        chance = special.expit(sign * logit)
        return np.log(chance.clip(1e-300)).sum(), sign * (1 - chance), chance * (1 - chance)

    sign, zero, unit = 2 * y - 1, x == 0, x.max() or 1.0
    design = np.array([np.ones(len(x)), x / unit, zero])
    varies = np.ptp(x) > _RESOLUTION * unit and np.ptp(y) > 0
    kept = np.array([True, varies, varies and zero.any() and np.ptp(x[~zero]) > 0])
    while True:
        coefficients = np.zeros(3)
        coefficients[kept], diverged = _newton(design[kept], model)
        wrong = coefficients * [0, 1, -1] > 0
        if not wrong.any():
            return coefficients / [1, unit, 1], diverged
        kept &= ~wrong


def _newton(design: Floats, model: Callable[[Floats], Any]) -> tuple[Floats, bool]:
    """Fit a regression whose `model` gives a log likelihood, residuals and their variances.

    Also says whether the coefficients were still moving when the likelihood had stopped rising.
    """
    coefficients, ridge = np.zeros(len(design)), 1e-13 * np.eye(len(design))
    value, residuals, variances = model(coefficients @ design)
    for _ in range(_MOST_STEPS):
        gradient, curvature = design @ residuals, design * variances @ design.T
        step = np.linalg.solve(curvature + ridge * (1e-3 + curvature), gradient)
        if gradient @ step < 1e-9:
            break
        while (trial := model((coefficients + step) @ design))[0] < value - 1e-10 * abs(value):
            step /= 2
        coefficients, (value, residuals, variances) = coefficients + step, trial
    return coefficients + step, bool(abs(step @ design).max() > 0.1)


def _pooled(
    forecasts: Floats, observed: Floats, groups: Ints
) -> Iterator[tuple[Bools, Floats, Floats]]:
    """Each group's members, and its pairs of a forecast and an observation."""
    for group in np.unique(groups):
        x = forecasts[members := groups == group]
        present = ~np.isnan(x)
        yield members, x[present], np.broadcast_to(observed, x.shape)[present]
