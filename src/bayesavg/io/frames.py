"""Whatever the user passes as data, as a pandas frame. The original is never changed."""

import os
import sys
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.errors import InputError, quoted
from bayesavg.io.datasets import DATASETS, dataset
from bayesavg.io.formats import Options, read_table, reading
from bayesavg.io.parquet import ParquetReader, parts_in


def as_frame(
    data: object,
    wanted: Set[str] = frozenset(),
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """A frame from a pandas or polars frame, a mapping, a path, "-" or a data set's name.

    `wanted` holds column names that the user has mentioned, which help to find a file's header.
    """
    if isinstance(data, str | os.PathLike):
        return _read(data, wanted, Options.of(sep, decimal, encoding, sheet))
    frame = _from_mapping(data) if isinstance(data, Mapping) else _from_frame(data)
    if frame is None:
        raise InputError(
            "The data must be a pandas or polars data frame, a dictionary of columns, a file's "
            f"path or one of {quoted(DATASETS)}; got {type(data).__name__}."
        )
    labels = frame.columns.tolist()
    if all(isinstance(label, str) for label in labels):
        return frame
    return frame.set_axis([str(label) for label in labels], axis=1)


def frame_from_arrays(x: Any, y: Any = None) -> tuple[pd.DataFrame, str]:
    """Predictors and a response as one frame, and the response's name in it.

    Unnamed predictors become x1, x2, ... Without `y`, the frame holds the predictors alone.
    """
    if isinstance(x, pd.Series):
        frame = x.to_frame("x1" if x.name is None else str(x.name))
    else:
        named = x if isinstance(x, Mapping) else _from_frame(x)
        frame = _from_matrix(x) if named is None else as_frame(named)
    response = None if y is None else _as_response(y)
    name = "y" if response is None or response.name in (None, "") else str(response.name)
    if response is not None and name in frame and _same_values(frame[name], response):
        raise InputError(f"X contains the response {name!r}. Drop that column from X.")
    while name in frame.columns or name in frame.index.names:
        name += "_"
    if response is None:
        return frame, name
    if len(response) != len(frame):
        raise InputError(f"X has {len(frame):,} rows, but y has {len(response):,} values.")
    if isinstance(y, pd.Series | pd.DataFrame):
        if not isinstance(x, pd.Series | pd.DataFrame):
            frame = frame.set_axis(y.index)
        elif not x.index.equals(y.index):
            raise InputError(
                "X and y have different indexes. Align them with y.loc[X.index], "
                "or pass y.to_numpy() to match rows by position."
            )
    return pd.concat([frame, response.set_axis(frame.index).rename(name)], axis=1), name


def _read(source: str | os.PathLike[str], wanted: Set[str], options: Options) -> pd.DataFrame:
    if source == "-":
        return read_table(sys.stdin.buffer, "standard input", wanted, options)
    path = os.path.expanduser(source)
    if isinstance(source, str) and source in DATASETS and not os.path.isfile(path):
        return dataset(source)
    try:
        if os.path.isdir(path) and (parts := parts_in(path)):
            with reading(path):
                return ParquetReader(parts).whole()
        with open(path, "rb", buffering=0) as stream:
            return read_table(stream, path, wanted, options)
    except FileNotFoundError:
        raise InputError(
            f"There is no file {path!r}. The bundled data sets are {quoted(DATASETS)}."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path!r}: {error.strerror or error}.") from None


def _from_frame(data: Any) -> pd.DataFrame | None:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, np.ndarray):
        return pd.DataFrame(data) if data.dtype.names else None
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None
    # Column by column, because to_pandas() would need pyarrow.
    return pd.DataFrame({c.name: _from_column(c) for c in frame.iter_columns()}, copy=False)


def _from_column(column: Any) -> Any:
    import narwhals as nw

    if isinstance(column.dtype, nw.Enum):
        return pd.Categorical(column.to_list(), categories=column.dtype.categories)
    if column.dtype == nw.Categorical:
        return pd.Categorical(column.to_list())
    values = column.to_numpy()
    return values if values.ndim == 1 else pd.Series(column.to_list(), dtype=object)


def _from_mapping(columns: Mapping[Any, Any]) -> pd.DataFrame:
    if all(pd.api.types.is_scalar(value) for value in columns.values()):
        return pd.DataFrame({name: [value] for name, value in columns.items()})
    try:
        return pd.DataFrame(dict(columns))
    except (ValueError, TypeError) as error:
        sizes = {len(v): name for name, v in columns.items() if pd.api.types.is_list_like(v)}
        detail = ", ".join(f"{str(name)!r} has {size:,}" for size, name in sizes.items())
        problem = f"their lengths differ ({detail})" if len(sizes) > 1 else str(error).rstrip(".")
        raise InputError(f"The columns do not make a table: {problem}.") from None


def _from_matrix(x: Any) -> pd.DataFrame:
    matrix = _as_array(x, "X")
    if matrix.ndim not in (1, 2):
        raise InputError(
            f"X must be a data frame or a dense array of 1 or 2 dimensions; got "
            f"{type(x).__name__} of shape {getattr(x, 'shape', matrix.shape)}."
        )
    frame = pd.DataFrame(matrix, copy=False)
    return frame.set_axis([f"x{number + 1}" for number in range(frame.shape[1])], axis=1)


def _as_response(y: Any) -> "pd.Series[Any]":
    if isinstance(y, pd.Series):
        return y
    if (frame := _from_frame(y)) is not None and frame.shape[1] == 1:
        return frame.iloc[:, 0]
    values = _as_array(y, "y")
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        raise InputError(f"y must hold one value for each row; it has shape {values.shape}.")
    return pd.Series(values.reshape(-1), name=getattr(y, "name", None))


def _as_array(values: Any, what: str) -> Any:
    try:
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {what} differ in length.") from None
    # Given rows that mix numbers and text, NumPy makes text of them all.
    return np.array(values, dtype=object) if array.dtype.kind == "U" else array


def _same_values(first: Any, second: Any) -> bool:
    return bool(first.reset_index(drop=True).equals(second.reset_index(drop=True)))
