"""The data of a Markov chain over models. Rows by block are padded as `core.lanes` needs."""

from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.regression.rules import Rules

CURSOR = np.dtype(
    [
        *[(name, np.int64) for name in ("size", "columns", "blocked", "steps", "proposals")],
        *[(name, np.int64) for name in ("waiting", "jumping", "draws")],
        *[(name, np.float64) for name in ("log_prior", "time", "tick", "until_tick")],
        ("random", np.uint64),
    ]
)
JUMP_RATE = 2
"""Zero but for the entry after the last block, whose clock times the jumps."""
LOG_WEIGHT, TIME = range(2)
IS_IN, ODDS, RATE, CLOCK, MASS, INCLUSION, EXCLUSION, DRIFT, FLIPS, VARIANCE = range(10)
"""Rows of `Chain.by_block`. ODDS are the log odds of a flip. Those from INCLUSION on are sums."""


class Prior(NamedTuple):
    """A model space, for kernels."""

    rules: Rules
    first_dependant: Ints
    dependants: Ints
    """The later blocks whose rules name each block."""
    widths: Ints
    is_free: Bools
    log_odds: Floats
    log_blocked: Floats
    log_by_size: Floats
    max_columns: int
    plain: Floats
    """Rows: each block's log odds; its width, or infinity if it is not free; and JUMP_RATE."""
    ruled: Ints
    children: Ints
    """The blocks that have parents."""
    first_ancestor: Ints
    ancestors: Ints


class Chain(NamedTuple):
    cursor: Any
    present: Bools
    verdicts: Ints
    members: Ints
    flips: Ints
    """The blocks of a jump. When a kernel returns for help, the first `waiting` want to enter."""
    by_block: Floats
    centre: Floats
    coefficients: Floats
    by_size: Floats
    draws: Ints
    """Row 0 holds the best model so far. The others are the models met at ticks of the clock."""
    draw_scores: Floats
    """Rows: LOG_WEIGHT, and the TIME that each draw stands for."""
