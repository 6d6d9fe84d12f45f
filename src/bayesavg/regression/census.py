"""Counts the models in a space without listing them."""

import functools
from collections import defaultdict
from itertools import compress
from typing import NamedTuple

import numpy as np

from bayesavg.regression.space import ModelSpace

COUNTLESS = 1e30
_MOST_STATES = 2048

State = tuple[int, int, int]
"""The blocks that later rules name, as bits, the model's size and, if that matters, its columns."""


class Census(NamedTuple):
    models: float
    """From 1 to `COUNTLESS`, aliased models included. A rough estimate under many rules."""
    partial: list[float]
    """By level: the allowed choices among the blocks before it."""
    growing: list[float]
    """By level: those choices that still have room for a block."""


@functools.lru_cache(maxsize=4)
def take_census(space: ModelSpace) -> Census:
    """Dynamic programming over blocks, merging choices that the later rules cannot tell apart."""
    if space.listed is not None:
        return Census(float(max(len(space.listed.models), 1)), [], [])
    forgotten: dict[int, int] = defaultdict(int)
    for named, last in space.last_mention.items():
        forgotten[last] |= 1 << named
    largest, most = min(space.max_size, space.max_columns), space.max_columns
    widths = (space.widths * (space.most_columns > most)).tolist()
    states: dict[State, float] = {(0, 0, 0): 1.0}
    partial, growing = [], []
    pins = zip(space.required.tolist(), space.forbidden.tolist(), strict=True)
    for block, (required, forbidden) in enumerate(pins):
        partial.append(sum(states.values()))
        growing.append(
            sum(count for (_, size, k), count in states.items() if size < largest and k < most)
        )
        if partial[-1] >= COUNTLESS:
            return Census(COUNTLESS, partial, growing)
        parents = [_bits(each) for each in space.parents.get(block, ())]
        rivals, kept = _bits(space.rivals.get(block, ())), ~forgotten[block]
        own = 1 << block if block in space.last_mention else 0
        following: dict[State, float] = defaultdict(float)
        for (present, size, k), count in states.items():
            if not required:
                following[present & kept, size, k] += count
            has_room = (
                not forbidden
                and size < largest
                and k + widths[block] <= most
                and not present & rivals
            )
            if has_room and all(present & each for each in parents):
                following[present & kept | own, size + 1, k + widths[block]] += count
        states = _thin(following) if len(following) > _MOST_STATES else following
    return Census(min(max(sum(states.values()), 1.0), COUNTLESS), partial, growing)


def _bits(blocks: tuple[int, ...]) -> int:
    return sum(1 << block for block in blocks)


def _thin(states: dict[State, float]) -> dict[State, float]:
    """Systematic resampling, which keeps the expected count.

    Rare states are favoured, since they tend to have the most room left.
    """
    counts = np.array(list(states.values()))
    chance = np.sqrt(counts)
    chance = np.minimum(chance * (_MOST_STATES / chance.sum()), 1.0)
    kept = np.diff(np.floor(np.cumsum([0.5, *chance]))) > 0
    return dict(compress(zip(states, (counts / chance).tolist(), strict=True), kept))
