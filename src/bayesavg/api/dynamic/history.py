"""The rows so far, and their order in time."""

import contextlib
from collections.abc import Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesavg.api.dynamic import timeline
from bayesavg.core.arrays import Ints
from bayesavg.core.errors import InputError, Notice
from bayesavg.io.dates import read_dates, show_date
from bayesavg.regression.formula.table import Table

_CONTEXT = 16


@dataclass(frozen=True, eq=False)
class History:
    frame: pd.DataFrame
    """In the order given."""
    date: str | bool
    """A column or a level of the index; True for the index itself; False if there are no dates."""
    date_order: str | None
    times: "pd.Index[Any] | None" = None

    @classmethod
    def of(cls, frame: pd.DataFrame, date: str | None, date_order: str | None) -> Self:
        if not isinstance(date, str | None):
            raise InputError(f"dates must be a column's name, 'auto' or None; got {date!r}.")
        found = timeline.find_dates(frame) if date == "auto" else date or False
        if date == "auto" and not found:
            timeline.check_not_shuffled(frame)
        if date_order and not found:
            raise InputError("date_order needs dates. Name their column with the dates option.")
        undated = cls(frame.copy(deep=False), found, date_order)
        try:
            return replace(undated, times=undated._read_times(frame)) if found else undated
        except InputError as error:
            if date != "auto":
                raise
            raise InputError(f"{error} {timeline.AS_THEY_COME}") from None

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
        gaps = timeline.gaps(axis := self.axis)
        if len(gaps) > 1 and (long := np.flatnonzero(gaps > 1.5 * gaps.min())).size:
            text = (
                f"The dates are unevenly spaced, with {len(long):,} longer gap(s), the first after "
                f"{show_date(axis[long[0]])}. Lags and forgetting count rows, so add an empty row "
                "for any period that is missing."
            )
            notices.append(Notice(text, "uneven-dates"))
        return notices

    def extended(self, new: pd.DataFrame, known: int, responses: Set[str]) -> Self:
        """With rows added. One may replace a row after the first `known` in time."""
        old = self.frame
        if self.date is True and not isinstance(new.index, type(old.index)):
            new = timeline.indexed_like(new, old.index)
        elif isinstance(self.date, str) and self.date in old.index.names and self.date in new:
            new = new.set_index(self.date)
        elif isinstance(self.date, str) and self.date not in Table(new):
            raise InputError(f"The new rows need their dates, in {self.date!r}.")
        is_unlabelled = new.index.equals(pd.RangeIndex(len(new))) and new.index.name is None
        if is_unlabelled and self.times is None:
            _check_not_repeated(old.loc[:, old.columns.isin(responses)], new)
        if is_unlabelled and old.index.dtype.kind in "iu":
            new = new.set_axis(pd.Index(new.index + old.index.max() + 1, name=old.index.name))
        frame = pd.concat([old, new.loc[:, new.columns.isin(old.columns)]])
        if factors := list(old.select_dtypes("category")):  # Numbered levels would turn numeric.
            frame = frame.astype(dict.fromkeys(factors, "category"))
        if self.times is None and is_unlabelled:
            return replace(self, frame=frame)
        times = self._longer_times(frame)
        keys = frame.index if times is None else times
        before, added = keys[: len(old)], keys[len(old) :]
        settled = before[self.order[:known]]
        if np.any(late := added.isin(settled) if times is None else added <= settled[-1]):
            key = added[late][0]
            raise InputError(
                f"The new row {key if times is None else show_date(key)} does not come after the "
                "last one with a response. Pass only new rows; to revise the past, fit again."
            )
        stays = np.append(~before.isin(added), np.ones(len(new), bool))
        return replace(self, frame=frame[stays], times=None if times is None else times[stays])

    def padded(self, count: int) -> Self:
        """In time order, with `count` empty rows to come."""
        rows = self.in_time
        return replace(self, frame=pd.concat([rows, rows.iloc[[-1] * count, :0]]), times=None)

    def labels_ahead(self, count: int) -> "pd.Index[Any]":
        """`axis` and `count` more: dates or numbers if their spacing is clear, else +1, +2, ..."""
        index = self.in_time.index if isinstance(self.frame.index, pd.PeriodIndex) else self.axis
        return (
            index.append(timeline.future(index[-60:], count)).rename(index.name) if count else index
        )

    def _read_times(self, frame: pd.DataFrame) -> "pd.Index[Any]":
        name = self.date if isinstance(self.date, str) else str(frame.index.name or "date")
        values = frame.index if self.date is True else Table(frame).series(name)
        return read_dates(values, name, self.date_order)

    def _longer_times(self, frame: pd.DataFrame) -> "pd.Index[Any] | None":
        """A new date can be ambiguous alone. The last few usually settle it, and else all do."""
        if self.times is None:
            return None
        count = min(len(self.times), _CONTEXT)
        with contextlib.suppress(InputError):
            recent = self._read_times(frame.iloc[len(self.times) - count :])
            if recent[:count].equals(self.times[-count:]):
                return self.times.append(recent[count:])
        return self._read_times(frame)


def _check_not_repeated(old: pd.DataFrame, new: pd.DataFrame) -> None:
    """Without dates or labels, only their responses show that the old rows have come again."""
    if 2 < len(old) <= len(new) and old.columns.isin(new.columns).all():
        again = new.iloc[: len(old)][old.columns].set_axis(old.index)
        if (old.eq(again).fillna(False) | old.isna()).all(axis=None):
            raise InputError("The new rows start with the old ones. Pass only the new rows.")
