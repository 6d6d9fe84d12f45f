"""Exact evidence under conjugate priors. Likelihoods keep every constant."""

import math

import numpy as np
from numpy.random import Generator
from scipy.linalg import solve_triangular
from scipy.special import betaln, gammaln, xlogy

from bayesavg.core.arrays import Floats, r_factor
from bayesavg.marginal.estimate import Estimate
from bayesavg.marginal.transforms import LOG_ROOT_TWO_PI

_DRAWS = 4000
_TINY = float(np.finfo(float).tiny)


def dirichlet(counts: Floats, alpha: Floats, rng: Generator) -> Estimate:
    """Each row of `counts` is multinomial, with shared shares ~ Dirichlet(alpha)."""
    constant = gammaln(counts.sum(axis=1) + 1).sum() - gammaln(counts + 1).sum()
    totals = counts.sum(axis=0)
    log_evidence = constant + _log_rising(alpha, totals) - _log_rising(alpha.sum(), totals.sum())
    draws = rng.dirichlet(alpha + totals, _DRAWS)
    logs = constant + xlogy(totals, draws.clip(_TINY)).sum(axis=1)
    return Estimate(float(log_evidence), 0.0, draws=draws, log_likelihoods=logs)


def gamma(
    constant: float, events: float, exposure: float, shape: float, rate: float, rng: Generator
) -> Estimate:
    """The log likelihood is constant + events log r - exposure r, and r ~ Gamma(shape, rate)."""
    log_evidence = constant + _log_rising(shape, events) - events * math.log(rate + exposure)
    log_evidence -= shape * math.log1p(exposure / rate)
    draws = rng.gamma(shape + events, 1 / (rate + exposure), _DRAWS).clip(_TINY)
    logs = constant + events * np.log(draws) - exposure * draws
    return Estimate(log_evidence, 0.0, draws=draws[:, None], log_likelihoods=logs)


def linear(
    y: Floats,
    x: Floats,
    sd: Floats,
    mean: Floats,
    root: Floats,
    shape_and_rate: tuple[float, float] | None,
    rng: Generator,
) -> Estimate:
    """y ~ N(x b, sd² / t) and b ~ N(mean, (t root' root)⁻¹), where `root` is triangular.

    The precision t is Gamma(shape, rate), and is then the draws' last column. Otherwise it is 1.
    QR factors take the place of cross-products, which would lose half the digits.
    """
    count, size = x.shape
    data = r_factor(np.column_stack([x, y - x @ mean]) / sd[:, None])
    joint = r_factor(np.vstack([data, np.column_stack([root, np.zeros(size)])]))
    triangle, squares = joint[:size, :size], float(joint[size, size]) ** 2
    constant = -count * LOG_ROOT_TWO_PI - float(np.log(sd).sum())
    constant_and_volume = constant + np.log(np.abs(root.diagonal() / triangle.diagonal())).sum()
    if shape_and_rate is None:
        log_evidence, precision = constant_and_volume - squares / 2, np.ones(_DRAWS)
    else:
        scaled = gamma(constant_and_volume, count / 2, squares / 2, *shape_and_rate, rng)
        log_evidence, precision = scaled.log_evidence, np.ravel(np.asarray(scaled.draws))
    noise = rng.standard_normal((size, _DRAWS)) / np.sqrt(precision)
    shifts = solve_triangular(triangle, joint[:size, size:] + noise)
    residuals = ((data[:, size:] - data[:, :size] @ shifts) ** 2).sum(axis=0)
    logs = constant + count / 2 * np.log(precision) - precision * residuals / 2
    draws = np.column_stack([mean + shifts.T, *([precision] if shape_and_rate else [])])
    return Estimate(float(log_evidence), 0.0, draws=draws, log_likelihoods=logs)


def _log_rising(start: Floats | float, steps: Floats | float) -> float:
    """The sum of log Γ(start + steps) / Γ(start), keeping its digits when `start` is huge."""
    start, steps = np.broadcast_arrays(np.atleast_1d(start), steps)
    return float((gammaln(steps[steps > 0]) - betaln(start[steps > 0], steps[steps > 0])).sum())
