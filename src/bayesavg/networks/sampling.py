"""Edge probabilities from several chains, run until they agree and their errors are small."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesavg.core import batches
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.tasks import Runner
from bayesavg.networks import tempering
from bayesavg.networks.chain import Target, target_for
from bayesavg.networks.partitions import NO_PARENT_SETS, parent_sets
from bayesavg.networks.problem import Posterior, Run, Space
from bayesavg.networks.scores import Score, graph_scores
from bayesavg.networks.sets import as_edges
from bayesavg.networks.tempering import CALLS_PER_BLOCK, WARM_UP_BLOCKS, Chain

_BLOCKS = 12
_DEFAULT_STEPS = 10**9
_LEAST_SWEEPS_PER_VARIABLE = 150
_FEW_VARIABLES = 22
_MOST_R_HAT = 1.05


@dataclass(frozen=True)
class Settings:
    method: str
    precision: float | None
    chains: int
    max_steps: int | None
    seed: int


class _Estimate(NamedTuple):
    edges: Floats
    errors: Floats
    """Of the edges, and of the pairs being joined either way."""
    r_hat: float


def sample(
    score: Score, space: Space, graphs: int, settings: Settings, runner: Runner
) -> Posterior:
    table = parent_sets(score, space, runner) if settings.method == "partition" else NO_PARENT_SETS
    target, count = target_for(score, space, table), len(space.allowed)
    seeds = np.random.SeedSequence(settings.seed).generate_state(settings.chains, np.uint64)
    chains = [tempering.start(target, int(seed)) for seed in seeds]
    steps_per_sweep = len(chains) * _BLOCKS * CALLS_PER_BLOCK * tempering.steps_per_sweep(count)
    budget = settings.max_steps or _DEFAULT_STEPS * max(1, len(chains) // 4)
    if budget < steps_per_sweep:
        raise InputError(
            f"max_steps must be at least {steps_per_sweep:,} for {count} variables and "
            f"{len(chains)} chains; got {budget:,}."
        )
    lengths = _lengths(budget / steps_per_sweep, count)
    precision = settings.precision or (0.005 if count <= _FEW_VARIABLES else 0.01)
    for sweeps in lengths:
        if sweeps > lengths[0]:
            for chain in chains:
                tempering.halve(chain)
        total = len(chains) * (_BLOCKS - len(chains[0].blocks)) * CALLS_PER_BLOCK * sweeps
        label = f"Sampling graphs, round {lengths.index(sweeps) + 1} of at most {len(lengths)}"
        work = partial(tempering.extend, target, sweeps, _BLOCKS)
        chains = list(runner.map(work, chains, label, total))
        estimate = _estimate(chains, space, sweeps * CALLS_PER_BLOCK)
        if not (doubts := _doubts(estimate, precision, sweeps * steps_per_sweep)):
            break
    trace = np.array([chain.trace[WARM_UP_BLOCKS * CALLS_PER_BLOCK :] for chain in chains])
    run = Run(settings.method, sweeps * steps_per_sweep, estimate.r_hat, not doubts, trace)
    best = _best_graphs(target, chains, graphs, math.ceil(sweeps / 24), runner)
    edge_errors, adjacency_errors = estimate.errors
    return Posterior(estimate.edges, edge_errors, adjacency_errors, best, run=run, notices=doubts)


def _lengths(most: float, variables: int) -> list[int]:
    """The sweeps in a call of the kernel, round by round. They double, up to nearly `most`."""
    least = max(8, _LEAST_SWEEPS_PER_VARIABLE * variables / (_BLOCKS * CALLS_PER_BLOCK))
    doublings = max(0, math.floor(math.log2(most / least)))
    return [int(most / 2**doublings) * 2**k for k in range(doublings + 1)]


def _estimate(chains: list[Chain], space: Space, draws_per_block: int) -> _Estimate:
    edges = np.concatenate([chain.blocks[WARM_UP_BLOCKS:] for chain in chains])
    blocks = np.stack([edges, edges + edges.transpose(0, 2, 1)], axis=1)
    means, flat = blocks.mean(axis=0), blocks.reshape(len(blocks), -1)
    # Long batches allow for slow mixing, and short ones are the steadier: take the largest error.
    counts = (len(blocks), 2 * len(chains), len(chains))
    batched = (blocks.reshape(count, -1, *means.shape).mean(axis=1) for count in counts)
    errors = np.max([_standard_error(each) for each in batched], axis=0)
    # Graphs that were never reached may hold about three in the fewest effective draws.
    sizes = np.maximum(means * (1 - means), 0.05) / np.maximum(errors, 1e-12) ** 2
    errors = np.hypot(errors, 3 / min(sizes.min(), len(blocks) * draws_per_block)).clip(0, 0.5)
    required = as_edges(space.required)
    free = as_edges(space.allowed) & ~(required | required.T) & (space.cap > 0)
    r_hat = batches.split_r_hat(flat, np.ones(len(flat)), len(chains)).max()
    return _Estimate(means[0].clip(0, 1), errors * [free, free | free.T], float(r_hat))


def _standard_error(means: Floats) -> Floats:
    return batches.standard_error(batches.deviations(means, np.ones(len(means))))


def _doubts(estimate: _Estimate, precision: float, steps: int) -> tuple[Notice, ...]:
    remedy = "Raise max_steps, or narrow the search with max_parents or forbidden edges."
    if estimate.r_hat > _MOST_R_HAT:
        text = (
            f"The sampler did not converge: after {steps:,} steps its chains disagree (R-hat "
            f"{estimate.r_hat:.2f}), so edge probabilities may be wrong by more than their errors."
        )
        return (Notice(f"{text} {remedy}", "disagreement", doubtful=True),)
    if (error := estimate.errors.max()) > precision:
        text = (
            f"The sampler stopped after {steps:,} steps with a largest standard error of "
            f"{error:.2g}, above the precision of {precision:g}."
        )
        return (Notice(f"{text} {remedy}", "budget", doubtful=True),)
    return ()


def _best_graphs(
    target: Target, chains: list[Chain], count: int, sweeps: int, runner: Runner
) -> Ints:
    total = len(chains) * tempering.QUENCH_CALLS * sweeps
    met = runner.map(partial(tempering.quench, target, sweeps, count), chains, "Ranking", total)
    graphs = np.unique(np.concatenate(list(met)), axis=0)
    return graphs[np.argsort(-graph_scores(target.score, graphs), kind="stable")[:count]]
