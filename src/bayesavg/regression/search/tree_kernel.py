"""Walks the tree of linear models depth first, in constant work per model.

Each level decides one block. The first levels are a *prefix*, with its own decisions in each lane;
below it all lanes follow the same path. The walk keeps its place in arrays, so that it can return
to Python often, and carry on.
"""

import math

from bayesavg.core import lane_math, lanes
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.lanes import WIDTH, Lanes, Pointer
from bayesavg.priors.evidence import Evidence, score_lanes, variance_factor
from bayesavg.regression.rules import ALLOWED, LACKS_PARENTS, Rules, ruling
from bayesavg.regression.search.tree_algebra import (
    COVARIANCE,
    INCLUSION,
    MASS,
    MEAN,
    VARIANCE_FACTOR,
    extend,
    factor_row,
    leave_out,
    moment_row,
    pool,
)
from bayesavg.regression.search.tree_state import (
    FIRST_OF_TWO,
    ONLY_IN,
    ONLY_OUT,
    SECOND_OF_TWO,
    Batches,
    Layout,
    Record,
    Tree,
    Walk,
)

_HEADROOM = 50.0
"""Weights are rescaled when one passes e^50, so that it happens rarely."""


@kernel
def walk(
    tree: Tree, rules: Rules, evidence: Evidence, batches: Batches, w: Walk, steps: int
) -> None:
    """Score up to `steps` leaves. Stops early when the batches or the room for finds run out."""
    memory, levels, cursor = lanes.pointer(w.memory), w.levels, w.cursor[0]
    prefix, leaf = batches.taken.shape[1], len(levels) - 2
    level, floor = cursor.level, _priority_floor(cursor)
    while (
        steps and cursor.batch < len(batches.start) and cursor.found + WIDTH <= len(w.found_scores)
    ):
        steps -= 1
        if level < 0:
            _enter_prefix(tree, batches, w)
            level = prefix
        while level < leaf:
            verdict = ruling(rules, w.present, level)
            w.present[level] = _decide(tree, memory, levels[level], levels[level + 1], verdict)
            level += 1

        node = levels[leaf]
        u = lanes.minimum(lanes.maximum(memory[node.residual], evidence.least_unexplained), 1.0)
        log_bf, r, r_squared = score_lanes(evidence, node.columns, u)
        log_prior = node.log_prior + tree.log_by_size[node.blocked, node.blocks]
        log_weight = log_bf + (memory[node.lane_prior] + log_prior)
        if lanes.bits(log_weight > cursor.log_scale + _HEADROOM):
            _rescale(tree.at, w, log_weight)
            floor = _priority_floor(cursor)
        weight = lane_math.exp(log_weight - cursor.log_scale)
        inverse_df, moments = evidence.inverse_df[node.columns], memory + node.moments
        moments[MASS] = weight
        moments[VARIANCE_FACTOR] = variance_factor(u, r, r_squared) * inverse_df
        moments[moment_row(0) + MEAN] = r - 1.0
        moments[moment_row(0) + COVARIANCE] = lanes.maximum(r_squared - r * r, 0.0)
        memory[tree.at.noise] += weight * ((u + r * (1.0 - u)) * inverse_df)
        memory[tree.at.by_size + node.blocks] += weight
        cursor.count += lanes.count(log_weight > -math.inf)

        cursor.random = cursor.random * 6364136223846793005 + 1442695040888963407
        turn = (cursor.random >> 12) * 2.0**-52
        uniform = lanes.pointer(batches.phase)[cursor.batch] + memory[tree.at.strides] * turn
        uniform -= lanes.floor(uniform)
        finds = lanes.bits((log_weight > cursor.best_floor) | (weight > floor * uniform))
        if finds:
            _record(tree.at, w, finds, log_weight, uniform)

        # Up to the nearest block that has not yet been left out, and into that branch.
        level -= 1
        while level >= prefix and not _climb(tree.at, memory, levels[level], level):
            level -= 1
        if level >= prefix:
            _second_branch(tree.at, memory, levels[level], levels[level + 1])
            w.present[level] = False
            level += 1
        else:
            _leave_prefix(tree.at, batches, w)
            cursor.batch += 1
            level = -1
    cursor.level = level


