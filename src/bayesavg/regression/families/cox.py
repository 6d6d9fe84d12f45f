"""Cox's partial likelihood, with Efron's or Breslow's ties, strata and delayed entry."""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.core.jit import inlined
from bayesavg.core.lanes import WIDTH
from bayesavg.core.weights import add_up
from bayesavg.regression.families import likelihoods
from bayesavg.regression.families.likelihoods import (
    CURVATURE,
    ETA,
    SLOPE,
    SPARE,
    WEIGHT,
    Y,
    generic,
)

_MOST_STEPS = 10**6
_SAFE_RANGE = 100.0


class RiskSets(NamedTuple):
    """The distinct event times, by stratum and then rising, and the rows at risk at each."""

    times: Floats
    strata: Ints
    events: Floats
    first: Ints
    stop: Ints
    """A row is at risk at the times numbered from `first` up to `stop`."""


def risk_sets(
    time: Floats, status: Floats, weight: Floats, entry: Floats | None, strata: Ints
) -> RiskSets:
    clock = np.unique(time[status > 0])
    ticks = len(clock) + 1
    exits = strata * ticks + np.searchsorted(clock, time, side="right")
    entries = strata * ticks + (0 if entry is None else np.searchsorted(clock, entry, side="right"))
    keys, which = np.unique(exits[status > 0], return_inverse=True)
    first, stop = (np.searchsorted(keys, each, side="right") for each in (entries, exits))
    return RiskSets(
        clock[keys % ticks - 1],
        keys // ticks,
        add_up(which, weight[status > 0], len(keys)),
        first,
        stop,
    )


class Cox(NamedTuple):
    data: Floats
    """Y is the event indicator."""
    steps: Ints
    """At each time: into how many steps Efron's method splits the events. Breslow's takes one."""
    is_last: Bools
    """Whether a time is the last of its stratum."""
    last: Ints
    """Each row's last time at risk."""
    before: Ints
    """The last time before a late row enters. Others get a spare time, whose hazard is zero."""
    changes: Ints
    """Rows and times at which they join the risk set or leave it, going back in time."""
    signs: Floats
    strata_starts: Ints
    """Where each stratum's changes start, and the end of the last."""
    has_late_entry: bool
    tied: Ints
    """The rows that fail at a time of several steps."""
    by_time: Floats


AT_RISK, FAILING, BY_RISK, BY_FAILING = range(4)
HAZARD, OWN, SHARE, BOTH_AT_RISK, MIXED, BOTH_FAILING = range(4, 10)
"""Rows of `by_time`. The last three weigh the products of a column's two sums with another's.
BY_RISK and BY_FAILING hold one column's sums, so weighted."""
SHIFT, CARRY, START = range(10, 13)
"""Risks are relative to exp(SHIFT), and CARRY converts the next time's sums to this time's scale.
START lists the changes that begin a run of one scale."""


def cox_likelihood(data: Floats, sets: RiskSets, efron: bool) -> Cox:
    times, is_exposed = len(sets.events), sets.stop > sets.first
    if efron and sets.events.sum() > max(_MOST_STEPS, len(is_exposed)):
        raise InputError(
            f"Efron's method takes a step for each event, and the weights make more than "
            f'{_MOST_STEPS:,} of them. Use ties="breslow", or weights_kind="relative".'
        )
    steps = np.rint(sets.events.clip(1, None if efron else 1)).astype(np.int64)
    is_last = np.append(np.diff(sets.strata) != 0, True)
    is_late = is_exposed & (sets.first > 0) & ~is_last[sets.first - 1]
    moving = np.append(np.flatnonzero(is_exposed), np.flatnonzero(is_late))
    when = np.append(sets.stop[is_exposed], sets.first[is_late]) - 1
    signs = np.repeat([1.0, -1.0], [is_exposed.sum(), is_late.sum()])
    order = np.lexsort((signs, -when))
    by_time = lanes.zeros(START + 1, times + 1)
    by_time[SHARE, :times], by_time[AT_RISK, times:] = sets.events / steps, 1.0
    return Cox(
        data,
        steps,
        is_last,
        np.where(is_exposed, sets.stop - 1, times),
        np.where(is_late, sets.first - 1, times),
        np.array([moving[order], when[order]]),
        signs[order],
        np.flatnonzero(np.diff(sets.strata[when[order]], prepend=-1, append=-1)),
        bool(is_late.any()),
        np.flatnonzero((data[Y, : len(is_late)] > 0) & (steps[sets.stop - 1] > 1)),
        by_time,
    )


