"""Choose the rows to use, once for all models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.errors import InputError
from bayesavg.regression.formula.evaluation import Evaluator, infinite_cell, missing_rows
from bayesavg.regression.formula.expressions import Atom, column_atom, parse_atom
from bayesavg.regression.formula.functions import Functions
from bayesavg.regression.formula.table import ColumnSpec, Table
from bayesavg.regression.formula.tokens import tokenize


@dataclass(frozen=True)
class Sample:
    table: Table
    plain: Sequence[str]  # numeric columns that are terms as they stand, and are copied in bulk
    missing: Bools
    complete: Bools  # not missing, and of positive weight
    weights: Floats | None

    def copy_plain(self, x: Floats, destinations: Sequence[int]) -> None:
        """Write the plain columns' complete rows to the given columns of `x`."""
        rows = slice(None) if len(x) == self.table.length else self.complete
        start = 0
        for block in self.table.blocks(self.plain):
            used, stop = block[rows], start + block.shape[1]
            if not np.isfinite(used).all():
                row, column = np.argwhere(~np.isfinite(used))[0]
                position = np.flatnonzero(self.complete)[row]
                raise infinite_cell(self.table, self.plain[start + column], position)
            x[:, _as_slice(destinations[start:stop])] = used
            start = stop


def _as_slice(columns: Sequence[int]) -> slice | Sequence[int]:
    """Ascending column numbers as a slice where possible, which NumPy copies much faster."""
    adjacent = columns[-1] - columns[0] == len(columns) - 1
    return slice(columns[0], columns[-1] + 1) if adjacent else columns


def select_rows(
    table: Table,
    plain: Sequence[str],
    atoms: Sequence[Atom],
    weights: Atom | None,
    functions: Functions,
) -> Sample:
    missing = np.zeros(table.length, dtype=bool)
    for block in table.blocks(plain):
        missing |= np.isnan(block).any(axis=1)
    for atom in [*atoms, weights] if weights else atoms:
        missing |= missing_rows(atom.node, table)
    complete = ~missing
    if weights is None:
        return Sample(table, plain, missing, complete, None)
    rows = np.flatnonzero(complete)
    values = Evaluator(table, rows, {}, functions, training=True).numbers(weights, "weights")
    if (values < 0).any():
        first = np.argmax(values < 0)
        raise InputError(
            f"Weights cannot be negative, but {weights.label!r} is {values[first]:g} "
            f"in {table.row(rows[first])}."
        )
    complete[rows[values == 0]] = False
    return Sample(table, plain, missing, complete, values[values > 0])


def spec_atom(spec: ColumnSpec | None, role: str, table: Table) -> Atom | None:
    """The `weights` or `offset` argument as an expression on `table`."""
    if spec is None:
        return None
    if not isinstance(spec, str):
        return column_atom(table.attach(role, spec))
    if spec in table or not spec.strip():
        return column_atom(spec)
    return parse_atom(spec, tokenize(spec))
