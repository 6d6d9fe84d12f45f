"""Prior probabilities in a space without rules, from recursions over model size."""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.weights import log_sum
from bayesavg.regression.space import ModelSpace


class Mass(NamedTuple):
    """How prior or posterior mass is spread over a space. The fields are those of `Averages`."""

    log_mass: float
    inclusion: Floats
    exclusion: Floats
    size: Floats


def prior_mass(space: ModelSpace) -> Mass | None:
    """None if the space is empty."""
    blocks, sizes = len(space), space.max_size + 1
    log_in = np.where(space.forbidden, -math.inf, space.log_odds)
    log_out = np.where(space.required, -math.inf, 0.0)
    # before[t, q] sums over ways to take q of the first t blocks, and after[t, q] over the rest.
    before, after = np.full((2, blocks + 1, sizes + 1), -math.inf)
    before[0, 0], after[blocks, :sizes] = 0.0, space.log_by_size[:sizes]
    for t in range(blocks):
        before[t + 1] = np.logaddexp(before[t] + log_out[t], np.roll(before[t], 1) + log_in[t])
        before[t + 1, -1] = -math.inf
    for t in reversed(range(blocks)):
        after[t, :-1] = np.logaddexp(after[t + 1, :-1] + log_out[t], after[t + 1, 1:] + log_in[t])
    by_size = before[blocks, :sizes] + after[blocks, :sizes]
    if (total := log_sum(by_size)) == -math.inf:
        return None
    paths = before[:-1, :-1] - total
    inclusion = np.exp(paths + log_in[:, None] + after[1:, 1:]).sum(axis=1)
    exclusion = np.exp(paths + log_out[:, None] + after[1:, :-1]).sum(axis=1)
    size = np.pad(np.exp(by_size - total), (0, blocks + 1 - sizes))
    return Mass(total, inclusion, exclusion, size)