@inlined
def _sum_by_time(kind: Cox, risk: Floats, one: Floats, other: Floats, sums: Floats) -> None:
    """At each time, risk * `one` summed over the rows at risk, and over tied failures.

    Rows 2 and 3 of `sums` get the same for `other`: a second column costs little in the same pass.
    """
    for i in kind.tied:
        sums[1, kind.last[i]] = sums[3, kind.last[i]] = 0.0
    for i in kind.tied:
        sums[1, kind.last[i]] += risk[i] * one[i]
        sums[3, kind.last[i]] += risk[i] * other[i]
    starts, run, first, second = kind.by_time[START], 0, 0.0, 0.0
    while starts[run] < len(kind.signs):
        carry = kind.by_time[CARRY, kind.changes[1, int(starts[run])]]
        first, second, run = carry * first, carry * second, run + 1
        # Unsigned, to spare the check for negative indexes.
        for place in range(np.uint64(starts[run - 1]), np.uint64(starts[run])):
            i, time = np.uint64(kind.changes[0, place]), np.uint64(kind.changes[1, place])
            change = kind.signs[place] * risk[i]
            first, second = first + change * one[i], second + change * other[i]
            sums[0, time], sums[2, time] = first, second


@inlined
def _shift(kind: Cox, rows: Floats) -> None:
    """Put the log risks in SPARE, relative to the largest, and set the scales to match."""
    chunks, table, by_time = rows.shape[1] // WIDTH, lanes.pointer(rows), kind.by_time
    above = below = lanes.full(-math.inf)
    for chunk in range(chunks):
        eta = table[ETA * chunks + chunk]
        above, below = lanes.maximum(eta, above), lanes.maximum(-eta, below)
    largest = lanes.largest(above)
    for chunk in range(chunks):
        table[SPARE * chunks + chunk] = table[ETA * chunks + chunk] - largest
    for time in range(len(kind.steps)):
        by_time[CARRY, time] = 0.0 if kind.is_last[time] else 1.0
    for stratum in range(len(kind.strata_starts)):
        by_time[START, stratum] = kind.strata_starts[stratum]
    if largest + lanes.largest(below) > _SAFE_RANGE and not kind.has_late_entry:
        _shift_by_time(kind, rows)


@inlined
def _shift_by_time(kind: Cox, rows: Floats) -> None:
    """Give risk sets their own scales, lest those without the largest risk underflow."""
    by_time, starts, run = kind.by_time, kind.strata_starts, 0
    for stratum in range(len(starts) - 1):
        peak = shift = -math.inf
        for place in range(starts[stratum], starts[stratum + 1]):
            peak = max(peak, rows[ETA, kind.changes[0, place]])
            by_time[SHIFT, kind.changes[1, place]] = peak
        for place in range(starts[stratum], starts[stratum + 1]):
            i, time = kind.changes[0, place], kind.changes[1, place]
            if by_time[SHIFT, time] > shift + _SAFE_RANGE:
                by_time[CARRY, time] = math.exp(shift - by_time[SHIFT, time])
                by_time[START, run] = place
                shift = by_time[SHIFT, time]
                run += 1
            rows[SPARE, i] = rows[ETA, i] - shift
    by_time[START, run] = len(kind.signs)


