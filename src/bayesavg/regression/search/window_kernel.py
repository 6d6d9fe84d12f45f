"""Leaps and bounds (Furnival and Wilson 1974): every linear model that fits well for its size.

A node is a model, with some of its blocks fixed and the rest free to leave. Its children each drop
one free block and fix those that are more important. Dropping j blocks costs at least as much
residual sum of squares as the j-th cheapest would alone, which rules out whole subtrees.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.regression.families.gaussian_neighbours import sweep
from bayesavg.regression.rules import EXCLUDED, LACKS_PARENTS, Rules, ruling

NODE = np.dtype([(name, np.int64) for name in ("free", "child", "blocks", "columns", "response")])
"""Counts of free blocks, and of fixed blocks and columns; the child being visited; y's position."""
CURSOR = np.dtype([(name, np.int64) for name in ("depth", "found", "nodes")])


class Leaps(NamedTuple):
    cursor: Any
    nodes: Any
    matrices: Floats
    """By depth: the free columns' part of (X'X)^-1, bordered by their estimates and by -u."""
    free: Ints
    position: Ints
    cost: Floats
    widths: Ints
    present: Bools
    fixed: Bools
    picks: Ints
    square: Floats
    found: Bools


@kernel
def leap(state: Leaps, rules: Rules, reach: Floats, steps: int) -> None:
    """Record every model with u at most reach[blocks, columns], which must fall with columns."""
    cursor = state.cursor[0]
    while cursor.depth >= 0 and steps and cursor.found < len(state.found):
        depth = cursor.depth
        node = state.nodes[depth]
        if node.child > node.free:
            steps -= 1
            cursor.nodes += 1
            node.child = node.free if _open(state, rules, reach) else 0
        elif node.child < node.free:
            state.present[state.free[depth, node.child]] = True
        u = -state.matrices[depth, node.response, node.response]
        while node.child > 0:
            node.child -= 1
            columns, best = node.columns, -1.0
            for i in range(node.child):
                columns += state.widths[state.free[depth, i]]
            for kept in range(node.free - node.child):
                best = max(best, reach[node.blocks + node.child + kept, columns + kept])
            if u + state.cost[depth, node.child] <= best:
                _descend(state, columns)
                break
        else:
            cursor.depth -= 1


@inlined
def _open(state: Leaps, rules: Rules, reach: Floats) -> bool:
    """Record the node if it qualifies, and sort its free blocks. Returns whether to go below it."""
    cursor = state.cursor[0]
    depth = cursor.depth
    node, columns = state.nodes[depth], 0
    if len(rules.members):
        for block in range(len(state.present)):
            state.fixed[block] = state.present[block]
        for i in range(node.free):
            state.fixed[state.free[depth, i]] = False
        for block in range(len(state.present)):
            is_orphan = ruling(rules, state.present, block) == LACKS_PARENTS
            if state.fixed[block] and (is_orphan or ruling(rules, state.fixed, block) == EXCLUDED):
                return False
    for i in range(node.free):
        block, at = state.free[depth, i], state.position[depth, i]
        columns += state.widths[block]
        cost, place = _cost_of_dropping(state, at, state.widths[block]), i
        while place > 0 and state.cost[depth, place - 1] < cost:
            state.cost[depth, place] = state.cost[depth, place - 1]
            state.free[depth, place] = state.free[depth, place - 1]
            state.position[depth, place] = state.position[depth, place - 1]
            place -= 1
        state.cost[depth, place], state.free[depth, place], state.position[depth, place] = (
            cost,
            block,
            at,
        )
    u = -state.matrices[depth, node.response, node.response]
    if u <= reach[node.blocks + node.free, node.columns + columns]:
        for block in range(len(state.present)):
            state.found[cursor.found, block] = state.present[block]
        cursor.found += 1
    for kept in range(node.free):
        if u + state.cost[depth, kept] <= reach[node.blocks + kept, node.columns + kept]:
            return True
    return False


@inlined
def _cost_of_dropping(state: Leaps, at: int, width: int) -> float:
    depth = state.cursor[0].depth
    matrix, y, side = state.matrices[depth], state.nodes[depth].response, width + 1
    if width == 1:
        return float(matrix[at, y] * matrix[at, y] / matrix[at, at])
    for a in range(width):
        for b in range(width):
            state.square[a * side + b] = matrix[at + a, at + b]
        state.square[a * side + width] = state.square[width * side + a] = matrix[at + a, y]
    state.square[side * side - 1] = 0.0
    sweep(state.square, side, width, 0.0)
    return float(-state.square[side * side - 1])


@inlined
def _descend(state: Leaps, fixed_columns: int) -> None:
    """Make the current child: eliminate its dropped block, and keep the less important ones."""
    depth = state.cursor[0].depth
    node, child, count = state.nodes[depth], state.nodes[depth + 1], 0
    for i in range(node.child, node.free):
        block = state.free[depth, i]
        if i > node.child:
            state.free[depth + 1, i - node.child - 1] = block
            state.position[depth + 1, i - node.child - 1] = count
        for column in range(state.widths[block]):
            state.picks[count] = state.position[depth, i] + column
            count += 1
    state.picks[count] = node.response
    source, target = state.matrices[depth], state.matrices[depth + 1]
    first = state.picks[0]
    for a in range(1, count + 1):
        row = state.picks[a]
        ratio = source[first, row] / source[first, first]
        for b in range(a, count + 1):
            column = state.picks[b]
            target[a, b] = target[b, a] = source[row, column] - ratio * source[first, column]
    dropped = state.free[depth, node.child]
    for j in range(1, state.widths[dropped]):
        for a in range(j + 1, count + 1):
            ratio = target[a, j] / target[j, j]
            for b in range(j + 1, count + 1):
                target[a, b] -= ratio * target[j, b]
    state.present[dropped] = False
    child.free, child.response = node.free - node.child - 1, count
    child.blocks, child.columns, child.child = (
        node.blocks + node.child,
        fixed_columns,
        child.free + 1,
    )
    state.cursor[0].depth += 1
