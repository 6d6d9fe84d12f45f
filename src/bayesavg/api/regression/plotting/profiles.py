"""The rows of data that a fit's figures predict, and what is predicted for them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesavg.api.regression import prediction
from bayesavg.api.regression.prediction import NewData, Training
from bayesavg.core.arrays import Ints
from bayesavg.core.errors import InputError, unknown_name
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.formula import Rows
from bayesavg.regression.formula.encoder import Recipe
from bayesavg.regression.formula.expressions import Call, columns_in, walk
from bayesavg.regression.formula.factors import level_name
from bayesavg.regression.formula.table import Table
from bayesavg.regression.students import take

_GRID = 80
_FEW_VALUES = 5
_MOST_LEVELS = 20


class Chosen(NamedTuple):
    """Complete rows, both as given and encoded."""

    frame: pd.DataFrame
    rows: Rows

    @classmethod
    def of(cls, frame: pd.DataFrame, rows: Rows) -> "Chosen":
        if not rows.complete.any():
            raise InputError("There is nothing to draw: every row has a missing value.")
        return cls(frame[rows.complete], replace(rows, complete=rows.complete[rows.complete]))

    def take(self, at: Ints) -> "Chosen":
        return Chosen(self.frame.iloc[at], take(self.rows, at))

    def column(self, name: str) -> "pd.Series[Any]":
        return Table(self.frame).series(name).reset_index(drop=True)


def own_rows(analysis: Analysis, training: Training) -> Chosen:
    return Chosen.of(training.frame, prediction.own_rows(analysis, training))


def new_rows(analysis: Analysis, training: Training, new: NewData, observation: bool) -> Chosen:
    """With their response if all have one, and their strata."""
    encoder, is_cox = analysis.design.encoder, analysis.design.rows.status is not None
    frame = prediction.frame_of(encoder, training.header, new.table)
    new = new._replace(table=frame)
    rows = prediction.encode(analysis, training, new, observation, strata=is_cox)[1]
    needed = {name for atom in encoder.recipe.response.parts for name in columns_in(atom.node)}
    if not is_cox and needed <= set(frame) and frame[list(needed)].notna().all(axis=None):
        rows = prediction.encode(analysis, training, new, observation, response=True)[1]
    return Chosen.of(frame, rows)


def profile(
    analysis: Analysis,
    training: Training,
    name: str,
    observation: bool = False,
    quantiles: list[float] | None = None,
) -> tuple[Chosen, "pd.Index[Any]"]:
    """Made-up rows in which one column varies, and the others are at their medians or modes.

    A column of measurements runs over its range, or takes these `quantiles`. Its values come back
    as numbers if they make a curve, and else as text.
    """
    design, table = analysis.design, Table(own_rows(analysis, training).frame)
    measured, factors = _predictors(design.encoder.recipe)
    if name not in measured | factors:
        raise unknown_name("predictor column", name, sorted(measured | factors))
    values, is_curve = _values(table.series(name), name in factors, quantiles)
    typical = {each: _typical(table.series(each)) for each in design.sources if each in table}
    frame = pd.DataFrame(typical | {name: values})
    arrays: dict[str, Any] = {
        role: np.full(len(frame), _typical(pd.Series(given, training.frame.index)))
        for role in NewData._fields[1:]
        if np.ndim(given := getattr(training, role))
    }
    new = NewData(frame, **arrays)
    rows = prediction.encode(analysis, training, new, observation, strata=True)[1]
    labels = values if is_curve else pd.Index([*map(_level, values)])
    return Chosen.of(frame, rows), labels[rows.complete]


def _predictors(recipe: Recipe) -> tuple[set[str], set[str]]:
    """The columns used as numbers, and those that can take only the values that the fit saw."""
    atoms = [atom for coding in recipe.codings for block in coding for atom, _ in block]
    atoms += [*recipe.offsets, *filter(None, [recipe.offset_argument])]
    factors = [atom for atom in atoms if atom.node.key in recipe.shapes.levels]
    factors += recipe.strata.atoms if recipe.strata else ()
    nodes = (node for atom in atoms for node in walk(atom.node))
    if any(isinstance(node, Call) and node.function == "lag" for node in nodes):
        raise InputError("With lag(), a row depends on earlier ones. Pass the rows to draw as new.")
    measured, fixed = (
        {name for a in each for name in columns_in(a.node)} for each in (atoms, factors)
    )
    return measured - fixed, fixed


def _values(
    column: "pd.Series[Any]", is_factor: bool, quantiles: list[float] | None
) -> tuple["pd.Index[Any]", bool]:
    """Also whether they are close enough to join."""
    distinct = pd.Index(column.drop_duplicates().sort_values())
    if not _is_measured(column) or len(distinct) <= (_MOST_LEVELS if is_factor else _FEW_VALUES):
        return distinct, False
    if quantiles or is_factor:
        shares = quantiles or np.linspace(0, 1, _GRID).tolist()
        return pd.Index(column.quantile(shares, "nearest")).unique(), not quantiles
    return pd.Index(np.linspace(float(distinct[0]), float(distinct[-1]), _GRID)), True


def _typical(column: "pd.Series[Any]") -> Any:
    """A value that occurs, so that it is a known level if the column is a factor."""
    if not _is_measured(column):
        return column.mode().iloc[0]
    values = column.dropna().to_numpy()
    return np.partition(values, (len(values) - 1) // 2)[(len(values) - 1) // 2]


def _is_measured(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind in "fiu"


def _level(value: object) -> str:
    is_fraction = isinstance(value, float) and not value.is_integer()
    return f"{value:.4g}" if is_fraction else level_name(value)
