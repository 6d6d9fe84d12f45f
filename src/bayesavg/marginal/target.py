"""A model as its estimators see it: a posterior over free coordinates, and a budget of calls."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.marginal.calls import Caller
from bayesavg.marginal.prior import Prior

POSTERIOR_DRAWS = 4000

_NEGLIGIBLE = 100.0
_SCOUTS_PER_PARTICLE = 16
_MOST_NUMBERS = 2**24


@dataclass(frozen=True)
class Settings:
    precision: float
    particles: int | None
    observations: int | None


@dataclass(frozen=True)
class Points:
    free: Floats
    log_prior: Floats
    """In free coordinates."""
    log_likelihood: Floats

    def __len__(self) -> int:
        return len(self.free)

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(self.free[rows], self.log_prior[rows], self.log_likelihood[rows])

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> Self:
        columns = zip(*((p.free, p.log_prior, p.log_likelihood) for p in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @property
    def log_posterior(self) -> Floats:
        """Not normalised: its integral is the evidence."""
        return self.log_prior + self.log_likelihood

    def tempered(self, power: float) -> Floats:
        return self.log_prior + power * self.log_likelihood


class Target:
    """Without `excuse`, every failure of the likelihood is an error."""

    def __init__(
        self,
        prior: Prior,
        caller: Caller,
        rng: Generator,
        max_calls: int,
        excuse: Callable[[Floats], None] | None = None,
    ) -> None:
        self.prior, self.caller, self.rng, self.max_calls = prior, caller, rng, max_calls
        self.dimension, self._excuse = prior.dimension, excuse
        self._rarest, self._peak, self._prior_at_peak = math.inf, -math.inf, math.inf

    @property
    def calls_left(self) -> int:
        return self.max_calls - self.caller.calls

    def at(self, free: Floats) -> Points:
        """Evaluate the model, except where the prior rules out any mass.

        Heavy-tailed proposals reach absurd values, at which sound likelihoods overflow. The cut
        lies far beyond the prior's draws, and recedes as the posterior moves into the prior's tail.
        """
        values, log_prior = self.prior.decode(free)
        conflict = max(self._rarest - self._prior_at_peak, 0.0)
        possible = log_prior > self._rarest - 2 * conflict - _NEGLIGIBLE
        return self._evaluate(free, values, log_prior, possible)

    def from_prior(self, count: int) -> Points:
        free = self.prior.sample_free(self.rng, count)
        values, log_prior = self.prior.decode(free)
        possible = log_prior > -math.inf
        if possible.mean() < 0.99:
            raise InputError(
                "The prior's density is zero or not a number at its own draw "
                f"{self.prior.layout.show(values[~possible][0])}. Its sample and log_density "
                "methods must describe one proper distribution."
            )
        self._rarest = min(self._rarest, float(log_prior[possible].min()))
        return self._evaluate(free, values, log_prior, possible)

    def scout(self, count: int, least_alive: int) -> Points:
        """Prior draws: `count`, or more until enough of them have a likelihood above zero."""
        batches = [self.from_prior(min(count, self.calls_left))]
        drawn = len(batches[0])
        most = min(self.max_calls // 4, self.calls_left // 2, _MOST_NUMBERS // self.dimension)
        while (alive := sum(np.isfinite(b.log_likelihood).sum() for b in batches)) < least_alive:
            if 2 * drawn > most:
                break
            batches.append(self.from_prior(drawn))
            drawn *= 2
        if not alive:
            example = self.prior.layout.show(self.prior.decode(batches[0].free[:1])[0][0])
            raise InputError(
                f"The log likelihood is -inf at all {drawn:,} draws from the prior, such as "
                f"{example}. Check that the prior covers values that can give the data, and work "
                "in logarithms throughout, since a product of densities underflows."
            )
        return Points.joined(batches)

    def particles(self, settings: Settings) -> int:
        """The size of a population: enough to fit a covariance, if the budget allows."""
        wanted = settings.particles or max(1000, 20 * self.dimension)
        return min(wanted, self.max_calls // 40)

    def scouts(self, particles: int) -> Points:
        """The first population. It is large, since it has to stumble on every mode."""
        return self.scout(min(_SCOUTS_PER_PARTICLE * particles, self.max_calls // 8), 100)

    def posterior(self, points: Points, log_weights: Floats) -> tuple[Floats, Floats]:
        """Equally weighted draws of the parameters, in random order, and their log likelihoods."""
        weights = np.exp(log_weights - log_weights.max())
        drawn = points[self.rng.permutation(resample(weights, POSTERIOR_DRAWS, self.rng))]
        return self.prior.decode(drawn.free)[0], drawn.log_likelihood

    def _evaluate(self, free: Floats, values: Floats, log_prior: Floats, rows: Bools) -> Points:
        log_likelihood = np.full(len(free), -math.inf)
        log_likelihood[rows] = self.caller(values if rows.all() else values[rows], self._excuse)
        points = Points(free, log_prior, log_likelihood)
        heights = points.log_posterior
        if heights[best := heights.argmax()] > self._peak:
            self._peak, self._prior_at_peak = heights[best], log_prior[best]
        return points


def resample(weights: Floats, count: int, rng: Generator) -> Ints:
    """Systematic resampling: each row comes its expected number of times, rounded up or down."""
    totals = np.cumsum(weights)
    marks = (np.arange(1, count + 1) - rng.random()) / count * totals[-1]
    return np.asarray(np.searchsorted(totals, marks))


def effective_count(weights: Floats) -> float:
    """How many equally weighted points are worth as much as these."""
    return float(weights.sum() ** 2 / (weights @ weights))
