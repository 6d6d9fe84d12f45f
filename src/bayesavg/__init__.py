"""Bayesian model averaging and model comparison: exact, fast, and honest about its error."""

import importlib
from typing import TYPE_CHECKING, Any

from bayesavg.core.errors import InputError, Notice, ReliabilityWarning

if TYPE_CHECKING:
    from bayesavg import priors
    from bayesavg.api.data import dataset, read
    from bayesavg.api.fit import Fit
    from bayesavg.api.fitting import fit
    from bayesavg.api.tables import Hypothesis, Search

__version__ = "0.1.0"

__all__ = [
    "Fit",
    "Hypothesis",
    "InputError",
    "Notice",
    "ReliabilityWarning",
    "Search",
    "dataset",
    "fit",
    "priors",
    "read",
]

# Imported on first use, so that `bayesavg --help` need not wait for pandas and Numba.
_HOMES = {
    "Fit": "api.fit",
    "Hypothesis": "api.tables",
    "Search": "api.tables",
    "dataset": "api.data",
    "fit": "api.fitting",
    "read": "api.data",
}
_MODULES = {
    "priors": "priors",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return importlib.import_module(f"bayesavg.{_MODULES[name]}")
        if name in _HOMES:
            return getattr(importlib.import_module(f"bayesavg.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'bayesavg' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
