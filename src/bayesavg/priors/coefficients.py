"""Priors on the coefficients of a model: beta ~ N(0, g sigma^2 (X'X)^-1), and criteria."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.checks import number_between
from bayesavg.core.errors import InputError
from bayesavg.priors.base import Prior
from bayesavg.priors.quadrature import Density, log_normaliser

LIMIT_DF = 1e12
"""Li and Clyde's (2018) evidence for other families is the linear model's, as its degrees of
freedom grow with the Wald statistic held at df R^2 / (1 - R^2)."""


class Dimensions(NamedTuple):
    """What a prior may know about the data."""

    rows: float
    """The sample size: rows, trials or events."""
    flat_columns: int
    """Columns under a flat prior: the intercept, and any forced-in terms."""
    candidate_columns: int
    newton_rows: int = 0
    """The rows that each fit must pass over. Zero for linear models."""
    has_dispersion: bool = True

    @property
    def df(self) -> float:
        """The null model's residual degrees of freedom."""
        return LIMIT_DF if self.newton_rows else self.rows - self.flat_columns

    def fit_seconds(self, columns: float) -> float:
        """Roughly what Newton's method takes for one model, on one core."""
        return 4e-6 + 1e-9 * self.newton_rows * (6 + 0.08 * (columns + 2) ** 2)


class CoefficientPrior(Prior):
    """A prior on the coefficients within each model."""


class FixedG(CoefficientPrior, ABC):
    """One g for every model."""

    @abstractmethod
    def value(self, data: Dimensions) -> float: ...


class MixtureOverG(CoefficientPrior, ABC):
    """g has a density, which may depend on the number of columns k in the model."""

    @abstractmethod
    def density(self, data: Dimensions, k: int) -> Density: ...


class Criterion(CoefficientPrior, ABC):
    """Weights exp(-criterion / 2), and least-squares coefficients."""

    @abstractmethod
    def penalty(self, data: Dimensions, k: Floats) -> Floats:
        """What the criterion adds to -2 log likelihood for k columns, up to a constant."""


@dataclass(frozen=True)
class G(FixedG):
    """Zellner's g-prior with a given g."""

    g: float
    spelling = "g"

    def __post_init__(self) -> None:
        number_between("g", self.g, 0, 1e100)

    def value(self, data: Dimensions) -> float:
        return float(self.g)


class UnitInformation(FixedG):
    """g = n: the prior is worth one row of data."""

    spelling = "unit-information"

    def value(self, data: Dimensions) -> float:
        return float(data.rows)


class RIC(FixedG):
    """g = p^2 for p candidate columns: Foster and George's (1994) risk inflation criterion."""

    spelling = "ric"

    def value(self, data: Dimensions) -> float:
        return float(data.candidate_columns**2)


class BRIC(FixedG):
    """g = max(n, p^2): the benchmark prior of Fernandez, Ley and Steel (2001)."""

    spelling = "bric"

    def value(self, data: Dimensions) -> float:
        return float(max(data.rows, data.candidate_columns**2))


class HannanQuinn(FixedG):
    """g = (log n)^3."""

    spelling = "hannan-quinn"

    def value(self, data: Dimensions) -> float:
        return math.log(data.rows) ** 3


@dataclass(frozen=True)
class ZellnerSiow(MixtureOverG):
    """1/g ~ Gamma(1/2, rate scale * n / 2), which makes the coefficients Cauchy."""

    scale: float = 1.0
    spelling = "zellner-siow"

    def __post_init__(self) -> None:
        number_between("The Zellner-Siow scale", self.scale, 0)

    def density(self, data: Dimensions, k: int) -> Density:
        rate = self.scale * data.rows / 2
        return Density(lambda g: math.log(rate / math.pi) / 2 - 1.5 * np.log(g) - rate / g)


@dataclass(frozen=True)
class HyperG(MixtureOverG):
    """p(g) = (a - 2)/2 (1 + g)^(-a/2). Liang et al. (2008)."""

    a: float = 3.0
    spelling = "hyper-g"

    def __post_init__(self) -> None:
        number_between(f"The parameter a of {self.spelling}", self.a, 2)

    def density(self, data: Dimensions, k: int) -> Density:
        a, unit = self.a, self._unit(data)
        return Density(lambda g: math.log((a - 2) / (2 * unit)) - a / 2 * np.log1p(g / unit))

    def _unit(self, data: Dimensions) -> float:
        return 1


class HyperGN(HyperG):
    """The hyper-g density on g/n, which also finds a true null model as n grows."""

    spelling = "hyper-g-n"

    def _unit(self, data: Dimensions) -> float:
        return data.rows


