"""Log likelihoods of generalised linear and Cox models, row by row.

Each takes the linear predictor, and leaves the first derivative (SLOPE) and minus the second
(CURVATURE) in every row. Terms that are the same in all models are left out.
"""

import math
from typing import NamedTuple

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import Generic, inlined
from bayesavg.core.lanes import WIDTH

Y, WEIGHT, OFFSET = range(3)
"""Rows of `data`."""
ETA, SLOPE, CURVATURE, SPARE = range(4)
"""Rows of `rows`."""

generic = Generic()


class Logit(NamedTuple):
    data: Floats


class Probit(NamedTuple):
    data: Floats


class Cloglog(NamedTuple):
    data: Floats


class Poisson(NamedTuple):
    data: Floats


class Gamma(NamedTuple):
    data: Floats


class NegativeBinomial(NamedTuple):
    data: Floats
    values: Floats
    """The distinct counts."""
    weights: Floats
    largest_size: float


@generic.declare
def log_likelihood(kind: object, rows: Floats, dispersion: Floats) -> float:  # type: ignore[empty-body]
    """A family with a dispersion parameter maximises over it, starting from `dispersion[0]`."""


@generic.declare
def correct_information(
    kind: object, x: Floats, columns: Ints, rows: Floats, sums: Floats, information: Floats
) -> None:
    """Subtract what couples the rows from the lower triangle of X' CURVATURE X."""


def _independent_rows(
    kind: object, x: Floats, columns: Ints, rows: Floats, sums: Floats, information: Floats
) -> None:
    pass


for _kind in (Logit, Probit, Cloglog, Poisson, Gamma, NegativeBinomial):
    generic.define(correct_information, _kind)(_independent_rows)


@generic.define(log_likelihood, Logit)
def _logit(kind: Logit, rows: Floats, dispersion: Floats) -> float:
    chunks, total = rows.shape[1] // WIDTH, lanes.full(0.0)
    for chunk in range(chunks):
        data, row = lanes.pointer(kind.data) + chunk, lanes.pointer(rows) + chunk
        y, weight, eta = data[Y * chunks], data[WEIGHT * chunks], row[ETA * chunks]
        odds = lane_math.exp(-lanes.maximum(eta, -eta))
        likelier = 1.0 / (1.0 + odds)
        residual = lanes.where(eta > 0.0, y - 1.0 + odds * likelier, y - odds * likelier)
        row[SLOPE * chunks] = weight * residual
        row[CURVATURE * chunks] = weight * odds * likelier * likelier
        total += weight * (y * eta - lanes.maximum(eta, 0.0) - lane_math.log(1.0 + odds))
    return float(lanes.total(total))


@generic.define(log_likelihood, Probit)
def _probit(kind: Probit, rows: Floats, dispersion: Floats) -> float:
    total = 0.0
    for i in range(rows.shape[1]):
        rows[SLOPE, i] = rows[CURVATURE, i] = 0.0
        for sign in (1.0, -1.0):
            weight = kind.data[WEIGHT, i] * (kind.data[Y, i] if sign > 0 else 1 - kind.data[Y, i])
            if weight > 0:
                z = sign * rows[ETA, i]
                if z > -35:
                    below = math.erfc(-z / math.sqrt(2)) / 2
                    log_below = math.log(below)
                    ratio = math.exp(-z * z / 2) / math.sqrt(2 * math.pi) / below
                else:
                    ratio = -z - 1 / z + 2 / z**3
                    log_below = -z * z / 2 - math.log(ratio * math.sqrt(2 * math.pi))
                total += weight * log_below
                rows[SLOPE, i] += weight * sign * ratio
                rows[CURVATURE, i] += weight * ratio * (ratio + z)
    return total


@generic.define(log_likelihood, Cloglog)
def _cloglog(kind: Cloglog, rows: Floats, dispersion: Floats) -> float:
    total = 0.0
    for i in range(rows.shape[1]):
        events = kind.data[WEIGHT, i] * kind.data[Y, i]
        others, rate = kind.data[WEIGHT, i] - events, math.exp(min(max(rows[ETA, i], -300), 300))
        chance = -math.expm1(-rate)
        ratio = rate * math.exp(-rate) / chance
        total += events * math.log(chance) - others * rate
        rows[SLOPE, i] = events * ratio - others * rate
        rows[CURVATURE, i] = events * ratio * max(ratio + rate - 1, 0.0) + others * rate
    return total


@generic.define(log_likelihood, Poisson)
def _poisson(kind: Poisson, rows: Floats, dispersion: Floats) -> float:
    chunks, total = rows.shape[1] // WIDTH, lanes.full(0.0)
    for chunk in range(chunks):
        data, row = lanes.pointer(kind.data) + chunk, lanes.pointer(rows) + chunk
        y, weight, eta = data[Y * chunks], data[WEIGHT * chunks], row[ETA * chunks]
        mean = lane_math.exp(lanes.minimum(eta, 300.0))
        row[SLOPE * chunks], row[CURVATURE * chunks] = weight * (y - mean), weight * mean
        # Measured from the saturated model, so that large counts cost no digits.
        total += weight * (y * (eta - lane_math.log(lanes.maximum(y, 1.0))) + y - mean)
    return float(lanes.total(total))


