"""From formulas and the data's column names to each formula's terms."""

from collections.abc import Sequence
from typing import NamedTuple

from bayesavg.core.errors import InputError
from bayesavg.regression.formula.algebra import Product, expand
from bayesavg.regression.formula.expressions import Atom, column_atom, columns_in
from bayesavg.regression.formula.parsing import (
    Formula,
    Summand,
    atoms_in,
    is_special,
    parse_formula,
    parse_sum,
)
from bayesavg.regression.formula.response import Response, split_response
from bayesavg.regression.formula.table import Table
from bayesavg.regression.formula.tokens import tokenize


class Models(NamedTuple):
    response: Response
    offsets: tuple[Atom, ...]
    strata: tuple[Atom, ...]
    terms: list[dict[frozenset[str], Product]]  # of each formula, by their variables


def read_models(
    texts: Sequence[str], extra_terms: Sequence[str], table: Table, reserved: set[str], outcome: str
) -> Models:
    """`reserved` names the columns that arguments such as the weights keep out of "."."""
    formulas = [parse_formula(text) for text in texts]
    first = formulas[0]
    for text, formula in zip(texts, formulas, strict=True):
        if _shared(formula) != _shared(first):
            raise InputError(
                f"Formulas in a list must share one response and offset, and any strata, but "
                f"{text!r} differs from {texts[0]!r}."
            )
    response = split_response(first.response, outcome)
    if first.strata and outcome != "survival":
        raise InputError(
            'strata() is for family="cox". In other models, give each group its own intercept '
            "by forcing a factor in with always=."
        )
    fixed = [name for atom in first.fixed for name in columns_in(atom.node)]
    for name in fixed:
        table.require(name)
    extra = [summand for text in extra_terms for summand in _extra_summands(text, table)]
    sums = [[*formula.summands, *extra] for formula in formulas]
    dot = []
    if any("." in summand.items for summands in sums for summand in summands):
        taken = reserved.union(fixed)
        dot = [column_atom(name) for name in table.names if name not in taken]
    for summands in sums:
        _check_atoms(summands, table)
    terms = [expand(summands, dot) for summands in sums]
    for summands, products in zip(sums, terms, strict=True):
        for part in response.explained:
            _check_response_absent(part, atoms_in(summands), list(products))
    return Models(response, first.offsets, first.strata, terms)


def _shared(formula: Formula) -> list[set[str]]:
    groups = ([formula.response], formula.offsets, formula.strata)
    return [{atom.node.key for atom in group} for group in groups]


def _extra_summands(text: str, table: Table) -> list[Summand]:
    if text in table:
        return [Summand(False, (column_atom(text),))]
    summands = parse_sum(text, tokenize(text))
    if not summands or any(summand.removes for summand in summands):
        raise InputError(f"{text!r} is not a term, so it cannot be forced in.")
    return summands


def _check_atoms(summands: Sequence[Summand], table: Table) -> None:
    """Removed terms are checked too, or a misspelt `- name` would leave the column in."""
    for atom in atoms_in(summands):
        if is_special(atom):
            raise InputError(f"{atom.label!r} can only be added to the formula, on its own.")
        for name in columns_in(atom.node):
            table.require(name)


def _check_response_absent(
    response: Atom, typed: Sequence[Atom], terms: Sequence[frozenset[str]]
) -> None:
    """Past values may predict, and so may `before` when the response is I(after - before)."""
    sources = set(columns_in(response.node, into_lags=False))
    for atom in typed:
        leaks = len(sources) == 1 and sources <= set(columns_in(atom.node, into_lags=False))
        key = atom.node.key
        if (leaks or key == response.node.key) and any(key in term for term in terms):
            raise InputError(
                f"The response {response.label!r} cannot also be a predictor. "
                f"Remove {atom.label!r} from the right-hand side."
            )
