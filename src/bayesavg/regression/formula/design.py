"""Fit a formula to training data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.regression.formula.coding import Shapes
from bayesavg.regression.formula.encoder import Encoder, Rows
from bayesavg.regression.formula.evaluation import Evaluator, Value
from bayesavg.regression.formula.expressions import Atom, Column
from bayesavg.regression.formula.factors import Factor
from bayesavg.regression.formula.outcomes import check_informative, find_classes, observe
from bayesavg.regression.formula.plan import Plan, calls_in, sources_of
from bayesavg.regression.formula.strata import Strata
from bayesavg.regression.formula.table import Table
from bayesavg.regression.formula.tally import Tally
from bayesavg.regression.formula.transforms import State

# A factor is taken for an identifier when this share of rows have a level to themselves.
IDENTIFIER_SHARE = 0.8


class Streamed(NamedTuple):
    """All that a linear fit keeps of rows that it read in chunks."""

    shapes: Shapes
    states: dict[str, State]
    notices: tuple[Notice, ...]
    total: int
    used: int
    first_dropped: pd.DataFrame
    """Which cells are missing in the first rows that were dropped, by the rows' positions."""
    origin: Floats
    """By column of the design, and last for the response less any offset, as are the next three."""
    triangle: Floats
    """Has the weighted cross-products about `origin`. A column of ones comes first."""
    sd: Floats
    is_indicator: Bools


@dataclass(frozen=True)
class Design:
    encoder: Encoder
    rows: Rows  # with empty arrays, if they were streamed
    notices: tuple[Notice, ...]
    listed: tuple[tuple[int, ...], ...] | None  # for a list of formulas, the terms of each
    sources: frozenset[str]  # the columns that were read
    own_functions: frozenset[str]  # those of the caller's that the formula calls
    streamed: Streamed | None = None

    @property
    def n_rows(self) -> int:
        return len(self.rows.x) if self.streamed is None else self.streamed.used

    @property
    def n_given(self) -> int:
        """With the rows that were dropped."""
        return len(self.rows.complete) if self.streamed is None else self.streamed.total


def build_design(formula: str | Sequence[str], frame: pd.DataFrame, **arguments: Any) -> Design:
    """Encode `frame` for one formula, or the union of a list. The `arguments` are `Plan.of`'s."""
    table, tally = Table(frame), Tally()
    plan = Plan.of(formula, table, **arguments)
    sample, atoms = plan.select(table)
    needed, response = plan.needed(atoms), plan.models.response
    tally.add(sample, needed)
    notices = tally.notices()
    evaluator = Evaluator(table, np.flatnonzero(sample.complete), {}, plan.functions, training=True)
    values = {atom.node.key: evaluator.predictor(atom) for atom in atoms}
    for atom in atoms:
        if isinstance(factor := values[atom.node.key], Factor):
            check_not_identifier(atom, factor.levels, factor.counts())
            notices += factor.look_alike_notices(atom.label)

    classes = find_classes(response, sample, evaluator)
    observed = observe(response, classes, sample, evaluator)
    check_informative(response, observed, sample.trials)
    notices += classes.notices(response.status or response.value) if classes else ()

    strata = Strata.of(plan.models.strata, evaluator) if plan.models.strata else None
    encoder, listed = plan.encoder(shapes_of(values), evaluator.states, classes, strata)
    rows = encoder.assemble(sample, evaluator, values, observed, plan.offsets, strata)
    own = frozenset(call.function for call in calls_in(needed)).intersection(plan.functions)
    return Design(encoder, rows, notices, listed, sources_of(needed).union(sample.plain), own)


def check_not_identifier(atom: Atom, levels: Sequence[str], counts: Ints) -> None:
    if len(levels) > 1 and (counts == 1).sum() >= IDENTIFIER_SHARE * counts.sum():
        typed = atom.node.key if isinstance(atom.node, Column) else atom.label
        raise InputError(
            f"{atom.label!r} has {len(levels):,} levels in {counts.sum():,} rows "
            f"({quoted(levels, 3)}), so it identifies rows and cannot predict. "
            f"Leave it out, as in '. - {typed}' or '(. - {typed})^2'."
        )


def shapes_of(values: Mapping[str, Value]) -> Shapes:
    return Shapes(
        levels={key: v.levels for key, v in values.items() if isinstance(v, Factor)},
        widths={
            k: v.shape[1] for k, v in values.items() if not isinstance(v, Factor) and v.ndim > 1
        },
    )
