"""Compares observed data with replicates of them that a model drew."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.tasks import Runner
from bayesavg.predictive import psis
from bayesavg.predictive.blocks import Draws, by_observation, read_block

Statistic = Callable[[Floats], Floats]
"""Maps data sets by (draw, observation) to a number for each."""

_CELLS_PER_CHUNK = 2**20


def _standard_moment(data: Floats, power: int) -> Floats:
    deviations = data - data.mean(axis=1, keepdims=True)
    squares = deviations * deviations
    spread = squares.mean(axis=1) ** (power / 2)
    moment = np.vecdot(squares, squares if power == 4 else deviations) / data.shape[1]
    return np.asarray(moment / np.where(np.ptp(data, axis=1) > 0, spread, np.inf))


def _dispersion(data: Floats) -> Floats:
    mean = data.mean(axis=1)
    return np.asarray(data.var(axis=1, ddof=1) / np.where(mean == 0, np.inf, mean))


def _autocorrelation(data: Floats) -> Floats:
    deviations = data - data.mean(axis=1, keepdims=True)
    squares = np.where(np.ptp(data, axis=1) > 0, np.vecdot(deviations, deviations), np.inf)
    return np.asarray(np.vecdot(deviations[:, 1:], deviations[:, :-1]) / squares)


STATISTICS: Mapping[str, Statistic] = {
    "mean": lambda data: data.mean(axis=1),
    "sd": lambda data: data.std(axis=1, ddof=1),
    "min": lambda data: data.min(axis=1),
    "median": lambda data: np.median(data, axis=1),
    "max": lambda data: data.max(axis=1),
    "skewness": functools.partial(_standard_moment, power=3),
    "kurtosis": functools.partial(_standard_moment, power=4),
    "zeros": lambda data: (data == 0).mean(axis=1),
    "dispersion": _dispersion,
    "autocorrelation": _autocorrelation,
}


class Ranks(NamedTuple):
    """Where each observation lies in its predictive distribution."""

    below: Floats
    equal: Floats
    pareto_k: Floats

    def pit(self, seed: int) -> Floats:
        """Drawn at random within any tie, so that it is uniform for counts too."""
        # A stream of its own, lest the user's data came from the same seed.
        shares = np.random.default_rng([seed, 1]).random(len(self.equal))
        return np.clip(self.below + shares * self.equal, 0, 1)


def data_sets(replicates: Draws) -> Iterator[Floats]:
    """All draws, in order, a few at a time."""
    chains, length, count = replicates.shape
    step = 1 + _CELLS_PER_CHUNK // count
    for chain in range(chains):
        for first in range(0, length, step):
            yield np.array(replicates[chain : chain + 1, first : first + step, :][0], dtype=float)


def exceedances(replicated: Floats, observed: Floats) -> Floats:
    """1 where a replicate's statistic is the larger, and 1/2 where they tie but for rounding."""
    ties = np.isclose(replicated, observed, rtol=1e-13, atol=0)
    return np.where(ties, 0.5, replicated > observed)


def ranks(replicates: Draws, observed: Floats, log_lik: Draws | None, runner: Runner) -> Ranks:
    """With `log_lik`, each observation is left out of the posterior that predicts it."""
    work = functools.partial(_ranks_of_block, replicates, observed, log_lik)
    blocks = by_observation(work, replicates, runner, "Ranking the observations")
    return Ranks._make(np.hstack(list(blocks)))


def _ranks_of_block(
    replicates: Draws, observed: Floats, log_lik: Draws | None, at: slice
) -> Floats:
    rows, seen = read_block(replicates, at)[0], observed[at, None]
    if log_lik is None:
        weights, k = np.full(rows.shape[1], 1 / rows.shape[1]), np.zeros(len(rows))
    else:
        weights, k = psis.weights_of_block(log_lik, None, at)
    return np.array([np.vecdot(weights, rows < seen), np.vecdot(weights, rows == seen), k])
