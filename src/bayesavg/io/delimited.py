"""Read CSV and TSV files as people and spreadsheets save them."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Set
from typing import IO, Any, NamedTuple, Self, TextIO

import numpy as np
import pandas as pd

from bayesavg.core.errors import InputError
from bayesavg.io.cells import MISSING, guess_decimal, read_text_column
from bayesavg.io.layout import SAMPLE_LINES, Layout, find_layout, name_columns, too_many_cells

SAMPLE_CELLS = 2_000
LEAST_LINES = 12
_CHUNKS_PAY_FROM = 2**22  # bytes
_CELLS_PER_CHUNK = 2**20


class LongLineError(Exception):
    """Its argument is the number of the line with too many cells, within the text parsed."""


class Dialect(NamedTuple):
    """How a file is written, as its first lines show."""

    layout: Layout
    decimal: str

    @classmethod
    def of(cls, text: TextIO, wanted: Set[str], sep: str | None, decimal: str | None) -> Self:
        lines = _first_lines(text)
        layout = find_layout(lines, wanted, sep)
        return cls(layout, decimal or _decimal_mark(lines[layout.header.end :], layout.sep))

    def below_header(self, text: TextIO) -> TextIO:
        text.seek(0)
        for _ in range(self.layout.header.end):
            text.readline()
        return text

    def parse(
        self, reopen: Callable[[], TextIO], is_large: bool = False, as_text: Iterable[int] = ()
    ) -> tuple[pd.DataFrame, list[str]]:
        """The rows in numbered columns, and the kind of each column's type."""
        types = dict.fromkeys(as_text, "str") or None
        frame = self._parse(reopen, is_large, types)
        kinds = [dtype.kind for dtype in frame.dtypes.tolist()]
        if set(kinds) <= {"f", "O"} and _has_a_row_of_gaps(frame):
            # Only the text can tell a spreadsheet's empty row from a row of missing values.
            empty_row = re.compile(rf'^(?:[^\S\n]|""|{re.escape(self.layout.sep)})+$', re.MULTILINE)
            body = empty_row.sub("", reopen().read())
            frame = self._parse(lambda: io.StringIO(body), is_large, types)
            kinds = [dtype.kind for dtype in frame.dtypes.tolist()]
        return frame, kinds

    def _parse(self, reopen: Callable[[], TextIO], is_large: bool, types: Any) -> pd.DataFrame:
        layout = self.layout
        options: dict[str, Any] = {
            "sep": layout.sep,
            "decimal": self.decimal,
            "names": range(layout.width),
            "dtype": types,
            "skipinitialspace": layout.padded,
            "na_values": list(MISSING),
            "keep_default_na": False,
            "low_memory": False,
        }
        try:
            # Chunks are faster, unless they are of few rows, or give a column several types.
            if is_large and (rows := _CELLS_PER_CHUNK // layout.width) > 1000:
                parts = list(pd.read_csv(reopen(), chunksize=rows, **options))
                each = (part.dtypes.astype(str).replace("int64", "float64") for part in parts)
                if len(set(map(tuple, each))) == 1:
                    return pd.concat(parts)
                parts.clear()
            return pd.read_csv(reopen(), **options)  # type: ignore[no-any-return]
        except pd.errors.ParserError as error:
            if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
                raise LongLineError(int(found[1])) from None
            is_open = "EOF inside" in str(error)
            raise InputError(
                "a quotation mark is never closed" if is_open else str(error).strip()
            ) from None


def read_delimited(
    raw: bytes, wanted: Set[str], sep: str | None, decimal: str | None, encoding: str | None
) -> pd.DataFrame:
    """An option left as None is worked out from the contents."""
    try:
        text = decode(io.BytesIO(raw), encoding or guess_encoding(raw))
        layout, mark = dialect = Dialect.of(text, wanted, sep, decimal)
        is_large = len(raw) >= _CHUNKS_PAY_FROM
        frame, kinds = dialect.parse(lambda: dialect.below_header(text), is_large)
    except UnicodeError:
        raise wrong_encoding(encoding) from None
    except LongLineError as error:
        raise too_many_cells(layout.header.end + error.args[0], layout) from None
    for at in (at for at, kind in enumerate(kinds) if kind == "O"):
        if is_text(column := frame[at]):
            name = layout.name_of(at, len(kinds))
            tidy = read_text_column(column, name, mark, certain=bool(decimal))
            if tidy is not column:
                frame.isetitem(at, tidy)
    return name_columns(frame, layout)


def is_text(column: "pd.Series[Any]") -> bool:
    """Booleans with gaps are objects too, and are right as they are."""
    is_boolean = column.dtype == object and pd.api.types.infer_dtype(column) == "boolean"
    return column.dtype.kind == "O" and not is_boolean


def guess_encoding(raw: bytes) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise InputError(
            "it is not UTF-8, UTF-16 or Windows-1252 text. "
            "Name its encoding with the encoding option"
        )
    return match.encoding


def decode(stream: IO[bytes], encoding: str) -> TextIO:
    try:
        return io.TextIOWrapper(stream, encoding=encoding)
    except LookupError:
        raise InputError(f"there is no encoding named {encoding!r}") from None


def wrong_encoding(encoding: str | None) -> InputError:
    return InputError(
        f"it is not {encoding or 'consistently encoded'} text. "
        "Name its encoding with the encoding option"
    )


def _first_lines(text: TextIO) -> list[str]:
    lines = text.readlines(50_000)[:SAMPLE_LINES]
    lines += itertools.islice(text, max(LEAST_LINES - len(lines), 0))  # Where they are long.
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


def _has_a_row_of_gaps(frame: pd.DataFrame) -> bool:
    gaps = (pd.isna(frame[at].array) for at in frame.columns)
    return all(in_all.any() for in_all in itertools.accumulate(gaps, np.logical_and))
