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
from bayesavg.core.weights import log_sum, normalise

_TOLERANCE = 1e-9
_LEAST_SLOPE = 0.25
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
            text = (
                f"Bridge sampling did not converge: it was cut short at iteration "
                f"{self.iterations}. Raise max_iterations."
            )
            return [Notice(text, "not-converged", doubtful=True)]
        if self.overlap < _LEAST_OVERLAP:
            text = (
                "Bridge sampling did not converge: the proposal and the posterior share only about "
                f"{self.overlap:.2g} points, so neither the estimate nor its error can be trusted. "
                "Use more draws, or parameters in which the posterior is nearer to normal."
            )
            return [Notice(text, "not-converged", doubtful=True)]
        if abs(self.mismatch) > _MOST_MISMATCH:
            text = (
                f"The draws do not follow the density: they miss it by {abs(self.mismatch):.0f} "
                "standard errors. Check that the chains converged, and that the density is this "
                "model's likelihood times its prior, in the same parameters and order as the draws."
            )
            return [Notice(text, "mismatch", doubtful=True)]
        return []


def bridge(
    at_posterior: Floats, at_proposal: Floats, max_iterations: int = 100, worth: float = 1.0
) -> Bridge:
    """Estimate log Z from log(unnormalised posterior / proposal) at two sets of points.

    `at_posterior` is finite, and (chain, draw) in the order drawn. The proposal must not have been
    fitted to these draws. `at_proposal` is (replicate, point), and may hold -inf. Only replicates
    need be independent: pass quasi-random points as scrambled sets, and plain ones as (n, 1).
    `worth` is how many independent points each proposal point counts for in the bridge.
    """
    centre = float(np.median(at_posterior))
    posterior, proposal = at_posterior - centre, at_proposal - centre
    if not np.isfinite(proposal).any():
        return Bridge(math.nan, math.inf, 0, True, 0.0, 0.0)
    posterior_size = min(_effective_size(np.tanh(posterior / 2)), posterior.size)
    tilt = math.log(posterior_size / (worth * proposal.size))

    shift, step, iteration = tilt, math.inf, 0
    while abs(step) > _TOLERANCE and iteration < max_iterations:
        iteration += 1
        first, second = _Side.of(-posterior - shift), _Side.of(proposal + shift)
        # Newton's method. The slope is near one, where this is Meng and Wong's iteration.
        slope = first.slope + second.slope
        step = (second.log_mean - first.log_mean - tilt) / max(slope, _LEAST_SLOPE)
        shift -= step

    variance = _chain_variance(first.shares) + _replicate_variance(second.shares)
    # The two slopes sum to one only if the draws follow the density.
    slope_variance = _chain_variance(first.influence) + max(
        _replicate_variance(second.influence), float(second.influence.var()) / proposal.size
    )
    return Bridge(
        log_evidence=centre + tilt - shift,
        error=math.sqrt(variance) + _TOLERANCE * (1 + abs(centre) * 1e-6),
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
        shares, rest = normalise(log_terms) * x.size, -np.expm1(log_terms)
        slope = float((shares * rest).mean())
        return cls(log_sum(log_terms) - math.log(x.size), shares, slope, shares * (rest - slope))


def _effective_size(values: Floats) -> float:
    size = float(effective_size(values))
    return size if size > 0 else values.size  # Constant values have none.


def _chain_variance(values: Floats) -> float:
    """The variance of the mean of (chain, draw) values."""
    return float(values.var(ddof=1)) / _effective_size(values)


def _replicate_variance(values: Floats) -> float:
    return float(values.mean(axis=1).var(ddof=1)) / len(values)
