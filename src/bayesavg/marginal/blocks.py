"""The independent parts of a prior, with densities in parameters and in free coordinates."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, ndtr, ndtri, xlogy

from bayesavg.core.arrays import Floats
from bayesavg.marginal.transforms import Box, Simplex, Transform, log_standard_normal

_LARGEST = 1e100
"""A likelihood can still square this, or its inverse."""


class Block(ABC):
    """Values and free coordinates both have a row for each point."""

    transform: Transform
    discrete = False

    def sample(self, rng: Generator, count: int) -> Floats:
        return self.decode(self.sample_free(rng, count))[0]

    @abstractmethod
    def log_density(self, values: Floats) -> Floats: ...

    def sample_free(self, rng: Generator, count: int) -> Floats:
        return self.encode(self.sample(rng, count))

    def encode(self, values: Floats) -> Floats:
        return self.transform.unconstrain(values)

    def decode(self, free: Floats) -> tuple[Floats, Floats]:
        """The parameters, and the log density of the free coordinates."""
        values, log_jacobian = self.transform.constrain(free)
        return values, self.log_density(values) + log_jacobian


class Normal(Block):
    """Written out, as `Uniform` is, since scipy.stats would take longer than most likelihoods."""

    def __init__(self, mean: Floats, sd: Floats) -> None:
        self.arguments = self._mean, self._sd = mean, sd
        self.transform = Box(np.full_like(mean, -math.inf), np.full_like(mean, math.inf))

    def sample(self, rng: Generator, count: int) -> Floats:
        return self._mean + self._sd * rng.standard_normal((count, len(self._mean)))

    def log_density(self, values: Floats) -> Floats:
        standard = log_standard_normal((values - self._mean) / self._sd)
        return standard - float(np.log(self._sd).sum())

    def decode(self, free: Floats) -> tuple[Floats, Floats]:
        return free, self.log_density(free)


class Uniform(Block):
    def __init__(self, lower: Floats, upper: Floats) -> None:
        self.arguments = lower, upper
        self.transform = Box(lower, upper)
        self._log_volume = float(np.log(upper - lower).sum())

    def sample_free(self, rng: Generator, count: int) -> Floats:
        return rng.standard_normal((count, self.transform.size))

    def log_density(self, values: Floats) -> Floats:
        return np.full(len(values), -self._log_volume)


class Independent(Block):
    """Any distribution of single numbers from scipy.stats, of its older or its newer kind."""

    def __init__(self, distribution: Any, shape: tuple[int, ...]) -> None:
        self.distribution, self.shape = distribution, shape
        lower, upper = (np.broadcast_to(end, shape) for end in distribution.support())
        self.transform = self._box = Box(lower - self.discrete, upper + self.discrete)

    def sample(self, rng: Generator, count: int) -> Floats:
        if hasattr(self.distribution, "rvs"):
            values = self.distribution.rvs(size=(count, *self.shape), random_state=rng)
        else:
            extra = self.shape if np.ndim(self.distribution.support()[0]) == 0 else ()
            values = self.distribution.sample((count, *extra), rng=rng)
        return np.asarray(values, float).reshape(count, -1)

    def log_density(self, values: Floats) -> Floats:
        return np.asarray(self._call(["logpmf" if self.discrete else "logpdf"], values).sum(axis=1))

    def piles_up(self) -> bool:
        """Whether some mass lies closer to a bound, or farther out, than arithmetic can bear."""
        ends = np.stack([self._box.lower + 1 / _LARGEST, self._box.upper - 1 / _LARGEST])
        ends = self._box.inside(ends.clip(-_LARGEST, _LARGEST))
        with np.errstate(all="ignore"):
            beyond = self._call(["cdf"], ends[:1]), self._call(["sf", "ccdf"], ends[1:])
        return bool(np.any(np.concatenate(beyond) > 1e-7))

    def _call(self, names: list[str], rows: Floats) -> Floats:
        name = next(name for name in names if hasattr(self.distribution, name))
        results = getattr(self.distribution, name)(rows.reshape(len(rows), *self.shape))
        return np.asarray(results, float).reshape(rows.shape)


class Quantiles(Independent):
    """Normal scores as free coordinates, for mass that no density in floating point can hold."""

    sample = Block.sample

    def sample_free(self, rng: Generator, count: int) -> Floats:
        return rng.standard_normal((count, self.transform.size))

    def decode(self, free: Floats) -> tuple[Floats, Floats]:
        tail = ndtr(-np.abs(free)).clip(1e-15 if self.discrete else 1e-300)
        left, right = self._call(["ppf", "icdf"], tail), self._call(["isf", "iccdf"], tail)
        values = np.where(free < 0, left, right)
        if not self.discrete:
            values = np.copysign(np.abs(values).clip(1 / _LARGEST, _LARGEST), values)
        return self._box.inside(values), log_standard_normal(free)

    def encode(self, values: Floats) -> Floats:
        own = self._call(["pmf"], values) / 2 if self.discrete else 0.0
        below, above = self._call(["cdf"], values) - own, self._call(["sf", "ccdf"], values) + own
        return np.asarray(np.copysign(ndtri(np.minimum(below, above).clip(1e-300)), below - above))


class Counts(Quantiles):
    discrete = True


class Dirichlet(Block):
    """Works in logarithms, since shares underflow when concentrations are small."""

    def __init__(self, concentrations: Floats) -> None:
        self._alpha = concentrations
        self.transform = self._simplex = Simplex(len(concentrations))
        self._constant = float(gammaln(concentrations.sum()) - gammaln(concentrations).sum())

    def sample_free(self, rng: Generator, count: int) -> Floats:
        shape = count, len(self._alpha)
        logs = np.log(rng.gamma(self._alpha + 1, size=shape))
        logs -= rng.exponential(size=shape) / self._alpha
        return np.asarray(logs[:, :-1] - logs[:, -1:])

    def log_density(self, values: Floats) -> Floats:
        return np.asarray(self._constant + xlogy(self._alpha - 1, values).sum(axis=1))

    def decode(self, free: Floats) -> tuple[Floats, Floats]:
        values, _ = self._simplex.constrain(free)
        return values, self._constant + self._simplex.log_shares(free) @ self._alpha


class Joint(Block):
    """A multivariate normal or Student t from scipy.stats."""

    def __init__(self, distribution: Any) -> None:
        self._distribution = distribution
        self.transform = Box([-math.inf] * distribution.dim, [math.inf] * distribution.dim)

    def sample(self, rng: Generator, count: int) -> Floats:
        return np.reshape(self._distribution.rvs(size=count, random_state=rng), (count, -1))

    def log_density(self, values: Floats) -> Floats:
        return np.reshape(self._distribution.logpdf(values), len(values))
