"""Adaptive tempering: a population follows prior x likelihood^power from power 0 to 1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.weights import log_sum, normalise
from bayesavg.marginal.climbing import climb
from bayesavg.marginal.mixture import SkirtedNormals
from bayesavg.marginal.mixture_fit import first_guess
from bayesavg.marginal.moves import Chains, Kernel
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Points, Target, effective_count, resample

_MOST_STAGES, _MOST_SETTLING = 2000, 60
_PATIENCE, _LEAST_LEAP = 4, 7.0


@dataclass(frozen=True)
class Pace:
    particles: int
    overlap: float
    """The effective share of the particles that each rise in the power keeps."""
    memory: float
    most_sweeps: int
    max_calls: int
    """Past this many calls, the next stage is the last."""


@dataclass(frozen=True)
class Stage:
    power: float
    points: Points
    log_evidence: float
    """Up to this power. It is biased, since the moves were tuned on the points they moved."""
    kernel: Kernel
    sweeps: int
    rushed: bool
    """Whether the budget forced a larger rise than the particles could follow."""

    @property
    def trace(self) -> Points:
        """A few of the points, to keep."""
        d = self.points.free.shape[1]
        return self.points[np.arange(0, len(self.points), max(4, d // 4))]


def temper(target: Target, scouts: Points, pace: Pace) -> Iterator[Stage]:
    """`scouts` are draws from the prior, in any number."""
    points = scouts[np.isfinite(scouts.log_likelihood)]
    power, log_evidence = 0.0, math.log(len(points) / len(scouts))
    kernel = Kernel.of(Proposal(first_guess((points if len(points) > 20 else scouts).free)))
    start, stages = target.caller.calls, 0
    while power < 1:
        stages += 1
        worth = pace.overlap * min(len(points), pace.particles)
        rise = _rise(points.log_likelihood, 1 - power, worth)
        spent = target.caller.calls >= pace.max_calls or stages == _MOST_STAGES
        rushed = spent and rise < 1 - power
        rise, power = (1 - power, 1.0) if spent or rise == 1 - power else (rise, power + rise)
        log_weights = rise * points.log_likelihood
        log_evidence += log_sum(log_weights) - math.log(len(points))
        weights = normalise(log_weights)

        proposal = kernel.proposal.adapted(points.free, weights, 2, straighten=stages % 3 == 1)
        kernel = replace(kernel, proposal=proposal)
        starts = points[resample(weights, pace.particles, target.rng)]
        chains = Chains(target, starts, partial(Points.tempered, power=power), kernel)
        chains.mix(pace.memory, pace.most_sweeps, pace.max_calls)
        points, kernel = chains.points, chains.kernel
        stages_left = -math.log(power) / math.log1p(rise / max(power - rise, power / 10))
        target.caller.expect((target.caller.calls - start) / stages * (stages_left + 4))
        yield Stage(power, points, log_evidence, kernel, chains.sweeps, rushed)


def settle(target: Target, stage: Stage, max_calls: int) -> tuple[Stage, int]:
    """Go on moving posterior points, and refitting, until their mean log density stops drifting.

    It drifts if the points lagged behind the tempering, as they do at the mouth of a funnel. The
    count is of the rounds in which it did.
    """
    history, kernel, drifted, calm = [stage.points], stage.kernel, 0, 0
    while calm < 2 and len(history) < _MOST_SETTLING and target.caller.calls < max_calls:
        recent = Points.joined(history[-2:]).free
        proposal = kernel.proposal.adapted(recent, np.ones(len(recent)), 1, straighten=True)
        posterior = partial(Points.tempered, power=1.0)
        chains = Chains(target, history[-1], posterior, replace(kernel, proposal=proposal))
        kernel = chains.mix(0.12, 12, max_calls).kernel
        changes = chains.points.log_posterior - history[-3:][0].log_posterior
        drifts = bool(abs(changes.mean()) > 2.5 * changes.std() / math.sqrt(len(changes)))
        history.append(chains.points)
        is_easy = chains.sweeps < 3 and not proposal.straightened
        drifted, calm = drifted + drifts, 0 if drifts else calm + 1 + is_easy
        if drifts and drifted % _PATIENCE == 0:
            reached = replace(stage, points=history[-1], kernel=kernel)
            if leap := _leap(target, reached, max_calls):
                stage, history, kernel = leap, [leap.points], leap.kernel
    return replace(stage, points=history[-1], kernel=kernel), drifted


def _leap(target: Target, stage: Stage, max_calls: int) -> Stage | None:
    """The points moved to the peak that they are creeping towards, if it holds nearly all mass.

    Under vague priors, an error variance and its coefficients must shrink together by many powers
    of ten. Newton's method gets there far sooner than the chains.
    """
    points, count = stage.points, len(stage.points)
    best, plain = points[np.array([points.log_posterior.argmax()])], stage.kernel.proposal.plain
    frame = plain.factors[plain.read(best.free).shares.argmax()]
    peaks = climb(target, best, frame, 0.01, 60, min(max_calls, target.caller.calls + 10 * count))
    if not peaks.smooth[0] or target.caller.calls + count > max_calls:
        return None
    normal = SkirtedNormals(np.ones(1), peaks.free, peaks.frames)
    drawn = target.at(normal.sample(target.rng, count))
    log_weights = drawn.log_posterior - normal.log_density(drawn.free)
    log_evidence, weights = log_sum(log_weights) - math.log(count), normalise(log_weights)
    if not (log_evidence > stage.log_evidence + _LEAST_LEAP and effective_count(weights) > 30):
        return None
    points, kernel = drawn[resample(weights, count, target.rng)], Kernel.of(Proposal(normal))
    return replace(stage, points=points, log_evidence=log_evidence, kernel=kernel)


def _rise(log_likelihoods: Floats, most: float, count: float) -> float:
    """The rise in power, up to `most`, whose weights are worth `count` points."""
    gaps = log_likelihoods - log_likelihoods.max()

    def keeps_enough(rise: float) -> bool:
        return effective_count(np.exp(np.maximum(rise * gaps, -100))) >= count

    if keeps_enough(most):
        return most
    low, high = math.log(0.01) - math.log(-gaps.min()), math.log(most)
    while high - low > 0.02:
        middle = (low + high) / 2
        low, high = (middle, high) if keeps_enough(math.exp(middle)) else (low, middle)
    return min(math.exp(low), most)
