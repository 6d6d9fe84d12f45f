"""What a fit says about rows of data."""

from typing import Any

import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.regression import coefficients, prediction
from bayesavg.api.regression.prediction import NewData, Training
from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.formula import ColumnSpec


class Predictor:
    def __init__(self, analysis: Analysis, training: Training) -> None:
        self._analysis, self._training = analysis, training

    def predict(
        self,
        new: Any = None,
        of: str = "mean",
        scale: str = "response",
        level: float | None = 0.95,
        weights: ColumnSpec | float | None = None,
        offset: ColumnSpec | None = None,
        trials: ColumnSpec | float | None = None,
    ) -> pd.DataFrame:
        """The mean, sd and interval of the regression mean, or of a new ``"observation"``.

        Rows with a missing predictor give missing values. Without `new`, the fit's data are used.
        Predictions are of the formula's response as written: of log(y), for ``log(y) ~ x``. Models
        are averaged on the `scale` asked for: ``"response"`` or ``"link"``.
        """
        observation = one_of("thing to predict", of, ["mean", "observation"]) == "observation"
        scale, level = one_of("scale", scale, ["response", "link"]), arguments.interval_level(level)
        data = NewData(new, weights, offset, trials)
        index, rows = prediction.encode(self._analysis, self._training, data, observation)
        columns = prediction.predict(self._analysis, rows, observation, scale, level)
        return coefficients.as_table(columns, index)

    def class_probabilities(
        self, new: Any = None, offset: ColumnSpec | None = None
    ) -> pd.DataFrame:
        """For a binomial fit: each row's probability of each class. The event comes second."""
        self._needs("binomial", "Class probabilities")
        event = self.predict(new, level=None, offset=offset)["mean"]
        classes = self._analysis.design.encoder.classes or ("failure", "event")
        return pd.DataFrame(dict(zip(classes, (1 - event, event), strict=True)))

    def survival(
        self,
        new: Any = None,
        times: Any = None,
        level: float | None = 0.95,
        offset: ColumnSpec | None = None,
    ) -> pd.DataFrame:
        """For a Cox fit: each row's averaged survival curve, with a pointwise band, by (row, time).

        The default `times` are the event times, or 200 of them.
        """
        self._needs("cox", "Survival curves")
        index, rows = prediction.encode(
            self._analysis, self._training, NewData(new, offset=offset), strata=True
        )
        return prediction.survival(
            self._analysis, index, rows, times, arguments.interval_level(level)
        )

    def log_density(
        self,
        new: Any = None,
        weights: ColumnSpec | float | None = None,
        offset: ColumnSpec | None = None,
        trials: ColumnSpec | float | None = None,
    ) -> "pd.Series[float]":
        """The predictive log density of each row's response."""
        data = NewData(new, weights, offset, trials)
        index, rows = prediction.encode(
            self._analysis, self._training, data, observation=True, response=True
        )
        return pd.Series(prediction.log_density(self._analysis, rows), index, name="log_density")

    def _needs(self, family: str, what: str) -> None:
        if (own := self._analysis.family.response.family) != family:
            raise InputError(f'{what} need family="{family}"; this fit is {own}.')
