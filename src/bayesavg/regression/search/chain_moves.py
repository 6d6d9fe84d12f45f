"""A chain's moves: one flip, or a jump through several at once."""

import math
from typing import Any

from bayesavg.core.jit import inlined
from bayesavg.core.streams import uniform
from bayesavg.regression.families.neighbours import flip, is_ready, score_flips
from bayesavg.regression.rules import ALLOWED, LACKS_PARENTS, ruling
from bayesavg.regression.search.chain_state import IS_IN, ODDS, Chain, Prior


@inlined
def prior_change(prior: Prior, chain: Chain, block: int) -> float:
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
def move(near: Any, prior: Prior, chain: Chain, block: int) -> None:
    flip(near, block, not chain.present[block])
    _note(prior, chain, block)


@inlined
def _note(prior: Prior, chain: Chain, block: int) -> None:
    """Flip a block as far as the prior is concerned."""
    cursor, enters = chain.cursor[0], not chain.present[block]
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
def jump(near: Any, prior: Prior, chain: Chain) -> bool:
    """A Metropolis move that flips an interaction with some ancestors, or trades it for another.

    Under heredity, single flips cannot reach an interaction whose parents are useless without it.
    Returns False, with nothing changed, if the workshop must first prepare some blocks.
    """
    cursor, flips, blocks = chain.cursor[0], chain.flips, len(chain.present)
    rewind, size, before = cursor.random, cursor.size, _log_prior(prior, chain)
    count, is_trade = _propose(prior, chain)
    threshold, leaving, columns = math.log(uniform(cursor)), 0, cursor.columns
    for i in range(count):  # Those that leave go first.
        block = flips[i]
        columns += -prior.widths[block] if chain.present[block] else prior.widths[block]
        if chain.present[block]:
            flips[i], flips[leaving] = flips[leaving], block
            leaving += 1
    if (
        not count
        or size + count - 2 * leaving >= prior.log_by_size.shape[1]
        or columns > prior.max_columns
    ):
        return True
    for i in range(count):
        _note(prior, chain, flips[i])
    gain = _log_prior(prior, chain) - before + (math.log(size / cursor.size) if is_trade else 0.0)
    for i in range(count):
        is_legal = not chain.present[flips[i]] or chain.verdicts[flips[i]] == ALLOWED
        for entry in range(prior.first_dependant[flips[i]], prior.first_dependant[flips[i] + 1]):
            other = prior.dependants[entry]
            is_legal &= not chain.present[other] or chain.verdicts[other] == ALLOWED
        gain = gain if is_legal else -math.inf
    for i in range(count - 1, -1, -1):
        _note(prior, chain, flips[i])
    if gain == -math.inf:
        return True

    score_flips(near, chain.present, chain.by_block[ODDS], blocks, blocks + 1)
    score, done, is_prepared = near.scores[blocks], 0, True
    gain -= score
    while done < count and score > -math.inf and is_prepared:
        block = flips[done]
        chain.by_block[ODDS, block] = 0.0
        is_prepared = done < leaving or is_ready(near, block)
        if is_prepared and (done >= leaving or done == count - 1):
            score_flips(near, chain.present, chain.by_block[ODDS], block, block + 1)
            score = near.scores[block]
        if is_prepared and score > -math.inf and (done < count - 1 or gain + score > threshold):
            move(near, prior, chain, block)
            done += 1
        else:
            score = -math.inf
    for i in range(done - 1 if done < count else -1, -1, -1):
        move(near, prior, chain, flips[i])
    if not is_prepared:
        for i in range(leaving, count):
            flips[i - leaving] = flips[i]
        cursor.random, cursor.waiting = rewind, count - leaving
    return is_prepared


@inlined
def _propose(prior: Prior, chain: Chain) -> tuple[int, bool]:
    """Fill `flips`. Only the choice of a member to trade is not symmetric."""
    cursor, count = chain.cursor[0], 0
    first = second = prior.children[int(uniform(cursor) * len(prior.children))]
    is_trade = uniform(cursor) < 0.5
    if is_trade:
        second = chain.members[int(uniform(cursor) * cursor.size)] if cursor.size else first
        has_parents = prior.first_ancestor[second + 1] > prior.first_ancestor[second]
        is_free = prior.is_free[first] and prior.is_free[second]
        if chain.present[first] or first == second or not (has_parents and is_free):
            return 0, False
    for turn in range(1 + is_trade):
        own, other = (second, first) if turn else (first, second)
        if prior.is_free[own]:
            chain.flips[count], count = own, count + 1
        for entry in range(prior.first_ancestor[own], prior.first_ancestor[own + 1]):
            ancestor = prior.ancestors[entry]
            is_shared = ancestor == other
            for each in range(prior.first_ancestor[other], prior.first_ancestor[other + 1]):
                is_shared |= is_trade and prior.ancestors[each] == ancestor
            if prior.is_free[ancestor] and not is_shared and uniform(cursor) < 0.5:
                chain.flips[count], count = ancestor, count + 1
    return count, is_trade


@inlined
def _log_prior(prior: Prior, chain: Chain) -> float:
    cursor = chain.cursor[0]
    return float(cursor.log_prior + prior.log_by_size[cursor.blocked, cursor.size])
