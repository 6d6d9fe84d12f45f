"""The record that every search returns."""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import Notice
from bayesavg.core.weights import add_up, pool_moments
from bayesavg.regression.space import ModelSpace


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


class Mass(NamedTuple):
    """How prior or posterior mass is spread over a space. The fields are those of `Averages`."""

    log_mass: float
    inclusion: Floats
    exclusion: Floats
    size: Floats


class Sample(NamedTuple):
    """Models that stand for the whole posterior, most probable first."""

    models: Ints
    probability: Floats
    """Each model's own posterior probability."""
    weight: Floats
    """Unbiased weights: a model drawn at random also stands for those that were not."""
    variance: Floats
    """What each model adds to the sampling variance of an average, per squared deviation."""
    ranked: int
    """The first `ranked` models are the most probable that the search met."""

    def mass_within(self, space: ModelSpace, log_mass: float) -> Mass | None:
        """An estimate for a restriction of the sampled space, whose total is `log_mass`."""
        inside = space.has_the_shape(self.models) & (self.weight > 0)
        if not inside.any():
            return None
        models, weight = self.models[inside], self.weight[inside]
        inclusion, exclusion, size = shares_of(models, weight / weight.sum(), len(space))
        return Mass(
            log_mass + math.log(weight.sum() / self.weight.sum()), inclusion, exclusion, size
        )


def shares_of(models: Ints, weight: Floats, blocks: int) -> tuple[Floats, Floats, Floats]:
    """The weight with each block in, with it out, and of each size."""
    inclusion = add_up(models + 1, weight[:, None], blocks + 1)[1:]
    exclusion = weight.sum() - inclusion
    for block in np.flatnonzero(exclusion < 1e-3 * inclusion):
        exclusion[block] = weight @ (models != block).all(axis=1)
    return inclusion, exclusion, add_up((models >= 0).sum(axis=1), weight, blocks + 1)


class History(NamedTuple):
    """How a sampler's run went. Adaptive sampling counts as one chain, and has no path."""

    blocks: Ints
    """The few whose inclusion probabilities have the largest errors."""
    steps: Ints
    """Each chain's steps since warm-up, at each checkpoint."""
    inclusion: Floats
    """The estimates so far, by (chain, checkpoint, block)."""
    log_weight: Floats
    size: Ints
    """With `log_weight`, the path: by (chain, draw), for draws spread evenly over the run."""


class Errors(NamedTuple):
    """How far to trust a sampler."""

    method: str
    steps: int
    inclusion: Floats
    mean: Floats
    """The batches' deviations in the coefficient means. See `core.batches.deviations`."""
    r_hat: Floats | None
    effective_size: float
    """The least among the blocks."""
    unvisited: float | None
    notices: tuple[Notice, ...]
    history: History | None = None


class Posterior(NamedTuple):
    log_mass: float
    n_models: int
    """Models with positive mass or, after sampling, distinct models kept."""
    inclusion: Floats
    exclusion: Floats
    size: Floats
    mean: Floats
    variance: Floats
    sample: Sample
    dense: Averages | None
    """Exact sums over pairs, if the search made them."""
    errors: Errors | None
    """None after an exact search."""

    @property
    def mass(self) -> Mass:
        return Mass(self.log_mass, self.inclusion, self.exclusion, self.size)