@generic.define(log_likelihood, Gamma)
def _gamma(kind: Gamma, rows: Floats, dispersion: Floats) -> float:
    """With a log link. Y holds log y, and the dispersion is the shape."""
    chunks, misfit, count = rows.shape[1] // WIDTH, lanes.full(0.0), lanes.full(0.0)
    for chunk in range(chunks):
        data, row = lanes.pointer(kind.data) + chunk, lanes.pointer(rows) + chunk
        log_ratio, weight = data[Y * chunks] - row[ETA * chunks], data[WEIGHT * chunks]
        ratio = lane_math.exp(lanes.minimum(log_ratio, 300.0))
        row[SLOPE * chunks], row[CURVATURE * chunks] = weight * (ratio - 1.0), weight * ratio
        misfit += weight * (ratio - 1.0 - log_ratio)
        count += weight
    n = lanes.total(count)
    gap = max(lanes.total(misfit) / n, 1e-12)
    # Solve log(a) - digamma(a) = gap, from a start within 1.5% (Minka 2002).
    shape = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap) if gap < 1e3 else 1 / gap
    for _ in range(4 if shape < 1e5 else 0):
        digamma, trigamma = _polygammas(shape)
        shape -= (math.log(shape) - digamma - gap) / (1 / shape - trigamma)
    for i in range(rows.shape[1]):
        rows[SLOPE, i] *= shape
        rows[CURVATURE, i] *= shape
    dispersion[0] = shape
    stirling = shape * math.log(shape) - shape - math.lgamma(shape)
    if shape > 1e3:
        stirling = math.log(shape / (2 * math.pi)) / 2 - 1 / (12 * shape)
    return float(n * (stirling - shape * gap))


@generic.define(log_likelihood, NegativeBinomial)
def _negative_binomial(kind: NegativeBinomial, rows: Floats, dispersion: Floats) -> float:
    """With a log link. The variance is mean + mean^2 / size, and the dispersion is the size."""
    chunks, size = rows.shape[1] // WIDTH, dispersion[0]
    for chunk in range(chunks):
        row = lanes.pointer(rows) + chunk
        row[SPARE * chunks] = lane_math.exp(lanes.minimum(row[ETA * chunks], 300.0))
    for _ in range(60):
        total, first, second = lanes.full(0.0), lanes.full(0.0), lanes.full(0.0)
        for chunk in range(chunks):
            data, row = lanes.pointer(kind.data) + chunk, lanes.pointer(rows) + chunk
            y, weight, mean = data[Y * chunks], data[WEIGHT * chunks], row[SPARE * chunks]
            log_spread, inverse = lane_math.log(1.0 + mean * (1 / size)), 1.0 / (size + mean)
            residual = (y - mean) * inverse
            row[SLOPE * chunks] = weight * size * residual
            row[CURVATURE * chunks] = weight * size * (mean * inverse) * ((y + size) * inverse)
            total += weight * (y * row[ETA * chunks] - (y + size) * log_spread)
            first -= weight * (log_spread + residual)
            second += weight * inverse * (mean * (1 / size) + residual)
        value, slope, bend = lanes.total(total), lanes.total(first), lanes.total(second)
        base_digamma, base_trigamma = _polygammas(size)
        for i in range(len(kind.values)):
            count, share = kind.values[i], kind.weights[i]
            digamma, trigamma = _polygammas(count + size)
            value += share * (
                math.lgamma(count + size) - math.lgamma(size) - count * math.log(size)
            )
            slope += share * (digamma - base_digamma)
            bend += share * (trigamma - base_trigamma)
        # Newton's method on log(size).
        slope, bend, dispersion[0] = size * slope, size * (size * bend + slope), size
        step = min(max(-slope / bend if bend < 0 else math.copysign(2.0, slope), -2.0), 2.0)
        following = min(max(size * math.exp(step), 1e-8), kind.largest_size)
        if following == size or abs(slope * step) < 1e-13:
            break
        size = following
    return float(value)


@inlined
def _polygammas(x: float) -> tuple[float, float]:
    """Digamma and trigamma, by their recurrences and asymptotic series."""
    digamma = trigamma = 0.0
    while x < 16:
        digamma, trigamma, x = digamma - 1 / x, trigamma + 1 / (x * x), x + 1
    z = 1 / (x * x)
    digamma += math.log(x) - 0.5 / x - z * (1 / 12 - z * (1 / 120 - z * (1 / 252 - z / 240)))
    trigamma += (1 + 0.5 / x + z * (1 / 6 - z * (1 / 30 - z * (1 / 42 - z / 30)))) / x
    return digamma, trigamma
