"""Split a formula into names, numbers, strings and symbols."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bayesavg.core.errors import InputError

MAX_NESTING = 50
TRUTH_WORDS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
NUMBER_WORDS = {"np.pi": 3.141592653589793, "np.e": 2.718281828459045}

# Any visible non-ASCII character is a letter: \w would miss accents and vowel signs.
_NAME = r"(?!\.?[0-9])(?:[A-Za-z0-9_.]|[^\x00-\x7f\s])+"
_PLAIN_NAME = re.compile(_NAME)
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<name>{_NAME})"
    r"|(?P<quoted>`(?:\\.|[^`\\])*`)"
    r"""|(?P<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    r"|(?P<symbol>%in%|\*\*|&&|\|\||[<>=!]=|\S)",
    re.DOTALL,
)


class Token(NamedTuple):
    kind: str  # "number", "name", "quoted", "string" or "symbol"
    text: str
    start: int

    @property
    def unquoted(self) -> str:
        if self.kind not in ("quoted", "string"):
            return self.text
        return re.sub(r"""\\([\\`"'])""", r"\1", self.text[1:-1])


def tokenize(text: str) -> list[Token]:
    """The tokens of `text`, whose quotes and parentheses are checked to be in pairs."""
    tokens = [Token(str(m.lastgroup), m.group(), m.start()) for m in _TOKEN.finditer(text)]
    depth = 0
    for token in tokens:
        if token.kind != "symbol":
            continue
        depth += nesting_change(token)
        if token.text in "`'\"":
            raise syntax_error(text, token, "this quotation mark is never closed")
        if depth < 0:
            raise syntax_error(text, token, "this parenthesis closes nothing")
        if depth > MAX_NESTING:
            raise syntax_error(text, token, f"parentheses may be nested {MAX_NESTING} deep at most")
    if depth:
        raise syntax_error(text, tokens[-1], "a closing parenthesis is missing")
    return tokens


def nesting_change(token: Token) -> int:
    return (token.text == "(") - (token.text == ")")


def as_typed(text: str, tokens: Sequence[Token]) -> str:
    """The stretch of `text` that `tokens` cover, on one line."""
    stretch = text[tokens[0].start : tokens[-1].start + len(tokens[-1].text)]
    return " ".join(line.strip() for line in stretch.splitlines())


def syntax_error(text: str, token: Token, problem: str) -> InputError:
    nearby = text[max(token.start - 30, 0) : token.start + 30].strip()
    return InputError(f"Cannot read {nearby!r} at {token.text[:30]!r}: {problem}.")


def quote_name(name: str) -> str:
    """A column's name as a formula spells it: in backticks, unless it is a plain word."""
    reserved = name == "." or name in TRUTH_WORDS or name in NUMBER_WORDS
    if not reserved and _PLAIN_NAME.fullmatch(name):
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
