"""Quantiles of many continuous distributions at once."""

from collections.abc import Callable

import numpy as np

from bayesavg.core.arrays import Floats, Ints

_CLOSE = 2e-4
"""In normal scores. The last Newton step squares this."""
_TRUST_NEWTON_FOR = 8


def solve_quantiles(
    cdf_and_density: Callable[[Ints, Floats], tuple[Floats, Floats]],
    probability: Floats,
    mean: Floats,
    spread: Floats,
) -> Floats:
    """Row i of the result holds the quantiles of distribution i at `probability[i]`.

    `cdf_and_density(rows, points)` evaluates some of the distributions. Newton's method runs on
    normal scores, where a bell-shaped distribution function is nearly straight, within a bracket.
    """
    from scipy.special import ndtri

    target = ndtri(probability)
    x = mean[:, None] + spread[:, None] * target
    reach = np.broadcast_to(spread[:, None], x.shape).copy()
    low, high = np.full_like(x, -np.inf), np.full_like(x, np.inf)
    solved = np.zeros(x.shape, dtype=bool)
    iteration = 0
    while len(rows := np.flatnonzero(~solved.all(axis=1))):
        iteration += 1
        here = x[rows]
        cdf, density = cdf_and_density(rows, here)
        score = ndtri(np.clip(cdf, 1e-15, 1 - 1e-15))
        gap = target[rows] - score
        low[rows] = below = np.where(gap > 0, here, low[rows])
        high[rows] = above = np.where(gap > 0, high[rows], here)
        slope = np.maximum(density, 1e-300) * np.sqrt(2 * np.pi)
        reach[rows] *= 2
        newton = here + np.clip(gap * np.exp(-(score**2) / 2) / slope, -reach[rows], reach[rows])
        bracketed = np.isfinite(above - below)
        middle = np.where(bracketed, below, here) / 2 + np.where(bracketed, above, here) / 2
        close = np.abs(gap) < _CLOSE
        stalling = iteration > _TRUST_NEWTON_FOR and iteration % 2 and ~close
        bisect = bracketed & ((newton < below) | (newton > above) | (stalling == 1))
        x[rows] = np.where(solved[rows], here, np.where(bisect, middle, newton))
        exhausted = (newton == here) | bracketed & ((middle <= below) | (middle >= above))
        solved[rows] |= close | exhausted | ~np.isfinite(x[rows])
    return x
