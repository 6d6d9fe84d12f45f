"""Posterior summaries of coefficients, their combinations and predictions, in the data's units."""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.diagnostics import has_finite_variance
from bayesavg.regression.families.gaussian import Linear
from bayesavg.regression.hypotheses import RELIABLE_SHARE

_ROUGH = 0.05
"""A term whose models the sample holds with a larger relative error gets a search of its own."""

Columns = dict[str, Floats]


class Request(NamedTuple):
    level: float | None = None
    signs: bool = False


def describe(analysis: Analysis, functions: Linear, request: Request) -> Columns:
    """mean and sd; on request lower, upper and their error, and negative and positive."""
    return _describe(analysis, functions, _moments(analysis, functions), request, None)


def describe_coefficients(analysis: Analysis, request: Request, conditional: bool) -> Columns:
    """As `describe`, with inclusion. A conditional row describes only the models with that term."""
    functions, block = analysis.family.coefficients, _block_of_coefficients(analysis)
    inclusion = np.append(analysis.averages.inclusion, 1.0)[block]
    exclusion = np.append(analysis.averages.exclusion, 0.0)[block]
    mean, sd = _moments(analysis, functions)
    unsure, share = inclusion <= RELIABLE_SHARE, None
    if request != Request():
        sampled, error = (
            _by_coefficient(analysis, each, fill)
            for each, fill in zip(
                analysis.mixture.presence(int(analysis.space.starts[-1])), (1.0, 0.0), strict=True
            )
        )
        unsure |= (sampled < 1e-6) | (error > _ROUGH * inclusion)
        share = (1.0 if conditional else inclusion) / np.where(sampled > 0, sampled, math.inf)
    if conditional:
        given = np.where(unsure, 1.0, inclusion)
        mean = mean / given
        sd = np.sqrt(np.maximum(sd**2 / given - exclusion * mean**2, 0))
    table = _describe(analysis, functions, (mean, sd), request, share)
    for each in np.unique(block[unsure]).tolist() if conditional else ():
        if analysis.prior_shares.inclusion[each] > 0:
            rows = np.flatnonzero(block == each)
            given_in = analysis.within(analysis.space.restrict([each]))
            for name, values in describe(given_in, functions.take(rows), request).items():
                table[name][rows] = values
    return {"inclusion": inclusion, **table}


def covariance(analysis: Analysis, functions: Linear) -> Floats:
    averages = analysis.averages
    working = functions.slopes @ averages.covariance @ functions.slopes.T
    working += averages.noise * functions.flat @ functions.flat.T
    if not has_finite_variance(analysis):
        working[working != 0] *= math.inf
    return np.asarray(functions.scale[:, None] * (working + working.T) / 2 * functions.scale)


def _moments(analysis: Analysis, functions: Linear) -> tuple[Floats, Floats]:
    """Mean and sd in working units."""
    averages, slopes = analysis.averages, functions.slopes
    variance = np.einsum("ij,ij->i", slopes @ averages.covariance, slopes)
    variance = np.maximum(variance, 0) + averages.noise * functions.flat_variance
    return slopes @ averages.mean, np.sqrt(variance)


def _describe(
    analysis: Analysis,
    functions: Linear,
    moments: tuple[Floats, Floats],
    request: Request,
    share: Floats | None,
) -> Columns:
    mean, sd = moments
    if not has_finite_variance(analysis):
        sd = np.where((mean == 0) & (sd == 0) & (functions.flat_variance == 0), 0.0, math.inf)
    table = {"mean": functions.centre + functions.scale * mean, "sd": functions.scale * sd}
    if request.level is not None:
        tails = np.array([1 - request.level, 1 + request.level]) / 2
        ends, error = analysis.mixture.quantiles(functions, tails, moments, share)
        table |= {"lower": ends[:, 0], "upper": ends[:, 1], "interval_error": error.max(axis=1)}
    if request.signs:
        negative, positive = analysis.mixture.signs(functions, 1.0 if share is None else share)
        table |= {"negative": negative, "positive": positive}
    return table


def _block_of_coefficients(analysis: Analysis) -> Ints:
    widths = [len(term.columns) for term in analysis.design.encoder.terms]
    return np.append(-1, np.repeat(analysis.blocks.of_term, widths))


def _by_coefficient(analysis: Analysis, by_candidate: Floats, otherwise: float) -> Floats:
    family = analysis.family
    values = np.full(len(family.order) + 1, otherwise)
    values[1 + family.order[family.dimensions.flat_columns - 1 :]] = by_candidate
    return values
