"""The estimators that work from a model, by name."""

from collections.abc import Callable

from bayesavg.marginal import power_posteriors
from bayesavg.marginal.auto import auto
from bayesavg.marginal.estimate import Estimate
from bayesavg.marginal.importance import importance
from bayesavg.marginal.laplace import bic, laplace
from bayesavg.marginal.monte_carlo import monte_carlo
from bayesavg.marginal.nested import nested
from bayesavg.marginal.target import Settings, Target
from bayesavg.marginal.variational import variational

METHODS: dict[str, Callable[[Target, Settings], Estimate]] = {
    "auto": auto,
    "importance": importance,
    "tmcmc": power_posteriors.tmcmc,
    "stepping-stone": power_posteriors.stepping_stone,
    "thermodynamic": power_posteriors.thermodynamic,
    "nested": nested,
    "monte-carlo": monte_carlo,
    "laplace": laplace,
    "variational": variational,
    "bic": bic,
}
