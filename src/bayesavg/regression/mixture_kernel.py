"""Evaluates linear functions of the coefficients under a mixture over models and g.

Given the model and g, such a function is Student t. Each lane holds one function.
"""

import math
from typing import NamedTuple

from bayesavg.core import lane_math, lanes, student
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.lanes import Lanes, Pointer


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


SHARE, SHRINKAGE, SCALE = range(3)
CDF, DENSITY, SPREAD_MASS, VARIANCE_0, VARIANCE_1, VARIANCE_2 = range(6)
"""Sums over the components that are not a point at zero. VARIANCE_i sums variance * cdf^i."""


@inlined
def _project(parts: Components, model: int, slopes: Pointer) -> tuple[Lanes, Lanes]:
    """The least-squares value of the functions in one model, and their leverage."""
    value, leverage = lanes.full(0.0), lanes.full(0.0)
    for i in range(parts.columns.shape[1]):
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
    for model in range(len(parts.weight)):
        value, leverage = _project(parts, model, slopes)
        weight, variance = parts.weight[model], parts.variance[model]
        for point in range(len(points)):
            cdf, density, mass = lanes.full(0.0), lanes.full(0.0), lanes.full(0.0)
            for node in range(parts.nodes.shape[1]):
                s = parts.nodes[model, node, SHRINKAGE]
                squared_scale = parts.nodes[model, node, SCALE] * (flat + s * leverage)
                share = lanes.where(squared_scale > 0.0, parts.nodes[model, node, SHARE], 0.0)
                precision = 1.0 / lanes.sqrt(lanes.where(squared_scale > 0.0, squared_scale, 1.0))
                t = (lanes.pointer(points)[point] - s * value) * precision
                below, height = student.cdf_and_density(parts.student, t)
                cdf += share * below
                density += share * height * precision
                mass += share
            total = lanes.pointer(sums) + point * sums.shape[1]
            total[CDF] += weight * cdf
            total[DENSITY] += weight * density
            total[SPREAD_MASS] += weight * mass
            total[VARIANCE_0] += variance * mass
            total[VARIANCE_1] += variance * cdf
            total[VARIANCE_2] += variance * cdf * cdf


@kernel
def add_log_density(parts: Components, functions: Floats, points: Floats, sums: Floats) -> None:
    """The density at one point is sums[0, 1] * exp(sums[0, 0]), which no outlier can underflow."""
    flat, slopes = lanes.pointer(functions)[0], lanes.pointer(functions) + 1
    total = lanes.pointer(sums)
    peak, density = lanes.where(total[1] > 0.0, total[0], -math.inf), total[1]
    for model in range(len(parts.weight)):
        value, leverage = _project(parts, model, slopes)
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
