"""How bayesavg tells users that something is wrong, doubtful or worth knowing."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Self


class InputError(ValueError):
    """The data or the arguments cannot be analysed. The message names the cause and the remedy."""

    @classmethod
    def no_model(cls) -> Self:
        return cls(
            "No model is left: each one breaks a constraint, has aliased columns, or has too many "
            "columns for the rows. Relax the constraints, or force in fewer terms."
        )


class ReliabilityWarning(UserWarning):
    """A result was computed, but there is a reason to doubt it."""


class Notice(str):
    """A sentence about an analysis, which programs can sort by `kind`.

    A `doubtful` notice is also raised as a `ReliabilityWarning`.
    """

    kind: str
    doubtful: bool

    def __new__(cls, text: str, kind: str = "note", doubtful: bool = False) -> Self:
        notice = super().__new__(cls, text)
        notice.kind, notice.doubtful = kind, doubtful
        return notice


def quoted(names: Iterable[object], most: int = 20) -> str:
    """Names for a message: 'a', 'b', 'c' and 12 more."""
    names = list(names)
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def unknown_name(what: str, name: object, known: Sequence[str]) -> InputError:
    """The error for a name that is not among `known`, with the likely spelling."""
    by_case = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(str(name).casefold(), by_case, n=1)
    hint = f" Did you mean {by_case[close[0]]!r}?" if close else ""
    return InputError(f"Unknown {what} {str(name)!r}.{hint} The choices are {quoted(known)}.")
