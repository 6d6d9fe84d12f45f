"""The linear family's neighbourhood: all flips in O(p), and a move in O(kp).

It holds the regression of every column, and of y, on the k columns that are in. A move needs only
the cross-products of the column that enters, so the p by p matrix need never exist.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.jit import inlined
from bayesavg.core.lanes import WIDTH
from bayesavg.priors.evidence import Evidence, score_lanes, variance_factor
from bayesavg.regression.families import neighbours
from bayesavg.regression.families.neighbours import generic

STATE = np.dtype([("k", np.int64), ("moves", np.int64), ("log_determinant", np.float64)])
LEFT, CROSS, SCRATCH, ESTIMATE, SPREAD, ALL_SQUARES, ALL_CROSS, OWN_LOG_PIVOT = range(8)
"""Rows of `by_column`. LEFT and CROSS are sums of squares, and products with y, given the model."""
UNEXPLAINED, COLUMNS, PIVOTS, OWN, SHRINKAGE, FACTOR, SHRINKAGE_VARIANCE = range(7)
"""Rows of `by_block`, which describe the model with that block flipped."""

_SUSPECT = 1e-7
"""Cross-products leave few digits in a smaller sum of squares, so it is taken from the rows."""
_MOVES_PER_REFRESH = 512


class Neighbourhood(NamedTuple):
    scores: Floats
    evidence: Evidence
    determinant: float
    aliased_below: float
    x: Floats
    """Empty under a penalty, which keeps sums of squares large."""
    y: Floats
    starts: Ints
    first_own_product: Ints
    own_products: Floats
    """The cross-products within each block of several columns."""
    products: Floats
    """Rows of the cross-product matrix, with y after the last column."""
    slot: Ints
    """Each column's row in `products`, or -1."""
    state: Any
    active: Ints
    place: Ints
    regressions: Floats
    inverse: Floats
    by_column: Floats
    by_block: Floats
    residuals: Floats
    square: Floats


@generic.define(neighbours.is_ready, Neighbourhood)
def is_ready(near: Neighbourhood, block: int) -> bool:
    first, stop = near.starts[block], near.starts[block + 1]
    return bool(near.slot[first] >= 0 and near.state[0].k + stop - first <= len(near.active))


@generic.define(neighbours.flip, Neighbourhood)
def flip(near: Neighbourhood, block: int, enters: bool) -> None:
    state = near.state[0]
    state.moves += 1
    done = state.k
    for j in range(near.starts[block], near.starts[block + 1]):
        if enters:
            near.active[done + j - near.starts[block]] = j
        else:
            if near.inverse[near.place[j], near.place[j]] > 1e5:
                state.moves = 2**40  # Large entries are about to cancel.
            _drop(near, j)
    k = done + near.starts[block + 1] - near.starts[block] if enters else state.k
    if state.moves > _MOVES_PER_REFRESH + 16 * k:
        for j in range(near.by_column.shape[1]):
            near.by_column[LEFT, j] = near.by_column[ALL_SQUARES, j]
            near.by_column[CROSS, j] = near.by_column[ALL_CROSS, j]
        state.k, state.moves, state.log_determinant = 0, 0, 0.0
    for i in range(state.k, k):
        _add(near, near.active[i])


@inlined
def _add(near: Neighbourhood, j: int) -> None:
    state, p, chunks = near.state[0], len(near.place), near.by_column.shape[1] // WIDTH
    rows, table, k = lanes.pointer(near.regressions), lanes.pointer(near.by_column), state.k
    _refine(near, j)
    pivot, cross = max(near.by_column[LEFT, j], near.aliased_below), near.by_column[CROSS, j]
    for i in range(k):
        near.square[i] = near.regressions[i, j]
    for chunk in range(chunks):
        partial = lanes.pointer(near.products)[near.slot[j] * chunks + chunk]
        for i in range(k):
            partial -= near.products[near.slot[j], near.active[i]] * rows[i * chunks + chunk]
        table[SCRATCH * chunks + chunk] = partial
    near.by_column[SCRATCH, j], near.by_column[SCRATCH, p] = pivot, cross
    for chunk in range(chunks):
        partial = table[SCRATCH * chunks + chunk]
        rows[k * chunks + chunk] = slope = partial * (1 / pivot)
        table[LEFT * chunks + chunk] -= partial * slope
        table[CROSS * chunks + chunk] -= cross * slope
        for i in range(k):
            rows[i * chunks + chunk] -= near.square[i] * slope
    for i in range(k):
        ratio = near.square[i] / pivot
        for h in range(k):
            near.inverse[i, h] += ratio * near.square[h]
        near.inverse[i, k] = near.inverse[k, i] = -ratio
    near.inverse[k, k], near.place[j], state.k = 1 / pivot, k, k + 1
    state.log_determinant += math.log(pivot) - near.by_column[OWN_LOG_PIVOT, j]


