"""The data in units of their ranges, with an interval for each value that was rounded.

Exact ties let a component shrink to a point, where the likelihood is infinite. A tied value is
therefore read as "somewhere in this interval", whose probability is at most one.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesavg.core.arrays import Bools, Floats, Ints

_HEAP, _FINE_GRAINED, _REAL_GAP = 5, 30, 2.9


@dataclass(frozen=True)
class Sample:
    points: Floats
    """(row, column), from -1/2 to 1/2."""
    midpoint: Floats
    span: Floats
    reach: Floats
    """(row, column, 2): how far a value's interval goes down, and up. Zero for an exact value."""
    least_variance: Floats
    """By column: the prior never expects less than the variance of the rounding."""
    heaps: Bools
    """Marks the values that repeat far more often than their neighbours."""

    @classmethod
    def of(cls, values: Floats, resolution: Floats | None = None) -> Self:
        """`resolution` holds each column's unit of rounding. By default the ties reveal it."""
        low, high = values.min(axis=0), values.max(axis=0)
        span = high - low
        points = (values - low) / span - 0.5
        fuzz = np.maximum(1e-12, 8 * np.spacing(np.maximum(-low, high)) / span)
        reach, heaps = np.zeros((*points.shape, 2)), np.zeros(points.shape, dtype=bool)
        step = np.zeros(len(span)) if resolution is None else resolution / span
        for column in range(len(span)):
            if step[column]:
                reach[:, column] = step[column] / 2
            else:
                found = _rounding(points[:, column], fuzz[column])
                reach[:, column], heaps[:, column], step[column] = found
        # A covariance matrix loses twice the digits that a single standard deviation does.
        computable = 1e-26 if len(span) == 1 else 1e-14
        least = np.maximum(step**2 / 12, computable)
        return cls(points, low + span / 2, span, reach, least, heaps)

    @property
    def widths(self) -> Floats:
        return self.reach[..., 0] + self.reach[..., 1]

    def without_rows(self) -> Self:
        """The same prior, and no likelihood."""
        return replace(self, points=self.points[:0], reach=self.reach[:0], heaps=self.heaps[:0])

    def scale(self, values: Floats) -> Floats:
        return (values - self.midpoint) / self.span

    def some_points(self, most: int) -> Floats:
        """The same random few at every call."""
        rows = len(self.points)
        return self.points[np.random.default_rng(0).choice(rows, min(most, rows), replace=False)]

    def intervals(self) -> Floats:
        rows, columns = np.nonzero(self.widths)
        down, up = self.reach[rows, columns].T
        return np.column_stack([rows, columns, self.points[rows, columns] - down, down + up])


def _rounding(values: Floats, fuzz: float) -> tuple[Floats, Bools, float]:
    """Each value's reach down and up, whether it is in a heap, and the finest step if any tie.

    Intervals meet halfway, since the logarithms of rounded numbers are not evenly spaced. A gap
    much wider than the next is real, and they do not fill it.
    """
    distinct, which = np.unique(values, return_inverse=True)
    is_new = np.diff(distinct, prepend=-np.inf) > fuzz
    distinct, which = distinct[is_new], (np.cumsum(is_new) - 1)[which]
    counts, gaps = np.bincount(which), np.diff(distinct)
    finest = sliding_window_view(np.pad(gaps, 1, mode="edge"), 3).min(axis=1)
    steps = np.pad(np.where(gaps < _REAL_GAP * finest, gaps, finest), 1, mode="edge")
    reach = sliding_window_view(steps / 2, 2) * (counts > 1)[:, None]
    heaps = _heaps(counts)
    if heaps.any():  # These are not rounded to the others' step, which can be arbitrarily fine.
        lower, upper = np.quantile(distinct, [0.25, 0.75])
        reach[heaps] = np.maximum(reach[heaps].min(axis=1, keepdims=True), (upper - lower) / 24)
    return reach[which], heaps[which], gaps.min() if counts.max() > 1 else 0.0


def _heaps(counts: Ints) -> Bools:
    neighbours = sliding_window_view(np.pad(counts, 2), 5)[:, [0, 1, 3, 4]].max(axis=1)
    # Among a few levels, one that dominates is a narrow component. Poisson noise sets the margin.
    return np.asarray((counts >= _HEAP * (neighbours + 1)) & (len(counts) >= _FINE_GRAINED))
