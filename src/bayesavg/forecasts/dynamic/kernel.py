"""Runs blocks of models through the rows, and adds up what their weights average.

A model's weight needs normalising only at the end, so each block runs alone and stays in the
cache. Every row of sums carries its own log scale, which rises to the largest weight seen.
"""

import math
from typing import NamedTuple

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.lanes import WIDTH, Lanes, Pointer
from bayesavg.forecasts.dynamic import kalman
from bayesavg.forecasts.dynamic.kalman import (
    JUMPS,
    LAST_ERROR,
    LOG_WEIGHT,
    NOISE,
    SQUARES,
    UNIT,
    Filter,
)
from bayesavg.forecasts.dynamic.steps import CONJUGATE, EDMA, KNOWN, MOMENT, Steps

SCALE, TOTAL, SUMS = range(3)
"""The start of each row of sums."""
MEAN, SQUARE, NOISE_PART, COEFFICIENT_PART, FORECAST_WIDTH = range(SUMS, SUMS + 5)
WEIGHT, LOCATION, SQUARE_SCALE, DENSITY, FIT, UPDATED, TRACE_WIDTH = range(7)
"""One model at one step: its forecast's log weight, parameters and log density; then the log
density that updates the weight, and the new log weight."""
MODEL = FIT
"""In `best`, which copies the trace up to here."""
_ERROR_FORGETTING = 0.99
_HIDDEN, _DOUBT = 8.0, 3.0
"""The allowances for a short past. Chosen by the coverage of simulated series, from white noise
to random walks."""


class Tallies(NamedTuple):
    """Each has a row for each step."""

    forecast: Floats
    density: Floats
    posterior: Floats  # after SUMS, each column's inclusion, mean and second moment
    best: Floats


class Work(NamedTuple):
    blocks: Ints
    columns: Ints
    state: Floats  # (block, row, lane)
    scratch: Floats
    trace: Floats  # (step, block, row, lane), or (1, 1, row, lane) if it is not wanted


@kernel
def run_steps(steps: Steps, work: Work, first: int, last: int, tallies: Tallies) -> None:
    """Advance `work.state`. Row 0 of the tallies and the trace is step `first`."""
    for block in range(len(work.blocks)):
        columns, state = work.columns[block], lanes.pointer(work.state[block])
        bank = kalman.open_filter(state, lanes.pointer(work.scratch), len(columns))
        for step in range(first, last):
            row, target = step - first, step + steps.horizon - 1
            record = work.trace[row % work.trace.shape[0], block % work.trace.shape[1]]
            trace = lanes.pointer(record)
            kalman.forget(bank, steps.growth[step], steps.ceiling[step], columns)
            mean, spread = kalman.project(bank, steps.x[min(target, len(steps.y) - 1)], columns)
            if step >= steps.ready and target < len(steps.y) and steps.x[target, 0] == 1:
                _forecast(steps, step, state, mean, spread, trace, tallies.forecast[row])
                if not math.isnan(steps.y[target]):
                    _weights(tallies.density[row], trace[WEIGHT] + trace[DENSITY])
                _note_best(record, work.blocks[block], tallies.best[row])
            if steps.horizon > 1:
                mean, spread = kalman.project(bank, steps.x[step], columns)
            state[LOG_WEIGHT] = state[LOG_WEIGHT] * steps.memory[step]
            if not math.isnan(steps.y[step]):
                _update(steps, step, state, bank, steps.y[step] - mean, spread, trace)
            trace[UPDATED] = state[LOG_WEIGHT]
            if step + 1 >= steps.ready:
                weights = _weights(tallies.posterior[row], state[LOG_WEIGHT])
                _describe(steps, step, state, bank, columns, weights, tallies.posterior[row])


@inlined
def _forecast(
    steps: Steps,
    step: int,
    state: Pointer,
    mean: Lanes,
    spread: Lanes,
    trace: Pointer,
    sums: Floats,
) -> None:
    noise, observed = state[NOISE], steps.y[step + steps.horizon - 1]
    spread = spread * state[UNIT]
    if steps.horizon > 1:
        spread = spread * math.pow(steps.growth[step], steps.horizon - 1.0)
        if steps.rule[step] != KNOWN:  # What the coefficients overfit, the noise variance lacks.
            overlap = _overlap(state, steps.horizon, steps.youth[step])
            doubt = 1.0 + (overlap - 1.0) * (_DOUBT * steps.youth[step])
            noise, spread = noise * doubt, spread * doubt * (2.0 * overlap - 1.0)
    trace[WEIGHT] = state[LOG_WEIGHT] * steps.weight_power
    trace[LOCATION], trace[SQUARE_SCALE] = mean, noise + spread
    trace[DENSITY] = lanes.full(math.nan)
    if not math.isnan(observed):
        trace[DENSITY] = kalman.log_density(
            observed - mean, noise + spread, steps.df[step], steps.log_constant[step]
        )
    weights, gap = _weights(sums, trace[WEIGHT]), mean - steps.anchor[step]
    sums[MEAN] += lanes.total(weights * gap)
    sums[SQUARE] += lanes.total(weights * gap * gap)
    sums[NOISE_PART] += lanes.total(weights * noise)
    sums[COEFFICIENT_PART] += lanes.total(weights * spread)


