"""Markov chains over models, for any family.

Both samplers measure in the same way. At each step they find every block's probability of being
in, given all the others, and average those rather than the visits (Rao-Blackwellisation).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.lanes import WIDTH
from bayesavg.core.streams import uniform
from bayesavg.regression.families.neighbours import add_coefficients, flip, is_ready, score_flips
from bayesavg.regression.rules import ALLOWED, LACKS_PARENTS, Rules, ruling

CURSOR = np.dtype(
    [
        *[(name, np.int64) for name in ("size", "columns", "blocked", "steps", "proposals")],
        *[(name, np.int64) for name in ("waiting_for", "draws")],
        *[(name, np.float64) for name in ("log_prior", "time", "tick", "until_tick")],
        ("random", np.uint64),
    ]
)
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
    """In lanes: each block's log odds, and its width, or infinity if it is not free."""
    ruled: Ints


class Chain(NamedTuple):
    cursor: Any
    present: Bools
    verdicts: Ints
    members: Ints
    by_block: Floats
    centre: Floats
    coefficients: Floats
    by_size: Floats
    draws: Ints
    """Row 0 holds the best model so far. The others are the models met at ticks of the clock."""
    draw_scores: Floats
    """Rows: LOG_WEIGHT, and the TIME that each draw stands for."""


@kernel
def enter(near: Any, prior: Prior, chain: Chain, blocks: Ints) -> None:
    """Start from the empty model, and move to this one."""
    for block in range(len(chain.present)):
        chain.verdicts[block] = ruling(prior.rules, chain.present, block)
        if chain.verdicts[block] == LACKS_PARENTS:
            chain.cursor[0].blocked += 1
            chain.cursor[0].log_prior += prior.log_blocked[block]
    for block in blocks:
        _move(near, prior, chain, block)


@kernel
def run_tempered(near: Any, prior: Prior, chain: Chain, steps: int, exploration: float) -> None:
    """Weighted tempered Gibbs sampling (Zanella and Roberts 2019), in continuous time.

    A block flips at the rate (P(in | rest) + exploration) / P(its present state | rest). Even a
    vital term is soon dropped; its near-copies then compete to replace it, which makes a swap.
    Each block has its own exponential clock, so the flips to come can be foreseen and prepared.
    """
    cursor, table = chain.cursor[0], lanes.pointer(chain.by_block)
    chunks = chain.by_block.shape[1] // WIDTH
    while cursor.steps < steps and cursor.draws < len(chain.draws):
        shift = _score_all(near, prior, chain)
        stay = lane_math.exp(lanes.full(-shift))
        total, soonest = lanes.full(0.0), lanes.full(math.inf)
        for chunk in range(chunks):
            row = table + chunk
            move, is_in = lane_math.exp(row[ODDS * chunks] - shift), row[IS_IN * chunks]
            rate = exploration * (stay + move) + lanes.where(is_in > 0.0, stay, move)
            row[RATE * chunks] = rate = lanes.where(row[ODDS * chunks] > -math.inf, rate, 0.0)
            total += rate
            soonest = lanes.minimum(row[CLOCK * chunks] / rate, soonest)
        wait, chosen = -lanes.largest(-soonest), -1
        for chunk in range(chunks if wait < math.inf else 0):
            row = table + chunk
            lane = lanes.first(row[CLOCK * chunks] / row[RATE * chunks] < wait * (1 + 1e-15))
            if lane < WIDTH:
                chosen = chunk * WIDTH + lane
                break
        if chosen >= 0 and not chain.present[chosen] and not is_ready(near, chosen):
            cursor.waiting_for = chosen
            return
        per_rate = 1 / lanes.total(total)
        _measure(near, prior, chain, lanes.largest(stay) * per_rate if chosen >= 0 else 1.0)
        if chosen >= 0:
            for chunk in range(chunks):
                row = table + chunk
                chance = row[RATE * chunks] * per_rate
                row[FLIPS * chunks] += chance
                row[DRIFT * chunks] += lanes.where(row[IS_IN * chunks] > 0.0, -chance, chance)
                row[CLOCK * chunks] = lanes.maximum(
                    row[CLOCK * chunks] - wait * row[RATE * chunks], 1e-30
                )
            chain.by_block[CLOCK, chosen] = -math.log(uniform(cursor))
            _move(near, prior, chain, chosen)


