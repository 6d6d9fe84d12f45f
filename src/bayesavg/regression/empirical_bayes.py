"""Global empirical Bayes: the one g that maximises the evidence, averaged over models."""

import math
from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.core.weights import add_up, log_sum
from bayesavg.regression.posterior import Posterior, Sample
from bayesavg.regression.search import dispatch
from bayesavg.regression.search.problem import GError, Problem

_LOG_G = np.arange(-16.0, 70.0, 0.5)
_STEP = 1e-3
_MOST_ROUNDS = 20


def with_best_g(problem: Problem) -> Problem:
    """Reweighting a sample of models finds g cheaply. Exact searches then polish it, if need be."""

    own_seed = replace(problem.settings, seed=problem.settings.seed + 2**40)

    def at(g: float) -> Problem:
        return replace(problem, scorer=replace(problem.scorer, g=g))

    def search(g: float) -> Posterior:
        if (found := dispatch.search(replace(at(g), settings=own_seed))) is None:
            raise InputError.no_model()
        return found

    g = float(problem.family.dimensions.rows)
    for _ in range(_MOST_ROUNDS):
        posterior, previous = search(g), g
        sample = dispatch.full_sample(at(g), posterior)
        g = _best_for_sample(problem, sample, g)
        if not posterior.errors and sample.ranked == posterior.n_models and sample.weight.min() > 0:
            return at(g)
        if abs(g - previous) <= 0.05 * previous:
            break
    if posterior.errors and g:
        return _with_error(at(g), sample, previous)
    for _ in range(_MOST_ROUNDS if g else 0):
        below, here, above = (search(g * math.exp(shift)).log_mass for shift in (-_STEP, 0, _STEP))
        if (bend := 2 * here - below - above) <= 0:
            break
        step = min(max(_STEP * (above - below) / (2 * bend), -1.0), 1.0)
        g *= math.exp(step)
        if abs(step) < _STEP:
            break
    return at(g)


def _with_error(problem: Problem, sample: Sample, drawn_at: float) -> Problem:
    """Adds what the sampling error of g does to the inclusion probabilities."""
    g, df = problem.scorer.g, problem.family.dimensions.df
    assert g is not None
    k, odds = _sizes_and_odds(problem, sample.models)

    def scores(g: float) -> Floats:
        return np.asarray((df * odds / (1 + g + odds) - k) * g / (2 + 2 * g))

    score = scores(drawn_at) - sample.weight @ scores(drawn_at)
    slope = (
        sample.weight @ (scores(g * math.exp(_STEP)) - scores(g)) / _STEP + sample.weight @ score**2
    )
    error = math.sqrt(sample.variance @ score**2) / max(abs(float(slope)), 1e-3)
    by_block = add_up(sample.models + 1, (sample.weight * score)[:, None], len(problem.space) + 1)[
        1:
    ]
    return replace(problem, g_error=GError(error * by_block, error / (1 + g)))


def _sizes_and_odds(problem: Problem, models: Ints) -> tuple[Ints, Floats]:
    odds = np.zeros(len(models))
    for rows, columns in problem.space.by_column_count(models):
        odds[rows] = problem.family.fit(columns).odds
    return problem.space.columns_in(models), odds


def _best_for_sample(problem: Problem, sample: Sample, drawn_at: float) -> float:
    spare = problem.family.dimensions.df
    models, weight = sample.models[sample.weight > 0], sample.weight[sample.weight > 0]
    k, odds = _sizes_and_odds(problem, models)

    def log_bf(g: float) -> Floats:
        return np.asarray(-k / 2 * math.log1p(g) - spare / 2 * np.log1p(odds / (1 + g)))

    log_prior = np.log(weight) - log_bf(drawn_at)

    def is_rising(g: float) -> bool:
        log_weight = log_prior + log_bf(g)
        slopes = spare * odds / (1 + g + odds) - k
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
