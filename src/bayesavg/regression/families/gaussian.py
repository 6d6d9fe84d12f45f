"""The linear family: the data in reduced form, and least squares on them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints, r_factor
from bayesavg.core.tasks import Report
from bayesavg.priors.coefficients import Dimensions
from bayesavg.regression.families.aliasing import ALIASED_BELOW
from bayesavg.regression.families.least_squares import Fits, Linear
from bayesavg.regression.families.responses import find_response

DENSE_COLUMNS = 2000
"""Up to this many columns, a matrix over all pairs of them is affordable."""

_CELLS_PER_STEP = 2**18


class Penalty(NamedTuple):
    """A normal prior on the slopes, as rows stacked under the data."""

    precision: float
    response: float
    """The prior's own share of the residual sum of squares."""


class Spike(NamedTuple):
    """The rows of the QR factor that belong to small coefficients present in every model."""

    triangle: Floats
    x: Floats
    y: Floats


@dataclass(frozen=True, eq=False)
class Gaussian:
    """In working units, each centred column has length 1, as has what the flat terms leave of y."""

    dimensions: Dimensions
    order: Ints
    """The design's columns as they are held here: flat ones, then the candidates by block."""
    term_widths: Ints
    origin: Floats
    """Subtracted from each column, and last from y, before factorising."""
    flat_rows: Floats
    """The rows of the QR factor that belong to the intercept and the other flat columns."""
    lengths: Floats
    x: Floats
    """A row for each candidate. With `y` they have the cross-products left by the flat columns."""
    y: Floats
    rounding: float
    """A share of unexplained variance that rounding of the data could account for."""
    least_unexplained: float
    """A lower bound on 1 - R^2."""
    is_wide: bool
    """Whether there are too many columns to factorise them all."""
    aliased_columns: Ints
    """Candidates that the others explain. In wide data, only constants and exact copies."""
    penalty: Penalty | None = None
    spike: Spike | None = None
    unpenalised: "Gaussian | None" = None

    response = find_response("gaussian", None)

    @property
    def geometry(self) -> "Gaussian":
        """The plain least-squares problem, for the columns' correlations."""
        return self.unpenalised or self

    @property
    def width(self) -> int:
        """The number of working coefficients."""
        return len(self.x)

    @property
    def aliased_below(self) -> float:
        return ALIASED_BELOW * (min(self.penalty.precision, 1.0) if self.penalty else 1.0)

    @property
    def may_be_aliased(self) -> bool:
        return self.is_wide or len(self.aliased_columns) > 0

    @cached_property
    def own_roots(self) -> Floats:
        """The R factor of each term's centred columns alone. Entry (i, j) is at [j - i, j]."""
        if self.unpenalised:
            return self.unpenalised.own_roots
        on_flat = self.flat_rows[1:, self.dimensions.flat_columns : -1] / self.lengths[:-1]
        band = np.zeros((self.term_widths.max(initial=1), len(self.x)))
        band[0] = on_flat.any(axis=0) | self.x.any(axis=1)
        stops = np.cumsum(self.term_widths)
        for term in np.flatnonzero(self.term_widths > 1):
            start = stops[term] - self.term_widths[term]
            own = slice(start, stops[term])
            root = r_factor(np.vstack([on_flat[:, own], self.x[own].T]))
            i, j = np.triu_indices(len(root), m=root.shape[1])
            band[:, own] = 0.0
            band[j - i, start + j] = root[i, j]
        return band

    @cached_property
    def own_log_pivots(self) -> Floats:
        """Taking these from a log determinant orthonormalises each term's columns."""
        return np.asarray(np.log(np.maximum(self.own_roots[0] ** 2, ALIASED_BELOW)))

    def roots(self, rows: Ints, columns: Ints) -> Floats:
        """Entries of the block-diagonal matrix that `own_roots` holds."""
        band, gap = self.own_roots, columns - rows
        return np.where(
            (gap >= 0) & (gap < len(band)), band[gap.clip(0, len(band) - 1), columns], 0
        )

    def stacked(self, columns: Ints) -> Floats:
        """Each model's least-squares problem, by (model, row, column), with y last."""
        (count, k), rows = columns.shape, len(self.y)
        problems = np.zeros((count, k + 1, rows + (k + 1 if self.penalty else 0)))
        problems[:, :k, :rows], problems[:, k, :rows] = self.x[columns], self.y
        if self.penalty:
            roots = self.roots(columns[:, None, :], columns[:, :, None])
            problems[:, :k, rows:-1] = self.penalty.precision**0.5 * roots
            problems[:, k, -1] = self.penalty.response**0.5
        return problems.mT

    def fit(self, columns: Ints, report: Report = lambda _: None) -> Fits:
        count, k = columns.shape
        triangle = np.zeros((count, k + 1, k + 1))
        step = max(1, _CELLS_PER_STEP // ((k + 1) * len(self.y)))
        for start in range(0, count, step):
            part = r_factor(self.stacked(columns[start : start + step]))
            triangle[start : start + step, : part.shape[1]] = part
            report(len(part))
        squares = np.diagonal(triangle, axis1=1, axis2=2) ** 2
        aliased = (squares[:, :k] < self.aliased_below).any(axis=1)
        triangle[aliased], squares[aliased] = np.eye(k + 1), 1.0
        return Fits(
            columns,
            np.linalg.inv(triangle[:, :k, :k]),
            triangle[:, :k, k],
            np.clip(squares[:, k], self.least_unexplained, 1.0),
            (np.log(squares[:, :k]) - self.own_log_pivots[columns]).sum(axis=1),
            aliased,
        )

    def p_values(self) -> Floats:
        """Of each candidate: in the full model if that can be fitted, and else alone."""
        data = self.dimensions
        if self.may_be_aliased or self.penalty:
            squared = (self.x @ self.y) ** 2 / np.maximum(
                np.einsum("ij,ij->i", self.x, self.x), 1e-300
            )
            z_squared = (
                (data.rows - data.flat_columns - 1) * squared / np.maximum(1 - squared, 1e-300)
            )
        else:
            full, df = (
                self.fit(np.arange(len(self.x))[None]),
                data.rows - data.flat_columns - len(self.x),
            )
            z_squared = (
                df
                * full.estimates[0] ** 2
                / (full.unexplained * (full.inverse[0] ** 2).sum(axis=1))
            )
        return np.array([math.erfc(math.sqrt(each / 2)) for each in z_squared.tolist()])

    def coordinates(self, intercept: Floats, x: Floats) -> tuple[Floats, Floats]:
        """Rows of the design, on an orthonormal basis of the flat columns and on the candidates."""
        flat = self.dimensions.flat_columns
        shifted = x[:, self.order] - intercept[:, None] * self.origin[:-1]
        on_flat = np.column_stack([intercept, shifted[:, : flat - 1]])
        loadings = np.linalg.solve(self.flat_rows[:, :flat].T, on_flat.T).T
        slopes = shifted[:, flat - 1 :] - loadings @ self.flat_rows[:, flat:-1]
        return loadings, slopes / self.lengths[:-1]

    def linear(self, intercept: Floats, x: Floats, noise: Floats | float = 0.0) -> Linear:
        """The functions intercept * b0 + x . b, plus errors of variance noise * sigma^2."""
        loadings, slopes = self.coordinates(intercept, x)
        centre = intercept * self.origin[-1] + loadings @ self.flat_rows[:, -1]
        if self.spike:
            on_spike = np.linalg.solve(self.spike.triangle.T, slopes.T).T
            centre += self.lengths[-1] * (on_spike @ self.spike.y)
            loadings, slopes = np.hstack([loadings, on_spike]), slopes - on_spike @ self.spike.x
        loadings = np.column_stack([loadings, np.broadcast_to(np.sqrt(noise), len(x))])
        # Each function gets its own unit, so that squares cannot overflow.
        unit = np.maximum(np.abs(loadings).max(axis=1), np.abs(slopes).max(axis=1, initial=0))
        unit = np.where(unit == 0, 1.0, unit)[:, None]
        return Linear(centre, unit[:, 0] * self.lengths[-1], loadings / unit, slopes / unit)

    def coefficients(self, which: Ints) -> Linear:
        """Some coefficients as functions. The intercept is number 0, and the design's follow."""
        return self.linear(*self.picks(which))

    def picks(self, which: Ints) -> tuple[Floats, Floats]:
        picks = np.zeros((len(which), len(self.order) + 1))
        picks[np.arange(len(which)), which] = 1.0
        return picks[:, 0], picks[:, 1:]

    @cached_property
    def direct(self) -> tuple[Ints, Floats]:
        """By coefficient: the working one that it is a multiple of, or -1; and the multiple."""
        working = np.full(len(self.order) + 1, -1)
        if not self.spike:
            working[1 + self.order[self.dimensions.flat_columns - 1 :]] = np.arange(len(self.x))
        return working, self.lengths[-1] / self.lengths[working]
