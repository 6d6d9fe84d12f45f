"""Fits one generalised linear or Cox model by Newton's method, and reduces it to its evidence."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core import lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined, kernel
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

CONVERGED, SEPARATED, FAILED, ALIASED = range(4)
CRITERION, WALD, LAPLACE = range(3)
"""Approximations to the evidence: by likelihood, Li and Clyde's, and under a normal prior."""

RESULT = np.dtype(
    [
        ("status", np.int64),
        *[(name, np.float64) for name in ("base", "wald", "dispersion", "log_determinant")],
    ]
)
"""`base` is the log Bayes factor before the terms that depend on the prior's size or on g."""

ESTIMATE, PREVIOUS, STEP, GRADIENT, EFFECT, GUESS = range(6)
"""Rows of `Bench.vectors`."""

_MOST_EVALUATIONS = 200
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


@kernel
def fit_many(
    kind: Any,
    model: Model,
    bench: Bench,
    columns: Ints,
    results: Any,
    inverses: Floats,
    effects: Floats,
    guide: Floats,
    misses: Floats,
) -> None:
    """Each fit sets out from the guide's guess, plus what it last missed by in each column."""
    size, vectors = columns.shape[1], bench.vectors
    for each in range(len(columns)):
        own = columns[each]
        for a in range(size):
            bench.columns[a], vectors[STEP, a] = own[a], 0.0
        if len(guide):
            _guess(guide, bench, size)
        for a in range(size):
            vectors[GUESS, a] = vectors[STEP, a]
            vectors[ESTIMATE, a] = vectors[GUESS, a] + misses[own[a]]
        fit_one(kind, model, bench, size, results[each])
        for a in range(size if results[each].status != ALIASED else 0):
            misses[own[a]] = vectors[ESTIMATE, a] - vectors[GUESS, a]
            effects[each, a] = vectors[EFFECT, a]
        if results[each].status != ALIASED:
            _invert(bench.information, inverses[each])


@inlined
def _guess(guide: Floats, bench: Bench, size: int) -> None:
    """Maximise a quadratic over the model's columns. `guide` is its curvature, then its slope."""
    for a in range(size):
        bench.vectors[GRADIENT, a] = guide[-1, bench.columns[a]]
        for b in range(a + 1):
            bench.information[a, b] = guide[bench.columns[a], bench.columns[b]]
    _factorise(bench.information, size)
    _solve(bench, size)


@inlined
def _invert(factor: Floats, inverse: Floats) -> None:
    """The inverse of the transpose of a lower triangle."""
    for a in range(len(inverse)):
        inverse[a, a] = 1 / factor[a, a]
        for b in range(a):
            entry = 0.0
            for i in range(b, a):
                entry -= inverse[b, i] * factor[a, i]
            inverse[b, a] = entry * inverse[a, a]


@inlined
def fit_one(kind: Any, model: Model, bench: Bench, size: int, result: Any) -> None:
    """Fit the model in `bench`, from the ESTIMATE there.

    If the likelihood has no maximum, the evidence comes from its supremum, and the estimates from
    a second fit under the normal prior. Part of that fit's Wald statistic is lost at the supremum,
    and the same part of the likelihood ratio replaces it.
    """
    flat, factor = len(model.x) - model.candidates, bench.information
    result.status, penalised = CONVERGED, model.approximation == LAPLACE
    while True:
        status, value = _maximise(kind, model, bench, size, penalised)
        wald = _wald(bench, flat, size)
        if result.status == CONVERGED:
            result.base, result.wald = value - model.null_likelihood, wald
        result.status = max(result.status, status)
        if penalised or not CONVERGED < status < ALIASED:
            break
        penalised = True
        _restart(model, bench, size)
    result.dispersion, kept = bench.dispersion[0], 1.0
    if result.status != CONVERGED and model.approximation != LAPLACE:
        kept = result.wald / wald if result.wald < wald else 1.0
        result.wald = kept * wald + (1 - kept) * max(2 * result.base, 0.0)
    if model.approximation != CRITERION:
        result.base -= kept * model.null_base
        for a in range(size if model.approximation == LAPLACE else flat):
            result.base -= kept * math.log(factor[a, a])
            result.base += model.log_precisions[bench.columns[a]] / 2 if a >= flat else 0.0
    result.log_determinant = (
        _log_determinant(model, bench, flat, size) if len(model.geometry) else 0.0
    )


