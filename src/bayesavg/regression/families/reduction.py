"""Reduces the rows of a design to what linear models need."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from bayesavg.core.arrays import Floats, Ints, r_factor
from bayesavg.core.errors import InputError, quoted
from bayesavg.core.tasks import Report, Runner
from bayesavg.priors.coefficients import Dimensions
from bayesavg.regression.families.aliasing import (
    ALIASED_BELOW,
    constants_and_copies,
    snap_dependencies,
)
from bayesavg.regression.families.gaussian import DENSE_COLUMNS, Gaussian
from bayesavg.regression.formula import Design, Rows

_ROUNDING = 8 * float(np.finfo(float).eps)
_CELLS_IN_CACHE = 2**16
_CELLS_PER_TASK = 2**21


def is_too_wide(data: Dimensions) -> bool:
    return data.candidate_columns >= min(data.df, DENSE_COLUMNS + 1)


def reduce_data(
    design: Design, order: Ints, term_widths: Ints, data: Dimensions, runner: Runner
) -> Gaussian:
    """`order` lists the flat columns, then the candidates. Wide designs are overwritten."""
    rows, k0 = design.rows, data.flat_columns
    is_wide = is_too_wide(data)
    if (streamed := design.streamed) is not None:
        origin = streamed.origin[[*order, -1]]
        triangle = r_factor(streamed.triangle[:, [0, *(order + 1), -1]])
    else:
        assert rows.y is not None
        y = rows.y if rows.offset is None else rows.y - rows.offset
        sparse = slice(None, None, math.ceil(len(y) / 1024))
        origin = np.append(rows.x[sparse].mean(axis=0)[order], y[sparse].mean())
        if is_wide:
            flat_rows, x, y = _project_in_place(rows, y, order, origin, k0)
        else:
            triangle = _factorise(rows, y, order, origin, runner)
    if not is_wide:
        flat_rows, x, y = triangle[:k0], triangle[k0:, k0:-1].T.copy(), triangle[k0:, -1]

    left = np.concatenate([np.zeros(k0 - 1), lengths_of(x), lengths_of(y[None])])
    lengths = np.hypot(np.hypot.reduce(flat_rows[1:, 1:], axis=0, initial=0), left)
    noise = _ROUNDING * np.abs(flat_rows[0, 0] * origin + flat_rows[0, 1:])
    constant = lengths <= noise
    flat_rows[1:, 1:][:, constant], lengths[constant], x[constant[k0 - 1 : -1]] = 0.0, 1.0, 0.0
    names = [design.encoder.columns[j] for j in order[: k0 - 1]]
    _check_flat(flat_rows[1:, 1:k0] / lengths[: k0 - 1], names)
    if constant[-1] or left[-1] <= max(noise[-1], 1e-12 * lengths[-1]):
        cause = "is constant" if constant[-1] else "is explained exactly by the forced-in terms"
        response = design.encoder.response
        raise InputError(f"The response {response!r} {cause}, so there is nothing to model.")
    lengths = np.append(lengths[k0 - 1 : -1], left[-1])
    x /= lengths[:-1, None]
    y = y / lengths[-1]
    aliased = constants_and_copies(x) if is_wide else snap_dependencies(x)
    rounding = min(max(1e-24, (noise[-1] / left[-1]) ** 2 / 64), 1.0)
    least = rounding if is_wide else max(0.999 * y[-1] ** 2, rounding)
    return Gaussian(
        data,
        order,
        term_widths,
        origin,
        flat_rows,
        lengths,
        x,
        y,
        rounding,
        least,
        is_wide,
        aliased,
    )


def _factorise(rows: Rows, y: Floats, order: Ints, origin: Floats, runner: Runner) -> Floats:
    """The R factor of the weighted columns (1, x, y) about `origin`, in one pass."""
    width = len(order) + 2
    step = rows_in_cache(width)
    per_task = step * max(1, _CELLS_PER_TASK // (step * width))

    def work(first: int, report: Report) -> Floats:
        triangle = np.zeros((0, width))
        for start in range(first, min(first + per_task, len(y)), step):
            at = slice(start, start + step)
            new = np.empty((len(y[at]), width - 1), order="F")
            np.subtract(rows.x[at, order], origin[:-1], out=new[:, :-1])
            new[:, -1] = y[at] - origin[-1]
            triangle = add_rows(triangle, new, None if rows.weights is None else rows.weights[at])
            report(len(new))
        return triangle

    parts = runner.map(work, range(0, len(y), per_task), "Reading the rows", len(y))
    return functools.reduce(lambda a, b: r_factor(np.vstack([a, b])), parts)


def rows_in_cache(width: int) -> int:
    return max(_CELLS_IN_CACHE // width, 8 * width)


def add_rows(triangle: Floats, columns: Floats, weights: Floats | None) -> Floats:
    """The R factor once these rows have joined, each with a 1 before it."""
    stacked = np.empty((len(triangle) + len(columns), triangle.shape[1]), order="F")
    stacked[: len(triangle)], new = triangle, stacked[len(triangle) :]
    new[:, 0] = 1.0 if weights is None else np.sqrt(weights)
    np.multiply(columns, new[:, :1], out=new[:, 1:])
    return r_factor(stacked)


def _project_in_place(
    rows: Rows, y: Floats, order: Ints, origin: Floats, k0: int
) -> tuple[Floats, Floats, Floats]:
    """The flat rows of the R factor, and what the flat columns leave of the candidates and y."""
    x = rows.x
    if (order != np.arange(len(order))).any():
        for band in np.array_split(x, math.ceil(x.size / _CELLS_PER_TASK)):
            band[:] = band[:, order]
    root = np.ones(len(y)) if rows.weights is None else np.sqrt(rows.weights)
    flat = np.column_stack([np.ones(len(y)), x[:, : k0 - 1] - origin[: k0 - 1]])
    basis, triangle = np.linalg.qr(root[:, None] * flat)
    parts, candidates, y = [triangle], x.T[k0 - 1 :], np.array(y, ndmin=2)
    chunks = [*np.array_split(candidates, math.ceil(x.size / _CELLS_IN_CACHE)), y]
    origins = np.split(origin[k0 - 1 :], np.cumsum([len(chunk) for chunk in chunks[:-1]]))
    for chunk, centre in zip(chunks, origins, strict=True):
        chunk -= centre[:, None]
        chunk *= root
        parts.append(basis.T @ chunk.T)
        chunk -= parts[-1].T @ basis.T
    return np.hstack(parts), candidates, y[0]


def lengths_of(vectors: Floats) -> Floats:
    """Of each row, even where squares would overflow or underflow."""
    with np.errstate(all="ignore"):
        lengths: Floats = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    extreme = ~((lengths > 1e-140) & (lengths < 1e140))
    lengths[extreme] = np.hypot.reduce(vectors[extreme], axis=1)
    return lengths


def _check_flat(triangle: Floats, names: Sequence[str]) -> None:
    aliased = np.flatnonzero(np.diag(triangle) ** 2 < ALIASED_BELOW)
    if len(aliased):
        raise InputError(
            f"The forced-in column {quoted([names[aliased[0]]])} is constant, or a combination of "
            "the other forced-in columns. Take it out of `always`."
        )
