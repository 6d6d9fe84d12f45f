"""Exact enumeration: every model is scored, and none is stored."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Ints
from bayesavg.core.errors import InputError
from bayesavg.core.progress import duration
from bayesavg.core.tasks import Report
from bayesavg.priors.coefficients import Dimensions
from bayesavg.regression.census import COUNTLESS, Census, take_census
from bayesavg.regression.families.gaussian import DENSE_COLUMNS, Gaussian
from bayesavg.regression.posterior import Averages, Posterior, merge
from bayesavg.regression.search.listing import (
    listing_seconds,
    listing_tasks,
    score_listed,
    weigh_list,
)
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.search.reservoir import Quota, Reservoir
from bayesavg.regression.search.tree import TreeSearch, tree_bytes, tree_seconds
from bayesavg.regression.space import Listed, ModelSpace

_COLUMNS_FOR_THREADS = 1000
_SECONDS_FOR_THREADS = 0.015
"""A shorter walk is mostly Python, in which threads only hinder each other."""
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
    tree: TreeSearch | None = None
    tasks: Iterable[Ints | Listed]
    if _suits_tree(space, problem.family.dimensions, census):
        assert isinstance(problem.family, Gaussian)
        evidence = problem.scorer.evidence(space.column_counts())
        tree = TreeSearch(problem.family, space, evidence, census)
        tasks, affordable = tree.tasks(), max(1, _TREE_BYTES // tree_bytes(space, census))
        if tree_seconds(space, census) < _SECONDS_FOR_THREADS:
            affordable = 1
    else:
        tasks = listing_tasks(problem, census)
        # With many columns, each task in hand holds two dense matrices.
        affordable = 1 if space.starts[-1] > _COLUMNS_FOR_THREADS else runner.workers
    averages, kept, failures = replace(runner, workers=min(runner.workers, affordable)).fold(
        partial(_search_shard, problem, tree),
        enumerate(tasks),
        _Found.merge,
        _Found(None, Reservoir(quota), 0),
        f"Scoring {census.models:.2g} models",
        census.models,
        lambda task, found: (*task, found.kept.branch()),
    )
    problem.note_failures(failures)
    if averages is None:
        return None
    shares = (averages.inclusion, averages.exclusion, averages.size)
    variance, sample = np.diag(averages.covariance).clip(0), kept.sample(averages.log_mass)
    return Posterior(
        averages.log_mass, averages.count, *shares, averages.mean, variance, sample, averages, None
    )


class _Found(NamedTuple):
    averages: Averages | None
    kept: Reservoir
    failures: int

    def merge(self, other: "_Found") -> "_Found":
        averages = merge(self.averages, other.averages)
        return _Found(averages, self.kept + other.kept, self.failures + other.failures)


def _search_shard(
    problem: Problem, tree: TreeSearch | None, task: tuple[int, Any, Reservoir], report: Report
) -> _Found:
    number, models, floors = task
    problem, kept = problem.for_task(), floors.branch()
    run = tree.run if tree else partial(score_listed, problem)
    return _Found(run(models, kept, problem.random(number), report), kept, problem.failures)


def _suits_tree(space: ModelSpace, data: Dimensions, census: Census) -> bool:
    if data.newton_rows or space.listed is not None or tree_bytes(space, census) > _TREE_BYTES:
        return False
    return tree_seconds(space, census) <= listing_seconds(space, data, census)
