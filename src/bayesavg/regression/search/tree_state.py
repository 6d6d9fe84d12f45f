"""The data of a walk through the tree of linear models. Vectors are those of `core.lanes`."""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.regression.search import tree_algebra
from bayesavg.regression.space import ModelSpace

factor_row = tree_algebra.factor_row.py_func  # type: ignore[attr-defined]
moment_row = tree_algebra.moment_row.py_func  # type: ignore[attr-defined]

Record = Any

TWIG_DEPTH = 4
"""A deeper twig would overflow the first-level cache. `tree_twig` has a case for each depth."""

WEIGHT, U, R, R_SQUARED, SCORES = range(5)
"""What is kept of a leaf's scores, and their number. The weight starts as the log prior."""

LEVEL = np.dtype(
    [
        # Fixed: the block's columns are bottom + 1 to top. The addresses are this level's own.
        *[(name, np.int64) for name in ("top", "bottom", "required", "forbidden", "starts_twig")],
        *[(name, np.int64) for name in ("own_factor", "own_moments", "own_lane_prior")],
        *[(name, np.float64) for name in ("log_odds", "log_blocked")],
        # The current node: what the levels above have decided, and where its numbers are.
        *[(name, np.int64) for name in ("stage", "blocks", "columns", "blocked")],
        *[(name, np.int64) for name in ("factor", "residual", "moments", "lane_prior")],
        ("log_prior", np.float64),
    ]
)
FIRST_OF_TWO, SECOND_OF_TWO, ONLY_IN, ONLY_OUT = range(4)
"""A node's stage: which branch is being walked. The first of two takes the block in."""

LEAF = np.dtype([(name, np.int64) for name in ("left_out", "factor", "moments")])
"""A leaf of a twig: how many columns it lacks, and where its numbers are."""

CURSOR = np.dtype(
    [
        *[(name, np.int64) for name in ("batch", "level", "random", "found", "count")],
        *[(name, np.float64) for name in ("log_scale", "best_floor", "priority_floor")],
    ]
)


class Layout(NamedTuple):
    """Addresses in a walk's memory, counted in lane vectors."""

    scratch: int
    strides: int
    scores: int
    total: int
    # The rest are sums of weights, and end the memory.
    by_size: int
    tallies: int
    end: int


class Tree(NamedTuple):
    root: Floats
    log_by_size: Floats
    determinant: float
    """The power of det X'X in a model's weight."""
    aliased_below: float
    """The least pivot of a column that is not aliased. Zero if pivots need no look."""
    max_size: int
    max_columns: int
    at: Layout


class Batches(NamedTuple):
    """Prefixes, a lane each. Those in one batch look alike to every later decision."""

    taken: Floats
    log_prior: Floats
    phase: Floats
    """Uniform numbers, which make the lanes' random draws independent."""
    start: Ints
    """By batch: its numbers of blocks, of columns, and of blocks that lack parents."""


class Walk(NamedTuple):
    memory: Floats
    levels: Record
    """One `LEVEL` for each block, one for the leaf, and one that holds the root's addresses."""
    leaves: Record
    """One `LEAF` for each leaf of the deepest twig."""
    cursor: Record
    present: Bools
    found_scores: Floats
    """For each model that beat a floor: its log weight, its uniform number, and its prefix."""
    found_blocks: Bools


def plan_memory(space: ModelSpace, prefix: int) -> tuple[Record, Record, Layout]:
    """The prefix works in place. Each level below needs room for the branch that leaves it out."""
    blocks, columns = len(space), int(space.starts[-1])
    levels = np.zeros(blocks + 2, LEVEL)
    deciding, owning = levels[:blocks], np.r_[prefix:blocks, -1]
    deciding["top"], deciding["bottom"] = columns - space.starts[:-1], columns - space.starts[1:]
    deciding["required"], deciding["forbidden"] = space.required, space.forbidden
    deciding["log_odds"], deciding["log_blocked"] = space.log_odds, space.log_blocked
    levels["top"][-1] = columns
    rows = levels["top"][owning] + 1
    needs = np.column_stack([factor_row(rows), moment_row(rows), np.ones_like(rows)])
    starts = np.cumsum(needs).reshape(-1, 3) - needs
    for name, addresses in zip(
        ("own_factor", "own_moments", "own_lane_prior"), starts.T, strict=True
    ):
        levels[name][owning] = addresses
    leaves, end = _plan_twig(space, prefix, levels, int(needs.sum()))
    sizes = [columns + 2, 1, SCORES * len(leaves), moment_row(columns + 1), blocks + 1]
    return levels, leaves, Layout(*accumulate([*sizes, factor_row(columns + 1)], initial=end))


def _plan_twig(space: ModelSpace, prefix: int, levels: Record, start: int) -> tuple[Record, int]:
    """Mark the levels at which a twig can start. Returns its leaves, and where their room ends."""
    last, ruled = len(space), space.parents.keys() | space.rivals.keys()
    is_free = (space.widths == 1) & ~space.required & ~space.forbidden
    first = last
    while first > max(prefix, last - TWIG_DEPTH) and is_free[first - 1] and first - 1 not in ruled:
        first -= 1
    levels["starts_twig"][first : last - 1] = True
    leaves = np.zeros(2 ** (last - first), LEAF)
    for leaf in range(1, len(leaves)):
        newest = (leaf & -leaf).bit_length()
        leaves[leaf] = leaf.bit_count(), start, levels["own_moments"][last - newest]
        start += factor_row(newest)
    return leaves, start
