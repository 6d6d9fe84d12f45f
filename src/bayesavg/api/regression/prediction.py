"""Predictions for new rows, with labels."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Floats
from bayesavg.core.checks import number_between
from bayesavg.core.errors import InputError
from bayesavg.io.frames import as_frame, frame_from_arrays
from bayesavg.io.large import LargeFile, header_of, rows_of
from bayesavg.regression import estimates, observations, outcomes
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.families.least_squares import Linear
from bayesavg.regression.formula import ColumnSpec, Encoder, Rows, column_names
from bayesavg.regression.replicates import Replicator
from bayesavg.regression.students import functions_of, take

DRAWS = 20_000
_CELLS_PER_CHUNK = 2**22
_MOST_TIMES = 200


class Training(NamedTuple):
    """What was passed to `fit`."""

    table: pd.DataFrame | LargeFile
    weights: ColumnSpec | None
    offset: ColumnSpec | None
    trials: ColumnSpec | float | None

    @property
    def frame(self) -> pd.DataFrame:
        """Every row. This reads a large file whole, or raises if it will not fit."""
        return rows_of(self.table)

    @property
    def header(self) -> pd.DataFrame:
        return header_of(self.table)


class NewData(NamedTuple):
    """What was passed to `predict`."""

    table: Any
    weights: ColumnSpec | float | None = None
    offset: ColumnSpec | None = None
    trials: ColumnSpec | float | None = None


def encode(
    analysis: Analysis,
    training: Training,
    new: NewData,
    observation: bool = False,
    response: bool = False,
    strata: bool = False,
) -> tuple["pd.Index[Any]", Rows]:
    encoder, offset, trials = analysis.design.encoder, new.offset, new.trials
    if new.table is None:
        frame = training.frame
        offset, trials = (
            training.offset if offset is None else offset,
            training.trials if trials is None else trials,
        )
    else:
        frame = frame_of(encoder, training.header, new.table)
    has_precisions = observation and analysis.family.response.family == "gaussian"
    weights = _observation_weights(training, new, frame) if has_precisions else None
    rows = encoder.encode(
        frame,
        response=response,
        weights=weights,
        offset=offset,
        trials=trials,
        strata=strata,
        skip_unseen=new.table is None,
    )
    if observation and rows.trials is None and analysis.design.rows.trials is not None:
        raise InputError(
            "A new count needs its number of trials. Pass trials=, or include their column."
        )
    return frame.index, rows


def own_rows(analysis: Analysis, training: Training) -> Rows:
    """The rows that were fitted. A wide or streamed design keeps none, so they are encoded."""
    design, (_, weights, offset, trials) = analysis.design, training
    if design.rows.x.shape == (design.n_rows, len(design.encoder.columns)):
        return design.rows
    return design.encoder.encode(
        training.frame, response=True, weights=weights, offset=offset, trials=trials
    )


def frame_of(encoder: Encoder, training: pd.DataFrame, new: Any) -> pd.DataFrame:
    """Any table that `fit` takes, one row as a Series, or an array laid out as X was."""
    if isinstance(new, pd.Series):
        return as_frame(
            new.to_frame() if new.name in training else new.to_frame().T.infer_objects()
        )
    if not isinstance(new, np.ndarray | list | tuple):
        return as_frame(new, column_names(encoder.formula) or set(training.columns))
    labels = [term.label for term in encoder.terms]
    frame = frame_from_arrays(new)[0]
    if np.ndim(new) == 1 and len(labels) > 1:
        frame = frame.T.reset_index(drop=True).infer_objects()
    if frame.shape[1] != len(labels) or not set(labels) <= set(training.columns):
        raise InputError(
            f"An array needs one column for each of the fit's {len(labels)} terms, which must be "
            f"plain columns; this one has {frame.shape[1]}. Pass a data frame with named columns."
        )
    return frame.set_axis(labels, axis=1)


def predict(
    analysis: Analysis, rows: Rows, observation: bool, scale: str, level: float | None
) -> estimates.Columns:
    response, request = analysis.family.response, estimates.Request(level)
    if observation and response.family != "gaussian":
        _check_observable(analysis)
        if scale == "link":
            raise InputError(
                'An observation has no link scale. Use of="mean", or scale="response".'
            )

    def describe(functions: Linear, at: slice) -> estimates.Columns:
        if response.family == "gaussian" or scale == "link":
            return estimates.describe(analysis, functions, request)
        mean, posterior_mean, sd = outcomes.response_moments(analysis, functions)
        if observation:
            own = take(rows, np.arange(len(rows.x))[at])
            table = {"mean": mean if own.trials is None else mean * own.trials}
            return table | observations.describe(
                analysis, own, (posterior_mean, sd), request, DRAWS
            )
        table = {"mean": mean, "sd": sd}
        if level is not None:
            on_link = estimates.describe(analysis, functions, request)
            table |= {
                end: outcomes.inverse_link(response, on_link[end]) for end in ("lower", "upper")
            }
            table["interval_error"] = (
                on_link["interval_error"] * sd / np.maximum(on_link["sd"], 1e-300)
            )
        return table

    table = _by_chunk(analysis, rows, observation, describe)
    return {name: _on_all(rows, values) for name, values in table.items()}


def log_density(analysis: Analysis, rows: Rows, draws: int = DRAWS) -> Floats:
    _check_observable(analysis)
    if analysis.family.response.family != "gaussian":
        replicator = Replicator.of(analysis, rows, draws, analysis.problem.settings.seed)
        return _on_all(rows, replicator.log_densities())

    def describe(functions: Linear, at: slice) -> estimates.Columns:
        assert rows.y is not None
        return {"log_density": analysis.mixture.log_density(functions, rows.y[at])}

    return _on_all(rows, _by_chunk(analysis, rows, True, describe)["log_density"])


def survival(
    analysis: Analysis, index: "pd.Index[Any]", rows: Rows, times: Any, level: float | None
) -> pd.DataFrame:
    trained = analysis.design.rows
    assert trained.y is not None
    assert trained.status is not None
    if times is None:
        events = np.unique(trained.y[trained.status > 0])
        times = events[
            np.linspace(0, len(events) - 1, min(len(events), _MOST_TIMES)).round().astype(int)
        ]
    times = np.array(
        [number_between("Each time", each, -math.inf) for each in np.ravel(times).tolist()]
    )
    functions = functions_of(analysis, rows)
    strata = np.zeros(len(rows.x), dtype=np.int64) if rows.strata is None else rows.strata
    table = {}
    if not len(strata) * len(times):
        raise InputError("Survival curves need at least one complete row, and one time.")
    for name, values in outcomes.survival(
        analysis, functions, strata, times, estimates.Request(level)
    ).items():
        table[name] = np.full((len(index), len(times)), math.nan)
        table[name][rows.complete] = values
    axes: list[Any] = [index.to_flat_index(), times]
    levels: pd.MultiIndex = pd.MultiIndex.from_product(axes, names=[index.name or "row", "time"])
    return pd.DataFrame({name: values.ravel() for name, values in table.items()}, levels)


def _check_observable(analysis: Analysis) -> None:
    if analysis.family.response.family == "cox":
        raise InputError(
            "A Cox model has no density for new times. Use fit.survival(new) (--survival)."
        )


def _observation_weights(
    training: Training, new: NewData, frame: pd.DataFrame
) -> ColumnSpec | None:
    """A new observation's spread depends on its weight, and no value is a safe guess."""
    given, trained = new.weights, training.weights
    if isinstance(given, int | float | np.number):
        return np.full(len(frame), float(given))
    if given is not None or trained is None:
        return given
    if new.table is None:
        return trained
    if isinstance(trained, str) and _columns_of(trained, training.header) <= set(frame.columns):
        return trained
    raise InputError(
        "The fit was weighted, so the spread of a new observation depends on its weight. Pass "
        "weights= or --predict-weights (a number, a column or an array), on the scale of the "
        "fit's weights."
    )


def _columns_of(expression: str, frame: pd.DataFrame) -> set[str]:
    return {expression} if expression in frame else column_names(f"I({expression}) ~ 1")


def _by_chunk(
    analysis: Analysis,
    rows: Rows,
    observation: bool,
    describe: Callable[[Linear, slice], estimates.Columns],
) -> estimates.Columns:
    step, parts = max(1, _CELLS_PER_CHUNK // (rows.x.shape[1] + 2)), []
    for start in range(0, max(1, len(rows.x)), step):
        at = slice(start, start + step)
        noise = observation / (1.0 if rows.weights is None else rows.weights[at])
        parts.append(describe(functions_of(analysis, rows, at, noise), at))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _on_all(rows: Rows, values: Floats) -> Floats:
    """Missing where a row is incomplete."""
    spread = np.full(len(rows.complete), math.nan)
    spread[rows.complete] = values
    return spread
