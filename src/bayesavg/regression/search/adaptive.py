"""Bayesian adaptive sampling without replacement (Clyde, Ghosh and Littman 2011).

Blocks are drawn independently, with probabilities that move toward the posterior's, stage by stage.
A model from an earlier stage is never scored again, and counts with its exact weight. Renormalising
over those alone would be biased, so the last stage also estimates the rest by importance sampling.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import Notice
from bayesavg.core.tasks import Report
from bayesavg.regression.census import take_census
from bayesavg.regression.families.gaussian import DENSE_COLUMNS
from bayesavg.regression.posterior import Errors, Posterior
from bayesavg.regression.search import history, tallies
from bayesavg.regression.search.adaptive_draws import (
    bounded_probabilities,
    draw_models,
    starting_probabilities,
)
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.search.starts import smallest_model
from bayesavg.regression.search.tallies import (
    KEPT_DRAWS,
    Batch,
    Draws,
    Scored,
    Tally,
    score_models,
    tally_models,
)
from bayesavg.regression.space import by_coefficient, stack

_BATCHES = 32
_FIRST_DRAWS = 64
_RANKED = 256
_LEAST_STAGES = 4
_MOST_DRAWS, _MOST_CELLS = 2**22, 2**33
_NEWTON_SECONDS = 240.0
_SCORED_TOGETHER = 8192
_LEAST_EFFECTIVE = 1000


def sample_adaptively(
    problem: Problem, exhaust: Callable[[], Posterior | None]
) -> Posterior | None:
    """Draws without replacement eventually run out. `exhaust` then scores all models at once."""
    space, precision, budget = problem.space, problem.settings.precision, _budget(problem)
    if (base := smallest_model(problem)) is None:
        return None
    known, probability = _Known(problem, base), starting_probabilities(problem)
    count, steps, stages = min(_FIRST_DRAWS, max(1, budget // _BATCHES)), 0, {}
    for stage in itertools.count(1):
        steps += count * _BATCHES
        if steps >= take_census(space).models and space.starts[-1] <= DENSE_COLUMNS:
            return exhaust()
        parts = _draw_stage(problem, probability, known.keys, count, stage)
        total, batches, rest = known.estimate(parts, count, stage)
        known.learn(parts, stage)
        error, _ = tallies.inclusion_errors(total, batches, 1)
        stages[steps], worst = total.inclusion / total.mass, float(error.max(initial=0))

        # A few large importance weights would make the error itself unreliable.
        effective = rest.sum() ** 2 / max((rest**2).sum(), 1e-300)
        is_steady = effective >= _LEAST_EFFECTIVE * min(3 * rest.sum() / total.mass, 1)
        is_done = stage >= _LEAST_STAGES and is_steady and worst <= precision
        is_hopeless = is_steady and worst <= 0.005 and steps * worst / precision > 10 * budget
        if is_done or is_hopeless or steps + 2 * count * _BATCHES > budget:
            break
        probability, count = bounded_probabilities(problem, stages[steps]), 2 * count

    notices = [] if is_steady else [_unsteady_notice(effective)]
    notices += (
        [] if worst <= precision else [tallies.budget_notice(worst, precision, steps, "draws")]
    )
    unvisited = max(1 - known.tally.mass / total.mass, 0.0)
    size, past = tallies.effective_size(total, error), history.of_stages(stages, error)
    errors = Errors(
        "adaptive", steps, error, np.zeros(0), None, size, unvisited, tuple(notices), past
    )
    log_mass = known.log_scale + math.log(total.mass)
    return tallies.summarise(problem, total, batches, known.centre, errors, log_mass)


class _Known:
    """The models scored so far, each with its exact weight relative to exp(`log_scale`)."""

    def __init__(self, problem: Problem, base: Ints) -> None:
        first = score_models(problem, base[None])
        self._problem, self.keys, self.log_scale = problem, first.keys, first.draws.log_weight[0]
        self.centre = tallies.centre_of(problem, base)
        self.tally = tally_models(problem, first, np.ones(1), self.centre)
        self._kept = first.draws._replace(mass=np.ones(1))

    def estimate(
        self, parts: list[Scored], count: int, stage: int
    ) -> tuple[Tally, list[Batch], Floats]:
        """The whole posterior, its batches, and the mass that each new draw stands for.

        Each batch is an estimate of the whole: the known models, and its own view of the rest.
        """
        new = tallies.join([part.draws for part in parts])
        self._rescale(new)
        masses = [np.exp(part.draws.mass - self.log_scale) / count for part in parts]
        batches, total, nothing = [], self.tally * 0.0, new.take(np.zeros(0, dtype=np.int64))
        for part, mass in zip(parts, masses, strict=True):
            estimate = self.tally + tally_models(self._problem, part, mass, self.centre)
            batches.append(Batch.of(estimate, nothing))
            total += estimate * (1 / _BATCHES)
        rest = new._replace(mass=np.concatenate(masses) / _BATCHES)
        batches[0] = batches[0]._replace(draws=self._kept_with([rest], stage))
        return total, batches, rest.mass

    def learn(self, parts: list[Scored], stage: int) -> None:
        keys, rows = np.unique(np.concatenate([part.keys for part in parts]), return_index=True)
        self.keys = np.insert(self.keys, np.searchsorted(self.keys, keys), keys)
        ends = np.cumsum([len(part.keys) for part in parts])
        is_first = np.split(np.isin(np.arange(ends[-1]), rows), ends[:-1])
        fresh = []
        for part, counts in zip(parts, is_first, strict=True):
            mass = counts * np.exp(part.draws.log_weight - self.log_scale)
            self.tally += tally_models(self._problem, part, mass, self.centre)
            fresh.append(part.draws._replace(mass=mass))
        self._kept = self._kept_with(fresh, stage, len(self.keys))

    def _rescale(self, new: Draws) -> None:
        """Keeps the weights below 1, and the moments centred on the best model."""
        if (largest := new.mass.max(initial=-math.inf)) > self.log_scale:
            shrink, self.log_scale = math.exp(self.log_scale - largest), largest
            self.tally *= shrink
            self._kept = self._kept._replace(mass=self._kept.mass * shrink)
        if new.log_weight.max(initial=-math.inf) > self._kept.log_weight.max():
            better = tallies.centre_of(self._problem, new.models[np.argmax(new.log_weight)])
            self.tally = _recentre(self.tally, self.centre - better, self._problem.space.widths)
            self.centre = better

    def _kept_with(self, more: list[Draws], *stream: int) -> Draws:
        offset = self._problem.random(*stream).random()
        return tallies.join([self._kept, *more]).thinned(KEPT_DRAWS, offset, _RANKED)


def _budget(problem: Problem) -> int:
    blocks, data = max(len(problem.space), 1), problem.family.dimensions
    most = min(_MOST_DRAWS, _MOST_CELLS // blocks)
    if data.newton_rows:
        most = max(2**12, min(most, int(_NEWTON_SECONDS / data.fit_seconds(blocks / 4))))
    return problem.settings.max_steps or most


def _draw_stage(
    problem: Problem, probability: Floats, visited: np.ndarray, count: int, stage: int
) -> list[Scored]:
    """`count` draws a batch. Small batches of cheap fits are scored together, for speed."""
    together = 1 if problem.family.dimensions.newton_rows else max(1, _SCORED_TOGETHER // count)
    groups = [range(_BATCHES)[first : first + together] for first in range(0, _BATCHES, together)]
    work = functools.partial(_draw_batches, problem, probability, visited, count, stage)
    parts, label = [], f"Sampling stage {stage}"
    for scored, failures in problem.runner.distribute(work, groups, label, count * _BATCHES):
        parts += scored
        problem.note_failures(failures)
    return parts


def _draw_batches(
    problem: Problem,
    probability: Floats,
    visited: np.ndarray,
    count: int,
    stage: int,
    batches: range,
    report: Report,
) -> tuple[list[Scored], int]:
    problem = problem.for_task()
    streams = (problem.random(stage, 0, batch) for batch in batches)
    draws = [draw_models(problem, probability, count, random, report) for random in streams]
    models, log_chances = (
        stack([each[0] for each in draws]),
        np.concatenate([each[1] for each in draws]),
    )
    is_visited = _contains(visited, tallies.fingerprints(models, len(problem.space)))
    new = np.flatnonzero(problem.space.allows(models) & ~is_visited)
    report(len(models) - len(new))
    scored = score_models(problem, models[new], log_chances[new], report)
    batch = new[scored.rows] // count
    parts = [scored.take(np.flatnonzero(batch == each)) for each in range(len(batches))]
    return parts, problem.failures


def _unsteady_notice(effective: float) -> Notice:
    text = (
        f"Adaptive sampling's estimate of the unvisited models rests on about {effective:.0f} "
        'of them, so its errors may be too small. search="tempered" suits correlated terms.'
    )
    return Notice(text, "disagreement", doubtful=True)


def _recentre(tally: Tally, shift: Floats, widths: Ints) -> Tally:
    mass = by_coefficient(tally.inclusion, widths, len(shift), tally.mass)
    second = tally.second_moment + 2 * shift * tally.first_moment + mass * shift**2
    return replace(tally, first_moment=tally.first_moment + mass * shift, second_moment=second)


def _contains(ordered: np.ndarray, keys: np.ndarray) -> Bools:
    return np.asarray(ordered[np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)] == keys)
