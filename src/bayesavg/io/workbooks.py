"""Read a table from an Excel or OpenDocument workbook, by the same rules as from a CSV file."""

import datetime
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import python_calamine as calamine

from bayesavg.core.errors import InputError, quoted, unknown_name
from bayesavg.io import limits
from bayesavg.io.cells import (
    MISSING,
    as_text,
    guess_decimal,
    is_missing_number,
    read_text_column,
    tidied,
)
from bayesavg.io.layout import SAMPLE_LINES, Layout, Record, arrange, check_header, name_columns

_NUMBERS, _DATES = {int, float}, {datetime.date, datetime.datetime}
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})([0-9]{1,7})"[^>]*(?<!/)>')
_DIMENSION = re.compile(rb'dimension ref="[A-Z0-9]+:([A-Z]{1,3})([0-9]{1,7})"')


class _Sheet(NamedTuple):
    name: str
    layout: Layout
    rows: list[list[Any]]


def read_workbook(
    raw: bytes, wanted: Set[str], sheet: str | None, decimal: str | None
) -> pd.DataFrame:
    try:
        if raw.startswith(b"PK"):
            _check_package(zipfile.ZipFile(io.BytesIO(raw)))
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
        sheets = [_load(book, name, wanted) for name in _candidates(book, sheet)]
    except calamine.PasswordError:
        raise InputError("it is protected by a password. Save a copy without one") from None
    except calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
        raise InputError("it is not a whole workbook: it is damaged, cut short or locked") from None
    chosen = _choose([each for each in sheets if each], wanted)
    layout = check_header(chosen.layout, wanted)
    body = list(filter(_is_filled, chosen.rows[layout.header.end :]))
    by_column = zip(*body, strict=True) if body else [()] * layout.width
    texts = [cell for row in body[:SAMPLE_LINES] for cell in row if type(cell) is str]
    mark = decimal or guess_decimal(tidied(texts), layout.sep)
    columns = {
        at: _column(cells, layout.name_of(at, layout.width), mark, bool(decimal))
        for at, cells in enumerate(by_column)
    }
    return name_columns(pd.DataFrame(columns), layout)


def _candidates(book: calamine.CalamineWorkbook, name: str | None) -> list[str]:
    """The named sheet, or else the visible ones."""
    sheets = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
    if name is None:
        return [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
    names = [each.name for each in sheets]
    if not (alike := [each for each in names if each.strip().lower() == name.strip().lower()]):
        raise unknown_name("sheet", name, names)
    return [name] if name in alike else alike


def _load(book: calamine.CalamineWorkbook, name: str, wanted: Set[str]) -> _Sheet | None:
    """None if the sheet is empty."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    if sheet.end is None:
        return None
    limits.check_sheet(sheet.end[0] + 1, sheet.end[1] + 1)
    rows = sheet.to_python(skip_empty_area=False)
    records = (
        Record(tidied([*map(as_text, row)]), at)
        for at, row in enumerate(rows, 1)
        if _is_filled(row)
    )
    if not (first := list(itertools.islice(records, SAMPLE_LINES))):
        return None
    layout = arrange(first, wanted)
    for (top, left), (bottom, right) in merged:
        if left == right < layout.width and top >= layout.header.end:  # A label for several rows.
            for row in filter(_is_filled, rows[top + 1 : bottom + 1]):
                row[left] = rows[top][left]
    return _Sheet(name, layout, rows)


def _choose(sheets: Sequence[_Sheet], wanted: Set[str]) -> _Sheet:
    """The one sheet with the most wanted names. A page of notes gives way to a table."""
    if not sheets:
        raise InputError("it holds no table")

    def merit(sheet: _Sheet) -> tuple[int, bool, bool]:
        names = set(sheet.layout.header.cells) - {""}
        return len(names & wanted), bool(sheet.layout.body), len(names) > 1

    best = max(map(merit, sheets))
    if len(rivals := [sheet for sheet in sheets if merit(sheet) == best]) > 1:
        raise InputError(
            f"the table could be on any of the sheets {quoted(each.name for each in rivals)}. "
            "Name one with the sheet option (--sheet)"
        )
    return rivals[0]


def _column(cells: Sequence[Any], name: str, decimal: str, certain: bool) -> "pd.Series[Any]":
    """Cells that the sheet holds as numbers stay as they are. Only text is interpreted."""
    kinds = set(map(type, cells))
    if kinds <= _NUMBERS:
        return _whole_if_possible(pd.Series(cells, dtype=float))
    column, is_text = pd.Series(cells, dtype=object), np.array([type(c) is str for c in cells])
    texts, typed = _as_texts(column[is_text]), kinds - {str}
    if typed and all(map(is_missing_number, texts.dropna())):
        if typed <= _NUMBERS:
            return column.mask(is_text).astype(float)
        if typed <= _DATES:
            return pd.to_datetime(column.mask(is_text))
        if len(typed) == 1:
            return column.mask(is_text).infer_objects()
    elif typed <= _NUMBERS:
        read = read_text_column(texts, name, decimal, certain=certain)
        if read.dtype.kind == "f" or read.isna().all():
            return _whole_if_possible(column.mask(is_text, read.astype(float)).astype(float))
    return _as_texts(column) if typed else texts


def _as_texts(column: "pd.Series[Any]") -> "pd.Series[Any]":
    texts = pd.Series(tidied([*map(as_text, column)]), column.index, dtype="str")
    return texts.mask(texts.isin(MISSING))


def _whole_if_possible(numbers: "pd.Series[float]") -> "pd.Series[Any]":
    is_whole = ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()
    return numbers.astype(np.int64) if is_whole else numbers


def _is_filled(row: Sequence[Any]) -> bool:
    return row.count("") < len(row) and any(type(c) is not str or c.strip() for c in row)


def _check_package(package: zipfile.ZipFile) -> None:
    """Before the reader starts, since it sets aside memory for a sheet's whole rectangle."""
    names = package.namelist()
    if "mimetype" not in names and not any(name.lower().startswith("xl") for name in names):
        raise InputError("it is a zip archive, not a workbook. Unpack it first")
    limits.check_bytes(sum(member.file_size for member in package.infolist()))
    for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, names):
        with package.open(name) as stream:
            declared = _DIMENSION.search(stream.read(4096))
        if declared and _column_number(declared[1]) * int(declared[2]) <= limits.MAX_SHEET_CELLS:
            continue
        # The declared size is optional, and also counts cells that hold only a format.
        rows = columns = 0
        for cell in _FILLED_CELL.finditer(package.read(name)):
            rows, columns = max(rows, int(cell[2])), max(columns, _column_number(cell[1]))
        limits.check_sheet(rows, columns)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))
