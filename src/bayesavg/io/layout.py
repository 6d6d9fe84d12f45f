"""Find a text table's separator and header from its first lines."""

import csv
import re
import statistics
from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

from bayesavg.core.errors import InputError

# Where two fit equally well the earlier wins, since commas also occur inside numbers and names.
SEPARATORS = ("\t", ";", ",", "|")

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


class Record(NamedTuple):
    cells: list[str]  # stripped of spaces
    end: int  # the number of lines up to and including this record


class Layout(NamedTuple):
    sep: str
    header: Record
    body: list[Record]  # the first rows of data
    padded: bool  # spaces follow separators; allowing for that slows pandas by a fifth


def find_layout(lines: Sequence[str], wanted: Set[str], sep: str | None) -> Layout:
    tried = [sep] if sep else [mark for mark in SEPARATORS if any(mark in x for x in lines)]
    # A file of one column has no separator, though its numbers may hold commas.
    tried += [] if sep else [mark for mark in SEPARATORS if mark not in tried][:1]
    layouts = []
    for mark in tried:
        if records := _records(lines, mark):
            at = _header_position(records, wanted)
            padded = any(f"{mark} " in line or line.startswith(" ") for line in lines)
            layouts.append(Layout(mark, records[at], records[at + 1 :], padded))
    if not layouts:
        raise InputError("it holds no table")
    layout = max(layouts, key=lambda candidate: _merit(candidate, wanted))
    names = [name for name in layout.header.cells if name]
    if not names or (all(map(_NUMBER.fullmatch, names)) and wanted.isdisjoint(names)):
        raise InputError(f"line {layout.header.end} holds no column names. Add a header row")
    return layout


def _records(lines: Sequence[str], sep: str) -> list[Record]:
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    try:
        records = [Record(list(map(str.strip, cells)), reader.line_num) for cells in reader]
    except csv.Error:  # with the wrong separator, a long line is one oversized field
        return []
    return [record for record in records if any(record.cells)]


def _merit(layout: Layout, wanted: Set[str]) -> tuple[int, bool, bool, int]:
    names = layout.header.cells
    widths = Counter(len(record.cells) for record in layout.body)
    return (
        len(wanted & set(names)),
        not _has_numbers(layout.header, wanted),
        len(names) > 1,
        widths[len(names)] + widths[len(names) + 1],
    )


def _header_position(records: Sequence[Record], wanted: Set[str]) -> int:
    """The row that holds the most wanted names, or else the first as wide as the data."""
    # The first cell always counts, because a header leaves it empty above row names.
    widths = [1 + sum(map(bool, record.cells[1:])) for record in records]
    usual = statistics.median_high(widths)
    first = next(at for at, width in enumerate(widths) if width >= usual)
    if first and _has_numbers(records[first], wanted):
        above = first - 1  # a header that lacks a name or two
        if widths[above] >= max(usual / 2, 2) and not _has_numbers(records[above], wanted):
            first = above
    mentions = {
        at: count
        for at, record in enumerate(records)
        if (count := len(wanted & set(record.cells)))
        and (at == first or (2 * widths[at] > usual and not _has_numbers(record, wanted)))
    }
    return max(mentions, key=lambda at: (mentions[at], at == first), default=first)


def _has_numbers(record: Record, wanted: Set[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) and cell not in wanted for cell in record.cells)
