"""What the text in a file's cells means: missing values, and numbers in local spellings."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.errors import InputError

# "None" is absent on purpose: it is a common category, and beside numbers it may mean zero.
MISSING = frozenset(
    {"", ".", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "\\N"}
)
# These could be categories, so they count as missing only in a column of numbers.
MISSING_NUMBER = frozenset(
    {"-", "--", "\u2013", "\u2014", "?", "..", "na", "n/a", "n.a.", "nan", "null", "missing"}
    | {"#div/0!", "#value!", "#num!", "#null!", "#ref!"}
)


def _number_pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<gap>[{other}'\u2019\s])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
    digits = rf"(?:{grouped}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return re.compile(rf"[-+\u2212]?(?:(?:{digits})(?:e[-+]?[0-9]+)?|inf(?:inity)?)", re.I | re.U)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_EITHER_WAY = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DECISIVE_VOTES = 20
_LONG = 500
_INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\0\u200b\ufeff")


def guess_decimal(cells: Iterable[str], sep: str) -> str:
    """The decimal mark that a file's first cells show."""
    votes, undecided = {".": 0, ",": 0}, None
    for cell in cells:
        if "." not in cell and "," not in cell:
            continue
        if _EITHER_WAY.fullmatch(cell):
            undecided = undecided or cell
        elif len(marks := [m for m in votes if m in cell and _NUMBER[m].fullmatch(cell)]) == 1:
            votes[marks[0]] += 1
            if abs(votes["."] - votes[","]) >= _DECISIVE_VOTES:
                break
    # Semicolons come from the countries that write one thousand as 1.000.
    if sep == ";" and undecided and not any(votes.values()):
        raise _ambiguity(undecided, "it")
    return max(votes, key=lambda mark: votes[mark])


def read_text_column(column: "pd.Series[Any]", name: str, decimal: str, *, certain: bool) -> Any:
    """Tidy a column that pandas left as text, and make numbers of it if all its values are.

    The `MISSING` spellings must be NaN already. `decimal` is the file's mark:
    `certain` if the user gave it, and otherwise a guess.
    """
    found = _values(column)
    cells = tidied(list(map(str, found)) if column.dtype == object else found)
    marks = [decimal] if certain else list(_NUMBER)
    marks = [mark for mark in marks if all(map(_NUMBER[mark].fullmatch, _present(cells)))]
    if not marks or not (present := list(_present(cells))):
        return _with_cells(column, found, cells)
    if not certain:
        for cell in filter(_EITHER_WAY.fullmatch, present if len(marks) == 2 else ()):
            if decimal not in cell:
                raise _ambiguity(cell, f"column {name!r}")
    mark = decimal if decimal in marks else marks[0]
    numbers = {cell: _to_float(cell, mark) for cell in present}
    return _recode(column, found, [numbers.get(cell, np.nan) for cell in cells]).astype(float)


def tidy_text_column(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """For part of a column that holds words elsewhere, so that its numbers stay text."""
    found = _values(column)
    return _with_cells(column, found, tidied(found))


def tidied(cells: list[str]) -> list[str]:
    """Without differences that nobody can see, which would make two levels of one."""
    whole = "".join(cells)
    if "\0" in whole or not (
        whole.isascii() or (whole.isprintable() and unicodedata.is_normalized("NFC", whole))
    ):
        cells = [unicodedata.normalize("NFC", cell.translate(_INVISIBLE)) for cell in cells]
    return list(map(str.strip, cells))


def as_text(cell: object) -> str:
    """As a CSV file would hold it."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def is_missing_number(cell: str) -> bool:
    return cell in MISSING or cell.lower() in MISSING_NUMBER


def _present(cells: Iterable[str]) -> Iterator[str]:
    return itertools.filterfalse(is_missing_number, cells)


def _values(column: "pd.Series[Any]") -> list[Any]:
    """Without NaN, and without repeats unless they are so rare that looking would cost more."""
    array: Any = column.array
    if len(array) > _LONG and len(array[:_LONG].unique()) > 0.9 * _LONG:
        return np.asarray(array.dropna()).tolist()  # type: ignore[no-any-return]
    if getattr(array.dtype, "storage", None) == "pyarrow":
        # Going through pandas would cost more than reading a short column did.
        found = array.__arrow_array__().unique().to_numpy(zero_copy_only=False).tolist()
        return [cell for cell in found if cell is not None]
    return [cell for cell in dict.fromkeys(np.asarray(array).tolist()) if cell == cell]


def _with_cells(column: "pd.Series[Any]", found: list[Any], cells: list[str]) -> "pd.Series[Any]":
    if cells == found:
        return column
    text = [None if cell in MISSING else cell for cell in cells]
    return _recode(column, found, text).astype("str")


def _recode(column: "pd.Series[Any]", old: list[Any], new: list[Any]) -> "pd.Series[Any]":
    return column.map(dict(zip(old, new, strict=True)))


def _to_float(cell: str, mark: str) -> float:
    bare = re.sub(rf"[^-+\w{mark}]", "", cell.replace("\u2212", "-"))
    return float(bare.replace(mark, "."))


def _ambiguity(cell: str, where: str) -> InputError:
    return InputError(
        f"{where} holds {cell!r}, which could be {cell.replace(',', '.')} or "
        f"{re.sub('[.,]', '', cell)}. Give the file's decimal mark with the decimal option: "
        "'.' or ','"
    )
