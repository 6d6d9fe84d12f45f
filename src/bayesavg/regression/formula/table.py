"""Read-only access to a data frame's columns, as numbers or as factors."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.errors import InputError, unknown_name
from bayesavg.regression.formula.factors import Factor, is_number
from bayesavg.regression.formula.tokens import quote_name

# A column's name, an expression, or one value per row.
type ColumnSpec = str | ArrayLike

# From this many rows, copying a column costs more than asking pandas for a view of it.
_TALL = 4_000
_CELLS = 2**20
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


class Table:
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.length = len(frame)
        self.names = [str(label) for label in frame.columns.tolist()]
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._repeated = set()
        if len(self._positions) < len(self.names):
            self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self._index_levels = {
            str(name): level for level, name in enumerate(frame.index.names) if name is not None
        }
        self._attached: dict[str, pd.Series[Any]] = {}
        self._series: dict[str, pd.Series[Any]] = {}
        self._values: dict[str, Floats | Factor] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._positions or name in self._index_levels or name in self._attached

    def require(self, name: str) -> None:
        if name not in self:
            raise unknown_name("column", name, [*self.names, *self._index_levels])

    def series(self, name: str) -> "pd.Series[Any]":
        self.require(name)
        if name in self._repeated:
            raise InputError(f"More than one column is named {name!r}. Give each its own name.")
        if name in self._positions:
            if name not in self._series:
                self._series[name] = self.frame.iloc[:, self._positions[name]]
            return self._series[name]
        if name in self._attached:
            return self._attached[name]
        return pd.Series(self.frame.index.get_level_values(self._index_levels[name]))

    def attach(self, role: str, values: Any) -> str:
        """Hold an array of weights, offsets or trials as one more column, and return its name."""
        if np.ndim(values) != 1 or (len(values) != self.length and not _is_series(values)):
            raise InputError(
                f"{role} must be a column's name, an expression, or one value for each of the "
                f"{self.length:,} rows; it has shape {np.shape(values)}."
            )
        if not _is_series(values):
            values = pd.Series(np.asanyarray(values))
        elif not values.index.equals(self.frame.index):
            unique = values.index.is_unique and self.frame.index.is_unique
            if not (unique and self.frame.index.isin(values.index).all()):
                raise InputError(
                    f"The index of {role} does not match the data's. "
                    f"To match rows by position, pass {role}.to_numpy()."
                )
            values = values.reindex(self.frame.index)
        while role in self:
            role += " argument"
        self._attached[role] = values
        return role

    def values(self, name: str) -> Floats | Factor:
        if name not in self._values:
            self._values[name] = numbers_or_factor(self.series(name), f"Column {name!r}")
        return self._values[name]

    def missing(self, name: str) -> Bools:
        series = self.series(name)
        if series.dtype.kind != "O" or pd.api.types.infer_dtype(series) in _DATES:
            return series.isna().to_numpy()  # dates have no `values`, but C() can read them
        values = self.values(name)
        return values.codes < 0 if isinstance(values, Factor) else np.isnan(values)

    def plain_names(self) -> set[str]:
        """The columns held as NumPy numbers, which `blocks` can read many at a time."""
        dtypes = zip(self.names, self.frame.dtypes.tolist(), strict=True)
        plain = {name for name, d in dtypes if isinstance(d, np.dtype) and d.kind in "fiu"}
        return plain - self._repeated

    def blocks(self, names: Sequence[str]) -> Iterator[NDArray[Any]]:
        """Plain columns side by side, a few at a time so that the data are never held twice."""
        if self.length >= _TALL:
            yield from (self.series(name).to_numpy()[:, None] for name in names)
            return
        positions, step = [self._positions[name] for name in names], _CELLS // max(self.length, 1)
        for part in (positions[start : start + step] for start in range(0, len(names), step)):
            # A slice first, because taking from a frame that spans every column is slow.
            span = self.frame.iloc[:, min(part) : max(part) + 1]
            yield span.take(np.subtract(part, min(part)), axis=1).to_numpy()

    def row(self, position: int) -> str:
        """A row as a message names it."""
        index = self.frame.index
        if any(index.equals(pd.RangeIndex(first, first + self.length)) for first in (0, 1)):
            return f"row {position + 1:,} (counting from 1)"
        return f"row {position + 1:,} (index {str(index[position])!r})"

    def check_not_spoilt(self, name: str) -> None:
        """Refuse to take a column of numbers for a factor by accident."""
        if (words := self.words(name)) and words.is_spoilt_numbers():
            raise self.spoilt(name)

    def words(self, name: str) -> Factor | None:
        """The column, if it is text that nobody has declared categorical."""
        values = self.values(name)
        declared = isinstance(self.series(name).dtype, pd.CategoricalDtype)
        return values if isinstance(values, Factor) and not declared else None

    def spoilt(self, name: str) -> InputError:
        remedy = f"If its values are categories, write C({quote_name(name)})."
        return InputError(f"{self.why_not_numbers(name)} {remedy}")

    def why_not_numbers(self, name: str) -> str:
        factor = Factor.of(self.series(name))
        position = factor.least_numeric_row()
        value = factor.levels[factor.codes[position]]
        if is_number(value):
            return (
                f"Column {name!r} holds numbers as text or categories, such as {value!r}. "
                "Convert it with pandas.to_numeric."
            )
        return (
            f"Column {name!r} holds {value!r} in {self.row(position)}, which is not a number. "
            "Correct it, or leave the cell empty if it is missing."
        )


def numbers_or_factor(series: "pd.Series[Any]", what: str) -> Floats | Factor:
    """Numbers, with NaN where missing, however pandas holds them; text as a factor."""
    if series.dtype.kind in "fiub":
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    gaps = series.isna().to_numpy()
    kind = pd.api.types.infer_dtype(series[~gaps] if gaps.any() else series)
    if kind in _NUMBERS or gaps.all():
        numbers = np.full(len(series), np.nan)
        numbers[~gaps] = series[~gaps].to_numpy(dtype=np.float64)
        return numbers
    if kind in _DATES:
        raise InputError(
            f"{what} holds dates or times. Convert it to a number, such as days since the start "
            "(for a column d: (d - d.min()).dt.days), or wrap it in C() for one level a date."
        )
    if kind != "complex":
        try:
            return Factor.of(series)
        except TypeError:  # lists and the like cannot be levels
            pass
    raise InputError(f"{what} holds values that are neither real numbers nor text.")


def _is_series(values: object) -> bool:
    return isinstance(values, pd.Series)
