"""Name the terms and their columns, and merge those of several formulas."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from bayesavg.core.errors import InputError
from bayesavg.regression.formula.algebra import Product
from bayesavg.regression.formula.coding import (
    Coding,
    Shapes,
    code_terms,
    count_columns,
    name_columns,
)
from bayesavg.regression.formula.encoder import Term

MAX_COLUMNS = 1_000_000


def unite_terms(
    formulas: Sequence[Mapping[frozenset[str], Product]], shapes: Shapes
) -> tuple[tuple[Term, ...], tuple[Coding, ...], tuple[tuple[int, ...], ...]]:
    """The distinct terms, their codings, and the indices of each formula's terms."""
    found: dict[Hashable, tuple[Term, Coding, int]] = {}
    members: list[list[Hashable]] = []
    room = MAX_COLUMNS
    for number, products in enumerate(formulas, 1):
        members.append([])
        codings = code_terms(products, shapes)
        for (variables, product), coding in zip(products.items(), codings, strict=True):
            categorical = not shapes.levels.keys().isdisjoint(variables)
            identity = (variables, _unordered(coding)) if categorical else variables
            members[-1].append(identity)
            if identity in found:
                continue
            label = ":".join([atom.label for atom in product])
            single = not categorical and shapes.widths.keys().isdisjoint(variables)
            room -= 1 if single else count_columns(coding, shapes)
            if room < 0:
                raise InputError(f"{label!r} takes the design past {MAX_COLUMNS:,} columns.")
            columns = (label,) if single else name_columns(coding, shapes)
            found[identity] = Term(label, variables, columns, categorical), coding, number

    order = sorted(found, key=lambda identity: len(found[identity][0].variables))
    position = {identity: index for index, identity in enumerate(order)}
    listed = tuple(tuple(sorted([position[key] for key in member])) for member in members)
    _check_distinct_models(listed)
    entries = [found[identity] for identity in order]
    terms = [term for term, _, _ in entries]
    if len(formulas) > 1:
        versions = Counter(term.variables for term in terms)
        terms = [_from_formula(t, n) if versions[t.variables] > 1 else t for t, _, n in entries]
    _check_distinct_names([term.label for term in terms])
    _check_distinct_names([column for term in terms for column in term.columns])
    return tuple(terms), tuple([coding for _, coding, _ in entries]), listed


def _unordered(coding: Coding) -> Hashable:
    return frozenset(frozenset((a.node.key, contrast) for a, contrast in block) for block in coding)


def _from_formula(term: Term, number: int) -> Term:
    """Tell apart the codings that one term has in different formulas."""
    suffix = f" (formula {number})"
    return replace(term, label=term.label + suffix, columns=tuple(c + suffix for c in term.columns))


def _check_distinct_models(listed: Iterable[tuple[int, ...]]) -> None:
    first: dict[tuple[int, ...], int] = {}
    for number, model in enumerate(listed, 1):
        if first.setdefault(model, number) != number:
            raise InputError(
                f"Formulas {first[model]} and {number} in the list are the same model, "
                "which would count it twice. Remove one."
            )


def _check_distinct_names(names: Sequence[str]) -> None:
    if "Intercept" in names:
        raise InputError(
            "A predictor cannot be named 'Intercept': every model has its own. "
            "Rename the column, or leave it out with '- Intercept'."
        )
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise InputError(f"Two predictors would both be named {name!r}. Rename one's column.")
