"""Finds the columns that others explain."""

import numpy as np

from bayesavg.core.arrays import Floats, Ints

ALIASED_BELOW = 1e-12
"""A column is aliased when the others leave less than this share of its variance unexplained."""


def snap_dependencies(x: Floats) -> Ints:
    """Make each near-dependency among the rows of `x` exact, and return the rows that take part.

    Searches test one column against those before it. Without this, a total stored in single
    precision would count as aliased or not according to which of its parts came last.
    """
    if not len(x):
        return np.zeros(0, dtype=np.int64)
    from scipy.linalg import qr

    triangle, order = qr(x.T, mode="r", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.diag(triangle) ** 2 >= ALIASED_BELOW)
    involved = np.ones(len(x), dtype=bool)
    involved[order[:rank]] = False
    if rank < len(x):
        inverse = np.linalg.inv(triangle[:rank, :rank])
        slopes = inverse @ triangle[:rank, rank:]
        is_needed = slopes**2 / (inverse**2).sum(axis=1, keepdims=True) >= ALIASED_BELOW
        for dependent, needed in zip(order[rank:], is_needed.T, strict=True):
            for parts in (order[:rank][needed], order[:rank]):
                exact = np.linalg.lstsq(x[parts].T, x[dependent])[0] @ x[parts]
                if ((exact - x[dependent]) ** 2).sum() < 10 * ALIASED_BELOW:
                    break
            x[dependent], involved[parts] = exact, True
    return np.flatnonzero(involved)


def constants_and_copies(x: Floats) -> Ints:
    """Copies have equal projections on a random direction, so sorting brings them together."""
    squares = np.einsum("ij,ij->i", x, x)
    direction = np.random.default_rng(0).standard_normal(x.shape[1])
    projections = np.abs(x @ direction) / np.sqrt(np.maximum(squares, ALIASED_BELOW))
    order, aliased = np.argsort(projections), squares < ALIASED_BELOW
    for place in np.flatnonzero(np.diff(projections[order]) < 1e-5):
        one, other = order[place : place + 2]
        if min(squares[one], squares[other]) >= ALIASED_BELOW:
            left = squares[one] - (x[one] @ x[other]) ** 2 / squares[other]
            aliased[[one, other]] |= left < ALIASED_BELOW
    return np.flatnonzero(aliased)
