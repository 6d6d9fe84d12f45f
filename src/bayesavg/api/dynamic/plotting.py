"""The figures of a dynamic average."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesavg.api import arguments
from bayesavg.api.arguments import Names
from bayesavg.api.distribution import Distribution
from bayesavg.api.dynamic.result import DynamicFit
from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError
from bayesavg.plots import forecasts, paths, style
from bayesavg.regression.formula.encoder import find_term

_MOST_LINES = 8
_LONGEST_KEY = 24


@dataclass(frozen=True)
class DynamicPlots:
    """The figures of a `DynamicFit`. Each returns its axes."""

    fit: DynamicFit

    def forecasts(self, levels: Any = (0.5, 0.8, 0.95), ax: Axes | None = None) -> Axes:
        """The forecasts' median and central intervals, with the response."""
        return self._distribution().plot.fan(self.fit._study.design.y, levels, ax)

    def pit(self, bins: int = 10, ax: Axes | None = None) -> Axes:
        """Where the responses fell in their forecasts: flat when these are calibrated."""
        return self._distribution().plot.pit(self.fit._study.design.y, bins, ax)

    def inclusion(self, terms: Names = (), ax: Axes | None = None) -> Axes:
        """Inclusion probabilities over time: by default, of the eight highest that can vary."""
        study, table = self.fit._study, self.fit._dated(self.fit.inclusion)
        chosen = [find_term(study.design.terms, name) for name in arguments.names("terms", terms)]
        if not chosen:
            free = np.flatnonzero(study.average.problem.models.prior_inclusion < 1)
            chosen = sorted(free[np.argsort(-table.mean().to_numpy()[free])[:_MOST_LINES]])
        if not chosen:
            raise InputError("Every term is in every model, so there is nothing to draw.")
        label = "Inclusion probability"
        return forecasts.weights(table.iloc[:, chosen], stacked=False, ylabel=label, ax=ax)

    def coefficient(self, name: str, ax: Axes | None = None) -> Axes:
        """One coefficient's mean over time, with two sds on each side."""
        name = one_of("coefficient", name, self.fit._study.design.columns)
        mean, sd = (
            self.fit._dated(t[name]) for t in (self.fit.coefficients, self.fit.coefficient_sd)
        )
        return paths.path(mean, sd, ylabel=f"Coefficient of {style.literal(name)}", ax=ax)

    def size(self, ax: Axes | None = None) -> Axes:
        """The expected number of terms over time."""
        return paths.path(self.fit._dated(self.fit.size), ylabel="Expected number of terms", ax=ax)

    def weights(self, count: int = 7, ax: Axes | None = None) -> Axes:
        """The probabilities over time of the models that end up most probable.

        If their terms would crowd the key, it gives their ranks in `models()`.
        """
        table = self.fit._dated(self.fit.weights(count))
        if max(map(len, table.columns)) > _LONGEST_KEY:
            table.columns = [f"Model {rank}" for rank in range(1, table.shape[1] + 1)]
        return forecasts.weights(table, stacked=False, ylabel="Probability", ax=ax)

    def forgetting(self, ax: Axes | None = None) -> Axes:
        """The probabilities over time of the forgetting factors in a grid."""
        table = self.fit._dated(self.fit.forgetting)
        table.columns = [
            f"λ = {one:g}, \N{GREEK SMALL LETTER ALPHA} = {two:g}" for one, two in table
        ]
        return forecasts.weights(table, ylabel="Probability", ax=ax)

    def backtest(self, benchmark: Any = None, ax: Axes | None = None) -> Axes:
        """The running sum of the log score, less a benchmark's. It rises while averaging wins."""
        rival = self.fit._rival(benchmark).average.forecasts.log_density
        gain = (self.fit._dated(self.fit.forecasts["log_density"]) - rival).cumsum()
        return paths.path(gain, ylabel="Cumulative gain in log score", ax=ax)

    def _distribution(self) -> Distribution:
        history = self.fit._study.history
        return replace(self.fit.distribution(history.order), index=history.axis)
