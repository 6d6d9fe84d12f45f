"""Scores of past forecasts, against a benchmark's."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api.dynamic.study import Request, Study
from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner
from bayesavg.forecasts.dynamic.averages import Average, Forecasts, Selection
from bayesavg.forecasts.dynamic.scores import diebold_mariano
from bayesavg.io.dates import read_dates


def backtest(study: Study, rival: Study, start: Any) -> pd.DataFrame:
    found = own_errors(study) | {"benchmark": errors(rival, rival.average.forecasts)}
    rows = _from(study, start) & ~np.isnan(sum(found.values())).any(axis=0)
    if not rows.any():
        raise InputError("No row from the start on has both a forecast and a response to score.")
    table, base = scores(found, rows), found["benchmark"][0, rows] ** 2
    horizon = max(each.request.settings.horizon for each in (study, rival))
    return table.assign(
        mse_ratio=table["mse"] / base.mean(),
        log_score_gain=table["log_score"] - table["log_score"].iloc[-1],
        p_value=[diebold_mariano(each[0, rows] ** 2 - base, horizon) for each in found.values()],
    )


def errors(study: Study, found: Forecasts | Selection) -> Floats:
    """(error | log density, row)."""
    return np.stack([study.average.problem.series.y - found.mean, found.log_density])


def own_errors(study: Study) -> dict[str, Floats]:
    methods = {"averaging": study.average.forecasts, "selection": study.average.selection}
    return {name: errors(study, found) for name, found in methods.items()}  # type: ignore[arg-type]


def scores(found: dict[str, Floats], rows: Bools) -> pd.DataFrame:
    error, log_density = np.stack([*found.values()], axis=1)[:, :, rows]
    columns = {
        "rows": int(rows.sum()),
        "mse": (error**2).mean(axis=1),
        "mae": np.abs(error).mean(axis=1),
        "log_score": log_density.sum(axis=1),
    }
    return pd.DataFrame(columns, pd.Index([*found], name="method"))


def benchmark_for(study: Study, benchmark: Any, runner: Runner) -> Study:
    if benchmark is None:
        problem = study.average.problem
        shared = replace(problem.models, members=problem.models.prior_inclusion[None] == 1)
        return replace(study, average=Average.of(replace(problem, models=shared), runner))
    if isinstance(benchmark, str):
        settings = study.request.settings
        request = Request([benchmark], (), False, None, settings)
        if isinstance(given := settings.prior_variance, dict):
            columns = request.encode(study.history).columns
            prior = {name: value for name, value in given.items() if name in columns}
            request = replace(request, settings=replace(settings, prior_variance=prior))
        benchmark = Study.of(request, study.history, runner)
    if not isinstance(benchmark, Study):
        raise InputError(
            "benchmark must be a formula such as 'y ~ lag(y)', or another dynamic fit."
        )
    if not np.array_equal(benchmark.design.y, study.design.y, equal_nan=True):
        raise InputError(
            f"The benchmark must forecast the same response, {study.design.response!r}, in the "
            "same rows."
        )
    return benchmark


def _from(study: Study, start: Any) -> Bools:
    """Marks the rows in time order from `start` on."""
    history = study.history
    if start is None:
        return np.ones(len(history.frame), bool)
    if history.times is None:
        matches = history.axis.astype(str) == str(start)
        if not matches.any():
            raise InputError(f"start must be the label of a row; none is {start!r}.")
        return np.logical_or.accumulate(matches)
    is_dated = isinstance(history.times, pd.DatetimeIndex)
    is_year = is_dated and len(str(start)) == 4 and str(start).isdigit()
    time = read_dates([f"{start}-01" if is_year else start], "start", history.date_order)
    if isinstance(time, pd.DatetimeIndex) != is_dated:
        raise InputError(f"start must be written like the data's dates; got {start!r}.")
    return np.asarray(history.axis >= time[0])
