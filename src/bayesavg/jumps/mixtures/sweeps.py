"""A sweep: change the number of components, then update the allocations and the parameters.

Most jumps are judged on the likelihood summed over allocations (Cappé, Robert and Rydén 2003), so
they never wait for a lucky reallocation.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.streams import uniform
from bayesavg.jumps.mixtures import births, gibbs, likelihood, sketch, sorting, splits
from bayesavg.jumps.mixtures.plan import Plan
from bayesavg.jumps.mixtures.state import Chain

_BIRTH, _SPLIT, _TRANSFER = range(3)
"""Each is also how many components the move drops, unless it lowers k."""


@kernel
def advance(
    chain: Chain, sketched: Chain, plan: Plan, trace: NDArray[np.int16], kept: Floats
) -> int:
    """Run a sweep for each cell of `trace`, which gets k. Returns the rows of `kept` filled.

    After each row of the trace, a row of `kept` gets each component's mass, mean and factor.
    """
    scalars, filled, d = chain.scalars[0], 0, len(chain.points)
    for draw in range(len(trace)):
        for sweep in range(trace.shape[1]):
            likelihood.refresh(chain)
            if plan.duration:
                births.run_process(chain, plan.duration)
            _jumps(chain, sketched, plan)
            likelihood.allocate(chain)
            peels = _attempts(scalars, plan.peels)
            for attempt in range(peels + _attempts(scalars, plan.sortings)):
                sorting.split_or_merge(chain, attempt < peels)
            likelihood.move_rounded(chain)
            gibbs.draw_components(chain, plan.recount > 0)
            gibbs.draw_scales(chain)
            trace[draw, sweep] = scalars.k
        for slot in chain.order[: scalars.k]:
            kept[filled, 0] = chain.mass[slot]
            for i in range(d):
                kept[filled, 1 + i] = chain.mean[slot, i]
                for j in range(d):
                    kept[filled, 1 + d + i * d + j] = chain.factors[slot, 0, i, j]
            filled += 1
    return filled


@inlined
def _attempts(scalars: Any, mean: float) -> int:
    return int(mean + uniform(scalars))


@inlined
def _jumps(chain: Chain, sketched: Chain, plan: Plan) -> None:
    """On the sketch, and then on the rows. The order is random, so that they can be reversed."""
    scalars, total = chain.scalars[0], plan.births + plan.splits + plan.transfers
    if plan.births:
        births.choose_nursery(chain)
    k, level = scalars.k, sketch.enter(chain, sketched) if plan.sketched else 0.0
    for stage in range(0 if plan.sketched else 1, 2):  # One call of _jump halves the compiling.
        own = chain if stage else sketched
        for _ in range(_attempts(scalars, total if stage else plan.sketched)):
            u = total * uniform(scalars)
            _jump(
                own,
                _BIRTH
                if u < plan.births
                else _SPLIT
                if u < plan.births + plan.splits
                else _TRANSFER,
            )
        if not stage:
            sketch.leave(chain, level, k)


@inlined
def _jump(chain: Chain, move: int) -> None:
    """One Metropolis step. It would drop the first few of `order`, and add those after k."""
    scalars, order = chain.scalars[0], chain.order
    k, up = scalars.k, uniform(scalars) < 0.5
    new = k if move == _TRANSFER else k + 1 if up else k - 1
    log_ratio, dropped = chain.log_prior[new] - chain.log_prior[k], move + (new < k)
    if log_ratio == -math.inf or dropped > k:
        return
    _swap(order, 0, int(uniform(scalars) * k))
    if dropped == 2:
        _swap(order, 1, splits.choose_partner(chain))
    if move == _TRANSFER:
        log_ratio = _transfer(chain, up)
    else:
        log_up = _split_or_merge(chain, up) if move == _SPLIT else _birth_or_death(chain, up)
        log_ratio += log_up if up else -log_up
    if not log_ratio > -math.inf:
        return
    for slot in order[k : new + dropped]:
        likelihood.evaluate(chain, slot)
    slots = order[dropped : new + dropped]
    proposed = likelihood.log_likelihood(chain, slots)
    if math.log(uniform(scalars)) < log_ratio + proposed - scalars.log_likelihood:
        for position in range(min(dropped, new)):
            _swap(order, position, new + dropped - 1 - position)
        scalars.k, scalars.log_likelihood = new, proposed


@inlined
def _split_or_merge(chain: Chain, up: bool) -> float:
    """Propose, and return the log ratio for the split, without the likelihood or k's prior."""
    scalars, order = chain.scalars[0], chain.order
    k, d = scalars.k, len(chain.points)
    likeness = (d + 1) * (2 + math.sqrt(scalars.rows) / 3) ** uniform(scalars)
    if up:
        parent, one, two = order[0], order[k], order[k + 1]
        splits.split(chain, parent, one, two, likeness)
    else:
        parent, one, two = order[k], order[0], order[1]
        splits.merge(chain, parent, one, two)
    fewer, others = (k, 1) if up else (k - 1, 2)
    choice = fewer * splits.pairing(chain, one, two, others, k)
    return math.log(choice) + splits.log_split_ratio(chain, parent, one, two, likeness)


@inlined
def _birth_or_death(chain: Chain, up: bool) -> float:
    """As `_split_or_merge`."""
    slot = chain.order[chain.scalars[0].k if up else 0]
    if up:
        births.draw_newborn(chain, slot)
    return births.log_birth_ratio(chain, slot)


@inlined
def _transfer(chain: Chain, up: bool) -> float:
    """Propose, and return the log ratio without the likelihood."""
    scalars, order = chain.scalars[0], chain.order
    k, size = scalars.k, 0.1 * (3 / math.sqrt(scalars.rows + 1)) ** uniform(scalars)
    ratio = splits.transfer(chain, size if up else -size)
    before = splits.pairing(chain, order[0], order[1], 2, k)
    return ratio + math.log(splits.pairing(chain, order[k], order[k + 1], 2, k) / before)


@inlined
def _swap(order: Ints, one: int, two: int) -> None:
    order[one], order[two] = order[two], order[one]
