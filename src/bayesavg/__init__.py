"""Bayesian model averaging and model comparison: exact, fast, and honest about its error."""

import importlib
from typing import TYPE_CHECKING, Any

from bayesavg.core import address_space as _address_space
from bayesavg.core.errors import InputError, Notice, ReliabilityWarning
from bayesavg.core.version import RELEASE

if TYPE_CHECKING:
    from bayesavg import priors
    from bayesavg.api.compare import compare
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
    from bayesavg.api.evidence.from_model import evidence
    from bayesavg.api.evidence.nested_models import savage_dickey
    from bayesavg.api.evidence.result import Evidence
    from bayesavg.api.export import export
    from bayesavg.api.jumps.mixture import mixture
    from bayesavg.api.jumps.mixture_result import MixtureFit
    from bayesavg.api.jumps.models import product_space, reversible_jump
    from bayesavg.api.jumps.models_result import SampledComparison
    from bayesavg.api.networks.fitting import network
    from bayesavg.api.networks.result import Network
    from bayesavg.api.predictive.check import check
    from bayesavg.api.predictive.check_result import Check
    from bayesavg.api.predictive.comparison import PredictiveComparison
    from bayesavg.api.predictive.criteria import aic, aicc, bic, dic, waic
    from bayesavg.api.predictive.divergence import Divergence, divergence
    from bayesavg.api.predictive.loo import loo
    from bayesavg.api.predictive.score import LooScore, Score
    from bayesavg.api.predictive.stack import stack
    from bayesavg.api.predictive.validation import Validation, cross_validate, holdout
    from bayesavg.api.regression.fit import Fit
    from bayesavg.api.regression.fitting import fit
    from bayesavg.api.regression.sensitivity import Sensitivity
    from bayesavg.api.regression.tables import Hypothesis, Search
    from bayesavg.api.saving import load
    from bayesavg.io.draws import read_draws
    from bayesavg.jumps.mixtures.prior import MixturePrior
    from bayesavg.jumps.models.jump import Jump
    from bayesavg.marginal.model import Model

__version__ = RELEASE

_address_space.spare_address_space()  # Only under a tight `ulimit -v`, and before BLAS loads.

__all__ = [
    "BayesFactor",
    "Check",
    "Distribution",
    "Divergence",
    "DynamicFit",
    "Ensemble",
    "Evidence",
    "EvidenceComparison",
    "Fit",
    "Hypothesis",
    "InputError",
    "Jump",
    "LooScore",
    "MixtureFit",
    "MixturePrior",
    "Model",
    "Network",
    "Notice",
    "PredictiveComparison",
    "ReliabilityWarning",
    "RollingEnsemble",
    "SampledComparison",
    "Score",
    "Search",
    "Sensitivity",
    "Validation",
    "Verification",
    "aic",
    "aicc",
    "bic",
    "check",
    "compare",
    "conjugate",
    "cross_validate",
    "dataset",
    "dic",
    "divergence",
    "dynamic",
    "ensemble",
    "evidence",
    "evidence_from_draws",
    "export",
    "fit",
    "holdout",
    "load",
    "loo",
    "mixture",
    "network",
    "priors",
    "product_space",
    "read",
    "read_draws",
    "reversible_jump",
    "savage_dickey",
    "stack",
    "waic",
]

# Imported on first use, so that `bayesavg --help` need not wait for pandas and Numba.
_HOMES = {
    "BayesFactor": "api.evidence.bayes_factor",
    "Check": "api.predictive.check_result",
    "Distribution": "api.distribution",
    "Divergence": "api.predictive.divergence",
    "DynamicFit": "api.dynamic.result",
    "Ensemble": "api.ensemble.single",
    "Evidence": "api.evidence.result",
    "EvidenceComparison": "api.evidence.comparison",
    "Fit": "api.regression.fit",
    "Hypothesis": "api.regression.tables",
    "Jump": "jumps.models.jump",
    "LooScore": "api.predictive.score",
    "MixtureFit": "api.jumps.mixture_result",
    "MixturePrior": "jumps.mixtures.prior",
    "Model": "marginal.model",
    "Network": "api.networks.result",
    "PredictiveComparison": "api.predictive.comparison",
    "RollingEnsemble": "api.ensemble.rolling",
    "SampledComparison": "api.jumps.models_result",
    "Score": "api.predictive.score",
    "Search": "api.regression.tables",
    "Sensitivity": "api.regression.sensitivity",
    "Validation": "api.predictive.validation",
    "Verification": "api.ensemble.verification",
    "aic": "api.predictive.criteria",
    "aicc": "api.predictive.criteria",
    "bic": "api.predictive.criteria",
    "check": "api.predictive.check",
    "compare": "api.compare",
    "cross_validate": "api.predictive.validation",
    "dataset": "api.data",
    "dic": "api.predictive.criteria",
    "divergence": "api.predictive.divergence",
    "dynamic": "api.dynamic.entry",
    "ensemble": "api.ensemble.fitting",
    "evidence": "api.evidence.from_model",
    "evidence_from_draws": "api.evidence.from_draws",
    "export": "api.export",
    "fit": "api.regression.fitting",
    "holdout": "api.predictive.validation",
    "load": "api.saving",
    "loo": "api.predictive.loo",
    "mixture": "api.jumps.mixture",
    "network": "api.networks.fitting",
    "product_space": "api.jumps.models",
    "read": "api.data",
    "read_draws": "io.draws",
    "reversible_jump": "api.jumps.models",
    "savage_dickey": "api.evidence.nested_models",
    "stack": "api.predictive.stack",
    "waic": "api.predictive.criteria",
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
