"""The cross-products of a design's columns, as a QR factor that takes in rows and new columns.

A baseline is not known until the last row, so every level has a column. The design takes some.
"""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from bayesavg.core.arrays import Bools, Floats, r_factor
from bayesavg.core.passes import NotStreamableError
from bayesavg.regression.families.gaussian import DENSE_COLUMNS
from bayesavg.regression.families.reduction import add_rows, lengths_of, rows_in_cache
from bayesavg.regression.formula.coding import (
    Coding,
    Shapes,
    compute_columns,
    count_columns,
    identify_columns,
)
from bayesavg.regression.formula.evaluation import Value
from bayesavg.regression.formula.factors import Factor

_CELLS_AT_ONCE = 2**20
_RESPONSE, _NOWHERE = 0, 1
"""Two places. The second is of zeros: a product of levels that no row has, say."""


class Products:
    def __init__(self) -> None:
        self._places: dict[Hashable, int] = {"response": _RESPONSE, "nowhere": _NOWHERE}
        self._count = 0
        self._triangle = np.zeros((0, 3))
        self._origin, self._sums, self._lengths = np.zeros((3, 2))
        self._is_general = np.zeros(2, dtype=bool)  # Not an indicator.

    def add(
        self,
        codings: Sequence[Coding],
        shapes: Shapes,
        values: Mapping[str, Value],
        y: Floats,
        weights: Floats | None,
    ) -> None:
        full = tuple(tuple((a, False) for a, _ in block) for each in codings for block in each)
        check_width(count_columns(full, shapes))
        places = [
            self._places.setdefault(key, len(self._places))
            for key in identify_columns(full, shapes)
        ]
        self._widen()
        width = len(self._places)
        step = max(_CELLS_AT_ONCE // width, 2 * width)
        for at in (slice(start, start + step) for start in range(0, len(y), step)):
            some = {
                key: Factor(each.codes[at], each.levels) if isinstance(each, Factor) else each[at]
                for key, each in values.items()
            }
            x = np.zeros((len(y[at]), width), order="F")
            x[:, _RESPONSE] = y[at]
            with np.errstate(over="ignore", invalid="ignore"):
                for place, column in zip(places, compute_columns(full, some), strict=True):
                    x[:, place] = column
                self._take_in(x, None if weights is None else weights[at])

    def of_columns(
        self, codings: Sequence[Coding], shapes: Shapes
    ) -> tuple[Floats, Floats, Floats, Bools]:
        """The last four fields of `Streamed`."""
        keys = (key for coding in codings for key in identify_columns(coding, shapes))
        at = np.array([*(self._places.get(key, _NOWHERE) for key in keys), _RESPONSE])
        triangle = r_factor(self._triangle[:, [0, *(at + 1)]])
        triangle = np.pad(triangle, ((0, len(at) + 1 - len(triangle)), (0, 0)))
        cosines = self._sums / np.where(self._lengths, self._lengths, 1) / self._count**0.5
        sd = self._lengths * np.sqrt((1 - cosines**2).clip(0) / max(self._count - 1, 1))
        return self._origin[at], triangle, sd[at], ~self._is_general[at]

    def _widen(self) -> None:
        """A new column was zero in all earlier rows, and has its origin there."""
        check_width(len(self._places) - 2)
        if more := len(self._places) - len(self._origin):
            self._triangle = np.pad(self._triangle, ((0, 0), (0, more)))
            self._origin, self._sums, self._lengths, self._is_general = (
                np.pad(each, (0, more))
                for each in (self._origin, self._sums, self._lengths, self._is_general)
            )

    def _take_in(self, x: Floats, weights: Floats | None) -> None:
        for place in np.flatnonzero(~self._is_general):
            self._is_general[place] = ((x[:, place] != 0) & (x[:, place] != 1)).any()
        if not self._count:
            # Even in a sorted file, these rows' mean is within sqrt(n / rows) sds of the whole's.
            self._origin = x.mean(axis=0)
        x -= self._origin
        self._count += len(x)
        self._sums += x.sum(axis=0)
        self._lengths = np.hypot(self._lengths, lengths_of(x.T))
        if not np.isfinite(self._lengths).all():
            raise NotStreamableError("a term overflows. Rescale it")
        if len(x) <= (step := rows_in_cache(x.shape[1])):
            self._triangle = add_rows(self._triangle, x, weights)
            return
        own = self._triangle[:0]  # A factor of their own first, so that rounding has fewer steps.
        for at in (slice(start, start + step) for start in range(0, len(x), step)):
            own = add_rows(own, x[at], None if weights is None else weights[at])
        self._triangle = r_factor(np.vstack([self._triangle, own]))


def check_width(columns: int) -> None:
    if columns > DENSE_COLUMNS:
        raise NotStreamableError(
            f"the terms have over {DENSE_COLUMNS:,} columns, with one for every level. Use fewer"
        )
