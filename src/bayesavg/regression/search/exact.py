"""Exact enumeration: every model is scored, and none is stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesavg.core.errors import InputError
from bayesavg.core.progress import duration
from bayesavg.core.tasks import Report
from bayesavg.priors.coefficients import Dimensions
from bayesavg.regression.census import COUNTLESS, Census, take_census
from bayesavg.regression.families.gaussian import DENSE_COLUMNS, Gaussian
from bayesavg.regression.posterior import Averages, Posterior, merge
from bayesavg.regression.search.listing import ListingSearch, listing_seconds, weigh_list
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.search.reservoir import Quota, Reservoir
from bayesavg.regression.search.tree import TreeSearch, tree_bytes, tree_seconds
from bayesavg.regression.space import ModelSpace

_COLUMNS_FOR_THREADS = 1000
_TREE_BYTES = 200 * 2**20


def exact_seconds(space: ModelSpace, data: Dimensions, census: Census) -> float:
    """Roughly the time on one core, judged from counts alone."""
    if _suits_tree(space, data, census):
        return tree_seconds(space, census)
    return listing_seconds(space, data, census)


def refuse_if_too_large(
    space: ModelSpace, data: Dimensions, workers: int, max_hours: float
) -> None:
    census, columns = take_census(space), data.candidate_columns
    if census.models == COUNTLESS:
        seconds, about = COUNTLESS * 1e-9 / workers, "more than"
    else:
        seconds, about = exact_seconds(space, data, census) / workers, "about"
    if seconds > 3600 * max_hours:
        raise InputError(
            f"An exact search of {about} {census.models:.2g} models would take {about} "
            f"{duration(seconds)}, and the limit is {max_hours:g} hours. Sample instead, with "
            'search="tempered", or cap the model size with max_size (--max-size). '
            "To run it anyway, raise max_hours "
            "(--max-hours)."
        )
    if columns > DENSE_COLUMNS and space.listed is None:
        raise InputError(
            f"An exact search handles up to {DENSE_COLUMNS:,} candidate columns, and this formula "
            f'has {columns:,}. Use search="tempered".'
        )


def search_exactly(problem: Problem, quota: Quota) -> Posterior | None:
    """None if the space has no model with any mass."""
    space, runner, census = problem.space, problem.runner, take_census(problem.space)
    if space.starts[-1] > DENSE_COLUMNS:
        return weigh_list(problem)
    search: TreeSearch | ListingSearch
    if _suits_tree(space, problem.family.dimensions, census):
        assert isinstance(problem.family, Gaussian)
        search = TreeSearch(
            problem.family, space, problem.scorer.evidence(space.column_counts()), census
        )
        affordable = max(1, _TREE_BYTES // tree_bytes(space, census))
        runner = replace(runner, workers=min(runner.workers, affordable))
    else:
        search = ListingSearch(problem)
        if space.starts[-1] > _COLUMNS_FOR_THREADS:  # Each task in hand holds two dense matrices.
            runner = replace(runner, workers=1)
    kept, averages = Reservoir(quota), None

    def work(task: tuple[int, Any], report: Report) -> tuple[Averages | None, Reservoir]:
        number, models = task
        reservoir = kept.branch()
        return search.run(models, reservoir, problem.random(number), report), reservoir

    label = f"Scoring {census.models:.2g} models"
    for part, reservoir in runner.map(work, enumerate(search.tasks()), label, census.models):
        averages = merge(averages, part)
        kept.absorb(reservoir)
    if averages is None:
        return None
    shares = (averages.inclusion, averages.exclusion, averages.size)
    variance, sample = np.diag(averages.covariance).clip(0), kept.sample(averages.log_mass)
    return Posterior(
        averages.log_mass, averages.count, *shares, averages.mean, variance, sample, averages, None
    )


def _suits_tree(space: ModelSpace, data: Dimensions, census: Census) -> bool:
    if data.newton_rows or space.listed is not None or tree_bytes(space, census) > _TREE_BYTES:
        return False
    return tree_seconds(space, census) <= listing_seconds(space, data, census)
