"""Choose the rows to use, once for all models."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.checks import whole_number
from bayesavg.core.errors import InputError
from bayesavg.regression.formula.evaluation import Evaluator, infinite_cell, missing_rows
from bayesavg.regression.formula.expressions import Atom, column_atom, constant_atom, parse_atom
from bayesavg.regression.formula.functions import Functions
from bayesavg.regression.formula.ranges import read_counts, refuse
from bayesavg.regression.formula.table import ColumnSpec, Table
from bayesavg.regression.formula.tokens import tokenize


@dataclass(frozen=True)
class Sample:
    table: Table
    plain: Sequence[str]  # numeric columns that are terms as they stand, and are copied in bulk
    missing: Bools
    complete: Bools  # not missing, and of positive weight and trials
    weights: Floats | None
    trials: Floats | None
    untried: Ints  # the rows dropped for having zero trials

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
    trials: Atom | None,
    functions: Functions,
    skipped: Ints | None = None,
) -> Sample:
    missing = np.zeros(table.length, dtype=bool)
    missing[[] if skipped is None else skipped] = True
    for block in table.blocks(plain):
        missing |= np.isnan(block).any(axis=1)
    for atom in filter(None, [*atoms, weights, trials]):
        missing |= missing_rows(atom.node, table)
    rows = np.flatnonzero(~missing)
    row_weights, row_trials, untried = None, None, rows[:0]
    if weights:
        values = _read_weights(weights, Evaluator(table, rows, {}, functions, training=True))
        rows, row_weights = rows[values > 0], values[values > 0]
    if trials:
        evaluator = Evaluator(table, rows, {}, functions, training=True)
        counts = read_counts(trials, evaluator, "number of trials")
        tried = counts > 0
        rows, untried, row_trials = rows[tried], rows[~tried], counts[tried]
        row_weights = None if row_weights is None else row_weights[tried]
    complete = np.zeros(table.length, dtype=bool)
    complete[rows] = True
    return Sample(table, plain, missing, complete, row_weights, row_trials, untried)


def _read_weights(weights: Atom, evaluator: Evaluator) -> Floats:
    values = evaluator.numbers(weights, "weights")
    refuse(values < 0, values, weights, evaluator, "Weights cannot be negative")
    return values


def trials_atom(spec: ColumnSpec | None, outcome: str, table: Table) -> Atom | None:
    if spec is not None and outcome != "binary":
        raise InputError('trials is for family="binomial".')
    if isinstance(spec, Real):
        return constant_atom(float(whole_number("trials", spec, 1)))
    return spec_atom(spec, "trials", table)


def spec_atom(spec: ColumnSpec | None, role: str, table: Table) -> Atom | None:
    """An argument such as `weights` or `offset`, as an expression on `table`."""
    if spec is None:
        return None
    if not isinstance(spec, str):
        return column_atom(table.attach(role, spec))
    if spec in table or not spec.strip():
        return column_atom(spec)
    return parse_atom(spec, tokenize(spec))
