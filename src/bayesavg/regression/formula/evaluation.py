"""Evaluate expressions on the rows that are used, by walking their trees."""

from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.regression.formula import functions
from bayesavg.regression.formula.expressions import Atom, Call, Column, Constant, Node, children
from bayesavg.regression.formula.factors import Factor
from bayesavg.regression.formula.table import Table, numbers_or_factor
from bayesavg.regression.formula.transforms import State, whole_number

type Value = Floats | Factor  # numbers have shape (rows,), or (rows, columns) for a basis

MAX_LAG = 1_000_000_000


def missing_rows(node: Node, table: Table) -> Bools:
    """The rows where a cell that `node` reads is missing."""
    if isinstance(node, Column):
        return table.missing(node.name)
    missing = np.zeros(table.length, dtype=bool)
    if isinstance(node, Call) and node.function == "lag":
        lagged, steps = lag_arguments(node)
        missing[:steps] = True
        missing[steps:] = missing_rows(lagged, table)[: max(table.length - steps, 0)]
    elif isinstance(node, Call):
        for child in children(node):
            missing |= missing_rows(child, table)
    return missing


class Evaluator:
    """Values on `rows`, where no cell is missing. Transforms not yet in `states` are fitted."""

    def __init__(
        self,
        table: Table,
        rows: Ints,
        states: dict[str, State],
        own_functions: functions.Functions,
        *,
        training: bool,
    ) -> None:
        self.table, self.rows, self.states = table, rows, states
        self.own_functions, self.training = own_functions, training
        self._label = ""  # of the atom in hand, for messages

    def numbers(self, atom: Atom, role: str) -> Floats:
        """One number a row: the response, the weights or an offset."""
        if not self.rows.size:
            return np.empty(0)
        self._label = atom.label
        try:
            values = self._numbers(self._evaluate(atom.node, 0), atom.node)
        except InputError as error:
            raise InputError(f"Cannot use {atom.label!r} as the {role}. {error}") from None
        return np.array(np.broadcast_to(values, self.rows.shape))

    def factor(self, atom: Atom) -> Factor:
        """The atom's values as levels, even if they are numbers."""
        self._label = atom.label
        return self._factor(atom.node, 0)

    def predictor(self, atom: Atom, *, factor: bool | None = None) -> Value:
        """`factor` says which kind the atom was in training; None leaves it to the data."""
        self._label, node = atom.label, atom.node
        if factor:
            return self.factor(atom)
        value = self._evaluate(node, 0)
        if isinstance(value, Factor) and factor is None:
            if name := column_behind(node):
                self.table.check_not_spoilt(name)
            return value.with_levels(value.used_levels())
        if not isinstance(value, Factor) and np.shape(value)[:1] != self.rows.shape:
            raise InputError(f"{atom.label!r} cannot be a term: it uses no column.")
        return value if np.ndim(value) == 2 else self._numbers(value, node)

    def state_of(self, node: Call, lag: int) -> State:
        return self.states.setdefault(f"{node.key} at lag {lag}", {})

    def _evaluate(self, node: Node, lag: int) -> Any:
        if isinstance(node, Constant):
            return node.value
        if isinstance(node, Column):
            return self._column(node.name, lag)
        if node.function == "lag":
            lagged, steps = lag_arguments(node)
            return self._evaluate(lagged, lag + steps)
        try:
            with np.errstate(all="ignore"):
                value = self._call(node, lag)
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            reason = str(error).rstrip(".")
            raise InputError(f"Cannot evaluate {self._label!r}: {reason}.") from error
        self._check_finite(value, node, lag)
        return value

    def _column(self, name: str, lag: int) -> Value:
        values = self.table.values(name)
        if isinstance(values, Factor):
            return Factor(self._used(values.codes, lag), values.levels)
        used: Floats = self._used(values, lag)
        if not np.isfinite(used).all():
            raise infinite_cell(self.table, name, self.rows[np.argmin(np.isfinite(used))] - lag)
        return used

    def _used(self, values: Any, lag: int) -> Any:
        return values if len(self.rows) == len(values) else values[self.rows - lag]

    def _call(self, node: Call, lag: int) -> Any:
        name, is_factor = node.function, node.function == "C"
        if not node.arguments and name != "Treatment":
            raise ValueError(f"{name}() needs a first argument, without a name")
        arguments = [
            self._factor(child, lag) if is_factor and not position else self._evaluate(child, lag)
            for position, child in enumerate(node.arguments)
        ]
        options = {option: self._evaluate(child, lag) for option, child in node.options}
        if is_factor:
            # New data keep the training order, and need not include the baseline.
            ordered = self.training
            return (
                functions.call(functions.as_factor, arguments, options) if ordered else arguments[0]
            )
        if name in self.own_functions:
            return self._call_own(name, arguments, options)
        if name in functions.UNCONVERTED:
            return functions.call(functions.UNCONVERTED[name], arguments, options)
        if name in functions.FITTED:
            if any(isinstance(v, np.ndarray | Factor) for v in [*arguments[1:], *options.values()]):
                raise ValueError(f"{name}() takes one column; its other arguments are constants")
            state = self.state_of(node, lag)
            x = np.broadcast_to(self._numbers(arguments[0], node.arguments[0]), self.rows.shape)
            return functions.call(functions.FITTED[name], [state, x, *arguments[1:]], options)
        if name in ("==", "!=") and any(isinstance(value, Factor) for value in arguments):
            return _same_level(*arguments) ^ (name == "!=")
        function = functions.arithmetic_function(name, self.own_functions)
        arguments = list(map(self._numbers, arguments, node.arguments, strict=True))
        options = {option: self._numbers(options[option], child) for option, child in node.options}
        return functions.call(function, arguments, options)

    def _call_own(self, name: str, arguments: list[Any], options: dict[str, Any]) -> Value:
        result = self.own_functions[name](
            *map(_plain_copy, arguments), **{k: _plain_copy(v) for k, v in options.items()}
        )
        if np.shape(result)[:1] != self.rows.shape or np.ndim(result) > 2 or not np.size(result):
            raise ValueError(f"{name}() must return one value, or one row of values, for each row")
        if np.ndim(result) == 2:
            return np.asarray(result, dtype=np.float64)
        return numbers_or_factor(pd.Series(result), f"The result of {name}()")

    def _factor(self, node: Node, lag: int) -> Factor:
        if isinstance(node, Column):
            series = self.table.series(node.name)
            if series.dtype.kind == "f":
                self._column(node.name, lag)  # infinity is not a level
            whole = Factor.of(series)  # from the column itself: floats would merge long integers
            return Factor(self._used(whole.codes, lag), whole.levels)
        value = self._evaluate(node, lag)
        if isinstance(value, Factor):
            return value
        if np.shape(value) != self.rows.shape:
            raise InputError(f"Cannot evaluate {self._label!r}: a factor needs one value a row.")
        return Factor.of(value)

    def _numbers(self, value: Any, node: Node) -> Floats:
        if isinstance(value, Factor) and (name := column_behind(node)):
            raise InputError(self.table.why_not_numbers(name))
        if value is None or isinstance(value, Factor | str | tuple) or np.ndim(value) > 1:
            raise InputError(
                f"Cannot evaluate {self._label!r}: one number a row is needed, "
                f"which {node.key} does not give."
            )
        return np.asarray(value, dtype=np.float64)

    def _check_finite(self, value: Any, node: Call, lag: int) -> None:
        """Checked at every step, since a comparison further up would hide a NaN."""
        if isinstance(value, Factor):
            fine = value.codes >= 0
        elif isinstance(value, np.ndarray | np.floating):
            fine = np.isfinite(value)
        else:
            return
        if fine.all():
            return
        row = int(self.rows[np.argwhere(np.atleast_1d(~fine))[0][0]])
        cells = [
            f"{name} is {self.table.series(name).iloc[at]}" for name, at in _cells(node, row - lag)
        ]
        raise InputError(
            f"{self._label!r} is undefined or infinite in {self.table.row(row)}"
            f"{', where ' if cells else ''}{' and '.join(dict.fromkeys(cells))}. "
            "Change the transform, or remove the row."
        )


