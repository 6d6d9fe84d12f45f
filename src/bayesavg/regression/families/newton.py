"""Fits generalised linear and Cox models by Newton's method, and reduces each to its evidence."""

import math
from typing import Any

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.regression.families import cholesky, objective
from bayesavg.regression.families.objective import (
    ESTIMATE,
    GRADIENT,
    GUESS,
    PREVIOUS,
    SQUARES,
    STEP,
    Bench,
    Model,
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

_MOST_EVALUATIONS = 200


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
    size: int,
) -> None:
    """Each fit sets out from the guide's guess, plus what it last missed by in each column.

    If the likelihood has no maximum, the evidence comes from its supremum, and the estimates from
    a second fit under the normal prior.
    """
    vectors, flat = bench.vectors, len(model.x) - model.candidates
    for each in range(len(columns)):
        own, result = columns[each], results[each]
        for a in range(size):
            bench.columns[a], vectors[GUESS, a] = own[a], 0.0
        if len(guide):
            _guess(guide, bench, size)
        for a in range(size):
            vectors[ESTIMATE, a] = vectors[GUESS, a] + misses[own[a]]
        result.status, penalised = CONVERGED, model.approximation == LAPLACE
        while True:
            status, value = _maximise(kind, model, bench, size, penalised)
            wald = _wald(bench, flat, size, effects[each])
            if result.status == CONVERGED:
                result.base, result.wald = value - model.null_likelihood, wald
            result.status = max(result.status, status)
            if penalised or not CONVERGED < status < ALIASED:
                break
            penalised = True
            _restart(model, bench, size)
        if result.status != ALIASED:
            _conclude(model, bench, size, wald, result)
            cholesky.invert(bench.information, size, inverses[each])
        for a in range(size):
            if result.status == ALIASED:
                effects[each, a] = 0.0
            else:
                misses[own[a]] = vectors[ESTIMATE, a] - vectors[GUESS, a]


@inlined
def _guess(guide: Floats, bench: Bench, size: int) -> None:
    """Maximise a quadratic over the model's columns. `guide` is its curvature, then its slope."""
    for a in range(size):
        bench.vectors[GRADIENT, a] = guide[-1, bench.columns[a]]
        for b in range(a + 1):
            bench.information[a, b] = guide[bench.columns[a], bench.columns[b]]
    cholesky.factorise(bench.information, size)
    cholesky.solve(bench.information, size, bench.vectors[GRADIENT], bench.vectors[GUESS])


@inlined
def _conclude(model: Model, bench: Bench, size: int, wald: float, result: Any) -> None:
    """Finish the evidence, given the last fit's Wald statistic.

    After separation, part of it is lost at the supremum, and the same part of the likelihood ratio
    replaces it.
    """
    flat, factor = len(model.x) - model.candidates, bench.information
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
def _wald(bench: Bench, flat: int, size: int, effects: Floats) -> float:
    """Find each column's effect. Returns the candidates' sum of squares."""
    total = 0.0
    for a in range(size):
        effects[a] = 0.0
        for b in range(a, size):
            effects[a] += bench.information[b, a] * bench.vectors[ESTIMATE, b]
        total += effects[a] ** 2 if a >= flat else 0.0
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
    vectors, best, last, from_null = bench.vectors, -math.inf, math.inf, False
    for _ in range(_MOST_EVALUATIONS):
        value = objective.evaluate(kind, model, bench, size)
        value += objective.penalise(model, bench, size) if penalised else 0.0
        is_first = best == -math.inf
        if not is_first and not value >= best - 1e3 * model.tolerance:
            for a in range(size):
                vectors[STEP, a] /= 2
                vectors[ESTIMATE, a] = vectors[PREVIOUS, a] + vectors[STEP, a]
            continue
        is_singular = _factorise(bench, size)
        if is_first and from_null and is_singular and not penalised:
            return ALIASED, value
        # Far from the null model, a poor value or a singular matrix may only mean a poor start.
        if is_first and not from_null and (is_singular or not value > model.null_likelihood - 50):
            from_null = True
            _restart(model, bench, size)
            continue
        best, length = value, 0.0
        decrement = cholesky.solve(bench.information, size, vectors[GRADIENT], vectors[STEP])
        for a in range(size):
            vectors[PREVIOUS, a] = vectors[ESTIMATE, a]
            vectors[ESTIMATE, a] += vectors[STEP, a]
            length = max(length, abs(vectors[STEP, a]))
        if decrement < model.tolerance:
            if is_singular and not penalised:  # The information is lost in rounding.
                return SEPARATED, value + decrement / 2
            moves = length > 1e-3 and objective.largest_change(model, bench, size) > 0.05
            status = _verdict(decrement / model.tolerance, last / model.tolerance)
            if not moves or status != FAILED:
                return status if moves else CONVERGED, value + decrement / 2
        last = decrement
    return FAILED, best


@inlined
def _verdict(gain: float, last_gain: float) -> int:
    """On a fit whose gains, in tolerances, vanish while its steps do not. FAILED if unsure.

    On the way to an infinite estimate, each gain is a steady share of the last. A wild row looks
    the same for a while, and then the gains grow again, or collapse.
    """
    if gain < 1e-10 or gain < 1e-3 * last_gain < 1e-3:
        return CONVERGED
    return SEPARATED if gain < 1e-4 and last_gain < 1 else FAILED


@inlined
def _factorise(bench: Bench, size: int) -> bool:
    """Returns whether some column has no information of its own, beyond rounding."""
    cholesky.factorise(bench.information, size)
    is_singular = False
    for a in range(size):
        is_singular |= bench.information[a, a] ** 2 < 1e-12 * bench.vectors[SQUARES, a] + 1e-90
    return is_singular


@inlined
def _log_determinant(model: Model, bench: Bench, flat: int, size: int) -> float:
    """Of the candidates' correlations. The second half of `information` is free for this."""
    matrix, total = bench.information[len(bench.columns) :], 0.0
    for a in range(size - flat):
        for b in range(a + 1):
            one, other, matrix[a, b] = bench.columns[flat + a], bench.columns[flat + b], 0.0
            for row in range(model.geometry.shape[1]):
                matrix[a, b] += model.geometry[one, row] * model.geometry[other, row]
    cholesky.factorise(matrix, size - flat)
    for a in range(size - flat):
        total += 2 * math.log(matrix[a, a]) - model.own_log_pivots[bench.columns[flat + a]]
    return total
