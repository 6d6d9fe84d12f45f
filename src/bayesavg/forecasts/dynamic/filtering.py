"""Runs every model's filter, for one pair of forgetting factors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from bayesavg.core import lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Report, Runner
from bayesavg.core.weights import log_sum
from bayesavg.forecasts.dynamic import kernel
from bayesavg.forecasts.dynamic.kalman import COEFFICIENTS, LOG_WEIGHT, NOISE, UNIT, state_rows
from bayesavg.forecasts.dynamic.kernel import Tallies, Work
from bayesavg.forecasts.dynamic.models import Batch, Models
from bayesavg.forecasts.dynamic.settings import Settings
from bayesavg.forecasts.dynamic.start import Series, Start
from bayesavg.forecasts.dynamic.steps import Steps, plan_steps
from bayesavg.forecasts.dynamic.tallies import empty_tallies, merged, normalised

MOST_STATE_BYTES = 2**28
"""Larger states are not kept, and an update then runs from the first row."""
_MOST_FLOORED = 2**27
_STEPS_A_CALL = 256
_FEWEST_SHARDS, _LARGEST_SHARD = 128, 64
_TRACED_BLOCKS = 2**11
"""Blocks times steps in one trace, which keeps it in the cache."""


@dataclass(frozen=True)
class Problem:
    series: Series
    start: Start
    models: Models
    settings: Settings

    @cached_property
    def batches(self) -> list[Batch]:
        return self.models.batches()

    @property
    def state_shapes(self) -> list[tuple[int, int, int]]:
        shapes = (batch.columns.shape for batch in self.batches)
        return [(blocks, state_rows(size), lanes.WIDTH) for blocks, size in shapes]

    @property
    def settled(self) -> int:
        """No step before this one changes when rows are added, or the last responses arrive."""
        known = int(np.flatnonzero(self.series.observed)[-1]) + 1
        return max(known - self.settings.horizon + 1, self.start.first)


@dataclass(frozen=True)
class Checkpoint:
    """Each batch's state just before `step`."""

    step: int
    states: list[Floats]


@dataclass(frozen=True)
class Run:
    tallies: Tallies
    """Normalised: sums are averages, and SCALE holds the log total. NaN where there is none."""
    log_weights: Floats
    """Of each model after the last row, on the scale of the last posterior."""
    checkpoint: Checkpoint | None


class _Job(NamedTuple):
    problem: Problem
    steps: Steps
    first: int
    last: int
    keep_at: int | None = None
    traced: Ints = np.empty(0, np.int64)


class _Task(NamedTuple):
    batch: Batch
    state: Floats | None
    """None at the start."""


class _Sums(NamedTuple):
    """Of some batches. The lists have an entry for each."""

    tallies: Tallies
    log_weights: list[Floats]
    kept: list[Floats]

    def join(self, other: "_Sums") -> "_Sums":
        tallies = merged(self.tallies, other.tallies)
        return _Sums(tallies, self.log_weights + other.log_weights, self.kept + other.kept)


def run_filters(problem: Problem, point: int, runner: Runner, earlier: Run | None = None) -> Run:
    """`earlier` is the run of the same problem on rows that agree up to its checkpoint."""
    steps, count = steps_for(problem, point, runner), len(problem.series.y)
    resumed = earlier.checkpoint if earlier else None
    size = 8 * len(problem.settings.grid) * sum(map(math.prod, problem.state_shapes))
    keep_at = problem.settled if size <= MOST_STATE_BYTES and not steps.floor else None
    first = resumed.step if resumed else problem.start.first
    # The copy leaves the batches behind.
    job = _Job(replace(problem), steps, first, count, keep_at)
    runner = replace(runner, remote=None) if resumed else runner  # The states are here.
    start = _Sums(empty_tallies(count - first, steps), [], [])
    shards, total = _shards(_tasks(problem, resumed)), _work(problem, first, count)
    found = runner.fold(partial(_run_shard, job), shards, _Sums.join, start, "Filtering", total)
    past = earlier.tallies if earlier and resumed else normalised(empty_tallies(first, steps))
    pairs = zip(past, normalised(found.tallies), strict=True)
    order = np.concatenate([batch.blocks for batch in problem.batches]).argsort()
    return Run(
        Tallies(*(np.concatenate([old[:first], new]) for old, new in pairs)),
        np.concatenate(found.log_weights)[order].ravel()[: len(problem.models)],
        None if keep_at is None else Checkpoint(keep_at, found.kept),
    )


def traces(
    problem: Problem,
    steps: Steps,
    runner: Runner,
    wanted: Ints,
    fields: Sequence[int],
    checkpoint: Checkpoint | None = None,
) -> Iterator[tuple[Ints, Floats]]:
    """Each batch's models, and its trace as (field, step, model). `wanted` steps must ascend."""
    resumed = checkpoint if checkpoint and checkpoint.step <= wanted[0] else None
    first, last = resumed.step if resumed else problem.start.first, int(wanted[-1]) + 1
    job = _Job(problem, steps, first, last, traced=wanted)
    size = 1 + _TRACED_BLOCKS // (last - int(wanted[0]))
    tasks = (
        _Task(batch[part], None if state is None else state[part])
        for batch, state in _tasks(problem, resumed)
        for part in (slice(start, start + size) for start in range(0, len(batch.blocks), size))
    )

    def trace(task: _Task, report: Report) -> tuple[Ints, Floats]:
        models, record = task.batch.models.ravel(), _advance(job, task, report)[1]
        real = np.searchsorted(models, len(problem.models))
        parts = (record[:, :, field].reshape(len(wanted), -1) for field in fields)
        return models[:real], np.stack([part[:, :real] for part in parts])

    return runner.map(trace, tasks, "Filtering", _work(problem, first, last))


