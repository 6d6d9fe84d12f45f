"""Looks for the modes that tempering loses: those too narrow to hold particles on the way."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.weights import log_sum
from bayesavg.marginal.climbing import Peaks, calls_per_step, climb
from bayesavg.marginal.mixture import SkirtedNormals
from bayesavg.marginal.mixture_fit import first_guess
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Points, Target

_MOST_STEPS = 20
_MOST_ROUNDS = 12
_LEAST_LOG_SHARE = -14.0
_SURPRISE = 1.5
"""A place is not covered if its log density is this far above what was expected."""
_REACHES = 4.0 ** np.arange(-4, 6)


@dataclass
class _Cover:
    """What is known of the posterior: some parts, each with the log of its mass."""

    parts: list[Proposal]
    masses: list[float]
    missed: list[float] = field(default_factory=list)
    """Those of the masses that belong to new, smooth modes."""

    def misses(self, free: Floats, heights: Floats) -> Bools:
        pairs = zip(self.parts, self.masses, strict=True)
        expected = [mass + part.log_density(free) for part, mass in pairs]
        return np.asarray(heights > np.logaddexp.reduce(expected, initial=-math.inf) + _SURPRISE)

    @property
    def mixture(self) -> SkirtedNormals:
        return SkirtedNormals.joined([part.plain for part in self.parts], [1] * len(self.parts))


@dataclass(frozen=True)
class Modes:
    mixture: SkirtedNormals | None
    missed: float
    """About what share of the posterior lies in smooth modes that were not known."""


def find_modes(target: Target, seen: Points, known: Proposal, log_evidence: float) -> Modes:
    """A component at the highest peak, and at each other that `known` does not cover.

    It takes at most a fifth of the budget.
    """
    seen, cover = seen[np.isfinite(seen.log_posterior)], _Cover([known], [log_evidence])
    max_calls = target.caller.calls + min(target.max_calls // 5, target.calls_left // 2)
    best = seen[np.array([seen.log_posterior.argmax()])]
    near = known.plain.factors[known.plain.read(best.free).shares.argmax()]
    _add(target, cover, climb(target, best, near, 0.01, _MOST_STEPS, max_calls), keep_smooth=True)
    _hunt(target, seen, cover, max_calls)
    if len(cover.parts) == 1:
        return Modes(None, 0.0)
    masses = np.array(cover.masses[1:]) - max(cover.masses[1:])
    modes = SkirtedNormals.joined(
        [part.plain for part in cover.parts[1:]], np.exp(masses.clip(-99) / 3)
    )
    missed = float(expit(log_sum(np.array(cover.missed)) - log_evidence))
    return Modes(modes[masses > _LEAST_LOG_SHARE], missed)


def _hunt(target: Target, seen: Points, cover: _Cover, max_calls: int) -> None:
    """Climb from the points that seem to lie on other hills, for as long as that finds more.

    Where there are two modes there are often others, with basins that no draw has hit. So each
    find earns more draws from the prior, and several finds earn more patience.
    """
    d, frame = target.dimension, 0.1 * first_guess(seen.free).factors[0]
    count, draws = int(np.clip(1000 // calls_per_step(d), 1, 12)), min(len(seen), 1500 * d)
    bulk, used = seen.log_posterior.max() - d - 5, np.array([seen.log_posterior.argmax()])

    def is_familiar(free: Floats, heights: Floats) -> Bools:
        return np.asarray((heights > bulk) & ~cover.misses(free, heights))

    rounds_left = 1 + _is_split(cover.parts[0])
    for _ in range(_MOST_ROUNDS):
        rankings = most_isolated(seen), _least_expected(target, seen, cover.mixture)
        starts = np.union1d(*(ranked[~np.isin(ranked, used)][:count] for ranked in rankings))
        used = np.append(used, starts)
        peaks = climb(target, seen[starts], frame, 0.01, _MOST_STEPS, max_calls, is_familiar)
        found = _add(target, cover, peaks, keep_smooth=False)
        rounds_left = min(len(cover.missed), 3) if found else rounds_left - 1
        if not rounds_left or target.caller.calls + 2 * draws > max_calls:
            break
        fresh = target.from_prior(draws)
        seen = Points.joined([seen, fresh[np.isfinite(fresh.log_posterior)]])


def component_at(target: Target, peaks: Peaks, k: int) -> SkirtedNormals:
    """Laplace's approximation, or where curvature misleads, axes as long as the density lasts."""
    centre, axes = peaks.free[k], peaks.frames[k]
    offsets = np.multiply.outer(np.stack([_REACHES, -_REACHES]), axes.T)
    if not peaks.smooth[k] and offsets.size // len(centre) < target.calls_left // 20:
        heights = target.at(centre + offsets.reshape(-1, len(centre))).log_posterior
        within = (heights.reshape(offsets.shape[:3]) > peaks.heights[k] - 1).cumprod(axis=1)
        axes = axes * _REACHES[np.maximum(within.sum(axis=1).max(axis=0) - 1, 0)] * 1.4
    return SkirtedNormals(np.ones(1), centre[None], axes[None])


