"""Adaptive importance sampling, with quasi-random points.

Each round draws from the present approximation, and the next is fitted to the weighted draws.
Only the last round gives the estimate, so adapting cannot bias it.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.weights import thin
from bayesavg.marginal.blend import Blend, Sample, affordable
from bayesavg.marginal.estimate import Estimate, not_converged
from bayesavg.marginal.laplace import find_summit
from bayesavg.marginal.mixture import SkirtedNormals
from bayesavg.marginal.probing import Probe, probe
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Settings, Target, effective_count

_MOST_ROUNDS = 16
_PROBE_SHARE, _MOST_SIGHTED = 0.15, 0.1
_MOST_ESCAPED, _MOST_BEYOND, _MOST_WEIGHT, _MOST_ERROR = 0.002, 0.03, 0.01, 0.2


def importance(target: Target, settings: Settings) -> Estimate:
    """Starts from the peaks that climbing finds, with no tempering."""
    summit, draws = find_summit(target), np.empty((0, target.dimension))
    return refine(target, settings.precision, Proposal(summit.normal), summit.modes.mixture, draws)


def refine(
    target: Target, precision: float, fitted: Proposal, modes: SkirtedNormals | None, draws: Floats
) -> Estimate:
    """Improve on `fitted`, which came from `draws`. `modes` keep a share of every round."""
    d, kept = target.dimension, [Proposal(modes)] if modes else []
    count = affordable(max(4096, 4 * d * d), target.calls_left / 8, d)
    pool, masses, shares = draws, np.full(len(draws), 0.3), [*[0.25] * len(kept), 0.08]
    sighted = 0.0
    for attempt in range(_MOST_ROUNDS):
        main = np.array([0.7, 0.3] if fitted.rivals else [1.0]) * (1 - sum(shares))
        blend = Blend.of([fitted, *fitted.rivals, *kept], [*main, *shares])
        target.caller.expect(count * (1.5 if attempt else 6))
        latest = _Round.of(target, blend, count, sighted)
        # The first round serves to refit, unless it is far better than was asked.
        if latest.meets(precision if attempt else precision / 20):
            break
        growth = latest.growth(precision) if attempt else 4
        following = affordable(count * growth, target.calls_left / 1.6, d)
        if following < count or (attempt and following == count and not latest.failure):
            break
        pool, masses = _pooled(target, pool, masses, latest.sample, latest.probe.ends)
        if modes and not attempt:
            fitted = replace(fitted, plain=SkirtedNormals.joined([fitted.plain, modes], [0.6, 0.4]))
        fitted = fitted.adapted(pool, masses, 3, straighten=latest.sample.efficiency < 0.8)
        count, sighted = following, latest.probe.beyond
        shares = [*blend.better_shares(latest.sample)[-len(shares) :].clip(max=0.15)]
    return latest.estimate(target, precision)


@dataclass(frozen=True)
class _Round:
    sample: Sample
    probe: Probe
    sighted: float
    """The mass that the probe before found. One probe that finds no more of it may have lost it."""

    @classmethod
    def of(cls, target: Target, blend: Blend, count: int, sighted: float) -> Self:
        sample = blend.sample(target, count)
        if sample.log_evidence == -math.inf:
            raise InputError(
                f"The likelihood is zero at all {count:,} points of an importance sample. Raise "
                "max_calls, or narrow the prior to where the likelihood can be above zero."
            )
        return cls(sample, probe(target, blend, sample), sighted)

    @property
    def error(self) -> float:
        return math.hypot(self.sample.error, self.probe.beyond + self.sighted)

    @property
    def largest(self) -> float:
        return float(self.sample.weights.max())

    @property
    def failure(self) -> Notice | None:
        remedy = "Raise max_calls, or use parameters in which the posterior is nearer to normal."
        is_open = self.probe.escaped >= _MOST_ESCAPED or self.probe.beyond > _MOST_BEYOND
        if is_open or self.sighted > _MOST_SIGHTED:
            cause = "part of the posterior lies beyond the sampler's reach, so it may be too low."
            return not_converged(f"{cause} {remedy}")
        if not (self.largest < _MOST_WEIGHT and self.error < _MOST_ERROR):
            cause = f"one point carries {self.largest:.1%} of it, so its error is unsure."
            return not_converged(f"{cause} {remedy}")
        return None

    def meets(self, precision: float) -> bool:
        return not self.failure and max(self.error, 3 * self.largest) < precision

    def growth(self, precision: float) -> float:
        """While the proposal is still spreading, more points would only be wasted."""
        if self.probe.escaped >= _MOST_ESCAPED:
            return 1
        most = 16 if self.largest < self.sample.error / 2 else 2
        return float(np.clip(2 * (self.sample.error / precision) ** 2, 2, most))

    def estimate(self, target: Target, precision: float) -> Estimate:
        sample, notices = self.sample, (self.failure,) if self.failure else ()
        if not notices and self.error > precision:
            text = f"The error is above the precision of {precision:g}: calls or memory ran out."
            notices = (Notice(text, "precision"),)
        diagnostics = {
            "effective_sample_size": sample.efficiency * len(sample.points),
            "largest_weight": self.largest,
            "mass_beyond_the_sample": self.probe.beyond,
        }
        posterior = target.posterior(sample.points, sample.log_weights)
        return Estimate(sample.log_evidence, self.error, diagnostics, notices, *posterior)


def _pooled(
    target: Target, pool: Floats, masses: Floats, sample: Sample, frontier: Floats
) -> tuple[Floats, Floats]:
    """The points to fit to, each with about the number of independent draws that it is worth."""
    weights = np.minimum(sample.weights, sample.ceiling)
    masses = np.append(masses / 2, weights / weights.sum() * effective_count(weights))
    each = min(_PROBE_SHARE * masses.sum() / max(len(frontier), 1), 1)
    masses = np.append(masses, np.full(len(frontier), each))
    most = max(8192, 8 * target.dimension**2, min(len(sample.points) // 4, 2**15))
    rows, masses = thin(masses, most, target.rng.random())
    return np.vstack([pool, sample.points.free, frontier])[rows], masses