def infinite_cell(table: Table, name: str, position: int) -> InputError:
    return InputError(
        f"Column {name!r} is infinite in {table.row(position)}. "
        "Correct the cell, or leave it empty to drop the row."
    )


def lag_arguments(call: Call) -> tuple[Node, int]:
    named_well = all(option in ("k", "n") for option, _ in call.options)
    if not (call.arguments and named_well and len(children(call)) <= 2):
        raise InputError("lag() takes a column and a number of rows, as in lag(x, 1).")
    lagged, *rest = children(call)
    steps = getattr(rest[0], "value", None) if rest else 1
    try:
        return lagged, whole_number("the number of rows", steps, 1, MAX_LAG)
    except ValueError as error:
        raise InputError(f"In lag(), {error}.") from None


def _cells(node: Node, row: int) -> list[tuple[str, int]]:
    """The cells that `node` reads for one row."""
    if isinstance(node, Call):
        steps = lag_arguments(node)[1] if node.function == "lag" else 0
        return [cell for child in children(node) for cell in _cells(child, row - steps)]
    return [(node.name, row)] if isinstance(node, Column) else []


def column_behind(node: Node) -> str | None:
    """The column whose values `node` passes on unchanged, if there is one."""
    while isinstance(node, Call) and node.function in ("I", "lag", "offset"):
        node = node.arguments[0]
    return node.name if isinstance(node, Column) else None


def _same_level(left: Any, right: Any) -> Bools:
    factor, other = (left, right) if isinstance(left, Factor) else (right, left)
    if isinstance(other, Factor):
        return np.asarray(factor.codes == other.with_levels(factor.levels).codes)
    if np.ndim(other):
        raise ValueError("text can be compared only with text or with one value")
    return np.asarray(factor.equals(other))


def _plain_copy(value: Any) -> Any:
    """An argument for the caller's own function, which is then free to write to it."""
    if isinstance(value, Factor):
        return value.text()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value.copy() if isinstance(value, np.ndarray) else value
