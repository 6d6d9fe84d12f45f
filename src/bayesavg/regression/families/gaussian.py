"""The linear family: the data reduced to one small factor, and least squares on it."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints, r_factor
from bayesavg.core.errors import InputError, quoted
from bayesavg.core.tasks import Report, Runner
from bayesavg.priors.coefficients import Dimensions
from bayesavg.priors.evidence import Evidence
from bayesavg.regression.formula import Design, Rows

ALIASED_BELOW = 1e-12
"""A column is aliased when the others leave less than this share of its variance unexplained."""

_ROUNDING = 8 * float(np.finfo(float).eps)
_CELLS_IN_CACHE = 2**16
_CELLS_PER_TASK = 2**21


class Linear(NamedTuple):
    """Linear functions of the coefficients: centre + scale * (slopes . b + sigma flat . z).

    b holds the candidate coefficients in working units. The standard normals z stand for the flat
    coefficients and, last, for a new observation's error.
    """

    centre: Floats
    scale: Floats
    flat: Floats
    slopes: Floats

    def take(self, rows: Bools | Ints | slice) -> "Linear":
        return Linear._make(part[rows] for part in self)

    @property
    def flat_variance(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", self.flat, self.flat))


class Moments(NamedTuple):
    """The posterior within each of several models."""

    log_bf: Floats
    noise: Floats
    mean: Floats
    covariance: Floats


class Fits(NamedTuple):
    """Least squares for models with the same number of columns."""

    columns: Ints
    inverse: Floats
    """R^-1, for each model's QR factor R."""
    effects: Floats
    """Q'y."""
    unexplained: Floats
    log_determinant: Floats
    aliased: Bools

    def take(self, rows: Bools | Ints) -> "Fits":
        return Fits._make(part[rows] for part in self)

    @property
    def estimates(self) -> Floats:
        return np.asarray(np.einsum("mij,mj->mi", self.inverse, self.effects))

    def moments(self, evidence: Evidence) -> Moments:
        k, u, b = self.columns.shape[1], self.unexplained, self.estimates
        log_bf, r, r_squared = evidence.score(k, u)
        variance_factor = (u * (1 - r) + (1 - u) * (r - r_squared)) * evidence.inverse_df[k]
        covariance = variance_factor[:, None, None] * (self.inverse @ self.inverse.mT)
        covariance += np.maximum(r_squared - r**2, 0)[:, None, None] * b[:, :, None] * b[:, None, :]
        noise = (u + r * (1 - u)) * evidence.inverse_df[k]
        return Moments(log_bf, noise, (1 - r)[:, None] * b, covariance)


