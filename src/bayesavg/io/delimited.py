"""Read CSV and TSV files as people and spreadsheets save them."""

import gzip
import io
import itertools
import re
import warnings
import zlib
from collections.abc import Callable, Set
from pathlib import PurePath
from typing import IO, TextIO

import pandas as pd

from bayesavg.core.errors import InputError
from bayesavg.io.cells import MISSING, guess_decimal, read_text_column
from bayesavg.io.layout import Layout, find_layout

MAX_BYTES = 8 * 2**30  # after decompression
SAMPLE_LINES = 200
SAMPLE_CELLS = 2_000

_OTHER_FORMATS = {
    "an Excel or zip": ((".xlsx", ".xlsm", ".xls", ".ods", ".zip"), b"PK\x03\x04"),
    "a Parquet": ((".parquet",), b"PAR1\x15"),
    "a Stata": ((".dta",), b"<stata_dta>"),
    "an SPSS": ((".sav",), b"$FL2@"),
    "an R": ((".rds", ".rda", ".rdata"), b"RDX3\n"),
}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def read_delimited(
    stream: IO[bytes],
    name: str,
    wanted: Set[str] = frozenset(),
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The table in `stream`. An option left as None is worked out from the contents."""
    sep = sep and _SEPARATOR_NAMES.get(sep, sep)
    if sep is not None and (len(sep) != 1 or not sep.isascii() or sep.isalnum() or sep in '"\r\n'):
        raise InputError(f"sep must be one character such as ';', 'tab' or 'space'; got {sep!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ','; got {decimal!r}.")
    try:
        text = _decode(_contents(stream, name), encoding)
        layout = find_layout(_first_lines(text), wanted, sep)
        sample = (cell for record in layout.body for cell in record.cells)
        mark = decimal or guess_decimal(itertools.islice(sample, SAMPLE_CELLS), layout.sep)
        frame = _name_columns(_parse_body(text, layout, mark), layout)
        for at, dtype in enumerate(frame.dtypes.tolist()):
            # Booleans with gaps are objects too, and are right as they are.
            if dtype.kind == "O" and pd.api.types.infer_dtype(frame.iloc[:, at]) != "boolean":
                column, label = frame.iloc[:, at], frame.columns[at]
                frame.isetitem(at, read_text_column(column, label, mark, certain=bool(decimal)))
    except UnicodeError:
        raise InputError(
            f"Cannot read {name!r}: it is not {encoding or 'consistently encoded'} text. "
            "Name its encoding with the encoding option."
        ) from None
    except InputError as error:
        raise InputError(f"Cannot read {name!r}: {error}.") from None
    return frame


def _contents(stream: IO[bytes], name: str) -> bytes:
    raw = _read_within_limit(stream)
    if raw.startswith(b"\x1f\x8b"):
        try:
            raw = _read_within_limit(gzip.GzipFile(fileobj=io.BytesIO(raw)))
        except (OSError, EOFError, zlib.error):
            raise InputError("the compressed file is damaged or cut short") from None
    for kind, (suffixes, signature) in _OTHER_FORMATS.items():
        if PurePath(name).suffix.lower() in suffixes or raw.startswith(signature):
            raise InputError(f"it is {kind} file. Save it as CSV, or pass a data frame")
    return raw


def _read_within_limit(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(2**26):
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_BYTES:
            raise InputError(
                f"it is over the limit of {MAX_BYTES / 2**30:g} GiB; pass a data frame"
            )
    return b"".join(chunks)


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
    lines: list[str] = []
    size = 0
    for line in text:
        lines.append(line if lines else line.removeprefix("\ufeff"))
        size += len(line)
        # A dozen lines are enough where they are long.
        if len(lines) >= (SAMPLE_LINES if size < 50_000 else 12):
            break
    return lines


def _parse_body(text: TextIO, layout: Layout, decimal: str) -> pd.DataFrame:
    """The rows below the header, in numbered columns."""
    frame = _parse(lambda: _below_header(text, layout), layout, decimal)
    suspects = frame[0].isna()
    if suspects.any() and frame[suspects].isna().to_numpy().all(axis=1).any():
        # Only the text can tell a spreadsheet's empty row from a row of missing values.
        empty_row = re.compile(rf'^(?:[^\S\n]|""|{re.escape(layout.sep)})+$', re.MULTILINE)
        body = empty_row.sub("", _below_header(text, layout).read())
        frame = _parse(lambda: io.StringIO(body), layout, decimal)
    return frame


def _below_header(text: TextIO, layout: Layout) -> TextIO:
    text.seek(0)
    for _ in range(layout.header.end):
        text.readline()
    return text


def _parse(reopen: Callable[[], TextIO], layout: Layout, decimal: str) -> pd.DataFrame:
    def read(in_chunks: bool) -> pd.DataFrame:
        return pd.read_csv(
            reopen(),
            sep=layout.sep,
            decimal=decimal,
            names=range(max(len(record.cells) for record in [layout.header, *layout.body])),
            skipinitialspace=layout.padded,
            na_values=list(MISSING),
            keep_default_na=False,
            low_memory=in_chunks,
        )

    try:
        with warnings.catch_warnings(action="error", category=pd.errors.DtypeWarning):
            try:
                return read(in_chunks=True)
            except pd.errors.DtypeWarning:
                # Reading in chunks is faster, but here it gave one column several types.
                return read(in_chunks=False)
    except pd.errors.ParserError as error:
        if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
            raise _too_many_cells(layout.header.end + int(found[1]), layout) from None
        raise InputError(
            "a quotation mark is never closed" if "EOF inside" in str(error) else str(error).strip()
        ) from None


def _name_columns(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Apply the header: drop empty unnamed columns, and take an unnamed first as row names."""
    names = layout.header.cells
    if _header_skips_row_names(frame, layout):
        names = ["", *names]
    names = names + [""] * (frame.shape[1] - len(names))
    kept = [at for at, name in enumerate(names) if name or frame[at].notna().any()]
    if len(names) > len(layout.header.cells) and not names[kept[-1]]:
        known = len(layout.header.cells)
        if long := next((record for record in layout.body if any(record.cells[known:])), None):
            raise _too_many_cells(long.end, layout)
    if not names[kept[0]]:
        labels = pd.Index(frame[kept.pop(0)].array)
        counting = any(labels.equals(pd.RangeIndex(s, s + len(labels))) for s in (0, 1))
        frame = frame if counting else frame.set_axis(labels)
    if unnamed := [at + 1 for at in kept if not names[at]]:
        raise InputError(
            f"column {unnamed[0]} holds values but has no name in the header, "
            f"line {layout.header.end}. Name it or delete it"
        )
    frame = frame if len(kept) == len(names) else frame[kept]
    return frame.set_axis([names[at] for at in kept], axis=1)


def _header_skips_row_names(frame: pd.DataFrame, layout: Layout) -> bool:
    """R's write.table leaves the header a cell short. So do unquoted decimal commas."""
    width = len(layout.header.cells) + 1
    if frame.shape[1] != width or any(len(record.cells) != width for record in layout.body):
        return False
    labels = frame[0]
    counting = labels.tolist() == list(range(1, len(labels) + 1))
    could_be_digits = layout.sep == "," and labels.dtype.kind != "O" and not counting
    return labels.is_unique and not could_be_digits and bool(frame[width - 1].notna().any())


def _too_many_cells(line: int, layout: Layout) -> InputError:
    return InputError(
        f"line {line:,} has more cells than the header on line {layout.header.end}. Put quotes "
        f"around values that contain {layout.sep!r}, or give the separator with the sep option"
    )
