"""What Newton's method maximises: a model's log likelihood, with its first two derivatives."""

from typing import Any, NamedTuple

import numpy as np

from bayesavg.core import lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined
from bayesavg.core.lanes import WIDTH
from bayesavg.regression.families import cox
from bayesavg.regression.families.likelihoods import (
    CURVATURE,
    ETA,
    OFFSET,
    SLOPE,
    correct_information,
    log_likelihood,
)

ESTIMATE, PREVIOUS, STEP, GRADIENT, SQUARES, GUESS = range(6)
"""Rows of `Bench.vectors`. SQUARES are the information's diagonal, before anything cancels."""

_CHUNKS_IN_CACHE, _CHUNKS_UNSPLIT = 16, 48
"""Rows are summed in blocks that stay in the cache. Few rows are not worth splitting."""


class Model(NamedTuple):
    """The data. Columns have variance 1; the candidates come first, then the flat ones."""

    x: Floats
    candidates: int
    approximation: int
    null_estimate: Floats
    null_dispersion: float
    null_base: float
    null_likelihood: float
    tolerance: float
    precision: Floats
    """Of a normal prior on the candidates. Entry (i, j) is at [j - i, j]."""
    log_precisions: Floats
    geometry: Floats
    """Rows with the candidates' correlations, if a dilution prior needs their determinant."""
    own_log_pivots: Floats


class Bench(NamedTuple):
    """Scratch memory. `columns` holds the model, flat columns first."""

    columns: Ints
    vectors: Floats
    information: Floats
    """After a fit, its lower Cholesky factor."""
    rows: Floats
    scaled: Floats
    sums: Floats
    dispersion: Floats


def new_bench(kind: Any, model: Model, size: int) -> Bench:
    times = kind.by_time.shape[1] if isinstance(kind, cox.Cox) else 0
    return Bench(
        np.zeros(size, dtype=np.int64),
        np.zeros((GUESS + 1, size)),
        np.zeros((2 * size, size)),
        lanes.zeros(4, model.x.shape[1]),
        lanes.zeros(_CHUNKS_UNSPLIT),
        lanes.zeros(2 * (size + cox.TOGETHER), times),
        np.array([model.null_dispersion]),
    )


def private_copy(kind: Any) -> Any:
    """A likelihood with scratch memory of its own, for one thread."""
    return cox.with_own_scratch(kind) if isinstance(kind, cox.Cox) else kind


@inlined
def evaluate(kind: Any, model: Model, bench: Bench, size: int) -> float:
    """The log likelihood at ESTIMATE. Its GRADIENT and information go in `bench`."""
    x, rows, chunks = lanes.pointer(model.x), lanes.pointer(bench.rows), model.x.shape[1] // WIDTH
    columns, vectors, information = bench.columns, bench.vectors, bench.information
    for chunk in range(chunks):
        eta = lanes.pointer(kind.data)[OFFSET * chunks + chunk]
        for a in range(size):
            eta += vectors[ESTIMATE, a] * x[columns[a] * chunks + chunk]
        rows[ETA * chunks + chunk] = eta
    value = log_likelihood(kind, bench.rows, bench.dispersion)
    scaled = lanes.pointer(bench.scaled)
    for a in range(size):
        vectors[GRADIENT, a] = 0.0
        for b in range(a + 1):
            information[a, b] = 0.0
    block = chunks if chunks <= _CHUNKS_UNSPLIT else _CHUNKS_IN_CACHE
    for first in range(0, chunks, block):
        count = min(block, chunks - first)
        slopes, curvatures = rows + (SLOPE * chunks + first), rows + (CURVATURE * chunks + first)
        for a in range(size):
            column, total = x + (columns[a] * chunks + first), lanes.full(0.0)
            for chunk in range(count):
                total += slopes[chunk] * column[chunk]
                scaled[chunk] = curvatures[chunk] * column[chunk]
            vectors[GRADIENT, a] += lanes.total(total)
            for b in range(a + 1):
                other, total = x + (columns[b] * chunks + first), lanes.full(0.0)
                for chunk in range(count):
                    total += scaled[chunk] * other[chunk]
                information[a, b] += lanes.total(total)
    for a in range(size):
        vectors[SQUARES, a] = information[a, a]
    correct_information(kind, model.x, columns[:size], bench.rows, bench.sums, information)
    return value


@inlined
def penalise(model: Model, bench: Bench, size: int) -> float:
    """Add the normal prior to the GRADIENT and the information. Returns its log kernel."""
    columns, vectors, flat, value = (
        bench.columns,
        bench.vectors,
        len(model.x) - model.candidates,
        0.0,
    )
    for a in range(flat, size):
        for b in range(flat, size):
            gap = abs(columns[a] - columns[b])
            if gap < len(model.precision):
                precision = model.precision[gap, max(columns[a], columns[b])]
                value -= precision * vectors[ESTIMATE, a] * vectors[ESTIMATE, b] / 2
                vectors[GRADIENT, a] -= precision * vectors[ESTIMATE, b]
                bench.information[a, b] += precision
    return value


@inlined
def largest_change(model: Model, bench: Bench, size: int) -> float:
    """What STEP does to the linear predictor."""
    x, chunks, largest = lanes.pointer(model.x), model.x.shape[1] // WIDTH, lanes.full(0.0)
    for chunk in range(chunks):
        change = lanes.full(0.0)
        for a in range(size):
            change += bench.vectors[STEP, a] * x[bench.columns[a] * chunks + chunk]
        largest = lanes.maximum(lanes.maximum(change, -change), largest)
    return float(lanes.largest(largest))
