"""Adaptive importance sampling, with quasi-random points.

Each round draws from the present approximation, and the next is fitted to the weighted draws.
Only the last round gives the estimate, so adapting cannot bias it.
"""

import math
from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import Notice
from bayesavg.core.weights import thin
from bayesavg.marginal.blend import Blend, Sample, affordable
from bayesavg.marginal.estimate import Estimate, not_converged
from bayesavg.marginal.laplace import find_summit
from bayesavg.marginal.mixture import Mixture
from bayesavg.marginal.moves import Chains, Kernel
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Points, Settings, Target, effective_count, resample

_MOST_ROUNDS = 16
_PROBE_SWEEPS, _PROBE_SHARE = 16, 0.15
_SAFE_WEIGHT = 10.0
"""No probe is needed if no weight is more than this many times the mean."""
_MOST_ESCAPED, _MOST_WEIGHT, _MOST_ERROR = 0.002, 0.01, 0.2


def importance(target: Target, settings: Settings) -> Estimate:
    """Starts from the peaks that climbing finds, with no tempering."""
    summit, draws = find_summit(target), np.empty((0, target.dimension))
    return refine(target, settings.precision, Proposal(summit.normal), summit.modes.mixture, draws)


def refine(
    target: Target, precision: float, fitted: Proposal, modes: Mixture | None, draws: Floats
) -> Estimate:
    """Improve on `fitted`, which came from `draws`. `modes` keep a share of every round."""
    d, kept = target.dimension, [Proposal(modes)] if modes else []
    count = affordable(max(4096, 4 * d * d), target.calls_left / 8, d)
    pool, masses, shares = draws, np.full(len(draws), 0.3), [*[0.25] * len(kept), 0.08]
    for attempt in range(_MOST_ROUNDS):
        main = np.array([0.7, 0.3] if fitted.rivals else [1.0]) * (1 - sum(shares))
        blend = Blend.of([fitted, *fitted.rivals, *kept], [*main, *shares])
        target.caller.expect(count * (1.5 if attempt else 6))
        sample = blend.sample(target, count)
        frontier, escaped = _probe(target, blend, sample)
        is_sound = escaped < _MOST_ESCAPED and sample.weights.max() < min(
            precision / 3, _MOST_WEIGHT
        )
        growth = 1 if escaped >= _MOST_ESCAPED else np.clip((sample.error / precision) ** 2, 2, 8)
        following = affordable(count * (growth if attempt else 4), target.calls_left / 1.6, d)
        if (attempt and is_sound and sample.error < precision) or following < count:
            break
        if attempt and is_sound and following == count:
            break
        pool, masses = _pooled(target, pool, masses, sample, frontier)
        if modes and not attempt:
            fitted = replace(fitted, plain=Mixture.joined([fitted.plain, modes], [0.6, 0.4]))
        fitted = fitted.adapted(pool, masses, 3, straighten=sample.efficiency < 0.8)
        count, shares = following, [*blend.better_shares(sample)[-len(shares) :].clip(max=0.15)]
    diagnostics = {
        "effective_sample_size": sample.efficiency * len(sample.points),
        "largest_weight": sample.weights.max(),
        "escaped_share": escaped,
        "components": len(blend.proposals[0].mixture),
    }
    posterior = target.posterior(sample.points, sample.log_weights)
    notices = _notices(sample, escaped, precision)
    return Estimate(sample.log_evidence, sample.error, diagnostics, notices, *posterior)


def _ceiling(sample: Sample) -> float:
    """The weight at which the heaviest few points are capped for fitting."""
    rank = min(int(math.sqrt(len(sample.points)) / 4), np.count_nonzero(sample.weights))
    return float(np.partition(sample.weights, -rank)[-rank])


def _probe(target: Target, blend: Blend, sample: Sample) -> tuple[Floats, float]:
    """Send chains from the heaviest points into whatever the blend covers thinly.

    Weights cannot show mass that is never drawn. The chains can: they follow the posterior there.
    Returns where they end, and the share that escaped to where no sample this large would reach.
    """
    count, typical = len(sample.points), sample.log_evidence
    chain_count = min(256 + count // 32, 4096, target.calls_left // _PROBE_SWEEPS)
    if sample.weights.max() * count < _SAFE_WEIGHT or not chain_count:
        return sample.points.free[:0], 0.0
    cap = math.log(count * _ceiling(sample))

    def log_weights(points: Points) -> Floats:
        return points.log_posterior - blend.log_density(points) - typical

    def log_target(points: Points) -> Floats:
        return np.asarray(points.log_posterior + np.minimum(log_weights(points), cap))

    starts = sample.points[resample(sample.weights**2, chain_count, target.rng)]
    chains = Chains(target, starts, log_target, Kernel.local(blend.proposals[0]))
    for _ in range(_PROBE_SWEEPS):
        chains.sweep()
    return chains.points.free, float((log_weights(chains.points) > math.log(count / 2)).mean())


def _pooled(
    target: Target, pool: Floats, masses: Floats, sample: Sample, frontier: Floats
) -> tuple[Floats, Floats]:
    """The points to fit to, each with about the number of independent draws that it is worth."""
    weights = np.minimum(sample.weights, _ceiling(sample))
    masses = np.append(masses / 2, weights / weights.sum() * effective_count(weights))
    each = min(_PROBE_SHARE * masses.sum() / max(len(frontier), 1), 1)
    masses = np.append(masses, np.full(len(frontier), each))
    most = max(8192, 8 * target.dimension**2, min(len(sample.points) // 4, 2**15))
    rows, masses = thin(masses, most, target.rng.random())
    return np.vstack([pool, sample.points.free, frontier])[rows], masses


def _notices(sample: Sample, escaped: float, precision: float) -> tuple[Notice, ...]:
    remedy = "Raise max_calls, or use parameters in which the posterior is nearer to normal."
    if escaped >= _MOST_ESCAPED:
        cause = "part of the posterior lies beyond the sampler's reach, so it may be too low."
        return (not_converged(f"{cause} {remedy}"),)
    if not (sample.weights.max() < _MOST_WEIGHT and sample.error < _MOST_ERROR):
        cause = f"one point carries {sample.weights.max():.1%} of it, so its error is unsure."
        return (not_converged(f"{cause} {remedy}"),)
    if sample.error > precision:
        text = (
            f"The error is above the precision of {precision:g}, at the limit on calls or memory."
        )
        return (Notice(text, "precision"),)
    return ()
