"""What a chain holds between sweeps."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesavg.core import lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.jumps.mixtures.modes import Mode
from bayesavg.jumps.mixtures.prior import MixturePrior
from bayesavg.jumps.mixtures.sample import Sample

_PRIOR = ["concentration", "mean_sd", "shape", "rate_shape", "rate_rate", "log_normaliser"]
_REALS = ["log_likelihood", "birth_mass", "log_birth_volume", *_PRIOR]
_SCALARS = np.dtype(
    [("random", "u8"), ("k", "i8"), ("rows", "i8")] + [(name, "f8") for name in _REALS]
)
OFFSET, LIVE, LABEL, SIDE = range(4)
"""Rows of `Chain.notes`: the log of each point's unit of density, 1 unless it is padding, the
position in `order` of its component, and its side of a split (0 or 1, or -1 if it has no part)."""
ZERO, IDENTITY = 4, 5
_SPARE_SLOTS = 2


class Chain(NamedTuple):
    """Components live in slots. `order[:k]` lists those in use, and proposals fill the next ones.

    Weights are carried as independent gamma masses, so that a jump leaves the others alone.
    """

    scalars: NDArray[Any]
    log_prior: Floats
    """By number of components, from 0 to one past the largest."""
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


def start(
    sample: Sample,
    prior: MixturePrior,
    log_prior: Floats,
    mode: Mode,
    seed: np.random.SeedSequence,
) -> Chain:
    (rows, columns), k = sample.points.shape, mode.k
    slots = len(log_prior) + _SPARE_SLOTS
    chain = Chain(
        scalars=_scalars(prior, rows, columns),
        log_prior=log_prior,
        rounded=sample.intervals(),
        points=lanes.zeros(columns, rows),
        notes=lanes.zeros(4, rows),
        density=lanes.zeros(slots, rows),
        order=np.arange(slots),
        mass=np.ones(slots),
        mean=np.zeros((slots, columns)),
        factors=np.zeros((slots, 2, columns, columns)),
        moments=np.zeros((columns + 1, columns + 1)),
        rate=np.zeros((2, columns)),
        outline=np.zeros((2, columns)),
        nursery=np.zeros((2, columns)),
        work=np.tile(np.eye(columns), (6, 1, 1)),
        queue=np.zeros(rows + 1, np.int64),
        groups=np.zeros((2, columns + 3, max(columns, 4))),
    )
    chain.work[ZERO], chain.notes[SIDE] = 0, -1
    chain.scalars["k"], chain.scalars["random"] = k, seed.generate_state(1, np.uint64)
    chain.points[:, :rows], chain.notes[LIVE, :rows] = sample.points.T, 1
    chain.mass[:k], chain.mean[:k] = mode.mixture.weight * k, mode.mixture.mean
    chain.factors[:k, 0], chain.factors[:k, 1] = mode.mixture.root, np.linalg.inv(mode.mixture.root)
    chain.rate[:] = mode.rate, chain.scalars["shape"] * sample.least_variance
    if rows:
        chain.outline[:] = sample.points.mean(0), np.log(sample.points.std(0) / prior.mean_sd)
    return chain


def _scalars(prior: MixturePrior, rows: int, columns: int) -> NDArray[Any]:
    scalars = np.zeros(1, _SCALARS)
    shape, rate_shape = prior.shapes(columns)
    scalars["rows"], scalars["shape"], scalars["rate_shape"] = rows, shape, rate_shape
    for name in ("concentration", "mean_sd", "rate_rate"):
        scalars[name] = getattr(prior, name)
    scalars["log_normaliser"] = (
        math.lgamma(prior.concentration)
        + columns * math.log(math.sqrt(2 * math.pi) * prior.mean_sd)
        + columns * (columns - 1) / 4 * math.log(math.pi)
        + sum(math.lgamma(shape - column / 2) for column in range(columns))
    )
    return scalars
