"""Checks on the arguments that users pass."""

import math
import numbers
from collections.abc import Sequence

from bayesavg.core.errors import InputError, unknown_name


def number_between(name: str, value: object, low: float, high: float = math.inf) -> float:
    """`value` as a float, if it lies strictly between `low` and `high`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if is_number and low < (number := float(value)) < high:  # type: ignore[arg-type]
        return number
    wanted = f"between {low:g} and {high:g}" if high < math.inf else f"above {low:g} and finite"
    raise InputError(f"{name} must be a number {wanted}; got {value!r}.")


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise unknown_name(name, value, choices)