class Robust(MixtureOverG):
    """p(g) = sqrt(c)/2 (1 + g)^(-3/2) above c - 1, c = (n + 1)/columns. Bayarri et al. (2012)."""

    spelling = "robust"

    def density(self, data: Dimensions, k: int) -> Density:
        c = max((data.rows + 1) / (k + max(data.flat_columns, 1)), 1.0)
        return Density(lambda g: math.log(c / 4) / 2 - 1.5 * np.log1p(g), lower=c - 1)


@dataclass(frozen=True)
class CCH(MixtureOverG):
    """u = 1/(1 + g) has density proportional to u^(a/2 - 1) (1 - u)^(b/2 - 1) exp(-s u / 2).

    The compound confluent hypergeometric prior of Li and Clyde (2018).
    """

    a: float
    b: float
    s: float = 0.0
    spelling = "cch"

    def __post_init__(self) -> None:
        number_between("The parameter a of cch", self.a, 0)
        number_between("The parameter b of cch", self.b, 0)
        number_between("The parameter s of cch", self.s, -1000, 1000)

    def density(self, data: Dimensions, k: int) -> Density:
        from scipy.special import betaln, hyp1f1

        a, b, s = self.a / 2, self.b / 2, self.s / 2
        # Kummer's transformation keeps the series' terms positive.
        series = math.log(hyp1f1(b, a + b, s)) - s if s > 0 else math.log(hyp1f1(a, a + b, -s))
        log_area = betaln(a, b) + series
        return Density(
            lambda g: -(a + 1) * np.log1p(g) - (b - 1) * np.log1p(1 / g) - s / (1 + g) - log_area
        )


@dataclass(frozen=True)
class DensityOnG(MixtureOverG):
    """Your own prior on g, smooth between `lower` and `upper`. It need not be normalised.

    `log_density` takes an array of g and returns an array.
    """

    log_density: Callable[[Floats], Floats]
    lower: float = 0.0
    upper: float = math.inf

    def __post_init__(self) -> None:
        if not callable(self.log_density):
            raise InputError(f"log_density must be a function of g; got {self.log_density!r}.")
        if not 0 <= self.lower < self.upper:
            raise InputError(
                f"A prior on g needs 0 <= lower < upper; got {self.lower} and {self.upper}."
            )
        try:
            _ = self._log_area  # Refuses a density that cannot be integrated.
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                f"log_density must accept an array of g ({error}). Write it with NumPy's "
                "functions, or wrap it in np.vectorize."
            ) from error

    @classmethod
    def from_distribution(cls, distribution: Any) -> "DensityOnG":
        """From a frozen `scipy.stats` distribution."""
        try:
            lower, upper = distribution.support()
        except TypeError:
            raise InputError(
                "Give the distribution its parameters, as in stats.lognorm(1)."
            ) from None
        return cls(distribution.logpdf, float(lower), float(upper))

    @cached_property
    def _log_area(self) -> float:
        return log_normaliser(Density(self.log_density, self.lower, self.upper, analytic=False))

    def density(self, data: Dimensions, k: int) -> Density:
        return Density(
            lambda g: self.log_density(g) - self._log_area, self.lower, self.upper, analytic=False
        )

    def __str__(self) -> str:
        return "your own density on g"


@dataclass(frozen=True)
class Normal(CoefficientPrior):
    """Independent N(0, scale^2) slopes on standardised columns, with Laplace's approximation.

    For generalised linear and Cox models. The columns within a term are orthonormalised.
    """

    scale: float = 2.5
    spelling = "normal"

    def __post_init__(self) -> None:
        number_between("The scale of the normal prior", self.scale, 1e-4, 1e4)


class LocalEmpiricalBayes(CoefficientPrior):
    """Each model uses the g that suits it best: max(F - 1, 0)."""

    spelling = "eb-local"


class GlobalEmpiricalBayes(CoefficientPrior):
    """All models use the g that maximises the evidence, averaged over the model prior."""

    spelling = "eb-global"


class BIC(Criterion):
    """Schwarz's criterion."""

    spelling = "bic"

    def penalty(self, data: Dimensions, k: Floats) -> Floats:
        return k * math.log(data.rows)


class AIC(Criterion):
    """Akaike's criterion."""

    spelling = "aic"

    def penalty(self, data: Dimensions, k: Floats) -> Floats:
        return 2 * k


class AICc(Criterion):
    """AIC corrected for small samples. Any dispersion counts as a parameter."""

    spelling = "aicc"

    def penalty(self, data: Dimensions, k: Floats) -> Floats:
        parameters = k + data.flat_columns + data.has_dispersion
        spare = data.rows - parameters - 1
        return np.where(spare > 0, 2 * parameters * data.rows / np.maximum(spare, 1), math.inf)
