"""What importance sampling draws from: the prior, blended with approximations to the posterior."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.weights import log_sum, normalise
from bayesavg.marginal import quasi
from bayesavg.marginal.estimate import REPLICATES, replicate_error
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Points, Target, effective_count

_LEAST_SHARE = 0.01
_BATCH_NUMBERS, _MOST_NUMBERS = 2**20, 2**24


@dataclass(frozen=True)
class Sample:
    """Weighted points, in replicates of equal size that are independent of each other."""

    points: Points
    log_weights: Floats
    origins: Floats
    """(part, point): the chance that the point came from each part of the blend."""

    @cached_property
    def weights(self) -> Floats:
        return normalise(self.log_weights)

    @cached_property
    def log_evidence(self) -> float:
        return log_sum(self.log_weights) - math.log(len(self.points))

    @property
    def error(self) -> float:
        """The largest weight counts again, for the larger ones that may not have been drawn."""
        between = replicate_error(self.weights.reshape(REPLICATES, -1).sum(axis=1)) * REPLICATES
        # Sampling stops when the spread is small, which may be luck. The error that independent
        # points would have is known more exactly, so lean towards it.
        independent = float(self.weights.std()) * math.sqrt(len(self.weights))
        return math.hypot(max(between, min(independent, 1.2 * between)), self.weights.max())

    @cached_property
    def ceiling(self) -> float:
        """The weight at which the heaviest few points are capped for fitting."""
        rank = min(int(math.sqrt(len(self.points)) / 4), int(np.count_nonzero(self.weights)))
        return float(np.partition(self.weights, -rank)[-rank])

    @property
    def efficiency(self) -> float:
        return effective_count(self.weights) / len(self.points)


@dataclass(frozen=True)
class Blend:
    """The prior's share bounds the weights wherever the likelihood is bounded."""

    proposals: tuple[Proposal, ...]
    shares: Floats
    """The prior's comes last."""

    @classmethod
    def of(cls, proposals: list[Proposal], shares: list[float]) -> Self:
        return cls(tuple(proposals), np.array(shares) / sum(shares))

    def log_terms(self, points: Points) -> Floats:
        logs = [*(each.log_density(points.free) for each in self.proposals), points.log_prior]
        return np.asarray(logs + np.log(self.shares)[:, None])

    def log_density(self, points: Points) -> Floats:
        return np.asarray(np.logaddexp.reduce(self.log_terms(points)))

    def sample(self, target: Target, count: int) -> Sample:
        d, each = target.dimension, count // REPLICATES
        groups = np.array_split(range(REPLICATES), min(count * d // _BATCH_NUMBERS + 1, REPLICATES))
        uniforms = (quasi.uniforms(target.rng, len(group), each, d + 1) for group in groups)
        batches = [target.at(self._drawn(target, part.reshape(-1, d + 1))) for part in uniforms]
        points, terms = Points.joined(batches), np.hstack([*map(self.log_terms, batches)])
        largest = terms.max(axis=0)
        totals = (terms := np.exp(np.maximum(terms - largest, -200))).sum(axis=0)
        log_weights = points.log_posterior - largest - np.log(totals)
        return Sample(points, np.fmax(log_weights, -math.inf), terms / totals)

    def better_shares(self, sample: Sample) -> Floats:
        """Shares under which this sample's weights would have varied less."""
        squares, factors = sample.weights**2, np.ones(len(self.shares))
        for _ in range(5):
            slopes = sample.origins @ (squares / (factors @ sample.origins) ** 2) / self.shares
            shares = self.shares * factors * slopes
            shares = np.maximum(shares / shares.sum(), _LEAST_SHARE)
            factors = shares / shares.sum() / self.shares
        return np.asarray(self.shares * factors)

    def _drawn(self, target: Target, uniforms: Floats) -> Floats:
        ends = np.cumsum(self.shares)
        parts = np.searchsorted(ends[:-1], uniforms[:, 0])
        uniforms[:, 0] = (ends[parts] - uniforms[:, 0]) / self.shares[parts]
        free = np.empty((len(uniforms), target.dimension))
        for part, proposal in enumerate(self.proposals):
            free[parts == part] = proposal.from_uniforms(uniforms[parts == part])
        if (last := parts == len(self.proposals)).any():
            free[last] = target.prior.sample_free(target.rng, int(last.sum()))
        return free


def affordable(wanted: float, calls: float, dimension: int) -> int:
    """A sample size within the calls and memory: a power of two, at which Sobol' points balance."""
    most = max(min(wanted, calls, _MOST_NUMBERS / (dimension + 4)), REPLICATES)
    return 1 << int(math.log2(most))
