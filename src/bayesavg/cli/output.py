"""What every command prints: notices on stderr, and tables or JSON on stdout."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesavg import __version__
from bayesavg.core.errors import Notice
from bayesavg.report.document import Document, Notes, Section, Table


class Result(NamedTuple):
    """A table beside the summary. In JSON it is a list of rows, or else rows by label."""

    key: str
    title: str
    table: pd.DataFrame
    is_list: bool = False

    def section(self) -> Table:
        return Table.of(self.title, self.table)


def by_key(results: Iterable[Result]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, _, table, is_list in results:
        document |= {f"{key}_{name}": value for name, value in table.attrs.items()}
        rows = table.reset_index() if table.index.nlevels > 1 else table
        document[key] = rows.to_dict("records") if is_list else table
    return document


def print_notices(notices: Iterable[Notice]) -> None:
    for notice in notices:
        print(f"{'Warning' if notice.doubtful else 'Note'}: {notice}", file=sys.stderr)


def as_text(summary: Document, more: Iterable[Section] = ()) -> str:
    """A summary without its mild notices, which go to stderr."""
    kept = [s for s in summary.sections if not isinstance(s, Notes) or s.title != "Notices"]
    return str(replace(summary, sections=[*kept, *more]))


def as_json(document: Mapping[str, Any]) -> str:
    """A Series becomes {label: value}, and a frame {row: {column: value}}."""
    return json.dumps(_plain({"version": __version__, **document}), indent=2, allow_nan=False)


def numbered(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name=name))


def _plain(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    match value:
        case pd.DataFrame():
            return _plain(value.to_dict("index"))
        case Mapping() | pd.Series():
            return {str(key): _plain(each) for key, each in value.items()}
        case list() | tuple():
            return [_plain(each) for each in value]
        case np.ndarray() | np.number() | np.bool_():
            return _plain(value.tolist())
        case float():
            return value if math.isfinite(value) else None
        case str() | int() | None:
            return value
    return None if value is pd.NaT or value is pd.NA else str(value)
