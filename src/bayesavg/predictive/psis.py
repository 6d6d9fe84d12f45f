"""Leave-one-out densities from one posterior sample, by Pareto-smoothed importance sampling.

Leaving out y_i weights each draw by 1/p(y_i | draw) (Vehtari, Gelman and Gabry 2017). Outside the
smoothed tail, weight times likelihood is constant, so those draws need no order: only three sums.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.autocorrelation import effective_size
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.lanes import WIDTH
from bayesavg.core.tasks import Runner
from bayesavg.predictive import pareto
from bayesavg.predictive.blocks import Draws, by_observation, read_block

_CELLS_IN_CACHE = 2**16
_CONSTANT = 1e-12
"""A log-likelihood that varies by less than this is constant but for rounding."""


class Estimates(NamedTuple):
    """Each has a value for every observation."""

    elpd: Floats
    p: Floats
    pareto_k: Floats
    monte_carlo_error: Floats
    effective_draws: Floats
    r_eff: Floats


def leave_one_out(log_lik: Draws, r_eff: Floats | None, runner: Runner) -> Estimates:
    work = functools.partial(_estimate, log_lik, r_eff)
    blocks = by_observation(work, log_lik, runner, "Leaving out each observation")
    return Estimates._make(np.hstack(list(blocks)))


def weights_of_block(log_lik: Draws, r_eff: Floats | None, at: slice) -> tuple[Floats, Floats]:
    """Normalised weights by (observation, draw), and each observation's k."""
    rows, peaks = read_block(log_lik, at)
    lengths = pareto.tail_lengths(rows.shape[1], _efficiency(log_lik, r_eff, at, rows, peaks))
    lowest = np.argpartition(rows, lengths.max(), axis=1)[:, : lengths.max() + 1]
    lowest = np.take_along_axis(lowest, np.take_along_axis(rows, lowest, 1).argsort(axis=1), 1)
    least = np.take_along_axis(rows, lowest[:, :1], 1)
    log_weights = least - rows
    raw = np.take_along_axis(log_weights, lowest, 1)
    tails = pareto.smooth(raw, lengths)
    smoothed = np.where(tails.log_weights > -math.inf, tails.log_weights, raw)
    np.put_along_axis(log_weights, lowest, smoothed, 1)
    weights = np.exp(log_weights, out=log_weights)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights, np.where(peaks - least[:, 0] < _CONSTANT, 0.0, tails.k)


def _efficiency(
    log_lik: Draws, r_eff: Floats | None, at: slice, rows: Floats, peaks: Floats
) -> Floats:
    """The effective share of the draws for the mean likelihood, unless it was given."""
    if r_eff is not None:
        return r_eff[at]
    sizes, step = np.empty(len(rows)), 1 + _CELLS_IN_CACHE // rows.shape[1]
    for part in (slice(first, first + step) for first in range(0, len(rows), step)):
        likelihoods = rows[part] - peaks[part, None]
        by_chain = np.exp(likelihoods, out=likelihoods).reshape(-1, *log_lik.shape[:2])
        sizes[part] = effective_size(np.moveaxis(by_chain, 0, -1))
    return np.asarray(sizes / rows.shape[1])


def _estimate(log_lik: Draws, given: Floats | None, at: slice) -> Floats:
    rows, peaks = read_block(log_lik, at)
    r_eff, draws = _efficiency(log_lik, given, at, rows, peaks), rows.shape[1]
    lengths = pareto.tail_lengths(draws, r_eff)
    rows.partition(lengths.max(), axis=1)
    lowest = rows[:, : lengths.max() + 1]
    lowest.sort(axis=1)
    least, sums = lowest[:, 0], np.empty((3, len(rows)))
    _add_up(rows, lengths, peaks, sums)
    likelihood, body, body_squares = sums

    raw = least[:, None] - lowest
    tails = pareto.smooth(raw, lengths)
    tail = np.exp(tails.log_weights)
    # Weight times likelihood, in a unit that keeps the largest such product at 1.
    log_products = tails.log_weights - raw
    unit = np.maximum(log_products.max(axis=1), 0)
    products, body_product = np.exp(log_products - unit[:, None]), np.exp(-unit)
    total, body_count = body + tail.sum(axis=1), draws - lengths
    mass = body_count * body_product + products.sum(axis=1)
    elpd = least + unit + np.log(mass / total)

    # The relative variance of a self-normalised mean is sum (w p / sum w p - w / sum w)^2.
    share, mean, square = body_product / mass, body / total, body_squares / total / total
    tail /= total[:, None]
    misses = products / mass[:, None] - tail
    variance = np.maximum(body_count * share**2 - 2 * share * mean + square, 0)
    error = np.sqrt(np.log1p((variance + np.vecdot(misses, misses)) / r_eff))
    p = peaks + np.log(likelihood / draws) - elpd
    table = np.array([elpd, p, tails.k, error, r_eff / (square + np.vecdot(tail, tail)), r_eff])
    table[1:4, peaks - least < _CONSTANT] = 0.0
    return table


@kernel
def _add_up(rows: Floats, starts: Ints, peaks: Floats, sums: Floats) -> None:
    """The likelihoods of all draws; the ratios, and their squares, of those from `starts` on."""
    for row in range(len(rows)):
        sums[0, row] = _exponentials(rows[row], 1.0, peaks[row])[0]
        sums[1, row], sums[2, row] = _exponentials(rows[row, starts[row] :], -1.0, rows[row, 0])


@inlined
def _exponentials(values: Floats, sign: float, origin: float) -> tuple[float, float]:
    """The sum of exp(sign (value - origin)), and the sum of their squares."""
    in_lanes, totals, squares = lanes.pointer(values), lanes.full(0.0), lanes.full(0.0)
    for group in range(len(values) // WIDTH):
        terms = lane_math.exp(sign * (in_lanes[group] - origin))
        totals += terms
        squares += terms * terms
    total, square = lanes.total(totals), lanes.total(squares)
    for place in range(len(values) - len(values) % WIDTH, len(values)):
        term = math.exp(sign * (values[place] - origin))
        total, square = total + term, square + term * term
    return total, square
