"""Random numbers for kernels. Each is a hash of its position, so a draw can be taken back."""

from typing import Any

import numpy as np

from bayesavg.core.jit import inlined

_STEP, _FIRST, _SECOND = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


@inlined
def uniform(cursor: Any) -> float:
    """Strictly between 0 and 1. Advances the record's `random` field, by SplitMix64."""
    cursor.random += _STEP
    z = cursor.random
    z = (z ^ z >> np.uint64(30)) * _FIRST
    z = (z ^ z >> np.uint64(27)) * _SECOND
    return float(((z ^ z >> np.uint64(31)) >> np.uint64(12)) + 0.5) * 2.0**-52
