"""One chain: its ladder of temperatures, how that is tuned, and what it records."""

import math
from copy import deepcopy
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.networks.chain import (
    DRAWS_PER_SWEEP,
    STEPS_PER_VARIABLE,
    Ladder,
    Shared,
    Target,
    advance,
)
from bayesavg.networks.moves import Guide, guide_from
from bayesavg.networks.partitions import layers_for, walk
from bayesavg.networks.scores import Scratch, local_scores, scratch_for

RUNGS = 16
CALLS_PER_BLOCK = 32
BLOCKS, WARM_UP_BLOCKS = 12, 4
QUENCH_CALLS = 256
_SWAP_RATE = 0.3
_SETS_PER_SWEEP = 4000
CURSOR = np.dtype([("random", np.uint64), ("sweeps", np.int64)])


def steps_per_sweep(variables: int) -> int:
    return (RUNGS - 1 + DRAWS_PER_SWEEP) * STEPS_PER_VARIABLE * variables


@dataclass
class Chain:
    ladder: Ladder
    guide: Guide
    heats: Floats
    """Minus the log of each rung's power."""
    attention: Floats
    """Each variable's share of the steps, from the next tuning on."""
    blocks: list[Floats] = field(default_factory=list)
    """The edges' frequencies in each stretch of the run. The first are warm-up."""
    trace: list[float] = field(default_factory=list)


def start(target: Target, seed: int) -> Chain:
    """Every rung holds the required edges alone."""
    graph = target.space.required
    count = len(graph)
    graphs = np.tile(graph, (RUNGS, 1))
    scores = np.tile(local_scores(target.score, np.arange(count), graph), (RUNGS, 1))
    powers, penalties, swaps = np.zeros((3, RUNGS))
    seen, cursor = np.zeros((2, count, count)), np.array([(seed, 0)], CURSOR)
    trial = (graph.copy(), np.zeros(count))
    ladder = Ladder(graphs, scores, powers, penalties, swaps, seen, *trial, cursor)
    heats = np.linspace(0, min(_hottest(target), RUNGS / math.sqrt(count)), RUNGS)
    attention = np.ones(count)
    return Chain(ladder, guide_from(seen[0], attention), heats, attention)


def extend(shared: Shared, task: tuple[Chain, int, int], report: Report) -> Chain:
    """The task is a chain, the sweeps in each call of the kernel, and the blocks to reach."""
    (chain, sweeps, blocks), target = deepcopy(task), shared.target
    scratch = scratch_for(target.score)
    if not chain.blocks:
        _warm_up(target, scratch, chain, sweeps, report)
    while len(chain.blocks) < blocks:
        _run(target, scratch, chain, sweeps, np.zeros(CALLS_PER_BLOCK), report)
        chain.blocks.append(chain.ladder.seen[0] / (CALLS_PER_BLOCK * sweeps))
        if len(chain.blocks) in (BLOCKS // 2 + 1, BLOCKS):
            _tune(target, chain, CALLS_PER_BLOCK * sweeps)
    return chain


def halved(chain: Chain, attention: Floats) -> Chain:
    """With its blocks joined in pairs, to make room for a run twice as long."""
    blocks = [(a + b) / 2 for a, b in zip(chain.blocks[::2], chain.blocks[1::2], strict=True)]
    return replace(chain, attention=attention, blocks=blocks, trace=chain.trace[1::2])


def quench(shared: Shared, sweeps: int, count: int, chain: Chain, report: Report) -> Ints:
    """Cool the ladder past the posterior, and return the best `count` graphs met on the way."""
    chain, target = deepcopy(chain), shared.target
    scratch = scratch_for(target.score)
    met: dict[tuple[int, ...], float] = {}
    for heat in np.linspace(0, -2.5, QUENCH_CALLS):
        _run(target, scratch, chain, sweeps, np.array([heat]), report)
        graphs = map(tuple, chain.ladder.graphs.tolist())
        met.update(zip(graphs, chain.ladder.scores.sum(axis=1), strict=True))
    return np.array(sorted(met, key=lambda graph: -met[graph])[:count])


def _warm_up(target: Target, scratch: Scratch, chain: Chain, sweeps: int, report: Report) -> None:
    """Cool from the prior, so that each chain finds its own way in. Then space the rungs."""
    calls = WARM_UP_BLOCKS * CALLS_PER_BLOCK
    cooling = np.linspace(_hottest(target), -_hottest(target), calls).clip(0)
    for heats in np.split(cooling, 16):
        _run(target, scratch, chain, sweeps, heats, report)
        if heats[0] == 0:
            _tune(target, chain, len(heats) * sweeps)
    chain.blocks = [np.zeros_like(chain.ladder.seen[0])] * WARM_UP_BLOCKS


def _run(
    target: Target, scratch: Scratch, chain: Chain, sweeps: int, extra_heats: Floats, report: Report
) -> None:
    ladder, count = chain.ladder, len(target.space.allowed)
    ladder.seen[:], ladder.swaps[:] = 0, 0
    for heat in extra_heats:
        ladder.powers[:] = np.exp(-np.minimum(chain.heats + heat, _hottest(target)))
        # The uniform prior favours dense graphs, which are slow to score and far from the data's.
        ladder.penalties[:] = np.maximum(1 - ladder.powers, 0) * math.log(count / 2)
        if target.table.sets.size and heat == 0:
            _advance_with_partitions(target, scratch, chain, sweeps)
        else:
            advance(target, scratch, chain.guide, ladder, sweeps)
        chain.trace.append(ladder.scores[0].sum())
        report(sweeps)


def _advance_with_partitions(target: Target, scratch: Scratch, chain: Chain, sweeps: int) -> None:
    """The first rung walks over partitions between sweeps: less often if its table is long."""
    ladder, (count, length) = chain.ladder, target.table.sets.shape
    layers, every = layers_for(count), math.ceil(length / _SETS_PER_SWEEP)
    for _ in range(sweeps):
        if ladder.cursor["sweeps"][0] % every == 0:
            walk(target.table, layers, ladder.graphs[0], ladder.scores[0], ladder.cursor)
        advance(target, scratch, chain.guide, ladder, 1)


def _hottest(target: Target) -> float:
    """At this heat, the data count for about one row."""
    return math.log(max(target.score.rows, 10))


def _tune(target: Target, chain: Chain, sweeps: int) -> None:
    """Space the rungs so that all pairs trade equally often, and learn which edges to offer."""
    rates = (chain.ladder.swaps[:-1] / (sweeps / 2)).clip(0.02, 0.95)
    *gaps, wanted = (NormalDist().inv_cdf(1 - rate / 2) for rate in (*rates, _SWAP_RATE))
    heats, distances = chain.heats, np.cumsum([0, *gaps])
    beyond = (_hottest(target) - heats[-1]) * distances[-1] / heats[-1]
    places = np.linspace(0, min(wanted * (RUNGS - 1), distances[-1] + beyond), RUNGS)
    spaced = np.interp(places, [*distances, distances[-1] + beyond], [*heats, _hottest(target)])
    chain.heats = (heats + spaced) / 2
    edges = chain.ladder.seen.mean(axis=0) / sweeps
    chain.guide = guide_from(edges + edges.T, chain.attention)
