"""The results that `bayesavg fit` was asked for, as text or as JSON."""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import pandas as pd

from bayesavg import __version__
from bayesavg.api.arguments import interval_level
from bayesavg.api.fit import Fit
from bayesavg.cli.options import ResultOptions
from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.core.text import split_list
from bayesavg.regression.formula import column_names
from bayesavg.report.document import Notes, Table
from bayesavg.report.numbers import significant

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


class Result(NamedTuple):
    key: str
    title: str
    table: pd.DataFrame


class Requests:
    """The options about results, checked and split."""

    def __init__(
        self, options: ResultOptions, frame: pd.DataFrame, new: pd.DataFrame | None
    ) -> None:
        self.options, self.new = options, new
        self.level = interval_level(options.level)
        whole_number("--models", options.models, 1)
        whole_number("--draws", 1 if options.draws is None else options.draws, 1)
        one_of("thing to predict", options.of, ["mean", "observation"])
        shown = [name for text in options.show for name in split_list(text)]
        self.shown = [one_of("result", name, [*_EXTRAS, "signs", "ratios"]) for name in shown]
        self.hypotheses = [
            {name: split_terms(text, frame)}
            for name in ("any_of", "all_of")
            for text in getattr(options, name)
        ]
        one_of("way to choose a model", options.single or "median", _WAYS)
        self.given = [
            [t for text in each for t in split_terms(text, frame)]
            for each in (options.given, options.without)
        ]
        one_of("scale", options.scale, ["response", "link"])
        try:
            self.times = [float(each) for each in split_list(options.survival or "")]
        except ValueError:
            raise InputError(
                f"--survival takes times such as 30,365; got {options.survival!r}."
            ) from None
        if self.times and new is None:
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
            weights = self.options.predict_weights
            table = fit.predict(
                self.new, self.options.of, self.options.scale, level=level, weights=weights
            )
            if fit.family != "cox" and column_names(fit.formula.split("~")[0] + "~ 1") <= set(
                self.new.columns
            ):
                try:
                    table["log_density"] = fit.log_density(self.new, weights)
                except InputError as error:
                    print(f"Note: no log densities. {error}", file=sys.stderr)
            title = f"Predictions of the {self.options.of} ({level * 100:g}% intervals)"
            yield Result("predictions", title, _numbered(table, "row"))
        if self.new is not None and self.times:
            curves = fit.survival(_numbered(self.new, "row"), self.times, level).reset_index("time")
            yield Result("survival", f"Survival ({level * 100:g}% bands)", curves)
        if self.options.draws:
            yield Result(
                "draws", "Posterior draws", _numbered(fit.draws(self.options.draws), "draw")
            )


def split_terms(text: str, frame: pd.DataFrame) -> list[str]:
    return [text] if text in frame.columns else split_list(text, ",+")


def as_text(fit: Fit, requests: Requests) -> str:
    summary = fit.summary(requests.level, requests.options.conditional, requests.options.models)
    sections = [
        section
        for section in summary.sections
        if not isinstance(section, Notes) or section.title == "Warnings"
    ]
    sections += [Table(each.title, each.table.map(_cell)) for each in requests.results(fit)]
    return str(replace(summary, sections=sections))


def as_json(fit: Fit, requests: Requests, settings: dict[str, Any]) -> str:
    options = requests.options
    coefficients = fit.coefficients(requests.level, options.conditional)
    document = {
        "version": __version__,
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
        "settings": settings,
        "log_bayes_factor": fit.log_bayes_factor,
        "prior_inclusion": fit.prior_inclusion.to_dict(),
        "inclusion": fit.inclusion.to_dict(),
        "inclusion_error": fit.inclusion_error.to_dict(),
        "coefficients": coefficients.to_dict("index"),
        **coefficients.attrs,
        "coefficient_error": fit.coefficient_error.to_dict(),
        "search": asdict(fit.search),
        "models": fit.models(options.models).to_dict("records"),
        "notices": fit.notices,
    }
    for key, _, table in requests.results(fit):
        table = table.reset_index() if key == "survival" else table
        is_list = key in ("predictions", "draws", "survival")
        document |= {f"{key}_{name}": value for name, value in table.attrs.items()}
        document[key] = table.to_dict("records") if is_list else table.to_dict("index")
    return json.dumps(_finite(document), indent=2, allow_nan=False)


def _weights(text: str) -> dict[str, float]:
    try:
        pairs = [part.rsplit("=", 1) for part in split_list(text)]
        weights: dict[str, float] = defaultdict(float)
        for name, weight in pairs:
            weights[name.strip().strip("`")] += float(weight)
    except ValueError:
        raise InputError(f"Cannot read the combination {text!r}. Write it as a=1,b=-1.") from None
    return weights


def _numbered(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name=name))


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return " + ".join(value) or "(none)"
    if value is None or value != value:
        return ""
    return significant(value) if isinstance(value, float) else str(value)


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