@inlined
def _wald(bench: Bench, flat: int, size: int) -> float:
    """Find each column's EFFECT. Returns the candidates' sum of squares."""
    vectors, total = bench.vectors, 0.0
    for a in range(size):
        vectors[EFFECT, a] = 0.0
        for b in range(a, size):
            vectors[EFFECT, a] += bench.information[b, a] * vectors[ESTIMATE, b]
        total += vectors[EFFECT, a] ** 2 if a >= flat else 0.0
    return total


@inlined
def _restart(model: Model, bench: Bench, size: int) -> None:
    bench.dispersion[0] = model.null_dispersion
    for a in range(size):
        bench.vectors[ESTIMATE, a] = model.null_estimate[bench.columns[a]]


@inlined
def _maximise(
    kind: Any, model: Model, bench: Bench, size: int, penalised: bool
) -> tuple[int, float]:
    vectors, best, from_null = bench.vectors, -math.inf, False
    for _ in range(_MOST_EVALUATIONS):
        value, scale = _evaluate(kind, model, bench, size, penalised)
        is_first = best == -math.inf
        if not is_first and not value >= best - 1e3 * model.tolerance:
            for a in range(size):
                vectors[STEP, a] /= 2
                vectors[ESTIMATE, a] = vectors[PREVIOUS, a] + vectors[STEP, a]
            continue
        is_singular = _factorise(bench.information, size) < 1e-12 * scale
        if is_first and from_null and is_singular and not penalised:
            return ALIASED, value
        # Far from the null model, a poor value or a singular matrix may only mean a poor start.
        if is_first and not from_null and (is_singular or not value > model.null_likelihood - 50):
            from_null = True
            _restart(model, bench, size)
            continue
        best, decrement, length = value, _solve(bench, size), 0.0
        for a in range(size):
            vectors[PREVIOUS, a] = vectors[ESTIMATE, a]
            vectors[ESTIMATE, a] += vectors[STEP, a]
            length = max(length, abs(vectors[STEP, a]))
        if decrement < model.tolerance:
            # On the way to an infinite estimate the gains vanish, but the steps do not, until
            # the information itself is lost in rounding.
            diverges = length > 1e-3 and _largest_change(model, bench, size) > 0.05
            diverges |= is_singular and not penalised
            return SEPARATED if diverges else CONVERGED, value + decrement / 2
    return FAILED, best


@inlined
def _evaluate(
    kind: Any, model: Model, bench: Bench, size: int, penalised: bool
) -> tuple[float, float]:
    """The objective, and the information that a column of ones would have. Fills `bench`."""
    x, rows, chunks = lanes.pointer(model.x), lanes.pointer(bench.rows), model.x.shape[1] // WIDTH
    columns, vectors, information = bench.columns, bench.vectors, bench.information
    for chunk in range(chunks):
        eta = lanes.pointer(kind.data)[OFFSET * chunks + chunk]
        for a in range(size):
            eta += vectors[ESTIMATE, a] * x[columns[a] * chunks + chunk]
        rows[ETA * chunks + chunk] = eta
    value = log_likelihood(kind, bench.rows, bench.dispersion)
    scaled, scale = lanes.pointer(bench.scaled), 0.0
    for a in range(size):
        vectors[GRADIENT, a] = 0.0
        for b in range(a + 1):
            information[a, b] = 0.0
    block = chunks if chunks <= _CHUNKS_UNSPLIT else _CHUNKS_IN_CACHE
    for first in range(0, chunks, block):
        count, total = min(block, chunks - first), lanes.full(0.0)
        slopes, curvatures = rows + (SLOPE * chunks + first), rows + (CURVATURE * chunks + first)
        for chunk in range(count):
            total += curvatures[chunk]
        scale += lanes.total(total)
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
    correct_information(kind, model.x, columns[:size], bench.rows, bench.sums, information)
    flat = len(model.x) - model.candidates
    for a in range(flat, size if penalised else flat):
        for b in range(flat, size):
            gap = abs(columns[a] - columns[b])
            precision = (
                model.precision[gap, max(columns[a], columns[b])]
                if gap < len(model.precision)
                else 0.0
            )
            value -= precision * vectors[ESTIMATE, a] * vectors[ESTIMATE, b] / 2
            vectors[GRADIENT, a] -= precision * vectors[ESTIMATE, b]
            information[a, b] += precision
    return value, scale


