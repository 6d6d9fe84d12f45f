"""A fit for each date, on the dates before it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesavg.api.arguments import warn_of
from bayesavg.api.ensemble.base import Calibrated, published
from bayesavg.api.ensemble.cases import Cases, Layout, show_lead
from bayesavg.api.ensemble.notices import coverage_notices, window_notices
from bayesavg.api.ensemble.single import Ensemble
from bayesavg.api.ensemble.verification import date_numbers
from bayesavg.core.arrays import Bools, Ints
from bayesavg.core.checks import whole_number
from bayesavg.core.distributions import Mixture
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.tasks import Runner
from bayesavg.forecasts.ensemble import windows
from bayesavg.forecasts.ensemble.fitting import Calibration, Settings, forecast
from bayesavg.forecasts.ensemble.scores import error_of_mean
from bayesavg.io.dates import read_dates, show_date
from bayesavg.report.document import Document, Table
from bayesavg.report.numbers import probability

_MOST_CHECKED = 5000


@dataclass(frozen=True)
class Schedule:
    window: int
    by_station: bool
    runner: Runner


class _Fits(NamedTuple):
    plan: windows.Plan
    outcomes: list[windows.Outcome]

    def fitted(self) -> Bools:
        return windows.has_fit(self.outcomes, self.plan.choice)


class RollingEnsemble(Calibrated):
    """An ensemble calibrated afresh for each date. `ba.ensemble` makes it, given a window.

    Every forecast uses only what had been observed when it was issued. The tables have a row for
    each date with a fit; also for each station, and each lead, where those are fitted apart.
    """

    def __init__(
        self,
        settings: Settings,
        layout: Layout,
        cases: Cases,
        schedule: Schedule,
        notices: list[Notice],
    ) -> None:
        super().__init__(settings, layout, cases)
        self._schedule = schedule
        self._needs = ("dates", "stations") if schedule.by_station else ("dates",)
        self._fits = self._fit(cases, schedule.window)
        self.notices = [*notices, *window_notices(*self._fits, cases), *self._check_coverage()]

    @property
    def weights(self) -> pd.DataFrame:
        """A column for each member."""
        return pd.DataFrame(self.parameters["weight"])

    @property
    def parameters(self) -> pd.DataFrame:
        """A column for each parameter and member, so that `parameters["sd"]` is a table."""
        stacked = windows.stack_parameters(self._fits.outcomes, np.asarray(self._choices))
        index = self._choices.index
        tables = {k: pd.DataFrame(v, index, self.members) for k, v in published(stacked).items()}
        return pd.concat(tables, axis=1, names=["parameter"])

    @property
    def log_likelihood(self) -> "pd.Series[float]":
        """Of each fit, summed over its training rows."""
        values = [self._calibration(window).log_likelihood for window in self._choices]
        return pd.Series(values, self._choices.index, name="log_likelihood")

    def at(self, date: Any, station: Any = None, lead: Any = None) -> Ensemble:
        """The fit that forecasts this date. Give the station or the lead if each has its own."""
        chosen = self._choices[self._matching(self._choices.index, station, lead)]
        time = read_dates([date], "date", self._layout.date_order)[0]
        chosen = chosen[chosen.index.get_level_values("date") == time]
        if chosen.empty:
            raise InputError(
                f"There is no fit for {show_date(time)}. weights.index lists the fits."
            )
        window = int(chosen.iloc[0])
        training = self._cases.take(self._fits.plan.rows(window))
        return Ensemble(self._settings, self._layout, training, self._calibration(window), [])

    def compare_windows(self, lengths: Iterable[int]) -> pd.DataFrame:
        """The mean CRPS under each length of window, on the rows that all of them forecast.

        `difference` is from the best length, and `difference_se` is its standard error.
        """
        listed = lengths if isinstance(lengths, Iterable) else [lengths]
        lengths = sorted({whole_number("Each window", each, 1) for each in listed})
        if not lengths:
            raise InputError("Give some lengths to compare, such as [10, 20, 30].")
        usable = self._cases.usable()
        cases = self._cases.take(usable)
        cases = cases.take(np.flatnonzero(self._plan(cases, lengths[-1]).choice >= 0))
        mixtures = (self._forecast(self._fit(cases, length), cases) for length in lengths)
        scores = np.array([mixture.crps(cases.observed) for mixture in mixtures])
        if not len(shared := np.flatnonzero(~np.isnan(scores).any(axis=0))):
            raise InputError("No row has a forecast under every length. Try longer windows.")
        scores, dates = scores[:, shared], date_numbers(cases.take(shared))
        gaps = scores - scores[scores.mean(axis=1).argmin()]
        columns = {"crps": scores.mean(axis=1), "difference": gaps.mean(axis=1)}
        errors = [error_of_mean(each, dates) for each in gaps]
        table = pd.DataFrame(columns, pd.Index(lengths, name="window"))
        return table.assign(difference_se=errors, rows=len(shared))

    def summary(self) -> Document:
        weights, leads = self.weights, self._cases.labels()["lead"].unique().sort_values()
        dates = weights.index.get_level_values("date")
        pooling = "by station" if self._schedule.by_station else "pooled"
        facts = {
            "Window": f"{self._schedule.window:,} dates, {pooling}",
            "Lead": ", ".join(map(show_lead, leads)),
            "Forecasts": f"{self._fits.fitted().sum():,} rows, on {dates.nunique():,} dates from "
            f"{show_date(dates.min())} to {show_date(dates.max())}",
        }
        spans = {"mean": weights.mean(), "least": weights.min(), "most": weights.max()}
        table = pd.DataFrame(spans).assign(latest=weights[dates == dates.max()].mean())
        return self._document(facts, Table("Weights", table.map(probability)))

    @cached_property
    def _choices(self) -> "pd.Series[int]":
        """The window of each distinct forecast."""
        keys = pd.DataFrame({"date": self._cases.times} | self._parts(self._cases))
        if keys["lead"].nunique() == 1:
            keys = keys.drop(columns="lead")
        table = keys.assign(window=self._fits.plan.choice)[self._fits.fitted()].drop_duplicates()
        choices: pd.Series[int] = table.set_index(list(keys))["window"]
        return choices.sort_index()

    def _check_coverage(self) -> list[Notice]:
        rows = np.flatnonzero(self._fits.fitted() & ~np.isnan(self._cases.observed))
        if len(rows) > _MOST_CHECKED:
            rows = np.random.default_rng(0).choice(rows, _MOST_CHECKED, replace=False)
        cases, plan = self._cases.take(rows), self._fits.plan
        fits = self._fits._replace(plan=plan._replace(choice=plan.choice[rows]))
        return coverage_notices(self._forecast(fits, cases), cases, self._settings)

    def _matching(self, index: "pd.Index[Any]", station: Any, lead: Any) -> Any:
        """The rows of `index` that belong to one series."""
        mask = np.ones(len(index), bool)
        for name, wanted in (("station", station), ("lead", lead)):
            if name in index.names:
                mask &= self._layout.picks(index.get_level_values(name), name, wanted)
        return mask

    def _calibration(self, window: int) -> Calibration:
        outcome = self._fits.outcomes[window]
        assert isinstance(outcome, Calibration)
        return outcome

    def _parts(self, cases: Cases) -> dict[str, Any]:
        apart = ("station", "lead") if self._schedule.by_station else ("lead",)
        return {name: cases.labels()[name] for name in apart}

    def _plan(self, targets: Cases, length: int) -> windows.Plan:
        own, other = (cases.labels()["date"] for cases in (self._cases, targets))
        if isinstance(own, pd.DatetimeIndex) != isinstance(other, pd.DatetimeIndex):
            raise InputError("Write the new rows' dates in the form that the training rows use.")
        both = pd.concat([pd.DataFrame(self._parts(cases)) for cases in (self._cases, targets)])
        series = np.asarray(both.groupby(list(both), sort=False).ngroup())
        history, future = (
            _calendar(self._cases, series[: len(own)]),
            _calendar(targets, series[len(own) :]),
        )
        return windows.plan_windows(history, self._cases.usable(), future, length)

    def _fit(self, targets: Cases, length: int) -> _Fits:
        plan, cases = self._plan(targets, length), self._cases
        if not len(plan.spans):
            raise InputError(
                f"No forecast has {length:,} dates of observations before its issue"
                f"{' at its station' * self._schedule.by_station}. The data hold "
                f"{cases.labels()['date'][cases.usable()].nunique():,} such dates in all. "
                "Shorten the window, or check the lead."
            )
        runner = self._schedule.runner
        outcomes = windows.fit_windows(
            self._settings, cases.forecasts, cases.observed, plan, runner
        )
        if all(isinstance(each, str) for each in outcomes):
            raise InputError(f"No window of {length:,} dates could be fitted. {outcomes[0]}")
        return _Fits(plan, outcomes)

    def _forecast(self, fits: _Fits, cases: Cases) -> Mixture:
        parameters = windows.stack_parameters(fits.outcomes, fits.plan.choice)
        return forecast(self._settings.family, parameters, cases.forecasts)

    def _mixture(self, cases: Cases) -> Mixture:
        if cases.forecasts is self._cases.forecasts:
            return self._forecast(self._fits, cases)
        fits = self._fit(cases, self._schedule.window)
        warn_of(window_notices(*fits, cases, expected=False))
        return self._forecast(fits, cases)


def _calendar(cases: Cases, series: Ints) -> windows.Calendar:
    times, leads = (cases.labels()[name].to_numpy() for name in ("date", "lead"))
    # With times such as 0.1, 0.2 and 0.3, rounding must not push the last known one out.
    slack = 1e-9 * leads if leads.dtype.kind == "f" else 0 * leads
    return windows.Calendar(times, times - leads + slack, series)
