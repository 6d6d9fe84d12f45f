"""The density of a response: given its mean, and averaged over a generalised model's posterior."""

import math

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.regression.families.responses import Response
from bayesavg.regression.outcomes import inverse_link
from bayesavg.regression.students import Students

_NODES = np.linspace(0, 1, 25)
_NEGLIGIBLE = 16.0
"""How far below its peak, in logs, an integrand no longer counts."""
_MOST_ZOOMS = 12
_LOG_SIZES = (-10.0, 18.0)


def log_likelihood(
    family: str, y: Floats, mean: Floats, spread: Floats | float, trials: Floats | float = 1.0
) -> Floats:
    """`spread` is sigma, or the family's shape or size. A binomial mean is that of one trial."""
    from scipy.special import gammaln

    if family == "gaussian":
        return np.asarray(-0.5 * ((y - mean) / spread) ** 2 - np.log(spread * math.tau**0.5))
    mean = mean.clip(1e-280, 1 - 1e-16 if family == "binomial" else 1e280)
    if family == "binomial":
        ways = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)
        return np.asarray(ways + y * np.log(mean) + (trials - y) * np.log1p(-mean))
    if family == "poisson":
        return np.asarray(y * np.log(mean) - mean - gammaln(y + 1))
    if family == "gamma":
        ratio = spread * y / mean
        return np.asarray(spread * np.log(ratio) - ratio - np.log(y) - gammaln(spread))
    ways = gammaln(y + spread) - gammaln(spread) - gammaln(y + 1)
    return np.asarray(ways - spread * np.log1p(mean / spread) - y * np.log1p(spread / mean))


def integrated(response: Response, mixed: Students, y: Floats, trials: Floats) -> Floats:
    """Each y's log density under each component, by quadrature over its normal linear predictor.

    The integrand is log-concave, so a grid can close in on it however narrow or remote it is.
    """
    y, trials, spread = y[:, None, None], trials[:, None, None], mixed.dispersion[:, None]
    centre, sd = mixed.location[..., None], np.sqrt(mixed.leverage)[..., None]

    def given(mean: Floats) -> Floats:
        with np.errstate(over="ignore", divide="ignore"):
            return log_likelihood(response.family, y, mean, spread, trials)

    # Farther out than this, the normal density loses more than the likelihood can gain.
    gain = given(y / trials) - given(inverse_link(response, centre))
    high = np.sqrt(2 * (gain.clip(0, 1e12) + _NEGLIGIBLE))
    low, last = -high, len(_NODES) - 1
    for _ in range(_MOST_ZOOMS):
        z = low + (high - low) * _NODES
        logs = np.nan_to_num(given(inverse_link(response, centre + sd * z)) - z**2 / 2, nan=-1e300)
        peaks, step = logs.max(axis=2, keepdims=True), (high - low) / last
        matters = logs >= peaks - _NEGLIGIBLE
        if (2 * matters.sum(axis=2) > last).all():
            break
        high = high - step * (matters[..., ::-1].argmax(axis=2, keepdims=True) - 1).clip(0)
        low = low + step * (matters.argmax(axis=2, keepdims=True) - 1).clip(0)
    area = np.exp(logs - peaks).sum(axis=2, keepdims=True) * step.clip(1e-300) / math.tau**0.5
    return np.asarray(peaks + np.log(area))[..., 0]


def optimism_of_dispersion(response: Response, y: Floats, eta: Floats) -> Floats:
    """What each row's log density gains from its own part in estimating the shape or size."""
    from scipy.optimize import minimize_scalar

    mean = inverse_link(response, eta)

    def logs(log_size: float) -> Floats:
        return log_likelihood(response.family, y, mean, math.exp(min(log_size, _LOG_SIZES[1])))

    fitted = minimize_scalar(
        lambda at: -logs(at).sum(), bounds=_LOG_SIZES, options={"xatol": 0.01 / len(y)}
    ).x
    # A usual row moves the estimate by about 1/n, and an outlier by far more.
    moves = np.sinh(np.linspace(-1, 1, 101) * math.asinh(24 * len(y))) / (2 * len(y))
    own, others, left_out = logs(fitted), np.full(len(y), -math.inf), np.zeros(len(y))
    for each in map(logs, fitted + moves):
        better = each.sum() - each > others
        others[better], left_out[better] = each.sum() - each[better], each[better]
    return np.maximum(own - left_out, 0)
