"""A hash of data and settings that is the same in every process."""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Mapping, Set
from typing import Any

import numpy as np

_BAND_BYTES = 2**22


def digest(thing: object) -> bytes:
    """Functions count by name alone. Other unknown objects count by their `repr`."""
    hashed = hashlib.sha256()
    _feed(hashed.update, thing)
    return hashed.digest()


def _feed(add: Callable[[Any], None], thing: Any) -> None:
    if isinstance(thing, np.ndarray) and thing.ndim and not thing.dtype.hasobject:
        add(f"array{thing.dtype}{thing.shape}".encode())
        for band in np.array_split(thing, math.ceil(thing.nbytes / _BAND_BYTES) or 1):
            add(band.tobytes())
    elif (parts := _parts(thing)) is not None:
        add(f"({len(parts)}".encode())
        for part in parts:
            _feed(add, part)
    else:
        text = repr(thing.item() if isinstance(thing, np.generic) else thing)
        add(f"{len(text)}:{text}".encode(errors="backslashreplace"))


def _parts(thing: Any) -> list[Any] | None:
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, Set):
        return sorted(map(digest, thing))
    if isinstance(thing, np.ndarray):
        return [thing.tolist()]
    if isinstance(thing, np.random.Generator):
        return [thing.bit_generator.state]
    if hasattr(thing, "__qualname__"):
        return [thing.__qualname__]
    if dataclasses.is_dataclass(thing):
        compared = (each.name for each in dataclasses.fields(thing) if each.compare)
        return [type(thing).__name__, *(getattr(thing, name) for name in compared)]
    if type(thing).__module__.startswith("pandas") and hasattr(thing, "ndim"):
        return _pandas_parts(thing)
    return None


def _pandas_parts(table: Any) -> list[Any]:
    import pandas as pd

    if table.ndim == 2:
        return [table.index, *(column.reset_index(drop=True) for _, column in table.items())]
    order = getattr(table.dtype, "categories", None)
    values = table if isinstance(table, pd.Series | pd.Index) else pd.Series(table)
    return [values.name, str(table.dtype), order, pd.util.hash_pandas_object(values).to_numpy()]
