"""Proposals of a nearby graph. Each edits `graph`, and returns the set of variables whose parents
it changed, with the ratio of the chances of proposing the way back and the way there.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined
from bayesavg.core.streams import uniform
from bayesavg.networks.sets import lowest, size

_SLOTS = 512


class Guide(NamedTuple):
    """How often to pick each variable: in row j as j's parent, and in the last as the child."""

    slots: Ints
    chances: Floats


def guide_from(adjacency: Floats, attention: Floats) -> Guide:
    """Favour the pairs that have often been joined. Every pair keeps a chance."""
    count = len(adjacency)
    weights = np.vstack([np.minimum(adjacency, 0.25) + 0.25 / count, attention])
    np.fill_diagonal(weights, 0)
    counts = np.floor(_SLOTS * weights / weights.sum(axis=1, keepdims=True)).astype(np.int64)
    counts = np.maximum(counts - 1, 0) + (weights > 0)
    counts[np.arange(count + 1), counts.argmax(axis=1)] += _SLOTS - counts.sum(axis=1)
    slots = np.array([np.repeat(np.arange(count), row) for row in counts])
    return Guide(slots, counts / _SLOTS)


@inlined
def propose(graph: Ints, guide: Guide, shortlist: Ints, cursor: Any) -> tuple[int, float]:
    child = guide.slots[-1, int(uniform(cursor) * _SLOTS)]
    kind, parents = uniform(cursor), graph[child]
    if kind >= 0.95:
        return _jump(graph, child, shortlist, cursor)
    count, offered = size(parents), guide.slots[child, int(uniform(cursor) * _SLOTS)]
    is_new = not parents >> offered & 1
    if kind < 0.02:
        return _relabel(graph, child, offered), 1.0
    if kind < 0.29:  # Add a parent.
        graph[child] |= 1 << offered
        return is_new << child, 1 / ((count + 1) * guide.chances[child, offered])
    if count == 0:
        return 0, 0.0
    chosen = _any_of(parents, count, cursor)
    graph[child] ^= 1 << chosen
    if kind < 0.56:  # Drop one.
        return 1 << child, count * guide.chances[child, chosen]
    if kind < 0.64:  # Replace one.
        graph[child] |= 1 << offered
        return 1 << child, is_new * guide.chances[child, chosen] / guide.chances[child, offered]
    if kind < 0.69:  # Reverse an edge, and let its ends trade their other parents.
        graph[child], graph[chosen] = graph[chosen], graph[child]
    graph[chosen] |= 1 << child
    odds = count * guide.chances[-1, chosen] / (size(graph[chosen]) * guide.chances[-1, child])
    return 1 << child | 1 << chosen, odds


@inlined
def _jump(graph: Ints, child: int, shortlist: Ints, cursor: Any) -> tuple[int, float]:
    """From one listed set of parents to another."""
    odds = 1.0 * _is_listed(shortlist, child, graph[child])
    graph[child] = shortlist[child, int(uniform(cursor) * shortlist.shape[1])]
    return 1 << child, odds


@inlined
def leap(graph: Ints, shortlist: Ints, cursor: Any) -> tuple[int, float]:
    """To a listed set of parents, or to most of the variables that could be parents.

    BDeu can have a second mode, among sets so large that each row has a cell to itself.
    """
    child, listed = int(uniform(cursor) * len(graph)), shortlist.shape[1]
    below, before = 1 << child, 0
    while below != before:
        before = below
        for v in range(len(graph)):
            below |= (graph[v] & below != 0) << v
    old, new = graph[child], shortlist[child, int(uniform(cursor) * listed)]
    if uniform(cursor) < 0.5:
        new = 0
        for v in range(len(graph)):
            new |= (uniform(cursor) < 0.75) << v & ~below
    graph[child], emptiest = new, 0.25 ** (len(graph) - size(below))
    back = _is_listed(shortlist, child, old) / listed + emptiest * 3.0 ** size(old)
    there = _is_listed(shortlist, child, new) / listed + emptiest * 3.0 ** size(new)
    return 1 << child, back / there


@inlined
def _is_listed(shortlist: Ints, child: int, parents: int) -> bool:
    found = False
    for rank in range(shortlist.shape[1]):
        found |= shortlist[child, rank] == parents
    return found


@inlined
def _any_of(members: int, count: int, cursor: Any) -> int:
    for _ in range(int(uniform(cursor) * count)):
        members &= members - 1
    return lowest(members)


@inlined
def _relabel(graph: Ints, a: int, b: int) -> int:
    """Two variables trade places, which near-copies could not do one edge at a time."""
    both = changed = 1 << a | 1 << b
    graph[a], graph[b] = graph[b], graph[a]
    for child in range(len(graph)):
        if (graph[child] >> a ^ graph[child] >> b) & 1:
            graph[child] ^= both
            changed |= 1 << child
    return changed
