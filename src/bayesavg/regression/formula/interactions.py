"""The operators * : ^ / %in%, by formulaic, which sees placeholders and never the user's text.

Its tree is walked here, so that each step's size is known before the step is taken.
"""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

from formulaic.parser import DefaultFormulaParser  # type: ignore[import-untyped]
from formulaic.parser.types import ASTNode, Factor, OrderedSet, Term  # type: ignore[import-untyped]

from bayesavg.core.errors import InputError
from bayesavg.regression.formula.expressions import Atom
from bayesavg.regression.formula.parsing import Item
from bayesavg.regression.formula.tokens import quote_name

MAX_INTERACTIONS = 100_000
MAX_ITEMS = 4_000  # formulaic's sums take quadratic time

type Terms = OrderedSet[Term]


def multiply_out(items: Sequence[Item], dot: Sequence[Atom]) -> list[tuple[Atom, ...]]:
    """The terms of one summand, each as the atoms multiplied in it."""
    if len(items) > MAX_ITEMS:
        raise InputError(f"A product may name {MAX_ITEMS // 2:,} variables at most; use '.'.")
    expansion = _Expansion(dot)
    words = [item if isinstance(item, str) else expansion.placeholder(item) for item in items]
    text = " ".join("dot" if word == "." else word for word in words)
    tree = DefaultFormulaParser(include_intercept=False).get_ast(text)
    return [expansion.atoms_of(term) for term in expansion.terms(tree)]


class _Expansion:
    def __init__(self, dot: Sequence[Atom]) -> None:
        self.dot = dot
        self.placeholders: dict[str, str] = {}
        self.atoms: dict[str, Atom] = {}

    def placeholder(self, atom: Atom) -> str:
        name = self.placeholders.setdefault(atom.node.key, f"v{len(self.placeholders)}")
        self.atoms.setdefault(name, atom)
        return name

    def atoms_of(self, term: Term) -> tuple[Atom, ...]:
        return tuple(self.atoms[factor.expr] for factor in term.factors)

    def terms(self, tree: Any) -> Terms:
        # A long sum is a deep tree, so its left edge is followed without recursion.
        steps = []
        while isinstance(tree, ASTNode):
            steps.append(tree)
            tree = next(iter(tree.args))
        names = map(self.placeholder, self.dot) if tree.token == "dot" else [tree.token]
        terms = OrderedSet(Term([Factor(name)]) for name in names)
        for step in reversed(steps):
            terms = self._apply(step, terms)
        return terms

    def _apply(self, step: Any, left: Terms) -> Terms:
        symbol = step.operator.symbol
        if symbol in ("^", "**"):
            exponent = step.args[1].token
            if len(left) == 1 and "dot" not in str(step.args[0]):
                raise self._power_error(left, exponent)
            return _interactions_up_to(left, int(min(float(exponent), len(left))))
        right = self.terms(step.args[1])
        if symbol in ("*", ":") and len(left) == 1 and set(left) == set(right):
            raise self._power_error(left, "2")
        if symbol in ("/", "in") and not (left and right):
            raise InputError("One side of / or %in% has no terms.")
        _check_count(len(left) * len(right) if symbol in ("*", ":") else len(left) + len(right))
        terms: Terms = step.operator.to_terms(left, right)
        # As in R, `b %in% a` does not add `a` itself.
        return OrderedSet(terms - right) if symbol == "in" else terms

    def _power_error(self, base: Terms, exponent: str) -> InputError:
        atoms = self.atoms_of(next(iter(base)))
        names = [quote_name(a.label) if a.node.key.startswith("`") else a.label for a in atoms]
        typed = names[0] if len(names) == 1 else f"({' * '.join(names)})"
        return InputError(
            f"In a formula, ^, * and : make interactions, and {typed} has none with itself. "
            f"For a power, write I({typed}^{exponent})."
        )


def _interactions_up_to(terms: Terms, order: int) -> Terms:
    """Combinations, where formulaic would go through len(terms)^order products."""
    sizes = range(1, order + 1)
    for count in itertools.accumulate(math.comb(len(terms), size) for size in sizes):
        _check_count(count)
    return OrderedSet(
        functools.reduce(operator.mul, chosen)
        for size in sizes
        for chosen in itertools.combinations(terms, size)
    )


def _check_count(count: int) -> None:
    if count > MAX_INTERACTIONS:
        raise InputError(
            f"The formula's interactions come to more than the limit of {MAX_INTERACTIONS:,} "
            "terms. Lower their order, or cross fewer variables."
        )
