"""Predictions for a file of new rows, for `fit --predict` and for `predict`."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from bayesavg.api.arguments import interval_level
from bayesavg.api.regression.fit import Fit
from bayesavg.cli.options import PredictionOptions
from bayesavg.cli.output import Result, numbered
from bayesavg.cli.values import numbers_in
from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError
from bayesavg.regression.formula import column_names


@dataclass(frozen=True)
class Predictions:
    """The options about predictions, checked."""

    options: PredictionOptions
    level: float
    times: list[float]

    @classmethod
    def of(cls, options: PredictionOptions, level: float | None) -> Self:
        one_of("thing to predict", options.of, ["mean", "observation"])
        one_of("scale", options.scale, ["response", "link"])
        times = numbers_in("--survival", options.survival or "")
        return cls(options, interval_level(level) or 0.95, times)

    def forecasts(self, fitted: Any, new: pd.DataFrame) -> Iterator[Result]:
        """From an ensemble or a dynamic fit, which forecast observations."""
        if replace(self.options, of="mean") != PredictionOptions():
            raise InputError("--predict-weights, --scale and --survival are only for regressions.")
        table = numbered(fitted.predict(new).table(self.level), "row")
        title = f"Forecasts of the observation ({self.level * 100:g}% intervals)"
        yield Result("predictions", title, table, is_list=True)

    def results(self, fit: Fit, new: pd.DataFrame) -> Iterator[Result]:
        options, level, weights = self.options, self.level, self.options.predict_weights
        table = fit.predict(new, options.of, options.scale, level=level, weights=weights)
        has_response = column_names(fit.formula.split("~")[0] + "~ 1") <= set(new.columns)
        if has_response and fit.family != "cox":
            try:
                table["log_density"] = fit.log_density(new, weights)
            except InputError as error:
                print(f"Note: no log densities. {error}", file=sys.stderr)
        title = f"Predictions of the {options.of} ({level * 100:g}% intervals)"
        yield Result("predictions", title, numbered(table, "row"), is_list=True)
        if self.times:
            curves = fit.survival(numbered(new, "row"), self.times, level)
            yield Result("survival", f"Survival ({level * 100:g}% bands)", curves, is_list=True)
