"""The last few levels of the tree of linear models, where nearly all the work is.

A *twig* is a subtree in which each level may freely take one column in or leave it out, so it
needs no rulings and no record of its place. It has two levels or more, or else is a lone leaf.
Bit j - 1 of a leaf's number is set if it lacks column j. A node goes by its first leaf's number.

Each stage is a loop over the leaves. Their long chains of arithmetic are independent, so the
processor can overlap them. The algebra is given constant sizes, which unroll all its loops.
"""

import math

from bayesavg.core import lane_math, lanes
from bayesavg.core.jit import inlined
from bayesavg.core.lanes import WIDTH, Lanes, Pointer
from bayesavg.priors.evidence import Evidence, score_lanes, variance_factor
from bayesavg.regression.search.tree_algebra import (
    COVARIANCE,
    MASS,
    MEAN,
    NOISE,
    VARIANCE_FACTOR,
    factor_row,
    join,
    leave_out,
    moment_row,
    scale,
)
from bayesavg.regression.search.tree_state import (
    R_SQUARED,
    SCORES,
    WEIGHT,
    Batches,
    Layout,
    R,
    Record,
    Tree,
    U,
    Walk,
)

_HEADROOM = 50.0
"""Weights are rescaled when one passes e^50, so that it happens rarely."""


@inlined
def starts_at(tree: Tree, node: Record) -> bool:
    fits = node.blocks + node.top <= tree.max_size and node.columns + node.top <= tree.max_columns
    return bool(node.top == 0 or (node.starts_twig and fits))


@inlined
def log_weight_of_pivot(tree: Tree, pivot: Lanes) -> Lanes:
    power = tree.determinant * lane_math.log(pivot) if tree.determinant else lanes.full(0.0)
    return lanes.where(pivot < tree.aliased_below, -math.inf, power)


@inlined
def grow(tree: Tree, w: Walk, level: int) -> None:
    """Find each leaf's factor and log prior, breadth first."""
    memory, node, leaves = lanes.pointer(w.memory), w.levels[level], w.leaves
    scores = memory + tree.at.scores
    leaves[0].factor, leaves[0].moments = node.residual, node.moments
    scores[WEIGHT] = memory[node.lane_prior]
    for j in range(node.top, 0, -1):
        log_odds = w.levels[level + node.top - j].log_odds
        for branch in range(1 << node.top - j):
            leaf = branch << j
            other = leaf + (1 << j - 1)
            source, target = memory + leaves[leaf].factor, memory + leaves[other].factor
            log_prior = scores[SCORES * other + WEIGHT] = scores[SCORES * leaf + WEIGHT]
            if tree.aliased_below > 0:
                log_prior += log_weight_of_pivot(tree, source[factor_row(j) + j])
            scores[SCORES * leaf + WEIGHT] = log_prior + log_odds
            for part in range(_parts(w)):
                _leave_out(lanes.part(source, part), lanes.part(target, part), j)


@inlined
def score(tree: Tree, evidence: Evidence, w: Walk, node: Record) -> None:
    memory, cursor = lanes.pointer(w.memory), w.cursor[0]
    highest = lanes.full(-math.inf)
    for leaf in range(1 << node.top):
        scores, taken = (
            memory + (tree.at.scores + SCORES * leaf),
            node.top - w.leaves[leaf].left_out,
        )
        residual = memory[w.leaves[leaf].factor]
        scores[U] = u = lanes.minimum(lanes.maximum(residual, evidence.least_unexplained), 1.0)
        log_bf, scores[R], scores[R_SQUARED] = score_lanes(evidence, node.columns + taken, u)
        log_prior = node.log_prior + tree.log_by_size[node.blocked, node.blocks + taken]
        scores[WEIGHT] = log_weight = log_bf + (scores[WEIGHT] + log_prior)
        highest = lanes.maximum(highest, log_weight)
    if lanes.bits(highest > cursor.log_scale + _HEADROOM):
        _rescale(tree.at, w, lanes.largest(highest))


@inlined
def weigh(at: Layout, batches: Batches, w: Walk, node: Record) -> None:
    """Turn log weights into weights, and record the models that beat a floor."""
    memory, cursor = lanes.pointer(w.memory), w.cursor[0]
    floor = math.exp(min(cursor.priority_floor - cursor.log_scale, 600.0))
    for leaf in range(1 << node.top):
        scores = memory + (at.scores + SCORES * leaf)
        log_weight = scores[WEIGHT]
        cursor.count += lanes.count(log_weight > -math.inf)
        scores[WEIGHT] = weight = lane_math.exp(log_weight - cursor.log_scale)
        memory[at.by_size + node.blocks + node.top - w.leaves[leaf].left_out] += weight

        cursor.random = cursor.random * 6364136223846793005 + 1442695040888963407
        turn = (cursor.random >> 12) * 2.0**-52
        uniform = lanes.pointer(batches.phase)[cursor.batch] + memory[at.strides] * turn
        uniform -= lanes.floor(uniform)
        finds = lanes.bits((log_weight > cursor.best_floor) | (weight > floor * uniform))
        if finds:
            for j in range(node.top):
                w.present[-1 - j] = not leaf >> j & 1
            _record(at, w, finds, log_weight, uniform)


