"""Evaluates linear functions of the coefficients under a mixture over models and g.

Given the model and g, such a function is Student t. Each lane holds one function.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core import lane_math, lanes, student
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.lanes import Lanes, Pointer
from bayesavg.regression.families.responses import CLOGLOG, LOG, PROBIT

_HERMITE = np.column_stack(np.polynomial.hermite_e.hermegauss(12)) / [1, math.sqrt(2 * math.pi)]


class Components(NamedTuple):
    """Models with the same number of columns, and the same number of nodes for g."""

    columns: Ints
    inverse: Floats
    effects: Floats
    weight: Floats
    variance: Floats
    """See `Sample.variance`."""
    nodes: Floats
    """By (model, node): SHARE of the model's weight, SHRINKAGE, and the t's squared SCALE."""
    student: Floats
    dispersion: Floats
    unshrunk: int
    """So many leading effects are not shrunk."""

    def heavier_than(self, weight: float) -> "Components":
        count = int(np.flatnonzero(self.weight > weight).max(initial=-1)) + 1
        by_model = ("columns", "inverse", "effects", "weight", "variance", "nodes", "dispersion")
        return self._replace(**{name: getattr(self, name)[:count] for name in by_model})


SHARE, SHRINKAGE, SCALE = range(3)
CDF, DENSITY, ROUGHNESS = 0, 1, 5
SPREAD_MASS, VARIANCE_0, VARIANCE_1, VARIANCE_2, SUMS = range(6, 11)
"""Sums over the components that are not a point at zero. The first five are the cdf and four of its
derivatives, and ROUGHNESS bounds the fifth everywhere. VARIANCE_i sums variance * cdf^i."""


@inlined
def _project(
    parts: Components, model: int, slopes: Pointer, first: int, stop: int
) -> tuple[Lanes, Lanes]:
    """What some of one model's effects add to the functions' values, and to their leverage."""
    value, leverage = lanes.full(0.0), lanes.full(0.0)
    for i in range(first, stop):
        entry = lanes.full(0.0)
        for j in range(i + 1):
            entry += parts.inverse[model, j, i] * slopes[parts.columns[model, j]]
        value += parts.effects[model, i] * entry
        leverage += entry * entry
    return value, leverage


@kernel
def add_cdf(parts: Components, functions: Floats, points: Floats, sums: Floats) -> None:
    """`functions` holds the flat variance, then the slopes. `sums` is by (point, sum, lane)."""
    flat, slopes = lanes.pointer(functions)[0], lanes.pointer(functions) + 1
    df = parts.student[0]
    c = 2 / (df + 1)
    steepest = 1.2 * (1 + c) * (1 + 1 / df) ** 2  # The density's fourth derivative, at its peak.
    for model in range(len(parts.weight)):
        fixed, fixed_leverage = _project(parts, model, slopes, 0, parts.unshrunk)
        value, leverage = _project(parts, model, slopes, parts.unshrunk, parts.columns.shape[1])
        weight, variance = parts.weight[model], parts.variance[model]
        for point in range(len(points)):
            total = lanes.pointer(sums) + point * SUMS
            cdf = mass = lanes.full(0.0)
            for node in range(parts.nodes.shape[1]):
                s = parts.nodes[model, node, SHRINKAGE]
                squared = parts.nodes[model, node, SCALE] * (flat + fixed_leverage + s * leverage)
                share = lanes.where(squared > 0.0, parts.nodes[model, node, SHARE], 0.0)
                precision = 1.0 / lanes.sqrt(lanes.where(squared > 0.0, squared, 1.0))
                t = (lanes.pointer(points)[point] - fixed - s * value) * precision
                below, height = student.cdf_and_density(parts.student, t)
                cdf, mass = cdf + share * below, mass + share
                scaled, square = weight * share * precision, precision * precision
                u = (df + 1) / (df + t * t)
                density, fall, q = scaled * height, t * u * precision, t * (t * u)
                total[DENSITY] += density
                total[DENSITY + 1] -= density * fall
                total[DENSITY + 2] += density * u * square * ((1 + c) * q - 1.0)
                total[DENSITY + 3] += (
                    density * u * square * fall * (3.0 - (1 + 2 * c) * q) * (1 + c)
                )
                total[ROUGHNESS] += steepest * scaled * square * square
            total[CDF] += weight * cdf
            total[SPREAD_MASS] += weight * mass
            total[VARIANCE_0] += variance * mass
            total[VARIANCE_1] += variance * cdf
            total[VARIANCE_2] += variance * cdf * cdf


@kernel
def add_log_density(parts: Components, functions: Floats, points: Floats, sums: Floats) -> None:
    """For linear models. The density is sums[0, 1] * exp(sums[0, 0]), which cannot underflow."""
    flat, slopes = lanes.pointer(functions)[0], lanes.pointer(functions) + 1
    total = lanes.pointer(sums)
    peak, density = lanes.where(total[1] > 0.0, total[0], -math.inf), total[1]
    for model in range(len(parts.weight)):
        value, leverage = _project(parts, model, slopes, 0, parts.columns.shape[1])
        for node in range(parts.nodes.shape[1]):
            s = parts.nodes[model, node, SHRINKAGE]
            precision = 1.0 / lanes.sqrt(parts.nodes[model, node, SCALE] * (flat + s * leverage))
            t = (lanes.pointer(points)[0] - s * value) * precision
            log_height = student.log_density(parts.student, t)
            height = parts.weight[model] * parts.nodes[model, node, SHARE] * precision
            decay = lane_math.exp(-lanes.maximum(log_height - peak, peak - log_height))
            density = lanes.where(
                log_height > peak, density * decay + height, density + height * decay
            )
            peak = lanes.maximum(peak, log_height)
    total[0], total[1] = peak, density


@kernel
def add_response(parts: Components, functions: Floats, points: Floats, sums: Floats) -> None:
    """Sums of the inverse link: at each model's mean, and its first two moments.

    `points` holds the functions' centres, their scales, and the link's code.
    """
    slopes, total, link = lanes.pointer(functions) + 1, lanes.pointer(sums), points[2, 0]
    centre, scale = lanes.pointer(points)[0], lanes.pointer(points)[1]
    for model in range(len(parts.weight)):
        fixed, fixed_leverage = _project(parts, model, slopes, 0, parts.unshrunk)
        value, leverage = _project(parts, model, slopes, parts.unshrunk, parts.columns.shape[1])
        s = square = 0.0
        for node in range(parts.nodes.shape[1]):
            s += parts.nodes[model, node, SHARE] * parts.nodes[model, node, SHRINKAGE]
            square += parts.nodes[model, node, SHARE] * parts.nodes[model, node, SHRINKAGE] ** 2
        variance = fixed_leverage + s * leverage + max(square - s * s, 0.0) * value * value
        mean, sd, weight = (
            centre + scale * (fixed + s * value),
            scale * lanes.sqrt(variance),
            parts.weight[model],
        )
        total[0] += weight * _inverse_link(parts, link, mean)
        if link == LOG:
            total[1] += weight * _inverse_link(parts, link, mean + 0.5 * sd * sd)
            total[2] += weight * _inverse_link(parts, link, 2.0 * (mean + sd * sd))
        for node in range(0 if link == LOG else len(_HERMITE)):
            response = _inverse_link(parts, link, mean + sd * _HERMITE[node, 0])
            total[1] += weight * _HERMITE[node, 1] * response
            total[2] += weight * _HERMITE[node, 1] * response * response


@inlined
def _inverse_link(parts: Components, link: float, eta: Lanes) -> Lanes:
    if link == PROBIT:
        return lanes.minimum(
            lanes.maximum(student.cdf_and_density(parts.student, eta)[0], 0.0), 1.0
        )
    rate = lane_math.exp(lanes.minimum(eta, 690.0))
    if link == CLOGLOG:
        return lanes.where(rate < 1e-6, rate * (1.0 - 0.5 * rate), 1.0 - lane_math.exp(-rate))
    return rate if link == LOG else rate / (1.0 + rate)
