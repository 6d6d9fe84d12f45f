"""Estimators that weigh posterior draws against a proposal fitted to other draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from bayesavg.core.arrays import Floats
from bayesavg.marginal import quasi
from bayesavg.marginal.averages import chain_variance, few_terms, log_mean, replicate_variance
from bayesavg.marginal.bridge import bridge
from bayesavg.marginal.drawn import Drawn, Split
from bayesavg.marginal.estimate import Estimate, not_converged
from bayesavg.marginal.mixture import SkirtedNormals
from bayesavg.marginal.mixture_fit import first_guess, refit
from bayesavg.marginal.warp import Warp

_LEAST_REPLICATES = 16
_POOR_FIT = 2.3
"""The range of log(density / proposal) over the middle 80% of the draws."""
_LEAST_FIRST_DRAWS, _SUSPECT_MISMATCH = 256, 2.0
_MOST_MIXED = 30
_SPLITS, _POINTS_PER_COORDINATE = 7, 100
_CUT_BELOW = 0.7

Reshape = Callable[[Floats, Floats], Floats]
"""From points and their log densities to the logs of another density with the same integral."""


@dataclass(frozen=True)
class Settings:
    calls: int
    precision: float
    max_iterations: int
    rng: Generator


def fitted_bridge(drawn: Drawn, settings: Settings) -> Estimate:
    """Bridge sampling, from a proposal that follows the posterior's skew, funnels or modes.

    A third of the calls often gives the precision. The rest are spent if it does not, or if the
    draws give any hint of not following the density.
    """
    split, rng = drawn.split(settings.calls // 4), settings.rng
    step = np.clip(split.held_out.size // _LEAST_FIRST_DRAWS, 1, 3)
    first = replace(split, held_out=split.held_out[:, ::step])
    proposal = _best_proposal(drawn, first)
    each = 2 ** round(math.log2(settings.calls / 4 / _LEAST_REPLICATES))
    at_proposal = _at_proposal(drawn, proposal, _LEAST_REPLICATES, each, rng)
    found = _bridged(_at_posterior(drawn, first, proposal), at_proposal, split, settings)
    is_sound = found.converged and abs(found.diagnostics["mismatch"]) < _SUSPECT_MISMATCH
    if is_sound and (found.error or math.inf) <= settings.precision:
        return found
    replicates = (settings.calls - split.held_out.size) // each - _LEAST_REPLICATES
    at_proposal = np.vstack([at_proposal, _at_proposal(drawn, proposal, replicates, each, rng)])
    return _bridged(_at_posterior(drawn, split, proposal), at_proposal, split, settings)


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


def _best_proposal(drawn: Drawn, split: Split) -> Warp | SkirtedNormals:
    """A mixture takes longer to fit, so it is tried only if the warp follows the density badly."""
    warp, held_out = Warp.fit(split.training, split.effective_size), drawn.rows(split.held_out)
    logs, dimension = warp.log_density(held_out), held_out.shape[1]
    low, high = np.quantile(drawn.at_draws(split.held_out).ravel() - logs, [0.1, 0.9])
    noise = 2.5 * dimension / math.sqrt(split.effective_size)  # No proposal could remove this much.
    if high - low < math.hypot(_POOR_FIT, noise) or dimension > _MOST_MIXED:
        return warp
    # A chain that seldom changes cluster has a tiny effective size, but knows each cluster well.
    count = max(split.effective_size, _POINTS_PER_COORDINATE * dimension)
    points = split.training[:: max(int(len(split.training) / count), 1)]
    mixture = refit(first_guess(points), points, np.full(len(points), 1 / len(points)), _SPLITS)
    return mixture if mixture.log_density(held_out).mean() > logs.mean() else warp


def _propose(
    proposal: Warp | SkirtedNormals, rng: Generator, replicates: int, each: int
) -> tuple[Floats, Floats]:
    """Quasi-random points, replicate by replicate, and their log densities."""
    columns = len(proposal.centre) if isinstance(proposal, Warp) else proposal.dimension + 1
    uniforms = quasi.uniforms(rng, replicates, each, columns).reshape(-1, columns)
    if isinstance(proposal, Warp):
        return proposal.from_noise(ndtri(uniforms))
    points = proposal.from_uniforms(uniforms)
    return points, proposal.log_density(points)


def _as_it_is(points: Floats, logs: Floats) -> Floats:
    return logs


def _ratios(
    drawn: Drawn,
    split: Split,
    proposal: Warp | SkirtedNormals,
    points: int,
    rng: Generator,
    reshape: Reshape = _as_it_is,
) -> tuple[Floats, Floats]:
    """log(density / proposal) at the held-out draws, and at the rest of `points` new points."""
    spare = points - split.held_out.size
    each = 1 << (spare // _LEAST_REPLICATES).bit_length() - 1
    at_posterior = _at_posterior(drawn, split, proposal, reshape)
    return at_posterior, _at_proposal(drawn, proposal, spare // each, each, rng, reshape)


def _at_posterior(
    drawn: Drawn, split: Split, proposal: Warp | SkirtedNormals, reshape: Reshape = _as_it_is
) -> Floats:
    draws = drawn.rows(split.held_out)
    logs = reshape(draws, drawn.at_draws(split.held_out).ravel())
    return (logs - proposal.log_density(draws)).reshape(split.held_out.shape)


def _at_proposal(
    drawn: Drawn,
    proposal: Warp | SkirtedNormals,
    replicates: int,
    each: int,
    rng: Generator,
    reshape: Reshape = _as_it_is,
) -> Floats:
    points, logs = _propose(proposal, rng, replicates, each)
    return (reshape(points, drawn.log_density(points)) - logs).reshape(replicates, each)


def _bridged(
    at_posterior: Floats, at_proposal: Floats, split: Split, settings: Settings
) -> Estimate:
    worth = 1 + 8 / split.training.shape[1]  # Quasi-random points gain most in few dimensions.
    found = bridge(at_posterior, at_proposal, settings.max_iterations, worth, split.held_out_size)
    figures = {"iterations": found.iterations, "overlap": found.overlap, "mismatch": found.mismatch}
    return Estimate(found.log_evidence, found.error, figures, tuple(found.notices))
