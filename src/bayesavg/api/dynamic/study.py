"""From a formula and its rows to the filters' problem, and the notices that go with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesavg.api.dynamic.history import History
from bayesavg.api.running import resuming
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.core.tasks import Runner
from bayesavg.forecasts.dynamic.averages import Average
from bayesavg.forecasts.dynamic.filtering import Problem
from bayesavg.forecasts.dynamic.models import MOST_COLUMNS, Models, subsets
from bayesavg.forecasts.dynamic.settings import Settings
from bayesavg.forecasts.dynamic.start import Series, find_start
from bayesavg.io.output import FilePath
from bayesavg.regression.formula.sequential import SequentialDesign, encode_in_order

_MEDIAN_SCORE = 0.6745
"""Of the size of a standard normal."""


@dataclass(frozen=True)
class Request:
    formula: str | Sequence[str]
    always: Sequence[str]
    heredity: bool
    max_size: int | None
    settings: Settings

    def encode(self, history: History) -> SequentialDesign:
        reserved = {history.date} if isinstance(history.date, str) else set()
        design = encode_in_order(self.formula, history.in_time, self.always, reserved, MOST_COLUMNS)
        horizon = self.settings.horizon
        if recent := sorted((name, lag) for name, lag in design.lags if 0 < lag < horizon):
            raise InputError(
                f"A forecast {horizon} rows ahead cannot use {recent[0][0]!r} at lag "
                f"{recent[0][1]}, which is not yet known. Make every lag {horizon} or more."
            )
        return design

    def pose(self, design: SequentialDesign, models: Models | None = None) -> Problem:
        series = Series(design.x, design.y - design.offset, design.columns)
        models = models or self._models(design)
        start = find_start(series, self.settings, models.most_terms)
        return Problem(series, start, models, self.settings)

    def _models(self, design: SequentialDesign) -> Models:
        terms = design.terms
        widths = np.array([len(term.columns) for term in terms], np.int64)
        if design.listed is not None:
            return Models(np.array([np.isin(range(len(terms)), m) for m in design.listed]), widths)
        parents = [
            [j for j, other in enumerate(terms) if self.heredity and other.variables < t.variables]
            for t in terms
        ]
        return Models(subsets(parents, design.always, self.max_size), widths)


@dataclass(frozen=True)
class Study:
    """A request, carried out."""

    request: Request
    history: History
    design: SequentialDesign
    average: Average

    @classmethod
    def of(
        cls, request: Request, history: History, runner: Runner, checkpoint: FilePath | None = None
    ) -> Self:
        problem = request.pose(design := request.encode(history))
        with resuming(runner, checkpoint, ("dynamic", problem)) as recorded:
            return cls(request, history, design, Average.of(problem, recorded))

    def continued(self, history: History, runner: Runner) -> Self:
        design = self.request.encode(history)
        same = self.average.problem.models if design.columns == self.design.columns else None
        average = Average.of(self.request.pose(design, same), runner, self.average)
        return replace(self, history=history, design=design, average=average)

    @property
    def known(self) -> int:
        """How many rows there are, up to the last with a response."""
        return int(np.flatnonzero(~np.isnan(self.design.y))[-1]) + 1

    @property
    def unlagged(self) -> list[str]:
        return sorted(name for name, lag in self.design.lags if not lag)

    def terms_of(self, model: int) -> tuple[str, ...]:
        members = self.average.problem.models.members[model]
        return tuple(self.design.terms[term].label for term in np.flatnonzero(members))

    def notices(self) -> list[Notice]:
        design, problem = self.design, self.average.problem
        start, notices = problem.start, self.history.notices()
        lacks_x = np.isnan(design.x[start.first :, 0])
        if count := int((np.isnan(design.y[start.first :]) & ~lacks_x).sum()):
            text = f"{count:,} row(s) have no response, so they update nothing."
            notices.append(Notice(text, "missing-response"))
        if count := int(lacks_x.sum()):
            text = f"{count:,} row(s) lack a predictor, so they have no forecast or update."
            notices.append(Notice(text, "missing-predictor"))
        used = design.x[problem.series.observed]
        constant = np.array(design.columns[1:])[(used == used[0]).all(axis=0)[1:]]
        if len(constant):
            text = f"Constant so far, so the data say nothing of its effect: {quoted(constant)}."
            notices.append(Notice(text, "constant-column"))
        if (horizon := problem.settings.horizon) > 1 and self.unlagged:
            text = (
                f"These have no lag, so they are taken as known {horizon} rows in advance: "
                f"{quoted(self.unlagged)}."
            )
            notices.append(Notice(text, "known-in-advance"))
        return notices + self._spread_notices()

    def _spread_notices(self) -> list[Notice]:
        found = self.average.forecasts
        scores = np.abs(self.average.problem.series.y - found.mean) / found.sd
        recent = np.array_split(scores[~np.isnan(scores)], 2)[1]
        if len(recent) < 20 or 1 / 3 < (ratio := np.median(recent) / _MEDIAN_SCORE) < 3:
            return []
        text = (
            f"Over the last {len(recent):,} forecasts, errors were typically {ratio:.2g} times the "
            f"size expected, so intervals are too {'wide' if ratio < 1 else 'narrow'}. Look for "
            "outliers, or change variance, variance_forgetting or warmup."
        )
        return [Notice(text, "miscalibrated", doubtful=True)]
