"""Checks on numbers that only some values suit. Errors name the column, the row and the value."""

import numpy as np

from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.errors import InputError
from bayesavg.regression.formula.evaluation import Evaluator
from bayesavg.regression.formula.expressions import Atom

# Lets a count that was rebuilt as a proportion times its trials pass for whole.
_ROUNDING = 1e-7


def refuse(
    bad: Bools, values: Floats, atom: Atom, evaluator: Evaluator, rule: str, remedy: str = ""
) -> None:
    if bad.any():
        first = np.argmax(bad)
        where = evaluator.table.row(evaluator.rows[first])
        remedy = remedy or "Correct the cell, or remove the row."
        raise InputError(f"{rule}, but {atom.label!r} is {values[first]:.15g} in {where}. {remedy}")


def read_counts(atom: Atom, evaluator: Evaluator, role: str, if_fractional: str = "") -> Floats:
    values = evaluator.numbers(atom, role)
    whole = np.rint(values)
    rule = f"The {role} must be a whole number, 0 or more"
    refuse(values < -_ROUNDING, values, atom, evaluator, rule)
    refuse(np.abs(values - whole) > _ROUNDING, values, atom, evaluator, rule, if_fractional)
    return np.abs(whole)


def read_positive(atom: Atom, evaluator: Evaluator, role: str) -> Floats:
    values = evaluator.numbers(atom, role)
    refuse(values <= 0, values, atom, evaluator, f"The {role} must be positive")
    return values
