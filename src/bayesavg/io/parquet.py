"""Read a Parquet file, or a folder of parts: whole, or a chunk at a time."""

import io
import json
import os
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesavg.core.errors import InputError
from bayesavg.core.passes import NotStreamableError
from bayesavg.core.tasks import Report, Runner
from bayesavg.io import limits
from bayesavg.io.typed_files import damage_reported, import_extra


def parts_in(folder: str) -> list[str]:
    """By name, if it holds only Parquet files and markers such as _SUCCESS. Otherwise none."""
    names = sorted(name for name in os.listdir(folder) if name[0] not in "._")
    paths = [os.path.join(folder, name) for name in names]
    return paths if all(path.endswith((".parquet", ".pq")) for path in paths) else []


class ParquetReader:
    """Of one file's contents, or of the paths of a table's parts."""

    def __init__(self, sources: Sequence[bytes | str]) -> None:
        self._library = import_extra("pyarrow.parquet", "Parquet", "parquet")
        self._sources, self.rows, self.size = sources, 0, 0
        with damage_reported("Parquet"):
            first = self._open(sources[0])
            self._schema, self.width = first.schema_arrow, first.metadata.num_columns
            for source in sources:
                file = self._open(source)
                for group in map(file.metadata.row_group, range(file.num_row_groups)):
                    self.rows += group.num_rows
                    self.size += group.total_byte_size
                if not file.schema_arrow.equals(self._schema):
                    raise InputError(
                        f"{source!r} differs from the first part in its columns or their types"
                    )

    @property
    def header(self) -> pd.DataFrame:
        header = _as_frame(self._schema.empty_table())
        for index in (self._schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict):  # A range, which takes no column.
                header.index.name = index["name"]
        return header

    def whole(self) -> pd.DataFrame:
        import pyarrow

        limits.check_cells(self.rows, self.width)
        with damage_reported("Parquet"):
            tables = [self._open(each).read(use_pandas_metadata=True) for each in self._sources]
            return _as_frame(pyarrow.concat_tables(tables))

    def chunks(self, names: Set[str], runner: Runner) -> Iterator[pd.DataFrame]:
        stored = [name for name in self._schema.names if name.strip() in names]
        for name in names - {name.strip() for name in stored}:
            raise NotStreamableError(f"{name!r} is its index, and not a column")
        size = max(limits.chunk_cells(len(stored)) // len(stored), 1)
        batches = (
            batch
            for source in self._sources
            for batch in self._open(source).iter_batches(size, columns=stored, use_threads=False)
        )
        # pandas' account of the types is kept, but its index is wanted as columns.
        account = self._schema.pandas_metadata
        plain: dict[str, list[str]] = {"index_columns": [], "column_indexes": []}
        metadata = account and {"pandas": json.dumps(account | plain)}

        def convert(batch: Any, report: Report) -> pd.DataFrame:
            report(len(batch))
            batch = batch.replace_schema_metadata(metadata)
            return _as_frame(batch, use_threads=False, split_blocks=True)

        with damage_reported("Parquet"):
            yield from replace(runner, workers=1).map(
                convert, batches, "Reading the rows", self.rows
            )

    def _open(self, source: bytes | str) -> Any:
        if isinstance(source, bytes):
            return self._library.ParquetFile(io.BytesIO(source))
        # Through a small buffer, however large the row groups are.
        return self._library.ParquetFile(source, buffer_size=2**16, pre_buffer=False)


def _as_frame(table: Any, **options: bool) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(**options)
    return frame.set_axis([str(label).strip() for label in frame.columns], axis=1)
