"""`ba.ensemble`."""

import math
import numbers
from typing import Any, overload

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.ensemble.cases import Cases, Layout, check_distinct, dated_by, join, with_column
from bayesavg.api.ensemble.members import choose_members, number_groups
from bayesavg.api.ensemble.rolling import RollingEnsemble, Schedule
from bayesavg.api.ensemble.single import Ensemble
from bayesavg.core.blas import single_threaded_blas
from bayesavg.core.checks import number_between, one_of, whole_number
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.tasks import Runner
from bayesavg.forecasts.ensemble.families import FAMILIES, Family
from bayesavg.forecasts.ensemble.fitting import Settings, calibrate


@overload
def ensemble(*data: Any, window: None = None, **options: Any) -> Ensemble: ...
@overload
def ensemble(*data: Any, window: int, **options: Any) -> RollingEnsemble: ...
def ensemble(  # type: ignore[misc]
    forecasts: Any,
    observed: Any,
    family: str = "normal",
    bias: str | None = "linear",
    *,
    members: arguments.Names | None = None,
    groups: Any = None,
    spread: str = "common",
    tune_spread: bool = False,
    bounds: tuple[float | None, float | None] | None = None,
    calm: float | None = None,
    power: float | None = None,
    dates: Any = None,
    stations: Any = None,
    window: int | None = None,
    lead: Any = None,
    lead_unit: str | None = None,
    by_station: bool = False,
    date_order: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Ensemble | RollingEnsemble:
    """Turn an ensemble's forecasts into calibrated distributions, by model averaging.

    Parameters
    ----------
    forecasts
        A frame, an array or a file's path, with a column for each member. NaN marks an absent one.
    observed
        A value for each row, or a column's name. Rows without one do not train.
    family
        "normal", "gamma" for wind, "gamma0" for precipitation, or "truncated-normal".
    bias
        How each member is corrected: "linear", "additive" or "none".
    members
        Names, or patterns such as "T2.*". By default, all the other columns.
    groups
        Exchangeable members, which share their parameters: a label for each member, or lists of
        names or patterns.
    spread
        "common", or "member" for one to each member or group.
    tune_spread
        Rescale the spread to minimise the CRPS of the training rows.
    bounds
        For "truncated-normal": (lower, upper). The default is (0, None).
    calm
        For "gamma": a recorded zero means less than this. The default is the least positive
        observation.
    power
        For "gamma0": the power of an amount that has the gamma distribution. The default is 1/3.
    dates, stations
        A column's name, or a value for each row. A date is the time that the forecast is valid;
        an index of dates serves by default.
    window
        Refit for each date, on this many of the latest dates that were known at its issue.
    lead
        With `window`: the time from issue to validity, such as "48h", or a column's name.
    lead_unit
        "hours" or "days", if `lead` is given as plain numbers.
    by_station
        With `window`: fit each station alone, and do not pool them.
    date_order
        "dmy", "mdy" or "ymd", for dates such as 01/02/2024.
    workers, progress
        The threads to use, and whether to show a bar during long work.

    Returns
    -------
    Ensemble, or with `window` a RollingEnsemble
    """
    kind = _family(family, bounds=bounds, calm=calm, power=power)
    wanted = mentioned(members, dates, stations)
    if observed is None:
        raise InputError("observed must be a column's name, or a value for each row.")
    frame, response = join(forecasts, observed, wanted)
    if not len(frame):
        raise InputError("Too little training data: the table has no rows.")
    frame, dates = with_column(frame, dated_by(frame) if dates is None else dates, "date")
    frame, stations = with_column(frame, stations, "station")
    names = choose_members(frame, members, [response, dates, stations, lead])
    settings = Settings(
        kind,
        names,
        number_groups(groups, names),
        one_of("bias", "none" if bias is None else bias, ("linear", "additive", "none")),
        one_of("spread", spread, ("common", "member")),
        bool(tune_spread),
    )
    _check_rolling(window, dates, stations, lead, by_station)
    layout = Layout(
        names, response, kind.bounds, kind.grows, dates, stations, lead, lead_unit, date_order
    )
    cases, runner = layout.read(frame), Runner.of(workers, progress)
    check_distinct(cases)
    notices = _notices(cases, family, calm)
    result: Ensemble | RollingEnsemble
    if window is None:
        usable = cases.usable()
        with single_threaded_blas():
            calibration = calibrate(settings, cases.forecasts[usable], cases.observed[usable])
        result = Ensemble(settings, layout, cases, calibration, notices)
    else:
        schedule = Schedule(whole_number("window", window, 1), bool(by_station), runner)
        result = RollingEnsemble(settings, layout, cases, schedule, notices)
    arguments.warn_of(result.notices)
    return result


def mentioned(members: Any, *others: Any) -> set[str]:
    """Columns that the user named, which help to find a file's header."""
    names = [*arguments.names("members", members), *others]
    return {name for name in names if isinstance(name, str) and "*" not in name}


def _family(name: str, **options: Any) -> Family:
    kind = FAMILIES[one_of("family", name, list(FAMILIES))]
    homes = {"bounds": "truncated-normal", "calm": "gamma", "power": "gamma0"}
    given = {key: value for key, value in options.items() if value is not None}
    for key, value in given.items():
        if homes[key] != name:
            raise InputError(f"{key} applies only to the {homes[key]!r} family.")
        limits = (0.05, 2) if key == "power" else (0, math.inf)
        given[key] = _bounds(value) if key == "bounds" else number_between(key, value, *limits)
    return kind(**given)


def _bounds(given: Any) -> tuple[float, float]:
    if isinstance(given, tuple | list | np.ndarray) and len(given) == 2:
        low = -math.inf if given[0] is None else given[0]
        high = math.inf if given[1] is None else given[1]
        if isinstance(low, numbers.Real) and isinstance(high, numbers.Real) and low < high:
            return float(low), float(high)
    raise InputError(
        f"bounds must be (lower, upper) in order, with None for no bound; got {given!r}."
    )


def _check_rolling(window: Any, dates: Any, stations: Any, lead: Any, by_station: bool) -> None:
    if window is None and (lead is not None or by_station):
        raise InputError(
            "A lead, and fitting by station, apply to rolling fits. Give a window too."
        )
    if window is not None and dates is None:
        raise InputError("A window needs dates. Name their column with the dates option.")
    if window is not None and lead is None:
        raise InputError(
            "A window needs the forecasts' lead, such as '48h': observations made after a forecast "
            "was issued must not train it."
        )
    if by_station and stations is None:
        raise InputError("Fitting by station needs the stations option.")


def _notices(cases: Cases, family: str, calm: float | None) -> list[Notice]:
    usable, notices = cases.usable(), []
    if dropped := len(cases.index) - len(usable):
        text = f"{dropped:,} of the rows lack an observation or every forecast, and do not train."
        notices.append(Notice(text, "missing"))
    if gaps := np.isnan(cases.forecasts[usable]).any(axis=1).sum():
        text = f"{gaps:,} of the rows lack some members. The others share their weight there."
        notices.append(Notice(text, "missing_members"))
    if cases.times is not None and (repeats := pd.DataFrame(cases.labels()).duplicated().sum()):
        text = (
            f"{repeats:,} of the rows repeat a date. They are pooled, as if from different "
            "stations. Name the stations to check for duplicates."
        )
        notices.append(Notice(text, "repeated_dates"))
    observed = cases.observed[usable]
    zeros = (observed == 0).sum()
    if family != "gamma0" and 3 * zeros > len(observed) and observed.min() == 0:
        text = (
            "Over a third of the observations are zero, to which this family gives no probability. "
            "For precipitation, use the family 'gamma0'."
        )
        notices.append(Notice(text, "zeros", doubtful=True))
    elif family == "gamma" and calm is None and zeros:
        text = (
            f"{zeros:,} of the observations are zero, and are read as less than the least positive "
            "one. Set calm to the instrument's threshold or, for true zeros, use 'gamma0'."
        )
        notices.append(Notice(text, "calm"))
    return notices
