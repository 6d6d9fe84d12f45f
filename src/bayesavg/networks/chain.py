"""The sampler's kernel: Metropolis steps on a ladder of tempered graphs, which trade parts.

A rung draws graphs in proportion to exp(power * log score - penalty * edges). The first has power
1 and no penalty, which is the posterior under the uniform prior. Scores are computed as they are
needed, so no parent set is pruned.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.streams import uniform
from bayesavg.networks.families import ParentSets
from bayesavg.networks.moves import Guide, leap, propose
from bayesavg.networks.problem import Space
from bayesavg.networks.scores import MIXER, Score, Scratch, bdeu_set, bge_local
from bayesavg.networks.sets import lowest, size

STEPS_PER_VARIABLE = 4
DRAWS_PER_SWEEP = 8
"""A sweep visits the first rung this often, and each other rung once."""
_LEAPS = 0.02


class Ladder(NamedTuple):
    graphs: Ints
    """As (rung, child), like `scores`."""
    scores: Floats
    powers: Floats
    penalties: Floats
    swaps: Floats
    """The sum over sweeps of each rung's lowest chance of a trade with the next."""
    seen: Floats
    """Counts of (parent, child), on the first rung and then on each rung in turn."""
    trial: Ints
    trial_scores: Floats
    cursor: Any


class Target(NamedTuple):
    score: Score
    space: Space
    cache: Ints
    """BDeu's values by set, shared by the chains, as (slot, [set xor value, value])."""
    shortlist: Ints
    table: ParentSets
    """Empty unless partition moves are wanted."""


class Shared:
    """A target that travels without its cache, so that each process fills its own."""

    def __init__(self, score: Score, space: Space, shortlist: Ints, table: ParentSets) -> None:
        slots = 0 if score.gaussian else 2 ** min(len(space.allowed) + 3, 23)
        self.target = Target(score, space, np.full((slots, 2), [-1, 0]), shortlist, table)

    def __reduce__(self) -> tuple[Any, ...]:
        score, space, _, shortlist, table = self.target
        return Shared, (score, space, shortlist, table)


@kernel
def advance(target: Target, scratch: Scratch, guide: Guide, ladder: Ladder, sweeps: int) -> None:
    rungs, count = ladder.graphs.shape
    for _ in range(sweeps):
        ladder.cursor[0].sweeps += 1
        turn = ladder.cursor[0].sweeps
        for visit in range(1 - DRAWS_PER_SWEEP, rungs):
            rung = max(visit, 0)
            for child in range(count):
                ladder.trial[child] = ladder.graphs[rung, child]
            for _ in range(STEPS_PER_VARIABLE * count):
                _step(target, scratch, guide, ladder, rung)
            if rung == 0:
                _count_edges(ladder, 0)
            if visit == turn % rungs:
                _count_edges(ladder, 1)
        # Even pairs and then odd ones, so that graphs drift along the ladder and do not diffuse.
        for rung in range(turn % 2, rungs - 1, 2):
            _swap(ladder, rung)


@inlined
def _count_edges(ladder: Ladder, tally: int) -> None:
    for child in range(len(ladder.trial)):
        parents = ladder.trial[child]
        while parents:
            ladder.seen[tally, lowest(parents), child] += 1 if tally else 1 / DRAWS_PER_SWEEP
            parents &= parents - 1


