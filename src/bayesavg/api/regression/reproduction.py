"""The Python code that makes a fit again."""

import contextlib
import inspect
from typing import Any

import numpy as np

from bayesavg.api.regression import fitting
from bayesavg.api.regression.call import Call
from bayesavg.core.errors import InputError
from bayesavg.core.version import RELEASE
from bayesavg.io.large import LargeFile
from bayesavg.priors import spelling
from bayesavg.priors.base import Prior


def python_call(call: Call) -> str:
    """Objects that code cannot spell, such as arrays, appear as variables."""
    defaults = inspect.signature(fitting.fit).parameters
    size = "" if isinstance(call.table, LargeFile) else f" of {len(call.table):,} rows"
    rows = f"data,  # your table{size}, with the response"
    given = [f"{call.formula!r},", rows if call.source is None else f"{call.source!r},"]
    for name, value in call.keywords.items():
        text, default = _spelt(name, value), defaults[name].default
        is_default = text == _spelt(name, default) or (default == () and not value)
        if name == "seed" or not is_default:
            given.append(f"{name}={text},{'  # your own' * (text == name)}")
    steps = "".join(
        f".{method}({', '.join(f'{key}={_spelt(key, each)}' for key, each in keywords.items())})"
        for method, keywords in call.narrowings
    )
    lines = "".join(f"    {each}\n" for each in given)
    return f"import bayesavg as ba  # version {RELEASE}\n\nfit = ba.fit(\n{lines}){steps}"


def _spelt(name: str, value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Prior):
        read = spelling.model_prior if name == "model_prior" else spelling.coefficient_prior
        with contextlib.suppress(InputError):
            if type(again := read(str(value))) is type(value) and str(again) == str(value):
                return repr(str(value))
    elif isinstance(value, list) and name not in ("weights", "offset", "trials"):
        return f"[{', '.join(_spelt(name, each) for each in value)}]"
    elif isinstance(value, str | int | float | None):
        return 'float("inf")' if value == np.inf else repr(value)
    return name
