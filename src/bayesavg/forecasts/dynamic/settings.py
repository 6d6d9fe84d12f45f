"""The choices that define a dynamic average, apart from its models."""

import itertools
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesavg.core.checks import number_between, one_of, whole_number
from bayesavg.core.errors import InputError

RULES = ("conjugate", "ewma", "moment", "edma")
MOST_GRID_POINTS = 1_000
MOST_HORIZON = 100_000

_LEAST_VARIANCE_FORGETTING = 0.8
"""Keeps Student's t above two degrees of freedom, so that a forecast has an sd."""


@dataclass(frozen=True)
class Settings:
    coefficient_forgetting: tuple[float, ...]
    model_forgetting: tuple[float, ...]
    horizon: int
    variance: str | float
    """One of `RULES`, or the known variance."""
    variance_forgetting: float
    initial_variance: float | None
    prior_variance: float | dict[str, float] | None
    """None leaves this, or the initial variance, to the warm-up."""
    warmup: int | None
    probability_floor: float
    forecast_weights: str

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From a user's keywords, each of them checked."""
        coefficients = _factors("coefficient_forgetting", given["coefficient_forgetting"])
        models = _factors("model_forgetting", given["model_forgetting"])
        if len(coefficients) * len(models) > MOST_GRID_POINTS:
            raise InputError(f"A grid may hold {MOST_GRID_POINTS:,} pairs of forgetting factors.")
        horizon = whole_number("horizon", given["horizon"], 1)
        if horizon > MOST_HORIZON or min(coefficients) ** horizon < 1e-50:
            raise InputError(
                f"Over a horizon of {horizon:,} rows the coefficients are wholly forgotten. "
                f"Shorten it to {MOST_HORIZON:,} at most, or raise coefficient_forgetting."
            )
        variance, floor, warmup = given["variance"], given["probability_floor"], given["warmup"]
        is_rule = isinstance(variance, str)
        variance = one_of("variance", variance, RULES) if is_rule else _size("variance", variance)
        initial = _size_or_auto("initial_variance", given["initial_variance"])
        if initial and (variance == "edma" or not is_rule):
            raise InputError(f"variance={variance!r} sets its own start. Remove initial_variance.")
        return cls(
            coefficient_forgetting=coefficients,
            model_forgetting=models,
            horizon=horizon,
            variance=variance,
            variance_forgetting=_variance_forgetting(
                given["variance_forgetting"], variance, max(coefficients)
            ),
            initial_variance=initial,
            prior_variance=_prior_variance(given["prior_variance"]),
            warmup=None if _is_auto(warmup) else whole_number("warmup", warmup, 4),
            probability_floor=0.0
            if isinstance(floor, numbers.Real) and floor == 0
            else number_between("probability_floor", floor, 1e-100, 1),
            forecast_weights=one_of(
                "forecast_weights", given["forecast_weights"], ["predicted", "updated"]
            ),
        )

    @property
    def grid(self) -> list[tuple[float, float]]:
        """Each pair of a coefficient and a model forgetting factor."""
        return list(itertools.product(self.coefficient_forgetting, self.model_forgetting))

    @property
    def rule(self) -> str:
        return self.variance if isinstance(self.variance, str) else "known"

    def weight_power(self, model_forgetting: float) -> float:
        """The power of the latest probabilities that weighs a forecast."""
        return model_forgetting**self.horizon if self.forecast_weights == "predicted" else 1.0


def _factors(name: str, given: object) -> tuple[float, ...]:
    listed = np.atleast_1d(np.array(given, dtype=object)).tolist()
    factors = tuple(_factor(name, each, 0.01) for each in listed)
    if not factors or len(set(factors)) < len(factors):
        raise InputError(f"{name} must be a number, or a list of distinct numbers; got {given!r}.")
    return factors


def _factor(name: str, given: Any, least: float) -> float:
    is_number = isinstance(given, numbers.Real) and not isinstance(given, bool)
    if is_number and least <= given <= 1:
        return float(given)
    raise InputError(
        f"{name} must be a number from {least:g} to 1, such as 0.99, where 1 forgets nothing; "
        f"got {given!r}."
    )


def _variance_forgetting(given: object, variance: str | float, coefficients: float) -> float:
    if _is_auto(given):
        return {"conjugate": max(coefficients, 0.95), "ewma": 0.98}.get(str(variance), 1.0)
    if not isinstance(variance, str):
        raise InputError("A known variance is never updated. Remove variance_forgetting.")
    least = 0.01 if variance in ("ewma", "moment") else _LEAST_VARIANCE_FORGETTING
    return _factor("variance_forgetting", given, least)


def _prior_variance(given: Any) -> float | dict[str, float] | None:
    if hasattr(given, "items"):
        return {str(name): _size("prior_variance", each) for name, each in given.items()}
    return _size_or_auto("prior_variance", given)


def _size_or_auto(name: str, given: object) -> float | None:
    return None if _is_auto(given) else _size(name, given)


def _size(name: str, given: object) -> float:
    return number_between(name, given, 1e-100, 1e100)


def _is_auto(given: object) -> bool:
    return given is None or (isinstance(given, str) and given == "auto")
