"""Pieces of the printed summaries."""

from collections.abc import Sequence

import pandas as pd

from bayesavg.core.errors import Notice
from bayesavg.report import numbers
from bayesavg.report.document import Document, Notes, Section, Table


def as_table(title: str, values: pd.DataFrame, legend: str = "") -> Table:
    """Inner levels of the index become the first columns."""
    flat = values.reset_index(list(range(1, values.index.nlevels)))
    return Table(title, flat.map(numbers.cell), legend)


def summarise(title: str, sections: Sequence[Section], notices: Sequence[Notice]) -> Document:
    warnings = Notes("Warnings", [notice for notice in notices if notice.doubtful])
    notes = Notes("Notices", [notice for notice in notices if not notice.doubtful])
    return Document(title, [warnings, *sections, notes])
