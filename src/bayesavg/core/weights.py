"""From log scores to weights, and averages under weights."""

import math

import numpy as np

from bayesavg.core.arrays import Floats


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
