"""Logarithm and exponential of lanes. The C library's would be called one lane at a time."""

import math
from typing import Any

from bayesavg.core import lanes
from bayesavg.core.jit import inlined
from bayesavg.core.lanes import Lanes

_LOG_2, _ROOT_2 = math.log(2), math.sqrt(2)
_ATANH_SERIES = tuple(2 / odd for odd in range(19, 0, -2))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))

UNDERFLOW = -400.0
"""`exp` is zero below this, so that products of its results stay clear of slow subnormals."""


@inlined
def polynomial(coefficients: Any, x: Lanes) -> Lanes:
    """An even number of coefficients, highest first. Two interleaved sums halve the latency."""
    square, odd, even = x * x, lanes.full(coefficients[0]), lanes.full(coefficients[1])
    for pair in range(1, len(coefficients) // 2):
        odd = odd * square + coefficients[2 * pair]
        even = even * square + coefficients[2 * pair + 1]
    return odd * x + even


@inlined
def log(x: Lanes) -> Lanes:
    """For positive, normal numbers. log(m) = 2 atanh((m - 1)/(m + 1)), with m scaled near 1."""
    octave = lanes.exponent(x * _ROOT_2)
    one = lanes.power_of_two(octave)
    z = (x - one) / (x + one)
    return octave * _LOG_2 + z * polynomial(_ATANH_SERIES, z * z)


@inlined
def exp(x: Lanes) -> Lanes:
    """For x below 700, to a relative error of 1e-13."""
    bounded = lanes.maximum(x, UNDERFLOW)
    octave = lanes.floor(bounded * (1 / _LOG_2) + 0.5)
    series = polynomial(_EXP_SERIES, bounded - octave * _LOG_2)
    return lanes.where(x > UNDERFLOW, series * lanes.power_of_two(octave), 0.0)
