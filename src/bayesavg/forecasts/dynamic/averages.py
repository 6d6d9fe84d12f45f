"""Joins the runs at each pair of forgetting factors, and returns to the data's rows and units."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner
from bayesavg.forecasts.dynamic import kernel
from bayesavg.forecasts.dynamic.filtering import Problem, Run, run_filters
from bayesavg.forecasts.dynamic.kernel import SCALE, SUMS
from bayesavg.forecasts.dynamic.steps import Steps, plan_steps

_LEAST_LOG_WEIGHT = -1e10
"""Log densities are differences of log weights, which here still have six decimals."""


class Forecasts(NamedTuple):
    """By the row that is forecast. The last three add up to its variance."""

    mean: Floats
    log_density: Floats
    noise: Floats
    coefficients: Floats
    models: Floats

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.noise + self.coefficients + self.models)


class Selection(NamedTuple):
    """The most probable model when each row was forecast, and its own forecast."""

    model: Floats
    probability: Floats
    mean: Floats
    sd: Floats
    log_density: Floats


@dataclass(frozen=True)
class Average:
    problem: Problem
    runs: list[Run]

    @classmethod
    def of(cls, problem: Problem, runner: Runner, earlier: "Average | None" = None) -> Self:
        """Carries on from `earlier`, if the problem only adds to its rows."""
        points = range(len(problem.settings.grid))
        past = earlier.runs if earlier and earlier._leads_to(problem) else [None for _ in points]
        with np.errstate(over="ignore", invalid="ignore"):
            runs = [run_filters(problem, point, runner, past[point]) for point in points]
        for run in runs:
            _check_digits(run, problem.start.ready)
        return cls(problem, runs)

    def _leads_to(self, problem: Problem) -> bool:
        old, new = self.problem, problem
        known = np.flatnonzero(old.series.observed)[-1] + 1
        return (
            old.series.names == new.series.names
            and np.array_equal(old.series.x[:known], new.series.x[:known], equal_nan=True)
            and np.array_equal(old.series.y[:known], new.series.y[:known], equal_nan=True)
        )

    @cached_property
    def steps(self) -> Steps:
        """Read only what all points of the grid share."""
        problem = self.problem
        return plan_steps(problem.series, problem.start, problem.settings, (1.0, 1.0))

    # The grid

    @cached_property
    def _log_densities(self) -> Floats:
        """(step, point)."""
        logs = [run.tallies.density[:, SCALE] - run.tallies.forecast[:, SCALE] for run in self.runs]
        return np.stack(logs, axis=1)

    @cached_property
    def _grid_scores(self) -> Floats:
        """The points are weighed as models are. Row s is from before step s."""
        if len(self.runs) == 1:
            return np.zeros((len(self.steps.y) + 1, 1))
        memory = max(self.problem.settings.model_forgetting)
        scores = np.nan_to_num(self.by_row(self._log_densities))
        start = np.zeros(len(self.runs))
        return np.array([*accumulate(scores, lambda old, new: memory * old + new, initial=start)])

    @property
    def grid_probability(self) -> Floats:
        """(row, point), after the row."""
        return np.exp(_log_shares(self._grid_scores[1:]))

    @cached_property
    def log_grid_weights(self) -> Floats:
        """(step, point), in the step's forecast."""
        settings = self.problem.settings
        power = settings.weight_power(max(settings.model_forgetting))
        return _log_shares(power * self._grid_scores[:-1])

    # Forecasts

    def by_row(self, by_step: Floats) -> Floats:
        """Move what each step forecast to the row that it is about."""
        moved, delay = np.full_like(by_step, np.nan), self.steps.horizon - 1
        moved[delay:] = by_step[: max(len(by_step) - delay, 0)]
        return moved

    @property
    def widening(self) -> Floats:
        """Each step's variance over its squared scale. Only the warm-up has too few df for one."""
        return 1 / (1 - 2 / np.where(self.steps.df > 2, self.steps.df, np.nan))

    @cached_property
    def forecasts(self) -> Forecasts:
        sums = _mix(np.exp(self.log_grid_weights), [run.tallies.forecast for run in self.runs])
        gap, widening = sums[:, kernel.MEAN], self.widening
        by_step = (
            gap + self.steps.anchor + self.problem.start.level,
            _log_total(self.log_grid_weights + self._log_densities)[:, 0],
            sums[:, kernel.NOISE_PART] * widening,
            sums[:, kernel.COEFFICIENT_PART] * widening,
            np.maximum(sums[:, kernel.SQUARE] - gap**2, 0),
        )
        return Forecasts(*map(self.by_row, by_step))

    @cached_property
    def best(self) -> Floats:
        """The kernel's record of each step's best model, with its log probability as the weight."""
        best = np.stack([run.tallies.best for run in self.runs], axis=1)
        totals = np.stack([run.tallies.forecast[:, SCALE] for run in self.runs], axis=1)
        best[:, :, kernel.WEIGHT] += self.log_grid_weights - totals
        return np.asarray(best[np.arange(len(best)), best[:, :, kernel.WEIGHT].argmax(axis=1)])

    @property
    def selection(self) -> Selection:
        best = self.best.T
        by_step = (
            best[kernel.MODEL],
            np.exp(best[kernel.WEIGHT]),
            best[kernel.LOCATION] + self.problem.start.level,
            np.sqrt(best[kernel.SQUARE_SCALE] * self.widening),
            best[kernel.DENSITY],
        )
        return Selection(*map(self.by_row, by_step))

    # What is known after each row

    @cached_property
    def _posterior(self) -> Floats:
        """(inclusion | mean | second moment, row, column)."""
        sums = _mix(self.grid_probability, [run.tallies.posterior for run in self.runs])
        return np.moveaxis(sums[:, SUMS:].reshape(len(sums), -1, 3), 2, 0)

    @property
    def inclusion(self) -> Floats:
        """(row, term). Until the warm-up ends, the prior's."""
        models = self.problem.models
        inclusion, prior = self._posterior[0][:, models.first_columns], models.prior_inclusion
        return np.where(np.isnan(inclusion) | (prior == 1), prior, np.minimum(inclusion, 1))

    @property
    def coefficients(self) -> tuple[Floats, Floats]:
        """Means and sds, as (row, column). A column that has not yet varied has no sd."""
        start, (_, mean, square) = self.problem.start, self._posterior
        is_awake = np.arange(len(mean))[:, None] >= start.wakes
        sd = np.where(is_awake, np.sqrt(np.maximum(square - mean**2, 0)) / start.scale, np.nan)
        mean = mean / start.scale
        mean[:, 0] += start.level
        return mean, sd

    @property
    def latest_probabilities(self) -> Floats:
        """Of each model, after the last row."""
        shares = zip(self.grid_probability[-1], self.runs, strict=True)
        return np.asarray(
            sum(share * np.exp(_log_shares(run.log_weights)) for share, run in shares)
        )


def _check_digits(run: Run, ready: int) -> None:
    sums = run.tallies.posterior[ready:]
    if not (np.isfinite(run.log_weights).all() and np.isfinite(sums).all()):
        raise InputError(
            "The filters overflowed, because some values are vastly larger than the first ones. "
            "Correct any wrong values, or take logarithms."
        )
    if len(rows := np.flatnonzero(sums[:, SCALE] < _LEAST_LOG_WEIGHT)):
        raise InputError(
            f"By row {ready + rows[0] + 1:,} in time, the response has been so far from every "
            "forecast that normal densities keep too few digits. Correct any wrong values, or "
            'use variance="conjugate".'
        )


def _mix(weights: Floats, tables: list[Floats]) -> Floats:
    return np.asarray(sum(weights[:, [point]] * table for point, table in enumerate(tables)))


def _log_total(logs: Floats) -> Floats:
    top = logs.max(axis=-1, keepdims=True)
    return np.asarray(top + np.log(np.exp(logs - top).sum(axis=-1, keepdims=True)))


def _log_shares(logs: Floats) -> Floats:
    return logs - _log_total(logs)
