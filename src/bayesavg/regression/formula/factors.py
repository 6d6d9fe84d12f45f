"""Factors: columns whose values are levels."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Bools, Ints
from bayesavg.core.errors import Notice, quoted

MAX_DIGIT_CODES = 20

# Wider than what float() reads, so as to catch "1,5", "$12", "40%" and "<0.1".
_NUMBER_LIKE = re.compile(r"[-+\u2212<>$€£(\s]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[-%$€£)]?")


@dataclass(frozen=True)
class Factor:
    """Levels are text, so that 2, 2.0 and "2" are one level. The first is the baseline."""

    codes: Ints  # -1 where missing
    levels: tuple[str, ...]

    @classmethod
    def of(cls, values: Any) -> Self:
        """Levels in a Categorical's own order, or else sorted. Blank text is missing."""
        if isinstance(values.dtype, pd.CategoricalDtype):
            categorical = pd.Categorical(values)
            codes, found = categorical.codes, categorical.categories.tolist()
            ordered = found
        else:
            codes, uniques = pd.factorize(values)
            found = uniques.tolist()
            ordered = sorted(found, key=_numbers_then_text)
        levels = dict.fromkeys(name for name in map(level_name, ordered) if name.strip())
        as_found = cls(codes.astype(np.int64), tuple(map(level_name, found)))
        return as_found.with_levels(tuple(levels))

    def with_levels(self, levels: Sequence[str]) -> Self:
        """The same values coded by `levels`. Any other value becomes missing."""
        position = {level: code for code, level in enumerate(levels)}
        recoded = np.array([*(position.get(level, -1) for level in self.levels), -1], np.int64)
        return type(self)(recoded[self.codes], tuple(levels))

    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def used_levels(self) -> list[str]:
        return [level for level, count in zip(self.levels, self.counts(), strict=True) if count]

    def equals(self, level: object) -> Bools:
        matches: Bools = self.with_levels([level_name(level)]).codes == 0
        return matches

    def text(self) -> Any:
        return np.array(self.levels, dtype=object)[self.codes]

    def is_spoilt_numbers(self, counts: Ints | None = None) -> bool:
        """Whether this is a column of numbers that a word, a unit or its type has made text."""
        numeric = np.array([bool(_NUMBER_LIKE.fullmatch(v.strip())) for v in self.levels], bool)
        if len(self.levels) <= MAX_DIGIT_CODES and all(map(str.isdigit, self.levels)):
            return False  # codes such as "1", "2", "3", made text on purpose
        counts = self.counts() if counts is None else counts
        return bool(numeric.mean() > 0.5 or counts[numeric].sum() > counts.sum() / 2)

    def look_alike_notices(self, name: str) -> tuple[Notice, ...]:
        """Of the first levels that differ only in case, width, spacing or a final full stop."""
        groups: dict[str, list[str]] = {}
        for level in self.levels:
            plain = "".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
            groups.setdefault(plain, []).append(level)
        if not (alike := next((group for group in groups.values() if len(group) > 1), [])):
            return ()
        text = (
            f"{name!r} has the levels {quoted(alike)}, which count as different. If they are "
            "one, spell them alike."
        )
        # Short codes, such as the genotypes Aa and aa, often differ in case alone.
        return (Notice(text, "look-alike-levels", doubtful=len(alike[0]) > 2),)

    def least_numeric_row(self) -> int:
        """The first row that holds a word, or failing that a decorated number, or any value."""
        badness = [
            2 * (not _NUMBER_LIKE.fullmatch(level.strip())) + (not is_number(level))
            for level in self.levels
        ]
        return int(np.argmax(np.array([*badness, -1])[self.codes]))


def level_name(value: object) -> str:
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e18:
        return str(int(value))
    return str(value)


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _numbers_then_text(value: object) -> tuple[bool, Any]:
    return (False, value) if isinstance(value, Real) else (True, str(value))
