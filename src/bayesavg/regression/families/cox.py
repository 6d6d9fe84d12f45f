"""Cox's partial likelihood, with Efron's or Breslow's ties, strata and delayed entry."""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.lanes import WIDTH
from bayesavg.core.weights import add_up
from bayesavg.regression.families import likelihoods, risk_tree
from bayesavg.regression.families.likelihoods import (
    CURVATURE,
    ETA,
    SLOPE,
    SPARE,
    WEIGHT,
    Y,
    generic,
)

TOGETHER = 4
"""So many columns are summed over the risk sets in one pass."""
_MOST_STEPS = 10**6
_SAFE_RANGE, _SAFE_LATE_RANGE = 100.0, 15.0
"""Running sums hold log risks this far apart; less if late entrants must be subtracted."""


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
    safe_range: float
    tree: risk_tree.RiskTree
    """For risks beyond that range."""
    ones: Floats
    tied: Ints
    """The rows that fail at a time of several steps."""
    by_time: Floats


AT_RISK, FAILING, BY_RISK, BY_FAILING = range(4)
HAZARD, OWN, SHARE, BOTH_AT_RISK, MIXED, BOTH_FAILING = range(4, 10)
"""Rows of `by_time`. The last three weigh the products of a column's two sums with another's.
BY_RISK and BY_FAILING hold one column's sums, so weighted."""
SHIFT, USES_TREE = range(10, 12)
"""A time's sums are relative to exp(SHIFT). USES_TREE is one flag, for the present risks."""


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
    by_time = lanes.zeros(USES_TREE + 1, times + 1)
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
        _SAFE_LATE_RANGE if is_late.any() else _SAFE_RANGE,
        risk_tree.risk_tree(sets.first, sets.stop, times),
        np.ones(len(is_late)),
        np.flatnonzero((data[Y, : len(is_late)] > 0) & (steps[sets.stop - 1] > 1)),
        by_time,
    )


def with_own_scratch(kind: Cox) -> Cox:
    by_time = lanes.zeros(len(kind.by_time), kind.by_time.shape[1], kind.by_time)
    return kind._replace(by_time=by_time, tree=kind.tree._replace(nodes=kind.tree.nodes.copy()))


def risks_at(kind: Cox, etas: Floats) -> tuple[Floats, Floats]:
    """The log total risk by (row of `etas`, time), and the martingale residuals of the last row."""
    rows, logs = lanes.zeros(4, kind.data.shape[1]), np.zeros((len(etas), len(kind.steps)))
    _fill_log_risks(with_own_scratch(kind), np.ascontiguousarray(etas), rows, logs)
    return logs, rows[SLOPE, : etas.shape[1]] / kind.data[WEIGHT, : etas.shape[1]]


@kernel
def _fill_log_risks(kind: Cox, etas: Floats, rows: Floats, logs: Floats) -> None:
    for draw in range(len(etas)):
        for i in range(rows.shape[1]):
            rows[ETA, i] = etas[draw, min(i, etas.shape[1] - 1)]
        likelihoods.log_likelihood(kind, rows, kind.ones)  # It reads no dispersion.
        for time in range(logs.shape[1]):
            logs[draw, time] = kind.by_time[SHIFT, time] + math.log(kind.by_time[AT_RISK, time])


@inlined
def _sum_risks(kind: Cox, rows: Floats) -> None:
    """At each time, the weighted risk of the rows AT_RISK."""
    risk, starts, sums = rows[SPARE], kind.strata_starts, kind.by_time[AT_RISK]
    if kind.by_time[USES_TREE, 0]:
        risk_tree.sum_by_time(kind.tree, rows[ETA], kind.data[WEIGHT], kind.ones, sums)
        return
    for stratum in range(len(starts) - 1):
        total = 0.0
        # Unsigned, to spare the check for negative indexes.
        for place in range(np.uint64(starts[stratum]), np.uint64(starts[stratum + 1])):
            total += kind.signs[place] * risk[np.uint64(kind.changes[0, place])]
            sums[np.uint64(kind.changes[1, place])] = total


@inlined
def _sum_columns(kind: Cox, rows: Floats, x: Floats, columns: Ints, sums: Floats) -> None:
    """As `_sum_risks`, times each of the first TOGETHER columns, into the even rows of `sums`."""
    risk, starts, last = rows[SPARE], kind.strata_starts, len(columns) - 1
    if kind.by_time[USES_TREE, 0]:
        for a in range(min(TOGETHER, len(columns))):
            values = x[columns[a]]
            risk_tree.sum_by_time(kind.tree, rows[ETA], kind.data[WEIGHT], values, sums[2 * a])
        return
    x0, x1, x2 = x[columns[0]], x[columns[min(1, last)]], x[columns[min(2, last)]]
    x3 = x[columns[min(3, last)]]
    for stratum in range(len(starts) - 1):
        s0 = s1 = s2 = s3 = 0.0
        for place in range(np.uint64(starts[stratum]), np.uint64(starts[stratum + 1])):
            i, time = np.uint64(kind.changes[0, place]), np.uint64(kind.changes[1, place])
            change = kind.signs[place] * risk[i]
            s0, s1 = s0 + change * x0[i], s1 + change * x1[i]
            s2, s3 = s2 + change * x2[i], s3 + change * x3[i]
            sums[0, time], sums[2, time], sums[4, time], sums[6, time] = s0, s1, s2, s3


