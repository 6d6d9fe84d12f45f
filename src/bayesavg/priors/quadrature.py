"""Integrals over g.

With r = 1/(1 + g), m residual degrees of freedom in the null model and odds = R^2 / (1 - R^2),

    BF(g) = (1 - R^2)^(-m/2) * r^(k/2) (1 + odds r)^(-m/2)

Only the second factor depends on g. Once the support is mapped onto the whole line, the trapezoid
rule converges geometrically for it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError

SCAN = np.arange(-600.0, 601.0, 2.0)
_NEGLIGIBLE = 30.0
_MOST_NODES = 2**15
_BLOCK = 2**16


class Density(NamedTuple):
    log: Callable[[Floats], Floats]
    lower: float = 0.0
    upper: float = math.inf
    analytic: bool = True
    """If so, halving the step squares the error, and a coarser check will do."""


class Grid(NamedTuple):
    """Nodes for the integral over g, in models of one size."""

    r: Floats
    log_mass: Floats
    """log of p(g) r^(k/2) dg."""
    df: float

    def log_integrand(self, odds: Floats) -> Floats:
        return self.log_mass - self.df / 2 * np.log1p(odds[:, None] * self.r)

    def posterior(self, odds: Floats) -> tuple[Floats, Floats]:
        """The log integral for each of `odds`, and the posterior weights of the nodes."""
        values = self.log_integrand(odds)
        peak = values.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(values - peak, -300.0))
        area = weights.sum(axis=1, keepdims=True)
        return (peak + np.log(area))[:, 0], weights / area

    def blocks(self, count: int) -> list[slice]:
        """Slices of `count` models whose weights fit in the cache."""
        step = max(1, _BLOCK // len(self.r))
        return [slice(start, start + step) for start in range(0, count, step)]

    def moments(self, odds: Floats) -> Floats:
        """Columns: the log integral, E[r] and E[r^2]."""
        powers = np.column_stack([self.r, self.r**2])
        parts = (self.posterior(odds[block]) for block in self.blocks(len(odds)))
        return np.vstack([np.column_stack([log, weights @ powers]) for log, weights in parts])


def grid_for(density: Density, k: int, df: float, least_odds: float, largest_odds: float) -> Grid:
    """A grid that integrates every model of k columns, within these odds, to about 1e-10."""
    # The posterior of g moves up with the odds, so the two extremes bound its support.
    scan = _grid(density, k, df, SCAN).log_integrand(np.array([least_odds, largest_odds]))
    if not np.all(np.isfinite(scan.max(axis=1))):
        raise InputError(
            "The prior on g gave no finite log density. Return the log of the density, for an "
            "array of g, and set lower and upper to its support."
        )
    matters = np.flatnonzero((scan > scan.max(axis=1, keepdims=True) - _NEGLIGIBLE).any(axis=0))
    if matters[0] == 0 or matters[-1] == len(SCAN) - 1:
        raise InputError(
            "The prior on g is improper, or its tails are too heavy to integrate. "
            "Give it lighter tails, or bounds."
        )
    start, stop = SCAN[matters[0] - 1], SCAN[matters[-1] + 1]
    low, high = math.log1p(df * least_odds), math.log1p(df * largest_odds)
    probes = np.expm1(np.linspace(low, high, 8 + int(high - low))) / df
    tolerance = 1e-5 if density.analytic else 1e-9
    intervals = 2 * max(16, round((stop - start) * max(2, math.sqrt(k))))
    while True:
        grid = _grid(density, k, df, np.linspace(start, stop, intervals + 1))
        log_integral, weights = grid.posterior(probes)
        # Every other node makes a rule of twice the step.
        gap = np.abs(2 * weights[:, ::2].sum(axis=1) - 1) - 1e-15 * np.abs(log_integral)
        if gap.max() < (tolerance if intervals < _MOST_NODES else 1e-6):
            return grid
        if intervals >= _MOST_NODES:
            raise InputError(
                "The prior on g cannot be integrated accurately: it has a jump or a spike. Set "
                "lower and upper to the ends of its support, or use a fixed g."
            )
        intervals *= 2


def integrate(density: Density, k: int, df: float, odds: Floats) -> Floats:
    """`Grid.moments` for rising `odds`. Each run of them that is close gets a short grid."""
    runs = np.split(odds, np.flatnonzero(np.diff(np.log1p(df * odds) // 12)) + 1)
    return np.vstack([grid_for(density, k, df, run[0], run[-1]).moments(run) for run in runs])


def log_normaliser(density: Density) -> float:
    return float(grid_for(density, 0, 1, 0.0, 0.0).moments(np.zeros(1))[0, 0])


def g_at(line: Floats, lower: float, upper: float) -> Floats:
    """g - lower is e^line or, below a finite bound, its logistic counterpart."""
    above = (upper - lower) / (1 + np.exp(-line)) if upper < math.inf else np.exp(line)
    return np.asarray(np.clip(lower + above, np.nextafter(lower, math.inf), np.nextafter(upper, 0)))


def _grid(density: Density, k: int, df: float, line: Floats) -> Grid:
    g, log_slope = g_at(line, density.lower, density.upper), line
    if (span := density.upper - density.lower) < math.inf:
        log_slope = math.log(span) - np.logaddexp(0, line) - np.logaddexp(0, -line)
    with np.errstate(all="ignore"):
        log_density = density.log(g)
    log_mass = log_density + log_slope - k / 2 * np.log1p(g) + math.log(line[1] - line[0])
    return Grid(1 / (1 + g), log_mass, df)


def gauss_rule(points: Floats, weights: Floats, size: int) -> tuple[Floats, Floats]:
    """For each row's distribution, `size` nodes and weights with the same first 2 size - 1 moments.

    Lanczos's recurrence, then Golub and Welsch (1969).
    """
    jacobi = np.zeros((len(weights), size, size))
    vector, previous = np.sqrt(weights), np.zeros_like(weights)
    length = np.zeros((len(weights), 1))
    for step in range(size):
        jacobi[:, step, step] = centre = np.einsum("ij,ij,ij->i", vector, vector, points)
        if step + 1 < size:
            following = (points - centre[:, None]) * vector - length * previous
            length = np.linalg.norm(following, axis=1, keepdims=True)
            jacobi[:, step + 1, step] = length[:, 0]
            vector, previous = following / np.maximum(length, 1e-300), vector
    nodes, vectors = np.linalg.eigh(jacobi)
    return np.maximum(nodes, points.min(axis=1, keepdims=True)), vectors[:, 0] ** 2
