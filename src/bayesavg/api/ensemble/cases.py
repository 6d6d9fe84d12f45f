"""Reads a table of forecasts: the members, and each row's observation, date, station and lead."""

import datetime
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError, quoted, unknown_name
from bayesavg.io.dates import read_dates, show_date
from bayesavg.io.frames import as_frame, frame_from_arrays

_LARGEST = 1e100
_LEAD_UNITS = ("hours", "days")
_MINUTES = {"m": 1, "h": 60, "d": 24 * 60, "w": 7 * 24 * 60}
_DURATION = re.compile(
    r"\+?(\d+(?:\.\d+)?) ?(min(?:ute)?s?|h|hrs?|hours?|d|days?|w|weeks?)", re.IGNORECASE
)
_FORMAL_DURATION = re.compile(
    r"P(\d{1,4}D)?(T(\d{1,4}[HMS])+)?|(\d{1,4} days?,? )?\d{1,4}:\d\d:\d\d"
)
"""As ISO 8601, pandas and spreadsheets write one."""


@dataclass(frozen=True)
class Cases:
    """Rows of forecasts, in the user's order."""

    index: "pd.Index[Any]"
    forecasts: Floats
    """(row, member), NaN if absent."""
    observed: Floats
    times: "pd.Index[Any] | None"
    stations: "pd.Index[Any] | None"
    leads: "pd.Index[Any] | None"

    def usable(self) -> Ints:
        """The rows that can train a fit."""
        return np.flatnonzero(~np.isnan(self.observed) & ~np.isnan(self.forecasts).all(axis=1))

    def take(self, rows: Ints) -> "Cases":
        parts: list[Any] = [each if each is None else each[rows] for each in vars(self).values()]
        return Cases(*parts)

    def labels(self) -> dict[str, "pd.Index[Any]"]:
        """What tells one row from another, of those that are known."""
        known = {"date": self.times, "station": self.stations, "lead": self.leads}
        return {name: values for name, values in known.items() if values is not None}


