"""Estimators that weigh posterior draws against a proposal fitted to other draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import chdtri, ndtri

from bayesavg.core.arrays import Floats
from bayesavg.marginal import quasi
from bayesavg.marginal.averages import chain_variance, few_terms, log_mean, replicate_variance
from bayesavg.marginal.bridge import bridge
from bayesavg.marginal.drawn import Drawn, Split
from bayesavg.marginal.estimate import Estimate, not_converged
from bayesavg.marginal.mixture import Mixture
from bayesavg.marginal.mixture_fit import first_guess, refit
from bayesavg.marginal.warp import Warp

_LEAST_REPLICATES = 16
_CLUSTERED = 1.9
"""Kurtosis less squared skewness: 3 for a normal, 1.8 for a uniform and 1 for two points."""
_SPLITS = 5
_KEPT_MASS = 0.99
_PROBES = 256


@dataclass(frozen=True)
class Settings:
    calls: int
    max_iterations: int
    rng: Generator


def fitted_bridge(drawn: Drawn, settings: Settings) -> Estimate:
    """Bridge sampling, from a proposal that follows the posterior's skew, funnels or modes."""
    split = drawn.split(settings.calls // 4)
    proposal = _best_proposal(drawn, split)
    return _bridged(*_ratios(drawn, split, proposal, settings.calls, settings.rng), split, settings)


def normal_bridge(drawn: Drawn, settings: Settings) -> Estimate:
    """Bridge sampling from a normal proposal (Meng and Wong 1996)."""
    split = drawn.split(settings.calls // 4)
    warp = Warp.normal(split.training)
    return _bridged(*_ratios(drawn, split, warp, settings.calls, settings.rng), split, settings)


def warp3(drawn: Drawn, settings: Settings) -> Estimate:
    """Bridge sampling of the density averaged with its mirror image (Meng and Schilling 2002)."""
    split = drawn.split(settings.calls // 8)
    warp = Warp.normal(split.training)

    def symmetric(points: Floats, logs: Floats) -> Floats:
        mirrored = drawn.log_density(2 * warp.centre - points).reshape(logs.shape)
        return np.asarray(np.logaddexp(logs, mirrored) - math.log(2))

    drawn.caller.expect(settings.calls)
    ratios = _ratios(drawn, split, warp, settings.calls // 2, settings.rng, symmetric)
    return _bridged(*ratios, split, settings)


def chib_jeliazkov(drawn: Drawn, settings: Settings) -> Estimate:
    """The posterior density at one point, from Metropolis-Hastings acceptance rates (2001).

    With an independence proposal q and w = density / q, the balance of moves to and from a point
    with weight w* gives Z = w* E_q[min(1, w / w*)] / E_posterior[min(1, w* / w)].
    """
    split = drawn.split(settings.calls // 2)
    proposal = _best_proposal(drawn, split)
    at_posterior, at_proposal = _ratios(drawn, split, proposal, settings.calls, settings.rng)
    anchor = float(np.median(at_posterior))  # Any point serves. At this one, moves are frequent.
    log_inward, inward = log_mean(np.minimum(anchor - at_posterior, 0))
    log_outward, outward = log_mean(np.minimum(at_proposal - anchor, 0))
    checked = bridge(at_posterior, at_proposal)
    return Estimate(
        anchor + log_outward - log_inward,
        math.sqrt(chain_variance(inward) + replicate_variance(outward)),
        {"acceptance": math.exp(log_outward), "mismatch": checked.mismatch},
        (*checked.notices, *few_terms(outward)),
    )


def gelfand_dey(drawn: Drawn, settings: Settings) -> Estimate:
    """1 / Z is the posterior mean of q / density (1994), with q's tails cut off (Geweke 1999)."""
    split = drawn.split(settings.calls - _PROBES)
    warp = Warp.fit(split.training, split.effective_size)
    reach = chdtri(drawn.free.shape[-1], 1 - _KEPT_MASS)
    drawn.caller.expect(split.held_out.size + _PROBES)
    noise, logs = warp.to_noise(drawn.rows(split.held_out))
    logs = np.where((noise**2).sum(axis=1) < reach, logs - math.log(_KEPT_MASS), -math.inf)
    terms = logs.reshape(split.held_out.shape) - drawn.at_draws(split.held_out)
    log_reciprocal, shares = log_mean(terms)
    error = math.sqrt(chain_variance(shares))

    # Mass of q where no draw goes is missed without a trace, so look for it directly.
    noise = settings.rng.standard_normal((_PROBES, noise.shape[1]))
    points, logs = warp.from_noise(noise[(noise**2).sum(axis=1) < reach])
    unseen = float(np.mean(logs - math.log(_KEPT_MASS) - drawn.log_density(points) > terms.max()))
    notices = few_terms(shares)
    if unseen > max(2 * error, 2.5 / _PROBES):
        reason = (
            f"{unseen:.0%} of the weighting density lies where the posterior has next to no mass, "
            'so the estimate is too high. Use method="bridge".'
        )
        notices.append(not_converged(reason))
    return Estimate(-log_reciprocal, math.hypot(error, unseen), {"unseen": unseen}, tuple(notices))


def harmonic_mean(drawn: Drawn, settings: Settings) -> Estimate:
    """Of the likelihood (Newton and Raftery 1994). Its variance is usually infinite."""
    count = len(drawn.seen)
    draws = np.linspace(0, count - 1, min(settings.calls, count)).round().astype(int)
    drawn.at_draws(draws)
    reason = (
        "the harmonic mean is unreliable. It hardly feels the prior, is usually too high, and has "
        'no error estimate. Use method="bridge".'
    )
    return Estimate(-log_mean(-drawn.seen[draws])[0], None, notices=(not_converged(reason),))


def _best_proposal(drawn: Drawn, split: Split) -> Warp | Mixture:
    """A mixture takes longer to fit, so it is tried only if some margin looks like clusters."""
    warp = Warp.fit(split.training, split.effective_size)
    points = split.training[:: max(int(len(split.training) / split.effective_size), 1)]
    standard = (points - warp.centre) / warp.scale
    squares = standard * standard
    variance = squares.mean(axis=0) + 1e-300
    skew, kurtosis = ((squares * each).mean(axis=0) for each in (standard, squares))
    if (kurtosis / variance**2 - skew**2 / variance**3).min() > _CLUSTERED:
        return warp
    mixture = refit(first_guess(points), points, np.full(len(points), 1 / len(points)), _SPLITS)
    held_out = drawn.rows(split.held_out)
    is_better = mixture.log_density(held_out).mean() > warp.log_density(held_out).mean()
    return mixture if is_better else warp


def _propose(
    proposal: Warp | Mixture, rng: Generator, replicates: int, each: int
) -> tuple[Floats, Floats]:
    """Quasi-random points, replicate by replicate, and their log densities."""
    columns = len(proposal.centre) if isinstance(proposal, Warp) else proposal.dimension + 1
    uniforms = quasi.uniforms(rng, replicates, each, columns).reshape(-1, columns)
    if isinstance(proposal, Warp):
        return proposal.from_noise(ndtri(uniforms))
    points = proposal.from_uniforms(uniforms)
    return points, proposal.log_density(points)


def _ratios(
    drawn: Drawn,
    split: Split,
    proposal: Warp | Mixture,
    points: int,
    rng: Generator,
    reshape: Callable[[Floats, Floats], Floats] = lambda _, logs: logs,
) -> tuple[Floats, Floats]:
    """log(density / proposal) at the held-out draws, and at the rest of `points` new points."""
    held_out = split.held_out
    spare = max(points - held_out.size, _LEAST_REPLICATES)
    each = 1 << (spare // _LEAST_REPLICATES).bit_length() - 1
    drawn.caller.expect(points)
    draws = drawn.rows(held_out)
    at_posterior = reshape(draws, drawn.at_draws(held_out).ravel())
    at_posterior -= proposal.log_density(draws)
    proposed, logs = _propose(proposal, rng, spare // each, each)
    at_proposal = reshape(proposed, drawn.log_density(proposed)) - logs
    return at_posterior.reshape(held_out.shape), at_proposal.reshape(-1, each)


def _bridged(
    at_posterior: Floats, at_proposal: Floats, split: Split, settings: Settings
) -> Estimate:
    worth = 1 + 8 / split.training.shape[1]  # Quasi-random points gain most in few dimensions.
    found = bridge(at_posterior, at_proposal, settings.max_iterations, worth, split.held_out_size)
    figures = {"iterations": found.iterations, "overlap": found.overlap, "mismatch": found.mismatch}
    return Estimate(found.log_evidence, found.error, figures, tuple(found.notices))
