"""The data in units of their ranges, with an interval for each value that was rounded.

Exact ties let a component shrink to a point, where the likelihood is infinite. A tied value is
therefore read as "somewhere in this interval", whose probability is at most one.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesavg.core.arrays import Bools, Floats, Ints

_HEAP, _FINE_GRAINED = 5, 30


@dataclass(frozen=True)
class Sample:
    points: Floats
    """(row, column), from -1/2 to 1/2."""
    midpoint: Floats
    span: Floats
    widths: Floats
    """Of the interval about each point. Zero for an exact value."""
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
        widths, heaps = np.zeros(points.shape), np.zeros(points.shape, dtype=bool)
        step = np.zeros(len(span)) if resolution is None else resolution / span
        for column in range(len(span)):
            if step[column]:
                widths[:, column] = step[column]
            else:
                found = _rounding(points[:, column], fuzz[column])
                widths[:, column], heaps[:, column], step[column] = found
        # A covariance matrix loses twice the digits that a single standard deviation does.
        computable = 1e-26 if len(span) == 1 else 1e-14
        least = np.maximum(step**2 / 12, computable)
        return cls(points, low + span / 2, span, widths, least, heaps)

    def without_rows(self) -> Self:
        """The same prior, and no likelihood."""
        return replace(self, points=self.points[:0], widths=self.widths[:0], heaps=self.heaps[:0])

    def scale(self, values: Floats) -> Floats:
        return (values - self.midpoint) / self.span

    def some_points(self, most: int) -> Floats:
        """The same random few at every call."""
        rows = len(self.points)
        return self.points[np.random.default_rng(0).choice(rows, min(most, rows), replace=False)]

    def intervals(self) -> Floats:
        rows, columns = np.nonzero(self.widths)
        widths = self.widths[rows, columns]
        return np.column_stack([rows, columns, self.points[rows, columns] - widths / 2, widths])


def _rounding(values: Floats, fuzz: float) -> tuple[Floats, Bools, float]:
    """Each value's width, whether it is in a heap, and the finest step if there are ties.

    Widths are local, since the logarithms of rounded numbers are not evenly spaced.
    """
    distinct, which = np.unique(values, return_inverse=True)
    is_new = np.diff(distinct, prepend=-np.inf) > fuzz
    distinct, which = distinct[is_new], (np.cumsum(is_new) - 1)[which]
    counts, gaps = np.bincount(which), np.diff(distinct)
    nearby_gaps = sliding_window_view(np.pad(gaps, 2, constant_values=np.inf), 4)
    widths = np.where(counts > 1, nearby_gaps.min(axis=1), 0.0)
    heaps = _heaps(counts)
    if heaps.any():  # These are not rounded to the others' step, which can be arbitrarily fine.
        lower, upper = np.quantile(distinct, [0.25, 0.75])
        widths[heaps] = np.maximum(widths[heaps], (upper - lower) / 12)
    return widths[which], heaps[which], gaps.min() if counts.max() > 1 else 0.0


def _heaps(counts: Ints) -> Bools:
    neighbours = sliding_window_view(np.pad(counts, 2), 5)[:, [0, 1, 3, 4]].max(axis=1)
    # Among a few levels, one that dominates is a narrow component. Poisson noise sets the margin.
    return np.asarray((counts >= _HEAP * (neighbours + 1)) & (len(counts) >= _FINE_GRAINED))
