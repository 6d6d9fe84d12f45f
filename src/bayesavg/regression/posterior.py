"""The record that every search returns."""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.weights import pool_moments


@dataclass(frozen=True)
class Averages:
    """Posterior averages over a set of models. Coefficients are in the family's working units."""

    log_mass: float
    """log of the sum of prior times Bayes factor, with the prior as the space gives it."""
    count: int
    """Models with positive mass."""
    inclusion: Floats
    exclusion: Floats
    """1 - inclusion, summed separately so that it keeps its digits when tiny."""
    joint: Floats
    size: Floats
    noise: float
    """The error variance."""
    mean: Floats
    covariance: Floats


def merge(first: Averages | None, second: Averages | None) -> Averages | None:
    """The averages over two disjoint sets of models. None stands for a set with no mass."""
    if first is None or second is None:
        return first or second
    # The larger share is 1 minus the smaller, so that they sum to one at any size of log mass.
    lesser = 1 / (1 + math.exp(min(abs(first.log_mass - second.log_mass), 700)))
    shares = np.array([1 - lesser, lesser][:: 1 if first.log_mass >= second.log_mass else -1])
    merged = {
        each.name: shares[0] * getattr(first, each.name) + shares[1] * getattr(second, each.name)
        for each in fields(Averages)
    }
    merged["mean"], merged["covariance"] = pool_moments(
        shares, np.array([first.mean, second.mean]), np.array([first.covariance, second.covariance])
    )
    merged["log_mass"] = float(np.logaddexp(first.log_mass, second.log_mass))
    merged["count"] = first.count + second.count
    return Averages(**merged)


class Sample(NamedTuple):
    """Models that stand for the whole posterior, most probable first."""

    models: Ints
    probability: Floats
    """Each model's exact posterior probability."""
    weight: Floats
    """Unbiased weights: a model drawn at random also stands for those that were not."""
    ranked: int
    """The first `ranked` models are the most probable of all."""

    @property
    def variance(self) -> Floats:
        """What each model adds to the sampling variance of an average, per squared deviation."""
        return np.maximum(self.weight - self.probability, 0) * self.weight


class Posterior(NamedTuple):
    averages: Averages
    sample: Sample
