"""Markov chains over models, for any family.

Both samplers measure in the same way. At each step they find every block's probability of being
in, given all the others, and average those rather than the visits (Rao-Blackwellisation).
"""

import math
from typing import Any

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.lanes import WIDTH
from bayesavg.core.streams import uniform
from bayesavg.regression.families.neighbours import add_coefficients, is_ready, score_flips
from bayesavg.regression.rules import LACKS_PARENTS, ruling
from bayesavg.regression.search.chain_moves import jump, move, prior_change
from bayesavg.regression.search.chain_state import (
    CLOCK,
    DRIFT,
    EXCLUSION,
    FLIPS,
    INCLUSION,
    IS_IN,
    JUMP_RATE,
    LOG_WEIGHT,
    MASS,
    ODDS,
    RATE,
    TIME,
    VARIANCE,
    Chain,
    Prior,
)


@kernel
def enter(near: Any, prior: Prior, chain: Chain, blocks: Ints) -> None:
    """Start from the empty model, and move to this one."""
    for block in range(len(chain.present)):
        chain.verdicts[block] = ruling(prior.rules, chain.present, block)
        if chain.verdicts[block] == LACKS_PARENTS:
            chain.cursor[0].blocked += 1
            chain.cursor[0].log_prior += prior.log_blocked[block]
    for block in blocks:
        move(near, prior, chain, block)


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
        if cursor.jumping and not jump(near, prior, chain):
            return
        cursor.jumping, shift = False, _score_all(near, prior, chain)
        stay = lane_math.exp(lanes.full(-shift))
        total, soonest = lanes.full(0.0), lanes.full(math.inf)
        for chunk in range(chunks):
            row = table + chunk
            leave, is_in = lane_math.exp(row[ODDS * chunks] - shift), row[IS_IN * chunks]
            rate = exploration * (stay + leave) + lanes.where(is_in > 0.0, stay, leave)
            other = stay * lanes.pointer(prior.plain)[JUMP_RATE * chunks + chunk]
            row[RATE * chunks] = rate = lanes.where(row[ODDS * chunks] > -math.inf, rate, other)
            total += rate
            soonest = lanes.minimum(row[CLOCK * chunks] / rate, soonest)
        wait, chosen = -lanes.largest(-soonest), -1
        for chunk in range(chunks if wait < math.inf else 0):
            row = table + chunk
            lane = lanes.first(row[CLOCK * chunks] / row[RATE * chunks] < wait * (1 + 1e-15))
            if lane < WIDTH:
                chosen = chunk * WIDTH + lane
                break
        if (
            0 <= chosen < len(chain.present)
            and not chain.present[chosen]
            and not is_ready(near, chosen)
        ):
            chain.flips[0], cursor.waiting = chosen, 1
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
            cursor.jumping = chosen == len(chain.present)
            if not cursor.jumping:
                move(near, prior, chain, chosen)


@kernel
def run_mc3(near: Any, prior: Prior, chain: Chain, steps: int, swap_chance: float) -> None:
    """Metropolis moves that add, drop or swap a block (Madigan and York 1995).

    A step is as many proposals as there are blocks, and then a measurement.
    """
    cursor, blocks = chain.cursor[0], len(chain.present)
    while cursor.steps < steps and cursor.draws < len(chain.draws):
        while cursor.jumping < len(prior.children):
            if not jump(near, prior, chain):
                return
            cursor.jumping += 1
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
                change = prior_change(prior, chain, leaving)
                if change == -math.inf:
                    cursor.proposals += 1
                    continue
                threshold -= change
                move(near, prior, chain, leaving)
            threshold -= prior_change(prior, chain, block)
            chain.by_block[ODDS, block] = -threshold
            score_flips(near, chain.present, chain.by_block[ODDS], block, block + 1)
            accepted = near.scores[block] - before > threshold
            must_wait = accepted and not chain.present[block] and not is_ready(near, block)
            if accepted and not must_wait:
                current = near.scores[block]
                move(near, prior, chain, block)
            elif leaving >= 0:
                move(near, prior, chain, leaving)
            if must_wait:
                cursor.random, chain.flips[0], cursor.waiting = rewind, block, 1
                return
            cursor.proposals += 1
        _score_all(near, prior, chain)
        _measure(near, prior, chain, 1.0)
        cursor.proposals = cursor.jumping = 0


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
    for chunk in range(chunks):  # What `prior_change` gives for a block that no rule involves.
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
        chain.by_block[ODDS, block] = prior_change(prior, chain, block)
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
