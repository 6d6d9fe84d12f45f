"""Scores models one by one: for the user's own list, and for small models among many columns."""

import math
from collections.abc import Iterator

import numpy as np

from bayesavg.core.tasks import Report
from bayesavg.core.weights import add_up_pairs, log_sum, normalise
from bayesavg.priors.coefficients import Dimensions
from bayesavg.regression.census import Census
from bayesavg.regression.posterior import Averages, Posterior, Sample, merge, shares_of
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.search.reservoir import Reservoir
from bayesavg.regression.search.tallies import centre_of, score_models, tally_models
from bayesavg.regression.space import Listed, ModelSpace
from bayesavg.regression.spread import sparse_moments

_TASKS_OF_A_LONG_JOB = 2048


def listing_seconds(space: ModelSpace, data: Dimensions, census: Census) -> float:
    """Roughly the time on one core."""
    k = max(space.column_counts()) + 1
    if data.newton_rows:
        return census.models * data.fit_seconds(
            min(k, data.candidate_columns / 2) + data.flat_columns
        )
    return census.models * (2e-6 + 1e-9 * (min(data.rows, data.candidate_columns) + 20) * k**2)


def listing_tasks(problem: Problem, census: Census) -> Iterator[Listed]:
    space = problem.space
    if space.listed is not None:
        allowed = space.allows(space.listed.models)
        yield Listed(space.listed.models[allowed], space.listed.log_prior[allowed])
        return
    # Each task returns matrices over all columns, so it should do at least that much work.
    data = problem.family.dimensions
    step = max(2**14, int(space.starts[-1]) ** 2 // 16)
    if data.newton_rows:
        # A long job has long tasks, so that a cluster spends little of its time passing them round.
        brief = 32 + int(0.01 / data.fit_seconds(len(space) / 2))
        step = min(step, max(brief, int(census.models) // _TASKS_OF_A_LONG_JOB))
    for models in space.generate(len(space)):
        for part in np.array_split(models, math.ceil(len(models) / step)):
            yield Listed(part, np.zeros(len(part)))


def score_listed(
    problem: Problem,
    listed: Listed,
    reservoir: Reservoir,
    random: np.random.Generator,
    report: Report,
) -> Averages | None:
    space, averages = problem.space, None
    log_prior = listed.log_prior + space.log_prior(listed.models)
    for rows, columns in space.by_column_count(listed.models):
        fits = problem.family.fit(columns, report)
        if not (alive := ~fits.aliased).any():
            continue
        rows, fits = rows[alive], fits.take(alive)
        models, moments = listed.models[rows], fits.moments(problem.evidence(columns.shape[1]))
        log_weight = log_prior[rows] + problem.log_likelihood(fits)
        reservoir.add(models, log_weight, 1 - random.random(len(rows)))
        weight = normalise(log_weight)
        inclusion, exclusion, size = shares_of(models, weight, len(space))
        joint = add_up_pairs(models + 1, weight[:, None, None], len(space) + 1)[1:, 1:]
        mean, covariance = sparse_moments(
            weight, fits.columns, moments.mean, moments.covariance, problem.family.width
        )
        part = (
            inclusion,
            exclusion,
            joint,
            size,
            float(weight @ moments.noise),
            mean,
            covariance,
        )
        averages = merge(averages, Averages(log_sum(log_weight), len(rows), *part))
    return averages


def weigh_list(problem: Problem) -> Posterior | None:
    """An exact posterior over listed models, with no sums over pairs of columns."""
    space = problem.space
    assert space.listed is not None
    log_weight = space.listed.log_prior + problem.log_weights(space.listed.models)
    order = np.argsort(-log_weight, kind="stable")[: np.count_nonzero(log_weight > -math.inf)]
    if not len(order):
        return None
    models, weight = space.listed.models[order], normalise(log_weight[order])
    centre = centre_of(problem, models[0])
    tally = tally_models(problem, score_models(problem, models), weight, centre)
    mean, variance = tally.moments(centre, space.widths)
    sample = Sample(models, weight, weight, 0 * weight, len(models))
    shares = (tally.inclusion, tally.exclusion, tally.size)
    return Posterior(log_sum(log_weight), len(models), *shares, mean, variance, sample, None, None)