@inlined
def gather(at: Layout, evidence: Evidence, w: Walk, node: Record) -> None:
    """Merge the leaves' moments, depth first."""
    memory, leaves, inverse_df = lanes.pointer(w.memory), w.leaves, evidence.inverse_df
    if node.top == 0:
        for part in range(_parts(w)):
            own = lanes.part(memory, part)
            _leaf(own + node.moments, own + at.scores, inverse_df[node.columns])
        return
    for first in range(0, 1 << node.top, 4):
        k = node.columns + node.top - leaves[first].left_out
        by_left_out = inverse_df[k], inverse_df[k - 1], inverse_df[k - 2]
        for part in range(_parts(w)):
            _gather_four(at, lanes.part(memory, part), leaves, first, by_left_out)
        j, leaf = 3, first
        while first >> j - 1 & 1:
            other, leaf = leaves[leaf].moments, leaf - (1 << j - 1)
            moments, factor = leaves[leaf].moments, leaves[leaf].factor
            for part in range(_parts(w)):
                own = lanes.part(memory, part)
                if j == 3:
                    join(own + moments, own + other, own + factor, own + at.tallies, 3)
                else:
                    join(own + moments, own + other, own + factor, own + at.tallies, 4)
            j += 1


@inlined
def _parts(w: Walk) -> int:
    """Given a constant, LLVM would repeat the code for each part, and compile slowly."""
    return int(w.memory.shape[1] // lanes.PART)


@inlined
def _leave_out(source: Pointer, target: Pointer, j: int) -> None:
    scratch, pivot = lanes.registers(), source[factor_row(j) + j]
    if j == 1:
        leave_out(source, target, scratch, 1, pivot)
    elif j == 2:
        leave_out(source, target, scratch, 2, pivot)
    elif j == 3:
        leave_out(source, target, scratch, 3, pivot)
    else:
        leave_out(source, target, scratch, 4, pivot)


@inlined
def _gather_four(
    at: Layout, memory: Pointer, leaves: Record, first: int, inverse_df: tuple[float, ...]
) -> None:
    scores, tallies = memory + (at.scores + SCORES * first), memory + at.tallies
    factor, target = memory + leaves[first].factor, memory + leaves[first].moments
    second_factor = memory + leaves[first + 2].factor
    moments, second, other = lanes.registers(), lanes.registers(), lanes.registers()
    _leaf(moments, scores, inverse_df[0])
    _leaf(other, scores + SCORES, inverse_df[1])
    join(moments, other, factor, tallies, 1)
    _leaf(second, scores + 2 * SCORES, inverse_df[1])
    _leaf(other, scores + 3 * SCORES, inverse_df[2])
    join(second, other, second_factor, tallies, 1)
    join(moments, second, factor, tallies, 2)
    for entry in range(moment_row(3)):
        target[entry] = moments[entry]


@inlined
def _leaf(moments: Pointer, scores: Pointer, inverse_df: float) -> None:
    weight, u, r, r_squared = scores[WEIGHT], scores[U], scores[R], scores[R_SQUARED]
    per_df = weight * inverse_df
    moments[MASS] = weight
    moments[VARIANCE_FACTOR] = per_df * variance_factor(u, r, r_squared)
    moments[moment_row(0) + NOISE] = per_df * (u + r * (1.0 - u))
    moments[moment_row(0) + MEAN] = r - 1.0
    moments[moment_row(0) + COVARIANCE] = weight * lanes.maximum(r_squared - r * r, 0.0)


@inlined
def _rescale(at: Layout, w: Walk, log_scale: float) -> None:
    memory, cursor = lanes.pointer(w.memory), w.cursor[0]
    shrink = math.exp(cursor.log_scale - log_scale)
    cursor.log_scale = log_scale
    scale(memory + at.total, w.levels[-1].top, shrink)
    for entry in range(at.by_size, at.end):
        memory[entry] *= shrink
    for level in range(len(w.levels)):
        if w.levels[level].own_moments:
            scale(memory + w.levels[level].own_moments, w.levels[level].top, shrink)


@inlined
def _record(at: Layout, w: Walk, finds: int, log_weight: Lanes, uniform: Lanes) -> None:
    scratch, cursor = lanes.pointer(w.memory) + at.scratch, w.cursor[0]
    scratch[0], scratch[1] = log_weight, uniform + 1e-15
    for lane in range(WIDTH):
        if finds >> lane & 1:
            w.found_scores[cursor.found, 0] = w.memory[at.scratch, lane]
            w.found_scores[cursor.found, 1] = w.memory[at.scratch + 1, lane]
            w.found_scores[cursor.found, 2] = cursor.batch * WIDTH + lane
            for block in range(len(w.present)):
                w.found_blocks[cursor.found, block] = w.present[block]
            cursor.found += 1
