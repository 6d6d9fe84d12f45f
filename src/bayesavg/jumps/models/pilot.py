"""A first look at each model on its own."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Self

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.marginal.auto import auto
from bayesavg.marginal.estimate import Estimate
from bayesavg.marginal.mixture_fit import first_guess
from bayesavg.marginal.moves import Chains, Kernel
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Points, Settings, Target

_SETTINGS = Settings(precision=0.05, particles=None, observations=None)
_LOG_POSTERIOR = attrgetter("log_posterior")


@dataclass(frozen=True)
class Pilot:
    target: Target
    estimate: Estimate
    """It tunes the sampler and checks its answer, but is no part of that answer."""
    points: Points
    """Draws from the posterior."""
    kernel: Kernel

    @classmethod
    def of(cls, target: Target) -> Self:
        estimate = auto(target, _SETTINGS)
        assert estimate.draws is not None
        points = target.at(target.prior.encode(estimate.draws))
        points = points[np.isfinite(points.log_posterior)]
        proposal = Proposal(first_guess(points.free))
        if not target.prior.discrete:  # Else each value's draws sit on one point, until they move.
            proposal = _fitted(proposal, points.free)
        chains = Chains(target, points, _LOG_POSTERIOR, Kernel.of(proposal))
        chains.mix(0.2, 12 if target.prior.discrete else 4, target.caller.calls + 12 * len(points))
        kernel = Kernel(_fitted(proposal, chains.points.free), chains.kernel.chances)
        return cls(target, estimate, chains.points, kernel)

    @property
    def proposal(self) -> Proposal:
        return self.kernel.proposal

    def moved(self, points: Points) -> Points:
        """One Metropolis step within the model."""
        chains = Chains(self.target, points, _LOG_POSTERIOR, self.kernel)
        chains.sweep()
        return chains.points

    def values(self, free: Floats) -> Floats:
        return self.target.prior.decode(free)[0]


def _fitted(proposal: Proposal, free: Floats) -> Proposal:
    return proposal.adapted(free, np.ones(len(free)), 3, straighten=True)
