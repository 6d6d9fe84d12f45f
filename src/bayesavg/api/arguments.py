"""Reads the arguments that several entry points share."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

from bayesavg.core.checks import number_between
from bayesavg.core.errors import InputError, Notice, ReliabilityWarning

Names = str | Iterable[str]


def names(what: str, given: object) -> list[str]:
    """One name, or several."""
    if given is None or isinstance(given, str):
        return [given] if given else []
    listed: list[Any] = [*given] if isinstance(given, Iterable) else [given]
    if all(isinstance(each, str) for each in listed):
        return listed
    raise InputError(f"{what} must be a term or a list of terms, as text; got {given!r}.")


def groups(what: str, given: Iterable[Names]) -> list[list[str]]:
    """One list of names, or several."""
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else [*given]
    is_flat = listed and all(isinstance(each, str) for each in listed)
    found = [names(what, each) for each in ([listed] if is_flat else listed)]
    if any(len(group) < 2 for group in found):
        raise InputError(f"Each group in {what} needs two terms or more, as in [['a', 'b']].")
    return found


def checked_level(level: object) -> float:
    """The probability of an interval."""
    if (number := number_between("level", level, 0, 1)) > 0.99999:
        raise InputError(f"level must be at most 0.99999; got {level}.")
    return number


def interval_level(level: float | None) -> float | None:
    """As `checked_level`, where None asks for no interval."""
    return None if level is None else checked_level(level)


def source_of(data: object) -> str | None:
    """A file's name, without the folders that a shared report should not reveal."""
    return os.path.basename(data) if isinstance(data, str | os.PathLike) else None


def warn_of(notices: Iterable[Notice]) -> None:
    for notice in notices:
        if notice.doubtful:
            warnings.warn(str(notice), ReliabilityWarning, stacklevel=3)
