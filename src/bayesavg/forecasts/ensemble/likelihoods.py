"""Each member's log density at each observation, as a function of its spread.

Arrays are (member, row).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import special

from bayesavg.core.arrays import Floats
from bayesavg.core.components import TruncatedNormal


class Likelihood(Protocol):
    def log_density(self, spread: Floats) -> Any:
        """A new array."""

    def derivatives(self, spread: Floats) -> tuple[Any, Any]:
        """The first and the second, of the log density."""


@dataclass(frozen=True)
class NormalLikelihood:
    """The spread is the standard deviation."""

    squares: Floats

    def log_density(self, spread: Floats) -> Any:
        logs = self.squares * (-0.5 / spread**2)
        logs -= np.log(spread * np.sqrt(2 * np.pi))
        return logs

    def derivatives(self, spread: Floats) -> tuple[Any, Any]:
        first, second = self.squares * spread**-3, self.squares * (-3 * spread**-4)
        first -= 1 / spread
        second += spread**-2
        return first, second


@dataclass(frozen=True)
class TruncatedLikelihood:
    """The spread is the scale before truncation."""

    observed: Floats
    locations: Floats
    bounds: tuple[float, float]

    def log_density(self, spread: Floats) -> Any:
        return TruncatedNormal(self.locations, spread, *self.bounds).log_density(self.observed)

    def derivatives(self, spread: Floats) -> tuple[Any, Any]:
        _, edge, _, cubed = TruncatedNormal(self.locations, spread, *self.bounds).edge_terms(4)
        squares = ((self.observed - self.locations) / spread) ** 2
        second = 1 - 3 * squares + 2 * edge + edge**2 - cubed
        return (squares - 1 - edge) / spread, second / spread**2


@dataclass(frozen=True)
class GammaLikelihood:
    """The variance is spread^exponent."""

    observed: Floats
    means: Floats
    exponent: int

    @cached_property
    def _misfit(self) -> Floats:
        ratio = self.observed / self.means
        return np.asarray(np.log(ratio) - ratio + 1)

    def log_density(self, spread: Floats) -> Any:
        shape = self.means**2 / spread**self.exponent
        logs = shape * (np.log(shape) - 1 + self._misfit) - special.gammaln(shape)
        return logs - np.log(self.observed)

    def derivatives(self, spread: Floats) -> tuple[Any, Any]:
        shape, power = self.means**2 / spread**self.exponent, self.exponent
        first = shape * (np.log(shape) - special.digamma(shape) + self._misfit)
        second = shape - shape**2 * _trigamma(shape)
        return -power * first / spread, power * ((power + 1) * first + power * second) / spread**2


@dataclass(frozen=True)
class CalmLikelihood:
    """The chance that a gamma, whose standard deviation is the spread, falls below a threshold."""

    threshold: float
    means: Floats

    def log_density(self, spread: Floats) -> Any:
        rate = self.means / spread**2
        return np.log(special.gammainc(self.means * rate, self.threshold * rate).clip(1e-300))

    def derivatives(self, spread: Floats) -> tuple[Any, Any]:
        step = 1e-4 * spread  # The derivative in the shape has no closed form.
        below, here, above = (self.log_density(spread + each * step) for each in (-1, 0, 1))
        return (above - below) / (2 * step), (above - 2 * here + below) / step**2


@dataclass(frozen=True)
class SplitLikelihood:
    """The first `zeros` rows observe zero, and the rest a positive amount."""

    zeros: int
    at_zero: Likelihood | None
    above_zero: Likelihood
    log_chances: Floats | float = 0.0
    """A part that does not depend on the spread."""

    def log_density(self, spread: Floats) -> Any:
        dry, wet = spread[:, : self.zeros], spread[:, self.zeros :]
        first = self.at_zero.log_density(dry) if self.at_zero else np.zeros_like(dry)
        return np.hstack([first, self.above_zero.log_density(wet)]) + self.log_chances

    def derivatives(self, spread: Floats) -> tuple[Any, Any]:
        dry, wet = spread[:, : self.zeros], spread[:, self.zeros :]
        first = self.at_zero.derivatives(dry) if self.at_zero else [np.zeros_like(dry)] * 2
        rest = self.above_zero.derivatives(wet)
        return np.hstack([first[0], rest[0]]), np.hstack([first[1], rest[1]])


def _trigamma(x: Floats) -> Any:
    """To 1e-5, which is ample for a Hessian. SciPy's takes ten times as long."""
    y = 1 / (x + 3)
    series = y * (1 + y * (1 / 2 + y * (1 / 6 - y * y / 30)))
    return 1 / x**2 + 1 / (x + 1) ** 2 + 1 / (x + 2) ** 2 + series