@inlined
def _drop(near: Neighbourhood, j: int) -> None:
    state, chunks = near.state[0], near.by_column.shape[1] // WIDTH
    rows, table = lanes.pointer(near.regressions), lanes.pointer(near.by_column)
    gone, last = near.place[j], state.k - 1
    pivot, estimate = 1 / near.inverse[gone, gone], near.regressions[gone, len(near.place)]
    for i in range(state.k):
        near.square[i] = near.inverse[i, gone]
    for chunk in range(chunks):
        slope = rows[gone * chunks + chunk]
        partial = pivot * slope
        table[LEFT * chunks + chunk] += partial * slope
        table[CROSS * chunks + chunk] += partial * estimate
        for i in range(state.k):
            rows[i * chunks + chunk] -= near.square[i] * partial
        rows[gone * chunks + chunk] = rows[last * chunks + chunk]
    for i in range(state.k):
        ratio = near.square[i] * pivot
        for h in range(state.k):
            near.inverse[i, h] -= ratio * near.square[h]
        near.inverse[i, gone] = near.inverse[i, last]
    for h in range(last):
        near.inverse[gone, h] = near.inverse[last, h]
    near.active[gone] = near.active[last]
    near.place[near.active[gone]], state.k = gone, last
    state.log_determinant -= math.log(pivot) - near.by_column[OWN_LOG_PIVOT, j]


@inlined
def _refine(near: Neighbourhood, j: int) -> None:
    if near.by_column[LEFT, j] < _SUSPECT and near.by_column[ALL_SQUARES, j] > 0 and len(near.x):
        p, squares, cross = len(near.place), 0.0, 0.0
        for row in range(len(near.y)):
            near.residuals[0, row] = near.y[row] if j == p else near.x[j, row]
            near.residuals[1, row] = near.y[row]
        for i in range(near.state[0].k):
            slope, estimate, other = near.regressions[i, j], near.regressions[i, p], near.active[i]
            for row in range(len(near.y)):
                near.residuals[0, row] -= slope * near.x[other, row]
                near.residuals[1, row] -= estimate * near.x[other, row]
        for row in range(len(near.y)):
            squares += near.residuals[0, row] * near.residuals[0, row]
            cross += near.residuals[0, row] * near.residuals[1, row]
        near.by_column[LEFT, j], near.by_column[CROSS, j] = squares, cross


