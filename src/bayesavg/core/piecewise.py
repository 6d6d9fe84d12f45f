"""Tables of smooth functions on t >= 1, as polynomials on equal parts of each octave."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from bayesavg.core.arrays import Floats

_SAMPLES = 16
_MOST_PARTS = 1024


def tabulate(function: Callable[[Floats], Floats], largest: float, tolerance: float) -> Floats:
    """Chebyshev series for `function`, which maps m points to an (m, outputs) array.

    The result has shape (octave, part, degree, output). Few long series need few evaluations.
    """
    octaves = 2.0 ** np.arange(math.floor(math.log2(largest)) + 1)
    nodes = chebyshev.chebpts1(_SAMPLES)
    parts = 1
    while True:
        points = octaves[:, None, None] * (
            1 + (np.arange(parts)[:, None] + (nodes + 1) / 2) / parts
        )
        series = _interpolation(_SAMPLES) @ function(points.ravel()).reshape(*points.shape, -1)
        if parts == _MOST_PARTS or _negligible(series[..., -1, :], series, tolerance):
            return np.asarray(series)
        parts *= 2


def parts_needed(series: Floats, terms: int, tolerance: float) -> int:
    """Into how many parts an octave must be cut for polynomials with `terms` coefficients."""
    cuts = 1
    while series.shape[1] * cuts < _MOST_PARTS:
        first_omitted = _subdivision(cuts)[:, terms] @ series
        if _negligible(first_omitted, series[..., None, :, :], tolerance):
            break
        cuts *= 2
    return int(series.shape[1]) * cuts


def shorten(series: Floats, terms: int, parts: int) -> Floats:
    """Short polynomials on `parts` parts an octave, in x from -1 to 1, highest power first.

    The result has shape (piece, power, output).
    """
    to_powers = _powers(terms) @ _subdivision(parts // series.shape[1])[:, :terms]
    pieces = to_powers @ series[:, :, None]
    return np.asarray(pieces.reshape(-1, terms, series.shape[-1]))


def evaluate(pieces: Floats, parts: int, t: Floats) -> Floats:
    """Read the result of `shorten` at the points `t`."""
    half_mantissa, octave = np.frexp(t)
    offset, part = np.modf((2 * half_mantissa - 1) * parts)
    piece = (octave - 1) * parts + part.astype(np.int64)
    values = np.zeros((len(t), pieces.shape[-1]))
    for coefficients in np.moveaxis(pieces, 1, 0):
        values = values * (2 * offset - 1)[:, None] + coefficients[piece]
    return values


def _negligible(error: Floats, series: Floats, tolerance: float) -> bool:
    rounding = 1e-14 * np.abs(series[..., 0, :])
    return bool(np.all(np.abs(error) <= tolerance + rounding))


@functools.cache
def _interpolation(count: int) -> Floats:
    """Maps values at the Chebyshev points to a series."""
    return np.asarray(np.linalg.inv(chebyshev.chebvander(chebyshev.chebpts1(count), count - 1)))


@functools.cache
def _subdivision(cuts: int) -> Floats:
    """Maps a series to its series on each of `cuts` equal parts."""
    points = (2 * np.arange(cuts)[:, None] + 1 + chebyshev.chebpts1(_SAMPLES)) / cuts - 1
    return np.asarray(_interpolation(_SAMPLES) @ chebyshev.chebvander(points, _SAMPLES - 1))


@functools.cache
def _powers(terms: int) -> Floats:
    """Maps a series to ordinary coefficients, highest power first."""
    nodes = chebyshev.chebpts1(terms)
    return np.asarray(np.linalg.solve(np.vander(nodes), chebyshev.chebvander(nodes, terms - 1)))
