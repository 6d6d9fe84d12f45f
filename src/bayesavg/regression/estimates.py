"""Posterior summaries of coefficients, their combinations and predictions, in the data's units."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.batches import standard_error
from bayesavg.core.errors import ReliabilityWarning
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.families.least_squares import Linear
from bayesavg.regression.hypotheses import RELIABLE_SHARE

_ROUGH = 0.1
"""A term whose models the sample holds with a larger relative error gets a search of its own."""

_CELLS_PER_CHUNK = 2**22
_DENSITY_POINTS, _DENSITY_LEVEL = (96, 64, 64), 0.999

Columns = dict[str, Floats]


class Request(NamedTuple):
    level: float | None = None
    signs: bool = False

    @property
    def tails(self) -> Floats:
        assert self.level is not None
        return np.array([(1 - self.level) / 2, (1 + self.level) / 2])


class Density(NamedTuple):
    """A coefficient's posterior. The area under `height` and the `spike` at zero sum to one."""

    values: Floats
    height: Floats
    spike: float
    inclusion: float


def describe(analysis: Analysis, functions: Linear, request: Request) -> Columns:
    """mean and sd; on request lower, upper and their error, and negative and positive."""
    spread, slopes = analysis.spread, functions.slopes
    mean = slopes @ analysis.posterior.mean
    sd = np.sqrt(spread.variance(slopes) + spread.noise * functions.flat_variance)
    table = {"mean": functions.centre + functions.scale * mean}
    table["sd"] = _sd(analysis, functions.scale * sd, (sd > 0) | (functions.flat_variance > 0))
    return table | _shape(analysis, functions, (mean, sd), request, None)


def describe_coefficients(analysis: Analysis, request: Request, conditional: bool) -> Columns:
    """As `describe`, with inclusion. A conditional row describes only the models with that term."""
    family, posterior, block = analysis.family, analysis.posterior, _block_of_coefficients(analysis)
    working, _ = family.direct
    general, direct = np.flatnonzero(working < 0), np.flatnonzero(working >= 0)
    table = {"inclusion": np.append(posterior.inclusion, 1.0)[block].clip(0, 1)}
    for name, values in describe(analysis, family.coefficients(general), request).items():
        table[name] = np.zeros(len(block))
        table[name][general] = values
    described, unsure = _describe_slopes(analysis, direct, block[direct], request, conditional)
    for name, values in described.items():
        table[name][direct] = values
    for each in np.unique(np.append(block[direct[unsure]], block[general])) if conditional else ():
        if (
            each >= 0
            and posterior.exclusion[each] > 0
            and analysis.prior_shares.inclusion[each] > 0
        ):
            given_in, rows = (
                analysis.within(analysis.space.restrict([each])),
                np.flatnonzero(block == each),
            )
            if given_in.has_models:
                for name, values in describe(given_in, family.coefficients(rows), request).items():
                    table[name][rows] = values
    return table


def density(analysis: Analysis, coefficient: int) -> Density:
    """The intercept is coefficient 0, and the design's columns follow."""
    rows, request = np.array([coefficient]), Request(_DENSITY_LEVEL)
    function, column = analysis.family.coefficients(rows), analysis.family.direct[0][rows]
    block = _block_of_coefficients(analysis)[rows]
    inclusion = np.append(analysis.posterior.inclusion, 1.0)[block]
    only_spike, share = Density(np.zeros(0), np.zeros(0), 1.0, inclusion.item()), 1.0
    if column[0] < 0:
        ends = describe(analysis, function, request)
    else:
        if not inclusion > 0:
            return only_spike
        if _presence(analysis, column, inclusion)[1][0]:
            analysis = analysis.within(analysis.space.restrict(block.tolist()))
        share = float(inclusion[0] / _presence(analysis, column, inclusion)[0][0])
        ends = _describe_slopes(analysis, rows, block, request, conditional=True)[0]
    if ends["lower"][0] == ends["upper"][0]:
        return only_spike
    values = np.linspace(ends["lower"][0], ends["upper"][0], _DENSITY_POINTS[0])
    below, height, mass = analysis.mixture.distribution(function, values)
    for count in _DENSITY_POINTS[1:]:  # More points where the mass is, since a peak can be narrow.
        added = np.interp(np.linspace(below[0], below[-1], count + 2)[1:-1], below, values)
        more = analysis.mixture.distribution(function, added)
        values, order = np.unique(np.append(values, added), return_index=True)
        below, height = np.append(below, more[0])[order], np.append(height, more[1])[order]
    return Density(values, share * height, max(1 - share * mass, 0.0), inclusion.item())


def mean_signs(analysis: Analysis, models: Ints, coefficients: Ints) -> Floats:
    """The sign of some coefficients' posterior means in each model, by (coefficient, model)."""
    family = analysis.family
    functions, signs = family.coefficients(coefficients), np.zeros((len(coefficients), len(models)))
    for rows, columns in analysis.space.by_column_count(models):
        fits = family.fit(columns)
        means = fits.moments(analysis.problem.evidence(fits.k)).mean
        working = np.einsum("cmk,mk->cm", functions.slopes[:, fits.columns], means)
        signs[:, rows] = np.sign(functions.centre[:, None] + functions.scale[:, None] * working)
    return signs


def mean_errors(analysis: Analysis) -> Floats:
    """The Monte Carlo standard error of each coefficient's mean."""
    (working, unit), errors = analysis.family.direct, analysis.posterior.errors
    if errors is None:
        return np.zeros(len(working))
    error, general = standard_error(errors.mean)[working] * unit, np.flatnonzero(working < 0)
    functions = analysis.family.coefficients(general)
    error[general] = standard_error(errors.mean @ functions.slopes.T) * functions.scale
    return np.asarray(error)


