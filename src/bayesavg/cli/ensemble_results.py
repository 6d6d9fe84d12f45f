"""What `bayesavg ensemble` prints, writes and draws."""

import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesavg.api.ensemble.cases import show_lead
from bayesavg.api.ensemble.rolling import RollingEnsemble
from bayesavg.api.ensemble.single import Ensemble
from bayesavg.cli import output
from bayesavg.cli.values import numbers_in
from bayesavg.core.errors import InputError, Notice, ReliabilityWarning
from bayesavg.io.dates import show_date
from bayesavg.io.frames import as_frame
from bayesavg.report.document import Section, Table

if TYPE_CHECKING:
    from bayesavg.cli.ensemble import EnsembleOutputs, ForecastOptions


class Report:
    def __init__(
        self,
        fit: Ensemble | RollingEnsemble,
        new: pd.DataFrame | None,
        options: "ForecastOptions",
        outputs: "EnsembleOutputs",
    ) -> None:
        self._fit, self._new, self._options, self._outputs = fit, new, options, outputs
        self._thresholds = numbers_in("--thresholds", options.thresholds)
        self._quantiles = numbers_in("--quantiles", options.quantiles)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ReliabilityWarning)
            self._distribution = fit.predict(new)
        later = [Notice(f"In --predict: {each.message}", doubtful=True) for each in caught]
        self._notices = [*fit.notices, *later]
        self._verification = self._windows = None
        if options.verify:
            thresholds = self._thresholds or None
            self._verification = fit.verify(new, level=options.level, thresholds=thresholds)
            self._notices += self._verification.notices
        if lengths := numbers_in("--compare-windows", options.compare_windows):
            if not isinstance(fit, RollingEnsemble):
                raise InputError("--compare-windows needs a rolling fit. Give --window too.")
            self._windows = fit.compare_windows(lengths)
        asked = new is not None or ((self._quantiles or self._thresholds) and not options.verify)
        self._shown = self.forecasts if asked and not outputs.table else None

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        whole, cases = self._distribution, self._fit._read(self._new)
        table = whole.table(0.95 if self._options.level is None else self._options.level)
        for probability in self._quantiles:
            table[f"quantile {probability:g}"] = whole.quantile(probability)
        for threshold in self._thresholds:
            table[f"P(> {threshold:.12g})"] = whole.exceedance(threshold)
        labels = _as_text(pd.DataFrame(cases.labels(), pd.RangeIndex(len(table))))
        return pd.concat([labels.set_axis(table.index), table], axis=1)

    def draw(self, name: str, ax: Any) -> Any:
        plot, options, new = self._fit.plot, self._outputs, self._new
        if name == "weights":
            return plot.weights(options.plot_station, options.plot_lead, ax)
        if name == "fan":
            return plot.fan(options.plot_station, options.plot_lead, new, ax=ax)
        if name == "density":
            row = options.plot_row
            if row is not None and not 0 < row <= len(self._distribution):
                raise InputError(f"--plot-row must be from 1 to {len(self._distribution):,}.")
            return plot.density(row and row - 1, new, self._options.level or 0.95, ax)
        return getattr((self._verification or self._fit.verify(new)).plot, name)(ax=ax)

    def show(self) -> None:
        output.print_notices(self._notices)
        print(self._json() if self._options.json else self._text())

    def _text(self) -> str:
        more: list[Section] = []
        if self._verification is not None:
            more += [s for s in self._verification.summary().sections if isinstance(s, Table)]
        if self._windows is not None:
            legend = "difference is from the best length."
            more.append(Table.of("Lengths of window", self._windows, legend))
        if self._shown is not None:
            more.append(Table.of("Forecasts", self._shown))
        return output.as_text(self._fit.summary(), more)

    def _json(self) -> str:
        fit, checked = self._fit, self._verification
        document: dict[str, Any]
        if isinstance(fit, Ensemble):
            names = ("weights", "log_likelihood", "parameters")
            document = {name: getattr(fit, name) for name in names} | {"rows": fit.n_rows}
        else:
            document = {"fits": _fits(fit)}
        if checked is not None:
            document |= {"level": checked.level, "scores": checked.scores, "ranks": checked.ranks}
        optional = {"windows": self._windows, "forecasts": self._shown}
        document |= {name: table for name, table in optional.items() if table is not None}
        return output.as_json(document | {"notices": self._notices})


def read_table(path: str, wanted: set[str], reading: dict[str, Any]) -> pd.DataFrame:
    return output.numbered(as_frame(path, wanted, **reading), "row")


def _fits(fit: RollingEnsemble) -> list[dict[Any, Any]]:
    parameters = fit.parameters
    records = _as_text(parameters.index.to_frame(index=False))
    records["log_likelihood"] = fit.log_likelihood.to_numpy()
    for name in parameters.columns.unique(0):
        by_member = pd.DataFrame(parameters[name]).to_dict("records")
        records["weights" if name == "weight" else name] = pd.Series(by_member)
    return records.to_dict("records")


def _as_text(labels: pd.DataFrame) -> pd.DataFrame:
    shows: dict[str, Any] = {"date": show_date, "lead": show_lead, "station": str}
    texts = {name: labels[name].astype("category").map(shows[name]) for name in labels.columns}
    return pd.DataFrame(texts, labels.index, dtype=object)
