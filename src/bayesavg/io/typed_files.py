"""Read Stata and SPSS files, whose columns carry their own types."""

import contextlib
import importlib
import io
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bayesavg.core.errors import InputError
from bayesavg.io import limits
from bayesavg.io.cells import as_text

_NINES = re.compile(r"9*[6-9]")


def read_stata(raw: bytes) -> pd.DataFrame:
    reader: Any = pd.read_stata(io.BytesIO(raw), iterator=True)
    with damage_reported("Stata"), reader:
        frame = reader.read(convert_categoricals=False, preserve_dtypes=False)
        # pandas would refuse repeated labels, and make a factor of a column with a single label.
        # It has no public record of which column uses which set of labels.
        sets, used = reader.value_labels(), reader._lbllist
        return _labelled(frame, {c: sets.get(s, {}) for c, s in zip(frame, used, strict=True)})


def read_spss(raw: bytes, encoding: str | None) -> pd.DataFrame:
    """Values that the file declares missing are missing."""
    pyreadstat = import_extra("pyreadstat", "SPSS", "spss")
    with tempfile.TemporaryDirectory() as folder, damage_reported("SPSS"):
        (path := Path(folder, "data.sav")).write_bytes(raw)
        _, about = pyreadstat.read_sav(str(path), metadataonly=True, encoding=encoding)
        limits.check_cells(about.number_rows or 0, about.number_columns)
        frame, about = pyreadstat.read_sav(str(path), encoding=encoding)
    return _labelled(frame, about.variable_value_labels)


def import_extra(module: str, kind: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'{kind} files need an extra. Run pip install "bayesavg[{extra}]", or save it as CSV'
        ) from None


@contextlib.contextmanager
def damage_reported(kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # These readers meet damage with errors of almost any type.
        raise InputError(f"this {kind} file is damaged, cut short or too new ({error})") from None


def _labelled(frame: pd.DataFrame, labels: Mapping[Any, Mapping[Any, str]]) -> pd.DataFrame:
    for name, dtype in frame.dtypes.items():
        if dtype == "str":  # Neither format has any other missing text.
            frame[name] = frame[name].str.strip().mask(lambda text: text == "")
        if labels.get(name) and dtype.kind in "fiO":
            frame[name] = _with_labels(frame[name], labels[name])
    return frame


def _with_labels(column: "pd.Series[Any]", labels: Mapping[Any, str]) -> "pd.Series[Any]":
    """A factor in the order of its codes, if most values have labels; otherwise as it was."""
    values = sorted(column.dropna().unique().tolist())
    bare = [value for value in values if not labels.get(value)]
    if 2 * len(bare) < len(values):
        return column.astype("category").cat.rename_categories(_level_names(values, labels))
    if column.dtype.kind == "O":
        return column
    # A label such as "refused" then shows as a stray word, and never counts as 999.
    codes = {v: labels[v] for v in values if labels.get(v) and _means_missing(v, bare[0], bare[-1])}
    return (
        column.map({v: codes.get(v, as_text(v)) for v in values}).astype("str") if codes else column
    )


def _level_names(values: list[Any], labels: Mapping[Any, str]) -> list[str]:
    """Codes that share a label stay apart, as they do in the file."""
    names = pd.Index([labels.get(value) or as_text(value) for value in values])
    repeated = names.duplicated(keep=False)
    return [
        f"{n} ({as_text(v)})" if r else n for n, v, r in zip(names, values, repeated, strict=True)
    ]


def _means_missing(code: float, least: float, greatest: float) -> bool:
    """Surveys code a missing answer as -1 or -9 beside values of zero or more, or as 98 or 999."""
    return code < 0 <= least or (code > greatest + 1 and bool(_NINES.fullmatch(as_text(code))))
