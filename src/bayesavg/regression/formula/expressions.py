"""Expressions such as `log(x + 1)`, as trees of plain data. Nothing here runs the user's text.

Every node has a `key`: one spelling for all the ways to type it.
"""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bayesavg.core.errors import InputError
from bayesavg.regression.formula.tokens import (
    NUMBER_WORDS,
    TRUTH_WORDS,
    Token,
    as_typed,
    quote_name,
    syntax_error,
    tokenize,
)

MAX_DEPTH = 100
MAX_TOKENS = 2_000

type Scalar = float | str | bool


class Column(NamedTuple):
    key: str
    name: str


class Constant(NamedTuple):
    key: str
    value: Scalar | tuple[Scalar, ...]


class Call(NamedTuple):
    """A function or an operator, applied."""

    key: str
    function: str
    arguments: tuple["Node", ...]
    options: tuple[tuple[str, "Node"], ...]


type Node = Column | Constant | Call


class Atom(NamedTuple):
    """An expression that the term algebra treats as one variable."""

    label: str
    node: Node


ALIASES = {
    "factor": "C",
    "as.factor": "C",
    "relevel": "C",
    "contr.treatment": "Treatment",
    **{f"np.{name}": name for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")},
}
# Python's words for the logical operators have R's precedence; its & and | do not.
_PYTHON_SYMBOLS = {
    **{"^": "**", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not"},
    **{same: same for same in "+ - * / ** % < <= > >= == != ( ) [ ] , =".split()},  # noqa: SIM905
}
_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Mod: "%"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.And: "&", ast.Or: "|", ast.Not: "!"},
}


def column_atom(name: str) -> Atom:
    return Atom(name, Column(quote_name(name), name))


def constant_atom(value: float) -> Atom:
    return Atom(f"{value:g}", _constant(value))


def sum_atom(left: Atom, right: Atom) -> Atom:
    return Atom(f"{as_operand(left)} + {as_operand(right)}", _call("+", left.node, right.node))


def as_operand(atom: Atom) -> str:
    """The atom as it would be typed beside an operator."""
    if isinstance(atom.node, Column):
        return atom.node.key
    is_operation = isinstance(atom.node, Call) and atom.node.function in _OPERATORS.values()
    return f"({atom.label})" if is_operation else atom.label


def calls(atom: Atom, function: str) -> bool:
    return isinstance(atom.node, Call) and atom.node.function == function


def arguments_of(atom: Atom) -> tuple[list[Atom], dict[str, Atom]]:
    """The positional and the named arguments of a function's call, each labelled as typed."""
    assert isinstance(atom.node, Call)
    tokens = tokenize(atom.label)
    opening = [token.text for token in tokens].index(atom.node.function) + 1
    groups: list[list[Token]] = [[]]
    depth = 0
    for token in tokens[opening + 1 :]:
        depth += (token.text in ("(", "[")) - (token.text in (")", "]"))
        if depth < 0:
            break
        if depth == 0 and token.text == ",":
            groups.append([])
        else:
            groups[-1].append(token)
    count = len(atom.node.arguments)
    named = zip(atom.node.options, groups[count:], strict=False)
    return (
        [parse_atom(atom.label, group) for group in groups[:count]],
        {name: parse_atom(atom.label, group[2:]) for (name, _), group in named},
    )


def parse_atom(text: str, tokens: Sequence[Token]) -> Atom:
    """Read `tokens`, a stretch of `text`, as one expression."""
    if len(tokens) == 1 and tokens[0].kind in ("name", "quoted"):
        return column_atom(tokens[0].unquoted)
    if len(tokens) > MAX_TOKENS:
        raise syntax_error(text, tokens[0], f"an expression may have {MAX_TOKENS:,} parts at most")
    words = []
    for position, token in enumerate(tokens):
        if token.kind != "symbol":
            words.append(f"_{position}")
        elif token.text in _PYTHON_SYMBOLS:
            words.append(_PYTHON_SYMBOLS[token.text])
        else:
            raise syntax_error(text, token, "this symbol cannot be used in an expression")
    reader = _TreeReader(text, tokens)
    try:
        tree = ast.parse(" ".join(words), mode="eval")
    except SyntaxError, RecursionError, MemoryError:
        raise reader.refusal("an operator, a comma or a value is missing") from None
    return Atom(as_typed(text, tokens), reader.read(tree.body, 0))


