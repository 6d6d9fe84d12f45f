"""Mixtures drawn from the posterior, and what they say about any points."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from bayesavg.core.arrays import Floats, Ints, r_factor

_CELLS = 2**19


@dataclass(frozen=True)
class Draws:
    """The components of every draw lie end to end, in the units of `Sample.points`."""

    counts: Ints
    """The number of components in each draw, chain after chain."""
    mass: Floats
    mean: Floats
    root: Floats
    """The covariances' lower Cholesky factors."""

    @classmethod
    def unpack(cls, counts: Ints, rows: Floats, columns: int) -> Self:
        root = rows[:, 1 + columns :].reshape(-1, columns, columns)
        return cls(counts, rows[:, 0], rows[:, 1 : 1 + columns], root)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def weight(self) -> Floats:
        whole: Floats = np.add.reduceat(self.mass, self.starts)
        return self.mass / np.repeat(whole, self.counts)

    @property
    def covariance(self) -> Floats:
        return np.asarray(self.root @ self.root.mT)

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats, Floats]:
        """The matrix and shift that standardise a point, and the log of each peak."""
        d, whitener = self.mean.shape[1], np.linalg.inv(self.root).astype(float, copy=False)
        volume = np.log(self.root.diagonal(0, 1, 2)).sum(axis=1) + d / 2 * math.log(2 * math.pi)
        return whitener, whitener @ self.mean[..., None], np.log(self.weight) - volume

    def select(self, draws: Ints) -> Self:
        counts = self.counts[draws]
        shifts = self.starts[draws] - (np.cumsum(counts) - counts)
        rows = np.repeat(shifts, counts) + np.arange(counts.sum())
        return type(self)(counts, self.mass[rows], self.mean[rows], self.root[rows])

    def given(self, k: int) -> Self:
        return self.select(np.flatnonzero(self.counts == k))

    def thinned(self, most: int) -> Self:
        """Evenly spaced draws."""
        return self.select(np.linspace(0, len(self) - 1, min(most, len(self)), dtype=np.int64))

    def margin(self, columns: list[int]) -> Self:
        root = r_factor(self.root[:, columns].mT).mT
        root = root * np.sign(root.diagonal(0, 1, 2))[:, None]
        return type(self)(self.counts, self.mass, self.mean[:, columns], root)

    def chunks(self, points: Floats) -> Iterator[Floats]:
        """The points, few enough at a time to meet every component at once."""
        step = max(1, _CELLS // self.mean.size)
        return (points[start : start + step] for start in range(0, len(points), step))

    def log_densities(self, points: Floats) -> Floats:
        """(draw, point)."""
        terms, unit = self._terms(points)
        return np.asarray(np.log(np.add.reduceat(terms, self.starts)) + unit)

    def memberships(self, points: Floats) -> Floats:
        """(component, point): the chance that a point came from a component, in its draw."""
        terms, _ = self._terms(points)
        terms /= np.repeat(np.add.reduceat(terms, self.starts), self.counts, axis=0)
        return terms

    def _terms(self, points: Floats) -> tuple[Floats, Floats]:
        """Weighted densities over each draw's largest, and the log of that largest."""
        whitener, shift, peak = self._whitening
        d = points.shape[1]
        z = np.dot(whitener.reshape(-1, d), points.T).reshape(len(peak), d, -1)
        z -= shift
        logs = peak[:, None] - 0.5 * np.einsum("cdp,cdp->cp", z, z)
        unit = np.maximum.reduceat(logs, self.starts)
        logs -= np.repeat(unit, self.counts, axis=0)
        return np.exp(logs, out=logs), unit

    def simulate(self, draw: int, rows: int, random: np.random.Generator) -> Floats:
        """New points from one draw, grouped by component."""
        own = slice(self.starts[draw], self.starts[draw] + self.counts[draw])
        sizes = random.multinomial(rows, self.weight[own])
        parts = zip(sizes, self.mean[own], self.root[own], strict=True)
        return np.vstack([m + random.standard_normal((n, len(m))) @ r.T for n, m, r in parts])
