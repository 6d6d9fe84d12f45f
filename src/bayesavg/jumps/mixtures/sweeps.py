"""A sweep: change the number of components, then update the allocations and the parameters.

Jumps are judged on the likelihood summed over allocations (Cappé, Robert and Rydén 2003), so they
never wait for a lucky reallocation.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.streams import uniform
from bayesavg.jumps.mixtures import gibbs, likelihood, splits
from bayesavg.jumps.mixtures.algebra import gamma
from bayesavg.jumps.mixtures.state import OFFSET, Chain

FIXED, SPLIT_MERGE, BIRTH_DEATH = range(3)
_JUMPS = 8
_DURATION = 2.0
"""Of the birth-death process in each sweep. Births come at rate 1."""


@kernel
def advance(chain: Chain, method: int, trace: NDArray[np.int16], kept: Floats) -> int:
    """Run a sweep for each cell of `trace`, which gets k. Returns the rows of `kept` filled.

    After each row of the trace, a row of `kept` gets each component's mass, mean and factor.
    """
    scalars, filled, d = chain.scalars[0], 0, len(chain.points)
    for draw in range(len(trace)):
        for sweep in range(trace.shape[1]):
            likelihood.refresh(chain)
            if method == BIRTH_DEATH:
                _run_process(chain)
            for attempt in range(_JUMPS if method == SPLIT_MERGE else 0):
                _jump(chain, attempt % 2 == 0)
            likelihood.allocate(chain)
            likelihood.move_rounded(chain)
            gibbs.draw_parameters(chain)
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
def _jump(chain: Chain, splitting: bool) -> None:
    """One reversible jump. It would drop the first few of `order`, and add those after k."""
    scalars, order = chain.scalars[0], chain.order
    k, up = scalars.k, uniform(scalars) < 0.5
    new = k + 1 if up else k - 1
    log_ratio = chain.log_prior[new] - chain.log_prior[k]
    if log_ratio == -math.inf:
        return
    _swap(order, 0, int(uniform(scalars) * k))
    log_up = _split_or_merge(chain, up) if splitting else _birth_or_death(chain, up)
    log_ratio += log_up if up else -log_up
    dropped = int(splitting) + int(not up)
    for slot in order[k : new + dropped]:
        _evaluate(chain, slot)
    slots = order[dropped : new + dropped]
    proposed = likelihood.log_likelihood(chain.density, chain.notes, chain.mass, slots)
    if math.log(uniform(scalars)) < log_ratio + proposed - scalars.log_likelihood:
        for position in range(min(dropped, new)):
            _swap(order, position, new + dropped - 1 - position)
        scalars.k, scalars.log_likelihood = new, proposed


@inlined
def _split_or_merge(chain: Chain, up: bool) -> float:
    """Propose, and return the log ratio for the split, without the likelihood or k's prior."""
    order, k = chain.order, chain.scalars[0].k
    likeness = (len(chain.points) + 1) * 4.0 ** uniform(chain.scalars[0])
    if up:
        parent, one, two = order[0], order[k], order[k + 1]
        splits.split(chain, parent, one, two, likeness)
    else:
        _swap(order, 1, splits.choose_partner(chain))
        parent, one, two = order[k], order[0], order[1]
        splits.merge(chain, parent, one, two)
    fewer, others = (k, 1) if up else (k - 1, 2)
    choice = fewer * splits.pairing(chain, one, two, others, k)
    return math.log(choice) + splits.log_split_ratio(chain, parent, one, two, likeness)


@inlined
def _birth_or_death(chain: Chain, up: bool) -> float:
    """As `_split_or_merge`. A newborn is light, or many points would refuse it."""
    scalars = chain.scalars[0]
    scale = min(1.0, 30.0 ** uniform(scalars) * 2 / (scalars.rows + 1))
    slot = chain.order[scalars.k if up else 0]
    if up:
        _draw_from_prior(chain, slot, scale)
    return float(scalars.concentration * math.log(scale) + chain.mass[slot] * (1 / scale - 1))


@inlined
def _run_process(chain: Chain) -> None:
    """Stephens's (2000) process: births from the prior, and deaths at rates that balance them."""
    scalars, order, log_prior = chain.scalars[0], chain.order, chain.log_prior
    time = 0.0
    while True:
        k = scalars.k
        total = 1.0 if log_prior[k + 1] > -math.inf else 0.0
        victim, log_odds = -1, log_prior[k - 1] - log_prior[k]
        for position in range(k + 1 if log_odds > -math.inf else 0):
            # Each component in turn stands last and is left out, after a first pass with all.
            _swap(order, max(position - 1, 0), k - 1)
            slots = order[: k - 1 if position else k]
            value = likelihood.log_likelihood(chain.density, chain.notes, chain.mass, slots)
            _swap(order, max(position - 1, 0), k - 1)
            if position == 0:
                log_odds -= value
                continue
            rate = math.exp(min(log_odds + value, 600.0)) / k
            total += rate
            if uniform(scalars) * total < rate:
                victim = position - 1
        time -= math.log(uniform(scalars)) / total
        if not time < _DURATION:
            return
        if victim < 0:
            _draw_from_prior(chain, order[k], 1.0)
            _evaluate(chain, order[k])
        else:
            _swap(order, victim, k - 1)
        scalars.k += 1 if victim < 0 else -1


@inlined
def _draw_from_prior(chain: Chain, slot: int, mass_scale: float) -> None:
    scalars, moments = chain.scalars[0], chain.moments
    moments[:] = 0.0
    factors = chain.factors[slot]
    gibbs.draw_component(scalars, chain.mean[slot], factors, moments, chain.rate[0], chain.work)
    chain.mass[slot] = mass_scale * gamma(scalars, scalars.concentration)


@inlined
def _evaluate(chain: Chain, slot: int) -> None:
    row = chain.density[slot]
    likelihood.log_density(row, chain.points, chain.mean[slot], chain.factors[slot, 1])
    likelihood.exponentiate(row, chain.notes[OFFSET])


@inlined
def _swap(order: Ints, one: int, two: int) -> None:
    order[one], order[two] = order[two], order[one]