@inlined
def _overlap(state: Pointer, horizon: int, youth: float) -> Lanes:
    """How many rows hold one row's worth of news: (1 + r)/(1 - r), for errors correlated by r.

    Errors several rows ahead overlap, but the filter takes them as independent, and so is too sure
    of its coefficients. A random walk's give the most, 2 horizon - 1, which is also the start.
    A filter that has seen few rows follows their swings, and so hides most of the correlation.
    """
    rows = 4.0 * (state[SQUARES] + 1.0) / (state[JUMPS] + 2 / horizon) - 1.0
    excess = lanes.maximum(rows - 1.0, 0.0) * (1 + _HIDDEN * horizon * youth)
    return lanes.minimum(1.0 + excess, 2.0 * horizon - 1)


@inlined
def _note_error(state: Pointer, error: Lanes, square_scale: Lanes) -> None:
    score = error / lanes.sqrt(square_scale + error * error * (1 / 9))  # Within 3, for outliers.
    jump, state[LAST_ERROR] = score - state[LAST_ERROR], score
    state[SQUARES] = state[SQUARES] * _ERROR_FORGETTING + score * score
    state[JUMPS] = state[JUMPS] * _ERROR_FORGETTING + jump * jump


@inlined
def _note_best(record: Floats, block: int, best: Floats) -> None:
    log_weights = lanes.pointer(record)[WEIGHT]
    top = lanes.largest(log_weights)
    if top > best[WEIGHT]:
        lane = lanes.first(lanes.where(log_weights < top, 0.0, 1.0) > 0.0) % WIDTH
        for field in range(MODEL):
            best[field] = record[field, lane]
        best[MODEL] = block * WIDTH + lane


@inlined
def _update(
    steps: Steps,
    step: int,
    state: Pointer,
    bank: Filter,
    error: Lanes,
    spread: Lanes,
    trace: Pointer,
) -> None:
    rule, noise, square = steps.rule[step], state[NOISE], error * error
    scale = noise + spread * state[UNIT]
    if steps.horizon == 1 and step >= steps.ready:
        trace[FIT] = trace[DENSITY]
    else:
        trace[FIT] = kalman.log_density(error, scale, steps.df[step], steps.log_constant[step])
    kalman.absorb(bank, error, noise / state[UNIT])
    if steps.horizon > 1:
        _note_error(state, error, scale)

    if rule in (CONJUGATE, EDMA):
        square = square * (noise / scale)
    elif rule == MOMENT:
        square = square - spread * state[UNIT]
    updated = steps.keep[step] * noise + steps.gain[step] * square
    state[NOISE] = lanes.where(updated > 0.0, lanes.maximum(updated, steps.least_noise), noise)
    if rule == CONJUGATE:
        state[UNIT] = state[NOISE]

    log_weight = state[LOG_WEIGHT] + trace[FIT]
    if steps.floor > 0:
        raised = lane_math.log(lane_math.exp(log_weight - steps.log_total[step]) + steps.floor)
        log_weight = lanes.where(state[LOG_WEIGHT] > -math.inf, raised, log_weight)
    state[LOG_WEIGHT] = log_weight


@inlined
def _describe(
    steps: Steps,
    step: int,
    state: Pointer,
    bank: Filter,
    columns: Ints,
    weights: Lanes,
    sums: Floats,
) -> None:
    unit = state[UNIT] * (1 / (1 - 2 / steps.df_after[step]))
    mean, variance = kalman.project(bank, steps.origin[step], columns)
    for j in range(bank.size):
        if j:
            mean, variance = bank.mean[j], kalman.coefficient_variance(bank, j)
        place = SUMS + 3 * columns[j]
        sums[place] += lanes.total(lanes.where(bank.diagonal[j] > 0.0, weights, 0.0))
        sums[place + 1] += lanes.total(weights * mean)
        sums[place + 2] += lanes.total(weights * (mean * mean + unit * variance))


@inlined
def _weights(sums: Floats, log_weights: Lanes) -> Lanes:
    """The weights on the scale of `sums`, whose total they join."""
    top = lanes.largest(log_weights)
    if top > sums[SCALE]:
        shrink = math.exp(sums[SCALE] - top)
        for place in range(TOTAL, len(sums)):
            sums[place] *= shrink
        sums[SCALE] = top
    weights = lane_math.exp(log_weights - sums[SCALE])
    sums[TOTAL] += lanes.total(weights)
    return weights
