"""Maps from free coordinates, which cover all real numbers, to constrained parameters.

Points are rows. A density of the parameters, times the Jacobian, is the density of the free
coordinates, so the two have the same integral.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, ndtr, ndtri

from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.errors import InputError

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)

_TINY, _HUGE = float(np.finfo(float).tiny), float(np.finfo(float).max)


class Transform(Protocol):
    size: int
    """The number of parameters."""
    dimension: int
    """The number of free coordinates."""

    def constrain(self, free: Floats) -> tuple[Floats, Floats]:
        """The parameters, strictly inside their bounds, and the log Jacobian of each row."""

    def unconstrain(self, values: Floats) -> Floats:
        """The free coordinates. A value on a bound counts as the nearest number inside it."""

    def contains(self, values: Floats) -> Bools:
        """Which rows are finite and within the bounds, ends included."""


class Box:
    """Each parameter has its own bounds: a logarithm frees one bound, and a probit two."""

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        self.lower, self.upper = (np.array(each, float).ravel() for each in (lower, upper))
        if not (ordered := self.lower < self.upper).all():
            low, high = self.lower[~ordered][0], self.upper[~ordered][0]
            raise InputError(f"A lower bound must be below its upper bound; got ({low}, {high}).")
        self.size = self.dimension = len(self.lower)
        below, above = np.isfinite(self.lower), np.isfinite(self.upper)
        self._one, self._two = np.flatnonzero(below ^ above), np.flatnonzero(below & above)
        self._edge = np.where(below, self.lower, self.upper)[self._one]
        self._sign = np.where(below, 1.0, -1.0)[self._one]
        self._least = np.maximum(np.nextafter(self.lower, math.inf), self.lower + _TINY)
        self._most = np.minimum(np.nextafter(self.upper, -math.inf), self.upper - _TINY)

    def constrain(self, free: Floats) -> tuple[Floats, Floats]:
        values, log_jacobian = free.copy(), np.zeros(len(free))
        if len(self._one):
            logs = free[:, self._one]
            values[:, self._one] = self._edge + self._sign * np.exp(logs.clip(max=math.log(_HUGE)))
            log_jacobian += logs.sum(axis=1)
        if len(self._two):
            low, high, probits = self.lower[self._two], self.upper[self._two], free[:, self._two]
            gap = (high - low) * ndtr(-np.abs(probits))  # From the nearer bound, to keep digits.
            values[:, self._two] = np.where(probits < 0, low + gap, high - gap)
            log_jacobian += np.log(high - low).sum() + log_standard_normal(probits)
        return self.inside(values), log_jacobian

    def unconstrain(self, values: Floats) -> Floats:
        free = self.inside(values)
        free[:, self._one] = np.log(self._sign * (free[:, self._one] - self._edge))
        low, high, between = self.lower[self._two], self.upper[self._two], free[:, self._two]
        share = np.minimum(between - low, high - between) / (high - low)
        free[:, self._two] = np.copysign(ndtri(share.clip(_TINY)), between - (low + high) / 2)
        return free

    def contains(self, values: Floats) -> Bools:
        within = np.isfinite(values) & (self.lower <= values) & (values <= self.upper)
        return np.asarray(within.all(axis=1))

    def inside(self, values: Floats) -> Floats:
        """The nearest values that are strictly between the bounds."""
        return np.asarray(np.minimum(np.maximum(values, self._least), self._most))


class Simplex:
    """Positive shares that sum to one, freed as log ratios to the last.

    The Jacobian is for a density of all shares but the last, as the Dirichlet's is.
    """

    def __init__(self, size: int) -> None:
        if size < 2:
            raise InputError(f"A simplex needs two shares or more; got {size}.")
        self.size, self.dimension = size, size - 1

    def constrain(self, free: Floats) -> tuple[Floats, Floats]:
        logs = self.log_shares(free)
        return np.exp(logs).clip(_TINY, np.nextafter(1, 0)), logs.sum(axis=1)

    def unconstrain(self, values: Floats) -> Floats:
        logs = np.log(values.clip(_TINY))
        return np.asarray(logs[:, :-1] - logs[:, -1:])

    def contains(self, values: Floats) -> Bools:
        # Files of draws often hold six digits.
        return np.asarray((values >= 0).all(axis=1) & (np.abs(values.sum(axis=1) - 1) < 1e-4))

    def log_shares(self, free: Floats) -> Floats:
        return np.asarray(log_softmax(np.column_stack([free, np.zeros(len(free))]), axis=1))


class Stack:
    """Transforms of consecutive groups of parameters."""

    def __init__(self, parts: Sequence[Transform]) -> None:
        self.parts = tuple(parts)
        self.columns = spans([part.size for part in parts])
        self.coordinates = spans([part.dimension for part in parts])
        self.size, self.dimension = self.columns[-1].stop, self.coordinates[-1].stop

    def constrain(self, free: Floats) -> tuple[Floats, Floats]:
        pairs = zip(self.parts, self.coordinates, strict=True)
        values, logs = zip(*(part.constrain(free[:, span]) for part, span in pairs), strict=True)
        return np.hstack(values), np.sum(logs, axis=0)

    def unconstrain(self, values: Floats) -> Floats:
        pairs = zip(self.parts, self.columns, strict=True)
        return np.hstack([part.unconstrain(values[:, span]) for part, span in pairs])

    def contains(self, values: Floats) -> Bools:
        pairs = zip(self.parts, self.columns, strict=True)
        return np.asarray(np.all([part.contains(values[:, span]) for part, span in pairs], axis=0))


def spans(sizes: Sequence[int]) -> list[slice]:
    """Consecutive slices of these lengths."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def log_standard_normal(points: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", points, points)
    return np.asarray(-0.5 * squares - points.shape[1] * LOG_ROOT_TWO_PI)