def covariance(analysis: Analysis, functions: Linear) -> Floats:
    working = analysis.spread.between(functions.slopes, functions.slopes)
    working += analysis.spread.noise * functions.flat @ functions.flat.T
    if not analysis.has_finite_variance:
        working[working != 0] *= math.inf
    return np.asarray(functions.scale[:, None] * (working + working.T) / 2 * functions.scale)


def draw(analysis: Analysis, count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Draws of the coefficients, and of sigma."""
    family, (working, unit) = analysis.family, analysis.family.direct
    b, sigma = analysis.mixture.draw(count, family.width, random)
    values = np.zeros((count, len(working)))
    values[:, working >= 0] = b[:, working[working >= 0]] * unit[working >= 0]
    functions = family.coefficients(np.flatnonzero(working < 0))
    flat = sigma[:, None] * random.standard_normal((count, functions.flat.shape[1]))
    offsets = b @ functions.slopes.T + flat @ functions.flat.T
    values[:, working < 0] = functions.centre + functions.scale * offsets
    return values, sigma * (family.lengths[-1] if isinstance(family, Gaussian) else 1.0)


def _describe_slopes(
    analysis: Analysis, rows: Ints, block: Ints, request: Request, conditional: bool
) -> tuple[Columns, Bools]:
    """Coefficients that are zero when their term is out; and which need a search of their own."""
    posterior = analysis.posterior
    column, unit = analysis.family.direct[0][rows], analysis.family.direct[1][rows]
    inclusion, unsure = posterior.inclusion[block], posterior.inclusion[block] <= RELIABLE_SHARE
    given = np.where(unsure, 1.0, inclusion)
    mean, sd = posterior.mean[column], np.sqrt(posterior.variance[column])
    mean_if_in = mean / given
    sd_if_in = np.sqrt(np.maximum(sd**2 / given - posterior.exclusion[block] * mean_if_in**2, 0))
    if conditional:
        mean, sd = mean_if_in, sd_if_in
    table = {"mean": unit * mean, "sd": _sd(analysis, unit * sd, (sd > 0) | (mean != 0))}
    if request == Request():
        return table, unsure

    sampled, is_rare = _presence(analysis, column, inclusion)
    mass = np.ones(len(rows)) if conditional else inclusion
    shape = _normal_shape(unit * mean_if_in, unit * sd_if_in, mass, request)
    # A sampler cannot afford a search for each rare term, so those keep the normal shape.
    mixed = np.flatnonzero(~is_rare if posterior.errors else sampled > 0)
    for part in np.array_split(mixed, 1 + len(mixed) * len(posterior.mean) // _CELLS_PER_CHUNK):
        functions, own = analysis.family.coefficients(rows[part]), (mean[part], sd[part])
        for name, values in _shape(
            analysis, functions, own, request, mass[part] / sampled[part]
        ).items():
            shape[name][part] = values
    if posterior.errors and conditional and is_rare.any():
        text = (
            f"{np.count_nonzero(is_rare):,} coefficients were seldom sampled, so their conditional"
        )
        advice = "intervals and signs are normal approximations. fit.given(term) is accurate."
        warnings.warn(f"{text} {advice}", ReliabilityWarning, stacklevel=4)
    return table | shape, unsure if posterior.errors else unsure | is_rare


def _presence(analysis: Analysis, columns: Ints, inclusion: Floats) -> tuple[Floats, Bools]:
    """The sample's share of models with each working column, and whether it holds too few."""
    presence = analysis.mixture.presence(len(analysis.posterior.mean))
    sampled, error = (each[columns] for each in presence)
    return sampled, (sampled < 1e-6) | (error > _ROUGH * inclusion)


def _shape(
    analysis: Analysis,
    functions: Linear,
    moments: tuple[Floats, Floats],
    request: Request,
    share: Floats | None,
) -> Columns:
    table: Columns = {}
    if request.level is not None:
        ends, error = analysis.mixture.quantiles(functions, request.tails, moments, share)
        table |= {"lower": ends[:, 0], "upper": ends[:, 1], "interval_error": error.max(axis=1)}
    if request.signs:
        negative, positive = analysis.mixture.signs(functions, 1.0 if share is None else share)
        table |= {"negative": negative, "positive": positive}
    return table


def _normal_shape(mean: Floats, sd: Floats, mass: Floats, request: Request) -> Columns:
    """As `_shape`, for a normal distribution of this mass and a spike at zero."""
    from scipy.special import ndtr, ndtri

    mass = mass * (sd > 0)
    negative = mass * ndtr(-mean / np.where(sd > 0, sd, 1.0))
    table: Columns = {}
    if request.level is not None:
        tail = request.tails[0]
        reach = -sd * ndtri(tail / np.maximum(mass, 1.000001 * tail))
        table["lower"] = np.where(negative > tail, mean - reach, 0.0)
        table["upper"] = np.where(mass - negative > tail, mean + reach, 0.0)
        if (no_spike := mass > 1 - tail).any():
            table["lower"][no_spike], table["upper"][no_spike] = (
                (mean - reach)[no_spike],
                (mean + reach)[no_spike],
            )
        table["interval_error"] = np.zeros(len(mean))
    return table | ({"negative": negative, "positive": mass - negative} if request.signs else {})


def _sd(analysis: Analysis, sd: Floats, varies: Bools) -> Floats:
    return sd if analysis.has_finite_variance else np.where(varies, math.inf, 0.0)


def _block_of_coefficients(analysis: Analysis) -> Ints:
    widths = [len(term.columns) for term in analysis.design.encoder.terms]
    return np.append(-1, np.repeat(analysis.blocks.of_term, widths))
