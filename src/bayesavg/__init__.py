"""Bayesian model averaging and model comparison: exact, fast, and honest about its error."""

import importlib
from typing import TYPE_CHECKING, Any

from bayesavg.core.errors import InputError, Notice, ReliabilityWarning

if TYPE_CHECKING:
    from bayesavg import priors
    from bayesavg.api.data import dataset, read
    from bayesavg.api.distribution import Distribution
    from bayesavg.api.evidence.result import Evidence
    from bayesavg.api.export import export
    from bayesavg.api.fit import Fit
    from bayesavg.api.fitting import fit
    from bayesavg.api.saving import load
    from bayesavg.api.sensitivity import Sensitivity
    from bayesavg.api.tables import Hypothesis, Search
    from bayesavg.marginal.model import Model

__version__ = "0.1.0"

__all__ = [
    "Distribution",
    "Evidence",
    "Fit",
    "Hypothesis",
    "InputError",
    "Model",
    "Notice",
    "ReliabilityWarning",
    "Search",
    "Sensitivity",
    "dataset",
    "export",
    "fit",
    "load",
    "priors",
    "read",
]

# Imported on first use, so that `bayesavg --help` need not wait for pandas and Numba.
_HOMES = {
    "Distribution": "api.distribution",
    "Evidence": "api.evidence.result",
    "Fit": "api.fit",
    "Hypothesis": "api.tables",
    "Model": "marginal.model",
    "Search": "api.tables",
    "Sensitivity": "api.sensitivity",
    "dataset": "api.data",
    "export": "api.export",
    "fit": "api.fitting",
    "load": "api.saving",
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
