"""Linear predictors under each component of an average: each model, at each node for g."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.families.least_squares import Linear
from bayesavg.regression.formula import Rows
from bayesavg.regression.mixture import CoefficientMixture
from bayesavg.regression.mixture_kernel import SCALE, SHARE, SHRINKAGE, Components

_EVERY = slice(None)


class Students(NamedTuple):
    """A mixture of t distributions. Outside linear models they are normal."""

    weight: Floats
    df: Floats
    noise: Floats
    """The squared scale of an error of weight 1. Outside linear models it is 1."""
    dispersion: Floats
    """The family's shape or size. Empty for linear models."""
    location: Floats
    leverage: Floats
    """With `location`, by (row, component). Times `noise`, it is the squared scale."""


def functions_of(
    analysis: Analysis, rows: Rows, at: slice = _EVERY, noise: Floats | float = 0.0
) -> Linear:
    """The linear predictors of some rows, plus errors of variance noise * sigma^2."""
    functions = analysis.family.linear(np.ones(len(rows.x[at])), rows.x[at], noise)
    offset = 0.0 if rows.offset is None else rows.offset[at]
    return functions._replace(centre=functions.centre + offset)


def take(rows: Rows, at: Ints) -> Rows:
    """Some of the complete rows."""
    arrays = {name: each[at] for name, each in vars(rows).items() if each is not None}
    return replace(rows, **arrays | {"complete": np.ones(len(at), dtype=bool)})


def chunks(rows: int, step: int) -> Iterator[slice]:
    return (slice(first, first + step) for first in range(0, rows, step))


def thinned(
    analysis: Analysis, most_models: int, most_nodes: int | None = None
) -> CoefficientMixture:
    if most_nodes is None and np.count_nonzero(analysis.sample.weight) <= most_models:
        return analysis.mixture
    return CoefficientMixture(analysis.problem, analysis.sample, most_models, most_nodes)


def students(analysis: Analysis, mixture: CoefficientMixture, functions: Linear) -> Students:
    """Components come model by model, each with its nodes for g."""
    unit = analysis.family.lengths[-1] if isinstance(analysis.family, Gaussian) else 1.0
    pieces = [_of_part(part, functions.slopes) for part in mixture.parts]
    whole = Students._make(np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
    scale = functions.scale[:, None]
    return whole._replace(
        noise=whole.noise * unit**2,
        location=functions.centre[:, None] + scale * whole.location,
        leverage=(scale / unit) ** 2 * (functions.flat_variance[:, None] + whole.leverage),
    )


def _of_part(part: Components, slopes: Floats) -> Students:
    entries = np.moveaxis(slopes[:, part.columns], 0, 1) @ part.inverse
    shrinkage, free = part.nodes[..., SHRINKAGE], part.unshrunk

    def products(other: Floats) -> Floats:
        sums = shrinkage * np.vecdot(entries[..., free:], other[..., free:]).T[..., None]
        if free:
            sums += np.vecdot(entries[..., :free], other[..., :free]).T[..., None]
        return np.asarray(sums.reshape(len(slopes), shrinkage.size))

    return Students(
        (part.weight[:, None] * part.nodes[..., SHARE]).ravel(),
        np.full(shrinkage.size, part.student[0]),
        part.nodes[..., SCALE].ravel(),
        np.repeat(part.dispersion, shrinkage.shape[1]),
        products(part.effects[:, None]),
        products(entries),
    )
