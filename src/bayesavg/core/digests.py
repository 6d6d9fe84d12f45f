"""A hash of data and settings that is the same in every process."""

import dataclasses
import dis
import functools
import hashlib
import inspect
import math
import re
import sys
from collections.abc import Callable, Mapping, Set
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_BAND_BYTES = 2**22
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_INNER = ("__func__", "__self__", "__wrapped__", "func", "fget", "args", "keywords")
"""Where methods, decorators, partials and properties keep what they stand for."""


def digest(thing: object, within: tuple[int, ...] = ()) -> bytes:
    """A user's function counts by its code and the values that it names. A library's, by name."""
    hashed = hashlib.sha256()
    _feed(hashed.update, thing, within)
    return hashed.digest()


def _feed(add: Callable[[Any], None], thing: Any, within: tuple[int, ...]) -> None:
    """`within` identifies the things that hold this one, which it may hold in turn."""
    if isinstance(thing, np.ndarray) and thing.ndim and not thing.dtype.hasobject:
        add(f"array{thing.dtype}{thing.shape}".encode())
        for band in np.array_split(thing, math.ceil(thing.nbytes / _BAND_BYTES) or 1):
            add(band.tobytes())
    elif isinstance(thing, np.generic | str | bytes | int | float | range | None):
        text = repr(thing.item() if isinstance(thing, np.generic) else thing)
        add(f"{len(text)}:{text}".encode(errors="backslashreplace"))
    elif id(thing) in within:
        add(f"^{within.index(id(thing))}".encode())
    else:
        within = (*within, id(thing))
        parts = (
            sorted(digest(x, within) for x in thing) if isinstance(thing, Set) else _parts(thing)
        )
        add(f"({len(parts)}".encode())
        for part in parts:
            _feed(add, part, within)


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, np.ndarray):
        return [thing.tolist()]
    if isinstance(thing, np.random.Generator):
        return [thing.bit_generator.state]
    if isinstance(thing, ModuleType):
        return [thing.__name__]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, FunctionType):
        return _function_parts(thing)
    if isinstance(thing, type):
        return _class_parts(thing)
    return _object_parts(thing)


def _object_parts(thing: Any) -> list[Any]:
    kind = type(thing)
    if not _is_library(kind.__module__):
        return [kind, _state(thing)]
    if dataclasses.is_dataclass(kind):
        return [kind, *(getattr(thing, each.name) for each in dataclasses.fields(kind))]
    if kind.__module__.startswith("pandas") and hasattr(thing, "ndim"):
        return _pandas_parts(thing)
    if hasattr(kind, "__array__"):  # A `repr` would show only its ends.
        return [kind, getattr(thing, "columns", None), np.asarray(thing)]
    if hasattr(thing, "__qualname__") or isinstance(
        thing, functools.partial | property | functools.cached_property
    ):
        return [getattr(thing, name, None) for name in ("__qualname__", *_INNER)]
    text, addresses = _ADDRESS.subn("", repr(thing))
    held = getattr(thing, "__dict__", {}) if addresses else {}
    return [text, {name: each for name, each in held.items() if not name.startswith("_")}]


def _state(thing: Any) -> list[Any]:
    """Attributes and slots, but not what has merely been cached."""
    state: Any = object.__getstate__(thing)
    return [
        (name, each)
        for held in (state if isinstance(state, tuple) else [state])
        for name, each in (held or {}).items()
        if not isinstance(getattr(type(thing), name, None), functools.cached_property)
    ]


def _class_parts(kind: type) -> list[Any]:
    if _is_library(kind.__module__):
        return [kind.__qualname__]
    own = [(name, x) for name, x in vars(kind).items() if name[:2] != "__" or inspect.isfunction(x)]
    return [kind.__qualname__, kind.__bases__, own]


def _function_parts(function: FunctionType) -> list[Any]:
    code, names = function.__code__, function.__globals__
    parts = [function.__qualname__, function.__defaults__, function.__kwdefaults__]
    parts += [_held_by(cell) for cell in function.__closure__ or ()]
    if _is_library(names.get("__name__", "")):
        return parts
    return [*parts, code, *map(names.get, _global_names(code))]


def _held_by(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # Not yet assigned.
        return None


def _global_names(code: CodeType) -> list[str]:
    own = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    inner = (_global_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return sorted(set(own).union(*inner))


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package == "bayesavg" or package in sys.stdlib_module_names or "-packages" in file


def _pandas_parts(table: Any) -> list[Any]:
    import pandas as pd

    if table.ndim == 2:
        return [table.index, *(column.reset_index(drop=True) for _, column in table.items())]
    order = getattr(table.dtype, "categories", None)
    values = table if isinstance(table, pd.Series | pd.Index) else pd.Series(table)
    cells = values if table.dtype == object else pd.util.hash_pandas_object(values)
    return [values.name, str(table.dtype), order, cells.to_numpy()]
