"""Rolling training windows: each forecast is calibrated on what was known when it was issued."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Report, Runner
from bayesavg.forecasts.ensemble.families import Parameters
from bayesavg.forecasts.ensemble.fitting import Calibration, Settings, calibrate

_WORTH_THREADS = 40_000
"""Forecasts in a window. Smaller fits spend their time in Python, where threads only hinder."""
_LARGEST_BATCH, _BATCH_FORECASTS = 64, 200_000

Outcome = Calibration | str
"""A window's fit, or why it has none."""


class Calendar(NamedTuple):
    """When each row is valid, and which rows may train it."""

    times: NDArray[Any]
    issued: NDArray[Any]
    """Its time, less its lead."""
    series: Ints
    """Rows train only those of the same number: one lead time, and perhaps one station."""


class Plan(NamedTuple):
    order: Ints
    """The training rows, by series and then by time."""
    spans: Ints
    """(window, 2): each window's start and stop in `order`."""
    choice: Ints
    """The window of each row to forecast, or -1 if too few dates precede it."""

    def rows(self, window: int) -> Ints:
        return self.order[slice(*self.spans[window])]


def plan_windows(history: Calendar, usable: Ints, targets: Calendar, length: int) -> Plan:
    """For each target, the last `length` times in its series that are no later than its issue."""
    times = np.unique(history.times[usable])
    # One integer sorts by series and then by time.
    keys = history.series[usable] * (len(times) + 1) + np.searchsorted(times, history.times[usable])
    ranking = np.argsort(keys, kind="stable")
    steps, starts = np.unique(keys[ranking], return_index=True)
    origins = targets.series * (len(times) + 1)
    stops = np.searchsorted(steps, origins + np.searchsorted(times, targets.issued, "right"))
    full = stops - np.searchsorted(steps, origins) >= length
    choice = np.full(len(stops), -1)
    distinct, choice[full] = np.unique(stops[full], return_inverse=True)
    starts = np.append(starts, len(keys))
    spans = starts[np.column_stack([distinct - min(length, len(steps)), distinct])]
    return Plan(usable[ranking], spans, choice)


def fit_windows(
    settings: Settings, forecasts: Floats, observed: Floats, plan: Plan, runner: Runner
) -> list[Outcome]:
    """Each window starts afresh, so its fit depends on its own rows alone."""
    sizes = np.diff(plan.spans).ravel() * forecasts.shape[1]
    if not len(sizes):
        return []
    if sizes.mean() < _WORTH_THREADS:
        runner = replace(runner, workers=1)
    batch = max(1, min(_LARGEST_BATCH, _BATCH_FORECASTS // int(sizes.max())))
    tasks = (plan.spans[first : first + batch] for first in range(0, len(sizes), batch))
    work = partial(_fit_batch, settings, forecasts, observed, plan.order)
    done = runner.distribute(work, tasks, "Fitting windows", len(sizes))
    return [outcome for outcomes in done for outcome in outcomes]


def has_fit(outcomes: list[Outcome], choice: Ints) -> Bools:
    """For each row."""
    return np.array([*(isinstance(each, Calibration) for each in outcomes), False])[choice]


def stack_parameters(outcomes: list[Outcome], choice: Ints) -> Parameters:
    """(row, member) arrays from each row's window, NaN where it has no fit. Some window has one."""
    model = next(each for each in outcomes if isinstance(each, Calibration)).parameters
    blank = dict.fromkeys(model, np.full(len(model["weight"]), np.nan))
    found = [blank if isinstance(each, str) else each.parameters for each in outcomes] + [blank]
    return {name: np.array([each[name] for each in found])[choice] for name in model}


def _fit_batch(
    settings: Settings,
    forecasts: Floats,
    observed: Floats,
    order: Ints,
    spans: Ints,
    report: Report,
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for rows in (order[start:stop] for start, stop in spans):
        try:
            outcomes.append(calibrate(settings, forecasts[rows], observed[rows]))
        except InputError as error:
            outcomes.append(str(error))
        report(1)
    return outcomes