def steps_for(problem: Problem, point: int, runner: Runner) -> Steps:
    steps = plan_steps(
        problem.series, problem.start, problem.settings, problem.settings.grid[point]
    )
    return steps._replace(log_total=_log_totals(problem, steps, runner)) if steps.floor else steps


def _log_totals(problem: Problem, steps: Steps, runner: Runner) -> Floats:
    """A floor ties the weights together, so a first pass finds what each step's add up to."""
    rows, count = np.arange(problem.start.first, len(steps.y)), len(problem.models)
    if len(rows) * count > _MOST_FLOORED:
        raise InputError(
            f"probability_floor allows {_MOST_FLOORED:,} models times rows; this is "
            f"{len(rows) * count:,}. Remove it: weights are held as logarithms, and never vanish."
        )
    fits, log_weights, totals = (
        np.empty((len(rows), count)),
        np.zeros(count),
        steps.log_total.copy(),
    )
    if len(rows):
        for models, (fit,) in traces(
            problem, steps._replace(floor=0.0), runner, rows, [kernel.FIT]
        ):
            fits[:, models] = fit
    for step, fit in zip(rows, fits, strict=True):
        log_weights *= steps.memory[step]
        if not math.isnan(steps.y[step]):
            totals[step] = log_sum(log_weights + fit)
            log_weights = np.log(np.exp(log_weights + fit - totals[step]) + steps.floor)
    return totals


def _tasks(problem: Problem, resumed: Checkpoint | None) -> list[_Task]:
    states = resumed.states if resumed else [None for _ in problem.batches]
    return list(map(_Task, problem.batches, states, strict=True))


def _shards(tasks: list[_Task]) -> list[list[_Task]]:
    """They hang on the models alone, so that an update adds in the order of a whole run."""
    size = min(1 + len(tasks) // _FEWEST_SHARDS, _LARGEST_SHARD)
    return [tasks[start : start + size] for start in range(0, len(tasks), size)]


def _run_shard(job: _Job, tasks: list[_Task], report: Report) -> _Sums:
    return reduce(_Sums.join, (_advance(job, task, report)[0] for task in tasks))


def _work(problem: Problem, first: int, last: int) -> int:
    return max(last - first, 1) * sum(map(math.prod, problem.state_shapes))


@np.errstate(over="ignore", invalid="ignore")
def _initial(problem: Problem, batch: Batch) -> Floats:
    start, (blocks, size) = problem.start, batch.columns.shape
    state, mask = np.zeros((blocks, state_rows(size), lanes.WIDTH)), problem.models.mask(batch)
    prior = mask * start.prior[batch.columns][:, :, None]
    state[:, LOG_WEIGHT] = np.where(batch.models < len(problem.models), 0.0, -math.inf)
    state[:, NOISE], state[:, UNIT] = start.noise, start.noise if start.is_conjugate else 1.0
    state[:, COEFFICIENTS + size : COEFFICIENTS + 2 * size] = prior
    if problem.settings.rule == "edma":  # It starts from the shortest exact fit to the first row.
        y = problem.series.y[start.first - 1]
        x = mask * problem.series.x[start.first - 1, batch.columns][:, :, None]
        state[:, COEFFICIENTS : COEFFICIENTS + size] = x * y / (x * x).sum(axis=1, keepdims=True)
        state[:, NOISE] = y * y * (1 + 1 / (prior * x * x).sum(axis=1)) / 2
    return state


def _advance(job: _Job, task: _Task, report: Report) -> tuple[_Sums, Floats]:
    """Also gives the trace."""
    (blocks, size), traced = task.batch.columns.shape, job.traced
    state = lanes.zeros(blocks * state_rows(size)).reshape(blocks, -1, lanes.WIDTH)
    state[:] = _initial(job.problem, task.batch) if task.state is None else task.state
    shape = (min(job.last - traced[0], _STEPS_A_CALL), blocks) if len(traced) else (1, 1)
    record = lanes.zeros(math.prod(shape) * kernel.TRACE_WIDTH).reshape(*shape, -1, lanes.WIDTH)
    work = Work(task.batch.blocks, task.batch.columns, state, lanes.zeros(2 * size), record)
    tallies, kept, trace = empty_tallies(job.last - job.first, job.steps), [], [record[:0]]
    stops = {*range(job.first, job.last, _STEPS_A_CALL), job.last, job.keep_at or job.first}
    stops.update(traced[:1].tolist())
    for first, last in zip(edges := sorted(stops), [*edges[1:], job.last], strict=True):
        if first == job.keep_at:
            kept.append(state.copy())
        if first < last:
            rest = Tallies(*(each[first - job.first :] for each in tallies))
            kernel.run_steps(job.steps, work, first, last, rest)
            trace.append(record[traced[(traced >= first) & (traced < last)] - first])
            report((last - first) * state.size)
    return _Sums(tallies, [state[:, LOG_WEIGHT].copy()], kept), np.concatenate(trace)
