"""Metropolis moves for a population of points, guided by a mixture fitted to it.

Each proposal leaves the mixture invariant: a fresh draw from it, or a Crank-Nicolson step within
the component that the point came from (Cotter et al. 2013, Statistical Science 28, 424-446). So
the better the mixture fits, the longer the steps that are accepted, in any dimension.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from bayesavg.core.arrays import Floats, Ints
from bayesavg.marginal.mixture import FREEDOM, SKIRT, Reading
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Points, Target

LogTarget = Callable[[Points], Floats]

# The first is the fresh draw, which may change component.
_STEPS = np.array([1.0, 0.9, 0.6, 0.35, 0.2, 0.1, 0.03, 0.01])
_KEPT = np.sqrt(1 - _STEPS**2)
_LEAST_CHANCES = np.array([0.15, 0.02, 0.02, 0.02, 0.01, 0.01, 0.005, 0.005])


@dataclass(frozen=True)
class Kernel:
    proposal: Proposal
    chances: Floats
    """Of each length of step."""

    @classmethod
    def of(cls, proposal: Proposal) -> Self:
        return cls(proposal, _LEAST_CHANCES / _LEAST_CHANCES.sum())

    @classmethod
    def local(cls, proposal: Proposal) -> Self:
        """For places that the proposal fits badly."""
        return cls(proposal, np.array([0.15, 0.1, 0.2, 0.25, 0.15, 0.08, 0.05, 0.02]))


class Chains:
    """One Markov chain from each point."""

    def __init__(self, target: Target, points: Points, log_target: LogTarget, kernel: Kernel):
        self.points, self.kernel, self.sweeps = points, kernel, 0
        self._target, self._log_target = target, log_target
        self._inner, self._reading = self._read(points)
        self._heights = log_target(points)
        self._memories = np.ones(len(points))
        self._tried, self._accepted = np.zeros((2, len(_STEPS)))

    @property
    def memory(self) -> float:
        """About how much the chains are still correlated with where they started."""
        return float(self._memories.mean())

    def mix(self, memory: float, most_sweeps: int, max_calls: int) -> Self:
        """Sweep until little memory is left, moving effort to the steps that do most."""
        while self.memory > memory and self.sweeps < most_sweeps:
            if self._target.caller.calls + len(self.points) * bool(self.sweeps) > max_calls:
                break
            self.sweep()
            gains = ((1 - _KEPT) * self._accepted / (self._tried + 5)) ** 2 + 1e-300
            chances = _LEAST_CHANCES + (1 - _LEAST_CHANCES.sum()) * gains / gains.sum()
            self.kernel = replace(self.kernel, chances=chances)
        return self

    def sweep(self) -> None:
        rng, count = self._target.rng, len(self.points)
        kinds = _choose(self.kernel.chances, rng, count)
        proposed = self._target.at(self.kernel.proposal.backward(self._proposals(kinds, rng)))
        old, (inner, new) = self._reading, self._read(proposed)
        heights = self._log_target(proposed)
        gain = heights - new.log_density - (self._heights - old.log_density)
        accepted = gain > -rng.exponential(size=count)

        self.points = Points.joined([self.points, proposed])[np.arange(count) + count * accepted]
        pairs = zip(vars(new).values(), vars(old).values(), strict=True)
        self._reading = Reading(*(np.where(accepted, *pair) for pair in pairs))
        self._heights = np.where(accepted, heights, self._heights)
        self._inner = np.where(accepted[:, None], inner, self._inner)
        self._memories[accepted] *= _KEPT[kinds[accepted]]
        self._tried += np.bincount(kinds, minlength=len(_STEPS))
        self._accepted += np.bincount(kinds, accepted, len(_STEPS))
        self.sweeps += 1

    def _read(self, points: Points) -> tuple[Floats, Reading]:
        inner, log_jacobian = self.kernel.proposal.forward(points.free)
        reading = self.kernel.proposal.mixture.read(inner)
        return inner, replace(reading, log_density=reading.log_density + log_jacobian)

    def _proposals(self, kinds: Ints, rng: Generator) -> Floats:
        mixture, reading, free = self.kernel.proposal.mixture, self._reading, self._inner
        rows, fresh = np.arange(len(free)), kinds == 0
        own = (reading.shares.cumsum(axis=0)[:-1] < rng.random(len(free))).sum(axis=0)
        components = np.where(fresh, _choose(mixture.weights, rng, len(free)), own)
        heavy = rng.random(len(free)) < np.where(fresh, SKIRT, reading.heavy[own, rows])
        # A Student t is a normal whose variance is random. Draw that, given the point if it stays.
        squares, freedom = reading.squares[own, rows] * ~fresh, mixture.dimension * ~fresh
        scales = _STEPS[kinds]
        scales[heavy] *= np.sqrt(
            (FREEDOM + squares[heavy]) / rng.chisquare(FREEDOM + freedom[heavy])
        )
        steps = mixture.stretched(scales[:, None] * rng.standard_normal(free.shape), components)
        centres = mixture.means[components]
        return np.asarray(centres + _KEPT[kinds, None] * (free - centres) + steps)


def _choose(chances: Floats, rng: Generator, count: int) -> Ints:
    return np.searchsorted(np.cumsum(chances[:-1]), rng.random(count))
