"""The sd and interval of a new response, outside linear models."""

import numpy as np

from bayesavg.core.arrays import Bools, Floats
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.estimates import Columns, Request
from bayesavg.regression.formula import Rows
from bayesavg.regression.replicates import Replicator
from bayesavg.regression.students import take

_MOST_DOUBT = 0.05
"""Up to this share of a response's variance may come from doubt about its mean. A distribution of
the family with the right two moments is then as good as simulation."""
_LARGEST_COUNT = 1e6


def describe(
    analysis: Analysis, rows: Rows, moments: tuple[Floats, Floats], request: Request, draws: int
) -> Columns:
    """`moments` are the posterior mean and sd of each row's expected response, of one trial."""
    tails = np.zeros((0, 1)) if request.level is None else request.tails[:, None]
    family, (mean, sd) = analysis.family.response.family, moments
    with np.errstate(all="ignore"):
        if family == "binomial":
            table = np.vstack([np.sqrt(mean * (1 - mean).clip(0)), tails > 1 - mean])
            is_good = np.ones(len(mean), dtype=bool) if rows.trials is None else rows.trials == 1
        else:
            table, is_good = _matched(analysis, mean, (sd / mean) ** 2, tails)
    if len(others := np.flatnonzero(~is_good)):
        seed = analysis.problem.settings.seed
        table[:, others] = Replicator.of(analysis, take(rows, others), draws, seed).describe(
            request
        )
    return dict(zip(["sd", "lower", "upper"], table, strict=False))


def _matched(
    analysis: Analysis, mean: Floats, doubt: Floats, tails: Floats
) -> tuple[Floats, Bools]:
    """Gamma or negative binomial, and where that will do. Variances are over the squared mean."""
    from scipy.special import gammaincinv

    family, parts = analysis.family.response.family, analysis.mixture.parts
    noise = 0 if family == "poisson" else sum(part.weight @ (1 / part.dispersion) for part in parts)
    spread = doubt + (1 + doubt) * noise
    variance = spread + (0 if family == "gamma" else 1 / mean)
    is_good = (doubt <= _MOST_DOUBT * variance) & np.isfinite(variance + mean)
    table = np.vstack([mean * np.sqrt(variance), 0 * tails * mean])
    if family == "gamma":
        table[1:] = mean * spread * gammaincinv(1 / spread, tails)
    else:
        is_good &= table[0] + mean < _LARGEST_COUNT
        table[1:, is_good] = _count_quantiles(mean[is_good], spread[is_good], tails)
    return table, is_good


def _count_quantiles(mean: Floats, spread: Floats, tails: Floats) -> Floats:
    """Of negative binomials with variance mean + spread * mean^2, by bisection."""
    from scipy.special import betainc

    size = 1 / np.maximum(spread, 1e-14)
    high = np.ceil(mean + np.sqrt((mean + spread * mean**2) / (1 - tails)))  # Chebyshev's bound.
    low = np.full_like(high, -1.0)
    while (is_open := high - low > 1).any():
        middle = np.ceil((low + high) / 2)
        is_enough = betainc(middle + 1, size, mean / (size + mean)) <= 1 - tails
        low, high = np.where(is_enough | ~is_open, low, middle), np.where(is_enough, middle, high)
    return np.asarray(high)
