"""Quasi-random points, in independent replicates whose spread gives an honest error."""

import numpy as np
from numpy.random import Generator

from bayesavg.core.arrays import Floats

_BITS = 32


def uniforms(rng: Generator, replicates: int, points: int, dimension: int) -> Floats:
    """Shape (replicate, point, dimension), strictly inside the unit cube.

    Each replicate is one scrambled Sobol' sequence under its own random digital shift, so each
    point is uniform. Balance is best when `points` is a power of two.
    """
    from scipy.stats import qmc  # Slow to import.

    sobol = qmc.Sobol(dimension, bits=_BITS, seed=rng).random_base2((points - 1).bit_length())
    digits = (sobol[:points] * 2.0**_BITS).astype(np.uint32)
    shifts = rng.integers(2**_BITS, size=(replicates, 1, dimension), dtype=np.uint32)
    return np.asarray(((digits ^ shifts) + 0.5) * 2.0**-_BITS)
