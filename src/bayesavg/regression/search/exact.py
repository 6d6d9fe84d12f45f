"""Exact enumeration: every model is scored, and none is stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesavg.core.errors import InputError
from bayesavg.core.progress import duration
from bayesavg.core.tasks import Report, Runner
from bayesavg.priors.coefficients import Dimensions
from bayesavg.priors.evidence import Evidence
from bayesavg.regression.census import COUNTLESS, Census, take_census
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.posterior import Averages, Posterior, merge
from bayesavg.regression.search.listing import ListingSearch, listing_seconds
from bayesavg.regression.search.reservoir import Quota, Reservoir
from bayesavg.regression.search.tree import TreeSearch, tree_bytes, tree_seconds
from bayesavg.regression.space import ModelSpace

MOST_COLUMNS = 2000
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
            f"{duration(seconds)}, and the limit is {max_hours:g} hours. Cap the model size with "
            "max_size (--max-size), or use fewer terms. To run it anyway, raise max_hours "
            "(--max-hours)."
        )
    if columns > MOST_COLUMNS:
        raise InputError(
            f"An exact search handles up to {MOST_COLUMNS:,} candidate columns, and this formula "
            f"has {columns:,}. Use fewer terms."
        )


def search_exactly(
    family: Gaussian, space: ModelSpace, evidence: Evidence, quota: Quota, runner: Runner, seed: int
) -> Posterior | None:
    """None if the space has no model with any mass."""
    census = take_census(space)
    search: TreeSearch | ListingSearch
    if _suits_tree(space, family.dimensions, census):
        search = TreeSearch(family, space, evidence, census)
        affordable = max(1, _TREE_BYTES // tree_bytes(space, census))
        runner = replace(runner, workers=min(runner.workers, affordable))
    else:
        search = ListingSearch(family, space, evidence)
    kept, averages = Reservoir(quota), None

    def work(task: tuple[int, Any], report: Report) -> tuple[Averages | None, Reservoir]:
        number, models = task
        reservoir = kept.branch()
        return search.run(
            models, reservoir, np.random.default_rng([seed, number]), report
        ), reservoir

    label = f"Scoring {census.models:.2g} models"
    for part, reservoir in runner.map(work, enumerate(search.tasks()), label, census.models):
        averages = merge(averages, part)
        kept.absorb(reservoir)
    return None if averages is None else Posterior(averages, kept.sample(averages.log_mass))


def _suits_tree(space: ModelSpace, data: Dimensions, census: Census) -> bool:
    if space.listed is not None or tree_bytes(space, census) > _TREE_BYTES:
        return False
    return tree_seconds(space, census) <= listing_seconds(space, data, census)