@generic.define(likelihoods.log_likelihood, Cox)
def _partial_likelihood(kind: Cox, rows: Floats, dispersion: Floats) -> float:
    chunks, by_time, table = rows.shape[1] // WIDTH, kind.by_time, lanes.pointer(rows)
    data, gained = lanes.pointer(kind.data), lanes.full(0.0)
    _shift(kind, rows)
    for chunk in range(chunks):
        eta = table[SPARE * chunks + chunk]
        table[SPARE * chunks + chunk] = lane_math.exp(eta)
        gained += data[WEIGHT * chunks + chunk] * data[Y * chunks + chunk] * eta
    _sum_by_time(kind, rows[SPARE], kind.data[WEIGHT], kind.data[WEIGHT], by_time)

    sums, spans = lanes.pointer(by_time), by_time.shape[1] // WIDTH
    for span in range(spans):  # The first step at each time, which is usually the only one.
        row = sums + span
        if lanes.bits(row[AT_RISK * spans] < 1e-150):
            return -math.inf
        gained -= row[SHARE * spans] * lane_math.log(row[AT_RISK * spans])
        row[HAZARD * spans] = row[SHARE * spans] / row[AT_RISK * spans]
        row[BOTH_AT_RISK * spans] = row[HAZARD * spans] / row[AT_RISK * spans]
        row[OWN * spans] = row[MIXED * spans] = row[BOTH_FAILING * spans] = 0.0
    total, hazard = lanes.total(gained), 0.0
    for time in range(len(kind.steps)):
        for step in range(1, kind.steps[time]):
            gone, share = step / kind.steps[time], by_time[SHARE, time]
            inverse = 1 / (by_time[AT_RISK, time] - gone * by_time[FAILING, time])
            total += share * math.log(inverse)
            by_time[HAZARD, time] += share * inverse
            by_time[OWN, time] += gone * share * inverse
            by_time[BOTH_AT_RISK, time] += share * inverse**2
            by_time[MIXED, time] += gone * share * inverse**2
            by_time[BOTH_FAILING, time] += gone**2 * share * inverse**2
        by_time[HAZARD, time] = hazard = hazard + by_time[HAZARD, time]
        hazard *= by_time[CARRY, time]
    for i in range(len(kind.last)):
        last, failed = np.uint64(kind.last[i]), kind.data[Y, i]
        exposure = by_time[HAZARD, last] - by_time[HAZARD, np.uint64(kind.before[i])]
        rows[SPARE, i] *= kind.data[WEIGHT, i]
        rows[CURVATURE, i] = rows[SPARE, i] * (exposure - failed * by_time[OWN, last])
        rows[SLOPE, i] = kind.data[WEIGHT, i] * failed - rows[CURVATURE, i]
    return float(total)


@generic.define(likelihoods.correct_information, Cox)
def _subtract_means(
    kind: Cox, x: Floats, columns: Ints, rows: Floats, sums: Floats, information: Floats
) -> None:
    chunks = sums.shape[1] // WIDTH
    by_time, table = lanes.pointer(kind.by_time), lanes.pointer(sums)
    for a in range(0, len(columns), 2):
        partner = columns[min(a + 1, len(columns) - 1)]
        _sum_by_time(kind, rows[SPARE], x[columns[a]], x[partner], sums[2 * a :])
    for a in range(len(columns)):
        for chunk in range(chunks):
            row, own = by_time + chunk, table + (2 * a * chunks + chunk)
            mixed = row[MIXED * chunks]
            row[BY_RISK * chunks] = row[BOTH_AT_RISK * chunks] * own[0] - mixed * own[chunks]
            row[BY_FAILING * chunks] = row[BOTH_FAILING * chunks] * own[chunks] - mixed * own[0]
        for b in range(a + 1):
            by_risk = by_failing = lanes.full(0.0)
            for chunk in range(chunks):
                row, other = by_time + chunk, table + (2 * b * chunks + chunk)
                by_risk += row[BY_RISK * chunks] * other[0]
                by_failing += row[BY_FAILING * chunks] * other[chunks]
            information[a, b] -= lanes.total(by_risk + by_failing)
