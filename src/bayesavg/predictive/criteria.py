"""What WAIC and DIC need from the draws, in one pass."""

import functools
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.tasks import Runner
from bayesavg.predictive.blocks import Draws, by_observation, read_block


class Moments(NamedTuple):
    log_mean: Floats
    """For each observation, the log of its mean likelihood."""
    mean: Floats
    variance: Floats
    """With `mean`, of each observation's log-likelihood."""
    totals: Floats
    """The log-likelihood of all observations, by (chain, draw)."""


def moments(log_lik: Draws, runner: Runner) -> Moments:
    parts, totals = [], np.zeros(log_lik.shape[:2])
    work = functools.partial(_of_block, log_lik)
    for part, sums in by_observation(work, log_lik, runner, "Averaging over draws"):
        parts.append(part)
        totals += sums.reshape(totals.shape)
    log_mean, mean, variance = np.hstack(parts)
    return Moments(log_mean, mean, variance, totals)


def _of_block(log_lik: Draws, at: slice) -> tuple[Floats, Floats]:
    rows, peaks = read_block(log_lik, at)
    sums, mean = rows.sum(axis=0), rows.mean(axis=1)
    rows -= mean[:, None]
    variance = np.vecdot(rows, rows) / (rows.shape[1] - 1)
    rows -= (peaks - mean)[:, None]
    log_mean = peaks + np.log(np.exp(rows, out=rows).mean(axis=1))
    return np.array([log_mean, mean, variance]), sums