@kernel
def run_mc3(near: Any, prior: Prior, chain: Chain, steps: int, swap_chance: float) -> None:
    """Metropolis moves that add, drop or swap a block (Madigan and York 1995).

    A step is as many proposals as there are blocks, and then a measurement.
    """
    cursor, blocks = chain.cursor[0], len(chain.present)
    while cursor.steps < steps and cursor.draws < len(chain.draws):
        score_flips(near, chain.present, chain.by_block[ODDS], blocks, blocks + 1)
        current = near.scores[blocks]
        while cursor.proposals < blocks:
            rewind, leaving, before = cursor.random, -1, current
            block, threshold = int(uniform(cursor) * blocks), math.log(uniform(cursor))
            if uniform(cursor) < swap_chance:
                if cursor.size == 0 or chain.present[block]:
                    cursor.proposals += 1
                    continue
                leaving = chain.members[int(uniform(cursor) * cursor.size)]
                change = _prior_change(prior, chain, leaving)
                if change == -math.inf:
                    cursor.proposals += 1
                    continue
                threshold -= change
                _move(near, prior, chain, leaving)
            threshold -= _prior_change(prior, chain, block)
            chain.by_block[ODDS, block] = -threshold
            score_flips(near, chain.present, chain.by_block[ODDS], block, block + 1)
            accepted = near.scores[block] - before > threshold
            must_wait = accepted and not chain.present[block] and not is_ready(near, block)
            if accepted and not must_wait:
                current = near.scores[block]
                _move(near, prior, chain, block)
            elif leaving >= 0:
                _move(near, prior, chain, leaving)
            if must_wait:
                cursor.random, cursor.waiting_for = rewind, block
                return
            cursor.proposals += 1
        _score_all(near, prior, chain)
        _measure(near, prior, chain, 1.0)
        cursor.proposals = 0


@inlined
def _prior_change(prior: Prior, chain: Chain, block: int) -> float:
    """What flipping `block` adds to the log prior; -inf if that is not allowed."""
    cursor, is_in = chain.cursor[0], chain.present[block]
    size, blocked = cursor.size + (-1 if is_in else 1), cursor.blocked
    fits = (
        size < prior.log_by_size.shape[1]
        and cursor.columns + prior.widths[block] <= prior.max_columns
    )
    if not prior.is_free[block] or not (is_in or (fits and chain.verdicts[block] == ALLOWED)):
        return -math.inf
    change = -prior.log_odds[block] if is_in else prior.log_odds[block]
    for entry in range(prior.first_dependant[block], prior.first_dependant[block + 1]):
        other = prior.dependants[entry]
        chain.present[block] = not is_in
        verdict = ruling(prior.rules, chain.present, other)
        chain.present[block] = is_in
        if chain.present[other] and verdict != ALLOWED:
            return -math.inf
        newly = int(verdict == LACKS_PARENTS) - int(chain.verdicts[other] == LACKS_PARENTS)
        blocked += newly
        change += newly * prior.log_blocked[other]
    return float(
        change + prior.log_by_size[blocked, size] - prior.log_by_size[cursor.blocked, cursor.size]
    )


@inlined
def _move(near: Any, prior: Prior, chain: Chain, block: int) -> None:
    cursor, enters = chain.cursor[0], not chain.present[block]
    flip(near, block, enters)
    chain.present[block], chain.by_block[IS_IN, block] = enters, enters
    # Members stay sorted, so that undoing a move restores their order.
    place = cursor.size
    if enters:
        while place > 0 and chain.members[place - 1] > block:
            chain.members[place] = chain.members[place - 1]
            place -= 1
        chain.members[place] = block
    else:
        for i in range(place - 1):
            if chain.members[i] >= block:
                chain.members[i] = chain.members[i + 1]
    sign = 1 if enters else -1
    cursor.size += sign
    cursor.columns += sign * prior.widths[block]
    for entry in range(prior.first_dependant[block], prior.first_dependant[block + 1]):
        other = prior.dependants[entry]
        verdict = ruling(prior.rules, chain.present, other)
        newly = int(verdict == LACKS_PARENTS) - int(chain.verdicts[other] == LACKS_PARENTS)
        chain.verdicts[other] = verdict
        cursor.blocked += newly
        cursor.log_prior += newly * prior.log_blocked[other]
    cursor.log_prior += sign * prior.log_odds[block]


