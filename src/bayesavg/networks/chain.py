"""The sampler's kernel: Metropolis steps on a ladder of tempered graphs, which trade rungs.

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
from bayesavg.networks.moves import Guide, propose
from bayesavg.networks.partitions import ParentSets
from bayesavg.networks.problem import Space
from bayesavg.networks.scores import MIXER, Score, Scratch, bdeu_set, bge_local
from bayesavg.networks.sets import lowest, size

STEPS_PER_VARIABLE = 4
DRAWS_PER_SWEEP = 8
"""A sweep visits the first rung this often, and each other rung once."""


class Ladder(NamedTuple):
    graphs: Ints
    """As (rung, child), like `scores`."""
    scores: Floats
    powers: Floats
    penalties: Floats
    swaps: Floats
    """The sum of the chances of each rung trading with the next."""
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
    table: ParentSets
    """Empty unless partition moves are wanted."""


def target_for(score: Score, space: Space, table: ParentSets) -> Target:
    slots = 0 if score.gaussian else 2 ** min(len(space.allowed) + 3, 23)
    return Target(score, space, np.full((slots, 2), [-1, 0]), table)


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
    changed, odds = propose(trial, guide, cursor)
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
    graphs, scores, other = ladder.graphs, ladder.scores, rung + 1
    score, edges = 0.0, 0
    for child in range(graphs.shape[1]):
        score += scores[other, child] - scores[rung, child]
        edges += size(graphs[other, child]) - size(graphs[rung, child])
    gain = (ladder.powers[rung] - ladder.powers[other]) * score
    gain -= (ladder.penalties[rung] - ladder.penalties[other]) * edges
    chance = math.exp(min(gain, 0.0))
    ladder.swaps[rung] += chance
    if uniform(ladder.cursor[0]) < chance:
        for child in range(graphs.shape[1]):
            graphs[rung, child], graphs[other, child] = graphs[other, child], graphs[rung, child]
            scores[rung, child], scores[other, child] = scores[other, child], scores[rung, child]