@generic.define(neighbours.score_flips, Neighbourhood)
def score_flips(
    near: Neighbourhood, present: Bools, log_prior: Floats, first: int, stop: int
) -> None:
    p, k, by_block, by_column = len(near.place), near.state[0].k, near.by_block, near.by_column
    _refine(near, p)
    u = by_column[LEFT, p]
    for block in range(first, stop):
        change, columns, pivots = 0.0, 0, 1.0
        if block < len(present):
            j, width = near.starts[block], near.starts[block + 1] - near.starts[block]
            if not (present[block] or log_prior[block] > -math.inf):
                pivots = 0.0
            elif width > 1:
                change, pivots = _solve_block(near, block, present[block])
                columns = -width if present[block] else width
            elif present[block]:
                i = near.place[j]
                estimate, pivots = near.regressions[i, p], near.inverse[i, i]
                by_column[ESTIMATE, j], by_column[SPREAD, j] = estimate, pivots
                change, columns = estimate * estimate / pivots, -1
            else:
                _refine(near, j)
                pivots = by_column[LEFT, j] if by_column[LEFT, j] >= near.aliased_below else 0.0
                spread = 1 / max(pivots, near.aliased_below)
                by_column[ESTIMATE, j], by_column[SPREAD, j] = by_column[CROSS, j] * spread, spread
                change, columns = -by_column[CROSS, j] * by_column[ESTIMATE, j], 1
        by_block[UNEXPLAINED, block], by_block[COLUMNS, block] = u + change, k + columns
        by_block[PIVOTS, block] = pivots

    table, chunks, evidence = lanes.pointer(by_block), by_block.shape[1] // WIDTH, near.evidence
    for chunk in range(first // WIDTH, (stop - 1) // WIDTH + 1):
        row = table + chunk
        after = lanes.maximum(row[UNEXPLAINED * chunks], evidence.least_unexplained)
        after, sizes, ratio = lanes.minimum(after, 1.0), row[COLUMNS * chunks], row[PIVOTS * chunks]
        score, r, r_squared = score_lanes(evidence, sizes, after)
        if near.determinant:
            own = lanes.where(sizes > k, -row[OWN * chunks], row[OWN * chunks])
            change_in_log = lane_math.log(lanes.maximum(ratio, 1e-300)) + own
            score += near.determinant * (near.state[0].log_determinant + change_in_log)
        lanes.pointer(near.scores)[chunk] = lanes.where(ratio > 0.0, score, -math.inf)
        inverse_df = lanes.take(evidence.inverse_df, sizes)
        row[SHRINKAGE * chunks] = 1.0 - r
        row[FACTOR * chunks] = variance_factor(after, r, r_squared) * inverse_df
        row[SHRINKAGE_VARIANCE * chunks] = lanes.maximum(r_squared - r * r, 0.0)


@inlined
def _solve_block(near: Neighbourhood, block: int, is_in: bool) -> tuple[float, float]:
    """What a flip adds to u, and the factor by which it changes the determinant; 0 if aliased."""
    p, first, by_column = len(near.place), near.starts[block], near.by_column
    width, square = near.starts[block + 1] - first, near.square
    side = width + 1
    for a in range(width):
        for b in range(width):
            if is_in:
                entry = near.inverse[near.place[first + a], near.place[first + b]]
            else:
                entry = near.own_products[near.first_own_product[block] + a * width + b]
                for i in range(near.state[0].k):
                    product = near.products[near.slot[near.active[i]], first + a]
                    entry -= product * near.regressions[i, first + b]
            square[a * side + b] = entry
        edge = near.regressions[near.place[first + a], p] if is_in else by_column[CROSS, first + a]
        square[a * side + width] = square[width * side + a] = edge
        by_column[ESTIMATE, first + a], by_column[SPREAD, first + a] = edge, square[a * side + a]
    square[side * side - 1] = 0.0
    # Without a second look at the rows, the test for aliasing needs a wider margin.
    pivots = sweep(square, side, width, 0.0 if is_in else 100 * near.aliased_below)
    if is_in:
        return -square[side * side - 1], pivots
    for a in range(width):
        by_column[ESTIMATE, first + a] = square[a * side + width]
        by_column[SPREAD, first + a] = -square[a * side + a]
    return square[side * side - 1], pivots


@inlined
def sweep(square: Floats, side: int, count: int, least: float) -> float:
    """Sweep a flattened symmetric matrix on its first `count` rows. Returns the pivots' product.

    That is zero, and the sweep is abandoned, if a pivot is not above `least`.
    """
    product = 1.0
    for j in range(count):
        pivot = square[j * side + j]
        if not pivot > least:
            return 0.0
        product = min(max(product * pivot, 1e-300), 1e300)
        for a in range(side):
            if a != j:
                ratio = square[a * side + j] / pivot
                for b in range(side):
                    square[a * side + b] -= ratio * square[j * side + b]
                square[a * side + j] = ratio
        for b in range(side):
            square[j * side + b] /= pivot
        square[j * side + j] = -1 / pivot
    return product


@generic.define(neighbours.add_coefficients, Neighbourhood)
def add_coefficients(
    near: Neighbourhood, present: Bools, masses: Floats, centre: Floats, sums: Floats
) -> None:
    by_block = near.by_block
    for block in range(len(present)):
        mass, source = masses[block], len(present) if present[block] else block
        if mass > 0:
            for j in range(near.starts[block], near.starts[block + 1]):
                estimate = near.by_column[ESTIMATE, j]
                gap = by_block[SHRINKAGE, source] * estimate - centre[j]
                variance = by_block[FACTOR, source] * near.by_column[SPREAD, j]
                variance += by_block[SHRINKAGE_VARIANCE, source] * estimate * estimate
                sums[0, j] += mass * gap
                sums[1, j] += mass * (gap * gap + variance)
