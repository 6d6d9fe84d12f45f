"""A file too large to be read without need. It gives its rows in chunks, or whole if they fit."""

import contextlib
import os
from collections import Counter
from collections.abc import Generator, Set
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.address_space import spare_address_space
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
"""While a file is read whole and encoded, besides its own bytes, unpacked."""


@dataclass(frozen=True, eq=False)
class LargeFile:
    path: Path
    wanted: tuple[str, ...]
    """Names that help to find the header."""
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
        with formats.reading(str(self.path)):
            reader = _reader(self.path, set(self.wanted), self.options)
        assert reader is not None
        return partial(self._chunks, reader, runner)

    def whole(self, why: str) -> pd.DataFrame:
        if not self._whole:
            self._check_unchanged()
            if self.needs > (free := memory.free_memory()):
                raise InputError(
                    f"{str(self.path)!r} is too large to read whole (that takes about "
                    f"{self.needs / 1e9:,.2f} GB of memory, and {free / 1e9:,.2f} GB is free), "
                    f"but {why}."
                )
            self._whole.append(as_frame(self.path, set(self.wanted), **self.options._asdict()))
        return self._whole[0]

    def _chunks(
        self, reader: ParquetReader | TextReader, runner: Runner, names: Set[str]
    ) -> Generator[pd.DataFrame]:
        first, sums, last = 0, Counter[Any](), pd.DataFrame()
        with formats.reading(str(self.path)):
            for frame in filter(len, reader.chunks(names, runner)):
                frame.index = pd.RangeIndex(first, first := first + len(frame))
                for name, column in last.items():
                    if column.dtype.kind in "fi":
                        with np.errstate(all="ignore"):
                            sums[name] += np.nansum(column.to_numpy(float))
                yield (last := frame)
        self._check_unchanged()
        if first > 3 and formats.ends_in_totals(last, sums):
            raise NotStreamableError(formats.TOTALS)

    def _check_unchanged(self) -> None:
        if not os.path.exists(self.path) or _stamp(self.path) != self.stamp:
            raise InputError(
                f"The rows are needed, but {str(self.path)!r} has changed or gone since it was "
                "first read. Put it there as it was, or refit with data= its path."
            )


def open_table(data: object, wanted: Set[str], **given: Any) -> pd.DataFrame | LargeFile:
    """As `as_frame`, but a large Parquet or text file is left unread."""
    if isinstance(data, LargeFile):
        return data
    if isinstance(data, str | os.PathLike) and data != "-":
        path = Path(os.path.expanduser(data)).absolute()
        options = Options.of(**Options()._asdict() | given)
        # `as_frame` says what is wrong with a file that cannot even be opened.
        with (
            contextlib.suppress(OSError, NotStreamableError, StartAgainError),
            formats.reading(os.fspath(data)),
        ):
            spare_address_space()  # The limit may have been set since the import.
            if reader := _reader(path, wanted, options):
                row_bytes = _BYTES_PER_ROW + _BYTES_PER_CELL * reader.width
                if _is_too_much(needs := reader.size + reader.rows * row_bytes):
                    names = tuple(sorted(wanted))
                    return LargeFile(path, names, options, reader.header, _stamp(path), needs)
    return as_frame(data, wanted, **given)


def header_of(table: pd.DataFrame | LargeFile) -> pd.DataFrame:
    """For the names of the columns. It may have no rows."""
    return table.header if isinstance(table, LargeFile) else table


def rows_of(table: pd.DataFrame | LargeFile) -> pd.DataFrame:
    if isinstance(table, LargeFile):
        return table.whole("this needs every row at once. Pass some rows as data of their own")
    return table


def _reader(path: Path, wanted: Set[str], options: Options) -> ParquetReader | TextReader | None:
    """None for a file that cannot be read in chunks, and for text too short to consider."""
    if os.path.isfile(path):
        with open(path, "rb") as stream:
            start = stream.read(128)
        if formats.format_of(start) != "parquet":
            is_short = os.path.getsize(path) < limits.STREAM_FROM_BYTES / 100
            if is_short and not start.startswith(formats.GZIP):
                return None
            head = Head.of(path)
            is_tall = head.size >= limits.STREAM_FROM_BYTES / 100 and head.lines > LEAST_LINES
            is_text = formats.format_of(head.start) == "text"
            return TextReader(path, head, wanted, options) if is_tall and is_text else None
    elif not os.path.isdir(path) or not _parts(path):
        return None
    return ParquetReader(_parts(path))


def _is_too_much(needs: float) -> bool:
    """Rows that are easily held are held, since a fit that has them can do more."""
    most = limits.STREAM_FROM_BYTES
    return needs >= most or (needs >= most / 10 and needs >= memory.free_memory() / 5)


def _parts(path: Path) -> list[str]:
    return parts_in(str(path)) if os.path.isdir(path) else [str(path)]


def _stamp(path: Path) -> list[tuple[int, int]]:
    return [(found.st_size, found.st_mtime_ns) for found in map(os.stat, _parts(path))]
