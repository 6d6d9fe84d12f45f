"""A space's constraints, in the form that kernels read."""

from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Bools, Ints
from bayesavg.core.jit import inlined
from bayesavg.regression.space import ModelSpace

ALLOWED, EXCLUDED, LACKS_PARENTS = 0, 1, 2


class Rules(NamedTuple):
    """Each block has a run of sets: none, or its rivals followed by its sets of parents."""

    first_set: Ints
    first_member: Ints
    members: Ints


def pack_rules(space: ModelSpace) -> Rules:
    counts, sets = np.zeros(len(space) + 1, dtype=np.int64), []
    for block in sorted(space.parents.keys() | space.rivals.keys()):
        own = [space.rivals.get(block, ()), *space.parents.get(block, ())]
        counts[block + 1] = len(own)
        sets += own
    members = np.array([member for each in sets for member in each], dtype=np.int64)
    return Rules(np.cumsum(counts), np.cumsum([0, *map(len, sets)]), members)


@inlined
def ruling(rules: Rules, present: Bools, block: int) -> int:
    """Whether `block` may join the blocks that are present and, if not, why."""
    verdict = ALLOWED
    first = rules.first_set[block]
    for each in range(first, rules.first_set[block + 1]):
        found = False
        for member in range(rules.first_member[each], rules.first_member[each + 1]):
            found |= present[rules.members[member]]
        if each == first and found:
            verdict = EXCLUDED
        elif each > first and not found:
            verdict = LACKS_PARENTS
    return verdict
