"""Read a CSV or TSV file a chunk at a time, with the values that reading it whole would give."""

import csv
import gzip
import io
import itertools
import os
from collections.abc import Generator, Iterator, Set
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple, TextIO, cast

import numpy as np
import pandas as pd

from bayesavg.core.errors import InputError
from bayesavg.core.passes import NotStreamableError, StartAgainError
from bayesavg.core.tasks import Report, Runner
from bayesavg.io import delimited, limits
from bayesavg.io.cells import is_missing_number, read_text_column, tidy_text_column
from bayesavg.io.formats import GZIP, Options
from bayesavg.io.layout import place_columns, too_many_cells

_HEAD_BYTES = 2**21
_LONGEST_LINE = 2**26
_MOST_THREADS = 4  # Each holds chunks in memory, and more would outrun their consumer.


class Head(NamedTuple):
    """The start of a file, and its estimated size, both unpacked."""

    start: bytes
    size: float

    @classmethod
    def of(cls, path: Path) -> "Head":
        with _unpacked(path) as (stream, raw):
            start = stream.read(_HEAD_BYTES)
            size = os.path.getsize(path) * len(start) / max(raw.tell(), 1)
        end = len(start)
        while end > 1 and start[end - 1] >= 0x80:  # So as not to end inside a character.
            end -= 2
        return cls(start[:end], size)

    @property
    def lines(self) -> int:
        return max(self.start.count(b"\n"), self.start.count(b"\r"), 1)


class _Block(NamedTuple):
    number: int
    text: str
    share: float  # of the file


