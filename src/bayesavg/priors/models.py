"""Priors on which terms a model contains."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.checks import number_between
from bayesavg.core.errors import InputError
from bayesavg.priors.base import Prior


class ModelPrior(Prior):
    """A prior on models."""


class SizePrior(ModelPrior, ABC):
    """Models of one size are equally likely, but for any probabilities given by term."""

    @abstractmethod
    def log_by_size(self, terms: int) -> Floats:
        """Log probability, up to a constant, of one model of each size from 0 to `terms`."""


class Uniform(SizePrior):
    """Every allowed model is equally likely."""

    spelling = "uniform"

    def log_by_size(self, terms: int) -> Floats:
        return np.zeros(terms + 1)


@dataclass(frozen=True)
class Bernoulli(SizePrior):
    """Terms enter independently.

    Give one probability, a mapping from terms to probabilities, or a sequence in the order of the
    formula's terms.
    """

    probability: float | Mapping[str, float] | Sequence[float] = field(default=0.5, hash=False)
    spelling = "bernoulli"

    def __post_init__(self) -> None:
        given = self.probability
        if hasattr(given, "items"):
            copy = {term: _probability(value) for term, value in given.items()}
            object.__setattr__(self, "probability", copy)
        elif isinstance(given, list | tuple | np.ndarray):
            object.__setattr__(self, "probability", tuple(map(_probability, given)))
        else:
            object.__setattr__(self, "probability", _probability(given))

    def log_by_size(self, terms: int) -> Floats:
        shared = self.probability if isinstance(self.probability, float) else 0.5
        return np.arange(terms + 1, dtype=np.float64) * math.log(shared / (1 - shared))


@dataclass(frozen=True)
class BetaBinomial(SizePrior):
    """Terms enter independently, with a shared probability drawn from Beta(a, b).

    With `expected_size`, b is chosen to give that prior mean size (Ley and Steel 2009).
    """

    a: float = 1.0
    b: float | None = None
    expected_size: float | None = None
    spelling = "beta-binomial"

    def __post_init__(self) -> None:
        number_between("The parameter a of beta-binomial", self.a, 0)
        if self.expected_size is None:
            b = 1.0 if self.b is None else self.b
            object.__setattr__(self, "b", number_between("The parameter b of beta-binomial", b, 0))
        elif self.b is None:
            number_between("expected_size", self.expected_size, 0)
        else:
            raise InputError("Give beta-binomial either b or expected_size, not both.")

    def log_by_size(self, terms: int) -> Floats:
        b = self.b
        if b is None:
            name = f"With {terms} candidate terms, expected_size"
            b = self.a * (terms / number_between(name, self.expected_size, 0, terms) - 1)
        size = np.arange(terms)
        return _from_ratios((self.a + size) / (b + (terms - 1 - size)))


@dataclass(frozen=True)
class Poisson(SizePrior):
    """The model's size is Poisson, cut off at the largest size allowed."""

    rate: float
    spelling = "poisson"

    def __post_init__(self) -> None:
        number_between("The rate of the Poisson prior", self.rate, 0)

    def log_by_size(self, terms: int) -> Floats:
        return _from_ratios(self.rate / (terms - np.arange(terms)))


@dataclass(frozen=True)
class Dilution(ModelPrior):
    """`base` times the determinant of the model's correlation matrix, to `power` (George 2010).

    Near-copies of one predictor then share the prior mass that a single copy would get.
    """

    power: float = 1.0
    base: SizePrior = field(default_factory=Uniform)
    spelling = "dilution"

    def __post_init__(self) -> None:
        number_between("The power of the dilution prior", self.power, 0)
        if not isinstance(self.base, SizePrior):
            raise InputError(
                "The base of a dilution prior must be a uniform, Bernoulli, beta-binomial or "
                f"Poisson prior object, such as BetaBinomial(); got {self.base!r}."
            )


def _from_ratios(ratios: Floats) -> Floats:
    """Log probabilities by size, from the ratio of each to the one before."""
    return np.concatenate([[0.0], np.cumsum(np.log(ratios))])


def _probability(value: object) -> float:
    if isinstance(value, int | float) and value in (0, 1):
        raise InputError(
            f"A Bernoulli probability must lie strictly between 0 and 1; got {value}. "
            "Force a term in with `always`, or leave it out of the formula."
        )
    return number_between("A Bernoulli probability", value, 0, 1)
