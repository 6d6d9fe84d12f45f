"""Tables for papers and spreadsheets. Text stays text in each, whatever it looks like."""

# ruff: noqa: RUF001, SIM905

import csv
import io
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.errors import InputError
from bayesavg.report.numbers import cell

Grid = list[Sequence[Any]]
"""The header, then the rows. Each cell is text, a number, or None where missing."""

SUFFIXES = {".md": "markdown", ".tex": "latex", ".csv": "csv", ".xlsx": "xlsx"}

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 2**20, 2**14, 2**15 - 1
_MEASURED_ROWS = 1000
_MARKDOWN = {each: f"\\{each}" for each in "\\`*_[]|"} | {
    each: f"&#{ord(each)};" for each in "<>&$~"
}
_LATEX = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # After \\, a bracket or a star would be read as its option.
    "*": "{*}",
}
# pdfLaTeX stops at these, though names and units often hold them.
_SYMBOLS = (
    "α alpha β beta γ gamma δ delta ε epsilon ζ zeta η eta θ theta ι iota κ kappa λ lambda μ mu "
    "ν nu ξ xi π pi ρ rho ς varsigma σ sigma τ tau υ upsilon φ phi χ chi ψ psi ω omega Γ Gamma "
    "Δ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Υ Upsilon Φ Phi Ψ Psi Ω Omega "
    "≤ leq ≥ geq ≠ neq ≈ approx ∞ infty √ surd"
).split()
_LATEX |= {sign: rf"$\{name}$" for sign, name in zip(_SYMBOLS[::2], _SYMBOLS[1::2], strict=True)}
_LATEX |= {chr(0x2080 + digit): rf"\textsubscript{{{digit}}}" for digit in range(10)}
_LATEX["\u2212"] = "$-$"


def format_of(path: str | os.PathLike[str]) -> str:
    if (suffix := os.path.splitext(path)[1].lower()) not in SUFFIXES:
        raise InputError(
            f"Cannot tell the format of {os.fspath(path)!r}. End its name in one of "
            f"{', '.join(SUFFIXES)}."
        )
    return SUFFIXES[suffix]


def as_text(table: pd.DataFrame, format: str, digits: int) -> str:
    grid = _grid(table)
    if format == "csv":
        return _csv(grid)
    return (_markdown if format == "markdown" else _latex)(grid, digits)


def as_bytes(table: pd.DataFrame, format: str, digits: int) -> bytes:
    if format == "xlsx":
        return _xlsx(table)
    text = as_text(table, format, digits)
    # Without a byte order mark, Excel would misread letters beyond ASCII.
    return text.encode("utf-8-sig" if format == "csv" and not text.isascii() else "utf-8")


def _grid(table: pd.DataFrame) -> Grid:
    names = list(table.index.names)
    labels = [] if names == [None] and table.index.equals(pd.RangeIndex(len(table))) else names
    header = [*(name or "" for name in labels), *table.columns]
    index = table.index.to_frame(index=False).iloc[:, : len(labels)]
    columns = [_values(column) for part in (index, table) for _, column in part.items()]
    return [[cell(each) for each in header], *zip(*columns, strict=True)]


def _values(column: "pd.Series[Any]") -> list[object]:
    is_plain = column.dtype.kind in "fiu" and not column.hasnans
    return column.tolist() if is_plain else [*map(_value, column.tolist())]


def _value(value: object) -> object:
    if isinstance(value, Real) and not isinstance(value, bool | np.bool_):
        return None if value != value else value
    return cell(value) or None


def _shown(
    grid: Grid, text: Callable[[str], str], number: Callable[[Any], str]
) -> Iterator[list[str]]:
    def show(value: Any) -> str:
        if isinstance(value, str):
            return text(" ".join(value.split()))
        return "" if value is None else number(value)

    return ([show(each) for each in row] for row in grid)


def _is_numeric(grid: Grid) -> list[bool]:
    return [not any(isinstance(each, str) for each in body) for _, *body in zip(*grid, strict=True)]


def _markdown(grid: Grid, digits: int) -> str:
    escapes = str.maketrans(_MARKDOWN)
    head, *body = _shown(grid, lambda text: text.translate(escapes), lambda x: cell(x, digits))
    rule = ["--:" if numeric else ":--" for numeric in _is_numeric(grid)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))


def _latex(grid: Grid, digits: int) -> str:
    escapes = str.maketrans(_LATEX)

    def text(plain: str) -> str:
        return re.sub(r"([-',])(?=\1)", r"\1{}", plain.translate(escapes))  # No ligatures.

    def number(value: float) -> str:
        shown, _, power = cell(value, digits).replace("inf", r"\infty").partition("e")
        return rf"${shown} \times 10^{{{int(power)}}}$" if power else f"${shown}$"

    head, *body = (" & ".join(row) + r" \\" for row in _shown(grid, text, number))
    alignment = "".join("r" if numeric else "l" for numeric in _is_numeric(grid))
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _csv(grid: Grid) -> str:
    def inert(value: object) -> object:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in grid)
    return text.getvalue()


def _xlsx(table: pd.DataFrame) -> bytes:
    import xlsxwriter

    if len(table) >= _SHEET_ROWS or table.shape[1] + table.index.nlevels > _SHEET_COLUMNS:
        raise InputError(
            f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns, and this table has "
            f"{len(table):,} of {table.shape[1]:,}. Write it as CSV."
        )
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        grid = _grid(table)
        for i, row in enumerate(grid):
            for j, value in enumerate(row):
                _write_cell(sheet, (i, j), value, None if i else bold)
            if i == min(len(grid) - 1, _MEASURED_ROWS):
                sheet.autofit()
        sheet.freeze_panes(1, 0)
    return stream.getvalue()


def _write_cell(sheet: Any, place: tuple[int, int], value: Any, style: Any) -> None:
    if value is None:
        return
    if not isinstance(value, str) and math.isfinite(value):
        sheet.write_number(*place, value)
    elif len(text := str(value)) > _CELL_LENGTH:
        raise InputError(
            f"A sheet's cell holds {_CELL_LENGTH:,} characters. Write the table as CSV."
        )
    elif text.startswith("<r>"):  # XlsxWriter would copy this into the file as XML.
        sheet.write_rich_string(*place, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(*place, text, style)
