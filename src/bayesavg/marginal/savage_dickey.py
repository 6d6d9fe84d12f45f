"""The posterior density over the prior density at a point, by local likelihood (Loader 1996).

Near the point, the log of that ratio is taken to be a polynomial. It is the log likelihood, up to
a constant, so it stays smooth where the prior has a bound, a kink or a pole.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.marginal.averages import chain_variance
from bayesavg.marginal.drawn import unit_of
from bayesavg.marginal.estimate import Estimate, not_converged

_NODES = 16
_USUAL_DRAWS, _LEAST_INSIDE, _LEAST_BEYOND = 4000, 60, 10
_MOST_STEPS = 100
_MOST_POWER, _QUADRATURE_SLACK = 0.75, 0.05
"""The ratio must be shown not to go as this power of the distance from a bound, or a higher one."""


def log_ratio(draws: Floats, priors: Sequence[Any], at: Floats) -> Estimate:
    """`draws` is (chain, draw, parameter), with an independent scipy.stats prior for each."""
    offsets = draws - at
    rows = offsets.reshape(-1, len(at))
    reach = _window(rows, _room(priors, at))
    value, influence = _fit(offsets, priors, at, reach)
    # The bias grows as the third or fourth power of the reach, so a wider window shows it.
    wide, _ = _fit(offsets, priors, at, 2 * reach)
    # So does a narrower one, if it differs by more than its noise.
    narrow, narrow_influence = _fit(offsets, priors, at, reach / 2)
    excess = (narrow - value) ** 2 - chain_variance(narrow_influence - influence)
    error = math.sqrt(chain_variance(influence) + max(((wide - value) / 4) ** 2, excess))
    if not math.isfinite(error) or _beyond(rows, priors, at) < _LEAST_BEYOND:
        reason = "few draws come near the tested value, so the density there is an extrapolation."
    elif not (reason := _doubt_at_bounds(offsets, priors, at, 2 * reach)):
        return Estimate(value, error)
    notice = not_converged(f"{reason} Compare the two models' evidences instead.")
    return Estimate(value, error if math.isfinite(error) else None, notices=(notice,))


def _on_bounds(priors: Sequence[Any], at: Floats) -> list[int]:
    return [place for place, prior in enumerate(priors) if at[place] in prior.support()]


def _doubt_at_bounds(offsets: Floats, priors: Sequence[Any], at: Floats, reach: Floats) -> str:
    """A likelihood often goes as a power of the distance from a bound, which no polynomial can."""
    for place in _on_bounds(priors, at):
        power, influence = _fit(offsets, priors, at, reach, power_of=place)
        error = math.sqrt(chain_variance(influence))
        if abs(power) > 2.5 * error + _QUADRATURE_SLACK:
            return "the ratio does not settle towards the bound, and may be zero or infinite there."
        if not abs(power) + 2 * error < _MOST_POWER:
            return "too few draws lie near the bound to tell whether the ratio is zero there."
    return ""


def _room(priors: Sequence[Any], at: Floats) -> Floats:
    """The distance to the nearest bound, where a log likelihood often plunges, unless on it."""
    gaps = np.abs(np.array([prior.support() for prior in priors]) - at[:, None])
    return np.asarray(np.where(gaps > 0, gaps, math.inf).min(axis=1))


def _window(rows: Floats, room: Floats) -> Floats:
    """Half-widths that shrink quickly enough with the draws for noise to outweigh bias."""
    count, size = rows.shape
    spread = np.maximum(np.subtract(*np.quantile(rows, [0.84, 0.16], axis=0)) / 2, 1e-300)
    spread = np.minimum(spread, room / math.sqrt(size))
    shrinkage = (_USUAL_DRAWS / count) ** (1 / (5 + size))
    shares = np.minimum([_LEAST_INSIDE * size**2 / count, 0.5 * shrinkage], [0.5, 0.8])
    least, most = np.quantile(np.abs(rows / spread).max(axis=1), shares)
    return np.asarray(spread * max(least, min(0.6 * math.sqrt(size) * shrinkage, most)))


def _beyond(rows: Floats, priors: Sequence[Any], at: Floats) -> int:
    """How many draws lie past the point, seen from their mean, or nearly on it if it is a bound."""
    rows = rows / unit_of(rows)
    centre, sd = rows.mean(axis=0), rows.std(axis=0) + 1e-300
    direction = np.linalg.lstsq(np.atleast_2d(np.cov((rows / sd).T)), centre / sd)[0]
    heights = rows / sd @ direction
    return int((heights <= (0.25 * heights.std() if _on_bounds(priors, at) else 0)).sum())


def _fit(
    offsets: Floats, priors: Sequence[Any], at: Floats, reach: Floats, power_of: int | None = None
) -> tuple[float, Floats]:
    """The log ratio from draws within `reach`, and each draw's part in its error.

    Or, with a term for the log of one parameter's distance from the point, the slope of that.
    """
    wanted = 0 if power_of is None else -1
    nodes, masses = _prior_nodes(priors, at, reach)
    terms, kernel = _terms(nodes / reach, power_of)
    seen, closeness = _terms(offsets.reshape(-1, len(at)) / reach, power_of)
    observed, masses = seen * closeness[:, None], masses * kernel
    target, slopes = observed.mean(axis=0), np.zeros(terms.shape[1])
    failed = math.nan, np.full(offsets.shape[:2], math.inf)
    if not target[0] > 0 < masses.sum():
        return failed
    slopes[0] = math.log(target[0] / masses.sum())
    for _ in range(_MOST_STEPS):
        fitted = masses * np.exp(terms @ slopes)
        inverse = np.linalg.pinv((terms.T * fitted) @ terms, 1e-14, hermitian=True)
        step = inverse @ (target - fitted @ terms)
        if (decrement := step @ (target - fitted @ terms) / target[0]) < 1e-14:
            return float(slopes[wanted]), (observed @ inverse[wanted]).reshape(offsets.shape[:2])
        slopes += step / (1 + math.sqrt(decrement))
    return failed


def _terms(points: Floats, power_of: int | None) -> tuple[Floats, Floats]:
    """The monomials up to the second degree, and Epanechnikov's kernel."""
    inside = points.clip(-1, 1)
    padded = [np.ones(len(points)), *inside.T]
    pairs = itertools.combinations_with_replacement(padded, 2)
    logs = [] if power_of is None else [np.log(np.abs(inside[:, power_of]) + 1e-6)]
    return np.column_stack([*(a * b for a, b in pairs), *logs]), (1 - inside**2).prod(axis=1)


def _prior_nodes(priors: Sequence[Any], at: Floats, reach: Floats) -> tuple[Floats, Floats]:
    """Quadrature for the prior within the window, on each side of the point, by its quantiles."""
    roots, weights = np.polynomial.legendre.leggauss(_NODES)
    places, masses = [], np.ones(1)
    for prior, point, width in zip(priors, at, reach, strict=True):
        is_low = prior.cdf(point) < 0.5  # The nearer tail keeps its digits.
        tail, inverse = (prior.cdf, prior.ppf) if is_low else (prior.sf, prior.isf)
        ends = tail(point + width * np.array([-1.0, 0, 1]))
        halves = np.diff(ends)[:, None] / 2
        quantiles = inverse(ends[:-1, None] + halves * (1 + roots)).ravel()
        places.append(np.clip(quantiles - point, -width, width))
        masses = np.outer(masses, np.abs(halves) * weights).ravel()
    return np.stack(np.meshgrid(*places, indexing="ij"), -1).reshape(-1, len(at)), masses
