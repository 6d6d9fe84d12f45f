"""Joint uncertainty: the coefficients' covariance, and pairs of blocks."""

from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.core.weights import add_up, add_up_pairs
from bayesavg.regression.families.gaussian import DENSE_COLUMNS
from bayesavg.regression.families.least_squares import Moments
from bayesavg.regression.posterior import Posterior
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.space import by_coefficient


class Spread(NamedTuple):
    """Among very many columns, the least probable ones count as uncorrelated."""

    noise: float
    support: Ints
    covariance: Floats
    """Of the columns in `support`."""
    other_variance: Floats
    """By column, and zero on `support`."""

    def between(self, first: Floats, second: Floats) -> Floats:
        """The covariances of two sets of linear functions."""
        joint = first[:, self.support] @ self.covariance @ second[:, self.support].T
        return np.asarray(joint + (first * self.other_variance) @ second.T)

    def variance(self, slopes: Floats) -> Floats:
        on_support = slopes[:, self.support]
        joint = np.einsum("ij,ij->i", on_support @ self.covariance, on_support)
        return np.asarray(
            np.maximum(joint, 0) + np.einsum("ij,ij,j->i", slopes, slopes, self.other_variance)
        )


def spread_of(problem: Problem, posterior: Posterior) -> Spread:
    """From an exact search's sums if it made them, and else from the sample."""
    space, columns = problem.space, len(posterior.mean)
    if posterior.dense:
        return Spread(
            posterior.dense.noise, np.arange(columns), posterior.dense.covariance, np.zeros(columns)
        )
    inclusion = by_coefficient(posterior.inclusion, space.widths, columns, 1)
    support = np.sort(np.argsort(-inclusion, kind="stable")[:DENSE_COLUMNS])
    place = np.full(columns, len(support))
    place[support] = np.arange(len(support))
    drawn = posterior.sample.weight > 0
    models, weight = posterior.sample.models[drawn], posterior.sample.weight[drawn]

    def work(group: tuple[Ints, Ints], report: Report) -> tuple[Floats, Ints, Moments]:
        fits = problem.family.fit(group[1], report)
        return weight[group[0]], place[fits.columns], fits.moments(problem.evidence(fits.k))

    centre = np.append((posterior.mean * (inclusion > 0.5))[support], 0.0)
    noise, shift, products = 0.0, -centre, np.zeros((len(centre), len(centre)))
    groups, label = space.by_column_count(models), "Fitting the sampled models"
    for own, places, moments in problem.runner.map(work, groups, label, len(models)):
        shares, noise = own / weight.sum(), noise + float(own @ moments.noise)
        shift = shift + add_up(places, shares[:, None] * moments.mean, len(centre))
        _add_products(products, shares, places, moments.mean, moments.covariance, centre)
    covariance = (products - np.outer(shift, shift))[:-1, :-1]
    return Spread(noise, support, covariance, posterior.variance * (place == len(support)))


def joint_inclusion(posterior: Posterior, blocks: Ints) -> Floats:
    """For some distinct blocks."""
    if posterior.dense:
        return posterior.dense.joint[np.ix_(blocks, blocks)]
    place = np.full(len(posterior.inclusion) + 1, len(blocks))
    place[blocks] = np.arange(len(blocks))
    sample, inclusion = posterior.sample, posterior.inclusion[blocks]
    joint = add_up_pairs(place[sample.models], sample.weight[:, None, None], len(blocks) + 1)[
        :-1, :-1
    ]
    # The margins are known better than the sample knows them, and they bound each pair.
    joint = joint.clip(
        np.add.outer(inclusion, inclusion) - 1, np.minimum.outer(inclusion, inclusion)
    )
    np.fill_diagonal(joint, inclusion)
    return joint


def sparse_moments(
    weight: Floats, columns: Ints, means: Floats, covariances: Floats, length: int
) -> tuple[Floats, Floats]:
    """Pool models' moments."""
    mean = add_up(columns, weight[:, None] * means, length)
    centre = mean * (add_up(columns, weight[:, None], length) > 0.5)
    covariance = -np.outer(mean - centre, mean - centre)
    _add_products(covariance, weight, columns, means, covariances, centre)
    return mean, covariance


def _add_products(
    total: Floats, weight: Floats, columns: Ints, means: Floats, covariances: Floats, centre: Floats
) -> None:
    """Add models' second moments about `centre`, which is zero but for the columns usually in."""
    usual = np.flatnonzero(centre)
    place = np.full(len(centre), len(usual))
    place[usual] = np.arange(len(usual))
    centred = np.zeros((len(means), len(usual) + 1))
    np.put_along_axis(centred, place[columns], means, axis=1)
    centred = centred[:, :-1] - centre[usual]
    rare, weighted = np.where(centre[columns] == 0, means, 0.0), weight[:, None] * centred
    products = weight[:, None, None] * (covariances + rare[:, :, None] * rare[:, None, :])
    np.add.at(
        total.ravel(),
        (columns[:, :, None] * len(total) + columns[:, None]).ravel(),
        products.ravel(),
    )
    model, entry = np.nonzero(rare)
    pairs = columns[model, entry, None] * len(usual) + np.arange(len(usual))
    with_rare = add_up(pairs, rare[model, entry, None] * weighted[model], len(total) * len(usual))
    total[:, usual] += with_rare.reshape(len(total), len(usual))
    total[usual] += with_rare.reshape(len(total), len(usual)).T
    total[np.ix_(usual, usual)] += weighted.T @ centred
