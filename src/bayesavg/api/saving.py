"""`ba.load`, for every kind of result that can be saved."""

import functools
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from bayesavg.io import archive
from bayesavg.io.output import FilePath

# Each module has `RECORDS`, and `restore(content, functions)`.
_KINDS = {
    "regression": "bayesavg.api.regression.saved",
    "dynamic": "bayesavg.api.dynamic.saved",
    "ensemble": "bayesavg.api.ensemble.saved",
}


def load(path: FilePath, functions: Mapping[str, Callable[..., Any]] | None = None) -> Any:
    """Open a result that `save` wrote. No code in the file is run.

    A file cannot hold your own `functions`, so pass again any that its formula calls.
    """

    def restorer(home: str) -> archive.Restorer[Any]:
        module = pkgutil.resolve_name(home)
        return module.RECORDS, functools.partial(module.restore, functions=functions)

    return archive.load(path, {kind: functools.partial(restorer, _KINDS[kind]) for kind in _KINDS})
