"""Student's t distribution, for lanes.

With P = (1 + t^2/df)^(-(df + 1)/2), the density is c P and the tail beyond t is P M(y)/y, where
y = 1/(1 + bend |t|). M is smooth on [0, 1], so one polynomial serves all t, to about 1e-8.
"""

import functools
import math

import numpy as np

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Floats
from bayesavg.core.jit import inlined
from bayesavg.core.lanes import Lanes

_DF, _LOG_CONSTANT, _CONSTANT, _BEND, _SERIES = range(5)
_TERMS = 18


@functools.lru_cache(maxsize=256)
def constants(df: float) -> Floats:
    """What the kernels below need for one value of df."""
    from scipy.special import poch, stdtr

    bend = max(0.3, 1 / math.sqrt(df))
    x = np.polynomial.chebyshev.chebpts1(8 * _TERMS)
    y = (x + 1) / 2
    t = (1 / y - 1) / bend
    envelope = np.exp(-(df + 1) / 2 * np.log1p(t**2 / df)) / y
    basis = envelope[:, None] * np.vander(x, _TERMS)
    series = np.linalg.lstsq(basis, stdtr(df, -t), rcond=1e-13)[0]
    constant = poch(df / 2, 0.5) / math.sqrt(df * math.pi)
    return np.array([df, math.log(constant), constant, bend, *series])


@inlined
def _log_shape(table: Floats, t: Lanes) -> Lanes:
    df = table[_DF]
    return -0.5 * (df + 1) * lane_math.log(1.0 + lanes.minimum(t * t, 1e300) * (1 / df))


@inlined
def log_density(table: Floats, t: Lanes) -> Lanes:
    """`table` comes from `constants`."""
    return table[_LOG_CONSTANT] + _log_shape(table, t)


@inlined
def cdf_and_density(table: Floats, t: Lanes) -> tuple[Lanes, Lanes]:
    shape = lane_math.exp(_log_shape(table, t))
    stretch = 1.0 + table[_BEND] * lanes.maximum(t, -t)
    series = lane_math.polynomial(table[_SERIES : _SERIES + _TERMS], 2.0 / stretch - 1.0)
    tail = shape * series * stretch
    return lanes.where(t > 0.0, 1.0 - tail, tail), shape * table[_CONSTANT]
