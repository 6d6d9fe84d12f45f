"""The optimal bridge between a posterior and a proposal, and its error.

With r = log(unnormalised posterior / proposal) and s = logistic(r - log Z + log(n1 / n2)), the
estimate of log Z solves n2 mean(s over the proposal) = n1 mean(1 - s over the posterior).
Meng and Wong (1996), Statistica Sinica 6, 831-860. n1 and n2 are effective sizes.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.autocorrelation import effective_size
from bayesavg.core.errors import Notice
from bayesavg.marginal.averages import chain_variance, log_mean, replicate_variance
from bayesavg.marginal.estimate import not_converged

_TOLERANCE = 1e-9
_LEAST_SLOPE = 0.25
_LEAST_ODDS = 0.03
"""With less weight on the draws, the bridge would be importance sampling, with its wild tails."""
_FEW_DRAWS, _FEW_REPLICATES = 8, 3
"""A variance from n values grows by this over n, so that normal intervals cover as Student's do."""
_UNSEEN = 1.0
"""Tails that no point reached hold about this many points' worth of mass, which no spread shows."""
_LEAST_OVERLAP = 15
_MOST_MISMATCH = 5.0


@dataclass(frozen=True, slots=True)
class Bridge:
    log_evidence: float
    error: float
    iterations: int
    settled: bool
    """Whether the iteration reached its solution."""
    overlap: float
    """The effective number of points in the region that both distributions share."""
    mismatch: float
    """In standard errors, how far the draws are from following the density."""

    @property
    def notices(self) -> list[Notice]:
        """Reasons to doubt the estimate."""
        if not self.settled:
            reason = (
                f"the bridge was cut short at iteration {self.iterations}. Raise max_iterations."
            )
            return [not_converged(reason)]
        if self.overlap < _LEAST_OVERLAP:
            reason = (
                f"the proposal and the posterior share only about {self.overlap:.2g} points. Use "
                "more draws, or parameters in which the posterior is nearer to normal."
            )
            return [not_converged(reason)]
        if abs(self.mismatch) > _MOST_MISMATCH:
            reason = (
                f"the draws do not follow the density: they miss it by {abs(self.mismatch):.0f} "
                "standard errors. Check that the chains converged, and that the density is this "
                "model's likelihood times its prior, in the same parameters and order as the "
                "draws. Leave derived quantities out of the draws."
            )
            return [not_converged(reason)]
        return []


def bridge(
    at_posterior: Floats,
    at_proposal: Floats,
    max_iterations: int = 100,
    worth: float = 1.0,
    most_effective: float = math.inf,
) -> Bridge:
    """Estimate log Z from log(unnormalised posterior / proposal) at two sets of points.

    `at_posterior` is finite, and (chain, draw) in the order drawn. The proposal must not have been
    fitted to these draws. `at_proposal` is (replicate, point), and may hold -inf. Only replicates
    need be independent: pass quasi-random points as scrambled sets, and plain ones as (n, 1).
    `worth` is how many independent points each proposal point counts for in the bridge, and
    `most_effective` caps the draws' effective size, which skewed terms would overstate.
    """
    centre = float(np.median(at_posterior))
    posterior, proposal = at_posterior - centre, at_proposal - centre
    if not np.isfinite(proposal).any():
        return Bridge(math.nan, math.inf, 0, True, 0.0, 0.0)
    posterior_size = min(
        float(effective_size(np.tanh(posterior / 2))), posterior.size, most_effective
    )
    tilt = math.log(max(posterior_size / (worth * proposal.size), _LEAST_ODDS))

    shift, step, iteration = tilt, math.inf, 0
    while abs(step) > _TOLERANCE and iteration < max_iterations:
        iteration += 1
        first, second = _Side.of(-posterior - shift), _Side.of(proposal + shift)
        # Newton's method. The slope is near one, where this is Meng and Wong's iteration.
        slope = first.slope + second.slope
        step = (second.log_mean - first.log_mean - tilt) / max(slope, _LEAST_SLOPE)
        shift -= step

    caution = _hidden_spread(first, second, tilt) * (1 + _FEW_DRAWS / posterior_size)
    variance, slope_variance = (
        caution * chain_variance(terms, most_effective) for terms in (first.shares, first.influence)
    )
    variance += replicate_variance(second.shares) * (1 + _FEW_REPLICATES / len(proposal))
    # The two slopes sum to one only if the draws follow the density.
    slope_variance += max(
        replicate_variance(second.influence), float(second.influence.var()) / proposal.size
    )
    return Bridge(
        log_evidence=centre + tilt - shift,
        error=math.sqrt(variance + (_UNSEEN / proposal.size) ** 2),
        iterations=iteration,
        settled=abs(step) <= _TOLERANCE,
        overlap=posterior_size * math.exp(first.log_mean),
        mismatch=(1 - slope) / math.sqrt(slope_variance + 1e-12),
    )


@dataclass(frozen=True, slots=True)
class _Side:
    """The terms logistic(x) of one side of the bridge's equation."""

    log_mean: float
    shares: Floats
    """Each term over their mean."""
    slope: float
    """The derivative of `log_mean` as every x rises."""
    influence: Floats
    """Each point's part in the error of `slope`."""

    @classmethod
    def of(cls, x: Floats) -> "_Side":
        log_terms = -np.logaddexp(0, -x)
        (mean, shares), rest = log_mean(log_terms), -np.expm1(log_terms)
        slope = float((shares * rest).mean())
        return cls(mean, shares, slope, shares * (rest - slope))


def _hidden_spread(first: _Side, second: _Side, tilt: float) -> float:
    """The posterior terms' variance as all points show it, over that in the draws; at least one.

    The terms dip in the posterior's tails. A slow chain may miss those, and then look precise.
    """
    own, other = (side.shares * math.exp(side.log_mean) for side in (first, second))
    mean = math.exp(first.log_mean)
    # Each point counts by the chance that it came from the posterior.
    pooled = ((1 - own) * (own - mean) ** 2).mean()
    pooled += (other * (1 - other - mean) ** 2).mean() * math.exp(-tilt)
    return max(float(pooled / (own.var() + 1e-300)), 1.0)
