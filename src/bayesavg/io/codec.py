"""Values to and from JSON, with their arrays kept apart."""

import dataclasses
import datetime
import decimal
import fractions
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.errors import InputError, Notice

Records = Mapping[str, type]
"""Dataclasses and named tuples, by the name that files know them by."""

# Subclasses come before their bases.
_WRITTEN_AS_TEXT: dict[str, tuple[type, Callable[[str], object]]] = {
    "float": (float, float),
    "decimal": (decimal.Decimal, decimal.Decimal),
    "fraction": (fractions.Fraction, fractions.Fraction),
    "timestamp": (pd.Timestamp, pd.Timestamp),
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "timedelta": (pd.Timedelta, pd.Timedelta),
}


class Encoder:
    """`folder` will hold the file. A path reveals no folders but those below it."""

    def __init__(self, records: Records, folder: Path | None = None) -> None:
        self._names, self._folder = {kind: name for name, kind in records.items()}, folder
        self.arrays: list[Any] = []

    def encode(self, value: Any) -> Any:
        if (name := self._names.get(type(value))) is not None:
            fields = {field: self.encode(getattr(value, field)) for field in _fields(value)}
            return {"record": [name, fields]}
        if isinstance(value, Notice):
            return {"notice": [str(value), value.kind, bool(value.doubtful)]}
        if isinstance(value, Path) and self._folder:
            return {"path": _below(self._folder, value) or value.name}
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if isinstance(value, str | int | None) or (
            isinstance(value, float) and math.isfinite(value)
        ):
            return value
        if isinstance(value, list):
            return [self.encode(each) for each in value]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        for tag, (kind, _) in _WRITTEN_AS_TEXT.items():
            if isinstance(value, kind):
                return {tag: str(value)}
        tag, parts = _take_apart(value)
        return {tag: self.encode(parts)}


class Decoder:
    def __init__(
        self, records: Records, array: Callable[[int], Any], folder: Path | None = None
    ) -> None:
        self._records, self._array, self._folder = records, array, folder

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(each) for each in value]
        if not isinstance(value, dict):
            return value
        [(tag, content)] = value.items()
        if tag == "record":
            name, fields = content
            return self._records[name](**{key: self.decode(each) for key, each in fields.items()})
        if tag == "array":
            return self._array(content)
        if tag == "path" and self._folder:
            if not _below(self._folder, self._folder / content):
                raise ValueError("it names a file outside its own folder")
            return self._folder / content
        if tag in _WRITTEN_AS_TEXT:
            return _WRITTEN_AS_TEXT[tag][1](content)
        return _BUILDERS[tag](*self.decode(content))


def _below(folder: Path, path: Path) -> str | None:
    """The way down from `folder` to `path`, if there is one."""
    folder, path = (Path(os.path.abspath(each)) for each in (folder, path))
    return path.relative_to(folder).as_posix() if folder in path.parents else None


def _fields(record: Any) -> list[str]:
    if isinstance(record, tuple):
        return list(record._fields)  # type: ignore[attr-defined]
    return [field.name for field in dataclasses.fields(record) if field.init]


def _take_apart(value: Any) -> tuple[str, list[Any]]:
    """A tag of `_BUILDERS`, and the arguments for it."""
    match value:
        case tuple() if type(value) is tuple:
            return "tuple", list(value)
        case Mapping():
            return "dict", [[key, each] for key, each in value.items()]
        case pd.DataFrame():
            return "frame", [value.index, value.columns, *_runs(value)]
        case pd.Series():
            return "series", [_values(value), value.index, value.name]
        case pd.RangeIndex():
            return "range", [value.start, value.stop, value.step, value.name]
        case pd.MultiIndex():
            return "levels", [value.get_level_values(level) for level in range(value.nlevels)]
        case pd.Index():
            return "index", [_values(value), value.name]
        case pd.Categorical():
            return "categorical", [value.codes, value.categories, bool(value.ordered)]
        case pd.arrays.IntervalArray():
            return "intervals", [value.left, value.right, value.closed]
        case pd.arrays.PeriodArray():
            return "periods", [value.view("i8"), str(value.dtype)]
        case pd.arrays.DatetimeArray():
            return "zoned", [value.tz_convert(None).to_numpy(), _zone_name(value.tz)]
        case np.ndarray() | pd.api.extensions.ExtensionArray():
            codes, found = pd.factorize(value)  # type: ignore[arg-type]
            dtype = str(value.dtype).replace("[pyarrow]", "")
            kept = dtype if dtype in _NULLABLE else "object"
            return "coded", [codes, [_plain(each) for each in found.tolist()], kept]
    raise InputError(f"A {type(value).__name__} cannot be saved.")


_NULLABLE = {"str", "string", "boolean", "Float32", "Float64"} | {
    f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)
}


def _plain(value: object) -> object:
    """Any other object in a column is a factor's level, which is known by its text."""
    kinds = (str, int, tuple, np.number, np.bool_, *(k for k, _ in _WRITTEN_AS_TEXT.values()))
    return value if isinstance(value, kinds) else str(value)


def _zone_name(zone: Any) -> str:
    """One that loading will understand. Failing that, the same instants are kept in UTC."""
    name = re.sub(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", r"\1", str(zone))  # dateutil's
    try:
        pd.DatetimeTZDtype(tz=name)
    except LookupError, ValueError, TypeError:
        return "UTC"
    return name


def _values(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _runs(frame: pd.DataFrame) -> list[Any]:
    """Neighbouring columns of one NumPy type as a matrix, so that wide frames stay quick."""
    dtypes = frame.dtypes.tolist()
    starts = [
        j
        for j, dtype in enumerate(dtypes)
        if not (j and isinstance(dtype, np.dtype) and dtype.kind != "O" and dtypes[j - 1] == dtype)
    ]
    return [
        frame.iloc[:, start:stop].to_numpy() if stop > start + 1 else _values(frame.iloc[:, start])
        for start, stop in zip(starts, [*starts[1:], len(dtypes)], strict=False)
    ]


def _frame(index: "pd.Index[Any]", columns: "pd.Index[Any]", *runs: Any) -> pd.DataFrame:
    parts = [pd.DataFrame(run, dtype=run.dtype, copy=False) for run in runs]
    joined = pd.concat(parts, axis=1) if parts else pd.DataFrame(index=range(len(index)))
    return joined.set_axis(index).set_axis(columns, axis=1)


def _coded(codes: Any, found: list[Any], dtype: str) -> Any:
    values = np.fromiter([*found, None], dtype=object)[codes]
    return pd.array(values, dtype) if dtype in _NULLABLE else values


_BUILDERS: dict[str, Callable[..., Any]] = {
    "notice": Notice,
    "tuple": lambda *items: items,
    "dict": lambda *pairs: dict(pairs),
    "frame": _frame,
    "series": lambda values, index, name: pd.Series(values, index, values.dtype, name),
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "levels": lambda *levels: pd.MultiIndex.from_arrays(levels),
    "index": lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    "categorical": pd.Categorical.from_codes,
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "periods": lambda ordinals, dtype: pd.arrays.PeriodArray(ordinals, dtype),
    "zoned": lambda utc, zone: pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).array,
    "coded": _coded,
}
