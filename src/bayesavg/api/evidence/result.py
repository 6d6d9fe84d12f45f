"""The result of every way to find the evidence."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import Notice
from bayesavg.marginal.drawn import unit_of
from bayesavg.marginal.estimate import Estimate
from bayesavg.marginal.layout import Layout
from bayesavg.report.document import Document, Facts, Section, Summarised, Table
from bayesavg.report.numbers import significant

_MOST_ROWS = 20


@dataclass(frozen=True, repr=False, eq=False)
class Evidence(Summarised):
    """A model's marginal likelihood, with its error.

    Attributes
    ----------
    log_evidence
        The natural logarithm of the marginal likelihood.
    error
        Its standard error: zero if it is exact, and None if the method has none.
    calls
        The number of points at which the likelihood or density was evaluated.
    method
        The estimator.
    converged
        False if the method's own checks failed. A notice then says why.
    diagnostics
        The figures behind those checks.
    notices
        What is worth knowing about this result.
    draws
        Equally weighted posterior draws, or None if the method makes none.
    log_likelihoods
        The log likelihood of each draw, where known.
    best_log_likelihood
        The largest log likelihood seen, where known.
    layout
        How the columns of `draws` make up the likelihood's argument.
    """

    log_evidence: float
    error: float | None
    calls: int
    method: str
    converged: bool
    diagnostics: dict[str, float]
    notices: list[Notice]
    draws: pd.DataFrame | None
    log_likelihoods: Floats | None
    best_log_likelihood: float | None
    layout: Layout

    @classmethod
    def of(
        cls,
        estimate: Estimate,
        method: str,
        layout: Layout,
        calls: int,
        best_log_likelihood: float | None = None,
    ) -> Self:
        """Put labels on an estimator's record."""
        draws = estimate.draws
        return cls(
            float(estimate.log_evidence),
            None if estimate.error is None else float(estimate.error),
            calls,
            method,
            estimate.converged,
            {name: float(value) for name, value in estimate.diagnostics.items()},
            list(estimate.notices),
            None if draws is None else pd.DataFrame(draws, columns=layout.columns),
            estimate.log_likelihoods,
            best_log_likelihood,
            layout,
        )

    def summary(self) -> Document:
        """The estimate, its diagnostics, the posterior and the notices."""
        error = "none: this method has no error estimate"
        if self.error is not None:
            error = significant(self.error, 2) if self.error else "0 (exact)"
        facts = {
            "Log evidence": f"{self.log_evidence:z.4f}",
            "Standard error": error,
            "Method": self.method,
            "Calls": f"{self.calls:,}",
            "Converged": "yes" if self.converged else "NO",
        }
        for name, value in self.diagnostics.items():
            whole = value.is_integer() or 1000 <= value < 1e12
            label = name.replace("_", " ").capitalize()
            facts[label] = f"{value:,.0f}" if whole else significant(value, 3)
        return Document.of("Evidence", [Facts(facts), *self._posterior()], self.notices)

    def _posterior(self) -> list[Section]:
        if self.draws is None:
            return []
        shown = self.draws.iloc[:, :_MOST_ROWS]
        lower, upper = shown.quantile(0.025), shown.quantile(0.975)
        scaled = shown / (unit := unit_of(shown.to_numpy(float)))
        moments = {"mean": scaled.mean() * unit, "sd": scaled.std() * unit}
        table = pd.DataFrame(moments | {"2.5%": lower, "97.5%": upper})
        left_out = self.draws.shape[1] - shown.shape[1]
        legend = f"{left_out:,} more parameters are in .draws." if left_out else ""
        return [Table(f"Posterior, from {len(shown):,} draws", table.map(significant), legend)]
