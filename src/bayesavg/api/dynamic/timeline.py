"""Finds the dates in a frame, their spacing, and those to come."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.errors import InputError, quoted
from bayesavg.io.dates import read_dates
from bayesavg.regression.formula.table import Table

_DATE_NAME = re.compile(r"(.*[_ ])?date|datetime|timestamp", re.I)
_TIME_NAME = re.compile(r"t|time|period|year|quarter|month|week|day", re.I)
AS_THEY_COME = "Or take the rows as they come, with dates=None (--dates none)."


def find_dates(frame: pd.DataFrame) -> str | bool:
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        return True
    names = _names(frame)
    typed = [name for name, column in frame.items() if _is_typed(column)]
    found = [name for name in names if name.lower() == "date"]
    found = found or [name for name in names if name in typed or _DATE_NAME.fullmatch(name)]
    if len(set(found)) > 1:
        raise InputError(f"Any of {quoted(found)} could date the rows. Name one with date.")
    return found[0] if found else False


def _names(frame: pd.DataFrame) -> list[str]:
    return [*frame.columns, *(str(name) for name in frame.index.names if name is not None)]


def _is_typed(column: "pd.Series[Any]") -> bool:
    return pd.api.types.infer_dtype(column) in ("datetime64", "datetime", "date", "period")


def check_not_shuffled(frame: pd.DataFrame) -> None:
    """A column such as `month` may be a mere predictor, so it is never sorted by unasked."""
    suspects = [(n, Table(frame).series(n)) for n in _names(frame) if _TIME_NAME.fullmatch(n)]
    if frame.index.dtype.kind == "O" and frame.index.nlevels == 1:
        suspects.append(("index", frame.index.to_series()))
    for name, values in suspects:
        if _is_out_of_order(values):
            raise InputError(
                f"{name!r} looks like dates, and is out of order. Sort the rows, or name a column "
                f"of dates with the dates option. {AS_THEY_COME}"
            )


def _is_out_of_order(values: "pd.Series[Any]") -> bool:
    try:
        times = read_dates(values)
    except InputError:
        return False
    is_clock = isinstance(times, pd.DatetimeIndex) or len(set(np.diff(times.sort_values()))) == 1
    is_shuffled = times.is_monotonic_decreasing or (times.is_unique and is_clock)
    return is_shuffled and not times.is_monotonic_increasing


def gaps(axis: "pd.Index[Any]") -> Any:
    """Daily dates that skip every weekend are counted in working days."""
    if isinstance(axis, pd.DatetimeIndex) and (axis.day_of_week < 5).all():
        days = axis.to_numpy("datetime64[D]")
        if (counts := np.busday_count(days[:-1], days[1:])).min(initial=2) == 1:
            return counts
    return np.diff(axis.to_numpy())


def indexed_like(new: pd.DataFrame, index: "pd.Index[Any]") -> pd.DataFrame:
    """New rows for data that are dated by their index."""
    name = index.name or "date"
    dates = read_dates(new.get(name, new.index), str(name))
    if not isinstance(dates, pd.DatetimeIndex):
        raise InputError(f"The new rows need their dates, as their index or in a column {name!r}.")
    if isinstance(index, pd.PeriodIndex):
        return new.set_axis(dates.to_period(index.freqstr).rename(index.name))
    return new.set_axis(dates.rename(index.name))


def future(index: "pd.Index[Any]", count: int) -> "pd.Index[Any]":
    if isinstance(index, pd.PeriodIndex):
        return pd.period_range(index[-1] + 1, periods=count)
    if isinstance(index, pd.DatetimeIndex) and len(index) > 2:
        gap = index[-1] - index[-2]
        months = max(round(gap.days / 30.44), 1)
        for step in (
            pd.offsets.MonthEnd(months),
            pd.DateOffset(months=months),
            gap,
            pd.offsets.BDay(),
        ):
            if (index[:-1] + step == index[1:]).all():
                return pd.date_range(index[-1], periods=count + 1, freq=step)[1:]
    if index.dtype.kind in "iu" and len(set(steps := np.diff(index))) == 1:
        last, stride = map(int, (index.to_numpy()[-1], steps[0]))
        return pd.Index([last + stride * ahead for ahead in range(1, count + 1)])
    return pd.Index([f"+{ahead}" for ahead in range(1, count + 1)])
