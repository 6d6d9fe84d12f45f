"""The result of `ba.reversible_jump` and of `ba.product_space`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesavg.api.evidence.averaging import Averaged, Pool
from bayesavg.api.evidence.bayes_factor import BayesFactor, error_text, factor_text
from bayesavg.api.evidence.result import Evidence
from bayesavg.api.weighting import ComparisonPlots
from bayesavg.core.arrays import Floats
from bayesavg.core.errors import Notice, unknown_name
from bayesavg.core.weights import normalise
from bayesavg.jumps.models.pilot import Pilot
from bayesavg.jumps.models.sampler import Visits
from bayesavg.marginal.layout import Layout
from bayesavg.marginal.model import Model
from bayesavg.report.document import Document, Facts, Section, Table
from bayesavg.report.numbers import probability, significant

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CHAINS_DRAWN, _STEPS_DRAWN = 4, 200


class SampledComparison(Averaged):
    """Posterior probabilities of models, from chains that moved between them.

    Attributes
    ----------
    table
        A row for each model: `weight` (its posterior probability) and `weight_error`; `prior`;
        `log_bayes_factor` against the model of greatest evidence, with `log_bayes_factor_error`
        and the grade `evidence`; and `arrivals`, the number of times that a chain entered it.
    samples
        A table of posterior draws for each model.
    diagnostics
        Chains, steps after warm-up, likelihood calls, the share of steps that changed model, the
        largest R-hat, and the acceptance rate of each of your own jumps.
    converged
        False if a check failed. A notice then says why.
    """

    def __init__(
        self,
        method: str,
        models: Mapping[str, Model | float],
        pilots: Sequence[Pilot],
        visits: Visits,
        prior: Floats,
        notices: list[Notice],
        rates: dict[str, float],
    ) -> None:
        self._visits, self._names = visits, list(models)
        self.notices, self.converged = notices, not any(each.doubtful for each in notices)
        # Averaging reads only the draws and layouts of these.
        self._posteriors = {
            name: _posterior(model, pilot, draws)
            for (name, model), pilot, draws in zip(
                models.items(), pilots, visits.draws, strict=True
            )
        }
        self.samples = {name: each.draws for name, each in self._posteriors.items()}
        self.diagnostics = {
            "chains": len(visits.trace),
            "steps": visits.trace.size,
            "calls": sum(pilot.target.caller.calls for pilot in pilots),
            "switch_rate": float(visits.arrivals.sum() / visits.trace[:, 1:].size),
            "r_hat": visits.r_hat,
            **rates,
        }
        super().__init__(method, self._tabulate(prior), notices)

    @property
    def trace(self) -> pd.DataFrame:
        """Each chain's model after each step. The working prior evens out the visits."""
        chains = pd.RangeIndex(1, len(self._visits.trace) + 1, name="chain")
        names = self._index.to_numpy()[self._visits.trace.T]
        return pd.DataFrame(names, columns=chains).rename_axis("step")

    @property
    def plot(self) -> "SampledPlots":
        return SampledPlots(self)

    def bayes_factor(self, model: str, against: str) -> BayesFactor:
        """The evidence for one model over another."""
        for name in (model, against):
            if name not in self._names:
                raise unknown_name("model", name, [str(each) for each in self._names])
        first, second, logs = *map(self._names.index, (model, against)), self._visits.log_factors
        error = float(self._visits.errors_against(np.eye(len(logs))[second])[first])
        log_factor = float(logs[first] - logs[second])
        return BayesFactor(
            model, against, log_factor, error, self.converged, "jeffreys", self.notices
        )

    def summary(self) -> Document:
        table, run = (
            self.table.sort_values("weight", ascending=False, kind="stable"),
            self.diagnostics,
        )
        facts = {
            "Sampler": f"{self.method}; {run['steps']:,} steps in {run['chains']} chains",
            "Mixing": f"{run['switch_rate']:.0%} of steps changed model; R-hat {run['r_hat']:.3f}",
            "Likelihood calls": f"{run['calls']:,}, with the pilot runs",
        }
        cells = {
            "probability": table["weight"].map(significant),
            "error": table["weight_error"].map(error_text),
            "prior": table["prior"].map(probability),
            "Bayes factor": table["log_bayes_factor"].map(factor_text),
            "error of log": table["log_bayes_factor_error"].map(error_text),
            "evidence": table["evidence"],
        }
        best = table["log_bayes_factor"].idxmax()
        legend = f"Bayes factors are against {best}, graded on Jeffreys' scale."
        sections: list[Section] = [
            Facts(facts),
            Table("Posterior probabilities", pd.DataFrame(cells), legend),
        ]
        return Document.of("Model comparison", sections, self.notices)

    @property
    def _index(self) -> "pd.Index[str]":
        return pd.Index(self._names, name="model", tupleize_cols=False)

    def _tabulate(self, prior: Floats) -> pd.DataFrame:
        visits = self._visits
        best = self._names[visits.log_factors.argmax()]
        factors = [self.bayes_factor(name, best) for name in self._names]
        with np.errstate(divide="ignore"):
            weights = normalise(visits.log_factors + np.log(prior))
        columns = {
            "weight": weights,
            "weight_error": weights * visits.errors_against(weights),
            "prior": prior,
            "log_bayes_factor": [each.log_bayes_factor for each in factors],
            "log_bayes_factor_error": [each.error for each in factors],
            "evidence": ["reference" if each.model == best else each.evidence for each in factors],
            "arrivals": visits.arrivals,
        }
        return pd.DataFrame(columns, self._index)

    def _pool(self, of: Any, missing: float | None) -> Pool:
        # Independent errors of this size give the same spread of Bayes factors; for two, exactly.
        count = len(self._names)
        errors = self._visits.errors_against(np.full(count, 1 / count)) * math.sqrt(
            count / (count - 1)
        )
        return Pool.of(self._posteriors, self.weights, pd.Series(errors, self._index), of, missing)


def _posterior(model: Model | float, pilot: Pilot, draws: Floats) -> Evidence:
    layout = model.layout if isinstance(model, Model) else Layout((), (), keyed=False)
    estimate = replace(pilot.estimate, draws=draws[:, : len(layout.columns)], log_likelihoods=None)
    return Evidence.of(estimate, "pilot", layout, pilot.target.caller.calls)


@dataclass(frozen=True)
class SampledPlots(ComparisonPlots):
    comparison: SampledComparison

    def trace(self, ax: "Axes | None" = None) -> "Axes":
        """The model along the first few chains, over their last steps."""
        from bayesavg.plots import chains, style

        trace, names = self.comparison._visits.trace, self.comparison._names
        steps = np.arange(trace.shape[1])[-_STEPS_DRAWN:]
        apart = np.linspace(-0.12, 0.12, _CHAINS_DRAWN)[:, None]
        paths = trace[:_CHAINS_DRAWN, steps] + apart
        ax = chains.traces(paths, "Model", ax, steps=steps + 1, step_label="Step")
        for line in ax.lines:
            line.set(linestyle="none", marker="|", markersize=5, alpha=1)
        ax.set_yticks(range(len(names)), [style.literal(name) for name in names])
        return ax