@inlined
def _decide(tree: Tree, memory: Pointer, node: Record, child: Record, verdict: int) -> bool:
    """Start a node's first branch. Returns whether it takes the block in."""
    _inherit(node, child)
    columns = node.columns + node.top - node.bottom
    fits = node.blocks < tree.max_size and columns <= tree.max_columns
    if verdict == ALLOWED and fits and not node.forbidden:
        node.stage = ONLY_IN if node.required else FIRST_OF_TWO
        child.blocks, child.columns = node.blocks + 1, columns
        child.log_prior += node.log_odds
        if tree.aliased_below > 0:
            log_prior = memory[node.lane_prior]
            for j in range(node.top, node.bottom, -1):
                log_prior += _log_weight_of_pivot(tree, memory[node.factor + factor_row(j) + j])
            child.lane_prior = node.own_lane_prior
            memory[child.lane_prior] = log_prior
        return True
    node.stage = ONLY_OUT
    if verdict == LACKS_PARENTS:
        child.blocked += 1
        child.log_prior += node.log_blocked
    if node.required:
        child.log_prior = -math.inf
    if node.blocks < tree.max_size and node.columns < tree.max_columns:
        _leave_block_out(tree.at, memory, node, child)
    else:  # Nothing more can enter, so only the residual sum of squares needs updating.
        residual = memory[node.residual]
        for j in range(node.top, node.bottom, -1):
            row = memory + (node.factor + factor_row(j))
            residual += row[j] * row[0] * row[0]
        child.residual = node.own_factor
        memory[child.residual] = residual
    return False


@inlined
def _second_branch(at: Layout, memory: Pointer, node: Record, child: Record) -> None:
    _inherit(node, child)
    node.stage, child.moments = SECOND_OF_TWO, node.own_moments
    _leave_block_out(at, memory, node, child)


@inlined
def _inherit(node: Record, child: Record) -> None:
    child.blocks, child.columns, child.blocked = node.blocks, node.columns, node.blocked
    child.factor, child.residual, child.moments = node.factor, node.residual, node.moments
    child.lane_prior, child.log_prior = node.lane_prior, node.log_prior


@inlined
def _log_weight_of_pivot(tree: Tree, pivot: Lanes) -> Lanes:
    power = tree.determinant * lane_math.log(pivot) if tree.determinant else lanes.full(0.0)
    return lanes.where(pivot < tree.aliased_below, -math.inf, power)


@inlined
def _leave_block_out(at: Layout, memory: Pointer, node: Record, child: Record) -> None:
    source, target, scratch = memory + node.factor, memory + node.own_factor, memory + at.scratch
    child.factor = child.residual = node.own_factor
    # Three nodes in four are at the last two columns. Constants there unroll every loop.
    if node.top == 1:
        leave_out(source, target, scratch, 1, source[factor_row(1) + 1])
    elif node.top == 2 and node.bottom == 1:
        leave_out(source, target, scratch, 2, source[factor_row(2) + 2])
    else:
        for j in range(node.top, node.bottom, -1):
            leave_out(source, target, scratch, j, source[factor_row(j) + j])
            source = target


@inlined
def _climb(at: Layout, memory: Pointer, node: Record, level: int) -> bool:
    """Take in a finished branch's moments. Returns whether a second branch remains."""
    if node.top == 1:
        _absorb(at, memory, node, level, 1, 0)
    elif node.top == 2 and node.bottom == 1:
        _absorb(at, memory, node, level, 2, 1)
    else:
        _absorb(at, memory, node, level, node.top, node.bottom)
    return bool(node.stage == FIRST_OF_TWO)


