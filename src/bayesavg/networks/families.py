"""Lists of each variable's small parent sets, with their scores."""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Runner
from bayesavg.networks.problem import Space
from bayesavg.networks.scores import Score
from bayesavg.networks.scoring import count_sets, score_small_sets, work_per_set

_SHORTLIST = 24
_MOST_SHORTLIST_WORK = 2e10


class ParentSets(NamedTuple):
    """Both are (child, rank). A set that breaks a rule scores minus infinity."""

    sets: Ints
    scores: Floats

    def ranked(self, merits: Floats) -> "ParentSets":
        order = np.arange(len(merits))[:, None], np.argsort(-merits)
        return ParentSets(self.sets[order], self.scores[order])


NO_PARENT_SETS = ParentSets(np.zeros((0, 0), np.int64), np.zeros((0, 0)))


def parent_sets(score: Score, space: Space, largest: int, runner: Runner) -> ParentSets:
    """Every set of up to `largest` parents, in rising order."""
    count = len(space.allowed)
    sets, values = score_small_sets(score, count, largest + 1, runner)
    small = np.flatnonzero(np.bitwise_count(sets) <= largest)
    shape = (count, count_sets(count - 1, largest))
    table = ParentSets(np.empty(shape, np.int64), np.empty(shape))
    for child, (required, allowed) in enumerate(zip(space.required, space.allowed, strict=True)):
        places = small[sets[small] >> child & 1 == 0]
        table.sets[child] = parents = sets[places]
        table.scores[child] = values[np.searchsorted(sets, parents | 1 << child)] - values[places]
        table.scores[child, parents & (required | ~allowed) != required] = -math.inf
    return table


def shortlist(score: Score, space: Space, runner: Runner) -> Ints:
    """Each child's sets that gain the most over all their subsets, as (child, rank).

    Steps of one edge would seldom find parents that matter only together.
    """
    work = count_sets(len(space.allowed), 4) * work_per_set(score)
    largest = min(space.cap, 3 if work < _MOST_SHORTLIST_WORK else 2)
    table = parent_sets(score, space, largest, runner)
    sets, smaller = table.sets[0], []  # Every child's list has the same arrangement.
    rest = sets.copy()
    for _ in range(largest):
        smaller.append(np.searchsorted(sets, sets ^ (rest & -rest)))
        rest &= rest - 1
    floor = -np.finfo(float).max / 2
    rivals = np.full_like(table.scores, floor)
    for places in smaller * largest:
        best = np.maximum(rivals, table.scores)[:, places]
        np.maximum(rivals, best, out=rivals, where=places != np.arange(len(sets)))
    return table.ranked(table.scores - rivals).sets[:, :_SHORTLIST].copy()
