"""Reads the columns of numbers that a mixture describes."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Floats, r_factor
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.io.frames import as_frame, frame_from_arrays
from bayesavg.regression.formula.factors import Factor, is_number
from bayesavg.regression.formula.table import Table

MOST_ROWS, MOST_COLUMNS = 1_000_000, 20


def read(data: Any, columns: list[str], **file_options: Any) -> pd.DataFrame:
    """A frame from anything that `as_frame` takes, or from an array or a list."""
    if not isinstance(data, str | os.PathLike):
        if not isinstance(data, Mapping) and not hasattr(data, "columns") and np.isscalar(data):
            raise InputError(f"The data must hold several numbers; got {data!r}.")
        return frame_from_arrays(data)[0]
    frame = as_frame(data, set(columns), **file_options)
    if not columns and len(frame.columns) and all(map(is_number, frame.columns)):
        raise InputError(
            f"The file's first line holds numbers ({quoted(frame.columns, 3)}) where the columns' "
            "names belong. Add a line of names, or, if these are names, list the columns to use."
        )
    return frame


def numbers(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """These columns as floats, with NaN where missing."""
    table = Table(frame)
    for name in columns:
        if isinstance(values := table.values(name), Factor):
            raise InputError(table.why_not_numbers(name))
        if np.isinf(values).any():
            where = table.row(int(np.isinf(values).argmax()))
            raise InputError(f"Column {name!r} is infinite in {where}. Correct or drop that row.")
    return pd.DataFrame({name: table.values(name) for name in columns}, frame.index)


def usable(frame: pd.DataFrame, columns: list[str]) -> tuple[pd.DataFrame, list[Notice]]:
    """The complete rows of the named columns, or of all that hold measurements."""
    notices = []
    if not columns:
        columns = _measured(Table(frame))
        if others := [name for name in frame.columns if name not in columns]:
            text = f"Left out {quoted(others)}: text, dates, row numbers and empty columns."
            notices.append(Notice(text, "columns-ignored"))
    if len(columns) > MOST_COLUMNS or len(frame) > MOST_ROWS:
        raise InputError(
            f"A mixture takes at most {MOST_ROWS:,} rows and {MOST_COLUMNS} columns; got "
            f"{len(frame):,} and {len(columns):,}. Choose some columns, or a random sample of rows."
        )
    complete = numbers(frame, columns).dropna()
    if dropped := len(frame) - len(complete):
        text = f"Dropped {dropped:,} of {len(frame):,} rows for missing values."
        notices.append(Notice(text, "rows-dropped"))
    _check_spread(complete)
    return complete, notices


def _measured(table: Table) -> list[str]:
    found = []
    for name in table.names:
        if table.series(name).dtype.kind in "mM":
            continue
        values = table.values(name)
        if isinstance(values, Factor):
            if values.is_spoilt_numbers():
                raise InputError(table.why_not_numbers(name))
        elif not np.isnan(values).all():
            found.append(name)
    if not found:
        raise InputError("The data hold no numbers. A mixture needs a column of measurements.")
    counters = (np.arange(table.length), np.arange(table.length) + 1)
    kept = [n for n in found if not any(np.array_equal(table.series(n), c) for c in counters)]
    return kept or found


def _check_spread(frame: pd.DataFrame) -> None:
    rows, columns = frame.shape
    if rows <= columns:
        raise InputError(
            f"A mixture of {columns} column(s) needs at least {columns + 1} complete rows; "
            f"got {rows}. Each row is one observation."
        )
    values = frame.to_numpy()
    low, high = values.min(axis=0), values.max(axis=0)
    for name, column, least, most in zip(frame.columns, values.T, low, high, strict=True):
        if max(-least, most) > 1e150:
            raise InputError(f"Column {name!r} holds values beyond 1e150. Rescale it.")
        if most - least <= 64 * np.spacing(max(-least, most)):
            raise InputError(f"Column {name!r} is constant, so it has no spread. Leave it out.")
        if rows > 2 and ((column == least) | (column == most)).all():
            raise InputError(
                f"Column {name!r} takes only two values, which normal components cannot describe. "
                "Leave it out, or fit each of its two groups apart."
            )
        _check_extremes(name, column, 1e-10 if columns == 1 else 1e-5)
    centred = (values - values.mean(axis=0)) / (high - low)
    left = np.abs(r_factor(centred).diagonal()) / np.linalg.norm(centred, axis=0)
    if left.min() < 1e-6:
        name = frame.columns[(left < 1e-6).argmax()]
        raise InputError(f"Column {name!r} is a linear function of those before it. Leave it out.")


def _check_extremes(name: str, values: Floats, least_share: float) -> None:
    """Components are held in units of the range, where very narrow ones would lose their digits."""
    distinct = np.unique(values)
    gaps = np.diff(distinct)
    gaps = gaps[gaps > 8 * np.spacing(np.abs(distinct[1:]))]
    if len(gaps) and len(gaps) * np.quantile(gaps, 0.5, method="higher") < least_share * np.ptp(
        distinct
    ):
        raise InputError(
            f"Column {name!r} runs from {distinct[0]:g} to {distinct[-1]:g}, but its values fill "
            f"less than {least_share:g} of that range. Drop any extreme that is a "
            "code for a missing value. Otherwise take logarithms, or fit distant groups apart."
        )
