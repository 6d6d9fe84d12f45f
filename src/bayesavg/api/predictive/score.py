"""How well one model predicts."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError, Notice
from bayesavg.predictive.weights import error_of_sum
from bayesavg.report.document import Document, Facts, Section, Summarised, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TITLES = {
    "loo": "leave-one-out cross-validation",
    "waic": "WAIC",
    "dic": "DIC",
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "validation": "validation",
    "pointwise": "log predictive density",
}
CRITERIA = ("dic", "aic", "aicc", "bic")
"""These have no value for each observation."""


@dataclass(kw_only=True, repr=False, eq=False)
class Score(Summarised):
    """A model's predictive score. `print` it for a summary, or pass several to `compare`."""

    kind: str
    """``"loo"``, ``"waic"``, ``"dic"``, ``"aic"``, ``"aicc"``, ``"bic"`` or ``"validation"``."""
    elpd: float
    """The expected log predictive density, summed over the observations. Higher is better."""
    n_observations: int | None
    p: float | None = None
    """The effective number of parameters."""
    pointwise: Floats | None = None
    """Each observation's part of `elpd`."""
    pointwise_p: Floats | None = None
    labels: "pd.Index[Any] | None" = None
    observed: Floats | None = None
    """The data, if they are known, so that `compare` can tell whether models share them."""
    clusters: Ints | None = None
    """Observations that depend on each other, and count as one in standard errors."""
    method: str = ""
    notices: list[Notice] = field(default_factory=list)

    @property
    def se(self) -> float | None:
        """The standard error of `elpd`, from the sampling of the observations."""
        return None if self.pointwise is None else error_of_sum(self.pointwise, self.clusters)

    @property
    def p_se(self) -> float | None:
        return None if self.pointwise_p is None else error_of_sum(self.pointwise_p)

    @property
    def criterion(self) -> float:
        """-2 `elpd`: WAIC, DIC, AIC or BIC as it is usually quoted. Lower is better."""
        return -2 * self.elpd

    @property
    def by_observation(self) -> pd.DataFrame:
        """`elpd`, and any diagnostics, with the observations' labels."""
        columns = {name: each for name, each in self._columns().items() if each is not None}
        if not columns:
            raise InputError(f"{TITLES[self.kind]} has no value for each observation. Use loo.")
        return pd.DataFrame(columns, self.labels)

    def summary(self) -> Document:
        title = TITLES[self.kind]
        facts = {"Observations": f"{self.n_observations or 0:,}"} if self.n_observations else {}
        facts |= {"Method": self.method} if self.method else {}
        sections = [Facts(facts), *self._sections()]
        return Document.of(title[0].upper() + title[1:], sections, self.notices)

    def _columns(self) -> dict[str, Floats | None]:
        return {"elpd": self.pointwise, "p": self.pointwise_p}

    def _sections(self) -> list[Section]:
        name, twice = "LOOIC" if self.kind == "loo" else TITLES[self.kind], self.se and 2 * self.se
        rows = {
            "elpd": (self.elpd, self.se),
            "p": (self.p, self.p_se),
            name: (self.criterion, twice),
        }
        table = pd.DataFrame.from_dict(rows, "index", float, ["estimate", "se"])
        table = table.drop(index=["elpd"] if self.kind in CRITERIA else []).dropna(
            axis=1, how="all"
        )
        return [Table("Estimates", table.map(fixed))]


@dataclass(kw_only=True, repr=False, eq=False)
class LooScore(Score):
    """A leave-one-out score, with the diagnostics of importance sampling."""

    pareto_k: Floats
    """The shape of the tail of each observation's weights. Zero where none were needed."""
    k_threshold: float
    """An estimate whose k is above this cannot be trusted."""
    monte_carlo_error: float | None
    """Of `elpd`. None if some k is too high for it to be known."""
    pointwise_error: Floats | None = None
    r_eff: Floats | None = None
    effective_draws: Floats | None = None
    refitted: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    """The positions of the observations for which the model was fitted again."""

    @property
    def unreliable(self) -> Ints:
        """The positions of the observations whose k is too high."""
        return np.flatnonzero(self.pareto_k > self.k_threshold)

    @property
    def plot(self) -> "LooPlots":
        return LooPlots(self)

    def _columns(self) -> dict[str, Floats | None]:
        return super()._columns() | {
            "pareto_k": self.pareto_k,
            "monte_carlo_error": self.pointwise_error,
            "r_eff": self.r_eff,
            "effective_draws": self.effective_draws,
        }

    def _sections(self) -> list[Section]:
        error, facts = self.monte_carlo_error, {}
        facts["Monte Carlo error of elpd"] = "unknown" if error is None else f"{error:.2g}"
        if self.r_eff is not None:
            facts["Largest Pareto k"] = f"{self.pareto_k.max():z.2f}"
            facts[f"Pareto k above {self.k_threshold:.2f}"] = f"{len(self.unreliable):,}"
        return [*super()._sections(), Facts(facts)]


@dataclass(frozen=True)
class LooPlots:
    score: LooScore

    def pareto_k(self, ax: "Axes | None" = None) -> "Axes":
        """Each observation's k, with the highest labelled."""
        from bayesavg.plots.prediction import pareto_k

        return pareto_k(self.score.by_observation["pareto_k"], self.score.k_threshold, ax)


def fixed(value: Any, digits: int = 2) -> str:
    return "" if value is None or math.isnan(value) else f"{value:z.{digits}f}"