@dataclass(frozen=True)
class Layout:
    """Which columns hold what, in the training table and in any later one."""

    members: tuple[str, ...]
    observed: str
    bounds: tuple[float, float]
    never_negative: bool
    """Whether the forecasts, too, must be zero or more."""
    dates: str | None = None
    stations: str | None = None
    lead: Any = None
    """A column's name, or one value for all rows."""
    lead_unit: str | None = None
    date_order: str | None = None

    def read(self, frame: pd.DataFrame) -> Cases:
        forecasts = np.column_stack([_numbers(frame, name) for name in self.members])
        observed = np.full(len(frame), np.nan)
        if self.observed in frame:
            observed = _numbers(frame, self.observed)
        self._check_range(observed[:, None], [self.observed], frame.index)
        if self.never_negative:
            self._check_range(forecasts, self.members, frame.index)
        times = stations = leads = None
        if self.dates is not None:
            times = read_dates(_column(frame, self.dates), self.dates, self.date_order)
        if self.stations is not None:
            stations = _stations(_column(frame, self.stations), self.stations)
        if times is not None and self.lead is not None:
            leads = self._leads(frame, isinstance(times, pd.DatetimeIndex))
        return Cases(frame.index, forecasts, observed, times, stations, leads)

    def read_new(self, new: Any, observed: Any = None, needs: tuple[str, ...] = ()) -> Cases:
        """New rows. Their "dates" and "stations" are optional, unless `needs` names them."""
        if isinstance(new, pd.Series) and set(self.members) <= set(map(str, new.index)):
            new = new.to_frame().T.infer_objects()
        elif _is_array(new) or isinstance(new, pd.Series) or self._is_unnamed(new):
            new = self._by_position(new)
        frame, name = join(new, observed, {*self.members})
        if absent := [each for each in self.members if not _has(frame, each)]:
            raise InputError(
                f"The new rows have no column for {quoted(absent, 8)}. Name their columns as the "
                "fit's members, and give a member that is missing an empty column."
            )
        unread: dict[str, Any] = {
            key: None for key in ("dates", "stations") if not _has(frame, getattr(self, key))
        }
        if lacking := [key for key in needs if key in unread]:
            raise InputError(
                f"A rolling fit needs the new rows' {lacking[0]}. Give a table that has the column "
                f"{getattr(self, lacking[0])!r} as well as the members."
            )
        layout = replace(self, observed=self.observed if observed is None else name, **unread)
        return layout.read(frame)

    def picks(self, values: "pd.Index[Any]", name: str, wanted: Any) -> Any:
        """Where stations or leads equal `wanted`, which may be None if there is only one."""
        codes, distinct = pd.factorize(values)
        shown = [show_lead(each) if name == "lead" else str(each) for each in distinct]
        if wanted is None and len(shown) > 1:
            raise InputError(f"Choose a {name}: one of {quoted(shown, 8)}.")
        if wanted is not None and name == "lead":
            wanted = show_lead(_lead(wanted, self.lead_unit, values.dtype.kind == "m"))
        return codes == (0 if wanted is None else shown.index(one_of(name, str(wanted), shown)))

    def _is_unnamed(self, new: Any) -> bool:
        """Whether it is a frame made from a bare array, unlike the training one."""
        numbered = isinstance(new, pd.DataFrame) and isinstance(new.columns, pd.RangeIndex)
        return numbered and not set(self.members) <= set(map(str, new.columns))

    def _by_position(self, new: Any) -> pd.DataFrame:
        frame = frame_from_arrays(np.asarray(new) if isinstance(new, pd.Series) else new)[0]
        if np.ndim(new) == 1 and len(self.members) > 1:
            frame = frame.T.reset_index(drop=True)
        if frame.shape[1] != len(self.members):
            raise InputError(
                f"The fit has {len(self.members)} members, but the new forecasts have "
                f"{frame.shape[1]} columns."
            )
        return frame.set_axis(list(self.members), axis=1)

    def _check_range(self, values: Floats, names: Any, index: "pd.Index[Any]") -> None:
        low, high = self.bounds
        if (outside := (values < low) | (values > high)).any():
            row, column = np.argwhere(outside)[0]
            wanted = f"at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
            raise InputError(
                f"{names[column]!r} is {values[row, column]:g} in row {index[row]}, but this "
                f"family's values are {wanted}. Mark it as missing if it is a code for that, "
                "or clip it if it is rounding error."
            )

    def _leads(self, frame: pd.DataFrame, on_calendar: bool) -> Any:
        codes, given = np.zeros(len(frame), int), [self.lead]
        if isinstance(self.lead, str) and _has(frame, self.lead):
            codes, distinct = pd.factorize(_column(frame, self.lead), use_na_sentinel=False)
            given = list(distinct)
        return pd.Index([_lead(each, self.lead_unit, on_calendar) for each in given])[codes]


def join(forecasts: Any, observed: Any, wanted: set[str]) -> tuple[pd.DataFrame, str]:
    """One frame, and the name in it of the observations, which are a column's name or values."""
    if not _is_array(forecasts) and not isinstance(forecasts, pd.Series):
        forecasts = as_frame(
            forecasts, wanted | ({observed} if isinstance(observed, str) else set())
        )
    if isinstance(observed, str):
        frame = frame_from_arrays(forecasts)[0]
        _column(frame, observed)
        return (frame if observed in frame else frame.reset_index(observed)), observed
    is_own = isinstance(observed, pd.Series) and isinstance(forecasts, pd.DataFrame)
    if is_own and observed.equals(forecasts.get(str(observed.name))):
        return forecasts, str(observed.name)
    return frame_from_arrays(forecasts, observed)


