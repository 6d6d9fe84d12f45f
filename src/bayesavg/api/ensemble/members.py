"""Which columns are members, and which members are exchangeable."""

import fnmatch
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.core.arrays import Ints
from bayesavg.core.errors import InputError, quoted, unknown_name

MOST_MEMBERS = 1000
_NOT_A_FORECAST = re.compile(
    r"((valid|init)[_ .]?)?(date|time|datetime)s?|year|month|day|hour|lead([_ .]?time)?|index|id"
    r"|(station|site)([_ .]?id)?|lat(itude)?|lon(g|gitude)?|elev(ation)?|altitude|unnamed: \d+|",
    re.I,
)


def choose_members(frame: pd.DataFrame, given: Any, others: list[Any]) -> tuple[str, ...]:
    """Names and patterns such as 'T2.*'. By default, every column that has no other part."""
    taken = {name for name in others if isinstance(name, str)}
    free = [name for name in frame.columns if name not in taken]
    if given is None:
        members = free
        if suspects := [name for name in free if _NOT_A_FORECAST.fullmatch(name)]:
            raise InputError(
                f"These columns do not look like forecasts: {quoted(suspects)}. Name the members "
                "with the members option, and any dates and stations with theirs."
            )
    else:
        members = [
            name for each in arguments.names("members", given) for name in _matching(each, free)
        ]
    if not 0 < len(members) <= MOST_MEMBERS:
        raise InputError(
            f"An ensemble needs from 1 to {MOST_MEMBERS:,} members, a column for each; "
            f"got {len(members):,}."
        )
    return tuple(dict.fromkeys(members))


def _matching(pattern: str, names: list[str]) -> list[str]:
    found = [pattern] if pattern in names else [n for n in names if fnmatch.fnmatchcase(n, pattern)]
    if not found:
        raise unknown_name("member", pattern, names)
    return found


def number_groups(groups: Any, members: tuple[str, ...]) -> Ints:
    """From a label for each member, or from lists of the members that are exchangeable."""
    if groups is None:
        return np.arange(len(members))
    if isinstance(groups, Mapping | pd.Series):
        named = {_matching(str(k), list(members))[0]: v for k, v in dict(groups).items()}
        labels = [("label", named[name]) if name in named else name for name in members]
        return _codes(labels)
    listed = list(groups) if pd.api.types.is_list_like(groups) else [[groups]]
    if not any(map(pd.api.types.is_list_like, listed)):
        if len(listed) != len(members):
            raise InputError(
                f"groups needs a label for each of the {len(members)} members, or lists of "
                f"members, as in [['a', 'b']]; got {groups!r}."
            )
        return _codes(listed)
    homes: dict[str, int] = {}
    for number, group in enumerate(listed):
        for pattern in arguments.names("Each group", group):
            for name in _matching(pattern, list(members)):
                if homes.setdefault(name, number) != number:
                    raise InputError(f"The member {name!r} is in two groups. Keep it in one.")
    return _codes([homes.get(name, name) for name in members])


def _codes(labels: list[Any]) -> Ints:
    return pd.factorize(pd.Series(labels, dtype=object), use_na_sentinel=False)[0].astype(np.int64)
