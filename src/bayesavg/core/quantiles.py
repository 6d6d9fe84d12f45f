"""Quantiles of many continuous distributions at once.

Newton's method runs on normal scores, where a bell-shaped distribution function is nearly
straight, within a bracket. `cdf_and_density(rows, points)` evaluates some of the distributions.
"""

import math
from collections.abc import Callable

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints

Evaluator = Callable[[Ints, Floats], tuple[Floats, Floats]]

_TRUST_NEWTON_FOR = 8
_ROUNDING = 4e-16


def solve_quantiles(
    cdf_and_density: Evaluator, probability: Floats, mean: Floats, spread: Floats
) -> Floats:
    """Row i holds distribution i's quantiles at `probability[i]`, to 1e-6 in normal scores."""
    from scipy.special import ndtri

    start = mean[:, None] + spread[:, None] * ndtri(probability)
    unknown = np.full_like(start, np.inf)
    return refine_quantiles(
        cdf_and_density, probability, (-unknown, start, unknown), spread[:, None], 1e-6
    )


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def refine_quantiles(
    cdf_and_density: Evaluator,
    probability: Floats,
    bracket: tuple[Floats, Floats, Floats],
    spread: Floats,
    tolerance: float,
) -> Floats:
    """`bracket` is a lower limit, a start and an upper limit, each of shape (row, quantile)."""
    from scipy.special import ndtri

    (low, x, high), target = map(np.array, bracket), ndtri(probability)
    # The first point is compared with where a normal of this spread would have been.
    last = np.array(np.broadcast_arrays(x - spread, 1.0, 1 / spread))
    solved, iteration = ~(low < high), 0
    while len(rows := np.flatnonzero(~solved.all(axis=1))):
        iteration += 1
        here = x[rows]
        cdf, density = cdf_and_density(rows, here)
        score = ndtri(np.clip(cdf, 1e-300, 1 - 1e-16))
        gap = target[rows] - score
        low[rows] = below = np.where(gap > 0, here, low[rows])
        high[rows] = above = np.where(gap > 0, high[rows], here)
        slope = np.fmax(density, 0) * np.exp(score**2 / 2) * math.sqrt(2 * math.pi)
        slope[slope == np.inf] = 0  # At a pole, bisect.
        reach = np.ldexp(spread[rows], iteration)
        newton, middle = here + np.clip(gap / slope, -reach, reach), below / 2 + above / 2
        inside = (newton >= below) & (newton <= above)
        close = inside & _lands_within(tolerance, last[:, rows], (here, gap, slope))
        stalling = ~close & (iteration > _TRUST_NEWTON_FOR and iteration % 2 == 1)
        step = np.where(np.isfinite(middle + gap) & (stalling | ~inside), middle, newton)
        exact = abs(cdf - probability[rows]) <= _ROUNDING * probability[rows]
        stay = solved[rows] | exact | (newton == here) | (np.nextafter(below, above) >= above)
        x[rows] = np.where(stay, here, step)
        last[:, rows] = here, gap, slope
        solved[rows] = close | stay | ~np.isfinite(x[rows])
    return x


def _lands_within(tolerance: float, before: Floats, now: tuple[Floats, Floats, Floats]) -> Bools:
    """Whether Newton's next step needs no check: it is short, and the last was nearly straight.

    A small gap alone is not enough. Between distant modes it stays small over a long way.
    """
    (last_x, last_gap, last_slope), (x, gap, slope) = before, now
    secant, shrinkage = (last_gap - gap) / (x - last_x), abs(gap / slope / (x - last_x))
    bend = np.maximum(abs(secant / slope - 1), abs(last_slope / slope - 1) / 2)
    small = (abs(gap) < math.sqrt(tolerance) / 5) & (abs(gap) * bend * shrinkage < tolerance)
    return np.asarray(small & (bend < 0.25) & (shrinkage < 0.1))
