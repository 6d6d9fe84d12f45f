"""Chooses between the exact sum and the samplers."""

from dataclasses import replace

from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner
from bayesavg.networks import exact, sampling
from bayesavg.networks.problem import Posterior, Space
from bayesavg.networks.scores import Score

METHODS = ("auto", "exact", "tempered", "partition")
_MOST_AUTOMATIC_WORK = 3e10
_ALWAYS_EXACT = 15


def search_graphs(
    score: Score, space: Space, graphs: int, settings: sampling.Settings, runner: Runner
) -> Posterior:
    count = len(space.allowed)
    if settings.method == "auto":
        is_quick = count <= _ALWAYS_EXACT or exact.work(score, space) < _MOST_AUTOMATIC_WORK
        settings = replace(settings, method="exact" if is_quick else "tempered")
    if settings.method != "exact":
        return sampling.sample(score, space, graphs, settings, runner)
    if count > exact.MOST_VARIABLES:
        raise InputError(
            f"The exact search takes at most {exact.MOST_VARIABLES} variables, and there are "
            f"{count}. Use the tempered search, or choose fewer columns."
        )
    return exact.solve(score, space, graphs, runner)
