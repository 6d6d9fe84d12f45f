"""A Kalman filter for a regression, in each lane.

The coefficients' covariance is held as U D U', with U unit upper triangular and D diagonal
(Bierman 1977). The usual update subtracts, and under forgetting it turns indefinite once columns
have been collinear for a few hundred rows. This one keeps D positive. A zero in D leaves that
column out of the lane's model.
"""

import math
from typing import NamedTuple

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined
from bayesavg.core.lanes import Lanes, Pointer

LOG_WEIGHT, NOISE, UNIT, LAST_ERROR, SQUARES, JUMPS, COEFFICIENTS = range(7)
"""A block's state: these rows, then the coefficients, D, and U column by column. D is measured in
UNIT, which the conjugate rule keeps equal to NOISE. The next three track the errors' memory."""


class Filter(NamedTuple):
    size: int
    mean: Pointer
    diagonal: Pointer
    upper: Pointer
    projection: Pointer  # scratch: U'x
    gain: Pointer  # scratch


def state_rows(size: int) -> int:
    return COEFFICIENTS + 2 * size + size * (size - 1) // 2


@inlined
def open_filter(state: Pointer, scratch: Pointer, size: int) -> Filter:
    mean = state + COEFFICIENTS
    return Filter(size, mean, mean + size, mean + 2 * size, scratch, scratch + size)


@inlined
def forget(kalman: Filter, growth: float, ceiling: Floats, columns: Ints) -> None:
    for j in range(kalman.size):
        kalman.diagonal[j] = lanes.minimum(kalman.diagonal[j] * growth, ceiling[columns[j]])


@inlined
def project(kalman: Filter, x: Floats, columns: Ints) -> tuple[Lanes, Lanes]:
    """The mean and variance of x'coefficients."""
    mean, variance, upper = lanes.full(0.0), lanes.full(0.0), kalman.upper
    for j in range(kalman.size):
        along = lanes.full(x[columns[j]])
        mean += along * kalman.mean[j]
        for i in range(j):
            along += upper[i] * x[columns[i]]
        upper = upper + j
        kalman.projection[j] = along
        variance += along * along * kalman.diagonal[j]
    return mean, variance


@inlined
def absorb(kalman: Filter, error: Lanes, noise: Lanes) -> None:
    """Update on the row that was last projected."""
    variance, precision, upper, gain = noise, 1.0 / noise, kalman.upper, kalman.gain
    for j in range(kalman.size):
        along = kalman.projection[j]
        pull, turn = kalman.diagonal[j] * along, -along * precision
        widened = variance + pull * along
        precision = 1.0 / widened
        kalman.diagonal[j] = kalman.diagonal[j] * (variance * precision)
        variance = widened
        for i in range(j):
            entry = upper[i]
            upper[i] = entry + gain[i] * turn
            gain[i] = gain[i] + entry * pull
        upper = upper + j
        gain[j] = pull
    step = error * precision
    for j in range(kalman.size):
        kalman.mean[j] = kalman.mean[j] + gain[j] * step


@inlined
def coefficient_variance(kalman: Filter, i: int) -> Lanes:
    variance = kalman.diagonal[i]
    for j in range(i + 1, kalman.size):
        entry = kalman.upper[j * (j - 1) // 2 + i]
        variance += entry * entry * kalman.diagonal[j]
    return variance


@inlined
def log_density(error: Lanes, square_scale: Lanes, df: float, log_constant: float) -> Lanes:
    distance = error * error / square_scale
    if df < math.inf:
        distance = (df + 1) * lane_math.log(1.0 + distance * (1 / df))
    return log_constant - 0.5 * (lane_math.log(square_scale) + distance)
