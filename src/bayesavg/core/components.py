"""The kinds of component that a `Mixture` holds.

Each parameter is a number, or an array that broadcasts to (row, component).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from bayesavg.core.arrays import Floats

Parameter = Floats | float

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True)
class Components(ABC):
    logarithmic: ClassVar[bool] = False
    """Whether the distribution is smoother in log x."""

    @abstractmethod
    def cdf(self, x: Floats) -> Any: ...

    @abstractmethod
    def exceedance(self, x: Floats) -> Any: ...

    @abstractmethod
    def log_density(self, x: Floats) -> Any: ...

    @abstractmethod
    def quantile(self, probability: Parameter) -> Any: ...

    @abstractmethod
    def moments(self) -> tuple[Any, Any]:
        """Means and variances."""

    def take(self, shape: tuple[int, ...], index: Any) -> Self:
        """Index every parameter, as if it had `shape`."""
        arrays = {f.name: v for f in fields(self) if np.ndim(v := getattr(self, f.name))}
        return replace(self, **{k: np.broadcast_to(v, shape)[index] for k, v in arrays.items()})


@dataclass(frozen=True)
class Normal(Components):
    mean: Parameter
    sd: Parameter

    def cdf(self, x: Floats) -> Any:
        return special.ndtr((x - self.mean) / self.sd)

    def exceedance(self, x: Floats) -> Any:
        return special.ndtr((self.mean - x) / self.sd)

    def log_density(self, x: Floats) -> Any:
        return _log_bell((x - self.mean) / self.sd) - np.log(self.sd)

    def quantile(self, probability: Parameter) -> Any:
        return self.mean + self.sd * special.ndtri(probability)

    def moments(self) -> tuple[Any, Any]:
        return self.mean, np.square(self.sd)


@dataclass(frozen=True)
class StudentT(Components):
    location: Parameter
    scale: Parameter
    df: Parameter

    def cdf(self, x: Floats) -> Any:
        return special.stdtr(self.df, (x - self.location) / self.scale)

    def exceedance(self, x: Floats) -> Any:
        return special.stdtr(self.df, (self.location - x) / self.scale)

    def log_density(self, x: Floats) -> Any:
        t, df = (x - self.location) / self.scale, self.df
        constant = special.poch(df / 2, 0.5) / (np.sqrt(df * math.pi) * self.scale)
        return np.log(constant) - (df + 1) / 2 * np.log1p(t * t / df)

    def quantile(self, probability: Parameter) -> Any:
        return self.location + self.scale * special.stdtrit(self.df, probability)

    def moments(self) -> tuple[Any, Any]:
        with np.errstate(divide="ignore"):
            variance = np.square(self.scale) * self.df / np.maximum(self.df - 2, 0)
        return np.where(np.greater(self.df, 1), self.location, np.nan), variance


@dataclass(frozen=True)
class Gamma(Components):
    """x^power has the gamma distribution."""

    shape: Parameter
    scale: Parameter
    power: float = 1.0

    logarithmic: ClassVar[bool] = True

    def cdf(self, x: Floats) -> Any:
        return special.gammainc(self.shape, self._standard(x))

    def exceedance(self, x: Floats) -> Any:
        return special.gammaincc(self.shape, self._standard(x))

    def log_density(self, x: Floats) -> Any:
        powers = special.xlogy(self.shape * self.power - 1, np.maximum(x, 0))
        constant = special.gammaln(self.shape) + self.shape * np.log(self.scale)
        with np.errstate(invalid="ignore"):
            inside = math.log(self.power) + powers - self._standard(x) - constant
        return np.where((x < 0) | (x == np.inf), -np.inf, inside)

    def quantile(self, probability: Parameter) -> Any:
        return (self.scale * special.gammaincinv(self.shape, probability)) ** (1 / self.power)

    def moments(self) -> tuple[Any, Any]:
        order = 1 / self.power
        mean, square = (special.poch(self.shape, r) * self.scale**r for r in (order, 2 * order))
        return mean, square - mean**2

    def _standard(self, x: Floats) -> Any:
        return np.maximum(x, 0) ** self.power / self.scale


@dataclass(frozen=True)
class TruncatedNormal(Components):
    """A normal with this location and scale, given that it lies between the bounds."""

    location: Parameter
    scale: Parameter
    lower: float = 0.0
    upper: float = math.inf

    def cdf(self, x: Floats) -> Any:
        low, high = self._ends()
        return np.exp(log_normal_mass(low, self._standard(x)) - log_normal_mass(low, high))

    def exceedance(self, x: Floats) -> Any:
        low, high = self._ends()
        return np.exp(log_normal_mass(self._standard(x), high) - log_normal_mass(low, high))

    def log_density(self, x: Floats) -> Any:
        inside = _log_bell(self._standard(x)) - np.log(self.scale) - log_normal_mass(*self._ends())
        return np.where((x < self.lower) | (x > self.upper), -np.inf, inside)

    def quantile(self, probability: Parameter) -> Any:
        low, high = self._ends()
        side = np.where(low > 0, -1.0, 1.0)  # Only the lower tail keeps its digits.
        with np.errstate(divide="ignore"):
            blend = np.logaddexp(
                np.log1p(-probability) + special.log_ndtr(side * low),
                np.log(probability) + special.log_ndtr(side * high),
            )
        x = self.location + self.scale * side * special.ndtri_exp(np.minimum(blend, 0))
        return np.clip(x, self.lower, self.upper)

    def moments(self) -> tuple[Any, Any]:
        first, second = self.edge_terms(2)
        mean, variance = self.location + self.scale * first, np.maximum(1 + second - first**2, 0)
        low, high = self._ends()
        beyond = np.maximum(np.maximum(low, -high), 1)
        if np.any(far := (beyond > 60) & (beyond * (high - low) > 30)):
            # Far outside the bounds those terms cancel, and the shape is all but exponential.
            r = 1 / beyond**2
            inside = self.scale / beyond * (1 - 2 * r + 10 * r**2)
            mean = np.where(far, np.where(low > 0, self.lower + inside, self.upper - inside), mean)
            variance = np.where(far, r * (1 - 6 * r + 50 * r**2), variance)
        return mean, np.square(self.scale) * variance

    def edge_terms(self, count: int) -> list[Any]:
        """(a^j phi(a) - b^j phi(b)) / mass for j below `count`, at the standard bounds a and b."""
        ends = self._ends()
        log_mass, terms = log_normal_mass(*ends), [np.zeros(())] * count
        for end, bound, sign in zip(ends, (self.lower, self.upper), (1, -1), strict=True):
            if math.isfinite(bound):
                height = sign * np.exp(_log_bell(end) - log_mass)
                terms = [term + height * end**j for j, term in enumerate(terms)]
        return terms

    def _ends(self) -> tuple[Any, Any]:
        return (self.lower - self.location) / self.scale, (self.upper - self.location) / self.scale

    def _standard(self, x: Floats) -> Any:
        return (np.clip(x, self.lower, self.upper) - self.location) / self.scale


def log_normal_mass(low: Floats, high: Floats) -> Any:
    """log(Phi(high) - Phi(low)), accurate far into either tail."""
    if np.all(high == np.inf):
        return special.log_ndtr(-low) + np.zeros_like(high)
    small = special.log_ndtr(np.where(low > 0, -high, low))
    large = special.log_ndtr(np.where(low > 0, -low, high))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(low == high, -np.inf, large + np.log(-np.expm1(small - large)))


def _log_bell(z: Floats) -> Any:
    return -0.5 * z * z - _LOG_ROOT_TWO_PI
