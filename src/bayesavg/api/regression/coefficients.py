"""A regression's results about coefficients, with labels. `Fit` documents them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.regression import tables
from bayesavg.core.checks import number_between, whole_number
from bayesavg.core.errors import InputError, unknown_name
from bayesavg.regression import estimates
from bayesavg.regression.analysis import Analysis

_MOST_DRAWN_CELLS = 2**29


def index(analysis: Analysis) -> "pd.Index[str]":
    """With the intercept, even in a Cox model."""
    return pd.Index(["Intercept", *analysis.design.encoder.columns], name="coefficient")


def describe(
    analysis: Analysis, level: float | None, conditional: bool, signs: bool = False
) -> pd.DataFrame:
    request = estimates.Request(arguments.interval_level(level), bool(signs))
    columns = estimates.describe_coefficients(analysis, request, conditional)
    return _without_baseline(analysis, as_table(columns, index(analysis)))


def ratios(analysis: Analysis, level: float, conditional: bool) -> pd.DataFrame:
    if (response := analysis.family.response).ratio is None:
        raise InputError(f"A {response.title} has no ratios. Use coefficients().")
    table = describe(analysis, level, conditional).drop("Intercept", errors="ignore")
    with np.errstate(over="ignore"):
        found = table[["mean", "lower", "upper"]].apply(np.exp)
    return table[["inclusion"]].join(found.rename(columns={"mean": "ratio"}))


def errors(analysis: Analysis) -> "pd.Series[float]":
    table = pd.DataFrame({"error": estimates.mean_errors(analysis)}, index(analysis))
    return _without_baseline(analysis, table)["error"]


def covariance(analysis: Analysis, terms: Sequence[str]) -> pd.DataFrame:
    chosen, every = tables.chosen_terms(analysis, terms), index(analysis)
    names = [name for term in chosen for name in analysis.design.encoder.terms[term].columns]
    rows = every.get_indexer(pd.Index(["Intercept", *names])).astype(np.int64)
    matrix = estimates.covariance(analysis, analysis.family.coefficients(rows))
    table = _without_baseline(analysis, pd.DataFrame(matrix, every[rows], every[rows]))
    return table[table.index]


def position(analysis: Analysis, name: object) -> int:
    """In `index`, however the name is spaced or quoted."""
    first = int(not analysis.family.response.has_intercept)
    names = index(analysis).tolist()[first:]
    if name in names:
        return first + names.index(str(name))
    if _loosely(name) not in (loose := [*map(_loosely, names)]):
        raise unknown_name("coefficient", name, names)
    return first + loose.index(_loosely(name))


def combination(
    analysis: Analysis, weights: Mapping[str, float], level: float | None
) -> "pd.Series[float]":
    if not hasattr(weights, "items") or not len(weights):
        raise InputError("Give the weights by coefficient, as in {'a': 1, 'b': -1}.")
    row = np.zeros((1, len(index(analysis))))
    for name, weight in weights.items():
        at = position(analysis, name)
        row[0, at] += number_between(f"The weight of {name!r}", weight, -np.inf)
    functions = analysis.family.linear(row[:, 0], row[:, 1:])
    request = estimates.Request(arguments.interval_level(level), signs=True)
    return as_table(estimates.describe(analysis, functions, request), pd.Index(["sum"])).iloc[0]


def draws(analysis: Analysis, count: int, seed: int | None) -> pd.DataFrame:
    if whole_number("count", count, 1) * len(index(analysis)) > _MOST_DRAWN_CELLS:
        raise InputError(f"Draws times coefficients can be at most {_MOST_DRAWN_CELLS:,}.")
    seed = analysis.problem.settings.seed if seed is None else whole_number("seed", seed, 0)
    values, sigma = estimates.draw(analysis, count, np.random.default_rng(seed))
    table = _without_baseline(analysis, pd.DataFrame(values.T, index(analysis))).T
    if name := analysis.family.response.dispersion:
        while name in table:
            name += "_"
        table[name] = sigma
    return table


def as_table(columns: estimates.Columns, rows: "pd.Index[Any]") -> pd.DataFrame:
    """`attrs["interval_error"]` is the largest standard error of an interval's end, in sds."""
    error = columns.pop("interval_error", None)
    table = pd.DataFrame(columns, rows)
    if error is not None:
        known = columns["sd"] > 0
        shares = error[known] / columns["sd"][known]
        table.attrs["interval_error"] = float(np.max(shares, initial=0))
    return table


def _without_baseline(analysis: Analysis, table: pd.DataFrame) -> pd.DataFrame:
    """A Cox model has no intercept."""
    return table if analysis.family.response.has_intercept else table.drop("Intercept")


def _loosely(name: object) -> str:
    return "".join(str(name).replace("`", "").split())