def children(call: Call) -> list[Node]:
    return [*call.arguments, *(value for _, value in call.options)]


def walk(node: Node, *, into_lags: bool = True) -> Iterator[Node]:
    yield node
    if isinstance(node, Call) and (into_lags or node.function != "lag"):
        for child in children(node):
            yield from walk(child, into_lags=into_lags)


def columns_in(node: Node, *, into_lags: bool = True) -> list[str]:
    if isinstance(node, Column):
        return [node.name]
    return [part.name for part in walk(node, into_lags=into_lags) if isinstance(part, Column)]


def _constant(value: Scalar | tuple[Scalar, ...]) -> Constant:
    return Constant(repr(value), value)


def _call(function: str, *arguments: Node, options: Sequence[tuple[str, Node]] = ()) -> Call:
    parts = [a.key for a in arguments] + sorted(f"{name}={v.key}" for name, v in options)
    return Call(f"{function}({', '.join(parts)})", function, arguments, tuple(options))


class _TreeReader:
    """Turns Python's tree of placeholders into ours, and refuses any syntax it does not list."""

    def __init__(self, text: str, tokens: Sequence[Token]) -> None:
        self.text, self.tokens = text, tokens

    def refusal(self, problem: str) -> InputError:
        return InputError(f"Cannot read {as_typed(self.text, self.tokens)[:80]!r}: {problem}.")

    def read(self, tree: ast.AST, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self.refusal(f"an expression may chain {MAX_DEPTH} operations at most")
        depth += 1
        match tree:
            case ast.Name(placeholder):
                return self._leaf(self._token(placeholder))
            case ast.UnaryOp(operator, operand):
                return self._unary(operator, self.read(operand, depth))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                return _call(_OPERATORS[type(op)], self.read(left, depth), self.read(right, depth))
            case ast.Compare():
                raise self.refusal("join comparisons with &, as in (0 < x) & (x < 1)")
            case ast.BoolOp(logic, [*others, last]):
                rest = others[0] if len(others) == 1 else ast.BoolOp(logic, others)
                operands = self.read(rest, depth), self.read(last, depth)
                return _call(_OPERATORS[type(logic)], *operands)
            case ast.List(items) | ast.Tuple(items):
                return self._list([self.read(item, depth) for item in items])
            case ast.Call(ast.Name(placeholder), arguments, keywords):
                return self._function(self._token(placeholder).text, arguments, keywords, depth)
        raise self.refusal("only columns, constants, operators and function calls are allowed")

    def _token(self, placeholder: str) -> Token:
        return self.tokens[int(placeholder[1:])]

    def _leaf(self, token: Token) -> Node:
        if token.kind == "number":
            return _constant(float(token.text))  # never an int, whose powers have no bound
        if token.kind == "string":
            return _constant(token.unquoted)
        if token.text in TRUTH_WORDS:
            return _constant(TRUTH_WORDS[token.text])
        if token.text in NUMBER_WORDS:
            return _constant(NUMBER_WORDS[token.text])
        return column_atom(token.unquoted).node

    def _unary(self, operator: ast.unaryop, operand: Node) -> Node:
        if isinstance(operator, ast.Not):
            return _call("!", operand)
        if isinstance(operator, ast.UAdd):
            return operand
        if isinstance(operand, Constant) and isinstance(operand.value, float):
            return _constant(-operand.value)
        return _call("np.negative", operand)

    def _list(self, items: Sequence[Node]) -> Constant:
        values = [item.value for item in items if isinstance(item, Constant)]
        scalars = tuple(value for value in values if not isinstance(value, tuple))
        if len(scalars) < len(items):
            raise self.refusal("a list may hold only numbers and quoted text")
        return _constant(scalars)

    def _function(
        self, name: str, positional: Sequence[ast.expr], named: Sequence[ast.keyword], depth: int
    ) -> Node:
        arguments = [self.read(argument, depth) for argument in positional]
        options: dict[str, Node] = {}
        for keyword in named:
            option = self._token(keyword.arg).unquoted if keyword.arg else None
            if option is None or option in options:
                raise self.refusal("give each option once, as name=value")
            options[option] = value = self.read(keyword.value, depth)
            if option in ("raw", "center", "scale") and value.key in ("T", "F"):
                options[option] = _constant(value.key == "T")
        if name == "c" and not options:
            return self._list(arguments)
        return _call(ALIASES.get(name, name), *arguments, options=list(options.items()))
