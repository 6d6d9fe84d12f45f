"""Models compared by their evidence."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api.evidence import averaging
from bayesavg.api.evidence.bayes_factor import BayesFactor, error_text, factor_text
from bayesavg.api.evidence.result import Evidence
from bayesavg.api.evidence.samples import real_numbers
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import number_between, one_of
from bayesavg.core.errors import InputError, Notice, quoted, unknown_name
from bayesavg.core.scales import SCALES
from bayesavg.core.weights import normalise
from bayesavg.report.document import Document, Table
from bayesavg.report.numbers import probability


class EvidenceComparison(averaging.Averaged):
    """Posterior probabilities of models, and the Bayes factors between them.

    Attributes
    ----------
    table
        A row for each model: `weight` (its posterior probability) and `weight_error`; `prior`;
        `log_evidence` and `error`; `log_bayes_factor` against the model of greatest evidence, with
        `log_bayes_factor_error` and the grade `evidence`; `fit`, the posterior mean log likelihood,
        and `log_ockham_factor`, which add up to the log evidence; `complexity`, twice the
        posterior variance of the log likelihood; and `converged`. What is not known is NaN.
    """

    def __init__(
        self, models: Mapping[str, Evidence], prior: Floats, scale: str, window: float | None
    ) -> None:
        self.models, self.scale = dict(models), scale
        self._best = max(models, key=lambda name: models[name].log_evidence)
        table = self._tabulate(prior, window)
        super().__init__("posterior", table, _notices(self.models) + _window_notices(table, window))

    def bayes_factor(self, model: str, against: str) -> BayesFactor:
        """The evidence for one model over another, with the two errors taken as independent."""
        for name in (model, against):
            if name not in self.models:
                raise unknown_name("model", name, [str(each) for each in self.models])
        first, second = self.models[model], self.models[against]
        error: float | None = 0.0
        if first is not second:
            error = math.hypot(_error(first), _error(second))
        return BayesFactor(
            model,
            against,
            first.log_evidence - second.log_evidence,
            None if error is None or math.isnan(error) else error,
            first.converged and second.converged,
            self.scale,
            _notices({model: first, against: second}),
        )

    def bayes_factors(self, against: str | None = None) -> pd.DataFrame:
        """Each model's Bayes factor against one: by default, that of greatest evidence."""
        factors = [
            self.bayes_factor(name, self._best if against is None else against)
            for name in self.models
        ]
        fields = ["bayes_factor", "log_bayes_factor", "error", "evidence", "converged"]
        columns = {field: [getattr(each, field) for each in factors] for field in fields}
        return pd.DataFrame(columns, self._index).astype({"error": float})

    def summary(self) -> Document:
        table = self.table.sort_values("weight", ascending=False, kind="stable")
        weights = {
            "probability": table["weight"].map(probability),
            "error": table["weight_error"].map(_probability_error),
            "prior": table["prior"].map(probability),
            "Bayes factor": table["log_bayes_factor"].map(factor_text),
            "evidence": table["evidence"],
        }
        scale = "Jeffreys'" if self.scale == "jeffreys" else "Kass and Raftery's"
        legend = f"Bayes factors are against {self._best}, graded on {scale} scale."
        parts = {
            "log evidence": table["log_evidence"].map("{:z.4f}".format),
            "error": table["error"].map(error_text),
        }
        split = ""
        if table["fit"].notna().any():
            for column in ("fit", "log_ockham_factor", "complexity"):
                cells = table[column].map("{:z.2f}".format, na_action="ignore").fillna("")
                parts[column.replace("_", " ").replace("ockham", "Ockham")] = cells
            split = (
                "The fit is the posterior mean log likelihood. The complexity is about the number "
                "of parameters that the data constrain."
            )
        sections = [
            Table("Posterior probabilities", pd.DataFrame(weights), legend),
            Table("Evidence", pd.DataFrame(parts), split),
        ]
        return Document.of("Model comparison", sections, self.notices)

    @property
    def _index(self) -> "pd.Index[str]":
        return pd.Index(list(self.models), name="model", tupleize_cols=False)

    def _tabulate(self, prior: Floats, window: float | None) -> pd.DataFrame:
        models, factors = list(self.models.values()), self.bayes_factors()
        logs, errors = np.array([(each.log_evidence, _error(each)) for each in models]).T
        with np.errstate(divide="ignore"):
            scores = factors["log_bayes_factor"].to_numpy() + np.log(prior)
        if not scores.max() > -math.inf:
            raise InputError("Every model has zero evidence or zero prior weight.")
        inside = scores >= scores.max() - math.log(window or math.inf)
        weights = normalise(np.where(inside, scores, -math.inf))
        fit, complexity = np.array([_fit(each) for each in models]).T
        columns = {
            "weight": weights,
            "weight_error": averaging.error_of_mean(weights, errors, np.eye(len(models))),
            "prior": prior,
            "log_evidence": logs,
            "error": errors,
            "log_bayes_factor": factors["log_bayes_factor"],
            "log_bayes_factor_error": factors["error"],
            "evidence": factors["evidence"].mask(
                (self._index == self._best) & factors["converged"], "reference"
            ),
            "fit": fit,
            "log_ockham_factor": logs - fit,
            "complexity": complexity,
            "converged": [each.converged for each in models],
        }
        table = pd.DataFrame(columns, self._index)
        return table if window is None else table.assign(in_window=inside)

    def _pool(self, of: Any, missing: float | None) -> averaging.Pool:
        return averaging.Pool.of(
            self.models, self.table["weight"], self.table["error"], of, missing
        )


