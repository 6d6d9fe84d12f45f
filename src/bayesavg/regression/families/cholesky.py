"""Small symmetric systems, inside kernels. A matrix may be larger than the `size` in use."""

import math

from bayesavg.core.arrays import Floats
from bayesavg.core.jit import inlined


@inlined
def factorise(matrix: Floats, size: int) -> None:
    """In the lower triangle. A pivot that vanishes is kept just positive."""
    for a in range(size):
        for b in range(a + 1):
            entry = matrix[a, b]
            for i in range(b):
                entry -= matrix[a, i] * matrix[b, i]
            if b < a:
                matrix[a, b] = entry / matrix[b, b]
            else:
                matrix[a, a] = math.sqrt(max(entry, 1e-15 * abs(matrix[a, a]) + 1e-100))


@inlined
def solve(factor: Floats, size: int, right: Floats, solution: Floats) -> float:
    """Returns right . solution."""
    product = 0.0
    for a in range(size):
        entry = right[a]
        for b in range(a):
            entry -= factor[a, b] * solution[b]
        solution[a] = entry / factor[a, a]
        product += solution[a] * solution[a]
    for a in range(size - 1, -1, -1):
        for b in range(a + 1, size):
            solution[a] -= factor[b, a] * solution[b]
        solution[a] /= factor[a, a]
    return product


@inlined
def invert(factor: Floats, size: int, inverse: Floats) -> None:
    """The upper triangle that is the inverse of the factor's transpose."""
    for a in range(size):
        inverse[a, a] = 1 / factor[a, a]
        for b in range(a):
            entry = 0.0
            for i in range(b, a):
                entry -= inverse[b, i] * factor[a, i]
            inverse[b, a] = entry * inverse[a, a]
