"""Global empirical Bayes: the one g that maximises the evidence, averaged over models."""

import math
from collections.abc import Callable

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.weights import log_sum
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.posterior import Sample
from bayesavg.regression.space import ModelSpace

_LOG_G = np.arange(-16.0, 70.0, 0.5)
_STEP = 1e-3
_MOST_ROUNDS = 20


def best_g(
    family: Gaussian,
    space: ModelSpace,
    sample_at: Callable[[float], Sample],
    log_mass_at: Callable[[float], float],
) -> float:
    """Reweighting a sample of models finds g cheaply. If it lacks models, exact searches finish."""
    g = float(family.dimensions.rows)
    for _ in range(_MOST_ROUNDS):
        sample, previous = sample_at(g), g
        g = _best_for_sample(family, space, sample, g)
        is_whole = sample.ranked == len(sample.models) and sample.weight.min() > 0
        if is_whole:
            return g
        if abs(g - previous) <= 0.05 * previous:
            break
    for _ in range(_MOST_ROUNDS if g else 0):
        below, here, above = (log_mass_at(g * math.exp(shift)) for shift in (-_STEP, 0, _STEP))
        if (bend := 2 * here - below - above) <= 0:
            break
        step = min(max(_STEP * (above - below) / (2 * bend), -1.0), 1.0)
        g *= math.exp(step)
        if abs(step) < _STEP:
            break
    return g


def _best_for_sample(family: Gaussian, space: ModelSpace, sample: Sample, drawn_at: float) -> float:
    spare = family.dimensions.rows - family.dimensions.flat_columns
    models, weight = sample.models[sample.weight > 0], sample.weight[sample.weight > 0]
    k, u = space.columns_in(models), np.zeros(len(models))
    for rows, columns in space.by_column_count(models):
        u[rows] = family.fit(columns).unexplained

    def log_bf(g: float) -> Floats:
        return np.asarray((spare - k) / 2 * math.log1p(g) - spare / 2 * np.log1p(g * u))

    log_prior = np.log(weight) - log_bf(drawn_at)

    def is_rising(g: float) -> bool:
        log_weight = log_prior + log_bf(g)
        slopes = (spare - k) / (1 + g) - spare * u / (1 + g * u)
        return bool(np.exp(log_weight - log_weight.max()) @ slopes > 0)

    # The evidence can have two peaks, so scan before bisecting.
    peak = int(np.argmax([log_sum(log_prior + log_bf(math.exp(x))) for x in _LOG_G]))
    if peak == 0:
        return 0.0
    low, high = _LOG_G[peak] - 0.5, _LOG_G[peak] + 0.5
    while high - low > 1e-11:
        middle = (low + high) / 2
        low, high = (middle, high) if is_rising(math.exp(middle)) else (low, middle)
    return math.exp(low)
