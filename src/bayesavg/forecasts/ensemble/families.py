"""The distribution that each member stands for, given its forecast."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.components import Gamma, Normal, TruncatedNormal
from bayesavg.core.distributions import Mixture
from bayesavg.forecasts.ensemble import likelihoods, regressions

Parameters = dict[str, Floats]
"""By name, a value for each member; or, in forecasting, for each row and member."""


class Training(NamedTuple):
    """Rows that observe zero come first."""

    forecasts: Floats
    """(member, row), NaN if absent."""
    observed: Floats
    groups: Ints


@dataclass(frozen=True)
class Family(ABC):
    bounds: tuple[float, float] = (-math.inf, math.inf)

    grows: ClassVar[bool] = False
    """Whether the spread is c0 + c1 f, for a forecast f, and not a constant."""
    exponent: ClassVar[int] = 2
    """The variance is the spread to this power."""
    spread_names: ClassVar[tuple[str, ...]] = ("sd",)

    def regress(self, data: Training, bias: str) -> Parameters:
        """The parameters that come before the weights and the spread."""
        return _line(regressions.correct_bias(*data, bias))

    def centres(self, parameters: Parameters, forecasts: Floats) -> Floats:
        return parameters["intercept"] + parameters["slope"] * forecasts

    def amounts(self, observed: Floats) -> Floats:
        """The last observations, which bear on the spread, on the scale of `centres`."""
        return observed

    @abstractmethod
    def likelihood(
        self, parameters: Parameters, data: Training, centres: Floats
    ) -> likelihoods.Likelihood: ...

    @abstractmethod
    def mixture(self, weights: Floats, centres: Floats, spread: Floats, dry: Any) -> Mixture: ...

    def dry_logit(self, parameters: Parameters, forecasts: Floats) -> Floats | None:
        return None


@dataclass(frozen=True)
class NormalFamily(Family):
    def likelihood(self, parameters: Parameters, data: Training, centres: Floats) -> Any:
        return likelihoods.NormalLikelihood((data.observed - centres) ** 2)

    def mixture(self, weights: Floats, centres: Floats, spread: Floats, dry: Any) -> Mixture:
        return Mixture(weights, Normal(centres, spread))


@dataclass(frozen=True)
class TruncatedFamily(Family):
    """Baran (2014)."""

    bounds: tuple[float, float] = (0.0, math.inf)

    spread_names: ClassVar[tuple[str, ...]] = ("scale",)

    def likelihood(self, parameters: Parameters, data: Training, centres: Floats) -> Any:
        return likelihoods.TruncatedLikelihood(data.observed, centres, self.bounds)

    def mixture(self, weights: Floats, centres: Floats, spread: Floats, dry: Any) -> Mixture:
        return Mixture(weights, TruncatedNormal(centres, spread, *self.bounds))

    def unbiased(self, data: Training, bias: str, start: Parameters, scale: float) -> Parameters:
        lines = np.array([start["intercept"], start["slope"]])
        return _line(regressions.correct_truncated_bias(*data, bias, lines, (scale, *self.bounds)))


@dataclass(frozen=True)
class WindFamily(Family):
    """Sloughter, Gneiting and Raftery (2010). One line corrects all the members."""

    bounds: tuple[float, float] = (0.0, math.inf)
    calm: float | None = None
    """A recorded zero means less than this: by default, the least positive observation."""

    grows: ClassVar[bool] = True
    spread_names: ClassVar[tuple[str, ...]] = ("sd_intercept", "sd_slope")

    def regress(self, data: Training, bias: str) -> Parameters:
        pooled = data._replace(groups=np.zeros_like(data.groups))
        return _positive(super().regress(pooled, bias), self.amounts(data.observed))

    def centres(self, parameters: Parameters, forecasts: Floats) -> Floats:
        return np.maximum(super().centres(parameters, forecasts), parameters["least_mean"])

    def amounts(self, observed: Floats) -> Floats:
        return observed[observed > 0]

    def likelihood(self, parameters: Parameters, data: Training, centres: Floats) -> Any:
        amounts = self.amounts(data.observed)
        zeros = len(data.observed) - len(amounts)
        moving = likelihoods.GammaLikelihood(amounts, centres[:, zeros:], self.exponent)
        calm = likelihoods.CalmLikelihood(self.calm or amounts.min(), centres[:, :zeros])
        return likelihoods.SplitLikelihood(zeros, calm, moving) if zeros else moving

    def mixture(self, weights: Floats, centres: Floats, spread: Floats, dry: Any) -> Mixture:
        return Mixture(weights, Gamma((centres / spread) ** 2, spread**2 / centres))


@dataclass(frozen=True)
class RainFamily(Family):
    """Sloughter et al. (2007): a mass at zero, and a gamma for a root of the amount."""

    bounds: tuple[float, float] = (0.0, math.inf)
    power: float = 1 / 3

    grows: ClassVar[bool] = True
    exponent: ClassVar[int] = 1
    spread_names: ClassVar[tuple[str, ...]] = ("variance_intercept", "variance_slope")

    def regress(self, data: Training, bias: str) -> Parameters:
        roots, dry = data.forecasts**self.power, data.observed == 0
        amounts = self.amounts(data.observed)
        lines = super().regress(Training(roots[:, ~dry], amounts, data.groups), bias)
        logit, separates = regressions.chance_of_zero(roots, dry, data.groups)
        chances = dict(zip(("dry_intercept", "dry_slope", "dry_if_zero"), logit, strict=True))
        return (
            _positive(lines, amounts) | chances | {"least_chance": separates / (2 * len(dry) + 2)}
        )

    def centres(self, parameters: Parameters, forecasts: Floats) -> Floats:
        means = super().centres(parameters, forecasts**self.power)
        return np.maximum(means, parameters["least_mean"])

    def amounts(self, observed: Floats) -> Floats:
        return np.asarray(observed[observed > 0] ** self.power)

    def dry_logit(self, parameters: Parameters, forecasts: Floats) -> Floats:
        line = parameters["dry_intercept"] + parameters["dry_slope"] * forecasts**self.power
        return np.asarray(line + parameters["dry_if_zero"] * (forecasts == 0))

    def likelihood(self, parameters: Parameters, data: Training, centres: Floats) -> Any:
        amounts = self.amounts(data.observed)
        zeros = len(data.observed) - len(amounts)
        logit = self.dry_logit(parameters, np.nan_to_num(data.forecasts).T).T
        chances = special.log_expit(np.where(data.observed == 0, logit, -logit))
        wet = likelihoods.GammaLikelihood(amounts, centres[:, zeros:], self.exponent)
        return likelihoods.SplitLikelihood(zeros, None, wet, np.ascontiguousarray(chances))

    def mixture(self, weights: Floats, centres: Floats, spread: Floats, dry: Any) -> Mixture:
        amounts = Gamma(centres**2 / spread, spread / centres, self.power)
        return Mixture(weights * (1 - dry), amounts, np.vecdot(weights, dry))


FAMILIES: dict[str, type[Family]] = {
    "normal": NormalFamily,
    "gamma": WindFamily,
    "gamma0": RainFamily,
    "truncated-normal": TruncatedFamily,
}


def _line(coefficients: Floats) -> Parameters:
    return {"intercept": coefficients[0], "slope": coefficients[1]}


def _positive(line: Parameters, amounts: Floats) -> Parameters:
    """Add a floor for the mean. A rising line with a positive intercept never meets it."""
    floor, intercept = min(amounts.min() / 2, amounts.mean() / 10), line["intercept"]
    return line | {"least_mean": np.where(intercept > 0, np.minimum(intercept, floor), floor)}
