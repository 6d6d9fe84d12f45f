"""Bayesian model averaging and model comparison: exact, fast, and honest about its error."""

import importlib
from typing import TYPE_CHECKING, Any

from bayesavg.core.errors import InputError, Notice, ReliabilityWarning
from bayesavg.core.version import VERSION

if TYPE_CHECKING:
    from bayesavg import priors
    from bayesavg.api.data import dataset, read
    from bayesavg.api.distribution import Distribution
    from bayesavg.api.dynamic.entry import dynamic
    from bayesavg.api.dynamic.result import DynamicFit
    from bayesavg.api.ensemble.fitting import ensemble
    from bayesavg.api.ensemble.rolling import RollingEnsemble
    from bayesavg.api.ensemble.single import Ensemble
    from bayesavg.api.ensemble.verification import Verification
    from bayesavg.api.evidence import conjugate
    from bayesavg.api.evidence.bayes_factor import BayesFactor
    from bayesavg.api.evidence.comparison import EvidenceComparison
    from bayesavg.api.evidence.from_draws import evidence_from_draws
    from bayesavg.api.evidence.nested_models import savage_dickey
    from bayesavg.api.evidence.result import Evidence
    from bayesavg.api.export import export
    from bayesavg.api.fit import Fit
    from bayesavg.api.fitting import fit
    from bayesavg.api.jumps.mixture import mixture
    from bayesavg.api.jumps.mixture_result import Mixture
    from bayesavg.api.networks.fitting import network
    from bayesavg.api.networks.result import Network
    from bayesavg.api.saving import load
    from bayesavg.api.sensitivity import Sensitivity
    from bayesavg.api.tables import Hypothesis, Search
    from bayesavg.jumps.mixtures.prior import MixturePrior
    from bayesavg.marginal.model import Model

__version__ = VERSION

__all__ = [
    "BayesFactor",
    "Distribution",
    "DynamicFit",
    "Ensemble",
    "Evidence",
    "EvidenceComparison",
    "Fit",
    "Hypothesis",
    "InputError",
    "Mixture",
    "MixturePrior",
    "Model",
    "Network",
    "Notice",
    "ReliabilityWarning",
    "RollingEnsemble",
    "Search",
    "Sensitivity",
    "Verification",
    "conjugate",
    "dataset",
    "dynamic",
    "ensemble",
    "evidence_from_draws",
    "export",
    "fit",
    "load",
    "mixture",
    "network",
    "priors",
    "read",
    "savage_dickey",
]

# Imported on first use, so that `bayesavg --help` need not wait for pandas and Numba.
_HOMES = {
    "BayesFactor": "api.evidence.bayes_factor",
    "Distribution": "api.distribution",
    "DynamicFit": "api.dynamic.result",
    "Ensemble": "api.ensemble.single",
    "Evidence": "api.evidence.result",
    "EvidenceComparison": "api.evidence.comparison",
    "Fit": "api.fit",
    "Hypothesis": "api.tables",
    "Mixture": "api.jumps.mixture_result",
    "MixturePrior": "jumps.mixtures.prior",
    "Model": "marginal.model",
    "Network": "api.networks.result",
    "RollingEnsemble": "api.ensemble.rolling",
    "Search": "api.tables",
    "Sensitivity": "api.sensitivity",
    "Verification": "api.ensemble.verification",
    "dataset": "api.data",
    "dynamic": "api.dynamic.entry",
    "ensemble": "api.ensemble.fitting",
    "evidence_from_draws": "api.evidence.from_draws",
    "export": "api.export",
    "fit": "api.fitting",
    "load": "api.saving",
    "mixture": "api.jumps.mixture",
    "network": "api.networks.fitting",
    "read": "api.data",
    "savage_dickey": "api.evidence.nested_models",
}
_MODULES = {
    "conjugate": "api.evidence.conjugate",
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