def compare_evidence(
    models: Mapping[str, Evidence],
    prior: Any = None,
    scale: str = "jeffreys",
    window: float | None = None,
) -> EvidenceComparison:
    """`prior` holds weights, by name or in order. `window` is the ratio of Occam's window."""
    for name, model in models.items():
        if not isinstance(model, Evidence):
            raise InputError(f"Model {name!r} must be an Evidence; got {type(model).__name__}.")
        if not model.log_evidence < math.inf:
            raise InputError(
                f"Model {name!r} has the log evidence {model.log_evidence}. See its notices."
            )
    if window is not None:
        window = number_between("window", window, 1)
    scale = one_of("scale", scale, list(SCALES))
    return EvidenceComparison(models, prior_weights(prior, list(models)), scale, window)


def prior_weights(prior: Any, names: list[str]) -> Floats:
    if isinstance(prior, Mapping | pd.Series):
        if set(given := list(prior.keys())) != set(names):
            raise InputError(
                f"model_prior must name the models {quoted(names)}; got {quoted(given)}."
            )
        prior = [prior[name] for name in names]
    weights = np.ones(len(names)) if prior is None else real_numbers("model_prior", prior)
    if weights.shape != (len(names),) or weights.min() < 0 or not 0 < weights.sum() < math.inf:
        raise InputError(
            f"model_prior must hold {len(names)} weights, none negative and not all zero; "
            f"got {prior!r}."
        )
    return np.asarray(weights / weights.sum())


def _error(model: Evidence) -> float:
    return math.nan if model.error is None else model.error


def _probability_error(error: float) -> str:
    return "unknown" if math.isnan(error) else probability(error)


def _fit(model: Evidence) -> tuple[float, float]:
    """The posterior mean of the log likelihood, and twice its variance."""
    logs = np.empty(0) if model.log_likelihoods is None else model.log_likelihoods
    logs = logs[np.isfinite(logs)]
    return (float(logs.mean()), 2 * float(logs.var(ddof=1))) if len(logs) > 1 else (math.nan,) * 2


def _notices(models: Mapping[str, Evidence]) -> list[Notice]:
    notices = []
    for name, model in models.items():
        if not model.converged:
            text = (
                f"The evidence of {name!r} did not converge, so no Bayes factor with it, and no "
                "probability, can be trusted."
            )
            notices.append(Notice(text, "not-converged", doubtful=True))
        elif model.error is None:
            text = f"The evidence of {name!r} has no error estimate ({model.method})."
            notices.append(Notice(text, "no-error"))
        doubts = [each for each in model.notices if each.doubtful]
        notices += [Notice(f"{name}: {each}", each.kind, model.converged) for each in doubts]
    return notices


def _window_notices(table: pd.DataFrame, window: float | None) -> list[Notice]:
    if window is None or table["in_window"].all():
        return []
    outside = quoted(table.index[~table["in_window"]])
    text = f"Occam's window leaves out {outside}: under 1/{window:g} as probable as the best model."
    return [Notice(text, "window")]
