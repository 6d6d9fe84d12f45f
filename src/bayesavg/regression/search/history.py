"""A small record of a sampler's run, from which its convergence can be drawn."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.regression.posterior import History
from bayesavg.regression.search.tallies import Batch

_BLOCKS = 6
_DRAWS_PER_BATCH = 32


def of_chains(chains: Sequence[Sequence[Batch]], steps_per_batch: int, error: Floats) -> History:
    """`steps_per_batch` counts all chains together."""
    blocks = _least_precise(error)
    sums = np.array([[batch.sums(True)[blocks] for batch in chain] for chain in chains])
    masses = np.array([[batch.mass for batch in chain] for chain in chains])
    running = sums.cumsum(axis=1) / np.maximum(masses.cumsum(axis=1), 1e-300)[..., None]
    steps = np.arange(1, masses.shape[1] + 1) * (steps_per_batch // len(chains))
    log_weight, size = np.stack([np.hstack([*map(_path, chain)]) for chain in chains], axis=1)
    return History(blocks, steps, running, log_weight, size.astype(np.int64))


def of_stages(inclusion_by_steps: Mapping[int, Floats], error: Floats) -> History:
    blocks = _least_precise(error)
    estimates = np.array([[each[blocks] for each in inclusion_by_steps.values()]])
    steps, no_path = np.array([*inclusion_by_steps]), np.zeros((1, 0))
    return History(blocks, steps, estimates, no_path, no_path.astype(np.int64))


def _least_precise(error: Floats) -> Ints:
    return np.argsort(-error, kind="stable")[:_BLOCKS]


def _path(batch: Batch) -> Floats:
    """Log weights and sizes at even steps of mass. A tempered chain's own steps are biased."""
    draws, shares = batch.draws, (np.arange(_DRAWS_PER_BATCH) + 0.5) / _DRAWS_PER_BATCH
    if not len(draws.mass):
        return np.array([np.nan * shares, 0 * shares])
    rows = np.searchsorted(draws.mass.cumsum(), shares * draws.mass.sum())
    return np.array([draws.log_weight[rows], (draws.models[rows] >= 0).sum(axis=1)])
