"""What the text in a file's cells means: missing values, and numbers in local spellings."""

import re
from collections.abc import Iterable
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


def guess_decimal(cells: Iterable[str], sep: str) -> str:
    """The decimal mark that a file's first cells show."""
    votes, undecided = {".": 0, ",": 0}, None
    for cell in cells:
        if _EITHER_WAY.fullmatch(cell):
            undecided = undecided or cell
        elif len(marks := [m for m in votes if m in cell and _NUMBER[m].fullmatch(cell)]) == 1:
            votes[marks[0]] += 1
    # Semicolons come from the countries that write one thousand as 1.000.
    if sep == ";" and undecided and not any(votes.values()):
        raise _ambiguity(undecided, "it")
    return max(votes, key=lambda mark: votes[mark])


def read_text_column(column: "pd.Series[Any]", name: str, decimal: str, *, certain: bool) -> Any:
    """Tidy a column that pandas left as text, and make numbers of it if all its values are.

    `decimal` is the file's mark: `certain` if the user gave it, and otherwise a guess.
    """
    found = [cell for cell in dict.fromkeys(np.asarray(column).tolist()) if cell == cell]  # no NaN
    cells = [str(cell).strip() for cell in found]
    present = [c for c in cells if c not in MISSING and c.lower() not in MISSING_NUMBER]
    marks = [decimal] if certain else list(_NUMBER)
    marks = [mark for mark in marks if all(map(_NUMBER[mark].fullmatch, present))]
    if not marks or not present:
        text = [None if cell in MISSING else cell for cell in cells]
        return column if text == found else _recode(column, found, text).astype("str")
    if not certain:
        for cell in filter(_EITHER_WAY.fullmatch, present if len(marks) == 2 else ()):
            if decimal not in cell:
                raise _ambiguity(cell, f"column {name!r}")
    mark = decimal if decimal in marks else marks[0]
    numbers = {cell: _to_float(cell, mark) for cell in present}
    return _recode(column, found, [numbers.get(cell, np.nan) for cell in cells]).astype(float)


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
