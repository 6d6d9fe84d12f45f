"""A few hundred weighted points that stand in for many rows of one column.

Jumps cost little on them. Many are made in a row, and the true likelihood then accepts or refuses
the outcome, so the posterior stays exact: the surrogate transition method.
"""

import math

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.jit import inlined
from bayesavg.core.streams import uniform
from bayesavg.jumps.mixtures import likelihood
from bayesavg.jumps.mixtures.state import Chain

_RANKS, _GAPS = 96, 32


def sketch_of(values: Floats) -> Floats:
    """Points and their weights: two for each bin, with its mean and variance.

    Bins end at the widest gaps, and hold fewer rows towards the tails.
    """
    values = np.sort(values)
    reach = math.sqrt(math.log(len(values) / 4))
    ranks = [len(values) * math.erfc(z) / 2 for z in np.linspace(-reach, reach, _RANKS - 1)]
    gaps = np.argpartition(np.diff(values), -_GAPS)[-_GAPS:] + 1
    bins = np.split(values, np.union1d(np.ceil(ranks).astype(int).clip(1, len(values) - 1), gaps))
    mean, sd, count = np.array([(each.mean(), each.std(), len(each)) for each in bins]).T
    return np.hstack([[mean - sd, count / 2], [mean + sd, count / 2]])


@inlined
def enter(chain: Chain, sketch: Chain) -> float:
    """Save the components and turn to the sketch. Returns the level that `leave` must pass."""
    scalars = chain.scalars[0]
    for position in range(scalars.k):
        slot, saved = chain.order[position], chain.saved[position]
        saved[0], saved[1], saved[2] = (
            chain.mass[slot],
            chain.mean[slot, 0],
            chain.factors[slot, 0, 0, 0],
        )
    level = likelihood.with_offsets(chain) + math.log(uniform(scalars))
    likelihood.refresh(sketch)
    return float(level - scalars.log_likelihood)


@inlined
def leave(chain: Chain, level: float, k: int) -> None:
    """Keep the components that the sketch led to, or else go back to the k that were saved."""
    scalars = chain.scalars[0]
    level += scalars.log_likelihood
    likelihood.refresh(chain)
    if likelihood.with_offsets(chain) > level:
        return
    scalars.k = k
    for position in range(k):
        slot, saved = chain.order[position], chain.saved[position]
        chain.mass[slot], chain.mean[slot, 0] = saved[0], saved[1]
        chain.factors[slot, 0, 0, 0], chain.factors[slot, 1, 0, 0] = saved[2], 1 / saved[2]
    likelihood.refresh(chain)
