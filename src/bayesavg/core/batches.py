"""Monte Carlo errors and convergence diagnostics, from the sums of consecutive batches."""

import numpy as np

from bayesavg.core.arrays import Floats


def deviations(sums: Floats, weights: Floats) -> Floats:
    """How the batches vary about the weighted mean, sums.sum(0) / weights.sum().

    The length of a column is that mean's standard error. Any linear function of the columns gets
    its error in the same way. Batches from all chains are pooled, so disagreement counts too.
    """
    count, total = len(weights), weights.sum()
    residuals = sums - np.multiply.outer(weights, sums.sum(axis=0) / total)
    return np.asarray(residuals * (np.sqrt(count / (count - 1)) / total))


def standard_error(deviations: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("b...,b...->...", deviations, deviations)))


def split_r_hat(sums: Floats, weights: Floats, chains: int) -> Floats:
    """Gelman and Rubin's R-hat for probabilities, with each chain cut in two.

    The batches come chain by chain, and each chain has an even number.
    """
    halves = weights.reshape(2 * chains, -1).sum(axis=1)[:, None]
    means = sums.reshape(2 * chains, -1, sums.shape[-1]).sum(axis=1) / np.maximum(halves, 1e-300)
    within = np.maximum((means * (1 - means)).mean(axis=0), 1e-4)
    return np.asarray(np.sqrt(1 + means.var(axis=0, ddof=1) / within))