@inlined
def _score_all(near: Any, prior: Prior, chain: Chain) -> float:
    """Fill in every block's ODDS. Returns the largest, or zero if that is more."""
    blocks, chunks = len(chain.present), chain.by_block.shape[1] // WIDTH
    cursor, table = chain.cursor[0], lanes.pointer(chain.by_block)
    by_size, size, room = (
        prior.log_by_size[cursor.blocked],
        cursor.size,
        prior.max_columns - cursor.columns,
    )
    up = by_size[size + 1] - by_size[size] if size + 1 < len(by_size) else -math.inf
    down = by_size[size - 1] - by_size[size] if size else -math.inf
    for chunk in range(chunks):  # What `_prior_change` gives for a block that no rule involves.
        log_odds, width = (
            lanes.pointer(prior.plain)[chunk],
            lanes.pointer(prior.plain)[chunks + chunk],
        )
        entering = lanes.where(width > room, -math.inf, up + log_odds)
        leaving = lanes.where(width < math.inf, down - log_odds, -math.inf)
        table[ODDS * chunks + chunk] = lanes.where(
            table[IS_IN * chunks + chunk] > 0.0, leaving, entering
        )
    for block in prior.ruled:
        chain.by_block[ODDS, block] = _prior_change(prior, chain, block)
    score_flips(near, chain.present, chain.by_block[ODDS], 0, blocks + 1)
    odds, largest = lanes.pointer(chain.by_block) + ODDS * chunks, lanes.full(0.0)
    for chunk in range(chunks):
        odds[chunk] += lanes.pointer(near.scores)[chunk] - near.scores[blocks]
        largest = lanes.maximum(odds[chunk], largest)
    return float(lanes.largest(largest))


@inlined
def _measure(near: Any, prior: Prior, chain: Chain, time: float) -> None:
    """Add the current model, held for this long, to the sums."""
    cursor, chunks = chain.cursor[0], chain.by_block.shape[1] // WIDTH
    cursor.steps += 1
    if time < 1e-30:
        return
    for chunk in range(chunks):
        row = lanes.pointer(chain.by_block) + chunk
        odds = row[ODDS * chunks]
        log_odds_in = lanes.where(row[IS_IN * chunks] > 0.0, -odds, odds)
        ratio = lane_math.exp(-lanes.maximum(odds, -odds))
        likelier = time / (1.0 + ratio)
        row[MASS * chunks] = mass = lanes.where(log_odds_in > 0.0, likelier, likelier * ratio)
        row[INCLUSION * chunks] += mass
        row[VARIANCE * chunks] += likelier * likelier * ratio * (1 / time)
        row[EXCLUSION * chunks] += lanes.where(log_odds_in > 0.0, likelier * ratio, likelier)
    add_coefficients(near, chain.present, chain.by_block[MASS], chain.centre, chain.coefficients)
    chain.by_size[cursor.size] += time
    cursor.time += time

    log_prior = cursor.log_prior + prior.log_by_size[cursor.blocked, cursor.size]
    log_weight = log_prior + near.scores[len(chain.present)]
    if log_weight > chain.draw_scores[LOG_WEIGHT, 0]:
        _write_model(chain, 0, log_weight, 0.0)
    cursor.until_tick -= time
    if cursor.until_tick < 0:
        ticks = cursor.tick * math.ceil(-cursor.until_tick / cursor.tick)
        _write_model(chain, cursor.draws, log_weight, ticks)
        cursor.until_tick += ticks
        cursor.draws += 1


@inlined
def _write_model(chain: Chain, row: int, log_weight: float, time: float) -> None:
    size = chain.cursor[0].size
    for i in range(size):
        chain.draws[row, i] = chain.members[i]
    chain.draws[row, size] = -1
    chain.draw_scores[LOG_WEIGHT, row], chain.draw_scores[TIME, row] = log_weight, time