@dataclass(frozen=True)
class Gaussian:
    """In working units, each centred column has length 1, as has what the flat terms leave of y."""

    dimensions: Dimensions
    order: Ints
    """The design's columns as they are held here: flat ones, then the candidates by block."""
    origin: Floats
    """Subtracted from each column, and last from y, before factorising."""
    flat_rows: Floats
    """The rows of the QR factor that belong to the intercept and the other flat columns."""
    lengths: Floats
    reduced: Floats
    """A matrix with the cross-products of the candidates and y, given the flat columns."""
    rounding: float
    """A share of unexplained variance that rounding of the data could account for."""

    @functools.cached_property
    def least_unexplained(self) -> float:
        """A lower bound on 1 - R^2."""
        return max(min(float(self.reduced[-1, -1]) ** 2 * 0.999, 1.0), self.rounding)

    @functools.cached_property
    def aliased_columns(self) -> Ints:
        """Candidates that the others explain. With too few rows to tell, only the exact copies."""
        x = self.reduced[:, :-1]
        if x.shape[1] >= len(x):
            products = x.T @ x
            own = np.diag(products)
            left = own[:, None] - products**2 / np.maximum(own, ALIASED_BELOW)
            np.fill_diagonal(left, own)
            return np.flatnonzero((left < ALIASED_BELOW).any(axis=1))
        _, values, vectors = np.linalg.svd(x, full_matrices=False)
        inflation = ((vectors / np.maximum(values, 1e-14)[:, None]) ** 2).sum(axis=0)
        return np.flatnonzero(inflation * ALIASED_BELOW > 1)

    @property
    def may_be_aliased(self) -> bool:
        return self.reduced.shape[1] > len(self.reduced) or len(self.aliased_columns) > 0

    def log_determinant(self, columns: slice) -> float:
        """Of the correlation matrix of some candidates; zero if it is singular."""
        centred = self.flat_rows[1:, self.dimensions.flat_columns :] / self.lengths
        x = np.vstack([centred[:, columns], self.reduced[:, columns]])
        pivots = np.diag(r_factor(x)) ** 2
        return float(np.log(pivots).sum()) if pivots.min() >= ALIASED_BELOW else 0.0

    def fit(self, columns: Ints, report: Report = lambda _: None) -> Fits:
        count, k = columns.shape
        by_column = np.ascontiguousarray(self.reduced.T)
        with_y = np.column_stack([columns, np.full(count, -1)])
        triangle = np.zeros((count, k + 1, k + 1))
        step = max(1, 4 * _CELLS_IN_CACHE // ((k + 1) * len(self.reduced)))
        for start in range(0, count, step):
            part = r_factor(by_column[with_y[start : start + step]].mT)
            triangle[start : start + step, : part.shape[1]] = part
            report(len(part))
        squares = np.diagonal(triangle, axis1=1, axis2=2) ** 2
        aliased = (squares[:, :k] < ALIASED_BELOW).any(axis=1)
        triangle[aliased], squares[aliased] = np.eye(k + 1), 1.0
        return Fits(
            columns,
            np.linalg.inv(triangle[:, :k, :k]),
            triangle[:, :k, k],
            np.clip(squares[:, k], self.least_unexplained, 1.0),
            np.log(squares[:, :k]).sum(axis=1),
            aliased,
        )

    def linear(self, intercept: Floats, x: Floats, noise: Floats | float = 0.0) -> Linear:
        """The functions intercept * b0 + x . b, plus errors of variance noise * sigma^2."""
        flat = self.dimensions.flat_columns
        shifted = x[:, self.order] - intercept[:, None] * self.origin[:-1]
        on_flat = np.column_stack([intercept, shifted[:, : flat - 1]])
        loadings = np.linalg.solve(self.flat_rows[:, :flat].T, on_flat.T).T
        slopes = (shifted[:, flat - 1 :] - loadings @ self.flat_rows[:, flat:-1]) / self.lengths[
            :-1
        ]
        centre = intercept * self.origin[-1] + loadings @ self.flat_rows[:, -1]
        loadings = np.column_stack([loadings, np.broadcast_to(np.sqrt(noise), len(x))])
        # Each function gets its own unit, so that squares cannot overflow.
        unit = np.maximum(np.abs(loadings).max(axis=1), np.abs(slopes).max(axis=1, initial=0))
        unit = np.where(unit == 0, 1.0, unit)[:, None]
        return Linear(centre, unit[:, 0] * self.lengths[-1], loadings / unit, slopes / unit)

    @functools.cached_property
    def coefficients(self) -> Linear:
        """The intercept, then each of the design's columns."""
        identity = np.eye(len(self.order) + 1)
        return self.linear(identity[:, 0], identity[:, 1:])


def reduce_data(design: Design, flat: Ints, candidates: Ints, runner: Runner) -> Gaussian:
    """One pass over the rows. `flat` and `candidates` are column numbers in the design."""
    order, k0 = np.concatenate([flat, candidates]), len(flat) + 1
    rows, response = design.rows, design.encoder.response
    origin, triangle = _factorise(rows, order, runner)
    lengths = np.hypot.reduce(triangle[1:, 1:], axis=0)
    noise = _ROUNDING * np.abs(triangle[0, 0] * origin + triangle[0, 1:])
    constant = lengths <= noise
    triangle[1:, 1:][:, constant], lengths[constant] = 0.0, 1.0
    _check_flat(triangle[1:k0, 1:k0] / lengths[: k0 - 1], [design.encoder.columns[j] for j in flat])
    y_left = float(np.hypot.reduce(triangle[k0:, -1]))
    if y_left <= max(noise[-1], 1e-12 * lengths[-1]):
        cause = "is constant" if constant[-1] else "is explained exactly by the forced-in terms"
        raise InputError(f"The response {response!r} {cause}, so there is nothing to model.")
    lengths = np.append(lengths[k0 - 1 : -1], y_left)
    dimensions = Dimensions(len(rows.x), k0, len(candidates))
    reduced = triangle[k0:, k0:] / lengths
    if reduced.shape[1] > len(reduced):  # The columns fit exactly; this row says so.
        reduced = np.vstack([reduced, np.zeros(reduced.shape[1])])
    rounding = min(max(1e-24, (noise[-1] / y_left) ** 2 / 64), 1.0)
    return Gaussian(dimensions, order, origin, triangle[:k0], lengths, reduced, rounding)


def _factorise(rows: Rows, order: Ints, runner: Runner) -> tuple[Floats, Floats]:
    """An origin near the data, and the R factor of the weighted columns (1, x, y) about it."""
    assert rows.y is not None
    y = rows.y if rows.offset is None else rows.y - rows.offset
    width, sparse = len(order) + 2, slice(None, None, math.ceil(len(y) / 1024))
    origin = np.append(rows.x[sparse].mean(axis=0)[order], y[sparse].mean())
    step = max(_CELLS_IN_CACHE // width, 8 * width)
    per_task = step * max(1, _CELLS_PER_TASK // (step * width))

    def work(first: int, report: Report) -> Floats:
        triangle = np.zeros((0, width))
        for start in range(first, min(first + per_task, len(y)), step):
            at = slice(start, start + step)
            stacked = np.empty((len(triangle) + len(y[at]), width), order="F")
            stacked[: len(triangle)], new = triangle, stacked[len(triangle) :]
            new[:, 0], new[:, -1] = 1.0, y[at] - origin[-1]
            np.subtract(rows.x[at, order], origin[:-1], out=new[:, 1:-1])
            if rows.weights is not None:
                new *= np.sqrt(rows.weights[at])[:, None]
            triangle = r_factor(stacked)
            report(len(new))
        return triangle

    parts = runner.map(work, range(0, len(y), per_task), "Reading the rows", len(y))
    triangle = functools.reduce(lambda a, b: r_factor(np.vstack([a, b])), parts)
    return origin, triangle


def _check_flat(triangle: Floats, names: Sequence[str]) -> None:
    aliased = np.flatnonzero(np.diag(triangle) ** 2 < ALIASED_BELOW)
    if len(aliased):
        raise InputError(
            f"The forced-in column {quoted([names[aliased[0]]])} is constant, or a combination of "
            "the other forced-in columns. Take it out of `always`."
        )