def with_column(frame: pd.DataFrame, given: Any, name: str) -> tuple[pd.DataFrame, str | None]:
    """`given` is a column's name, or values, which become the column `name`."""
    if given is None or isinstance(given, str):
        return frame, given
    if not pd.api.types.is_list_like(given) or np.ndim(given) != 1 or len(given) != len(frame):
        raise InputError(f"{name}s must be a column's name, or a value for each of the rows.")
    if isinstance(given, pd.Series | pd.Index) and isinstance(given.name, str):
        name = given.name
    if isinstance(given, pd.Series) and not given.index.equals(frame.index):
        raise InputError(
            f"The index of {name!r} differs from the forecasts'. Align them, or pass .to_numpy() "
            "to match rows by position."
        )
    return frame.assign(**{name: pd.Index(given)}), name


def check_distinct(cases: Cases) -> None:
    """One station has one row for a date and a lead."""
    if cases.stations is None or cases.times is None:
        return
    if (repeats := pd.DataFrame(cases.labels()).duplicated().to_numpy()).any():
        row = int(repeats.argmax())
        raise InputError(
            f"Station {str(cases.stations[row])!r} has more than one row for "
            f"{show_date(cases.times[row])}. Drop the duplicates or, if their lead times differ, "
            "give the name of that column as the lead."
        )


def show_lead(lead: Any) -> str:
    return f"{lead / pd.Timedelta(hours=1):g}h" if isinstance(lead, pd.Timedelta) else f"{lead:g}"


def _is_array(data: Any) -> bool:
    return isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and not data.dtype.names)


def _has(frame: pd.DataFrame, name: str | None) -> bool:
    return name is not None and (name in frame or name in [*frame.index.names, dated_by(frame)])


def dated_by(frame: pd.DataFrame) -> str | None:
    """The name that the index goes by, if it holds dates."""
    is_dated = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    return str(frame.index.name or "date") if is_dated else None


def _column(frame: pd.DataFrame, name: str) -> Any:
    if not _has(frame, name):
        raise unknown_name("column", name, list(frame.columns))
    if name not in frame:
        return frame.index.get_level_values(name if frame.index.nlevels > 1 else 0)
    column = frame[name]
    if column.ndim > 1:
        raise InputError(f"More than one column is named {name!r}. Rename them.")
    return column


def _numbers(frame: pd.DataFrame, name: str) -> Floats:
    column = _column(frame, name)
    numbers = column
    if column.dtype.kind not in "fiu":
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
    values: Floats = numbers.to_numpy(float, na_value=np.nan)
    if (wrong := ~(abs(values) < _LARGEST) & np.asarray(column.notna())).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{name!r} holds {str(np.asarray(column)[row])!r} in row {row + 1:,} (counting from "
            "1), which is not a finite number of usable size. Correct it or, if the column is no "
            "forecast, name the members with the members option."
        )
    return values


def _stations(column: Any, name: str) -> Any:
    if (missing := np.asarray(column.isna())).any():
        raise InputError(
            f"{name!r} is missing in row {missing.argmax() + 1:,}. Give every row one."
        )
    return pd.Index(np.asarray(column))


def _lead(value: Any, unit: str | None, on_calendar: bool) -> Any:
    text = str(value).strip()
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        if float(text) <= 0:
            raise InputError(f"lead must be positive, or a row would train itself; got {text}.")
        if unit is None and not on_calendar:
            return float(text)
        if unit is None:
            raise InputError(
                f"The lead {text} has no unit. Write it as '{text}h' or '{text}d', or set the "
                "lead unit option to 'hours' or 'days'."
            )
        text = f"{float(text):f} {one_of('lead_unit', unit, _LEAD_UNITS)}"
    if not on_calendar:
        raise InputError(
            f"The dates are plain numbers, so lead must be a number in their units; got {text!r}."
        )
    if match := _DURATION.fullmatch(text):
        value = pd.Timedelta(minutes=min(float(match[1]) * _MINUTES[match[2][0].lower()], 1e8))
    elif text != "P" and _FORMAL_DURATION.fullmatch(text):
        value = pd.Timedelta(text)
    if not isinstance(value, datetime.timedelta | np.timedelta64) or not value > pd.Timedelta(0):
        raise InputError(
            f"lead must be a positive duration, such as '48h' or '2d', or the name of a column of "
            f"them; got {text!r}."
        )
    return pd.Timedelta(value)
