"""A titled run of facts, tables and notes, shown as text or as HTML."""

import html
import re
import textwrap
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from bayesavg.core.errors import Notice
from bayesavg.report.numbers import cell

_WIDTH = 88
_NUMBER = re.compile(r"([<>] )?[-+]?(\d[\d,.]*(e[-+]?\d+)?|inf|nan)|")


@dataclass(frozen=True)
class Facts:
    facts: Mapping[str, str]

    def text(self) -> str:
        return _align([[name, value] for name, value in self.facts.items()], [False, False])

    def html(self) -> str:
        rows = (_cell("th", k, False) + _cell("td", v, False) for k, v in self.facts.items())
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


@dataclass(frozen=True)
class Table:
    title: str
    cells: pd.DataFrame
    """Already formatted as text."""
    legend: str = ""

    @classmethod
    def of(cls, title: str, values: pd.DataFrame, legend: str = "") -> Self:
        """From any values. Inner levels of the index become the first columns."""
        flat = values.reset_index(list(range(1, values.index.nlevels)))
        return cls(title, flat.map(cell), legend)

    def text(self) -> str:
        if self.cells.empty:
            return ""
        lines = [self.title, _align(*self._grid()), textwrap.fill(self.legend, _WIDTH)]
        return "\n".join(line for line in lines if line)

    def html(self) -> str:
        if self.cells.empty:
            return ""
        grid, numeric = self._grid()
        head, *body = (
            "<tr>"
            + "".join(map(_cell, ["td" if i else "th"] * len(row), row, numeric, strict=True))
            + "</tr>"
            for i, row in enumerate(grid)
        )
        table = f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
        return f"<h4>{_escape(self.title)}</h4>{table}<p><small>{_escape(self.legend)}</small></p>"

    def _grid(self) -> tuple[list[list[str]], list[bool]]:
        """The header and the rows, and which columns hold numbers."""
        body = [list(map(str, row)) for row in self.cells.itertuples(name=None)]
        numeric = [all(map(_NUMBER.fullmatch, column)) for column in zip(*body, strict=True)]
        header = [str(self.cells.index.name or ""), *map(str, self.cells.columns)]
        return [header, *body], [False, *numeric[1:]]


@dataclass(frozen=True)
class Notes:
    title: str
    notes: Sequence[str]

    def text(self) -> str:
        items = [textwrap.fill(f"- {note}", _WIDTH, subsequent_indent="  ") for note in self.notes]
        return "\n".join([self.title, *items]) if items else ""

    def html(self) -> str:
        items = "".join(f"<li>{_escape(note)}</li>" for note in self.notes)
        heading = f"<h4>{_escape(self.title)}</h4>" if self.title else ""
        return f"{heading}<ul>{items}</ul>" if items else ""


Section = Facts | Table | Notes


@dataclass(frozen=True, repr=False)
class Document:
    title: str
    sections: Sequence[Section]

    @classmethod
    def of(cls, title: str, sections: Iterable[Section], notices: Sequence[Notice]) -> Self:
        """With the doubtful notices first, and the others last."""
        warnings = Notes("Warnings", [notice for notice in notices if notice.doubtful])
        others = Notes("Notices", [notice for notice in notices if not notice.doubtful])
        return cls(title, [warnings, *sections, others])

    def __repr__(self) -> str:
        parts = [self.title, *(section.text() for section in self.sections)]
        return "\n\n".join(part for part in parts if part)

    def _repr_html_(self) -> str:
        body = "".join(section.html() for section in self.sections)
        # The classes stop notebooks from reading a name such as "$a$" as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><h3>{_escape(self.title)}</h3>{body}</div>'
        )


class Summarised(ABC):
    """A result that shows its summary when printed, and in a notebook."""

    @abstractmethod
    def summary(self) -> Document: ...

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _escape(text: str) -> str:
    return html.escape(str(text))


def _cell(tag: str, text: str, numeric: bool) -> str:
    return f'<{tag} style="text-align:{"right" if numeric else "left"}">{_escape(text)}</{tag}>'


def _columns_taken(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(each) in "WF" for each in text if not each.isascii())
    return len(text) + wide


def _align(grid: list[list[str]], numeric: list[bool]) -> str:
    widths = [max(map(_columns_taken, column)) for column in zip(*grid, strict=True)]

    def pad(cell: str, width: int, right: bool) -> str:
        space = " " * (width - _columns_taken(cell))
        return space + cell if right else cell + space

    return "\n".join(
        ("  " + "  ".join(map(pad, row, widths, numeric, strict=True))).rstrip() for row in grid
    )
