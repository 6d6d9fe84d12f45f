"""Data for an analysis: files and the bundled data sets."""

import os

import pandas as pd

from bayesavg.io.datasets import dataset
from bayesavg.io.frames import as_frame

__all__ = ["dataset", "read"]


def read(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Stata, SPSS or Parquet file as `fit` does.

    The options settle what a file leaves ambiguous. Each is ignored by formats that lack it.

    Parameters
    ----------
    path
        A file, gzipped or not; "-" for standard input; or a bundled data set's name.
    sep
        The character between cells, or "tab" or "space".
    decimal
        The decimal mark of numbers written as text: "." or ",".
    encoding
        Any that Python knows. UTF-8, UTF-16 and Windows-1252 need no naming.
    sheet
        The name of a workbook's sheet.
    """
    return as_frame(path, sep=sep, decimal=decimal, encoding=encoding, sheet=sheet)
