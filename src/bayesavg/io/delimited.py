"""Read CSV and TSV files as people and spreadsheets save them."""

import csv
import io
import itertools
import re
import warnings
from collections.abc import Callable, Set
from typing import TextIO

import numpy as np
import pandas as pd

from bayesavg.core.errors import InputError
from bayesavg.io.cells import MISSING, guess_decimal, read_text_column
from bayesavg.io.layout import SAMPLE_LINES, Layout, find_layout, name_columns, too_many_cells

SAMPLE_CELLS = 2_000
_CHUNKS_PAY_FROM = 2**22  # bytes


def read_delimited(
    raw: bytes, wanted: Set[str], sep: str | None, decimal: str | None, encoding: str | None
) -> pd.DataFrame:
    """An option left as None is worked out from the contents."""
    try:
        text = _decode(raw, encoding)
        lines = _first_lines(text)
        layout = find_layout(lines, wanted, sep)
        mark = decimal or _decimal_mark(lines[layout.header.end :], layout.sep)
        frame, kinds = _parse_body(text, layout, mark, len(raw) >= _CHUNKS_PAY_FROM)
    except UnicodeError:
        raise InputError(
            f"it is not {encoding or 'consistently encoded'} text. "
            "Name its encoding with the encoding option"
        ) from None
    for at in (at for at, kind in enumerate(kinds) if kind == "O"):
        column, name = frame[at], layout.name_of(at, len(kinds))
        # Booleans with gaps are objects too, and are right as they are.
        if column.dtype != object or pd.api.types.infer_dtype(column) != "boolean":
            tidy = read_text_column(column, name, mark, certain=bool(decimal))
            if tidy is not column:
                frame.isetitem(at, tidy)
    return name_columns(frame, layout)


def _decode(raw: bytes, encoding: str | None) -> TextIO:
    if encoding is None:
        from charset_normalizer import from_bytes

        match = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if match is None:
            raise InputError(
                "it is not UTF-8, UTF-16 or Windows-1252 text. "
                "Name its encoding with the encoding option"
            )
        encoding = match.encoding
    try:
        return io.TextIOWrapper(io.BytesIO(raw), encoding=encoding)
    except LookupError:
        raise InputError(f"there is no encoding named {encoding!r}") from None


def _first_lines(text: TextIO) -> list[str]:
    lines = text.readlines(50_000)[:SAMPLE_LINES]
    lines += itertools.islice(text, max(12 - len(lines), 0))  # Enough, where they are long.
    if lines and "\0" in lines[0]:
        raise InputError(
            "it is not a text file. If it is UTF-16 or UTF-32, name that with the encoding option"
        )
    return [line.removeprefix("\ufeff") for line in lines[:1]] + lines[1:]


def _decimal_mark(lines: list[str], sep: str) -> str:
    if sep == "," and '"' not in "".join(lines):
        return "."
    cells = itertools.chain.from_iterable(csv.reader(lines, delimiter=sep, skipinitialspace=True))
    try:
        return guess_decimal(map(str.strip, itertools.islice(cells, SAMPLE_CELLS)), sep)
    except csv.Error:  # A cell too long for the csv module. Each column then shows its own mark.
        return "."


def _parse_body(
    text: TextIO, layout: Layout, decimal: str, is_large: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The rows below the header, in numbered columns, and the kind of each column's type."""
    frame = _parse(lambda: _below_header(text, layout), layout, decimal, is_large)
    kinds = [dtype.kind for dtype in frame.dtypes.tolist()]
    if set(kinds) <= {"f", "O"} and _has_a_row_of_gaps(frame):
        # Only the text can tell a spreadsheet's empty row from a row of missing values.
        empty_row = re.compile(rf'^(?:[^\S\n]|""|{re.escape(layout.sep)})+$', re.MULTILINE)
        body = empty_row.sub("", _below_header(text, layout).read())
        frame = _parse(lambda: io.StringIO(body), layout, decimal, is_large)
        kinds = [dtype.kind for dtype in frame.dtypes.tolist()]
    return frame, kinds


def _has_a_row_of_gaps(frame: pd.DataFrame) -> bool:
    gaps = (pd.isna(frame[at].array) for at in frame.columns)
    return all(in_all.any() for in_all in itertools.accumulate(gaps, np.logical_and))


def _below_header(text: TextIO, layout: Layout) -> TextIO:
    text.seek(0)
    for _ in range(layout.header.end):
        text.readline()
    return text


def _parse(
    reopen: Callable[[], TextIO], layout: Layout, decimal: str, is_large: bool
) -> pd.DataFrame:
    def read(in_chunks: bool) -> pd.DataFrame:
        return pd.read_csv(
            reopen(),
            sep=layout.sep,
            decimal=decimal,
            names=range(layout.width),
            skipinitialspace=layout.padded,
            na_values=list(MISSING),
            keep_default_na=False,
            low_memory=in_chunks,
        )

    try:
        if not is_large:
            return read(in_chunks=False)
        with warnings.catch_warnings(action="error", category=pd.errors.DtypeWarning):
            try:
                return read(in_chunks=True)
            except pd.errors.DtypeWarning:
                # Reading in chunks is faster, but here it gave one column several types.
                return read(in_chunks=False)
    except pd.errors.ParserError as error:
        if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
            raise too_many_cells(layout.header.end + int(found[1]), layout) from None
        raise InputError(
            "a quotation mark is never closed" if "EOF inside" in str(error) else str(error).strip()
        ) from None