@inlined
def _sum_tied(kind: Cox, rows: Floats, values: Floats, sums: Floats) -> None:
    """At each time of several steps, weighted risk * value over the rows that fail."""
    for i in kind.tied:
        sums[kind.last[i]] = 0.0
    for i in kind.tied:
        sums[kind.last[i]] += rows[SPARE, i] * values[i]


@inlined
def _shift(kind: Cox, rows: Floats) -> None:
    """Put the log risks in SPARE, each on the scale of its row's last time."""
    chunks, table, by_time = rows.shape[1] // WIDTH, lanes.pointer(rows), kind.by_time
    above = below = lanes.full(-math.inf)
    for chunk in range(chunks):
        eta = table[ETA * chunks + chunk]
        above, below = lanes.maximum(eta, above), lanes.maximum(-eta, below)
    largest = lanes.largest(above)
    for chunk in range(chunks):
        table[SPARE * chunks + chunk] = table[ETA * chunks + chunk] - largest
    for time in range(len(kind.steps) + 1):
        by_time[SHIFT, time] = largest
    by_time[USES_TREE, 0] = largest + lanes.largest(below) > kind.safe_range
    if by_time[USES_TREE, 0]:
        risk_tree.set_scales(kind.tree, rows[ETA], by_time[SHIFT])
        for i in range(len(kind.last)):
            rows[SPARE, i] = rows[ETA, i] - by_time[SHIFT, kind.last[i]]


@inlined
def _expect_events(kind: Cox, rows: Floats) -> None:
    """Put in CURVATURE each row's weighted risk times the HAZARD of its time at risk."""
    hazards, total = kind.by_time[HAZARD], 0.0
    if kind.by_time[USES_TREE, 0]:
        risk_tree.sum_by_row(kind.tree, rows[ETA], hazards, rows[CURVATURE])
        for i in range(len(kind.last)):
            rows[CURVATURE, i] *= kind.data[WEIGHT, i]
        return
    for time in range(len(kind.steps)):
        hazards[time] = total = total + hazards[time]
        total = 0.0 if kind.is_last[time] else total
    for i in range(len(kind.last)):
        exposure = hazards[np.uint64(kind.last[i])] - hazards[np.uint64(kind.before[i])]
        rows[CURVATURE, i] = rows[SPARE, i] * exposure


@generic.define(likelihoods.log_likelihood, Cox)
def _partial_likelihood(kind: Cox, rows: Floats, dispersion: Floats) -> float:
    chunks, by_time, table = rows.shape[1] // WIDTH, kind.by_time, lanes.pointer(rows)
    data, gained = lanes.pointer(kind.data), lanes.full(0.0)
    _shift(kind, rows)
    for chunk in range(chunks):
        eta = table[SPARE * chunks + chunk]
        table[SPARE * chunks + chunk] = data[WEIGHT * chunks + chunk] * lane_math.exp(eta)
        gained += data[WEIGHT * chunks + chunk] * data[Y * chunks + chunk] * eta
    _sum_risks(kind, rows)
    _sum_tied(kind, rows, kind.ones, by_time[FAILING])

    sums, spans = lanes.pointer(by_time), by_time.shape[1] // WIDTH
    for span in range(spans):  # The first step at each time, which is usually the only one.
        row = sums + span
        if lanes.bits(row[AT_RISK * spans] < 1e-150):
            return -math.inf
        gained -= row[SHARE * spans] * lane_math.log(row[AT_RISK * spans])
        row[HAZARD * spans] = row[SHARE * spans] / row[AT_RISK * spans]
        row[BOTH_AT_RISK * spans] = row[HAZARD * spans] / row[AT_RISK * spans]
        row[OWN * spans] = row[MIXED * spans] = row[BOTH_FAILING * spans] = 0.0
    total = lanes.total(gained)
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
    _expect_events(kind, rows)
    for i in kind.tied:
        rows[CURVATURE, i] -= rows[SPARE, i] * by_time[OWN, kind.last[i]]
    for chunk in range(chunks):
        failed = data[WEIGHT * chunks + chunk] * data[Y * chunks + chunk]
        table[SLOPE * chunks + chunk] = failed - table[CURVATURE * chunks + chunk]
    return float(total)


@generic.define(likelihoods.correct_information, Cox)
def _subtract_means(
    kind: Cox, x: Floats, columns: Ints, rows: Floats, sums: Floats, information: Floats
) -> None:
    chunks = sums.shape[1] // WIDTH
    by_time, table = lanes.pointer(kind.by_time), lanes.pointer(sums)
    for a in range(len(columns)):
        if a % TOGETHER == 0:
            _sum_columns(kind, rows, x, columns[a:], sums[2 * a :])
        _sum_tied(kind, rows, x[columns[a]], sums[2 * a + 1])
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
