"""Predictions for new rows, with labels."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.io.frames import as_frame, frame_from_arrays
from bayesavg.regression import estimates
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.families.least_squares import Linear
from bayesavg.regression.formula import ColumnSpec, Encoder, Rows, column_names

_CELLS_PER_CHUNK = 2**22


class Training(NamedTuple):
    """What was passed to `fit`."""

    frame: pd.DataFrame
    weights: ColumnSpec | None
    offset: ColumnSpec | None


class NewData(NamedTuple):
    """What was passed to `predict`."""

    table: Any
    weights: ColumnSpec | float | None
    offset: ColumnSpec | None


def encode(
    encoder: Encoder, training: Training, new: NewData, observation: bool, response: bool
) -> tuple["pd.Index[Any]", Rows]:
    if new.table is None:
        frame, offset = training.frame, training.offset if new.offset is None else new.offset
    else:
        frame, offset = _as_frame(encoder, training.frame, new.table), new.offset
    weights = _observation_weights(training, new, frame) if observation else None
    return frame.index, encoder.encode(frame, response=response, weights=weights, offset=offset)


def _as_frame(encoder: Encoder, training: pd.DataFrame, new: Any) -> pd.DataFrame:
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
    analysis: Analysis, rows: Rows, observation: bool, level: float | None
) -> estimates.Columns:
    def describe(functions: Linear, _: slice) -> estimates.Columns:
        return estimates.describe(analysis, functions, estimates.Request(level))

    return _by_chunk(analysis, rows, observation, describe)


def log_density(analysis: Analysis, rows: Rows) -> Floats:
    def describe(functions: Linear, at: slice) -> estimates.Columns:
        assert rows.y is not None
        return {"log_density": analysis.mixture.log_density(functions, rows.y[at])}

    return _by_chunk(analysis, rows, True, describe)["log_density"]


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
    if isinstance(trained, str) and _columns_of(trained, training.frame) <= set(frame.columns):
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
    """Columns over all rows, missing where a row is incomplete."""
    step, parts = max(1, _CELLS_PER_CHUNK // (rows.x.shape[1] + 2)), []
    for start in range(0, max(1, len(rows.x)), step):
        at = slice(start, start + step)
        x = rows.x[at]
        noise = observation / (1.0 if rows.weights is None else rows.weights[at])
        functions = analysis.family.linear(np.ones(len(x)), x, noise)
        if rows.offset is not None:
            functions = functions._replace(centre=functions.centre + rows.offset[at])
        parts.append(describe(functions, at))
    table = {name: np.full(len(rows.complete), math.nan) for name in parts[0]}
    for name, values in table.items():
        values[rows.complete] = np.concatenate([part[name] for part in parts])
    return table
