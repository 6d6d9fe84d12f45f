"""Runs every model's filter, for one pair of forgetting factors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesavg.core import lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Report, Runner
from bayesavg.core.weights import log_sum
from bayesavg.forecasts.dynamic import kernel
from bayesavg.forecasts.dynamic.kalman import COEFFICIENTS, LOG_WEIGHT, NOISE, UNIT, state_rows
from bayesavg.forecasts.dynamic.kernel import SCALE, SUMS, TOTAL, WEIGHT, Tallies, Work
from bayesavg.forecasts.dynamic.models import Batch, Models
from bayesavg.forecasts.dynamic.settings import Settings
from bayesavg.forecasts.dynamic.start import Series, Start
from bayesavg.forecasts.dynamic.steps import Steps, plan_steps

MOST_STATE_BYTES = 2**28
"""Larger states are not kept, and an update then runs from the first row."""
_MOST_FLOORED = 2**27
_STEPS_A_CALL = 256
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


class _Task(NamedTuple):
    steps: Steps
    batch: Batch
    state: Floats
    first: int
    last: int
    keep_at: int | None = None
    traced: Ints = np.empty(0, np.int64)


class _Outcome(NamedTuple):
    batch: Batch
    tallies: Tallies
    log_weights: Floats
    kept: Floats | None
    trace: Floats


def run_filters(problem: Problem, point: int, runner: Runner, earlier: Run | None = None) -> Run:
    """`earlier` is the run of the same problem on rows that agree up to its checkpoint."""
    steps, count = steps_for(problem, point, runner), len(problem.series.y)
    resumed = earlier.checkpoint if earlier else None
    size = 8 * len(problem.settings.grid) * sum(map(math.prod, problem.state_shapes))
    keep_at = problem.settled if size <= MOST_STATE_BYTES and not steps.floor else None
    first = resumed.step if resumed else problem.start.first
    total, states = _empty_tallies(count - first, steps), []
    log_weights = np.empty((-(-len(problem.models) // lanes.WIDTH), lanes.WIDTH))
    tasks = (each._replace(keep_at=keep_at) for each in _tasks(problem, steps, resumed, count))
    for outcome in runner.map(_advance, tasks, "Filtering", _work(problem, first, count)):
        _merge(total, outcome.tallies)
        log_weights[outcome.batch.blocks] = outcome.log_weights
        states += [] if outcome.kept is None else [outcome.kept]
    past = earlier.tallies if earlier and resumed else _normalised(_empty_tallies(first, steps))
    joined = (np.concatenate([a[:first], b]) for a, b in zip(past, _normalised(total), strict=True))
    return Run(
        Tallies(*joined),
        log_weights.ravel()[: len(problem.models)],
        None if keep_at is None else Checkpoint(keep_at, states),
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
    size = 1 + _TRACED_BLOCKS // (last - int(wanted[0]))
    tasks = (
        task._replace(batch=task.batch[part], state=task.state[part], traced=wanted)
        for task in _tasks(problem, steps, resumed, last)
        for part in (slice(start, start + size) for start in range(0, len(task.state), size))
    )
    for outcome in runner.map(_advance, tasks, "Filtering", _work(problem, first, last)):
        models = outcome.batch.models.ravel()
        real = np.searchsorted(models, len(problem.models))
        parts = (outcome.trace[:, :, field].reshape(len(wanted), -1) for field in fields)
        yield models[:real], np.stack([part[:, :real] for part in parts])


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


def _tasks(
    problem: Problem, steps: Steps, resumed: Checkpoint | None, last: int
) -> Iterator[_Task]:
    for number, batch in enumerate(problem.batches):
        if resumed:
            yield _Task(steps, batch, resumed.states[number], resumed.step, last)
        else:
            yield _Task(steps, batch, _initial(problem, batch), problem.start.first, last)


def _work(problem: Problem, first: int, last: int) -> int:
    return max(last - first, 1) * sum(map(math.prod, problem.state_shapes))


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


def _advance(task: _Task, report: Report) -> _Outcome:
    (blocks, size), traced = task.batch.columns.shape, task.traced
    state = lanes.zeros(task.state.size // lanes.WIDTH).reshape(task.state.shape)
    state[:] = task.state
    shape = (min(task.last - traced[0], _STEPS_A_CALL), blocks) if len(traced) else (1, 1)
    record = lanes.zeros(math.prod(shape) * kernel.TRACE_WIDTH).reshape(*shape, -1, lanes.WIDTH)
    work = Work(task.batch.blocks, task.batch.columns, state, lanes.zeros(2 * size), record)
    tallies, kept, trace = _empty_tallies(task.last - task.first, task.steps), None, [record[:0]]
    stops = {*range(task.first, task.last, _STEPS_A_CALL), task.last, task.keep_at or task.first}
    stops.update(traced[:1].tolist())
    for first, last in zip(edges := sorted(stops), [*edges[1:], task.last], strict=True):
        if first == task.keep_at:
            kept = state.copy()
        if first < last:
            rest = Tallies(*(each[first - task.first :] for each in tallies))
            kernel.run_steps(task.steps, work, first, last, rest)
            trace.append(record[traced[(traced >= first) & (traced < last)] - first])
            report((last - first) * state.size)
    return _Outcome(task.batch, tallies, state[:, LOG_WEIGHT].copy(), kept, np.concatenate(trace))


def tally_widths(columns: int) -> tuple[int, ...]:
    return kernel.FORECAST_WIDTH, SUMS, SUMS + 3 * columns, kernel.MODEL + 1


def _empty_tallies(count: int, steps: Steps) -> Tallies:
    widths = tally_widths(steps.x.shape[1])
    tallies = Tallies(*(np.zeros((count, width)) for width in widths))
    for each in tallies:
        each[:, SCALE] = -math.inf
    return tallies


def _merge(total: Tallies, part: Tallies) -> None:
    for ours, theirs in zip(total[:-1], part[:-1], strict=True):
        scale = np.maximum(ours[:, [SCALE]], theirs[:, [SCALE]])
        finite = np.where(np.isinf(scale), 0.0, scale)
        ours[:, TOTAL:] *= np.exp(ours[:, [SCALE]] - finite)
        ours[:, TOTAL:] += np.exp(theirs[:, [SCALE]] - finite) * theirs[:, TOTAL:]
        ours[:, [SCALE]] = scale
    better = part.best[:, WEIGHT] > total.best[:, WEIGHT]
    total.best[better] = part.best[better]


def _normalised(tallies: Tallies) -> Tallies:
    for sums in tallies[:-1]:
        total = np.where(sums[:, TOTAL] > 0, sums[:, TOTAL], np.nan)
        sums[:, TOTAL:] /= total[:, None]
        sums[:, SCALE] += np.log(total)
    tallies.best[np.isnan(tallies.forecast[:, SCALE])] = np.nan
    return tallies
