"""Tell a file's format from its contents, and pass it to that format's reader."""

import contextlib
import gzip
import io
import math
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Set
from typing import IO, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesavg.core.errors import InputError
from bayesavg.io import limits
from bayesavg.io.delimited import read_delimited

_SIGNATURES = re.compile(
    rb"(?P<workbook>PK\x03\x04|\xd0\xcf\x11\xe0)"
    rb"|(?P<stata><stata_dta>|[\x66-\x73][\x00-\x02]\x01\x00)"
    rb"|(?P<spss>\$FL[23]@)"
    rb"|(?P<parquet>PAR1[\x00-\x1f])"
    rb"|(?P<r>RD[XA][23]\n|X\n\x00\x00\x00)"
    rb"|(?P<sas>\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7})"
    rb"|(?P<packed>BZh[1-9]1AY&SY|\xfd7zXZ\x00|\x28\xb5\x2f\xfd|7z\xbc\xaf)"
    rb"|(?P<arrow>ARROW1\x00)"
    rb"|(?P<page>%PDF-|(?i:(?:\xef\xbb\xbf)?\s{0,99}<(?:!doctype|html|table|\?xml)[\s>]))"
)
_NOT_READ = {
    "r": "an R file. Save the table as CSV",
    "sas": "a SAS file. Save it as CSV, or load it with pandas.read_sas",
    "packed": "compressed, but not with gzip. Unpack it first",
    "arrow": "a Feather file. Save it as Parquet, or load it with pandas.read_feather",
    "page": "an HTML, XML or PDF page. Save the table as CSV or xlsx",
}
GZIP = b"\x1f\x8b"
TOTALS = "its last row holds the totals of the rows above. Delete that row"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class Options(NamedTuple):
    """What the user says about a file. A format ignores those that it has no use for."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @classmethod
    def of(cls, sep: str | None, decimal: str | None, encoding: str | None, sheet: object) -> Self:
        sep = None if sep is None else _SEPARATOR_NAMES.get(sep, str(sep))
        if sep is not None and (
            len(sep) != 1 or not sep.isascii() or sep.isalnum() or sep in '"\r\n'
        ):
            raise InputError(
                f"sep must be one character such as ';', 'tab' or 'space'; got {sep!r}."
            )
        if decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ','; got {decimal!r}.")
        return cls(sep, decimal, encoding, None if sheet is None else str(sheet))


def read_table(stream: IO[bytes], name: str, wanted: Set[str], options: Options) -> pd.DataFrame:
    """`wanted` holds column names that help to find the header, and the sheet."""
    with reading(name):
        frame = _read(_contents(stream), wanted, options)
        if len(frame) > 3 and ends_in_totals(frame, {}):
            raise InputError(TOTALS)
        return frame


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Puts the file's name to whatever is wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {name!r}: {str(error).removesuffix('.')}.") from None
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise InputError(
            f"Cannot read {name!r}: the compressed file is damaged or cut short."
        ) from None


def format_of(start: bytes) -> str:
    found = _SIGNATURES.match(start)
    return str(found.lastgroup) if found else "text"


def _read(raw: bytes, wanted: Set[str], options: Options) -> pd.DataFrame:
    if (kind := format_of(raw)) == "text":
        return read_delimited(raw, wanted, options.sep, options.decimal, options.encoding)
    if kind in _NOT_READ:
        raise InputError(f"it is {_NOT_READ[kind]}")
    from bayesavg.io import parquet, typed_files, workbooks

    if kind == "workbook":
        return workbooks.read_workbook(raw, wanted, options.sheet, options.decimal)
    if kind == "spss":
        return typed_files.read_spss(raw, options.encoding)
    return typed_files.read_stata(raw) if kind == "stata" else parquet.ParquetReader([raw]).whole()


def ends_in_totals(frame: pd.DataFrame, earlier: Mapping[Any, float]) -> bool:
    """Each number in the last row is its column's sum, and one is too large to be so by chance.

    `earlier` holds the sums of any rows that came before the frame's.
    """
    stands_out = False
    for name, column in frame.items():
        if column.dtype.kind in "fi" and not pd.isna((values := column.to_numpy())[-1]):
            above, last = values[:-1].astype(float), float(values[-1])
            with np.errstate(all="ignore"):
                if not math.isclose(earlier.get(name, 0) + np.nansum(above), last, rel_tol=1e-3):
                    return False
            stands_out |= abs(last) > 2 * np.nanmax(np.abs(above), initial=0)
    return stands_out


def _contents(stream: IO[bytes]) -> bytes:
    size = 0
    with contextlib.suppress(OSError):  # A stream in memory has no file behind it.
        size = os.fstat(stream.fileno()).st_size
    limits.check_bytes(size)
    raw = stream.read() if size else _read_within_limit(stream)
    is_packed = raw.startswith(GZIP)
    return _read_within_limit(gzip.GzipFile(fileobj=io.BytesIO(raw))) if is_packed else raw


def _read_within_limit(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    whole = io.BytesIO()
    while chunk := stream.read(2**22):
        whole.write(chunk)
        limits.check_bytes(whole.tell())
    return whole.getvalue()
