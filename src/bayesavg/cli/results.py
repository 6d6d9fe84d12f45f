"""The results that `bayesavg fit` was asked for, as text or as JSON."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from bayesavg.api.arguments import interval_level
from bayesavg.api.regression.fit import Fit
from bayesavg.cli import output
from bayesavg.cli.options import PredictionOptions, ResultOptions
from bayesavg.cli.output import Result, numbered
from bayesavg.cli.predictions import Predictions
from bayesavg.cli.regression import Regression
from bayesavg.cli.values import numbers_by_name
from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.core.text import split_list

_WAYS = ("probability", "median", "prediction")


def _best(fit: Fit) -> pd.DataFrame:
    rows: dict[str, tuple[object, str]] = {}
    for way in _WAYS:
        try:
            single = fit.best_model(way)
            rows[way] = single.terms, "".join(n for n in single.notices if n.kind == "local-search")
        except InputError:
            rows[way] = None, "These terms do not make an allowed model."
    table = pd.DataFrame.from_dict(rows, "index", columns=["terms", "note"]).rename_axis(
        "chosen by"
    )
    return table if table["note"].any() else table[["terms"]]


_EXTRAS: dict[str, tuple[str, Callable[[Fit], pd.DataFrame]]] = {
    "bayes-factors": ("Inclusion Bayes factors", Fit.bayes_factors),
    "matched": ("Bayes factors across matched models", lambda fit: fit.bayes_factors(matched=True)),
    "joint": ("Joint inclusion", Fit.joint_inclusion),
    "sizes": ("Model size", Fit.sizes),
    "covariance": ("Covariance of the coefficients", Fit.covariance),
    "sets": ("Credible sets", Fit.credible_sets),
    "diagnostics": ("Diagnostics", Fit.diagnostics),
    "best": ("Single models", _best),
}


class Requests:
    """The options about results, checked and split before any long search."""

    def __init__(
        self, options: ResultOptions, predictions: PredictionOptions, regression: Regression
    ) -> None:
        self.options, self.settings = options, regression.settings
        path = options.predict
        self.new = None if path is None else regression.new_rows(path, options.predict_sheet)
        self.predictions = Predictions.of(predictions, options.level)
        self.level = interval_level(options.level)
        whole_number("--models", options.models, 1)
        whole_number("--draws", 1 if options.draws is None else options.draws, 1)
        shown = [name for text in options.show for name in split_list(text)]
        self.shown = [one_of("result", name, [*_EXTRAS, "signs", "ratios"]) for name in shown]
        self.hypotheses = [
            {name: regression.terms(text)}
            for name in ("any_of", "all_of")
            for text in getattr(options, name)
        ]
        one_of("way to choose a model", options.single or "median", _WAYS)
        self.given = [
            [t for text in each for t in regression.terms(text)]
            for each in (options.given, options.without)
        ]
        if self.predictions.times and self.new is None:
            raise InputError(
                "--survival needs --predict, with a file of the rows to draw curves for."
            )
        self.combinations = {text: _weights(text) for text in options.combination}

    def narrow(self, fit: Fit) -> Fit:
        """The part of the fit that the results should describe."""
        if any(self.given):
            fit = fit.given(*self.given)
        return fit if self.options.single is None else fit.best_model(self.options.single)

    def results(self, fit: Fit) -> Iterator[Result]:
        level = self.level or 0.95
        for name in (name for name in self.shown if name in _EXTRAS):
            yield Result(name.replace("-", "_"), _EXTRAS[name][0], _EXTRAS[name][1](fit))
        if "signs" in self.shown:
            table = fit.coefficients(conditional=self.options.conditional, signs=True)
            yield Result("signs", "Probability of each sign", table[["negative", "positive"]])
        if "ratios" in self.shown:
            yield Result(
                "ratios",
                f"Ratios ({level * 100:g}% intervals)",
                fit.ratios(level, self.options.conditional),
            )
        if self.hypotheses:
            table = pd.DataFrame([asdict(fit.probability(**each)) for each in self.hypotheses])
            yield Result("hypotheses", "Hypotheses", table.set_index("statement"))
        if self.combinations:
            rows = {text: fit.combination(each, level) for text, each in self.combinations.items()}
            yield Result(
                "combinations", f"Combinations ({level * 100:g}% intervals)", pd.DataFrame(rows).T
            )
        if self.new is not None:
            yield from self.predictions.results(fit, self.new)
        if self.options.draws:
            draws = numbered(fit.draws(self.options.draws), "draw")
            yield Result("draws", "Posterior draws", draws, is_list=True)

    def plot(self, fit: Fit, name: str, ax: Any) -> Any:
        """A figure that agrees with the tables."""
        level, wanted, new = self.level or 0.95, self.predictions.options, self.new
        keywords: dict[str, dict[str, Any]] = {
            "forest": {"level": level, "conditional": self.options.conditional},
            "predictions": {"level": level, "of": wanted.of},
            "survival": {"level": level},
        }
        if new is not None:
            keywords["predictions"] |= {"new": new, "weights": wanted.predict_weights}
            keywords["survival"]["new"] = new.set_axis([f"Row {i + 1}" for i in range(len(new))])
        return getattr(fit.plot, name)(ax=ax, **keywords.get(name, {}))

    def as_text(self, fit: Fit) -> str:
        summary = fit.summary(self.level, self.options.conditional, self.options.models)
        return output.as_text(summary, [result.section() for result in self.results(fit)])

    def as_json(self, fit: Fit) -> str:
        coefficients = fit.coefficients(self.level, self.options.conditional)
        document: dict[str, Any] = {
            "formula": fit.formula,
            "family": fit.family,
            "link": fit.link,
            "event": None if fit.event is None else str(fit.event),
            "rows": fit.n_rows,
            "sample_size": fit.sample_size,
            "n_models": fit.n_models,
            "prior": str(fit.prior),
            "g": fit.g,
            "model_prior": str(fit.model_prior),
            "settings": self.settings,
            "log_bayes_factor": fit.log_bayes_factor,
            "prior_inclusion": fit.prior_inclusion,
            "inclusion": fit.inclusion,
            "inclusion_error": fit.inclusion_error,
            "coefficients": coefficients,
            **{str(name): value for name, value in coefficients.attrs.items()},
            "coefficient_error": fit.coefficient_error,
            "search": asdict(fit.search),
            "models": fit.models(self.options.models).to_dict("records"),
            "notices": fit.notices,
        }
        return output.as_json(document | output.by_key(self.results(fit)))


def _weights(text: str) -> dict[str, float]:
    weights: dict[str, float] = defaultdict(float)
    for name, weight in numbers_by_name("the combination", text):
        weights[name] += weight
    return weights
