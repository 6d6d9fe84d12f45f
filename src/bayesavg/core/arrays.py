"""Short names for the array types, and for the one factorisation that everything uses."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def r_factor(matrices: Floats) -> Floats:
    """The triangle of a QR factorisation, for one matrix or a stack."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))
