"""Walks the tree of linear models depth first, in constant work per model.

Each level decides one block. The first levels are a *prefix*, with its own decisions in each lane;
below it all lanes follow the same path, which ends in a twig. The walk keeps its place in arrays,
so that it can return to Python often, and carry on.
"""

import math

from bayesavg.core import lanes
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.lanes import WIDTH, Pointer
from bayesavg.priors.evidence import Evidence
from bayesavg.regression.rules import ALLOWED, LACKS_PARENTS, Rules, ruling
from bayesavg.regression.search import tree_twig as twig
from bayesavg.regression.search.tree_algebra import (
    MASS,
    extend,
    factor_row,
    leave_out,
    moment_row,
    pool,
    tally_pairs,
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


@kernel
def walk(
    tree: Tree, rules: Rules, evidence: Evidence, batches: Batches, w: Walk, steps: int
) -> None:
    """Score about `steps` leaves. Stops early when the batches or the room for finds run out."""
    memory, levels, cursor = lanes.pointer(w.memory), w.levels, w.cursor[0]
    prefix, level = batches.taken.shape[1], cursor.level
    room = len(w.found_scores) - WIDTH * len(w.leaves)
    while steps > 0 and cursor.batch < len(batches.start) and cursor.found <= room:
        if level < 0:
            _enter_prefix(tree, batches, w)
            level = prefix
        while not twig.starts_at(tree, levels[level]):
            verdict = ruling(rules, w.present, level)
            w.present[level] = _decide(tree, memory, levels[level], levels[level + 1], verdict)
            level += 1

        node = levels[level]
        twig.grow(tree, w, level)
        twig.score(tree, evidence, w, node)
        twig.weigh(tree.at, batches, w, node)
        twig.gather(tree.at, evidence, w, node)
        steps -= 1 << node.top

        # Up to the nearest block that has not yet been left out, and into that branch.
        level -= 1
        while level >= prefix and levels[level].stage != FIRST_OF_TWO:
            _climb(tree.at, memory, levels[level])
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
                log_prior += twig.log_weight_of_pivot(tree, memory[node.factor + factor_row(j) + j])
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
def _leave_block_out(at: Layout, memory: Pointer, node: Record, child: Record) -> None:
    source, target, scratch = memory + node.factor, memory + node.own_factor, memory + at.scratch
    child.factor = child.residual = node.own_factor
    for j in range(node.top, node.bottom, -1):
        leave_out(source, target, scratch, j, source[factor_row(j) + j])
        source = target


@inlined
def _climb(at: Layout, memory: Pointer, node: Record) -> None:
    """Turn the moments of a node's finished branches into its own."""
    moments, tallies, top, bottom = (
        memory + node.moments,
        memory + at.tallies,
        node.top,
        node.bottom,
    )
    if node.stage == ONLY_OUT:
        tallies[factor_row(top)] += moments[MASS]
        for entry in range(moment_row(bottom + 1), moment_row(top + 1)):
            moments[entry] = 0.0
        return
    tally_pairs(tallies, moments, top, bottom, 1.0)
    for j in range(bottom + 1, top + 1):
        extend(moments, memory + node.factor, j)
    if node.stage == SECOND_OF_TWO:
        tallies[factor_row(top)] += memory[node.own_moments + MASS]
        pool(moments, memory + node.own_moments, bottom, top)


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
            log_prior += lanes.where(taken > 0.0, twig.log_weight_of_pivot(tree, pivot), 0.0)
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
        memory[at.tallies + factor_row(node.top)] += moments[MASS] * (1.0 - taken)
        tally_pairs(memory + at.tallies, moments, node.top, node.bottom, taken)
        for j in range(node.bottom + 1, node.top + 1):
            extend(moments, memory + root.own_factor, j)
            for entry in range(moment_row(j), moment_row(j + 1)):
                moments[entry] *= taken
    pool(memory + at.total, moments, root.top, root.top)
