"""Effective sample size and R-hat."""

import numpy as np
import pytest
from scipy.signal import lfilter

from bayesavg.core.autocorrelation import effective_size, r_hat


def autoregression(phi, shape, seed=0):
    return lfilter([1], [1, -phi], np.random.default_rng(seed).normal(size=shape), axis=1)


def plain_effective_size(chains):
    n = chains.shape[1] // 2
    halves = np.vstack([chains[:, :n], chains[:, -n:]])
    centred = halves - halves.mean(axis=1, keepdims=True)
    covariance = np.mean([np.correlate(each, each, "full")[n - 1 :] for each in centred], 0) / n
    pooled = covariance[0] + halves.mean(axis=1).var(ddof=1)
    rho = np.append(1, 1 - (covariance[0] * n / (n - 1) - covariance[1:]) / pooled)
    time, cap, lag = -1, np.inf, 0
    while lag < n - 5 and rho[lag] + rho[lag + 1] > 0:
        cap = min(cap, rho[lag] + rho[lag + 1])
        time, lag = time + 2 * cap, lag + 2
    time += rho[lag] if rho[lag] + rho[lag + 1] >= 0 else max(rho[lag], 0)
    return halves.size / max(time, 1 / np.log10(halves.size))


@pytest.mark.parametrize("length", [31, 120, 1501])
def test_series_that_need_different_numbers_of_lags(length):
    phis = [-0.6, 0, 0.5, 0.9, 0.99, 1]
    draws = np.stack([autoregression(phi, (3, length), i) for i, phi in enumerate(phis)], axis=-1)
    expected = [plain_effective_size(draws[..., i]) for i in range(len(phis))]
    assert effective_size(draws.reshape(3, length, 2, 3)).ravel() == pytest.approx(expected)


def test_a_long_sticky_chain():
    assert effective_size(autoregression(0.99, (2, 200_000))) == pytest.approx(2010, rel=0.15)


def test_constants_and_disagreement():
    assert effective_size(np.full((2, 100), 0.1)) == 200
    assert r_hat(np.full((2, 100), 0.1)) == 1
    assert r_hat(np.repeat([[0], [1]], 50, axis=1)) == np.inf
    draws = autoregression(0, (2, 5000))
    assert r_hat(draws) == pytest.approx(1, abs=0.002)
    assert r_hat(draws + np.array([[0], [3]])) == pytest.approx(2, abs=0.05)
