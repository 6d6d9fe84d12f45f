"""`ba.export`: any table of results, for a paper or a spreadsheet."""

from typing import Any

import pandas as pd

from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.io.output import FilePath, replacing
from bayesavg.report import export as formats


def export(
    table: "pd.DataFrame | pd.Series[Any]",
    path: FilePath | None = None,
    *,
    format: str | None = None,
    digits: int = 4,
) -> str | None:
    """Write a table, such as ``fit.coefficients(0.95)``, or return it as text if there is no path.

    Parameters
    ----------
    format
        ``"markdown"``, ``"latex"``, ``"csv"`` or ``"xlsx"``. By default the path's suffix decides:
        .md, .tex, .csv or .xlsx. With neither, it is Markdown.
    digits
        Significant digits in Markdown and LaTeX. CSV and xlsx keep them all.
    """
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise InputError(
            f"Export a table, such as fit.coefficients(0.95); got {type(table).__name__}."
        )
    frame = table.to_frame(table.name or "value") if isinstance(table, pd.Series) else table
    format = format or ("markdown" if path is None else formats.format_of(path))
    one_of("format", format, list(formats.SUFFIXES.values()))
    whole_number("digits", digits, 1)
    if path is None:
        if format == "xlsx":
            raise InputError("A workbook is not text. Give a path to write it to.")
        return formats.as_text(frame, format, digits)
    with replacing(path) as stream:
        stream.write(formats.as_bytes(frame, format, digits))
    return None
