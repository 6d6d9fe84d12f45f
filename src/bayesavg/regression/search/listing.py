"""Scores models one by one: for the user's own list, and for small models among many columns."""

import math
from collections.abc import Iterator

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.core.weights import log_sum, normalise
from bayesavg.priors.coefficients import Dimensions
from bayesavg.priors.evidence import Evidence
from bayesavg.regression.census import Census
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.posterior import Averages, merge
from bayesavg.regression.search.reservoir import Reservoir
from bayesavg.regression.space import Listed, ModelSpace


def listing_seconds(space: ModelSpace, data: Dimensions, census: Census) -> float:
    """Roughly the time on one core."""
    k = max(space.column_counts()) + 1
    return census.models * (2e-6 + 1e-9 * (min(data.rows, data.candidate_columns) + 20) * k**2)


class ListingSearch:
    def __init__(self, family: Gaussian, space: ModelSpace, evidence: Evidence) -> None:
        self._family, self._space, self._evidence = family, space, evidence

    def tasks(self) -> Iterator[Listed]:
        space = self._space
        if space.listed is not None:
            allowed = space.allows(space.listed.models)
            yield Listed(space.listed.models[allowed], space.listed.log_prior[allowed])
            return
        # Each task returns matrices over all columns, so it should do at least that much work.
        step = max(2**14, int(space.starts[-1]) ** 2 // 16)
        for models in space.generate(len(space)):
            for part in np.array_split(models, math.ceil(len(models) / step)):
                yield Listed(part, np.zeros(len(part)))

    def run(
        self, listed: Listed, reservoir: Reservoir, random: np.random.Generator, report: Report
    ) -> Averages | None:
        space, averages = self._space, None
        log_prior = listed.log_prior + space.log_prior(listed.models)
        for rows, columns in space.by_column_count(listed.models):
            fits = self._family.fit(columns, report)
            if not (alive := ~fits.aliased).any():
                continue
            rows, fits = rows[alive], fits.take(alive)
            models, moments = listed.models[rows], fits.moments(self._evidence)
            log_weight = log_prior[rows] + moments.log_bf + space.dilution * fits.log_determinant
            reservoir.add(models, log_weight, 1 - random.random(len(rows)))
            weight = normalise(log_weight)
            inclusion, exclusion, joint = _block_shares(models, weight, len(space))
            mean, covariance = _coefficient_moments(
                fits.columns, weight, moments.mean, moments.covariance, int(space.starts[-1])
            )
            size = _add_up((models >= 0).sum(axis=1), weight, len(space) + 1)
            noise = float(weight @ moments.noise)
            part = (inclusion, exclusion, joint, size, noise, mean, covariance)
            averages = merge(averages, Averages(log_sum(log_weight), len(rows), *part))
        return averages


def _add_up(places: Ints, values: Floats, length: int) -> Floats:
    totals = np.bincount(places.ravel(), np.broadcast_to(values, places.shape).ravel(), length)
    return totals.astype(float, copy=False)


def _add_up_pairs(places: Ints, values: Floats, length: int) -> Floats:
    pairs = places[:, :, None] * length + places[:, None, :]
    return _add_up(pairs, values, length**2).reshape(length, length)


def _block_shares(models: Ints, weight: Floats, blocks: int) -> tuple[Floats, Floats, Floats]:
    joint = _add_up_pairs(models + 1, weight[:, None, None], blocks + 1)[1:, 1:]
    inclusion = np.diag(joint).copy()
    exclusion = 1 - inclusion
    for block in np.flatnonzero(inclusion > 0.5):
        exclusion[block] = weight @ (models != block).all(axis=1)
    return inclusion, exclusion, joint


def _coefficient_moments(
    columns: Ints, weight: Floats, means: Floats, covariances: Floats, length: int
) -> tuple[Floats, Floats]:
    """Pool sparse moments. Only the columns that are usually in need centring."""
    mean = _add_up(columns, weight[:, None] * means, length)
    is_usual = _add_up(columns, weight[:, None], length) > 0.5
    usual = np.flatnonzero(is_usual)
    centred = np.einsum("mk,mku->mu", means, columns[:, :, None] == usual) - mean[usual]
    values = np.hstack([np.where(is_usual[columns], 0.0, means), centred])
    places = np.hstack([columns, np.broadcast_to(usual, centred.shape)])
    products = values[:, :, None] * (weight[:, None] * values)[:, None, :]
    uncentred = np.where(is_usual, 0.0, mean)
    between = _add_up_pairs(places, products, length) - np.outer(uncentred, uncentred)
    return mean, between + _add_up_pairs(columns, weight[:, None, None] * covariances, length)
