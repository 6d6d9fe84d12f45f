"""Fit a formula to training data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.regression.formula.coding import Shapes
from bayesavg.regression.formula.encoder import Encoder, Recipe, Rows, split_plain
from bayesavg.regression.formula.evaluation import Evaluator, Value
from bayesavg.regression.formula.expressions import Atom, Call, Column, columns_in, walk
from bayesavg.regression.formula.factors import Factor
from bayesavg.regression.formula.functions import Functions, check_own_functions
from bayesavg.regression.formula.models import read_models
from bayesavg.regression.formula.outcomes import check_informative, find_classes, observe
from bayesavg.regression.formula.parsing import formula_texts
from bayesavg.regression.formula.response import OUTCOMES
from bayesavg.regression.formula.sample import Sample, select_rows, spec_atom, trials_atom
from bayesavg.regression.formula.strata import Strata
from bayesavg.regression.formula.table import ColumnSpec, Table
from bayesavg.regression.formula.terms import unite_terms
from bayesavg.regression.formula.tokens import quote_name

# A factor is taken for an identifier when this share of rows have a level to themselves.
IDENTIFIER_SHARE = 0.8


@dataclass(frozen=True)
class Design:
    encoder: Encoder
    rows: Rows
    notices: tuple[Notice, ...]
    listed: tuple[tuple[int, ...], ...] | None  # for a list of formulas, the terms of each
    sources: frozenset[str]  # the columns that were read
    own_functions: frozenset[str]  # those of the caller's that the formula calls


def build_design(
    formula: str | Sequence[str],
    frame: pd.DataFrame,
    *,
    outcome: str = "real",
    trials: ColumnSpec | None = None,
    weights: ColumnSpec | None = None,
    offset: ColumnSpec | None = None,
    extra_terms: Sequence[str] = (),
    functions: Functions | None = None,
) -> Design:
    """Encode `frame` for one formula, or for the union of a list of them.

    `outcome` is one of `OUTCOMES`. `extra_terms` are added to each formula that lacks them.
    """
    texts, table, functions = formula_texts(formula), Table(frame), functions or {}
    extra_terms = [extra_terms] if isinstance(extra_terms, str) else extra_terms
    check_own_functions(functions)
    counted = trials_atom(trials, one_of("outcome", outcome, OUTCOMES), table)
    weights_atom = spec_atom(weights, "weights", table)
    offset_atom = spec_atom(offset, "offset", table)
    reserved = _columns_of(weights, weights_atom, table) | _columns_of(offset, offset_atom, table)
    reserved |= _columns_of(trials, counted, table)
    with suggesting_backticks([*texts, *extra_terms], table):
        models = read_models(texts, extra_terms, table, reserved, outcome)
    response = models.response
    if counted and response.trials:
        raise InputError(f"{response.written.label!r} already gives the trials. Remove trials=.")
    counted = counted or response.trials
    offsets = [*models.offsets, *([offset_atom] if offset_atom else [])]
    products = [product for terms in models.terms for product in terms.values()]
    plain, atoms = split_plain(products, table, {})

    needed = [*response.parts, *atoms, *offsets, *models.strata]
    sample = select_rows(table, plain, needed, weights_atom, counted, functions)
    read = [*needed, *filter(None, [weights_atom, counted])]
    notices = _account_for_rows(sample, read)
    evaluator = Evaluator(table, np.flatnonzero(sample.complete), {}, functions, training=True)
    values = {atom.node.key: evaluator.predictor(atom) for atom in atoms}
    for atom in atoms:
        check_not_identifier(atom, values[atom.node.key])
        if isinstance(factor := values[atom.node.key], Factor):
            notices += factor.look_alike_notices(atom.label)

    classes = find_classes(response, sample, evaluator)
    observed = observe(response, classes, sample, evaluator)
    check_informative(response, observed, sample.trials)
    notices += classes.notices(response.status or response.value) if classes else ()

    shapes = shapes_of(values)
    terms, codings, listed = unite_terms(models.terms, shapes)
    recipe = Recipe(
        response=response,
        classes=classes,
        trials=counted,
        trials_were_array=np.iterable(trials) and not isinstance(trials, str),
        strata=Strata.of(models.strata, evaluator) if models.strata else None,
        offsets=models.offsets,
        offset_argument=offset_atom,
        offset_was_array=not isinstance(offset, str | None),
        codings=codings,
        shapes=shapes,
        states=evaluator.states,
        functions=dict(functions),
    )
    columns = tuple([column for term in terms for column in term.columns])
    encoder = Encoder("; ".join(texts), response.written.label, terms, columns, recipe)
    rows = encoder.assemble(sample, evaluator, values, observed, offsets, recipe.strata)
    sources = frozenset(plain).union(*(columns_in(atom.node) for atom in read))
    own = frozenset(_functions_called(read)).intersection(functions)
    return Design(
        encoder, rows, notices, None if isinstance(formula, str) else listed, sources, own
    )


def _columns_of(spec: ColumnSpec | None, atom: Atom | None, table: Table) -> set[str]:
    """The columns behind an argument. `weights=data["w"]` counts as `weights="w"` does."""
    names = set(columns_in(atom.node)) if atom else set()
    if isinstance(spec, pd.Series) and (name := str(spec.name)) in table:
        names |= {name} if spec.equals(table.series(name)) else set()
    return names


@contextmanager
def suggesting_backticks(texts: Sequence[str], table: Table) -> Iterator[None]:
    """Many errors come from a name such as `net gain` typed bare, which only the data reveal."""
    try:
        yield
    except InputError as error:
        bare = re.sub(r"`[^`]*`", "", "\n".join(text for text in texts if text not in table))
        odd = [n for n in table.names if n.strip(" .") and quote_name(n) != n and n in bare]
        if not odd:
            raise
        name = max(odd, key=len)
        raise InputError(f"{error} Write the column {name!r} as {quote_name(name)}.") from None


def _account_for_rows(sample: Sample, atoms: Sequence[Atom]) -> tuple[Notice, ...]:
    total, dropped, used = sample.table.length, sample.missing.sum(), sample.complete.sum()
    if not total:
        raise InputError("The data have no rows.")
    if dropped == total:
        raise InputError(f"No rows are left: all {total:,} have {_describe_gaps(sample, atoms)}.")
    if not used:
        cause = "zero trials" if sample.untried.size else "zero weight"
        raise InputError(f"No rows are left: every complete row has {cause}.")
    notices = []
    if dropped:
        text = f"Dropped {dropped:,} of {total:,} rows for {_describe_gaps(sample, atoms)}"
        notices.append(Notice(f"{text}; {used:,} are used.", "rows-dropped"))
    untried = len(sample.untried)
    for what, count in (("weight", total - dropped - used - untried), ("trials", untried)):
        if count:
            text = f"Dropped {count:,} of {total:,} rows for zero {what}; {used:,} are used."
            notices.append(Notice(text, f"zero-{what}"))
    return tuple(notices)


def _describe_gaps(sample: Sample, atoms: Sequence[Atom], most: int = 5) -> str:
    table = sample.table
    in_blocks = [
        count
        for block in table.blocks(sample.plain)
        for count in np.isnan(block).sum(axis=0).tolist()
    ]
    gaps = Counter(dict(zip(sample.plain, in_blocks, strict=True)))
    for name in dict.fromkeys(name for atom in atoms for name in columns_in(atom.node)):
        gaps[name] = int(table.missing(name).sum())
    if empty := [name for name, count in gaps.items() if count == table.length]:
        return f"missing values, because these columns are empty: {quoted(empty)}"
    causes = [f"{count:,} in {name!r}" for name, count in (+gaps).most_common()]
    if len(causes) > most:
        causes[most:] = [f"some in {len(causes) - most:,} more columns"]
    if "lag" in _functions_called(atoms):
        causes.append("those that lag() makes")
    return f"missing values ({', '.join(causes)})"


def _functions_called(atoms: Iterable[Atom]) -> set[str]:
    return {node.function for atom in atoms for node in walk(atom.node) if isinstance(node, Call)}


def check_not_identifier(atom: Atom, value: Value) -> None:
    if not isinstance(value, Factor) or len(value.levels) == 1:
        return
    if (value.counts() == 1).sum() >= IDENTIFIER_SHARE * len(value.codes):
        typed = atom.node.key if isinstance(atom.node, Column) else atom.label
        raise InputError(
            f"{atom.label!r} has {len(value.levels):,} levels in {len(value.codes):,} rows "
            f"({quoted(value.levels, 3)}), so it identifies rows and cannot predict. "
            f"Leave it out, as in '. - {typed}' or '(. - {typed})^2'."
        )


def shapes_of(values: Mapping[str, Value]) -> Shapes:
    return Shapes(
        levels={key: v.levels for key, v in values.items() if isinstance(v, Factor)},
        widths={
            k: v.shape[1] for k, v in values.items() if not isinstance(v, Factor) and v.ndim > 1
        },
    )
