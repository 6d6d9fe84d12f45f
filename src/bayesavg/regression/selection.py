"""Single models that stand for the average."""

import math
from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.census import take_census
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.search.dispatch import takes_at_most
from bayesavg.regression.space import Listed, from_dense

EXHAUSTIVE_UP_TO = 2**20
_STARTS = 8
_CANDIDATES = 100


def only(analysis: Analysis, model: Ints) -> Analysis:
    """The analysis of one model."""
    space = replace(analysis.space, listed=Listed(model[None], np.zeros(1)))
    return replace(analysis.within(space), before_window=None)


def most_probable(analysis: Analysis) -> Ints:
    return np.asarray(analysis.posterior.sample.models[0])


def median_probability(analysis: Analysis) -> Ints:
    """The terms that are more likely in than out (Barbieri and Berger 2004)."""
    return np.flatnonzero(analysis.posterior.inclusion > 0.5)


def is_exhaustive(analysis: Analysis) -> bool:
    data, models = analysis.family.dimensions, take_census(analysis.space).models
    is_quick = not data.newton_rows or takes_at_most(20.0, analysis.space, data)
    return analysis.space.listed is not None or (models <= EXHAUSTIVE_UP_TO and is_quick)


def best_predictive(analysis: Analysis) -> Ints:
    """The model whose fitted values are closest to the averaged ones.

    Beyond `EXHAUSTIVE_UP_TO` models, a descent from the closest kept ones finds a local optimum.
    """
    space = analysis.space
    if space.listed is not None:
        return _closest(analysis, space.listed.models[space.allows(space.listed.models)])[1]
    if is_exhaustive(analysis):
        found = [_closest(analysis, models) for models in space.generate(len(space))]
    else:
        kept = analysis.sample.models
        starts = kept[np.argsort(_distances(analysis, kept), kind="stable")[:_STARTS]]
        found = [_descend(analysis, start) for start in starts]
    return min(found, key=lambda each: each[0])[1]


def _descend(analysis: Analysis, model: Ints) -> tuple[float, Ints]:
    """Add, drop or swap blocks while that brings the fit closer."""
    space, distance = analysis.space, math.inf
    likeliest = np.argsort(-analysis.posterior.inclusion, kind="stable")[:_CANDIDATES]
    while True:
        blocks = np.union1d(model[model >= 0], likeliest)
        present = np.isin(blocks, model)
        flips = np.eye(len(blocks) + 1, len(blocks), dtype=bool)
        dropped = flips[np.append(present, True)]
        chosen = from_dense((present ^ dropped[:, None] ^ flips).reshape(-1, len(blocks)))
        neighbours = np.append(blocks, -1)[chosen]
        closest, neighbour = _closest(analysis, neighbours[space.allows(neighbours)])
        if closest >= distance:
            return distance, model
        distance, model = closest, neighbour


def _closest(analysis: Analysis, models: Ints) -> tuple[float, Ints]:
    distances = _distances(analysis, models)
    return float(distances.min()), models[np.argmin(distances)]


def _distances(analysis: Analysis, models: Ints) -> Floats:
    family, x = (
        analysis.family,
        (analysis.family if isinstance(analysis.family, Gaussian) else analysis.family.geometry).x,
    )
    averaged = analysis.posterior.mean[: len(x)] @ x
    step = 1 + 2**22 // (len(averaged) * (models.shape[1] + 32))

    def work(first: int, report: Report) -> Floats:
        part = models[first : first + step]
        distances = np.zeros(len(part))
        for rows, columns in analysis.space.by_column_count(part):
            fits = family.fit(columns, report)
            means = fits.moments(analysis.problem.evidence(fits.k)).mean[:, fits.unshrunk :]
            fitted = np.einsum("mk,mkn->mn", means, x[columns])
            distances[rows] = np.where(
                fits.aliased, math.inf, ((fitted - averaged) ** 2).sum(axis=1)
            )
        return distances

    tasks = range(0, len(models), step)
    return np.concatenate(
        list(analysis.problem.runner.map(work, tasks, "Comparing fits", len(models)))
    )
