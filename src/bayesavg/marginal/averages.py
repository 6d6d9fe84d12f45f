"""Means of positive terms given as logs, and the variances of means."""

import math

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.autocorrelation import effective_size
from bayesavg.core.errors import Notice
from bayesavg.core.weights import log_sum
from bayesavg.marginal.estimate import not_converged

_BATCHES = 16
_LEAST_TERMS = 25


def log_mean(log_terms: Floats) -> tuple[float, Floats]:
    """The log of the mean, and each term over it. Their mean varies as that log does."""
    mean = log_sum(log_terms) - math.log(log_terms.size)
    return mean, np.exp(log_terms - mean) if mean > -math.inf else np.full(log_terms.shape, np.inf)


def chain_variance(values: Floats, most_effective: float = math.inf) -> float:
    """The variance of the mean of (chain, draw) values.

    Batches catch what the usual effective size misses: slow drift beneath quick noise, and the
    interleaved walkers of an ensemble sampler.
    """
    if not np.isfinite(values).all():
        return math.inf
    flat = values.ravel()
    batches = flat[: flat.size - flat.size % _BATCHES].reshape(min(_BATCHES, flat.size), -1)
    by_batch = replicate_variance(batches) if batches.size else 0.0
    return max(
        float(flat.var(ddof=1) / min(float(effective_size(values)), most_effective)), by_batch
    )


def replicate_variance(values: Floats) -> float:
    """The variance of the mean of (replicate, point) values."""
    if not np.isfinite(values).all():
        return math.inf
    return float(values.mean(axis=1).var(ddof=1)) / len(values)


def few_terms(shares: Floats) -> list[Notice]:
    """A notice if a few of these terms, each over their mean, make up the mean."""
    if (count := shares.size / max(float((shares**2).mean()), 1)) >= _LEAST_TERMS:
        return []
    reason = f'about {count:.0f} points carry the average. Use more draws, or method="bridge".'
    return [not_converged(reason)]
