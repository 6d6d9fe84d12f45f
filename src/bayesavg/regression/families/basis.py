"""The working columns of a generalised linear or Cox model."""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core import lanes
from bayesavg.core.arrays import Bools, Floats
from bayesavg.regression.families.aliasing import snap_dependencies
from bayesavg.regression.families.gaussian import Gaussian

_CELLS_PER_CHUNK = 2**20
_INSPECTED_ROWS = 256
_WILD = 1e3
"""A value is wild at this many times its column's usual distance from the median."""
_COPY = 1e-8
"""A column is nearly a copy of others if they leave less than this share of its sum of squares."""


class Basis(NamedTuple):
    """The candidates, less their fit on the flat columns; then those. Each has variance about 1."""

    geometry: Gaussian
    has_intercept: bool
    unit: float
    """What turns a column of length 1 into one of variance 1."""
    shift: Floats | None = None
    """How much more of each flat column is taken from each column. See `_centred_on`."""
    origin: Floats | None = None
    """What is then subtracted from the data's own rows, which a Cox likelihood does not see."""

    def coordinates(self, intercept: Floats, x: Floats) -> Floats:
        on_flat, on_candidates = self.geometry.coordinates(intercept, x)
        flat = self.unit * on_flat[:, 0 if self.has_intercept else 1 :]
        working = np.hstack([self.unit * on_candidates, flat])
        return working if self.shift is None else working - flat @ self.shift


def working_columns(basis: Basis, design: Floats) -> tuple[Basis, Floats]:
    """The basis to use, and the design on it by (column, row), padded to whole lanes."""
    geometry, n, p = basis.geometry, len(design), len(basis.geometry.x)
    x = lanes.zeros(p + geometry.dimensions.flat_columns - (not basis.has_intercept), n)
    for at in np.array_split(np.arange(n), math.ceil(n * len(x) / _CELLS_PER_CHUNK) or 1):
        x[:, at] = basis.coordinates(np.ones(len(at)), design[at]).T
    x[:p][geometry.own_roots[0] == 0] = 0.0
    if len(geometry.aliased_columns) and not geometry.is_wide:
        scaled = x[:p] / math.sqrt(n)
        snap_dependencies(scaled)
        x[:p] = scaled * math.sqrt(n)
    tame = _tame_rows(design)
    return _centred_on(tame, basis, x[:, :n]) if n / 2 < tame.sum() < n else basis, x


def _tame_rows(design: Floats) -> Bools:
    some = design[:: math.ceil(len(design) / _INSPECTED_ROWS)]
    median = np.median(some, axis=0)
    distances = np.sort(np.abs(some - median), axis=0)
    usual = distances[-1 - np.count_nonzero(distances, axis=0) // 2, np.arange(len(median))]
    reach = np.where(usual > 0, _WILD * usual, math.inf)
    return np.asarray(((design >= median - reach) & (design <= median + reach)).all(axis=1))


def _centred_on(tame: Bools, basis: Basis, x: Floats) -> Basis:
    """Change `x`, so that the flat columns' fit to the tame rows alone is taken out.

    A wild value drags the mean far from the other rows. Once the model fits its row, they hold all
    the information, and the column would be a copy of the intercept to within rounding. Other
    columns stay as they are, since they would take on the wild values of a flat column.
    """
    p, seen = len(basis.geometry.x), x[:, tame]
    mean = np.zeros(len(x)) if basis.has_intercept else seen.mean(axis=1)
    seen, shift = (seen - mean[:, None]).T, np.zeros((len(x) - p, len(x)))
    for count in range(1, len(shift) + 1):  # Each flat column on those before it; then the rest.
        own = slice(p + count, p + count + 1) if count < len(shift) else slice(p)
        flat, columns = seen[:, p : p + count], seen[:, own]
        slopes = np.linalg.lstsq(flat, columns, rcond=1e-6)[0]
        left = ((columns - flat @ slopes) ** 2).sum(axis=0)
        shift[:count, own] = slopes * (left < _COPY * (columns**2).sum(axis=0))
    origin = mean - mean[p:] @ shift
    x -= shift.T @ x[p:] + origin[:, None]
    return basis._replace(shift=shift, origin=origin)