@inlined
def _step(target: Target, scratch: Scratch, guide: Guide, ladder: Ladder, rung: int) -> None:
    trial, space, cursor = ladder.trial, target.space, ladder.cursor[0]
    if rung == 0 and not target.score.gaussian and uniform(cursor) < _LEAPS:
        changed, odds = leap(trial, target.shortlist, cursor)
    else:
        changed, odds = propose(trial, guide, target.shortlist, cursor)
    gain, left = 0.0, changed
    while left and odds > 0:
        node = lowest(left)
        left &= left - 1
        parents, required = trial[node], space.required[node]
        if parents & (required | ~space.allowed[node]) != required or size(parents) > space.cap:
            odds = 0.0
        else:
            ladder.trial_scores[node] = _local(target, scratch, node, parents)
            gain += ladder.powers[rung] * (ladder.trial_scores[node] - ladder.scores[rung, node])
            gain -= ladder.penalties[rung] * (size(parents) - size(ladder.graphs[rung, node]))
    accepted = changed != 0 and gain > -50 and uniform(cursor) < odds * math.exp(gain)
    left = changed
    while left and accepted:
        node = lowest(left)
        left &= left - 1
        accepted = not _descends(trial, trial[node] & ~ladder.graphs[rung, node], node)
    while changed:
        node = lowest(changed)
        changed &= changed - 1
        if accepted:
            ladder.graphs[rung, node] = trial[node]
            ladder.scores[rung, node] = ladder.trial_scores[node]
        trial[node] = ladder.graphs[rung, node]


@inlined
def _descends(graph: Ints, members: int, ancestor: int) -> bool:
    """Whether any of the members descends from `ancestor`."""
    done = 0
    while members != done and not members >> ancestor & 1:
        node = lowest(members & ~done)
        members, done = members | graph[node], done | 1 << node
    return members != done


@inlined
def _local(target: Target, scratch: Scratch, node: int, parents: int) -> float:
    if target.score.gaussian:
        return bge_local(target.score, scratch, node, parents)
    return _cached(target, scratch, parents | 1 << node) - _cached(target, scratch, parents)


@inlined
def _cached(target: Target, scratch: Scratch, members: int) -> float:
    """The xor exposes a slot that two threads wrote at once, so no lock is needed."""
    cache = target.cache
    slot = np.uint64(members) * MIXER >> np.uint64(64 - lowest(len(cache)))
    check, bits = cache[slot, 0], cache[slot, 1]
    if check ^ bits != members:
        bits = np.float64(bdeu_set(target.score, scratch, members)).view(np.int64)
        cache[slot, 0], cache[slot, 1] = members ^ bits, bits
    return float(np.int64(bits).view(np.float64))


@inlined
def _swap(ladder: Ladder, rung: int) -> None:
    """Trade parents with the next rung, for each strong component of the two graphs' union.

    A cycle would lie within one component, where each graph keeps the edges of one of the two, and
    the union does not change. So each is a move of its own, far likelier to pass than the whole.
    """
    graphs, ancestors, count = ladder.graphs, ladder.trial, len(ladder.trial)
    for v in range(count):
        ancestors[v] = graphs[rung, v] | graphs[rung + 1, v] | 1 << v
    for middle in range(count):
        beyond = ancestors[middle]
        for v in range(count):
            ancestors[v] |= beyond & -(ancestors[v] >> middle & 1)
    left, least = (1 << count) - 1, 1.0
    while left:
        shared, component = ancestors[lowest(left)], 0
        for v in range(count):
            component |= (ancestors[v] == shared) << v
        left, least = left ^ component, min(least, _trade(ladder, rung, component))
    ladder.swaps[rung] += least


@inlined
def _trade(ladder: Ladder, rung: int, members: int) -> float:
    """Offer to trade these variables' parents with the next rung, and return the chance."""
    graphs, scores, other = ladder.graphs, ladder.scores, rung + 1
    score, edges, left = 0.0, 0, members
    while left:
        v, left = lowest(left), left & (left - 1)
        score += scores[other, v] - scores[rung, v]
        edges += size(graphs[other, v]) - size(graphs[rung, v])
    gain = (ladder.powers[rung] - ladder.powers[other]) * score
    gain -= (ladder.penalties[rung] - ladder.penalties[other]) * edges
    chance = math.exp(min(gain, 0.0))
    left = members if uniform(ladder.cursor[0]) < chance else 0
    while left:
        v, left = lowest(left), left & (left - 1)
        graphs[rung, v], graphs[other, v] = graphs[other, v], graphs[rung, v]
        scores[rung, v], scores[other, v] = scores[other, v], scores[rung, v]
    return chance
