"""The sd and interval of a new response, outside linear models."""

import math
from collections.abc import Callable

import numpy as np

from bayesavg.core.arrays import Bools, Floats
from bayesavg.regression import estimates
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.estimates import Columns, Request
from bayesavg.regression.formula import Rows
from bayesavg.regression.replicates import Replicator
from bayesavg.regression.students import functions_of, take

_MOST_DOUBT = 0.05
"""Up to this share of a response's variance may come from doubt about its mean, which then counts
as lognormal."""
_USUAL_LEVEL = 0.95
"""At higher levels a model could fill a tail, and yet be too unlikely to show in the variance."""
_MOST_TAIL_ERROR = 0.02
"""The relative error in a tail's probability that may come from pooling the models' dispersions."""
_WIDEST_PREDICTOR = 2.0
"""Past this sd, a binomial link is too like a step for the quadrature behind its moments."""
_LARGEST_COUNT = 1e6
_SCORES, _SHARES = np.array([-math.sqrt(3), 0, math.sqrt(3)]), np.array([1, 4, 1]) / 6
_GAMMA_STEPS = 2**12


def describe(
    analysis: Analysis, rows: Rows, moments: tuple[Floats, Floats], request: Request, draws: int
) -> Columns:
    """`moments` are the posterior mean and sd of each row's expected response, of one trial."""
    tails = np.zeros((0, 1)) if request.level is None else request.tails[:, None]
    link_sd = _link_sd(analysis, rows, request.level)
    with np.errstate(all="ignore"):
        if analysis.family.response.family == "binomial":
            table = _of_trials(1.0 if rows.trials is None else rows.trials, moments, tails)
            table[:, link_sd > _WIDEST_PREDICTOR] = math.nan
        else:
            table = _of_amounts(analysis, moments, link_sd, tails)
    is_known = np.isfinite(table)
    if len(others := np.flatnonzero(~is_known.all(axis=0))):
        source = Replicator.of(analysis, take(rows, others), draws, analysis.problem.settings.seed)
        table[:, others] = np.where(is_known[:, others], table[:, others], source.describe(request))
    return dict(zip(["sd", "lower", "upper"], table, strict=False))


def _link_sd(analysis: Analysis, rows: Rows, level: float | None) -> Floats:
    """At high levels it is raised, until a normal's far tails hold the linear predictor's."""
    from scipy.special import ndtri

    far = Request(1 - (1 - level) / 10 if level and level > _USUAL_LEVEL else None)
    link = estimates.describe(analysis, functions_of(analysis, rows), far)
    if far.level is None:
        return link["sd"]
    reach = np.maximum(link["upper"] - link["mean"], link["mean"] - link["lower"])
    return np.asarray(np.maximum(link["sd"], reach / ndtri(far.tails[1])))


def _of_trials(trials: Floats | float, moments: tuple[Floats, Floats], tails: Floats) -> Floats:
    """The sd, and the quantiles where there is one trial."""
    mean, sd = moments
    variance = trials * (mean * (1 - mean).clip(0) + (trials - 1) * sd**2)
    return np.vstack([np.sqrt(variance), np.where(trials == 1, tails > 1 - mean, math.nan)])


def _of_amounts(
    analysis: Analysis, moments: tuple[Floats, Floats], link_sd: Floats, tails: Floats
) -> Floats:
    """The sd, and the quantiles that need no simulation. Variances are over the squared mean."""
    is_count, (mean, sd) = analysis.family.response.outcome == "count", moments
    (noise, noise_variance), doubt = _noise(analysis), (sd / mean) ** 2
    variance = doubt + (1 + doubt) * noise + (1 / mean if is_count else 0)
    table = np.vstack([mean * np.sqrt(variance), math.nan * tails * mean])
    if len(tails):
        depth = math.log(tails[0, 0])
        is_good = np.maximum(doubt, link_sd**2) <= _MOST_DOUBT * variance
        is_good &= noise_variance * depth**2 / 2 <= _MOST_TAIL_ERROR * variance**2
        is_good &= table[0] + mean < (_LARGEST_COUNT if is_count else math.inf)
        factors = np.exp(np.sqrt(np.log1p(doubt[is_good, None])) * _SCORES)
        means = factors * (mean[is_good] / (factors @ _SHARES))[:, None]
        table[1:, is_good] = (_count_quantiles if is_count else _gamma_quantiles)(
            means, noise, tails
        )
    return table


def _noise(analysis: Analysis) -> tuple[float, float]:
    """The mean and variance, over the models, of 1 / shape or 1 / size."""
    if analysis.family.response.family == "poisson":
        return 0.0, 0.0
    parts = analysis.mixture.parts
    mean = math.fsum(part.weight @ (1 / part.dispersion) for part in parts)
    return mean, math.fsum(part.weight @ (1 / part.dispersion - mean) ** 2 for part in parts)


def _count_quantiles(means: Floats, noise: float, tails: Floats) -> Floats:
    """Of mixtures of counts with variance mean + noise * mean^2. `means` is by (row, node)."""
    from scipy.special import betainc, pdtrc

    def is_enough(counts: Floats) -> Bools:
        at, odds = counts[..., None], noise * means
        above = betainc(at + 1, 1 / noise, odds / (1 + odds)) if noise else pdtrc(at, means)
        return np.asarray(above @ _SHARES <= 1 - tails)

    (least, _, most), sds = means.T, np.sqrt(means + noise * means**2).T
    low = np.floor(least - sds[-1] * np.sqrt((1 - tails) / tails)).clip(0) - 1  # Cantelli's bounds.
    return _first(is_enough, low, np.ceil(most + sds[-1] * np.sqrt(tails / (1 - tails))))


def _gamma_quantiles(means: Floats, noise: float, tails: Floats) -> Floats:
    """Each lies between those of its least and greatest mean."""
    from scipy.special import gammainc, gammaincinv

    standard, ratio = gammaincinv(1 / noise, tails), means[:, -1] / means[:, 0]

    def scaled(steps: Floats) -> Floats:
        return np.asarray(standard * means[:, 0] * ratio ** (steps / _GAMMA_STEPS))

    def is_enough(steps: Floats) -> Bools:
        return np.asarray(gammainc(1 / noise, scaled(steps)[..., None] / means) @ _SHARES >= tails)

    low = np.zeros((len(tails), len(means)))
    return noise * scaled(_first(is_enough, low, low + _GAMMA_STEPS) - 0.5)


def _first(is_enough: Callable[[Floats], Bools], low: Floats, high: Floats) -> Floats:
    """The least whole numbers above `low` that are enough, by bisection. `high` is enough."""
    while (is_open := high - low > 1).any():
        middle = np.ceil((low + high) / 2)
        enough = is_enough(middle)
        low, high = np.where(enough | ~is_open, low, middle), np.where(enough, middle, high)
    return high
