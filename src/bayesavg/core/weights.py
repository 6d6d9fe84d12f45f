"""From log scores to weights, and averages under weights."""

import math

import numpy as np

from bayesavg.core.arrays import Floats, Ints


def log_sum(log_values: Floats) -> float:
    """log(sum(exp(log_values))); -inf if there are none."""
    largest = float(np.max(log_values, initial=-math.inf))
    if largest == -math.inf:
        return largest
    return largest + math.log(np.exp(log_values - largest).sum())


def normalise(log_values: Floats) -> Floats:
    """Weights that sum to one."""
    weights = np.exp(log_values - np.max(log_values))
    return np.asarray(weights / weights.sum())


def pool_moments(weights: Floats, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """Mean and covariance of a mixture whose components lie along the first axis."""
    mean = weights @ means
    deviations = means - mean
    between = deviations.T @ (weights[:, None] * deviations)
    return mean, np.tensordot(weights, covariances, 1) + between


def add_up(places: Ints, values: Floats, length: int) -> Floats:
    """The sum of the values at each place."""
    totals = np.bincount(places.ravel(), np.broadcast_to(values, places.shape).ravel(), length)
    return totals.astype(float, copy=False)


def add_up_pairs(places: Ints, values: Floats, length: int) -> Floats:
    """The sum of values[m, i, j] at each (places[m, i], places[m, j])."""
    pairs = places[:, :, None] * length + places[:, None, :]
    return add_up(pairs, values, length**2).reshape(length, length)


def thin(weights: Floats, count: int, offset: float) -> tuple[Ints, Floats]:
    """About `count` items at most, with weights that keep every expectation.

    Heavy items are kept as they are. Light ones are sampled systematically from a uniform `offset`.
    """
    if np.count_nonzero(weights) <= count:
        return np.flatnonzero(weights), weights[weights > 0]
    unit = weights.sum() / count
    light = np.where(weights < unit, weights, 0.0)
    drawn = np.diff(np.floor(np.cumsum(np.append(offset, light / unit)))) > 0
    rows = np.flatnonzero(drawn | (weights >= unit))
    return rows, np.maximum(weights[rows], unit)
