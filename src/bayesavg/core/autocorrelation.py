"""Effective sample size and R-hat of Markov chains, each cut in two so that drift shows.

The estimators are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), Bayesian
Analysis 16, 667-718, without rank normalisation: they describe the error of a mean.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.blas import single_threaded_blas

_DIRECT_LAGS = (8, 24, 72)
"""Most series forget within a few lags. Only those that outlast these need a Fourier transform."""
_CELLS_PER_CHUNK = 2**18
_ROUNDING = 1e-14


def effective_size(draws: NDArray[Any]) -> Floats:
    """How many independent draws would give as precise a mean, for each (chain, draw, ...) series.

    A constant series has no error, and gets the number of draws. So does one whose chains are
    shorter than 6, which is too short to judge.
    """
    chains, length, *shape = draws.shape
    series = np.moveaxis(draws.reshape(chains, length, math.prod(shape)), -1, 0)
    sizes = np.full(len(series), float(chains * length))
    if length >= 6:
        step = max(1, _CELLS_PER_CHUNK // (chains * length))
        with single_threaded_blas():
            for first in range(0, len(series), step):
                sizes[first : first + step] = _effective_sizes(series[first : first + step])
    return sizes.reshape(shape)


def r_hat(draws: NDArray[Any]) -> Floats:
    """The sd of all draws over that within half a chain, for each (chain, draw, ...) series.

    It is 1 for a constant series, and infinite if the halves are constant but differ.
    """
    half = draws.shape[1] // 2
    if half < 2:
        return np.ones(draws.shape[2:])
    halves = np.concatenate([draws[:, :half], draws[:, -half:]], dtype=float)
    halves -= halves[0, 0].copy()
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    pooled = within * (half - 1) / half + halves.mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(pooled == 0, 1.0, np.sqrt(pooled / within))


def _effective_sizes(series: NDArray[Any]) -> Floats:
    """For an array (series, chain, draw)."""
    count, chains, length = series.shape
    half = length // 2
    padded = np.empty((count, 2 * chains, half + _DIRECT_LAGS[-1]))
    padded[..., half:] = 0.0
    means = np.empty((count, 2 * chains))
    for side, part in enumerate((series[..., :half], series[..., -half:])):
        part.mean(axis=-1, dtype=float, out=means[:, side::2])
        np.subtract(part, means[:, side::2, None], out=padded[:, side::2, :half])

    sizes, between = np.full(count, float(chains * length)), means.var(axis=1, ddof=1)
    covariances, used = _lagged(padded, half, 0, _DIRECT_LAGS[0]), 2 * chains * half
    rows = np.flatnonzero(covariances[:, 0] + between > (_ROUNDING * means[:, 0]) ** 2)
    covariances, later_lags = covariances[rows], iter(_DIRECT_LAGS[1:])
    while True:
        times, unsettled = _correlation_times(covariances, between[rows], half)
        sizes[rows] = used / np.maximum(times, 1 / math.log10(used))
        if not len(rows := rows[unsettled]):
            return sizes
        if stop := next(later_lags, 0):
            more = _lagged(padded[rows], half, covariances.shape[1], stop)
            covariances = np.hstack([covariances[unsettled], more])
        else:
            covariances = _all_lags(padded[rows, :, :half])


def _lagged(padded: Floats, length: int, first: int, stop: int) -> Floats:
    """Autocovariances at some lags, averaged over the half chains."""
    shifted = sliding_window_view(padded, length, axis=-1)[:, :, first:stop]
    return np.asarray(np.vecdot(padded[:, :, None, :length], shifted).mean(axis=1) / length)


def _all_lags(centred: Floats) -> Floats:
    length = centred.shape[-1]
    power = 1 << (2 * length - 1).bit_length()
    size = min(each for each in (power * 5 // 8, power * 3 // 4, power) if each >= 2 * length)
    spectra = np.fft.rfft(centred, size)
    mean_power = (spectra.real**2 + spectra.imag**2).mean(axis=1)
    return np.asarray(np.fft.irfft(mean_power, size)[:, :length] / length)


def _correlation_times(covariances: Floats, between: Floats, length: int) -> tuple[Floats, Bools]:
    """Geyer's (1992) initial monotone sequence estimate, and which series need more lags.

    Sums of successive pairs of autocorrelations are added while they stay positive, each capped
    by the one before. The next even lag is added too, which steadies antithetic chains.
    """
    last_pair = max(0, (length - 4) // 2)
    seen = min(covariances.shape[1] // 2, last_pair + 1)
    variance = covariances[:, :1]
    within = variance * length / (length - 1)
    correlations = 1 - (within - covariances[:, : 2 * seen]) / (variance + between[:, None])
    correlations[:, 0] = 1.0
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    ends = (pairs <= 0) | (np.arange(seen) == last_pair)
    end, rows = ends.argmax(axis=1), np.arange(len(pairs))
    sums = np.cumsum(np.minimum.accumulate(pairs, axis=1), axis=1)
    even = correlations[rows, 2 * end]
    closing = np.where(pairs[rows, end] >= 0, even, np.maximum(even, 0))
    return 2 * np.where(end > 0, sums[rows, end - 1], 1.0) - 1 + closing, ~ends.any(axis=1)
