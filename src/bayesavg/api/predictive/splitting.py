"""Turns the keywords of `cross_validate` into folds."""

import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Ints
from bayesavg.core.checks import number_between, whole_number
from bayesavg.core.errors import InputError, unknown_name
from bayesavg.io.dates import read_dates
from bayesavg.predictive import folds as splits
from bayesavg.predictive.folds import NEVER_TESTED, Folds

_USUAL_FOLDS = 10
_TESTED_IN_TIME = 0.5


class Plan(NamedTuple):
    folds: Folds
    clusters: Ints | None
    description: str


@dataclass(frozen=True)
class Splitting:
    folds: Any
    groups: Any
    dates: Any
    holdout: Any
    date_order: str | None
    seed: int

    def plan(self, frame: pd.DataFrame, used: Ints, strata: Ints | None) -> Plan:
        """For the `used` rows of `frame`, whose columns the keywords may name."""

        def column(what: str, given: Any) -> "pd.Series[Any]":
            return _column(what, given, frame, used)

        in_time = self.dates is not None and self.dates is not False
        if self.folds is not None and self.holdout is not None:
            raise InputError("Give either folds or holdout.")
        groups = None if self.groups is None else pd.factorize(column("groups", self.groups))[0]
        if (own := self._own(column)) is not None:
            if in_time:
                raise InputError(
                    "dates= makes its own folds, so folds or holdout must be a number."
                )
            return Plan(_checked(own, groups), groups, _folds_text(own, "of your own"))
        count = _USUAL_FOLDS if self.folds is None else whole_number("folds", self.folds, 2)
        share = None if self.holdout is None else number_between("holdout", self.holdout, 0, 1)
        if in_time:
            if groups is not None:
                raise InputError("Give either groups or dates. Rows of one date stay together.")
            times = pd.factorize(used)[0] if self.dates is True else self._ranks(column)
            folds = splits.in_time_order(times, 1 if share else count, share or _TESTED_IN_TIME)
            return Plan(folds, times, _folds_text(folds, "in time order"))
        units, strata = (np.arange(len(used)), strata) if groups is None else (groups, None)
        what = "rows" if groups is None else "groups"
        if share:
            folds = splits.held_out(units, share, strata, self.seed)
        elif units.max() + 1 < (2 if self.folds is None else count):
            raise InputError(f"{units.max() + 1:,} {what} cannot fill {count:,} folds. Use fewer.")
        else:
            folds = splits.at_random(units, min(count, int(units.max()) + 1), strata, self.seed)
        return Plan(folds, groups, _folds_text(folds, f"of random {what}"))

    def _own(self, column: Any) -> Folds | None:
        if not isinstance(self.folds, numbers.Number | None):
            return Folds(pd.factorize(column("folds", self.folds), sort=True)[0])
        if isinstance(self.holdout, numbers.Number | None):
            return None
        mask = column("holdout", self.holdout)
        if not mask.isin([0, 1, False, True]).all():
            raise InputError("holdout must be a share of the rows, or True for each row to test.")
        return Folds(np.where(mask.to_numpy(bool), 0, NEVER_TESTED))

    def _ranks(self, column: Any) -> Ints:
        times = column("dates", self.dates)
        if not pd.api.types.is_numeric_dtype(times):
            times = read_dates(times, str(times.name or "dates"), self.date_order)
        return np.asarray(pd.factorize(times, sort=True)[0])


def _column(what: str, given: Any, frame: pd.DataFrame, used: Ints) -> "pd.Series[Any]":
    if isinstance(given, str):
        if given in frame.index.names and given not in frame:
            return _column(what, np.asarray(frame.index.get_level_values(given)), frame, used)
        if frame.columns.empty:
            raise InputError(f"{what} must hold a value for each observation; got {given!r}.")
        if given not in frame:
            raise unknown_name("column", given, list(frame.columns))
        given = frame[given]
    if np.ndim(given) != 1 or len(given) not in (len(frame), len(used)):
        raise InputError(
            f"{what} must be a column's name, or hold {len(frame):,} values, one a row."
        )
    values = pd.Series(given)
    if isinstance(given, pd.Series) and _is_reordered(given.index, frame.index):
        values = given.reindex(frame.index)
    values = values.iloc[used] if len(values) == len(frame) else values
    if values.isna().any():
        row = frame.index[used[values.isna().to_numpy().argmax()]]
        raise InputError(f"{what} is missing in row {row}. Fill it in, or drop the row.")
    return values


def _is_reordered(index: "pd.Index[Any]", target: "pd.Index[Any]") -> bool:
    return len(index) == len(target) and index.is_unique and bool(target.isin(index).all())


def _checked(folds: Folds, groups: Ints | None) -> Folds:
    if np.ptp(folds.of_row) == 0:
        raise InputError("The split must leave some rows to fit and some to test.")
    if groups is not None and pd.Series(folds.of_row).groupby(groups).nunique().max() > 1:
        raise InputError("Your split divides a group. Keep each group whole, or drop groups=.")
    return folds


def _folds_text(folds: Folds, how: str) -> str:
    return f"{folds.number:,} folds {how}" if folds.number > 1 else f"one test set {how}"
