"""The result of `ba.fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.arguments import Names
from bayesavg.api.regression import coefficients, narrowing, prediction, summary, tables
from bayesavg.api.regression.call import BY_ROW, Call
from bayesavg.api.regression.prediction import Training
from bayesavg.api.regression.predictor import Predictor
from bayesavg.core.checks import number_between, whole_number
from bayesavg.core.errors import InputError, Notice
from bayesavg.io.output import FilePath
from bayesavg.priors.coefficients import CoefficientPrior
from bayesavg.priors.models import ModelPrior
from bayesavg.regression.analysis import Analysis
from bayesavg.report.document import Document, Summarised

if TYPE_CHECKING:
    from bayesavg.api.regression.plotting import FitPlots
    from bayesavg.api.regression.sensitivity import Sensitivity

_MOST_MODELS = 2**22


class Fit(Predictor, Summarised):
    """A regression averaged over models. `print` it for a summary."""

    def __init__(self, analysis: Analysis, call: Call, notices: Sequence[Notice]) -> None:
        super().__init__(analysis, Training(call.table, *(call.keywords[name] for name in BY_ROW)))
        self._call, self._posterior = call, analysis.posterior
        self.notices: list[Notice] = list(notices)
        """Rows dropped, aliased columns and the like. Each is text, with a `kind`."""

    @classmethod
    def of(cls, call: Call) -> "Fit":
        """Carries out a call, without raising its notices as warnings."""
        analysis, notices = call.analyse()
        fit = cls(analysis, replace(call, narrowings=(), checkpoint=None), notices)
        for method, keywords in call.narrowings:
            fit = getattr(fit, method)(**keywords)
        return fit

    def refit(self, data: Any = None, **changes: Any) -> "Fit":
        """The same call again, on other data or with other keywords of `fit`."""
        fit = Fit.of(self._call.changed(data, changes))
        arguments.warn_of(fit.notices)
        return fit

    # What was done

    @property
    def data(self) -> pd.DataFrame:
        """The rows that were used."""
        design = self._analysis.design
        rows = (
            prediction.own_rows(self._analysis, self._training) if design.streamed else design.rows
        )
        return self._call.frame[rows.complete]

    @property
    def formula(self) -> str:
        return self._analysis.design.encoder.formula

    @property
    def n_rows(self) -> int:
        return self._analysis.design.n_rows

    @property
    def family(self) -> str:
        return self._analysis.family.response.family

    @property
    def link(self) -> str:
        return self._analysis.family.response.link

    @property
    def event(self) -> object:
        """The value of a two-valued response or status that counts as the event, or None."""
        encoder = self._analysis.design.encoder
        return encoder.event if encoder.classes else None

    @property
    def sample_size(self) -> float:
        """The n that priors and criteria use: rows, trials or events."""
        return self._analysis.family.dimensions.rows

    @property
    def n_models(self) -> int:
        """How many models have prior probability or, after sampling, were kept."""
        return self._posterior.n_models

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms that some model contains, in the formula's order."""
        possible = np.flatnonzero(self._analysis.prior_shares.inclusion)
        return tables.labels_of(self._analysis, possible)

    @property
    def prior(self) -> CoefficientPrior:
        return self._analysis.prior

    @property
    def model_prior(self) -> ModelPrior:
        return self._analysis.model_prior

    @property
    def g(self) -> float | None:
        """The value of g, if all models share one."""
        return self._analysis.shared_g

    @property
    def log_bayes_factor(self) -> float:
        """The evidence for the whole average, against the model with no candidate terms."""
        return self._posterior.log_mass - self._analysis.prior_shares.log_mass

    @property
    def search(self) -> tables.Search:
        """How the models were searched, and how well."""
        return tables.search(self._analysis)

    def diagnostics(self) -> pd.DataFrame:
        """For each inclusion probability: its error, split R-hat and effective sample size."""
        return tables.diagnostics(self._analysis)

    # Terms and models

    @property
    def inclusion(self) -> "pd.Series[float]":
        """The posterior probability that each term is in the model."""
        return tables.by_term(self._analysis, self._posterior.inclusion, 1.0, "inclusion")

    @property
    def inclusion_error(self) -> "pd.Series[float]":
        """The Monte Carlo standard error of `inclusion`: zero after an exact search."""
        return tables.diagnostics(self._analysis)["error"].rename("inclusion_error")

    @property
    def prior_inclusion(self) -> "pd.Series[float]":
        shares = self._analysis.prior_shares
        return tables.by_term(self._analysis, shares.inclusion, 1.0, "prior_inclusion")

    def bayes_factors(self, matched: bool = False) -> pd.DataFrame:
        """Each term's inclusion Bayes factor, with Jeffreys' label, unless the prior settles it.

        `matched` compares only models that differ in that term alone, and so keeps the evidence
        for an interaction from counting for its parents.
        """
        return tables.inclusion_bayes_factors(self._analysis, matched)

    def probability(self, any_of: Names = (), all_of: Names = ()) -> tables.Hypothesis:
        """The probability that any, or all, of some terms are in, with the Bayes factor."""
        some, every = arguments.names("any_of", any_of), arguments.names("all_of", all_of)
        if bool(some) == bool(every):
            raise InputError("Name terms in either any_of or all_of, as in any_of=['a', 'b'].")
        return tables.hypothesis(self._analysis, some or every, "any" if some else "all")

    def credible_sets(self, level: float = 0.95, least_correlation: float = 0.5) -> pd.DataFrame:
        """Small sets of correlated terms, each with probability `level` that at least one is in."""
        level = arguments.checked_level(level)
        return tables.sets(
            self._analysis, level, number_between("least_correlation", least_correlation, 0, 1)
        )

    def joint_inclusion(self, terms: Names = ()) -> pd.DataFrame:
        """The probability that each pair of terms, or of the named terms, is in together."""
        return tables.joint_inclusion(self._analysis, arguments.names("terms", terms))

    def sizes(self) -> pd.DataFrame:
        """The prior and posterior probability of each number of terms."""
        return tables.sizes(self._analysis)

    def models(self, count: int = 10) -> pd.DataFrame:
        """The most probable models. Bayes factors are against the model with no candidate terms."""
        if min(whole_number("count", count, 1), self.n_models) > _MOST_MODELS:
            raise InputError(f"At most {_MOST_MODELS:,} models can be listed; got {count:,}.")
        return tables.best_models(self._analysis, count)

    def best_model(self, by: str = "probability") -> "Fit":
        """One model, as a fit of its own: see its `terms`, `coefficients` and `predict`.

        `by` is "probability" for the most probable model, "median" for the terms whose inclusion
        probability passes 1/2, or "prediction" for the fitted values closest to the average.
        """
        part, notices = narrowing.one_model(self._analysis, by)
        return self._part(part, self._call.narrowed("best_model", by=by), notices)

    def given(self, included: Names = (), excluded: Names = ()) -> "Fit":
        """The average over only the models with, and without, these terms."""
        ins, outs = arguments.names("included", included), arguments.names("excluded", excluded)
        part, notices = narrowing.given(self._analysis, ins, outs)
        return self._part(part, self._call.narrowed("given", included=ins, excluded=outs), notices)

    # Coefficients

    def coefficients(
        self, level: float | None = None, conditional: bool = False, signs: bool = False
    ) -> pd.DataFrame:
        """Each coefficient's inclusion probability, mean and sd, counting a term left out as zero.

        A `level` adds an equal-tailed interval, and `signs` the probabilities of being negative and
        positive. `conditional` describes each coefficient over only the models that contain it.
        """
        return coefficients.describe(self._analysis, level, conditional, signs)

    def ratios(self, level: float = 0.95, conditional: bool = False) -> pd.DataFrame:
        """Odds, rate or hazard ratios: the exponentials of each slope's mean and interval."""
        return coefficients.ratios(self._analysis, level, conditional)

    @property
    def coefficient_error(self) -> "pd.Series[float]":
        """The Monte Carlo standard error of each coefficient's mean: zero after an exact search."""
        return coefficients.errors(self._analysis)

    def covariance(self, terms: Names = ()) -> pd.DataFrame:
        """The posterior covariance of the intercept and all coefficients, or the named terms'."""
        return coefficients.covariance(self._analysis, arguments.names("terms", terms))

    def combination(
        self, weights: Mapping[str, float], level: float | None = 0.95
    ) -> "pd.Series[float]":
        """The posterior of a weighted sum of coefficients, such as ``{"a": 1, "b": -1}``."""
        return coefficients.combination(self._analysis, weights, level)

    def draws(self, count: int = 4000, seed: int | None = None) -> pd.DataFrame:
        """Independent draws of the coefficients, zero where out, and of any dispersion.

        The default `seed` is the fit's own.
        """
        return coefficients.draws(self._analysis, count, seed)

    # Other priors

    def sensitivity(
        self, priors: Any = None, model_priors: Any = None, **search: Any
    ) -> "Sensitivity":
        """Refit under every pair of these priors, to see which conclusions depend on them.

        With neither list, each prior in turn is swapped for the usual alternatives. `search` holds
        keywords of `fit` for the refits, such as a coarser `precision`.
        """
        from bayesavg.api.regression.sensitivity import vary_priors

        result = vary_priors(self, priors, model_priors, search)
        arguments.warn_of(notice for notice in result.notices if notice not in self.notices)
        return result

    # Output

    def report(self, path: FilePath, level: float = 0.95, sensitivity: bool = True) -> None:
        """Write the findings, tables, plots and methods as one HTML file that needs no network.

        `sensitivity` adds a check across priors, which takes several more fits.
        """
        from bayesavg.api.regression.report import write_report

        write_report(self, path, level, sensitivity)

    def save(self, path: FilePath) -> None:
        """Write the fit, with the columns that it used, to one file that `ba.load` opens."""
        from bayesavg.api.regression import saved

        saved.save(self, path)

    @property
    def plot(self) -> "FitPlots":
        """The figures, as in ``fit.plot.inclusion()``."""
        from bayesavg.api.regression.plotting import FitPlots

        return FitPlots(self)

    def summary(
        self, level: float | None = None, conditional: bool = False, models: int = 5
    ) -> Document:
        """What `print` shows, with a choice of intervals and of how many models."""
        tables_ = self.coefficients(level, conditional), self.models(models)
        parts = summary.parts(self._analysis, *tables_, level, conditional, self.notices)
        return Document(summary.title(self._analysis), parts)

    def _part(self, analysis: Analysis, call: Call, notices: Sequence[Notice]) -> "Fit":
        """Its own search's notices replace those of this one."""
        old, new = (
            each.errors.notices if each.errors else ()
            for each in (self._posterior, analysis.posterior)
        )
        arguments.warn_of(new)
        kept = [each for each in self.notices if each not in old]
        return Fit(analysis, call, [*new, *kept, *notices])
