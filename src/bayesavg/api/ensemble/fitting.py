"""`ba.ensemble`."""

import datetime
import math
import numbers
from typing import Any, overload

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.ensemble.cases import Layout, check_distinct, dated_by, join, with_column
from bayesavg.api.ensemble.members import choose_members, number_groups
from bayesavg.api.ensemble.notices import input_notices
from bayesavg.api.ensemble.rolling import RollingEnsemble, Schedule
from bayesavg.api.ensemble.single import Ensemble
from bayesavg.api.running import resuming
from bayesavg.core.blas import single_threaded_blas
from bayesavg.core.checks import number_between, one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner
from bayesavg.forecasts.ensemble.families import FAMILIES, Family
from bayesavg.forecasts.ensemble.fitting import Settings, calibrate
from bayesavg.io.output import FilePath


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
    cross_validate: bool = False,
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
    executor: Any = None,
    checkpoint: FilePath | None = None,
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
    cross_validate
        Rescale it by the CRPS of held-out rows instead, which calibrates a fit to few rows.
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
    workers, executor, checkpoint, progress
        As in `fit`. They apply to rolling windows.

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
        bool(cross_validate),
    )
    _check_rolling(window, dates, stations, lead, by_station)
    if window is None and checkpoint is not None:
        raise InputError("A checkpoint records rolling windows. Give a window, or remove it.")
    lead = pd.Timedelta(lead) if isinstance(lead, datetime.timedelta | np.timedelta64) else lead
    layout = Layout(
        names, response, kind.bounds, kind.grows, dates, stations, lead, lead_unit, date_order
    )
    cases, runner = layout.read(frame), Runner.of(workers, progress, executor)
    check_distinct(cases)
    notices = input_notices(cases, layout, family, calm)
    result: Ensemble | RollingEnsemble
    if window is None:
        usable = cases.usable()
        if cross_validate and cases.times is not None:  # It holds out neighbouring rows.
            usable = usable[cases.times[usable].argsort(kind="stable")]
        with single_threaded_blas():
            calibration = calibrate(settings, cases.forecasts[usable], cases.observed[usable])
        result = Ensemble(settings, layout, cases, calibration, notices)
    else:
        timing = whole_number("window", window, 1), bool(by_station)
        with resuming(runner, checkpoint, ("ensemble", settings, cases, timing)) as recorded:
            result = RollingEnsemble(settings, layout, cases, Schedule(*timing, recorded), notices)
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
            "A window needs the forecasts' lead, so that nothing observed after a forecast's issue "
            "trains it. Set the lead option to the time from issue to validity, such as '48h' or "
            "'1d', or to a column of such times. If the dates are counts, give a number."
        )
    if by_station and stations is None:
        raise InputError("Fitting by station needs the stations option.")
