"""From a table's columns to a score, refusing what neither score can describe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.checks import number_between
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.networks import scores
from bayesavg.networks.scores import MOST_LEVELS, Score
from bayesavg.networks.sets import MOST_VARIABLES
from bayesavg.regression.formula.factors import Factor
from bayesavg.regression.formula.table import Table

_FEW_VALUES = 10
_LEAVE_OUT = "leave it out with the columns option"


@dataclass(frozen=True)
class Prior:
    score: str
    sample_size: float
    standardise: bool
    mean: Any


@dataclass(frozen=True)
class Scored:
    names: list[str]
    score: Score
    is_standardised: bool = False
    log_units: float = 0.0
    """Added to a graph's score, this undoes the standardising, to give the data's own density."""
    notices: list[Notice] = field(default_factory=list)


def score_columns(frame: pd.DataFrame, chosen: list[str], prior: Prior, missing: str) -> Scored:
    table = Table(frame)
    names = chosen or table.names
    _check_size(table, names)
    kept, notices = _complete_rows(table, names, missing)
    columns = {name: _numbers(table, name)[kept] for name in names}
    if constant := [name for name, values in columns.items() if _is_constant(values)]:
        raise InputError(
            f"A constant column says nothing about edges: {quoted(constant)}. Drop it, or "
            f"{_LEAVE_OUT}."
        )
    labelled = {name: each for name in names if isinstance(each := table.values(name), Factor)}
    score = prior.score if prior.score != "auto" else _choose(table, columns, labelled, notices)
    if score == "bdeu":
        if not prior.standardise or prior.mean is not None:
            raise InputError("standardise and prior_mean are for the BGe score, not for BDeu.")
        codes = np.column_stack([_codes(name, values) for name, values in columns.items()])
        notices += [n for name, factor in labelled.items() for n in factor.look_alike_notices(name)]
        return Scored(names, scores.bdeu(codes, prior.sample_size), notices=notices)
    if labelled:
        raise InputError(
            f"The BGe score needs numbers. {table.why_not_numbers(next(iter(labelled)))}"
        )
    deviations, units = _deviations(columns, prior)
    log_units = -len(deviations) * float(np.log(units).sum())
    bge = scores.bge(deviations, prior.sample_size)
    return Scored(names, bge, prior.standardise, log_units, notices)


def _check_size(table: Table, names: list[str]) -> None:
    if not 2 <= len(names) <= MOST_VARIABLES:
        raise InputError(
            f"A network takes from 2 to {MOST_VARIABLES} variables; got {len(names):,}. Choose "
            "them with the columns option."
        )
    for name in names:
        table.series(name)
        if names.count(name) > 1:
            raise InputError(f"columns names {name!r} twice. Name each once.")
    if table.length < 2:
        raise InputError(f"A network needs at least 2 rows; got {table.length}.")


def _complete_rows(table: Table, names: list[str], missing: str) -> tuple[Bools, list[Notice]]:
    gaps = {name: table.missing(name) for name in names}
    kept = ~np.any(list(gaps.values()), axis=0)
    if kept.all():
        return kept, []
    lacking = sorted((name for name in names if gaps[name].any()), key=lambda n: -gaps[n].sum())
    rows = f"{np.count_nonzero(~kept):,} of {table.length:,} rows"
    if missing == "raise" or kept.sum() < 2:
        remedy = "drop their rows with missing='drop' (--missing drop)"
        raise InputError(
            f"Cells are missing in {rows}, in {quoted(lacking)}; the first is in "
            f"{table.row(int(kept.argmin()))}. Fill them in, or "
            f"{remedy if kept.sum() >= 2 else 'leave out the emptiest columns'}."
        )
    text = f"Dropped {rows}, for missing cells in {quoted(lacking)}."
    return kept, [Notice(text, "missing-rows", doubtful=bool(kept.mean() < 0.5))]


def _numbers(table: Table, name: str) -> Floats:
    """A column's values, or its levels' codes."""
    if table.series(name).dtype.kind in "mM":
        raise InputError(
            f"Column {name!r} holds dates or times. Make it a number, or {_LEAVE_OUT}."
        )
    values = table.values(name)
    if isinstance(values, Factor):
        return values.codes.astype(float)
    if (infinite := np.isinf(values)).any():
        raise InputError(
            f"Column {name!r} is infinite in {table.row(int(infinite.argmax()))}. Correct it."
        )
    return values


def _is_constant(values: Floats) -> bool:
    """To within rounding."""
    return bool(values.max() - values.min() <= 4 * np.spacing(np.abs(values).max()))


def _choose(
    table: Table,
    columns: Mapping[str, Floats],
    labelled: Mapping[str, Factor],
    notices: list[Notice],
) -> str:
    logical = [n for n in columns if pd.api.types.infer_dtype(table.series(n)) == "boolean"]
    categorical = [*labelled, *logical]
    numeric = [name for name in columns if name not in categorical]
    small = [name for name in numeric if _is_small_integer(columns[name])]
    real = [name for name in numeric if name not in small]
    for name, factor in labelled.items():
        if (real or len(factor.levels) > _FEW_VALUES) and factor.is_spoilt_numbers():
            raise InputError(table.why_not_numbers(name))
    if categorical and real:
        raise InputError(
            f"The columns are of mixed types, categorical ({quoted(categorical, 5)}) and "
            f"continuous ({quoted(real, 5)}), and each score takes one type. Cut the numbers into "
            "categories, or choose one type with the columns option."
        )
    if small and not categorical:
        raise InputError(
            f"Small whole numbers, as in {quoted(small, 5)}, may be categories or measurements. "
            "Say which: score='bdeu' (--score bdeu) for categories, or score='bge' for "
            "measurements."
        )
    if small:
        text = f"The whole numbers in {quoted(small)} are taken as categories, like the rest."
        notices.append(Notice(text, "column-types"))
    return "bdeu" if categorical else "bge"


def _is_small_integer(values: Floats) -> bool:
    return not (values % 1).any() and len(pd.unique(values)) <= _FEW_VALUES


def _codes(name: str, values: Floats) -> Any:
    codes, levels = pd.factorize(values)
    is_measurement = len(levels) == len(values) or (levels % 1).any()
    if len(levels) > (_FEW_VALUES if is_measurement else MOST_LEVELS):
        raise InputError(
            f"Column {name!r} has {len(levels):,} distinct values in {len(values):,} rows, like a "
            f"measurement or an identifier. BDeu takes categories, at most {MOST_LEVELS} a column. "
            f"Group its values, use score='bge' for measurements, or {_LEAVE_OUT}."
        )
    return codes.astype(np.uint8)


def _deviations(columns: Mapping[str, Floats], prior: Prior) -> tuple[Floats, Floats]:
    """The data less the prior mean, and the units that they are in."""
    values = np.array(list(columns.values())).T
    values -= values.mean(axis=0) if prior.mean is None else _prior_means(list(columns), prior.mean)
    units = np.ones(len(columns))
    if prior.standardise:
        largest = np.abs(values).max(axis=0)  # Squares could overflow.
        units = largest * (values / largest).std(axis=0, ddof=1)
    values /= units
    return values, units


def _prior_means(names: list[str], given: Any) -> Floats:
    by_name = dict(given) if isinstance(given, Mapping | pd.Series) else dict.fromkeys(names, given)
    if set(by_name) != set(names):
        raise InputError(f"prior_mean needs one number, or one for each of {quoted(names)}.")
    return np.array([number_between("prior_mean", by_name[name], -np.inf) for name in names])