@inlined
def _factorise(matrix: Floats, size: int) -> float:
    """Cholesky's method, in the lower triangle. Returns the least pivot."""
    least = math.inf
    for a in range(size):
        for b in range(a + 1):
            entry = matrix[a, b]
            for i in range(b):
                entry -= matrix[a, i] * matrix[b, i]
            if b < a:
                matrix[a, b] = entry / matrix[b, b]
            else:
                least = min(least, entry)
                matrix[a, a] = math.sqrt(max(entry, 1e-15 * abs(matrix[a, a]) + 1e-100))
    return least


@inlined
def _solve(bench: Bench, size: int) -> float:
    """Find Newton's STEP. Returns twice the gain that it promises."""
    factor, step, decrement = bench.information, bench.vectors[STEP], 0.0
    for a in range(size):
        entry = bench.vectors[GRADIENT, a]
        for b in range(a):
            entry -= factor[a, b] * step[b]
        step[a] = entry / factor[a, a]
        decrement += step[a] * step[a]
    for a in range(size - 1, -1, -1):
        for b in range(a + 1, size):
            step[a] -= factor[b, a] * step[b]
        step[a] /= factor[a, a]
    return decrement


@inlined
def _largest_change(model: Model, bench: Bench, size: int) -> float:
    x, chunks, largest = lanes.pointer(model.x), model.x.shape[1] // WIDTH, lanes.full(0.0)
    for chunk in range(chunks):
        change = lanes.full(0.0)
        for a in range(size):
            change += bench.vectors[STEP, a] * x[bench.columns[a] * chunks + chunk]
        largest = lanes.maximum(lanes.maximum(change, -change), largest)
    return float(lanes.largest(largest))


@inlined
def _log_determinant(model: Model, bench: Bench, flat: int, size: int) -> float:
    """Of the candidates' correlations. The second half of `information` is free for this."""
    matrix, total = bench.information[len(bench.columns) :], 0.0
    for a in range(size - flat):
        for b in range(a + 1):
            one, other, matrix[a, b] = bench.columns[flat + a], bench.columns[flat + b], 0.0
            for row in range(model.geometry.shape[1]):
                matrix[a, b] += model.geometry[one, row] * model.geometry[other, row]
    _factorise(matrix, size - flat)
    for a in range(size - flat):
        total += 2 * math.log(matrix[a, a]) - model.own_log_pivots[bench.columns[flat + a]]
    return total


def new_bench(kind: Any, model: Model, size: int) -> Bench:
    times = kind.by_time.shape[1] if isinstance(kind, cox.Cox) else 0
    return Bench(
        np.zeros(size, dtype=np.int64),
        np.zeros((GUESS + 1, size)),
        np.zeros((2 * size, size)),
        lanes.zeros(4, model.x.shape[1]),
        lanes.zeros(_CHUNKS_UNSPLIT),
        lanes.zeros(2 * size + 2, times),
        np.array([model.null_dispersion]),
    )


def private_copy(kind: Any) -> Any:
    """A likelihood with scratch memory of its own, for one thread."""
    return cox.with_own_scratch(kind) if isinstance(kind, cox.Cox) else kind
