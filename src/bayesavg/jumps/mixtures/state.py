"""What a chain holds between sweeps, as the kernels see it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesavg.core.arrays import Floats, Ints

_PRIOR = ["concentration", "mean_sd", "shape", "rate_shape", "rate_rate", "log_normaliser"]
_REALS = ["log_likelihood", "birth_mass", "log_birth_volume", *_PRIOR]
SCALARS = np.dtype(
    [("random", "u8"), ("k", "i8"), ("rows", "i8")] + [(name, "f8") for name in _REALS]
)
OFFSET, WEIGHT, LABEL, SIDE, RANKED = range(5)
"""Rows of `Chain.notes`: the log of each point's unit of density, the rows that it stands for (0 if
it is padding), the position in `order` of its component, and its side of a split (0 or 1, or -1 if
it has no part). The last lists the points, outliers first."""
ZERO, IDENTITY = 4, 5


class Chain(NamedTuple):
    """Components live in slots. `order[:k]` lists those in use, and proposals fill the next ones.

    Weights are carried as independent gamma masses, so that a jump leaves the others alone.
    """

    scalars: NDArray[Any]
    log_prior: Floats
    """By number of components, from 0 to one past the largest."""
    empties: Floats
    """[j, k]: the chance of at most k components, if the points occupy j."""
    rounded: Floats
    """A row for each rounded value: its row, its column, and its interval's start and width."""
    points: Floats
    """(column, row). Rounded values move about their intervals."""
    notes: Floats
    density: Floats
    """(slot, row), in units of exp(notes[OFFSET])."""
    order: Ints
    mass: Floats
    mean: Floats
    factors: Floats
    """(slot, 2, column, column): the covariance's lower Cholesky factor, and its inverse."""
    moments: Floats
    """(column + 1, column + 1): the lower triangle of the sum of z z' over one component's
    points, where z is a point less the mean, followed by 1."""
    rate: Floats
    """(2, column): the rate of the precisions' prior, and the least that it may be."""
    outline: Floats
    """(2, column): the points' mean, and the log of their sd over the prior's `mean_sd`."""
    nursery: Floats
    """(2, column): the mean and sd of a newborn's mean."""
    work: Floats
    """Square matrices for scratch. The last stays the identity, and the one before it zero."""
    queue: Ints
    groups: Floats
    """With `queue`, scratch for sorting points into two groups."""
    saved: Floats
    """(position, 3): each component's mass, mean and sd, from before the jumps on a sketch."""
    weighted: bool
    """Whether the points are a sketch of the rows."""
