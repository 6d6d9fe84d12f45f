"""The result of `ba.dynamic`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesavg.api.arguments import warn_of
from bayesavg.api.dynamic.backtest import backtest, benchmark_for
from bayesavg.api.dynamic.history import History
from bayesavg.api.dynamic.study import Study
from bayesavg.api.dynamic.summary import summarise
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.checks import whole_number
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.core.tasks import Runner
from bayesavg.io.frames import as_frame
from bayesavg.io.output import FilePath
from bayesavg.report.document import Document, Summarised
from bayesavg.report.numbers import cell

if TYPE_CHECKING:
    from bayesavg.api.distribution import Distribution
    from bayesavg.api.dynamic.plotting import DynamicPlots


class DynamicFit(Summarised):
    """Regressions averaged over time. `print` it for a summary.

    Its tables are on the data's index. A forecast uses only earlier responses; everything else in
    a row is what was known once that row's response was in.
    """

    def __init__(self, study: Study, runner: Runner) -> None:
        self._study, self._runner = study, runner

    # What was done

    @property
    def notices(self) -> list[Notice]:
        """Missing values, uneven dates and the like. Each is text, with a `kind`."""
        return self._study.notices()

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(term.label for term in self._study.design.terms)

    @property
    def n_models(self) -> int:
        return len(self._study.average.problem.models)

    @property
    def observed(self) -> "pd.Series[float]":
        """The response."""
        return self._series(self._study.design.y, self._study.design.response)

    # Forecasts

    @property
    def forecasts(self) -> pd.DataFrame:
        """The average's mean and sd, and its log density at the response. NaN in the warm-up."""
        found = self._study.average.forecasts
        columns = [found.mean + self._study.design.offset, found.sd, found.log_density]
        return self._table(np.column_stack(columns), ["mean", "sd", "log_density"])

    @property
    def variances(self) -> pd.DataFrame:
        """The parts of each forecast's variance: noise, coefficients, and models' disagreement."""
        found = self._study.average.forecasts
        return self._table(np.column_stack(found[2:]), found._fields[2:])

    @property
    def selection(self) -> pd.DataFrame:
        """The forecast of the model that was most probable beforehand, with its terms."""
        found = self._study.average.selection
        found = found._replace(mean=found.mean + self._study.design.offset)
        table = self._table(np.column_stack(found), ["terms", *found._fields[1:]])
        labels = {model: self._study.terms_of(int(model)) for model in set(table["terms"].dropna())}
        terms = pd.Series([*map(labels.get, table["terms"])], dtype=object)
        return table.assign(terms=terms.to_numpy())

    def distribution(self, rows: Any = slice(None)) -> "Distribution":
        """The whole forecast of each row, or of those at some positions."""
        try:
            positions = np.atleast_1d(np.arange(len(self._study.design.y))[rows])
        except IndexError, TypeError:
            raise InputError("rows must be positions in the data, a slice or a mask.") from None
        in_time = np.argsort(self._study.history.order)[positions]
        return self._distribution(self._study, in_time)

    def predict(self, new: Any = None) -> "Distribution":
        """The forecasts that `update(new)` would add, without the update.

        With no `new`: those of the rows after the last response, at least `horizon` of them.
        """
        study = self._study
        if new is not None:
            history, count = self._with(new, study.unlagged)
            added = np.argsort(history.order)[len(history.frame) - count :]
            return self._distribution(study.continued(history, self._runner), added)
        if (ahead := self._ahead()) is None:
            lacking = f"its {quoted(study.unlagged)}" if study.unlagged else "a lagged value"
            raise InputError(
                f"The next row has no forecast, because {lacking} is unknown. Pass the row to "
                "predict(), or use lag() of values that are known."
            )
        return ahead

    def backtest(self, benchmark: Any = None, start: Any = None) -> pd.DataFrame:
        """Score averaging and selection against a benchmark, on the rows that all forecast.

        Parameters
        ----------
        benchmark
            One model's formula, or another `DynamicFit` of the same rows. The default is the model
            with only the terms that all models share.
        start
            The date, or without dates the label, of the first row to score.
        """
        return backtest(self._study, self._rival(benchmark), start)

    # Terms and models

    @property
    def inclusion(self) -> pd.DataFrame:
        """The probability that each term is in the model."""
        return self._table(self._study.average.inclusion, self.terms)

    @property
    def size(self) -> "pd.Series[float]":
        """The expected number of terms."""
        return self._series(self._study.average.inclusion.sum(axis=1), "size")

    @property
    def coefficients(self) -> pd.DataFrame:
        """Each coefficient's mean over all models, with zero where it is left out."""
        return self._table(self._study.average.coefficients[0], self._study.design.columns)

    @property
    def coefficient_sd(self) -> pd.DataFrame:
        return self._table(self._study.average.coefficients[1], self._study.design.columns)

    @property
    def forgetting(self) -> pd.DataFrame:
        """The probability of each pair of a coefficient and a model forgetting factor."""
        names = ["coefficient_forgetting", "model_forgetting"]
        pairs = pd.MultiIndex.from_tuples(self._study.request.settings.grid, names=names)
        return self._table(self._study.average.grid_probability, pairs)

    def models(self, count: int = 10) -> pd.DataFrame:
        """The most probable models after the last row: terms, probability and size."""
        best, probabilities = self._best(count)
        terms = [self._study.terms_of(model) for model in best]
        columns = {"terms": terms, "probability": probabilities, "size": [*map(len, terms)]}
        return pd.DataFrame(columns, pd.RangeIndex(1, len(best) + 1, name="rank"))

    def weights(self, count: int = 10) -> pd.DataFrame:
        """The probability after each row of the models that `models(count)` lists."""
        from bayesavg.forecasts.dynamic.components import probabilities

        best = self._best(count)[0]
        labels = [cell(self._study.terms_of(model)) for model in best]
        return self._table(probabilities(self._study.average, best, self._runner), labels)

    # Carrying on

    def update(self, new: Any) -> Self:
        """Take in more rows, in place, with the same result as one run on them all.

        `new` is a frame, a file's path, or one row as a Series or a dictionary. A row at the end
        that still lacks its response can be given again, under the same date or label.
        """
        design = self._study.design
        history, _ = self._with(new, design.sources - design.explained)
        self._study = self._study.continued(history, self._runner)
        warn_of(self.notices)
        return self

    def save(self, path: FilePath) -> None:
        """Write a file from which `ba.load` can carry on."""
        from bayesavg.api.dynamic import saved

        saved.save(self._study, path)

    # Showing

    @property
    def plot(self) -> "DynamicPlots":
        from bayesavg.api.dynamic.plotting import DynamicPlots

        return DynamicPlots(self)

    def summary(self, models: int = 5) -> Document:
        return summarise(self._study, self.models(models))

    @property
    def _sources(self) -> set[str]:
        return set(self._study.design.sources)

    def _with(self, new: Any, needed: Iterable[str]) -> tuple[History, int]:
        """The history with these rows, and their number."""
        study = self._study
        if isinstance(new, pd.Series):
            new = new.to_frame().T.infer_objects()
            if new.index[0] != 0:  # A row's name is its label, which may be its date.
                new = new.rename_axis(study.history.frame.index.names)
        frame = as_frame(new, study.design.sources)
        if lacking := sorted(set(needed) - {*frame.columns, *frame.index.names}):
            raise InputError(
                f"The new rows lack {quoted(lacking)}. Give every column that the formula uses, "
                "empty where its value is unknown."
            )
        if not len(frame):
            return study.history, 0
        return study.history.extended(frame, study.known, study.design.explained), len(frame)

    def _ahead(self) -> "Distribution | None":
        """The forecasts of the rows to come, or None if there are none."""
        study = self._study
        lacking = study.known + study.request.settings.horizon - len(study.design.y)
        count = 0 if study.unlagged else max(lacking, 0)
        longer = study.continued(study.history.padded(count), self._runner) if count else study
        rows = np.arange(study.known, len(longer.design.y))
        if np.isnan(longer.average.forecasts.mean[rows]).all():
            return None
        labels = study.history.labels_ahead(count)[rows]
        return replace(self._distribution(longer, rows), index=labels)

    def _distribution(self, study: Study, rows: Ints) -> "Distribution":
        from bayesavg.api.distribution import Distribution
        from bayesavg.forecasts.dynamic.components import mixture

        distinct, places = np.unique(rows, return_inverse=True)
        found = mixture(study.average, distinct, study.design.offset[distinct], self._runner)
        index = study.history.frame.index[study.history.order[rows]]
        return Distribution(found.take(places), index, study.design.response)

    def _rival(self, benchmark: Any) -> Study:
        given = benchmark._study if isinstance(benchmark, DynamicFit) else benchmark
        return benchmark_for(self._study, given, self._runner)

    def _best(self, count: int) -> tuple[Ints, Floats]:
        probabilities = self._study.average.latest_probabilities
        best = np.argsort(-probabilities, kind="stable")[: whole_number("count", count, 1)]
        return best, probabilities[best]

    def _table(self, in_time: Floats, columns: "Sequence[str] | pd.Index[Any]") -> pd.DataFrame:
        history = self._study.history
        labels = columns if isinstance(columns, pd.Index) else list(columns)
        return pd.DataFrame(in_time[np.argsort(history.order)], history.frame.index, labels)

    def _series(self, in_time: Floats, name: str) -> "pd.Series[float]":
        return self._table(in_time[:, None], [name])[name]

    def _dated(self, table: Any) -> Any:
        """One of the tables in time order, on the dates if there are any."""
        return table.iloc[self._study.history.order].set_axis(self._study.history.axis)