def _add(target: Target, cover: _Cover, peaks: Peaks, keep_smooth: bool) -> bool:
    """Adds the new peaks to the cover, and tells if any is clearly a mode of some weight."""
    before = len(cover.missed)
    for k in np.argsort(-peaks.heights):
        is_new = cover.misses(peaks.free[k : k + 1], peaks.heights[k : k + 1])[0]
        if is_new or (keep_smooth and peaks.smooth[k]):
            component = component_at(target, peaks, k)
            mass = peaks.heights[k] + component.log_volumes[0]
            if (log_share := mass - log_sum(np.array(cover.masses))) > _LEAST_LOG_SHARE:
                cover.parts.append(Proposal(component))
                cover.masses.append(mass)
                if is_new and peaks.smooth[k] and log_share > _LEAST_LOG_SHARE / 2:
                    cover.missed.append(mass)
    return len(cover.missed) > before


def most_isolated(points: Points) -> Ints:
    """The higher points, in order of their distance from any point that is higher still."""
    order = np.argsort(-points.log_posterior)
    order = order[np.unique(np.geomspace(1, len(order) // 2 + 1, 1500).astype(int) - 1)]
    scaled = (points.free[order] - points.free[order[0]]) / np.diag(
        first_guess(points.free).factors[0]
    )
    squares = (scaled**2).sum(axis=1)
    distances = squares[:, None] + squares - 2 * scaled @ scaled.T
    nearest = np.where(np.tri(len(order), k=-1, dtype=bool), distances, math.inf).min(axis=1)
    # Points thin out away from the summit, so a gap counts for less there.
    return np.asarray(order[np.argsort(-nearest / np.sqrt(squares + 1e-300))])


def _least_expected(target: Target, points: Points, known: SkirtedNormals) -> Ints:
    """Points in order of how much higher they are than normal tails would have them.

    A mode may be normal in the free coordinates or in the parameters, so the nearer view counts.
    """
    d, values = target.dimension, target.prior.decode(points.free)[0]
    squares = known.read(points.free).squares.min(axis=0)
    for mean, factor in zip(known.means, known.factors, strict=True):
        ends = target.prior.decode(mean + np.vstack([np.zeros(d), factor.T / 4]))[0]
        scales = np.abs(ends[1:] - ends[0]).max(axis=0) + 1e-300
        whiten = np.linalg.pinv(4 * (ends[1:] - ends[0]) / scales) / scales[:, None]
        standard = (values - ends[0]) @ whiten
        squares = np.fmin(squares, np.einsum("nd,nd->n", standard, standard))
    drops = points.log_posterior.max() - points.log_posterior
    outside = np.flatnonzero(squares > 2 * d + 25)
    return np.asarray(outside[np.argsort((drops[outside] + d) / squares[outside])])


def _is_split(known: Proposal) -> bool:
    """Whether a deep valley parts the heaviest component from another."""
    means = known.plain.means[np.argsort(-known.plain.weights)]
    middles, ends = map(known.plain.log_density, [(means + means[0]) / 2, means])
    return bool((middles < ends - 5).any())
