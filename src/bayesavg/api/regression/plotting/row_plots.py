"""The figures of a fit that are about rows of data."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesavg.api import arguments
from bayesavg.api.regression import prediction
from bayesavg.api.regression.plotting import profiles
from bayesavg.api.regression.plotting.profiles import Chosen
from bayesavg.api.regression.prediction import NewData
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError
from bayesavg.plots import style, ticks
from bayesavg.plots.regression import rows as draw
from bayesavg.regression import residuals
from bayesavg.regression.formula import ColumnSpec

if TYPE_CHECKING:
    from bayesavg.api.regression.fit import Fit

_MOST_BARS = 300
_MOST_LEVELS = 60
_MOST_CURVES, _MOST_BANDS = 8, 4
_PERCENTILES = {"Low": 0.1, "Median": 0.5, "High": 0.9}
_HELD = "Other columns at their medians or modes"


class _Request(NamedTuple):
    observation: bool
    level: float

    @property
    def interval(self) -> str:
        subject = "a new value" if self.observation else "the mean"
        return f"{100 * self.level:g}% interval for {subject}"


class RowPlots:
    def __init__(self, fit: "Fit") -> None:
        self._fit, self._analysis, self._training = fit, fit._analysis, fit._training

    def residuals(self, ax: Axes | None = None) -> Axes:
        """Residuals against the averaged linear predictor, with the largest named.

        They are in the response's units for a linear model, times the root of any weight;
        martingale residuals for a Cox model; and otherwise Pearson's.
        """
        own, family = self._own, self._fit.family
        fitted = residuals.linear_predictor(self._analysis, own.rows)
        linear = "Residual" if own.rows.weights is None else "Weighted residual"
        kind = {"gaussian": linear, "cox": "Martingale residual"}.get(family, "Pearson residual")
        values, names = residuals.residuals(self._analysis, own.rows, fitted), own.frame.index
        if self._training.frame.index.equals(pd.RangeIndex(len(self._training.frame))):
            names = names + 1  # Unnamed rows count from 1, as in messages.
        return draw.residuals(fitted, values, names, (f"Fitted {self._linear_predictor}", kind), ax)

    def predictions(
        self,
        new: Any = None,
        against: str | None = None,
        of: str = "mean",
        level: float = 0.95,
        weights: ColumnSpec | float | None = None,
        offset: ColumnSpec | None = None,
        trials: ColumnSpec | float | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Predictions with intervals, against the observed values or a column.

        Parameters
        ----------
        new
            The rows to predict. The default is the fit's own or, with `against`, rows in which
            that column runs over its range and the others stay at their medians or modes.
        against
            A column. The default is the observed response or, where that is absent, yes/no or a
            survival time, the rows' order by prediction.
        of, level, weights, offset, trials
            As for `Fit.predict`.
        """
        observation = one_of("thing to predict", of, ["mean", "observation"]) == "observation"
        request = _Request(observation, arguments.checked_level(level))
        given = NewData(new, weights, offset, trials)
        if new is None and any(each is not None for each in given):
            raise InputError("weights, offset and trials describe new rows. Pass those as new.")
        if new is None and against is not None:
            ax = self._profile(against, request, ax)
        else:
            chosen = self._own if new is None else self._new(given, observation)
            ax = self._row_by_row(chosen, against, request, ax)
        if self._fit.family == "cox":
            ax.set_yscale("log")
            ticks.on_log_scale(ax.yaxis)
        return ax

    def survival(
        self,
        new: Any = None,
        by: str | None = None,
        level: float | None = 0.95,
        offset: ColumnSpec | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """For a Cox fit: up to eight survival curves, with pointwise bands on up to four.

        Parameters
        ----------
        new
            Rows, one for each curve. The default is the fit's own at the 10th, 50th and 90th
            percentiles of risk, within the largest stratum.
        by
            A column. With `new`, it names the curves. Alone, it gives a curve for each of its
            levels or those percentiles, with the other columns at their medians or modes.
        """
        self._fit._needs("cox", "Survival curves")
        chosen, names, note = self._survivors(NewData(new, offset=offset), by)
        if len(names) > _MOST_CURVES:
            raise InputError(
                f"A figure holds {_MOST_CURVES} survival curves; got {len(names):,}. Pass fewer "
                "rows as new, or use fit.survival(new) for the numbers."
            )
        level = arguments.interval_level(level) if len(names) <= _MOST_BANDS else None
        table = prediction.survival(
            self._analysis, pd.RangeIndex(len(names)), chosen.rows, self._times, level
        )
        curves = [(name, table.xs(at)) for at, name in enumerate(names)]
        notes = [note, "" if level is None else f"{100 * level:g}% pointwise bands"]
        time = style.literal(self._analysis.design.encoder.recipe.response.value.label)
        label = "Time" if time.lower() == "time" else f"Time ({time})"
        return draw.survival(curves, label, ". ".join(filter(None, notes)), ax)  # type: ignore[arg-type]

    @cached_property
    def _own(self) -> Chosen:
        return profiles.own_rows(self._analysis, self._training)

    @property
    def _events(self) -> str:
        """The response, or of two counts the first."""
        return style.literal(self._analysis.design.encoder.recipe.response.value.label)

    @property
    def _linear_predictor(self) -> str:
        if self._fit.family == "cox":
            return "log relative hazard"
        words = {
            "identity": self._events,
            "logit": "log odds",
            "log": f"log mean of {self._events}",
        }
        return words.get(self._fit.link, f"{self._fit.link} of the probability")

    def _predicted(self, observation: bool) -> str:
        if self._fit.family == "cox":
            return "Hazard ratio to the average row"
        if self._fit.family == "binomial" and not observation:
            event = "" if self._fit.event is None else f" = {style.literal(self._fit.event)}"
            return f"Probability of {self._events}{event}"
        return f"Predicted {self._events}"

    def _new(self, new: NewData, observation: bool = False) -> Chosen:
        return profiles.new_rows(self._analysis, self._training, new, observation)

    def _predict(self, chosen: Chosen, request: _Request) -> pd.DataFrame:
        observation, level = request
        columns = prediction.predict(self._analysis, chosen.rows, observation, "response", level)
        return pd.DataFrame(columns)

    def _profile(self, against: str, request: _Request, ax: Axes | None) -> Axes:
        chosen, values = profiles.profile(
            self._analysis, self._training, against, request.observation
        )
        _check_levels(against, values)
        is_curve = values.dtype.kind in draw.CONTINUOUS
        seen = self._own.column(against).to_numpy(dtype=float) if is_curve else None
        table = self._predict(chosen, request).set_axis(values)
        labels = style.literal(against), self._predicted(request.observation)
        return draw.along(table, labels, request.interval, _HELD, ax, is_curve=is_curve, seen=seen)

    def _row_by_row(
        self, whole: Chosen, against: str | None, request: _Request, ax: Axes | None
    ) -> Axes:
        chosen, note = self._spread_out(whole)
        label, table = self._predicted(request.observation), self._predict(chosen, request)
        if against is not None:
            table = table.set_axis(pd.Index(chosen.column(against)))
            table = table[table.index.notna()].sort_index(kind="stable")
            _check_levels(against, table.index)
            labels, is_curve = (style.literal(against), label), _is_curve(chosen, against)
            return draw.along(table, labels, request.interval, note, ax, is_curve=is_curve)
        observed = self._observed(chosen, request.observation)
        if observed is None or np.isin(observed, [0, 1]).all():
            return draw.ranked(table, observed, label, request.interval, note, ax)
        is_share = self._fit.family == "binomial" and not request.observation
        response = f"share of {self._events}" if is_share else self._events
        return draw.against_observed(table, observed, response, request.interval, note, ax)

    def _observed(self, chosen: Chosen, observation: bool) -> Floats | None:
        rows = chosen.rows
        if rows.y is None or rows.status is not None:
            return None
        return rows.y if observation or rows.trials is None else rows.y / rows.trials

    def _spread_out(self, whole: Chosen) -> tuple[Chosen, str]:
        """No more rows than can be told apart, from the lowest prediction to the highest."""
        if (count := len(whole.frame)) <= _MOST_BARS:
            return whole, ""
        order = np.argsort(residuals.linear_predictor(self._analysis, whole.rows), kind="stable")
        at = order[np.linspace(0, count - 1, _MOST_BARS).round().astype(int)]
        return whole.take(at), f"{_MOST_BARS} of {count:,} rows, evenly spread over the predictions"

    def _survivors(self, new: NewData, by: str | None) -> tuple[Chosen, list[str], str]:
        """The rows whose curves to draw, their names, and a note on them."""
        if new.table is not None:
            chosen = self._new(new)
            return (
                chosen,
                _names(by, chosen.column(by)) if by else style.literals(chosen.frame.index),
                "",
            )
        if by is not None:
            shares = list(_PERCENTILES.values())
            chosen, values = profiles.profile(self._analysis, self._training, by, quantiles=shares)
            return chosen, _names(by, values), _HELD
        own, note = self._own, "Rows at the 10th, 50th and 90th percentiles of risk"
        if own.rows.strata is not None and (strata := self._analysis.design.encoder.strata):
            largest = np.bincount(own.rows.strata).argmax()
            own, note = (
                own.take(np.flatnonzero(own.rows.strata == largest)),
                f"{note}, in {style.literal(strata[largest])}",
            )
        order = np.argsort(residuals.linear_predictor(self._analysis, own.rows), kind="stable")
        at = [order[round(share * (len(order) - 1))] for share in _PERCENTILES.values()]
        return own.take(np.array(at)), [f"{word} risk" for word in _PERCENTILES], note

    @property
    def _times(self) -> Floats:
        """The start, the event times or an even choice of them, and the end."""
        rows = self._analysis.design.rows
        assert rows.y is not None
        assert rows.status is not None
        events = np.quantile(rows.y[rows.status > 0], np.linspace(0, 1, 500), method="nearest")
        start = min(rows.y.min(), 0) if rows.entry is None else rows.entry.min()
        return np.unique(np.concatenate([events, [start, rows.y.max()]]))


def _names(column: str, values: Any) -> list[str]:
    return [f"{style.literal(column, 20)} = {text}" for text in style.literals(values, 24)]


def _is_curve(chosen: Chosen, against: str) -> bool:
    """Whether the rows differ in that numeric column alone, and are enough to join."""
    varying = chosen.frame.columns[chosen.frame.nunique() > 1]
    column = chosen.column(against)
    return (
        column.dtype.kind in draw.CONTINUOUS and column.nunique() > 5 and set(varying) <= {against}
    )


def _check_levels(name: str, values: "pd.Index[Any]") -> None:
    if not len(values):
        raise InputError(f"There is nothing to draw: {name!r} is missing in every row.")
    if values.dtype.kind not in draw.CONTINUOUS and values.nunique() > _MOST_LEVELS:
        raise InputError(
            f"{name!r} has {values.nunique():,} levels, and a figure holds {_MOST_LEVELS}. Pass "
            "the rows for some of them as new."
        )
