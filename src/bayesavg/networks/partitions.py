"""Partition MCMC (Kuipers and Moffa 2017).

Peeling off a graph's roots, again and again, sorts its variables into layers. Each graph has one
such partition, so summing over a partition's graphs leaves the uniform prior as it is. The sum
factorises: a variable's parents lie in earlier layers, and at least one lies in the last of them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.streams import uniform
from bayesavg.core.tasks import Runner
from bayesavg.networks.families import ParentSets, parent_sets
from bayesavg.networks.problem import Space
from bayesavg.networks.scores import Score
from bayesavg.networks.scoring import count_sets

_MOST_FAMILIES = 2**24
_UNSEEN = 54.0
"""All the sets that score this far below the best, together, cannot change a float's last digit."""


class Layers(NamedTuple):
    """Each array is (current or proposed, variable), but `members`, which is by key."""

    keys: Ints
    """Twice the number of the layer, plus one. Even keys make room for a new layer."""
    earlier: Ints
    last: Ints
    log_sums: Floats
    members: Ints


def table_for(score: Score, space: Space, runner: Runner) -> ParentSets:
    """Every parent set within the cap, best first."""
    count = len(space.allowed)
    fitting = [cap for cap in range(count) if count * count_sets(count - 1, cap) <= _MOST_FAMILIES]
    if space.cap not in fitting:
        raise InputError(
            f"Partition MCMC lists every parent set, so with {count} variables it needs a "
            f"max_parents of at most {fitting[-1]}. Set that, or use the tempered search."
        )
    table = parent_sets(score, space, space.cap, runner)
    return table.ranked(table.scores)


def layers_for(count: int) -> Layers:
    keys, earlier, last = np.zeros((3, 2, count), np.int64)
    return Layers(keys, earlier, last, np.zeros((2, count)), np.zeros(2 * count + 3, np.int64))


@kernel
def walk(table: ParentSets, layers: Layers, graph: Ints, scores: Floats, cursors: Any) -> None:
    """From a graph to its partition, one move for each variable, and back to a graph."""
    count, cursor = len(graph), cursors[0]
    _peel(graph, layers.keys[1])
    for move in range(count + 1):  # The first only takes in the graph's own partition.
        odds = _propose(layers, cursor) if move else math.inf
        _arrange(layers)
        gain = 0.0
        for v in range(count):
            earlier, last = layers.earlier[1, v], layers.last[1, v]
            layers.log_sums[1, v] = layers.log_sums[0, v]
            is_new = earlier != layers.earlier[0, v] or last != layers.last[0, v]
            if (is_new and gain > -math.inf) or not move:
                layers.log_sums[1, v] = _scan(table, v, earlier, last, math.inf)[0]
                gain += layers.log_sums[1, v] - layers.log_sums[0, v]
        if not move or uniform(cursor) < odds * math.exp(gain):
            for v in range(count):
                layers.keys[0, v], layers.log_sums[0, v] = layers.keys[1, v], layers.log_sums[1, v]
                layers.earlier[0, v], layers.last[0, v] = layers.earlier[1, v], layers.last[1, v]
    for v in range(count):
        enough = layers.log_sums[0, v] + math.log(uniform(cursor))
        rank = _scan(table, v, layers.earlier[0, v], layers.last[0, v], enough)[1]
        graph[v], scores[v] = table.sets[v, rank], table.scores[v, rank]


@inlined
def _peel(graph: Ints, keys: Ints) -> None:
    placed, key = 0, 1
    while placed != (1 << len(graph)) - 1:
        roots = 0
        for v in range(len(graph)):
            if not (placed >> v & 1 or graph[v] & ~placed):
                keys[v], roots = key, roots | 1 << v
        placed, key = placed | roots, key + 2


@inlined
def _propose(layers: Layers, cursor: Any) -> float:
    """Set the proposed keys. Returns the ratio of the chances of the way back and the way there."""
    keys, depth = layers.keys[1], 0
    for v in range(len(keys)):
        keys[v] = layers.keys[0, v]
        depth = max(depth, (keys[v] + 1) // 2)
    kind = uniform(cursor)
    if kind < 0.7:
        _move_one(keys, depth, cursor)
        return 1.0
    key, odds = 2 * int(uniform(cursor) * depth) + 1, 1.0
    for v in range(len(keys)):
        if kind < 0.85 and keys[v] == key:  # Split a layer, by a coin for each member.
            keys[v], odds = key + (uniform(cursor) < 0.5), 2 * odds
        elif kind >= 0.85 and key <= keys[v] <= key + 2:  # Join it to the next.
            keys[v], odds = key, odds / 2
    return float(odds * depth / (depth + 1 if kind < 0.85 else max(depth - 1, 1)))


@inlined
def _move_one(keys: Ints, depth: int, cursor: Any) -> None:
    """Take out a variable, and put it in a nearby layer or gap of what is left."""
    moved, sharing = int(uniform(cursor) * len(keys)), 0
    key = keys[moved]
    for v in range(len(keys)):
        sharing += keys[v] == key
    reach = 2 if uniform(cursor) < 0.8 else 12
    offset = (1 + int(uniform(cursor) * reach)) * (1 if uniform(cursor) < 0.5 else -1)
    is_alone = sharing == 1
    place = key - is_alone + offset
    if 0 <= place <= 2 * (depth - is_alone):
        for v in range(len(keys)):
            keys[v] -= 2 * (is_alone and keys[v] > key)
        keys[moved] = place


@inlined
def _arrange(layers: Layers) -> None:
    """Number the proposed layers afresh, and find what comes before each variable."""
    keys, members = layers.keys[1], layers.members
    for v in range(len(keys)):
        members[keys[v]] |= 1 << v
    earlier, last, number = 0, 0, 1
    for key in range(len(members)):
        layer = members[key]
        if layer:
            for v in range(len(keys)):
                if layer >> v & 1:
                    keys[v], layers.earlier[1, v], layers.last[1, v] = number, earlier, last
            earlier, last, number, members[key] = earlier | layer, layer, number + 2, 0


@inlined
def _scan(table: ParentSets, v: int, earlier: int, last: int, enough: float) -> tuple[float, int]:
    """Add up the fitting sets, until the log of the sum is `enough`. Also gives the last added."""
    sets, scores = table.sets[v], table.scores[v]
    best, total, wanted, added = -math.inf, 0.0, math.inf, 0
    for rank in range(len(sets)):
        if sets[rank] & ~earlier == 0 and (sets[rank] & last != 0 or last == 0):
            if scores[rank] <= best - _UNSEEN or total >= wanted:
                break
            if total == 0:
                best, wanted = scores[rank], math.exp(enough - scores[rank])
            total, added = total + math.exp(scores[rank] - best), rank
            if last == 0:
                break
    return best + math.log(total), added
