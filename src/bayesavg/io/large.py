"""A file too large to be read without need. It gives its rows in chunks, or whole if they fit."""

import contextlib
import os
from collections import Counter
from collections.abc import Generator, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.errors import InputError
from bayesavg.core.passes import NotStreamableError, Passes, StartAgainError
from bayesavg.core.tasks import Runner
from bayesavg.io import formats, limits, memory
from bayesavg.io.delimited import LEAST_LINES
from bayesavg.io.formats import Options
from bayesavg.io.frames import as_frame
from bayesavg.io.parquet import ParquetReader, parts_in
from bayesavg.io.text_chunks import Head, TextReader

_BYTES_PER_CELL, _BYTES_PER_ROW = 24, 64
"""While a file is read whole and encoded, besides its own bytes."""


@dataclass(frozen=True, eq=False)
class LargeFile:
    path: str
    wanted: tuple[str, ...]
    options: Options
    header: pd.DataFrame
    """The names of the columns and of the index, with no rows."""
    stamp: list[tuple[int, int]]
    """Each part's size and time of last change."""
    needs: float
    """Bytes of memory, to be read whole."""
    _whole: list[pd.DataFrame] = field(default_factory=list, init=False, repr=False)

    @property
    def is_in_memory(self) -> bool:
        return bool(self._whole)

    def passes(self, runner: Runner) -> Passes:
        self._check_unchanged()
        with formats.reading(self.path):
            reader = _reader(self.path, set(self.wanted), self.options, 0)
        assert reader is not None
        return partial(self._chunks, reader, runner)

    def whole(self, why: str) -> pd.DataFrame:
        if not self._whole:
            self._check_unchanged()
            if self.needs > (free := memory.free_memory()):
                raise InputError(
                    f"{self.path!r} is too large to read whole (that takes about "
                    f"{self.needs / 1e9:,.2f} GB of memory, and {free / 1e9:,.2f} GB is free), "
                    f"but {why}."
                )
            self._whole.append(as_frame(self.path, set(self.wanted), **self.options._asdict()))
        return self._whole[0]

    def _chunks(
        self, reader: ParquetReader | TextReader, runner: Runner, names: Set[str]
    ) -> Generator[pd.DataFrame, None, None]:
        first, sums, last = 0, Counter[Any](), pd.DataFrame()
        with formats.reading(self.path):
            for frame in filter(len, reader.chunks(names, runner)):
                frame.index = pd.RangeIndex(first, first := first + len(frame))
                with np.errstate(all="ignore"):
                    sums.update(
                        {
                            n: np.nansum(c.to_numpy(float))
                            for n, c in last.items()
                            if c.dtype.kind in "fi"
                        }
                    )
                yield (last := frame)
        self._check_unchanged()
        if first > 3 and formats.ends_in_totals(last, sums):
            raise NotStreamableError(formats.TOTALS)

    def _check_unchanged(self) -> None:
        if not os.path.exists(self.path) or _stamp(self.path) != self.stamp:
            raise InputError(
                f"The rows are needed, but {self.path!r} has changed or gone since it was first "
                "read. Fit it again."
            )


def open_table(data: object, wanted: Set[str], **given: Any) -> pd.DataFrame | LargeFile:
    """As `as_frame`, but a large Parquet or text file is left unread."""
    if isinstance(data, LargeFile):
        return data
    if isinstance(data, str | os.PathLike) and data != "-":
        path = os.path.abspath(os.path.expanduser(data))
        options = Options.of(**Options()._asdict() | given)
        # `as_frame` says what is wrong with a file that cannot even be opened.
        with (
            contextlib.suppress(OSError, NotStreamableError, StartAgainError),
            formats.reading(os.fspath(data)),
        ):
            memory.spare_address_space()
            if reader := _reader(path, wanted, options, limits.STREAM_FROM_BYTES):
                stamp = _stamp(path)
                needs = sum(size for size, _ in stamp)
                needs += reader.rows * (_BYTES_PER_ROW + _BYTES_PER_CELL * reader.width)
                return LargeFile(path, tuple(sorted(wanted)), options, reader.header, stamp, needs)
    return as_frame(data, wanted, **given)


def header_of(table: pd.DataFrame | LargeFile) -> pd.DataFrame:
    """For the names of the columns. It may have no rows."""
    return table.header if isinstance(table, LargeFile) else table


def rows_of(table: pd.DataFrame | LargeFile) -> pd.DataFrame:
    if isinstance(table, LargeFile):
        return table.whole("this needs every row at once. Pass some rows as data of their own")
    return table


def _reader(
    path: str, wanted: Set[str], options: Options, least_bytes: float
) -> ParquetReader | TextReader | None:
    """None for a small file, and for one that cannot be read in chunks."""
    if os.path.isfile(path):
        with open(path, "rb") as stream:
            start = stream.read(128)
        if formats.format_of(start) != "parquet":
            if os.path.getsize(path) < least_bytes and not start.startswith(formats.GZIP):
                return None
            head = Head.of(path)
            is_tall = head.size >= least_bytes and head.lines > LEAST_LINES
            is_text = formats.format_of(head.start) == "text"
            return TextReader(path, head, wanted, options) if is_tall and is_text else None
    elif not os.path.isdir(path) or not parts_in(path):
        return None
    reader = ParquetReader(_parts(path))
    return reader if 8 * reader.rows * reader.width >= least_bytes else None


def _parts(path: str) -> list[str]:
    return parts_in(path) if os.path.isdir(path) else [path]


def _stamp(path: str) -> list[tuple[int, int]]:
    return [(found.st_size, found.st_mtime_ns) for found in map(os.stat, _parts(path))]
