"""Estimators that weigh posterior draws against a proposal fitted to other draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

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
_POOR_FIT = 1.2
"""The interquartile range of log(density / proposal) over the draws."""
_MOST_MIXED = 30
_SPLITS, _POINTS_PER_COORDINATE = 7, 100
_CUT_BELOW = 0.7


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
    split = drawn.split(settings.calls // 4)
    warp = Warp.normal(split.training)

    def symmetric(points: Floats, logs: Floats) -> Floats:
        mirrored = drawn.log_density(2 * warp.centre - points).reshape(logs.shape)
        return np.asarray(np.logaddexp(logs, mirrored) - math.log(2))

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
    checked = bridge(at_posterior, at_proposal, most_effective=split.held_out_size)
    return Estimate(
        anchor + log_outward - log_inward,
        math.sqrt(chain_variance(inward, split.held_out_size) + replicate_variance(outward)),
        {"acceptance": math.exp(log_outward), "mismatch": checked.mismatch},
        tuple(checked.notices or few_terms(outward)),
    )


def gelfand_dey(drawn: Drawn, settings: Settings) -> Estimate:
    """1 / Z is the posterior mean of q / density, for any density q (Gelfand and Dey 1994).

    Where that ratio is huge, draws seldom go, and their absence leaves no trace. So q is cut off
    there, and points from q measure how much of it is left.
    """
    split = drawn.split(settings.calls // 2)
    proposal = _best_proposal(drawn, split)
    at_posterior, at_proposal = _ratios(drawn, split, proposal, settings.calls, settings.rng)
    cut = np.quantile(at_posterior, 0.1) - _CUT_BELOW
    log_reciprocal, terms = log_mean(np.where(at_posterior > cut, -at_posterior, -math.inf))
    log_kept, kept = log_mean(np.where(at_proposal > cut, 0.0, -math.inf))
    variance = chain_variance(terms, split.held_out_size) + replicate_variance(kept)
    checked = bridge(at_posterior, at_proposal, most_effective=split.held_out_size)
    return Estimate(
        log_kept - log_reciprocal,
        math.sqrt(variance + at_proposal.size**-2),
        {"share_kept": math.exp(log_kept), "mismatch": checked.mismatch},
        tuple(checked.notices or few_terms(terms) or few_terms(kept)),
    )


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
    """A mixture takes longer to fit, so it is tried only if the warp follows the density badly."""
    warp, held_out = Warp.fit(split.training, split.effective_size), drawn.rows(split.held_out)
    logs, dimension = warp.log_density(held_out), held_out.shape[1]
    low, high = np.quantile(drawn.at_draws(split.held_out).ravel() - logs, [0.25, 0.75])
    noise = 1.3 * dimension / math.sqrt(split.effective_size)  # No proposal could remove this much.
    if high - low < math.hypot(_POOR_FIT, noise) or dimension > _MOST_MIXED:
        return warp
    # A chain that seldom changes cluster has a tiny effective size, but knows each cluster well.
    count = max(split.effective_size, _POINTS_PER_COORDINATE * dimension)
    points = split.training[:: max(int(len(split.training) / count), 1)]
    mixture = refit(first_guess(points), points, np.full(len(points), 1 / len(points)), _SPLITS)
    return mixture if mixture.log_density(held_out).mean() > logs.mean() else warp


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