@inlined
def _absorb(at: Layout, memory: Pointer, node: Record, level: int, top: int, bottom: int) -> None:
    moments = memory + node.moments
    if node.stage == SECOND_OF_TWO:
        memory[at.exclusion + level] += memory[node.own_moments + MASS]
        pool(moments, memory + node.own_moments, bottom, top)
    elif node.stage == ONLY_OUT:
        memory[at.exclusion + level] += moments[MASS]
        for entry in range(moment_row(bottom + 1), moment_row(top + 1)):
            moments[entry] = 0.0
    else:
        _tally_inclusion(at, memory, moments, moments[MASS], level, top, bottom)
        for j in range(bottom + 1, top + 1):
            extend(moments, memory + node.factor, j)


@inlined
def _tally_inclusion(
    at: Layout, memory: Pointer, moments: Pointer, mass: Lanes, level: int, top: int, bottom: int
) -> None:
    memory[at.inclusion + level] += mass
    for j in range(1, bottom + 1):
        memory[at.joint + factor_row(top) + j] += mass * moments[moment_row(j) + INCLUSION]


@inlined
def _enter_prefix(tree: Tree, batches: Batches, w: Walk) -> None:
    """Taking a column in is leaving it out with no weight, so all lanes can do the same."""
    memory, batch, prefix = lanes.pointer(w.memory), w.cursor[0].batch, batches.taken.shape[1]
    root, first = w.levels[-1], w.levels[prefix]
    factor, log_prior = memory + root.own_factor, lanes.pointer(batches.log_prior)[batch]
    for entry in range(len(tree.root)):
        factor[entry] = tree.root[entry]
    for level in range(prefix):
        taken = lanes.pointer(batches.taken)[batch * prefix + level]
        w.present[level] = batches.taken[batch, level, 0] > 0
        for j in range(w.levels[level].top, w.levels[level].bottom, -1):
            pivot = factor[factor_row(j) + j]
            log_prior += lanes.where(taken > 0.0, _log_weight_of_pivot(tree, pivot), 0.0)
            leave_out(factor, factor, memory + tree.at.scratch, j, pivot * (1.0 - taken))
    first.blocks, first.columns = batches.start[batch, 0], batches.start[batch, 1]
    first.blocked, first.log_prior = batches.start[batch, 2], 0.0
    first.factor = first.residual = root.own_factor
    first.moments, first.lane_prior = root.own_moments, root.own_lane_prior
    memory[first.lane_prior] = log_prior


@inlined
def _leave_prefix(at: Layout, batches: Batches, w: Walk) -> None:
    memory, batch, prefix = lanes.pointer(w.memory), w.cursor[0].batch, batches.taken.shape[1]
    root = w.levels[-1]
    moments = memory + root.own_moments
    for level in range(prefix - 1, -1, -1):
        node, taken = w.levels[level], lanes.pointer(batches.taken)[batch * prefix + level]
        memory[at.exclusion + level] += moments[MASS] * (1.0 - taken)
        _tally_inclusion(at, memory, moments, moments[MASS] * taken, level, node.top, node.bottom)
        for j in range(node.bottom + 1, node.top + 1):
            extend(moments, memory + root.own_factor, j)
            for entry in range(moment_row(j), moment_row(j + 1)):
                moments[entry] *= taken
    pool(memory + at.total, moments, root.top, root.top)


@inlined
def _priority_floor(cursor: Record) -> float:
    return math.exp(min(cursor.priority_floor - cursor.log_scale, 600.0))


@inlined
def _rescale(at: Layout, w: Walk, log_weight: Lanes) -> None:
    memory, cursor = lanes.pointer(w.memory), w.cursor[0]
    old, cursor.log_scale = cursor.log_scale, lanes.largest(log_weight)
    shrink = math.exp(old - cursor.log_scale)
    memory[at.total + MASS] *= shrink
    for entry in range(at.noise, at.end):
        memory[entry] *= shrink
    for level in range(len(w.levels)):
        if w.levels[level].own_moments:
            memory[w.levels[level].own_moments + MASS] *= shrink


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
