"""Births and deaths of components: one at a time, or as a process in continuous time."""

import math

from bayesavg.core.jit import inlined
from bayesavg.core.streams import uniform
from bayesavg.jumps.mixtures import algebra, gibbs, likelihood
from bayesavg.jumps.mixtures.state import Chain


@inlined
def choose_nursery(chain: Chain) -> None:
    """Pick, whatever the state, the law of the next births: the prior, or one suited to the data.

    There a newborn lies among the points, and is light, since many points refuse a heavy one.
    """
    scalars, nursery = chain.scalars[0], chain.nursery
    pull = min(1.0, 3 * uniform(scalars))
    scalars.birth_mass = min(1.0, 15 * 4.0 ** uniform(scalars) / (scalars.rows + 1))
    scalars.log_birth_volume = scalars.concentration * math.log(scalars.birth_mass)
    for i in range(len(chain.points)):
        narrowing = pull * chain.outline[1, i]
        nursery[0, i], nursery[1, i] = (
            pull * chain.outline[0, i],
            scalars.mean_sd * math.exp(narrowing),
        )
        scalars.log_birth_volume += narrowing


@inlined
def draw_newborn(chain: Chain, slot: int) -> None:
    scalars, mean = chain.scalars[0], chain.mean[slot]
    chain.moments[:] = 0.0
    gibbs.draw_component(
        scalars, mean, chain.factors[slot], chain.moments, chain.rate[0], chain.work
    )
    for i in range(len(mean)):
        mean[i] = chain.nursery[0, i] + chain.nursery[1, i] * mean[i] / scalars.mean_sd
    chain.mass[slot] = scalars.birth_mass * algebra.gamma(scalars, scalars.concentration)


@inlined
def log_birth_ratio(chain: Chain, slot: int) -> float:
    """A component's prior density over its density as a newborn."""
    scalars, mean = chain.scalars[0], chain.mean[slot]
    ratio = scalars.log_birth_volume + chain.mass[slot] * (1 / scalars.birth_mass - 1)
    for i in range(len(mean)):
        z = (mean[i] - chain.nursery[0, i]) / chain.nursery[1, i]
        ratio += (z * z - (mean[i] / scalars.mean_sd) ** 2) / 2
    return float(ratio)


@inlined
def run_process(chain: Chain, duration: float) -> None:
    """Stephens's (2000) process: births at rate 1, and deaths at rates that balance them."""
    scalars, order, log_prior = chain.scalars[0], chain.order, chain.log_prior
    choose_nursery(chain)
    while True:
        k = scalars.k
        total = 1.0 if log_prior[k + 1] > -math.inf else 0.0
        victim, next_value = -1, 0.0
        log_odds = log_prior[k - 1] - log_prior[k] - scalars.log_likelihood
        for position in range(k if log_odds > -math.inf else 0):
            slot = order[position]
            order[position] = order[k - 1]
            value = likelihood.log_likelihood(chain, order[: k - 1])
            order[position] = slot
            rate = math.exp(min(log_odds + value - log_birth_ratio(chain, slot), 600.0)) / k
            total += rate
            if uniform(scalars) * total < rate:
                victim, next_value = position, value
        duration += math.log(uniform(scalars)) / total
        if not duration > 0:
            return
        if victim < 0:
            draw_newborn(chain, order[k])
            likelihood.evaluate(chain, order[k])
            next_value = likelihood.log_likelihood(chain, order[: k + 1])
        else:
            order[victim], order[k - 1] = order[k - 1], order[victim]
        scalars.k, scalars.log_likelihood = k + 1 if victim < 0 else k - 1, next_value
