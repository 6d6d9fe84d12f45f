"""The proposal behind every sampler here: a mixture of normals, each with a Student t skirt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import chdtri, ndtri

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.marginal.transforms import LOG_ROOT_TWO_PI

FREEDOM = 3.0
SKIRT = 0.06
"""The share of each component that is Student t, with the same centre and scale."""

_CACHED_NUMBERS = 2**16


@dataclass(frozen=True)
class Reading:
    """Points as each component sees them. Arrays end in (component, point)."""

    log_density: Floats
    shares: Floats
    """The chance that the point came from the component."""
    heavy: Floats
    """The chance that it then came from the skirt."""
    squares: Floats
    """Squared Mahalanobis distances."""


@dataclass(frozen=True)
class SkirtedNormals:
    weights: Floats
    means: Floats
    factors: Floats
    """Square roots of the scale matrices: a normal draw is mean + factor @ z."""

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        weights = self.weights[rows]
        return type(self)(weights / weights.sum(), self.means[rows], self.factors[rows])

    @classmethod
    def joined(cls, parts: Sequence["SkirtedNormals"], shares: Sequence[float] | Floats) -> Self:
        weights = np.concatenate([s * part.weights for part, s in zip(parts, shares, strict=True)])
        means, factors = zip(*((part.means, part.factors) for part in parts), strict=True)
        return cls(weights / weights.sum(), np.concatenate(means), np.concatenate(factors))

    @property
    def dimension(self) -> int:
        return int(self.means.shape[1])

    @cached_property
    def inverses(self) -> Floats:
        return np.linalg.inv(self.factors).astype(float, copy=False)

    @cached_property
    def log_volumes(self) -> Floats:
        """Log of 1 / the height of each component's normal density."""
        return np.asarray(np.linalg.slogdet(self.factors)[1] + self.dimension * LOG_ROOT_TWO_PI)

    def flattened(self, power: float) -> Self:
        """With more weight on the light components."""
        return replace(self, weights=self.weights**power / (self.weights**power).sum())

    def read(self, points: Floats) -> Reading:
        d, squares = self.dimension, self._squares(points)
        constant = math.lgamma((FREEDOM + d) / 2) - math.lgamma(FREEDOM / 2)
        constant += math.log(SKIRT / (1 - SKIRT)) - d / 2 * math.log(FREEDOM / 2)
        skirt = constant - (FREEDOM + d) / 2 * np.log1p(squares / FREEDOM)
        # Clipping keeps exp clear of slow subnormal numbers.
        odds = 1 + np.exp(np.maximum(-0.5 * squares - skirt, -60))
        skirt += (np.log(self.weights * (1 - SKIRT)) - self.log_volumes)[:, None]
        largest = skirt.max(axis=0)
        terms = np.exp(np.maximum(skirt - largest, -200)) * odds
        total = terms.sum(axis=0)
        return Reading(largest + np.log(total), terms / total, 1 / odds, squares)

    def log_density(self, points: Floats) -> Floats:
        rows = max(_CACHED_NUMBERS // 4 // len(self), 512)
        parts = (points[start : start + rows] for start in range(0, len(points), rows))
        return np.concatenate([self.read(part).log_density for part in parts])

    def sample(self, rng: Generator, count: int) -> Floats:
        return self.from_uniforms(rng.random((count, self.dimension + 1)).clip(1e-300))

    def from_uniforms(self, uniforms: Floats) -> Floats:
        """Turns rows of dimension + 1 uniform numbers into draws. The first picks the part."""
        parts = np.concatenate([self.weights * (1 - SKIRT), self.weights * SKIRT])
        ends = np.cumsum(parts)
        part = np.searchsorted(ends[:-1], uniforms[:, 0])
        steps, heavy = ndtri(uniforms[:, 1:]), part >= len(self)
        within = (ends[part[heavy]] - uniforms[heavy, 0]) / parts[part[heavy]]
        steps[heavy] *= np.sqrt(FREEDOM / chdtri(FREEDOM, within.clip(1e-12, 1 - 1e-12)))[:, None]
        components = part % len(self)
        return self.means[components] + self.stretched(steps, components)

    def stretched(self, steps: Floats, components: Ints) -> Floats:
        """Each row of `steps` times its component's factor."""
        if len(self) == 1:
            return np.asarray(steps @ self.factors[0].T)
        stretched = np.empty_like(steps)
        for component, factor in enumerate(self.factors):
            rows = np.flatnonzero(components == component)
            stretched[rows] = steps[rows] @ factor.T
        return stretched

    def _squares(self, points: Floats) -> Floats:
        columns, squares = np.ascontiguousarray(points.T), np.empty((len(self), len(points)))
        step = max(_CACHED_NUMBERS // columns.size, 1)
        for start in range(0, len(self), step):
            some = slice(start, start + step)
            standard = self.inverses[some] @ (columns - self.means[some, :, None])
            np.einsum("kdn,kdn->kn", standard, standard, out=squares[some])
        return np.minimum(squares, 1e200, out=squares)
