"""Sets of variables as the bits of an integer. A graph is each variable's set of parents."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bayesavg.core.arrays import Bools, Ints
from bayesavg.core.jit import inlined

MOST_VARIABLES = 63


def as_sets(edges: Bools) -> Ints:
    """From edges[parent, child] to each child's parents."""
    return np.asarray((1 << np.arange(len(edges))) @ edges, dtype=np.int64)


def as_edges(graph: Ints) -> Bools:
    return np.asarray(graph >> np.arange(len(graph))[:, None] & 1, dtype=bool)


@inlined
def lowest(members: int) -> int:
    return trailing_zeros(members)  # type: ignore[no-any-return]


@inlined
def size(members: int) -> int:
    count = 0
    while members:
        members &= members - 1
        count += 1
    return count