class TextReader:
    """A column's type depends on all its cells, so a late chunk may start the pass again."""

    def __init__(self, path: Path, head: Head, wanted: Set[str], options: Options) -> None:
        self._path, self._options, self.size = path, options, head.size
        self._encoding = options.encoding or delimited.guess_encoding(head.start)
        self._kinds: dict[int, str] = {}
        with self._reading():
            text = delimited.decode(io.BytesIO(head.start), self._encoding)
            self._dialect = delimited.Dialect.of(text, wanted, options.sep, options.decimal)
        layout = self._dialect.layout
        cell_bytes = len(head.start) / (head.lines * layout.width)
        self.rows, self.width = int(head.size * head.lines / len(head.start)), layout.width
        self._characters = int(limits.chunk_cells(layout.width) * min(cell_bytes, 16))
        with (
            self._reading(),
            closing(self._blocks(min(self._characters, _HEAD_BYTES // 8))) as blocks,
        ):
            first = self._parse(next(blocks, _Block(0, "", 0)))
        self._names, row_names = place_columns(first, layout)
        self._blank = set(range(layout.width)) - {*self._names, row_names}
        self.header = pd.DataFrame(columns=list(self._names.values()))

    def chunks(self, names: Set[str], runner: Runner) -> Iterator[pd.DataFrame]:
        used = {at: name for at, name in self._names.items() if name in names}

        def read(block: _Block, report: Report) -> tuple[_Block, dict[int, Any]]:
            frame = self._parse(block)
            if any(frame[at].notna().any() for at in self._blank):
                raise NotStreamableError(
                    "a column holds values but has no name. Name it or delete it"
                )
            report(block.share)
            return block, {at: self._interpreted(frame[at], name) for at, name in used.items()}

        runner = replace(runner, workers=min(runner.workers, _MOST_THREADS))
        with self._reading(), closing(self._blocks(self._characters)) as blocks:
            for block, columns in runner.map(read, blocks, "Reading the rows", 1):
                is_revised = self._settle(block, columns)
                yield pd.DataFrame({used[at]: each for at, each in columns.items()}, copy=False)
                if is_revised:  # Only now, so that the caller can refuse a stray word at once.
                    raise StartAgainError
        if only_dashes := [at for at in used if self._kinds.get(at) == "dashes"]:
            self._kinds.update(dict.fromkeys(only_dashes, "text"))
            raise StartAgainError

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise delimited.wrong_encoding(self._options.encoding) from None

    def _blocks(self, characters: int) -> Generator[_Block]:
        with _unpacked(self._path) as (stream, raw):
            text, done, is_ascii = delimited.decode(stream, self._encoding), 0, True
            try:
                self._dialect.below_header(text)
                for number in itertools.count():
                    if not (block := _whole_rows(text, characters)):
                        return
                    is_ascii &= block.isascii()
                    yield _Block(number, block, (raw.tell() - done) / os.path.getsize(self._path))
                    done = raw.tell()
            except UnicodeDecodeError as error:
                is_ascii &= "".join(self._dialect.layout.header.cells).isascii()
                if self._options.encoding or self._encoding != "utf_8" or not is_ascii:
                    raise
                self._encoding = delimited.guess_encoding(error.object)
                if self._encoding != "cp1252":
                    raise
                raise StartAgainError from None

    def _parse(self, block: _Block, as_text: Set[int] = frozenset()) -> pd.DataFrame:
        layout, raw = self._dialect.layout, block.text.encode()
        try:
            self._check_first_row(raw)
            return self._dialect.parse(
                lambda: delimited.decode(io.BytesIO(raw), "utf-8"), as_text=as_text
            )[0]
        except delimited.LongLineError as error:
            above = itertools.islice(self._blocks(self._characters), block.number)
            line = layout.header.end + sum(each.text.count("\n") for each in above) + error.args[0]
            raise too_many_cells(line, layout) from None
        except InputError as error:  # Stray quotation marks may have made a block end in a cell.
            raise NotStreamableError(str(error)) from None

    def _check_first_row(self, raw: bytes) -> None:
        """pandas would take its extra cells for row names, and shift the columns of all rows."""
        layout = self._dialect.layout
        text = delimited.decode(io.BytesIO(raw), "utf-8")
        rows = csv.reader(text, delimiter=layout.sep, skipinitialspace=layout.padded)
        try:
            if len(next((row for row in rows if "".join(row).strip()), ())) > layout.width:
                raise delimited.LongLineError(rows.line_num)
        except csv.Error as error:
            raise InputError(f"a cell is very long ({error})") from None

    def _interpreted(self, column: "pd.Series[Any]", name: str) -> Any:
        if not delimited.is_text(column):
            return column
        mark = self._dialect.decimal
        values = read_text_column(column, name, mark, certain=True)
        if not self._options.decimal:
            try:
                is_clear = values.equals(read_text_column(column, name, mark, certain=False))
            except InputError:
                is_clear = False
            if not is_clear:
                raise NotStreamableError(
                    f"the decimal mark in column {name!r} is unclear. Use the decimal option"
                )
        return values

    def _settle(self, block: _Block, columns: dict[int, Any]) -> bool:
        """Give `columns` the types known so far. True if earlier chunks had another."""
        is_revised, as_text = False, set()
        for at, column in columns.items():
            if (kind := _kind(column)) is None:
                continue
            before = self._kinds.setdefault(at, kind)
            if {kind, before} == {"numbers", "dashes"}:
                self._kinds[at] = "numbers"
            elif kind != before:
                is_revised, self._kinds[at] = is_revised or before != "text", "text"
            if self._kinds[at] == "text" and not delimited.is_text(column):
                as_text.add(at)
            elif self._kinds[at] != "text" and kind == "dashes":
                columns[at] = pd.Series(np.nan, column.index)
        if as_text:
            frame = self._parse(block, as_text)
            columns.update({at: tidy_text_column(frame[at]) for at in as_text})
        return is_revised


def _kind(column: "pd.Series[Any]") -> str | None:
    """None if it is empty. Dashes and the like are missing among numbers, and else categories."""
    if pd.isna(column.array[:1]).all() and column.isna().all():
        return None
    if column.dtype.kind in "fiu":
        return "numbers"
    if not delimited.is_text(column):
        return "booleans"
    for part in (column.iloc[:1], column):
        if not all(map(is_missing_number, map(str, part.dropna().unique()))):
            return "text"
    return "dashes"


def _whole_rows(text: TextIO, characters: int) -> str:
    """About so many characters, to the end of a line that is outside quotation marks."""
    parts = [text.read(characters)]
    quotes, room = parts[0].count('"') if '"' in parts[0] else 0, max(characters, 2**16)
    while line := text.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise NotStreamableError(f"a line has over {_LONGEST_LINE:,} characters")
        parts.append(line)
        quotes, room = quotes + line.count('"'), room - len(line)
        if quotes % 2 == 0 or room < 0:  # A mark such as that in 5" is never closed.
            break
    return "".join(parts)


@contextmanager
def _unpacked(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The contents, and the file beneath them."""
    with open(path, "rb") as raw:
        is_packed = raw.peek(2).startswith(GZIP)
        yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if is_packed else raw, raw
