"""The work and the output of `bayesavg dynamic`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesavg.api.arguments import checked_level
from bayesavg.api.dynamic.entry import dynamic
from bayesavg.api.dynamic.result import DynamicFit
from bayesavg.api.dynamic.summary import latest_coefficients
from bayesavg.api.running import resuming
from bayesavg.api.saving import load
from bayesavg.cli import output
from bayesavg.cli.values import numbers_by_name, numbers_in
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner
from bayesavg.core.text import split_terms
from bayesavg.io.dates import show_date
from bayesavg.io.frames import as_frame
from bayesavg.regression.formula import column_names
from bayesavg.report.document import Table

if TYPE_CHECKING:
    from bayesavg.cli.dynamic import DynamicResults

PLOTS = (
    "inclusion",
    "forecasts",
    "pit",
    "size",
    "weights",
    "forgetting",
    "backtest",
    "coefficient",
)
Options = Mapping[str, Any]


def fitted(
    data: str, formulas: Sequence[str], model: Options, reading: Options, run: Options
) -> DynamicFit:
    formula = list(formulas) if len(formulas) > 1 else formulas[0]
    frame = as_frame(data, column_names(formula), **reading)
    keywords = {
        **model,
        **{
            name: _numbers(name, model[name])
            for name in ("coefficient_forgetting", "model_forgetting")
        },
        "always": [term for text in model["always"] for term in split_terms(text, frame.columns)],
        "prior_variance": _prior_variance(model["prior_variance"]),
        "dates": None if model["dates"] == "none" else model["dates"],
    }
    numbered = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    return dynamic(formula, numbered, **keywords, **run)


def resumed(data: str, saved: str, reading: Options, run: Options) -> DynamicFit:
    if not isinstance(fit := load(saved), DynamicFit):
        raise InputError(f"{saved!r} is not a dynamic average. Save one with dynamic --save.")
    new = as_frame(data, fit._sources, **reading)
    runner = Runner.of(run["workers"], run["progress"], run["executor"])
    with resuming(runner, run["checkpoint"], ("update", fit._study.average.problem, new)) as kept:
        return DynamicFit(fit._study, kept).update(new)


def _numbers(name: str, text: str) -> list[float]:
    return [float(each) for each in numbers_in(f"--{name.replace('_', '-')}", text)]


def _prior_variance(text: str) -> float | dict[str, float] | str:
    if "=" in text:
        return dict(numbers_by_name("--prior-variance", text))
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise InputError(
            "--prior-variance takes a number, or one for each column as in Intercept=100,a=1; "
            f"got {text!r}."
        ) from None


class Report:
    def __init__(self, fit: DynamicFit, options: "DynamicResults", reading: Options) -> None:
        self.fit, self.options, self.tables = fit, options, dict[str, pd.DataFrame]()
        self.summary = fit.summary(options.models)
        checked_level(options.level)
        if options.backtest or options.benchmark is not None or options.start is not None:
            self.tables["backtest"] = fit.backtest(options.benchmark, options.start)
        if options.predict is not None:
            new = as_frame(options.predict, fit._sources, **reading)
            self.tables["next"] = output.numbered(fit.predict(new).table(options.level), "row")
        elif (ahead := fit._ahead()) is not None:
            self.tables["next"] = _labelled(ahead.table(options.level))

    def by_row(self) -> pd.DataFrame:
        fit = self.fit
        parts: list[Any] = [fit.observed.rename("observed"), fit.forecasts, fit.size]
        parts += [
            fit.inclusion.add_prefix("inclusion "),
            fit.coefficients.add_prefix("coefficient "),
        ]
        return self._dated(pd.concat(parts, axis=1))

    def draw(self, coefficient: str, name: str, ax: Any) -> Any:
        given = {"coefficient": coefficient, "backtest": self.options.benchmark}
        return getattr(self.fit.plot, name)(*([given[name]] if name in given else []), ax=ax)

    def show(self) -> None:
        output.print_notices(self.fit.notices)
        if self.options.json:
            print(output.as_json(self._document()))
            return
        titles = {
            "backtest": "Backtest",
            "next": f"Next, with {100 * self.options.level:g}% intervals",
        }
        more = (Table.of(titles[key], each.astype(object)) for key, each in self.tables.items())
        print(output.as_text(self.summary, more))

    def _document(self) -> dict[str, Any]:
        fit, study = self.fit, self.fit._study
        inclusion, grid = self._dated(fit.inclusion), self._dated(fit.forgetting).iloc[-1]
        return {
            "formula": study.request.formula,
            "settings": asdict(study.request.settings),
            "n_models": fit.n_models,
            "inclusion": inclusion.iloc[-1],
            "coefficients": latest_coefficients(study),
            "models": fit.models(self.options.models).to_dict("records"),
            "forgetting": grid.reset_index(name="probability").to_dict("records"),
            **self.tables,
            "forecasts": self._dated(fit.forecasts),
            "inclusion_by_row": inclusion,
            "notices": fit.notices,
        }

    def _dated(self, table: pd.DataFrame) -> pd.DataFrame:
        return _labelled(self.fit._dated(table))


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    labels: list[Any] = [
        show_date(each) if isinstance(each, pd.Timestamp) else each for each in table.index
    ]
    return table.set_axis(pd.Index(labels, name=table.index.name or "row"))
