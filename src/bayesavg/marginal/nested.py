"""Nested sampling (Skilling 2006), replacing half of the live points at a time.

Points that tie die together, so plateaus and regions of zero likelihood get their right volume.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.weights import log_sum
from bayesavg.marginal.estimate import Estimate
from bayesavg.marginal.exploration import audited, look_around
from bayesavg.marginal.mixture_fit import first_guess
from bayesavg.marginal.moves import Chains, Kernel
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Points, Settings, Target, resample
from bayesavg.marginal.tempering import Stage

_MEMORY, _MOST_SWEEPS = 0.1, 40
_LEFT_OVER = math.log(0.05)
"""The run ends when the live points could add no more than this, as the log of a share."""


def nested(target: Target, settings: Settings) -> Estimate:
    count = 2 * target.particles(settings)
    dead, ranks, kernel, rushed = _run(target, count, target.max_calls * 4 // 5)
    log_weights, log_evidence, error = _integral(dead.log_likelihood, ranks)
    weights = np.exp(log_weights)
    information = weights[weights > 0] @ dead.log_likelihood[weights > 0] - log_evidence
    diagnostics = {"live_points": count, "information": float(information)}
    estimate = Estimate(log_evidence, error, diagnostics, (), *target.posterior(dead, log_weights))

    fitted = Proposal(kernel.proposal.plain).adapted(dead.free, weights, 4, straighten=True)
    posterior = dead[resample(weights, count // 2, target.rng)]
    last = Stage(1.0, posterior, log_evidence, Kernel.of(fitted), 0, rushed)
    found = look_around(target, dead, last, target.caller.calls + target.calls_left // 4)
    return audited(target, found, estimate)


def _run(target: Target, count: int, max_calls: int) -> tuple[Points, Floats, Kernel, bool]:
    """The dead points, how many were alive at each death, the last moves, and if calls ran out."""
    live, dead, ranks = target.scout(count, count // 4), list[Points](), list[Floats]()
    kernel = Kernel.of(Proposal(first_guess(live.free)))
    log_volume, log_evidence = 0.0, -math.inf
    while True:
        live = live[np.argsort(live.log_likelihood)]
        logs = live.log_likelihood
        is_done = logs[0] == logs[-1] or logs[-1] + log_volume < log_evidence + _LEFT_OVER
        is_last = is_done or target.caller.calls + count > max_calls
        floor = min(logs[len(logs) // 2], logs[logs < logs[-1]].max(initial=-math.inf))
        dead.append(live if is_last else live[logs <= floor])
        ranks.append(len(live) - np.arange(len(dead[-1]), dtype=float))
        if is_last:
            return Points.joined(dead), np.concatenate(ranks), kernel, not is_done
        log_volumes = log_volume - np.cumsum(1 / ranks[-1])
        gained = log_sum(dead[-1].log_likelihood + log_volumes - np.log(ranks[-1]))
        log_volume, log_evidence = log_volumes[-1], np.logaddexp(log_evidence, gained)
        target.caller.expect(target.caller.calls / 2 + count)
        live, kernel = _replenished(target, live, floor, kernel, count, max_calls)


def _replenished(
    target: Target, live: Points, floor: float, kernel: Kernel, count: int, max_calls: int
) -> tuple[Points, Kernel]:
    """The survivors, and new points from the prior above the floor.

    Moves are tuned on half of the points and start from the others, so tuning biases nothing.
    """
    survives, tunes = live.log_likelihood > floor, np.arange(len(live)) % 2 == len(live) % 2
    weights = np.where(survives, 1.0, 0.1 * np.isfinite(live.log_likelihood) + 1e-12)
    proposal = kernel.proposal.adapted(live.free[tunes], weights[tunes], 1, straighten=True)
    wanted = max(count - int(survives.sum()), 1)
    starts = live[resample(1.0 * (survives & ~tunes), wanted, target.rng)]
    chains = Chains(target, starts, partial(_above, floor), replace(kernel, proposal=proposal))
    chains.mix(_MEMORY, _MOST_SWEEPS, max_calls)
    return Points.joined([live[survives], chains.points]), chains.kernel


def _above(floor: float, points: Points) -> Floats:
    return np.where(points.log_likelihood > floor, points.log_prior, -math.inf)


def _integral(log_likelihoods: Floats, ranks: Floats) -> tuple[Floats, float, float]:
    """Normalised log weights, the log evidence and its error.

    A death among n live points shrinks the log volume by 1/n, give or take 1/n.
    """
    log_volumes = -np.cumsum(1 / ranks)
    log_widths = log_volumes + np.log(np.expm1(1 / ranks))
    log_widths[-1] = log_volumes[-1] + 1 / ranks[-1]
    log_evidence = log_sum(log_weights := log_likelihoods + log_widths)
    log_weights -= log_evidence
    # What a shrinkage multiplies is the evidence above its own likelihood.
    above = (
        1 - np.cumsum(np.exp(log_weights)) - np.exp(log_likelihoods + log_volumes - log_evidence)
    )
    return log_weights, log_evidence, float(np.linalg.norm((above / ranks)[:-1]))
