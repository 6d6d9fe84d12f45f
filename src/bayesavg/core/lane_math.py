"""Logarithm and exponential of lanes. The C library's would be called one lane at a time."""

import math

from bayesavg.core import lanes
from bayesavg.core.jit import inlined
from bayesavg.core.lanes import Lanes

_LOG_2, _ROOT_2 = math.log(2), math.sqrt(2)
_ATANH_SERIES = tuple(2 / odd for odd in range(17, 0, -2))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(10, -1, -1))

UNDERFLOW = -400.0
"""`exp` is zero below this, so that products of its results stay clear of slow subnormals."""


@inlined
def log1p_near_zero(x: Lanes) -> Lanes:
    """log(1 + x) = 2 atanh(x / (2 + x)), to full relative accuracy for -0.3 < x < 0.42."""
    z = x / (2.0 + x)
    square = z * z
    series = lanes.full(2 / 19)
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    return series * z


@inlined
def log(x: Lanes) -> Lanes:
    """For positive, normal numbers."""
    octave = lanes.exponent(x * _ROOT_2)
    return octave * _LOG_2 + log1p_near_zero(x * lanes.power_of_two(-octave) - 1.0)


@inlined
def exp(x: Lanes) -> Lanes:
    """For x below 700, to a relative error of 1e-13."""
    bounded = lanes.maximum(x, UNDERFLOW)
    octave = lanes.floor(bounded * (1 / _LOG_2) + 0.5)
    rest = bounded - octave * _LOG_2
    series = lanes.full(1 / 39916800)
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return lanes.where(x > UNDERFLOW, series * lanes.power_of_two(octave), 0.0)
