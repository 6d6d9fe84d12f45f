"""Read a formula into its response, its offsets and its signed summands. No data are needed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesavg.core.errors import InputError
from bayesavg.regression.formula.expressions import (
    Atom,
    arguments_of,
    calls,
    columns_in,
    parse_atom,
)
from bayesavg.regression.formula.tokens import (
    Token,
    as_typed,
    nesting_change,
    syntax_error,
    tokenize,
)

_BINARY = {"+", "-", "*", "/", ":", "^", "**", "%in%"}
_POWER = ("^", "**")

# An atom, or the text of ".", an operator, a parenthesis or an exponent.
type Item = Atom | str


class Summand(NamedTuple):
    """What stands between two + or - signs outside any parentheses."""

    removes: bool
    items: tuple[Item, ...]


class Formula(NamedTuple):
    response: Atom
    offsets: tuple[Atom, ...]
    strata: tuple[Atom, ...]  # the arguments of every strata()
    summands: tuple[Summand, ...]

    @property
    def fixed(self) -> list[Atom]:
        """The atoms that are not candidates."""
        return [self.response, *self.offsets, *self.strata]


def parse_formula(text: str) -> Formula:
    tokens = tokenize(text)
    tildes = [position for position, token in enumerate(tokens) if token.text == "~"]
    if len(tildes) != 1 or not 0 < tildes[0] < len(tokens) - 1:
        raise InputError(
            f"The formula {text[:80]!r} needs a response, one ~ and the predictors, "
            "as in 'y ~ a + b' or 'y ~ .'."
        )
    offsets: dict[str, Atom] = {}
    strata: dict[str, Atom] = {}
    summands = []
    for summand in parse_sum(text, tokens[tildes[0] + 1 :]):
        first = summand.items[0]
        if not (isinstance(first, Atom) and is_special(first) and summand == (False, (first,))):
            summands.append(summand)
        elif calls(first, "offset"):
            offsets[first.node.key] = first
        else:
            strata.update({atom.node.key: atom for atom in _stratifiers(first)})
    response = parse_atom(text, tokens[: tildes[0]])
    return Formula(response, tuple(offsets.values()), tuple(strata.values()), tuple(summands))


def parse_sum(text: str, tokens: Sequence[Token]) -> list[Summand]:
    """The summands of a right-hand side, less any `1`."""
    groups: list[tuple[bool, list[Item]]] = [(False, [])]
    depth = 0
    for item in _items(text, tokens):
        if depth == 0 and item in ("+", "-"):
            groups.append((item == "-", []))
        else:
            depth += (item == "(") - (item == ")")
            groups[-1][1].append(item)
    return [Summand(removes, tuple(items)) for removes, items in groups if items not in ([], ["1"])]


def is_special(atom: Atom) -> bool:
    """Whether the atom is written among the terms without being one."""
    return calls(atom, "offset") or calls(atom, "strata")


def atoms_in(summands: Sequence[Summand]) -> list[Atom]:
    return [item for summand in summands for item in summand.items if isinstance(item, Atom)]


def formula_texts(formula: str | Sequence[str]) -> list[str]:
    texts = [formula] if isinstance(formula, str) or not np.iterable(formula) else list(formula)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise InputError("The formula must be text, such as 'y ~ a + b', or a list of such texts.")
    return texts


def column_names(formula: str | Sequence[str]) -> set[str]:
    """The column names that a formula mentions.

    A formula that cannot be read mentions none: `build_design`, which has the data, can say
    better what is wrong with it.
    """
    try:
        parsed = [parse_formula(text) for text in formula_texts(formula)]
    except InputError:
        return set()
    atoms = [a for one in parsed for a in (*one.fixed, *atoms_in(one.summands))]
    return {name for atom in atoms for name in columns_in(atom.node)}


def _stratifiers(call: Atom) -> list[Atom]:
    atoms, options = arguments_of(call)
    if options or not atoms:
        raise InputError(f"Cannot read {call.label!r}. Write strata(a) or strata(a, b).")
    return atoms


def _items(text: str, tokens: Sequence[Token]) -> Iterator[Item]:
    """Atoms and operators, checked to alternate."""
    position, depth, wants_operand = 0, 0, True
    while position < len(tokens):
        token, end = tokens[position], position + 1
        item: Item = token.text
        if not wants_operand:
            if token.text == "|":
                raise syntax_error(text, token, "random effects are not supported")
            if token.text not in _BINARY and token.text != ")":
                raise syntax_error(text, token, "expected an operator such as +")
            wants_operand = token.text != ")"
        elif token.kind == "number":
            _check_number(text, tokens, position, depth)
            wants_operand = False
        elif position and tokens[position - 1].text in _POWER:
            raise syntax_error(text, token, "^ needs a whole number here; for a power, use I()")
        elif token.kind in ("name", "quoted"):
            if token.text != ".":
                end = _end_of_atom(tokens, position)
                item = parse_atom(text, tokens[position:end])
            wants_operand = False
        elif token.text != "(" and not (depth == 0 and _is_sign(tokens, position)):
            raise syntax_error(text, token, "expected a column's name")
        yield item
        depth += nesting_change(token)
        position = end
    if wants_operand and tokens:
        raise syntax_error(text, tokens[-1], "a term is missing after it")


def _is_sign(tokens: Sequence[Token], position: int) -> bool:
    return tokens[position].text in ("+", "-") and (
        not position or tokens[position - 1].text == "+"
    )


def _end_of_atom(tokens: Sequence[Token], start: int) -> int:
    end, depth = start + 1, 0
    while end < len(tokens) and (depth or tokens[end].text == "("):
        depth += nesting_change(tokens[end])
        end += 1
    return end


def _check_number(text: str, tokens: Sequence[Token], position: int, depth: int) -> None:
    """A number may be an order of interaction, or the 1 that stands for the intercept."""
    token = tokens[position]
    before = tokens[position - 1].text if position else "+"
    after = tokens[position + 1].text if position + 1 < len(tokens) else "+"
    if before in _POWER and token.text.isdigit() and float(token.text) > 0 and after not in _POWER:
        return
    if depth == 0 and before in ("+", "-") and after in ("+", "-") and token.text in ("0", "1"):
        if (before, token.text) == ("+", "1"):
            return
        raise InputError(
            f"The intercept is in every model. Remove '{before} {token.text}' from the formula."
        )
    typed = as_typed(text, tokens[max(position - 2, 0) : position + 1])
    raise InputError(
        f"Cannot read {typed!r}: a number is not a term. Put arithmetic inside I(), "
        "as in I(a / 100) or I(a^0.5)."
    )
