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
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Read a table as `fit` does. The options settle what a file leaves ambiguous."""
    return as_frame(path, sep=sep, decimal=decimal, encoding=encoding, sheet=sheet)
