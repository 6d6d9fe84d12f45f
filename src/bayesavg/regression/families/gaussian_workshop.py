"""Provides the linear family's neighbourhood with memory and with cross-products."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesavg.core import lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.priors.evidence import Scorer
from bayesavg.regression.families import gaussian_neighbours as kernel
from bayesavg.regression.families.gaussian import DENSE_COLUMNS, Gaussian
from bayesavg.regression.families.gaussian_neighbours import Neighbourhood
from bayesavg.regression.families.neighbours import room_for
from bayesavg.regression.space import ModelSpace

_ROWS_PER_PASS = 16
"""One pass over wide data yields this many rows of cross-products for little more than one."""


class CrossProducts:
    """What all chains share."""

    def __init__(self, family: Gaussian, space: ModelSpace, scorer: Scorer) -> None:
        self.family, self.space, self.scorer = family, space, scorer
        p = len(family.x)
        self.precision = family.penalty.precision if family.penalty else 0.0
        self.by_column = lanes.zeros(kernel.OWN_LOG_PIVOT + 1, p + 1)
        squares = np.einsum("ij,ij->i", family.x, family.x)
        squares += self.precision * (family.own_roots**2).sum(axis=0)
        self.by_column[[kernel.LEFT, kernel.ALL_SQUARES], : p + 1] = np.append(squares, 1.0)
        self.by_column[[kernel.CROSS, kernel.ALL_CROSS], :p] = family.x @ family.y
        self.by_column[kernel.OWN_LOG_PIVOT, :p] = family.own_log_pivots
        wide = [np.arange(*space.starts[b : b + 2]) for b in np.flatnonzero(space.widths > 1)]
        own = [family.x[each] @ family.x[each].T + self._prior(each) for each in wide]
        self.own_products = np.concatenate([np.zeros(0), *(each.ravel() for each in own)])
        self.first_own_product = np.cumsum(np.append(0, space.widths**2 * (space.widths > 1)))
        self.whole = self.rows(np.arange(p)) if p <= DENSE_COLUMNS + 96 else None

    def workshop(self, memory: Any) -> "GaussianWorkshop":
        """Made afresh for each round, so that only running chains hold its memory."""
        return GaussianWorkshop(self)

    def step_seconds(self, columns_in: float, memories: Sequence[Any]) -> float:
        """Roughly, on one core."""
        columns, wide = len(self.family.x), self.space.widths[self.space.widths > 1].astype(float)
        operations = columns * (8 + 0.3 * columns_in) + float(wide**2 @ (wide + columns_in))
        passes = 0 if self.whole is not None else 0.02 * self.family.x.size
        return 4e-7 + 1e-9 * (operations + passes)

    def failures(self, memories: Sequence[Any]) -> int:
        """Least squares cannot fail."""
        return 0

    def rows(self, columns: Ints) -> Floats:
        """Rows of the cross-product matrix, for whole blocks of columns."""
        x, rows = self.family.x, lanes.zeros(len(columns), len(self.family.x) + 1)
        np.matmul(x if len(columns) == len(x) else x[columns], x.T, out=rows[:, : len(x)])
        rows[:, len(x)] = self.by_column[kernel.ALL_CROSS, columns]
        if self.precision:
            rows[:, columns] += self._prior(columns)
        return rows

    def _prior(self, columns: Ints) -> Floats:
        roots = self.family.roots(columns[:, None], columns)
        return self.precision * roots.T @ roots


class GaussianWorkshop:
    def __init__(self, shared: CrossProducts) -> None:
        family, space, p = shared.family, shared.space, len(shared.family.x)
        self._shared, self._widest = shared, int(space.widths.max(initial=1))
        by_block = lanes.zeros(kernel.SHRINKAGE_VARIANCE + 1, len(space) + 1)
        by_block[kernel.OWN, : len(space)] = space.sum_by_block(family.own_log_pivots)
        evidence = shared.scorer.evidence([0])
        self.near = Neighbourhood(
            scores=lanes.zeros(1, len(space) + 1)[0],
            evidence=evidence,
            determinant=float(space.dilution + evidence.determinant),
            aliased_below=family.aliased_below,
            x=family.x[: 0 if family.penalty else p],
            y=family.y,
            starts=space.starts,
            first_own_product=shared.first_own_product,
            own_products=shared.own_products,
            products=lanes.zeros(0, p + 1) if shared.whole is None else shared.whole,
            slot=np.full(p, -1) if shared.whole is None else np.arange(p),
            state=np.zeros(1, kernel.STATE),
            active=np.zeros(0, dtype=np.int64),
            place=np.zeros(p, dtype=np.int64),
            regressions=lanes.zeros(0, p + 1),
            inverse=np.zeros((0, 0)),
            by_column=lanes.zeros(len(shared.by_column), p + 1, shared.by_column),
            by_block=by_block,
            residuals=np.zeros((2, len(family.y))),
            square=np.zeros(0),
        )
        self._grow(0)

    def prepare(self, blocks: Ints, upcoming: Ints) -> None:
        space, k = self._shared.space, int(self.near.state["k"][0])
        if (needed := k + int(space.widths[blocks].sum())) > len(self.near.active):
            self._grow(needed)
        missing = blocks[self.near.slot[space.starts[blocks]] < 0]
        if len(missing):
            extra = upcoming[self.near.slot[space.starts[upcoming]] < 0]
            extra = extra[~np.isin(extra, missing)]
            extra = extra[np.cumsum(space.widths[extra]) < _ROWS_PER_PASS]
            keep = np.append(self.near.active[:k], space.columns_of(blocks))
            self._load(space.columns_of(np.sort(np.append(missing, extra))), keep)

    def memory(self) -> None:
        """Nothing here is worth carrying to the next round."""

    def _grow(self, needed: int) -> None:
        near, space = self.near, self._shared.space
        room, largest = room_for(needed, space)
        inverse = np.pad(near.inverse, (0, room - len(near.inverse)))
        self.near = near._replace(
            evidence=self._shared.scorer.evidence(range(largest + 1)),
            active=np.pad(near.active, (0, room - len(near.active))),
            regressions=lanes.zeros(room, near.regressions.shape[1], near.regressions),
            inverse=inverse,
            square=np.zeros(max(room, (self._widest + 1) ** 2)),
        )

    def _load(self, columns: Ints, keep: Ints) -> None:
        """Compute rows into free slots. If too few are free, forget all but those to `keep`."""
        near = self.near
        if np.count_nonzero(near.slot >= 0) + len(columns) > len(near.products):
            kept = near.slot[keep]
            near.slot[:] = -1
            near.slot[keep] = kept
        if (needed := len(keep) + len(columns)) > len(near.products):
            products = lanes.zeros(needed + _ROWS_PER_PASS, near.products.shape[1], near.products)
            self.near = near = near._replace(products=products)
        free = np.setdiff1d(np.arange(len(near.products)), near.slot[near.slot >= 0])[
            : len(columns)
        ]
        near.products[free], near.slot[columns] = self._shared.rows(columns), free
