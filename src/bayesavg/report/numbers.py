"""Numbers as readers want to see them."""

import math

import pandas as pd


def cell(value: object, digits: int = 4) -> str:
    """Any value in a table of results. A tuple is a model's terms."""
    if isinstance(value, tuple):
        return " + ".join(map(str, value)) or "(none)"
    if value is None or value is pd.NA or value != value:
        return ""
    return significant(value, digits) if isinstance(value, float) else str(value)


def probability(value: float) -> str:
    return f"{value:z.4f}"


def significant(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits, with an exponent only for extreme values."""
    if value == 0 or not math.isfinite(value):
        return f"{value:zg}"
    magnitude = math.floor(math.log10(abs(value)))
    if not -5 < magnitude < 12:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 - magnitude, 0)}f}"


def ratio(logarithm: float, spread: float, digits: int = 4) -> str:
    """exp(logarithm), with enough decimals to show a change of `spread` in the logarithm."""
    if 0 < spread < 10.0 ** (2 - digits):
        return f"{math.exp(logarithm):.{min(1 - math.floor(math.log10(spread)), 12)}f}"
    return significant(math.exp(min(logarithm, 700)), digits)
