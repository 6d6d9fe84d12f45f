"""Joint uncertainty: the coefficients' covariance, and pairs of blocks."""

from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.core.weights import add_up, add_up_pairs, pool_moments
from bayesavg.regression.families.gaussian import DENSE_COLUMNS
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
    support = np.sort(
        np.argsort(-by_coefficient(posterior.inclusion, space.widths, columns, 1), kind="stable")[
            :DENSE_COLUMNS
        ]
    )
    place = np.full(columns, len(support))
    place[support] = np.arange(len(support))
    drawn = posterior.sample.weight > 0
    models, weight = posterior.sample.models[drawn], posterior.sample.weight[drawn]

    def work(
        group: tuple[Ints, Ints], report: Report
    ) -> tuple[Floats, Ints, Floats, Floats, float]:
        rows, own = group
        fits = problem.family.fit(own, report)
        moments = fits.moments(problem.evidence(fits.k))
        return (
            weight[rows],
            place[fits.columns],
            moments.mean,
            moments.covariance,
            float(weight[rows] @ moments.noise),
        )

    side = len(support) + 1
    mass, mean, covariance, noise = 0.0, np.zeros(side), np.zeros((side, side)), 0.0
    for shares, places, means, covariances, own_noise in problem.runner.map(
        work, space.by_column_count(models), "Fitting the sampled models", len(models)
    ):
        own_mean, own_covariance = sparse_moments(
            shares / shares.sum(), places, means, covariances, side
        )
        mass, noise = mass + shares.sum(), noise + own_noise
        split = np.array([mass - shares.sum(), shares.sum()]) / mass
        mean, covariance = pool_moments(
            split, np.array([mean, own_mean]), np.array([covariance, own_covariance])
        )
    return Spread(
        noise, support, covariance[:-1, :-1], posterior.variance * (place == len(support))
    )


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
    """Pool models' moments. Only the columns that are usually in need centring."""
    mean = add_up(columns, weight[:, None] * means, length)
    is_usual = add_up(columns, weight[:, None], length) > 0.5
    usual = np.flatnonzero(is_usual)
    centred = np.einsum("mk,mku->mu", means, columns[:, :, None] == usual) - mean[usual]
    rare, rare_mean = np.where(is_usual[columns], 0.0, means), np.where(is_usual, 0.0, mean)
    products = weight[:, None, None] * (covariances + rare[:, :, None] * rare[:, None, :])
    covariance = add_up_pairs(columns, products, length) - np.outer(rare_mean, rare_mean)
    for column, deviation in zip(usual, (weight[:, None] * centred).T, strict=True):
        with_rare = add_up(columns, deviation[:, None] * rare, length)
        covariance[column] += with_rare
        covariance[:, column] += with_rare
        covariance[column, usual] += deviation @ centred
    return mean, covariance
