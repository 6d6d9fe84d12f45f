"""Random variates and small triangular matrices, for kernels."""

import math
from typing import Any

from bayesavg.core.arrays import Floats
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.streams import uniform


@kernel
def normal(scalars: Any) -> float:
    """By Kinderman and Monahan's ratio of uniforms, whose squeezes mostly spare the logarithm."""
    while True:
        u = uniform(scalars)
        x = 1.7155277699214135 * (uniform(scalars) - 0.5) / u  # sqrt(8/e)
        if x * x <= 5 - 5.136101666750966 * u:  # 4 exp(1/4)
            return x
        if x * x < 1.036961042583566 / u + 1.4 and x * x <= -4 * math.log(u):  # 4 exp(-1.35)
            return x


@kernel
def gamma(scalars: Any, shape: float) -> float:
    """With rate 1, by Marsaglia and Tsang (2000)."""
    boost = 1.0
    if shape < 1:
        boost, shape = max(uniform(scalars) ** (1 / shape), 1e-200), shape + 1
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        x, u = normal(scalars), uniform(scalars)
        v = (1 + c * x) ** 3
        if v > 0 and (u < 1 - 0.0331 * x**4 or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))):
            return boost * d * v


@inlined
def beta_2_2(scalars: Any) -> float:
    """The median of three uniforms."""
    a, b, c = uniform(scalars), uniform(scalars), uniform(scalars)
    return max(min(a, b), min(max(a, b), c))


@inlined
def bartlett(scalars: Any, out: Floats, shape: float, step: float) -> None:
    """A lower triangle R whose squared diagonal is gamma, with shapes that change by `step`.

    R R' is matrix gamma when the shapes fall by halves, and R'R when they rise by halves.
    """
    for i in range(len(out)):
        for j in range(i):
            out[i, j] = normal(scalars) * math.sqrt(0.5)
        out[i, i] = math.sqrt(gamma(scalars, shape + step * i))


# The functions below read and write lower triangles only.


@kernel
def square_root(out: Floats, a: Floats, b: Floats, scale: float) -> None:
    """The Cholesky factor of out + scale a a' + (1 - scale) b b', in place."""
    for i in range(len(out)):
        for j in range(i + 1):
            rest = out[i, j]
            for m in range(j + 1):
                rest += scale * a[i, m] * a[j, m] + (1 - scale) * b[i, m] * b[j, m]
            for m in range(j):
                rest -= out[i, m] * out[j, m]
            out[i, j] = math.sqrt(rest) if i == j else rest / out[j, j]


@kernel
def divide(out: Floats, a: Floats, b: Floats) -> None:
    """a times the inverse of b."""
    for i in range(len(out)):
        for j in range(i, -1, -1):
            rest = a[i, j]
            for m in range(j + 1, i + 1):
                rest -= out[i, m] * b[m, j]
            out[i, j] = rest / b[j, j]


@inlined
def multiply(out: Floats, a: Floats, b: Floats, scale: float) -> None:
    for i in range(len(out)):
        for j in range(i + 1):
            total = 0.0
            for m in range(j, i + 1):
                total += a[i, m] * b[m, j]
            out[i, j] = scale * total


@inlined
def log_determinant(triangle: Floats) -> float:
    total = 0.0
    for i in range(len(triangle)):
        total += math.log(triangle[i, i])
    return total
