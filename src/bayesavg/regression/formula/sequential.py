"""Encode rows in time order, so that no row's encoding depends on a later row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError, quoted
from bayesavg.regression.formula import design
from bayesavg.regression.formula.coding import compute_columns
from bayesavg.regression.formula.encoder import Term, find_term
from bayesavg.regression.formula.evaluation import Evaluator, Value, lag_arguments, missing_rows
from bayesavg.regression.formula.expressions import Atom, Call, Column, Node, children, walk
from bayesavg.regression.formula.factors import Factor
from bayesavg.regression.formula.functions import FITTED
from bayesavg.regression.formula.models import read_models
from bayesavg.regression.formula.parsing import formula_texts
from bayesavg.regression.formula.plan import suggesting_backticks
from bayesavg.regression.formula.table import Table
from bayesavg.regression.formula.terms import unite_terms

_FIXED_FORMS = {
    "center": "Leave it out: the default prior does not depend on units or origin",
    "scale": "Leave it out: the default prior does not depend on units or origin",
    "poly": "Write poly(x, 2, raw=TRUE)",
    "bs": "Give it knots, lower_bound and upper_bound, and no df",
    "cr": "Use bs() with knots, lower_bound and upper_bound",
}


@dataclass(frozen=True)
class SequentialDesign:
    """The arrays have every row of the data, with NaN for what is missing."""

    response: str
    terms: tuple[Term, ...]
    listed: tuple[tuple[int, ...], ...] | None  # for a list of formulas, the terms of each
    always: tuple[int, ...]
    x: Floats  # the intercept first. A row is whole or all NaN
    y: Floats
    offset: Floats
    lags: frozenset[tuple[str, int]]  # each column that a forecast reads, and how many rows back
    explained: frozenset[str]  # the columns that the response reads

    @property
    def sources(self) -> frozenset[str]:
        return self.explained.union(name for name, _ in self.lags)

    @property
    def columns(self) -> tuple[str, ...]:
        return ("Intercept", *(column for term in self.terms for column in term.columns))


def encode_in_order(
    formula: str | Sequence[str],
    frame: pd.DataFrame,
    always: Sequence[str],
    reserved: set[str],
    most_columns: int,
) -> SequentialDesign:
    """`reserved` columns are kept out of "."."""
    texts, table = formula_texts(formula), Table(frame)
    with suggesting_backticks([*texts, *always], table):
        models = read_models(texts, always, table, reserved, "real")
    response = models.response.value
    products = (product for terms in models.terms for product in terms.values())
    atoms = list({atom.node.key: atom for product in products for atom in product}.values())
    for atom in (response, *models.offsets, *atoms):
        _check_learns_nothing(atom)

    predictors = _on_present_rows([*models.offsets, *atoms], table)
    values = {atom.node.key: _predictor(atom, predictors) for atom in atoms}
    terms, codings, listed = unite_terms(models.terms, design.shapes_of(values))
    if (width := 1 + sum(len(term.columns) for term in terms)) > most_columns:
        raise InputError(f"The terms have {width:,} columns; the limit is {most_columns:,}.")
    x, (y, offset) = np.full((table.length, width), np.nan), np.full((2, table.length), np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        columns = (column for coding in codings for column in compute_columns(coding, values))
        x[predictors.rows] = np.column_stack([np.ones(len(predictors.rows)), *columns])
    if not np.isfinite(x[predictors.rows]).all():
        raise InputError("A product of predictors overflows. Rescale them.")
    offset[predictors.rows] = sum(predictors.numbers(atom, "offset") for atom in models.offsets)
    responses = _on_present_rows([response], table)
    y[responses.rows] = responses.numbers(response, "response")
    lags = frozenset(read for atom in (*models.offsets, *atoms) for read in _reads(atom.node, 0))
    return SequentialDesign(
        response=response.label,
        terms=terms,
        listed=None if isinstance(formula, str) else listed,
        always=tuple(find_term(terms, name) for name in always),
        x=x,
        y=y,
        offset=offset,
        lags=lags,
        explained=frozenset(name for name, _ in _reads(response.node, 0)),
    )


def _on_present_rows(atoms: Sequence[Atom], table: Table) -> Evaluator:
    missing = np.zeros(table.length, bool)
    for atom in atoms:
        missing |= missing_rows(atom.node, table)
    if missing.all():
        if not table.length:
            raise InputError("The data have no rows.")
        empty = [atom.label for atom in atoms if missing_rows(atom.node, table).all()]
        cause = quoted(empty) if empty else "some predictor"
        raise InputError(f"Each of the {table.length:,} rows lacks {cause}.")
    return Evaluator(table, np.flatnonzero(~missing), {}, {}, training=True)


def _predictor(atom: Atom, evaluator: Evaluator) -> Value:
    """A factor's levels come in order of appearance, after any baseline that the formula names."""
    value, node = evaluator.predictor(atom), atom.node
    if not isinstance(value, Factor):
        return value
    design.check_not_identifier(atom, value.levels, value.counts())
    calls = (each for each in walk(node) if isinstance(each, Call) and each.function == "C")
    is_named = any(len(call.arguments) > 1 or "ref" in dict(call.options) for call in calls)
    codes: Ints = pd.unique(np.append(0, value.codes) if is_named else value.codes)
    return value.with_levels([value.levels[code] for code in codes])


def _check_learns_nothing(atom: Atom) -> None:
    for node in walk(atom.node):
        if isinstance(node, Call) and node.function in FITTED and not _is_fixed(node):
            raise InputError(
                f"In {atom.label!r}, {node.function}() is fitted to the whole sample, so early "
                f"forecasts would use later data. {_FIXED_FORMS[node.function]}."
            )


def _is_fixed(call: Call) -> bool:
    options = {name: getattr(value, "value", None) for name, value in call.options}
    if call.function == "scale":
        return all(options.get(name, True) is not True for name in ("center", "scale"))
    if call.function == "bs":
        has_df = "df" in options or len(call.arguments) > 1
        return {"lower_bound", "upper_bound"} <= set(options) and not has_df
    return call.function == "poly" and options.get("raw") is True


def _reads(node: Node, lag: int) -> Iterator[tuple[str, int]]:
    if isinstance(node, Column):
        yield node.name, lag
    elif isinstance(node, Call):
        lag += lag_arguments(node)[1] if node.function == "lag" else 0
        for child in children(node):
            yield from _reads(child, lag)
