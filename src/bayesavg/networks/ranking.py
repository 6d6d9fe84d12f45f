"""The best graphs of all, by Lawler's (1972) splitting of the rest around each one found."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.networks.problem import Space
from bayesavg.networks.subset_sums import IMPOSSIBLE, complete, gather_subsets, place_without

Family = tuple[int, int]
"""A variable, and its set of parents."""


def lacking(by_set: Floats, variable: int) -> Floats:
    """The entries for the sets that do not hold a variable."""
    return by_set.reshape(-1, 2, 1 << variable)[:, 0].ravel()


class Families(NamedTuple):
    """Every variable's local scores, held as the function of sets that gives them."""

    by_set: Floats
    space: Space

    def scores(self, child: int) -> Floats:
        pairs = self.by_set.reshape(-1, 2, 1 << child)
        scores = (pairs[:, 1] - pairs[:, 0]).ravel()
        sets = np.arange(len(scores), dtype=np.int32)
        required, allowed = (place_without(int(each[child]), child) for each in self.space[:2])
        breaks_rule = (sets & (required | ~allowed)) != required
        scores[breaks_rule | (np.bitwise_count(sets) > self.space.cap)] = IMPOSSIBLE
        return np.asarray(scores)

    def total(self, families: list[Family]) -> float:
        return sum(self.by_set[given | 1 << j] - self.by_set[given] for j, given in families)


class _Part(NamedTuple):
    """The graphs that have the first `fixed` families of the best one, and none of `banned`."""

    loss: float
    best: list[Family]
    """Parents come before their children."""
    fixed: int
    banned: list[Family]


def best_graphs(families: Families, best: Floats, count: int, report: Report) -> Ints:
    """`best` is each variable's best score within each set."""
    found: list[list[int]] = []
    parts = [_Part(0.0, _extend(best, []), 0, [])]
    while parts:
        part = heapq.heappop(parts)
        found.append([parents for _, parents in sorted(part.best)])
        if len(found) == count:
            break
        for smaller in _split(families, best.copy(), part):
            heapq.heappush(parts, smaller)
        report(1)
    return np.array(found)


def _split(families: Families, best: Floats, part: _Part) -> Iterator[_Part]:
    """The rest of a part, by the first family in which a graph differs from its best."""
    for child in {child for child, _ in part.banned}:
        _ban(families, best, child, part.banned)
    for fixed in range(part.fixed, len(best)):
        free = {child for child, _ in part.best[fixed:]}
        banned = [each for each in (*part.banned, part.best[fixed]) if each[0] in free]
        _ban(families, best, part.best[fixed][0], banned)
        if graph := _extend(best, part.best[:fixed]):
            yield _Part(-families.total(graph), graph, fixed, banned)


def _ban(families: Families, best: Floats, child: int, banned: list[Family]) -> None:
    best[child] = families.scores(child)
    best[child, [place_without(parents, child) for j, parents in banned if j == child]] = IMPOSSIBLE
    gather_subsets(best[child], np.zeros(0))


def _extend(best: Floats, start: list[Family]) -> list[Family]:
    """The best graph that begins with these families. Empty if there is none."""
    count, graph = len(best), list(start)
    placed, completions = sum(1 << child for child, _ in start), np.empty(2**count)
    complete(best, placed, completions)
    if completions[placed] < IMPOSSIBLE / 2:
        return []
    while len(graph) < count:
        _, child = max(
            (best[j, place_without(placed, j)] + completions[placed | 1 << j], j)
            for j in range(count)
            if not placed >> j & 1
        )
        parents, top = placed, best[child, place_without(placed, child)]
        for other, _ in graph:
            if best[child, place_without(parents ^ 1 << other, child)] == top:
                parents ^= 1 << other
        graph.append((child, parents))
        placed |= 1 << child
    return graph
