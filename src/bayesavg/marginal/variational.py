"""The variational lower bound on the evidence, over normal distributions of free coordinates.

The likelihood has no gradient, so natural-gradient steps come from Stein's lemma: with r the log
of posterior / normal and z the standard scores, the gradient is E[z r] and the Hessian is
E[(z z' - I) r] - I.
"""

import math

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.weights import log_sum
from bayesavg.marginal.estimate import Estimate, not_converged
from bayesavg.marginal.laplace import find_summit, normal_draws, weigh_normal
from bayesavg.marginal.mixture import SkirtedNormals
from bayesavg.marginal.target import Settings, Target

_MOST_STEPS, _LEAST_GAIN, _MOST_GAP = 100, 1e-3, 0.2


def variational(target: Target, _: Settings) -> Estimate:
    summit = find_summit(target)
    normal, notices, d = summit.normal, summit.notices, target.dimension
    count = 1 << int(math.log2(min(max(2048, 4 * d * d), target.calls_left / 8)))
    bounds: list[float] = []
    while True:
        scores, log_weights = weigh_normal(target, normal, count)
        if not np.isfinite(log_weights).all():
            raise InputError(
                "The variational bound is -inf, since the likelihood or prior is zero for part of "
                "every normal approximation. Use method='auto'."
            )
        bounds.append(float(log_weights.mean()))
        noise = float(log_weights.std()) / math.sqrt(count)
        rise = (sum(bounds[-3:]) - sum(bounds[-6:-3])) / 3 if len(bounds) > 5 else math.inf
        is_level = abs(rise) < _LEAST_GAIN + noise
        if is_level or len(bounds) == _MOST_STEPS or target.calls_left < count:
            break
        normal = _stepped(normal, scores, log_weights - bounds[-1])
    if not is_level:
        notices += (not_converged("the bound was still changing. Use method='auto'."),)
    gap = log_sum(log_weights) - math.log(count) - bounds[-1]
    if gap > _MOST_GAP:
        text = f"The bound is loose: the log evidence is at least about {gap:.2f} higher."
        notices += (Notice(f"{text} Use method='auto'.", "approximation", doubtful=True),)
    diagnostics = {"error_of_the_bound": noise, "estimated_gap": gap, "steps": len(bounds)}
    return Estimate(bounds[-1], None, diagnostics, notices, normal_draws(target, normal))


def _stepped(normal: SkirtedNormals, scores: Floats, residuals: Floats) -> SkirtedNormals:
    """Half a step, and never so far that a variance changes by more than a factor of two."""
    gradient = residuals @ scores / len(scores)
    bends, axes = np.linalg.eigh((scores.T * residuals) @ scores / len(scores))
    factor = normal.factors[0] @ (axes / np.sqrt((1 - bends / 2).clip(0.5, 2)))
    step = (gradient @ axes) / np.sqrt(np.maximum(1 - bends / 2, 0.5)) / 2
    step /= max(np.linalg.norm(step), 1.0)
    return SkirtedNormals(normal.weights, normal.means + factor @ step, factor[None])
