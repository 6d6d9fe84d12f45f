"""Bayesian adaptive sampling without replacement (Clyde, Ghosh and Littman 2011).

Blocks are drawn independently, with probabilities that move toward the posterior's, stage by stage.
A model from an earlier stage is never scored again, and counts with its exact weight. Renormalising
over those alone would be biased, so the last stage also estimates the rest by importance sampling.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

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
    mark = problem.runner.bookmark("adaptive")  # The draws themselves would fill gigabytes.
    problem = replace(problem, runner=problem.runner.unrecorded())
    if (base := smallest_model(problem)) is None:
        return None
    space, run = problem.space, mark.state or _start(problem.for_task(), base)
    while not _is_finished(problem, run):
        steps = run.steps + run.draws * _BATCHES
        if steps >= take_census(space).models and space.starts[-1] <= DENSE_COLUMNS:
            problem.note_failures(run.failures)
            return exhaust()
        run = mark.keep(_advance(problem.for_task(), run))
    problem.note_failures(run.failures)
    return _summarise(problem, run)


class _Estimate(NamedTuple):
    total: Tally
    batches: list[Batch]
    error: Floats
    effective: float
    """The effective number of draws that stand for the unvisited models."""
    is_steady: bool


class _Run(NamedTuple):
    known: "_Known"
    draws: int
    """In each batch of the next stage."""
    failures: int
    inclusion_by_steps: dict[int, Floats]
    estimate: _Estimate | None = None

    @property
    def steps(self) -> int:
        return max(self.inclusion_by_steps, default=0)


def _start(problem: Problem, base: Ints) -> _Run:
    first, centre = score_models(problem, base[None]), tallies.centre_of(problem, base)
    tally, kept = (
        tally_models(problem, first, np.ones(1), centre),
        first.draws._replace(mass=np.ones(1)),
    )
    known = _Known(first.keys, first.draws.log_weight[0], centre, tally, kept)
    return _Run(
        known, min(_FIRST_DRAWS, max(1, _budget(problem) // _BATCHES)), problem.failures, {}
    )


def _advance(problem: Problem, run: _Run) -> _Run:
    known, past = replace(run.known), run.inclusion_by_steps
    stage, steps = len(past) + 1, run.steps + run.draws * _BATCHES
    probability = (
        bounded_probabilities(problem, past[run.steps]) if past else starting_probabilities(problem)
    )
    parts = _draw_stage(problem, probability, known.keys, run.draws, stage)
    total, batches, rest = known.estimate(problem, parts, run.draws, stage)
    known.learn(problem, parts, stage)
    error, _ = tallies.inclusion_errors(total, batches, 1)
    # A few large importance weights would make the error itself unreliable.
    effective = rest.sum() ** 2 / max((rest**2).sum(), 1e-300)
    is_steady = effective >= _LEAST_EFFECTIVE * min(3 * rest.sum() / total.mass, 1)
    estimate = _Estimate(total, batches, error, effective, bool(is_steady))
    past = past | {steps: total.inclusion / total.mass}
    return _Run(known, 2 * run.draws, run.failures + problem.failures, past, estimate)


def _is_finished(problem: Problem, run: _Run) -> bool:
    if run.estimate is None:
        return False
    precision, budget = problem.settings.precision, _budget(problem)
    worst = float(run.estimate.error.max(initial=0))
    is_done = len(run.inclusion_by_steps) >= _LEAST_STAGES and worst <= precision
    is_hopeless = worst <= 0.005 and run.steps * worst / precision > 10 * budget
    is_spent = run.steps + run.draws * _BATCHES > budget
    return is_spent or (run.estimate.is_steady and (is_done or is_hopeless))


def _summarise(problem: Problem, run: _Run) -> Posterior:
    assert run.estimate is not None
    (total, batches, error, effective, is_steady), known = run.estimate, run.known
    notices = [] if is_steady else [_unsteady_notice(effective)]
    if (worst := float(error.max(initial=0))) > (precision := problem.settings.precision):
        notices.append(tallies.budget_notice(worst, precision, run.steps, "draws"))
    unvisited = max(1 - known.tally.mass / total.mass, 0.0)
    size = tallies.effective_size(total, error)
    past = history.of_stages(run.inclusion_by_steps, error)
    errors = Errors(
        "adaptive", run.steps, error, np.zeros(0), None, size, unvisited, tuple(notices), past
    )
    log_mass = known.log_scale + math.log(total.mass)
    return tallies.summarise(problem, total, batches, known.centre, errors, log_mass)


@dataclass
class _Known:
    """The models scored so far, each with its exact weight relative to exp(`log_scale`).

    Its methods replace its parts and never change them, so a shallow copy is a snapshot.
    """

    keys: np.ndarray
    log_scale: float
    centre: Floats
    tally: Tally
    kept: Draws

    def estimate(
        self, problem: Problem, parts: list[Scored], count: int, stage: int
    ) -> tuple[Tally, list[Batch], Floats]:
        """The whole posterior, its batches, and the mass that each new draw stands for.

        Each batch is an estimate of the whole: the known models, and its own view of the rest.
        """
        new = tallies.join([part.draws for part in parts])
        self._rescale(problem, new)
        masses = [np.exp(part.draws.mass - self.log_scale) / count for part in parts]
        batches, total, nothing = [], self.tally * 0.0, new.take(np.zeros(0, dtype=np.int64))
        for part, mass in zip(parts, masses, strict=True):
            estimate = self.tally + tally_models(problem, part, mass, self.centre)
            batches.append(Batch.of(estimate, nothing))
            total += estimate * (1 / _BATCHES)
        rest = new._replace(mass=np.concatenate(masses) / _BATCHES)
        batches[0] = batches[0]._replace(draws=self._kept_with(problem, [rest], stage))
        return total, batches, rest.mass

    def learn(self, problem: Problem, parts: list[Scored], stage: int) -> None:
        keys, rows = np.unique(np.concatenate([part.keys for part in parts]), return_index=True)
        self.keys = np.insert(self.keys, np.searchsorted(self.keys, keys), keys)
        ends = np.cumsum([len(part.keys) for part in parts])
        is_first = np.split(np.isin(np.arange(ends[-1]), rows), ends[:-1])
        fresh = []
        for part, counts in zip(parts, is_first, strict=True):
            mass: Floats = np.exp(part.draws.log_weight - self.log_scale) * counts
            self.tally += tally_models(problem, part, mass, self.centre)
            fresh.append(part.draws._replace(mass=mass))
        self.kept = self._kept_with(problem, fresh, stage, len(self.keys))

    def _rescale(self, problem: Problem, new: Draws) -> None:
        """Keeps the weights below 1, and the moments centred on the best model."""
        if (largest := new.mass.max(initial=-math.inf)) > self.log_scale:
            shrink, self.log_scale = math.exp(self.log_scale - largest), largest
            self.tally *= shrink
            self.kept = self.kept._replace(mass=self.kept.mass * shrink)
        if new.log_weight.max(initial=-math.inf) > self.kept.log_weight.max():
            better = tallies.centre_of(problem, new.models[np.argmax(new.log_weight)])
            self.tally = _recentre(self.tally, self.centre - better, problem.space.widths)
            self.centre = better

    def _kept_with(self, problem: Problem, more: list[Draws], *stream: int) -> Draws:
        offset = problem.random(*stream).random()
        return tallies.join([self.kept, *more]).thinned(KEPT_DRAWS, offset, _RANKED)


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
