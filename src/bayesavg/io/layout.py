"""Find a table's separator and header from its first lines, and name its columns."""

import csv
import re
import statistics
from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

import pandas as pd

from bayesavg.core.errors import InputError
from bayesavg.io.cells import tidied

# Where two fit equally well the earlier wins, since commas also occur inside numbers and names.
SEPARATORS = ("\t", ";", ",", "|")
SAMPLE_LINES = 200

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


class Record(NamedTuple):
    cells: list[str]  # stripped of spaces
    end: int  # the number of lines up to and including this record


class Layout(NamedTuple):
    sep: str  # empty for a spreadsheet
    header: Record
    body: list[Record]  # the first rows of data, unless they match the header cell for cell
    padded: bool  # spaces follow separators; allowing for that slows pandas by a fifth

    @property
    def width(self) -> int:
        return max(len(record.cells) for record in [self.header, *self.body])

    def name_of(self, at: int, width: int) -> str:
        """For messages, before `name_columns` has judged a header that is too short."""
        names = self.header.cells
        return (names[at] if width == len(names) else "") or f"number {at + 1}"


def find_layout(lines: Sequence[str], wanted: Set[str], sep: str | None) -> Layout:
    text = "".join(lines)

    def layout_of(mark: str, records: list[Record]) -> Layout:
        is_padded = " " in text and (f"{mark} " in text or "\n " in text or text[0] == " ")
        return arrange(records, wanted, mark, is_padded)

    tried = [sep] if sep else [mark for mark in SEPARATORS if mark in text]
    if plain := _plain_header(lines, wanted, tried):
        return layout_of(*plain)
    # A file of one column has no separator, though its numbers may hold commas.
    tried += [] if sep else [mark for mark in SEPARATORS if mark not in tried][:1]
    layouts = [layout_of(mark, records) for mark in tried if (records := _records(lines, mark))]
    if not layouts:
        raise InputError("it holds no table")
    return check_header(max(layouts, key=lambda candidate: _merit(candidate, wanted)), wanted)


def arrange(records: list[Record], wanted: Set[str], sep: str = "", padded: bool = False) -> Layout:
    """Choose the header among a table's first rows that are not empty."""
    at = _header_position(records, wanted) if len(records) > 1 else 0
    return Layout(sep, records[at], records[at + 1 :], padded)


def check_header(layout: Layout, wanted: Set[str]) -> Layout:
    names = [name for name in layout.header.cells if name]
    if not names or (all(map(_NUMBER.fullmatch, names)) and wanted.isdisjoint(names)):
        raise InputError(f"{_header_place(layout)} holds no column names. Add a header row")
    return layout


def name_columns(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Apply the header. `frame` has numbered columns, and may be changed."""
    names, row_names = place_columns(frame, layout)
    if row_names is not None:
        labels = pd.Index(frame[row_names].array)
        counting = any(labels.equals(pd.RangeIndex(s, s + len(labels))) for s in (0, 1))
        frame.index = frame.index if counting else labels
    frame = frame if len(names) == frame.shape[1] else frame[list(names)]
    frame.columns = pd.Index(list(names.values()), dtype="str")
    return frame


def place_columns(frame: pd.DataFrame, layout: Layout) -> tuple[dict[int, str], int | None]:
    """The names by position, and the position of any row names: an unnamed first column.

    Empty unnamed columns are left out.
    """
    names = layout.header.cells
    if _header_skips_row_names(frame, layout):
        names = ["", *names]
    names = names + [""] * (frame.shape[1] - len(names))
    kept = [at for at, name in enumerate(names) if name or frame[at].notna().any()]
    if len(names) > len(layout.header.cells) and not names[kept[-1]]:
        known = len(layout.header.cells)
        if long := next((record for record in layout.body if any(record.cells[known:])), None):
            raise too_many_cells(long.end, layout)
    row_names = None if names[kept[0]] else kept.pop(0)
    if unnamed := [at + 1 for at in kept if not names[at]]:
        raise InputError(
            f"column {unnamed[0]} holds values but has no name in the header, "
            f"{_header_place(layout)}. Name it or delete it"
        )
    return {at: names[at] for at in kept}, row_names


def too_many_cells(line: int, layout: Layout) -> InputError:
    return InputError(
        f"line {line:,} has more cells than the header on line {layout.header.end}. Put quotes "
        f"around values that contain {layout.sep!r}, or give the separator with the sep option"
    )


def _header_place(layout: Layout) -> str:
    return f"{'line' if layout.sep else 'row'} {layout.header.end}"


def _header_skips_row_names(frame: pd.DataFrame, layout: Layout) -> bool:
    """R's write.table leaves the header a cell short. So do unquoted decimal commas."""
    width = len(layout.header.cells) + 1
    if frame.shape[1] != width or any(len(record.cells) != width for record in layout.body):
        return False
    labels = frame[0]
    counting = labels.tolist() == list(range(1, len(labels) + 1))
    could_be_digits = layout.sep == "," and labels.dtype.kind != "O" and not counting
    return labels.is_unique and not could_be_digits and bool(frame[width - 1].notna().any())


def _plain_header(
    lines: Sequence[str], wanted: Set[str], marks: Sequence[str]
) -> tuple[str, list[Record]] | None:
    """The separator and header of a tidy file, for which weighing the choices would be slow."""
    marks = [mark for mark in marks if lines and mark in lines[0]]
    if len(marks) != 1 or len({line.count(marks[0]) for line in lines}) > 1:
        return None
    records = _records(lines[:1], marks[0])
    if not records or "" in (names := records[0].cells)[1:]:
        return None
    is_whole = len(names) == lines[0].count(marks[0]) + 1 and lines[0].count('"') % 2 == 0
    is_header = wanted <= set(names) and not _has_numbers(records[0], wanted)
    return (marks[0], records) if is_whole and is_header else None


def _records(lines: Sequence[str], sep: str) -> list[Record]:
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    try:
        records = [Record(tidied(cells), reader.line_num) for cells in reader]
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
    widest = widths.index(max(widths))
    is_wider_below = min(widths[widest : widest + 2]) > widths[first] and widest + 1 < len(widths)
    if is_wider_below and _has_numbers(records[first], wanted):
        # A line such as "Year, 2020" is as wide as rows that have gaps.
        first = first if _has_numbers(records[widest], wanted) else widest
    mentions = {
        at: count
        for at, record in enumerate(records)
        if (count := len(wanted & set(record.cells)))
        and (at == first or (2 * widths[at] > usual and not _has_numbers(record, wanted)))
    }
    return max(mentions, key=lambda at: (mentions[at], at == first), default=first)


def _has_numbers(record: Record, wanted: Set[str]) -> bool:
    return any(cell not in wanted for cell in filter(_NUMBER.fullmatch, record.cells))
