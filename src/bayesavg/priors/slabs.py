"""Spike-and-slab priors for linear models, which ignore the correlations between terms.

Their scales refer to standardised columns, so the data's units do not matter. The columns within
one term are orthonormalised, so a factor's baseline does not either.
"""

from dataclasses import dataclass

from bayesavg.core.checks import number_between
from bayesavg.priors.coefficients import CoefficientPrior


class Slab(CoefficientPrior):
    """The evidence of these priors has the factor det(X'X + precision)^(-1/2)."""


@dataclass(frozen=True)
class NormalGamma(Slab):
    """Slopes ~ N(0, phi^2 sigma^2) and nu lam / sigma^2 ~ chi^2(nu), on standardised data.

    The intercept is N(mean of y, sigma^2). Raftery, Madigan and Hoeting (1997), with their values.
    """

    phi: float = 2.85
    nu: float = 2.58
    lam: float = 0.28
    spelling = "normal-gamma"

    def __post_init__(self) -> None:
        for name in ("phi", "nu", "lam"):
            number_between(f"The parameter {name} of normal-gamma", getattr(self, name), 0, 1e4)

    def precision(self, rows: float) -> float:
        """Of the slope of a column of length 1, in units of 1/sigma^2."""
        return 1 / (self.phi**2 * (rows - 1))


@dataclass(frozen=True)
class SSVS(Slab):
    """A slope is N(0, tau^2) when its term is out, and N(0, c^2 tau^2) when it is in.

    tau is the slope's standard error, were it the only predictor, divided by `ratio`. This is
    George and McCulloch's (1993) prior in its conjugate form, in which tau scales with sigma.
    """

    ratio: float = 10.0
    c: float = 100.0
    spelling = "ssvs"

    def __post_init__(self) -> None:
        number_between("The parameter ratio of ssvs", self.ratio, 1e-3, 1e6)
        number_between("The parameter c of ssvs", self.c, 1, 1e6)

    def precision(self, rows: float) -> float:
        """Of what the slab adds to the spike, for a column of length 1, in units of 1/sigma^2."""
        return self.ratio**2 / (self.c**2 - 1)


@dataclass(frozen=True)
class UniformSlab(Slab):
    """Standardised slopes are uniform within `half_width` of zero.

    As in Mitchell and Beauchamp (1988), the slab is taken to cover the whole likelihood.
    """

    half_width: float = 5.0
    spelling = "uniform-slab"

    def __post_init__(self) -> None:
        number_between("The half width of uniform-slab", self.half_width, 0)
