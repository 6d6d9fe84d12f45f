"""Approximations at a peak: Laplace's, and Schwarz's BIC. Neither has an error estimate."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.weights import log_sum
from bayesavg.marginal import quasi
from bayesavg.marginal.climbing import Height, Peaks, calls_per_step, climb
from bayesavg.marginal.estimate import Estimate, not_converged
from bayesavg.marginal.mixture import SkirtedNormals
from bayesavg.marginal.mixture_fit import first_guess
from bayesavg.marginal.modes import Modes, component_at, find_modes, most_isolated
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import POSTERIOR_DRAWS, Points, Settings, Target
from bayesavg.marginal.transforms import log_standard_normal

_TOLERANCE, _MOST_STEPS = 1e-7, 100
_CHECK_POINTS, _MOST_CORRECTION, _MOST_MISSED = 512, 0.2, 0.02


@dataclass(frozen=True)
class Summit:
    normal: SkirtedNormals
    """One component, at the highest peak found."""
    log_evidence: float
    smooth: bool
    modes: Modes

    @property
    def notices(self) -> tuple[Notice, ...]:
        """For methods that describe this peak alone."""
        text = "The posterior has several modes, and this method covers one. Use method='auto'."
        return (Notice(text, "modes", doubtful=True),) if self.modes.missed > _MOST_MISSED else ()


def laplace(target: Target, _: Settings) -> Estimate:
    """The normal approximation at the mode, in free coordinates."""
    summit = find_summit(target)
    normal, log_evidence, notices = summit.normal, summit.log_evidence, summit.notices
    log_weights = weigh_normal(target, normal, min(_CHECK_POINTS, target.calls_left))[1]
    correction = log_sum(log_weights) - math.log(len(log_weights)) - log_evidence
    if not summit.smooth:
        notices += (not_converged("no smooth peak was found. Use method='auto'."),)
    elif not abs(correction) < _MOST_CORRECTION:
        text = (
            f"The posterior is far from normal: a small importance sample moves Laplace's log "
            f"evidence by {correction:+.2f}. Use method='auto'."
        )
        notices += (Notice(text, "approximation", doubtful=True),)
    diagnostics = {"importance_correction": correction}
    return Estimate(log_evidence, None, diagnostics, notices, normal_draws(target, normal))


def bic(target: Target, settings: Settings) -> Estimate:
    """Minus half the BIC: max log likelihood - (d / 2) log n. The prior only gives the bounds."""
    if settings.observations is None:
        raise InputError("The BIC needs the sample size: pass observations=n.")
    _, peaks = _climb(target, lambda points: points.log_likelihood)
    best = int(peaks.heights.argmax())
    log_evidence = peaks.heights[best] - target.dimension / 2 * math.log(settings.observations)
    failure = not_converged("the likelihood was still rising, and may have no maximum.")
    notices = () if peaks.settled[best] else (failure,)
    diagnostics = {"bic": -2 * log_evidence, "parameters": target.dimension}
    return Estimate(log_evidence, None, diagnostics, notices)


def find_summit(target: Target) -> Summit:
    scouts, peaks = _climb(target, lambda points: points.log_posterior)
    best = int(peaks.heights.argmax())
    normal = component_at(target, peaks, best)
    log_evidence = float(peaks.heights[best] + normal.log_volumes[0])
    seen = Points.joined([scouts, target.at(peaks.free)])
    modes = find_modes(target, seen, Proposal(normal), log_evidence)
    return Summit(normal, log_evidence, bool(peaks.smooth[best]), modes)


def weigh_normal(target: Target, normal: SkirtedNormals, count: int) -> tuple[Floats, Floats]:
    """Quasi-random standard scores, and the log of posterior / normal at the points they give."""
    scores = ndtri(quasi.uniforms(target.rng, 1, count, target.dimension)[0])
    points = target.at(normal.means + scores @ normal.factors[0].T)
    log_normal = log_standard_normal(scores) - np.linalg.slogdet(normal.factors[0])[1]
    return scores, points.log_posterior - log_normal


def normal_draws(target: Target, normal: SkirtedNormals) -> Floats:
    scores = target.rng.standard_normal((POSTERIOR_DRAWS, target.dimension))
    return target.prior.decode(normal.means + scores @ normal.factors[0].T)[0]


def _climb(target: Target, height: Height) -> tuple[Points, Peaks]:
    if target.prior.discrete:
        raise InputError("This method needs continuous parameters. Use method='auto'.")
    scouts = target.scout(min(200 + 40 * target.dimension, target.max_calls // 8), 20)
    frame = 0.1 * first_guess(scouts.free).factors[0]
    scouts = scouts[np.isfinite(scouts.log_posterior)]
    ranked = most_isolated(Points(scouts.free, np.zeros(len(scouts)), height(scouts)))
    starts = scouts[ranked[: np.clip(500 // calls_per_step(target.dimension), 1, 4)]]
    max_calls = target.max_calls // 2
    return scouts, climb(target, starts, frame, _TOLERANCE, _MOST_STEPS, max_calls, height=height)
