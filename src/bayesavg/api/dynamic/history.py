"""The rows so far, and their order in time."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Ints
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.io.dates import read_dates, show_date
from bayesavg.regression.formula.table import Table

_DATE_NAME = re.compile(r"(.*[_ ])?date|datetime|timestamp", re.I)


@dataclass(frozen=True, eq=False)
class History:
    frame: pd.DataFrame
    """In the order given."""
    date: str | bool
    """A column or a level of the index; True for the index itself; False if there are no dates."""
    date_order: str | None

    @classmethod
    def of(cls, frame: pd.DataFrame, date: str | None, date_order: str | None) -> Self:
        if not isinstance(date, str | None):
            raise InputError(f"date must be a column's name, 'auto' or None; got {date!r}.")
        found = _find_dates(frame) if date == "auto" else date or False
        if date_order and not found:
            raise InputError("date_order needs dates. Name their column with the date option.")
        return cls(frame.copy(deep=False), found, date_order)

    @cached_property
    def times(self) -> "pd.Index[Any] | None":
        if self.date is False:
            return None
        name = str(self.frame.index.name or "date") if self.date is True else self.date
        values = self.frame.index if self.date is True else Table(self.frame).series(name)
        return read_dates(values, name, self.date_order)

    @cached_property
    def order(self) -> Ints:
        """The rows' positions, earliest first."""
        if self.times is None:
            return np.arange(len(self.frame))
        if self.times.has_duplicates:
            twice = self.times[self.times.duplicated()][0]
            raise InputError(
                f"More than one row has the date {show_date(twice)}. A series needs one row for "
                "each date: remove the repeats, or analyse each series on its own."
            )
        return np.asarray(self.times.argsort(), np.int64)

    @property
    def in_time(self) -> pd.DataFrame:
        return self.frame.iloc[self.order]

    @property
    def axis(self) -> "pd.Index[Any]":
        """The dates, or else the labels, earliest first."""
        return (self.frame.index if self.times is None else self.times)[self.order]

    def notices(self) -> list[Notice]:
        if self.times is None:
            return []
        notices = []
        if not self.times.is_monotonic_increasing:
            notices.append(Notice("The rows were put in order of date.", "rows-sorted"))
        gaps = np.diff((axis := self.axis).to_numpy())
        if len(gaps) > 1 and (long := np.flatnonzero(gaps > 1.5 * gaps.min())).size:
            text = (
                f"The dates are unevenly spaced, with {len(long):,} longer gap(s), the first after "
                f"{show_date(axis[long[0]])}. Lags and forgetting count rows, so add an empty row "
                "for any period that is missing."
            )
            notices.append(Notice(text, "uneven-dates"))
        return notices

    def extended(self, new: pd.DataFrame, known: int) -> Self:
        """With rows added. One may replace a row after the first `known` in time."""
        old = self.frame
        if self.date is True and not isinstance(new.index, type(old.index)):
            new = _indexed_like(new, old.index)
        elif isinstance(self.date, str) and self.date in old.index.names and self.date in new:
            new = new.set_index(self.date)
        elif isinstance(self.date, str) and self.date not in Table(new):
            raise InputError(f"The new rows need their dates, in {self.date!r}.")
        is_unlabelled = new.index.equals(pd.RangeIndex(len(new))) and new.index.name is None
        if is_unlabelled and old.index.dtype.kind in "iu":
            new = new.set_axis(new.index + old.index.max() + 1).rename_axis(old.index.name)
        both = replace(self, frame=pd.concat([old, new.loc[:, new.columns.isin(old.columns)]]))
        keys = both.frame.index if both.times is None else both.times
        before, added = keys[: len(old)], keys[len(old) :]
        settled = before[self.order[:known]]
        late = added.isin(settled) if both.times is None else added <= settled[-1]
        if np.any(late) and not (is_unlabelled and both.times is None):
            key = added[np.argmax(late)]
            raise InputError(
                f"The new row {key if both.times is None else show_date(key)} does not come after "
                "the last one with a response. Pass only new rows; to revise the past, fit again."
            )
        stays = np.append(~before.isin(added), np.ones(len(new), bool))
        return both if stays.all() else replace(self, frame=both.frame[stays])

    def padded(self, count: int) -> Self:
        """In time order, with `count` empty rows to come, labelled by date where that is clear."""
        axis, frame = self.axis, self.in_time
        index = frame.index if isinstance(frame.index, pd.PeriodIndex) else axis
        blank = frame.reset_index(drop=True).reindex(range(len(frame) + count))
        if isinstance(frame.index, pd.MultiIndex) or frame.index.name != index.name:
            named = frame.index.to_frame(index=False)[[n for n in frame.index.names if n]]
            blank = blank.join(named.loc[:, ~named.columns.isin(blank.columns)])
        return replace(self, frame=blank.set_axis(_continued(index, count)), date=False)


def _find_dates(frame: pd.DataFrame) -> str | bool:
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        return True
    table = Table(frame)
    names = [*table.names, *(str(name) for name in frame.index.names if name is not None)]
    dtypes = zip(table.names, frame.dtypes, strict=True)
    typed = [name for name, d in dtypes if d.kind == "M" or isinstance(d, pd.PeriodDtype)]
    found = [name for name in names if name.lower() == "date"]
    found = found or [name for name in names if name in typed or _DATE_NAME.fullmatch(name)]
    if len(set(found)) > 1:
        raise InputError(f"Any of {quoted(found)} could date the rows. Name one with date.")
    return found[0] if found else False


def _indexed_like(new: pd.DataFrame, index: "pd.Index[Any]") -> pd.DataFrame:
    """New rows for data that are dated by their index."""
    name = index.name or "date"
    dates = None if new.index.dtype.kind in "iu" else new.index
    dates = read_dates(new[name] if name in new else [] if dates is None else dates, str(name))
    if not isinstance(dates, pd.DatetimeIndex) or len(dates) != len(new):
        raise InputError(f"The new rows need their dates, as their index or in a column {name!r}.")
    if isinstance(index, pd.PeriodIndex):
        return new.set_axis(dates.to_period(index.freq).rename(index.name))
    return new.set_axis(dates.rename(index.name))


def _continued(index: "pd.Index[Any]", count: int) -> "pd.Index[Any]":
    ahead = np.arange(1, count + 1)
    if isinstance(index, pd.PeriodIndex):
        future: Any = pd.PeriodIndex([index[-1] + step for step in ahead.tolist()], freq=index.freq)
    elif isinstance(index, pd.DatetimeIndex) and len(index) > 2 and index[-60:].inferred_freq:
        future = pd.date_range(index[-1], periods=count + 1, freq=index[-60:].inferred_freq)[1:]
    elif index.dtype.kind in "iu" and len(set(steps := np.diff(index[-60:]))) == 1:
        future = pd.Index(index[-1] + steps[0] * ahead)
    else:
        future = pd.Index([f"+{step}" for step in ahead])
    return index.append(future).rename(index.name) if count else index
