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
from bayesavg.networks import exact, families, partitions, tempering
from bayesavg.networks.chain import Shared
from bayesavg.networks.problem import Posterior, Run, Space
from bayesavg.networks.scores import Score, graph_scores
from bayesavg.networks.sets import as_edges
from bayesavg.networks.tempering import BLOCKS, CALLS_PER_BLOCK, WARM_UP_BLOCKS, Chain

_DEFAULT_STEPS = 10**9
_LEAST_SWEEPS = 8
_LONG_ROUND, _LONG_RUN = 1e8, 2e8
_LOOSEST_PRECISION = 0.02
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
    attention: Floats
    """The share of the steps that each variable should get: more if its edges mix slowly."""


def sample(
    score: Score, space: Space, graphs: int, settings: Settings, runner: Runner
) -> Posterior:
    table, count = families.NO_PARENT_SETS, len(space.allowed)
    unit = settings.chains * BLOCKS * CALLS_PER_BLOCK * tempering.steps_per_sweep(count)
    lengths = _lengths(settings, unit)
    if settings.method == "partition":
        table = partitions.table_for(score, space, runner)
    shared = Shared(score, space, families.shortlist(score, space, runner), table)
    seeds = np.random.SeedSequence(settings.seed).generate_state(settings.chains, np.uint64)
    mark = runner.bookmark("chains")
    first, chains = mark.state or (0, [tempering.start(shared.target, int(s)) for s in seeds])
    for number, sweeps in list(enumerate(lengths))[first:]:
        label = f"Sampling graphs, round {number + 1} of at most {len(lengths)}"
        # A long round goes a block at a time, so that a fault loses little.
        stride = 1 if sweeps * unit > _LONG_ROUND else BLOCKS
        while (done := len(chains[0].blocks)) < BLOCKS:
            until = min(max(done + stride, WARM_UP_BLOCKS), BLOCKS)
            part = f", block {until} of {BLOCKS}" if stride == 1 else ""
            chains = _extended(shared, chains, sweeps, until, runner, label + part)
            mark.keep((number, chains))
        estimate, steps = _estimate(chains, space, sweeps * CALLS_PER_BLOCK), sweeps * unit
        doubts = _doubts(estimate, settings.precision or _default_precision(count, steps), steps)
        if not doubts or _is_last(estimate, settings, sweeps / lengths[-1]):
            break
        chains = [tempering.halved(chain, estimate.attention) for chain in chains]
    trace = np.array([chain.trace[WARM_UP_BLOCKS * CALLS_PER_BLOCK :] for chain in chains])
    run = Run(settings.method, steps, estimate.r_hat, not doubts, trace)
    best = _best_graphs(shared, chains, graphs, math.ceil(sweeps / 24), runner)
    edge_errors, adjacency_errors = estimate.errors
    return Posterior(estimate.edges, edge_errors, adjacency_errors, best, run=run, notices=doubts)


def _extended(
    shared: Shared, chains: list[Chain], sweeps: int, blocks: int, runner: Runner, label: str
) -> list[Chain]:
    total = len(chains) * (blocks - len(chains[0].blocks)) * CALLS_PER_BLOCK * sweeps
    work, tasks = partial(tempering.extend, shared), [(each, sweeps, blocks) for each in chains]
    return list(runner.unrecorded().distribute(work, tasks, label, total))


def _lengths(settings: Settings, unit: int) -> list[int]:
    """The sweeps in a call of the kernel, round by round. Each sweep makes for `unit` steps."""
    budget = settings.max_steps or _DEFAULT_STEPS * max(1, settings.chains // 4)
    if budget < unit:
        raise InputError(
            f"max_steps must be at least {unit:,} for these variables and {settings.chains} "
            f"chains; got {budget:,}."
        )
    doublings = max(0, math.floor(math.log2(budget / unit / _LEAST_SWEEPS)))
    return [budget // unit // 2**doublings * 2**k for k in range(doublings + 1)]


def _default_precision(variables: int, steps: int) -> float:
    if variables <= exact.MOST_VARIABLES:
        return 0.005
    return 0.01 if steps < _LONG_RUN else _LOOSEST_PRECISION


def _is_last(estimate: _Estimate, settings: Settings, spent: float) -> bool:
    """The default budget is given up if even errors that fell as 1 / steps would stay large."""
    is_hopeless = estimate.errors.max() * spent > max(settings.precision or 0, _LOOSEST_PRECISION)
    return spent == 1 or (settings.max_steps is None and bool(is_hopeless))


def _estimate(chains: list[Chain], space: Space, draws_per_block: int) -> _Estimate:
    edges = np.concatenate([chain.blocks[WARM_UP_BLOCKS:] for chain in chains])
    blocks = np.stack([edges, edges + edges.transpose(0, 2, 1)], axis=1)
    means, flat = blocks.mean(axis=0), blocks.reshape(len(blocks), -1)
    # Long batches allow for slow mixing, and short ones are the steadier: take the largest error.
    counts = (len(blocks), 2 * len(chains), len(chains))
    batched = (blocks.reshape(count, -1, *means.shape).mean(axis=1) for count in counts)
    errors = np.max([_standard_error(each) for each in batched], axis=0)
    variances = (errors[0] ** 2 + errors[0].T ** 2).sum(axis=0) + 1e-12
    attention = 0.3 + 0.7 * variances / variances.mean()
    # Graphs that were never reached may hold about three in the fewest effective draws.
    sizes = np.maximum(means * (1 - means), 0.05) / np.maximum(errors, 1e-12) ** 2
    errors = np.hypot(errors, 3 / min(sizes.min(), len(blocks) * draws_per_block)).clip(0, 0.5)
    required = as_edges(space.required)
    free = as_edges(space.allowed) & ~(required | required.T) & (space.cap > 0)
    r_hat = batches.split_r_hat(flat, np.ones(len(flat)), len(chains)).max()
    shown = np.asarray(errors * [free, free | free.T], dtype=float)
    return _Estimate(means[0].clip(0, 1), shown, float(r_hat), attention)


def _standard_error(means: Floats) -> Floats:
    return batches.standard_error(batches.deviations(means, np.ones(len(means))))


def _doubts(estimate: _Estimate, precision: float, steps: int) -> tuple[Notice, ...]:
    remedy = (
        f"Use the exact search, on at most {exact.MOST_VARIABLES} columns; forbid edges that you "
        f"can rule out; or set max_steps to {10 * steps:,} or more, and wait longer."
    )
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
    shared: Shared, chains: list[Chain], count: int, sweeps: int, runner: Runner
) -> Ints:
    total = len(chains) * tempering.QUENCH_CALLS * sweeps
    work = partial(tempering.quench, shared, sweeps, count)
    met = runner.distribute(work, chains, "Ranking", total)
    graphs = np.unique(np.concatenate(list(met)), axis=0)
    return graphs[np.argsort(-graph_scores(shared.target.score, graphs), kind="stable")[:count]]
