"""Leave-one-out densities of a linear average, in closed form.

Given the model and g, y is multivariate t, so each y_i given the rest is Student t. With leverage
h, residual e and squared scale v on df degrees of freedom, and z^2 = e^2 / (v (1 - h)),

    p(y_i | rest) = G(df/2) / G((df-1)/2) sqrt((1 - h) / (pi df v)) (1 - z^2/df)^((df-1)/2)

The models and g are then weighted without y_i: 1/p(y_i | rest) is the posterior mean of 1/p above.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.weights import thin
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.families.least_squares import Linear
from bayesavg.regression.formula import Rows
from bayesavg.regression.mixture import Mixture
from bayesavg.regression.mixture_kernel import SCALE, SHARE, SHRINKAGE, Components
from bayesavg.regression.replicates import functions_of

_MODEL_ROWS = 2**22
"""Models times rows that can be afforded. Beyond it the lighter models are thinned."""
_FEWEST_MODELS = 128
_CELLS_PER_CHUNK = 2**18
_MOST_STRAIN = 20.0
"""By how many times leaving out a row may cut the effective number of the components."""
_FULL_LEVERAGE = 1e-10


class Students(NamedTuple):
    """The posterior of some regression means, as a mixture of t distributions."""

    weight: Floats
    df: Floats
    noise: Floats
    """The squared scale of an error of weight 1."""
    location: Floats
    leverage: Floats
    """With `location`, by (row, component). Times `noise`, it is the mean's squared scale."""


class LeftOut(NamedTuple):
    elpd: Floats
    p: Floats
    strained: Ints
    """Rows whose absence moves the posterior beyond its sample of models and of g, worst first."""
    monte_carlo_error: float
    """Of the other rows' sum."""


def mixture_parts(analysis: Analysis, most_models: int) -> list[Components]:
    sample = analysis.sample
    if np.count_nonzero(sample.weight) <= most_models:
        return analysis.mixture._parts
    rows, weight = thin(sample.weight, most_models, analysis.problem.random(0, 7).random())
    growth = weight / sample.weight[rows]
    variance = sample.variance[rows] * growth + weight**2 * (1 - 1 / growth)
    thinned = sample._replace(models=sample.models[rows], weight=weight, variance=variance)
    return Mixture(analysis.problem, thinned)._parts


def students(analysis: Analysis, parts: list[Components], functions: Linear) -> Students:
    """Components come model by model, each with its nodes for g."""
    assert isinstance(analysis.family, Gaussian)
    unit, count, pieces = analysis.family.lengths[-1], len(functions.centre), []
    for part in parts:
        entries = np.moveaxis(functions.slopes[:, part.columns], 0, 1) @ part.inverse
        value = (entries @ part.effects[..., None])[..., 0].T[..., None]
        own, shrinkage = np.vecdot(entries, entries).T[..., None], part.nodes[..., SHRINKAGE]
        pieces.append(
            Students(
                (part.weight[:, None] * part.nodes[..., SHARE]).ravel(),
                np.full(shrinkage.size, part.student[0]),
                part.nodes[..., SCALE].ravel() * unit**2,
                (shrinkage * value).reshape(count, shrinkage.size),
                (shrinkage * own).reshape(count, shrinkage.size),
            )
        )
    whole = Students._make(np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
    scale = functions.scale[:, None]
    return whole._replace(
        location=functions.centre[:, None] + scale * whole.location,
        leverage=(scale / unit) ** 2 * (functions.flat_variance[:, None] + whole.leverage),
    )


def leave_one_out(analysis: Analysis, rows: Rows) -> LeftOut:
    """`rows` are those that were fitted."""
    assert rows.y is not None
    parts = mixture_parts(analysis, max(_FEWEST_MODELS, _MODEL_ROWS // len(rows.y)))
    nodes = np.concatenate([np.full(len(part.weight), part.nodes.shape[1]) for part in parts])
    precisions = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    weight, variance = np.hstack([(part.weight, part.variance) for part in parts])
    most_strain = _MOST_STRAIN if nodes.max() > 1 or variance.any() else math.inf
    columns, pull = [], np.zeros(nodes.sum())
    for at in _chunks(len(rows.y), sum(part.inverse[..., :1].size for part in parts) + len(pull)):
        mixed = students(analysis, parts, functions_of(analysis, rows, at))
        left_out, kept = _log_densities(mixed, rows.y[at, None], precisions[at, None])
        log_inverse, shifts = _log_average(-left_out, mixed.weight)
        strain = shifts**2 @ mixed.weight
        columns.append([-log_inverse, _log_average(kept, mixed.weight)[0] + log_inverse, strain])
        pull += (shifts[strain <= most_strain] - 1).sum(axis=0) * mixed.weight
    elpd, p, strain = np.hstack(columns)
    influence = np.add.reduceat(pull, np.cumsum(nodes) - nodes) / np.maximum(weight, 1e-300)
    strained = np.flatnonzero((strain > most_strain) & np.isfinite(elpd))
    strained = strained[np.argsort(-strain[strained], kind="stable")]
    return LeftOut(elpd, p, strained, math.sqrt(variance @ influence**2))


def _chunks(rows: int, cells: int) -> Iterator[slice]:
    step = max(16, _CELLS_PER_CHUNK // cells)
    return (slice(first, first + step) for first in range(0, rows, step))


def _log_densities(mixed: Students, y: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Of each y under each component: given the other rows, and given all of them."""
    from scipy.special import gammaln

    df, leverage, variance = mixed.df, mixed.leverage * precision, mixed.noise / precision
    squares, log_scale = (
        (y - mixed.location) ** 2 / (variance * df),
        np.log(math.pi * df * variance),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        spare = np.where(leverage < 1 - _FULL_LEVERAGE, 1 - leverage, 0.0)
        shape = (df - 1) * np.log1p(-np.minimum(squares / spare, 1 - 1e-16))
        left_out = gammaln(df / 2) - gammaln((df - 1) / 2) + (np.log(spare) - log_scale + shape) / 2
    shape = (df + 1) * np.log1p(squares / (1 + leverage))
    kept = gammaln((df + 1) / 2) - gammaln(df / 2) - (np.log1p(leverage) + log_scale + shape) / 2
    return np.where((spare > 0) & (df > 1), left_out, -math.inf), kept


def _log_average(logs: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The log of each row's weighted mean of exp(logs), and each term over that mean."""
    peaks = logs.max(axis=1, keepdims=True, where=weight > 0, initial=-math.inf)
    terms = np.exp(np.subtract(logs, peaks, out=np.zeros_like(logs), where=logs < peaks))
    means = terms @ weight
    return peaks[:, 0] + np.log(means), terms / np.maximum(means, 1e-150)[:, None]
