"""Updates that keep the number of components."""

import math
from typing import Any

from bayesavg.core import lanes
from bayesavg.core.arrays import Floats
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.streams import uniform
from bayesavg.jumps.mixtures.algebra import bartlett, divide, gamma, normal, square_root
from bayesavg.jumps.mixtures.state import LABEL, ZERO, Chain


@kernel
def tally(moments: Floats, points: Floats, labels: Floats, mean: Floats, label: int) -> None:
    """Sum about the present mean, which keeps the digits of a narrow component."""
    d, blocks, x = len(mean), len(labels) // lanes.WIDTH, lanes.pointer(points)
    for i in range(d):
        for j in range(i + 1):
            count, first, second = lanes.full(0.0), lanes.full(0.0), lanes.full(0.0)
            for block in range(blocks):
                gap = lanes.pointer(labels)[block] - label
                own = lanes.where(gap * gap < 0.5, 1.0, 0.0)
                z = own * (x[i * blocks + block] - mean[i])
                count, first = count + own, first + z
                second += z * (x[j * blocks + block] - mean[j])
            moments[i, j] = lanes.total(second)
            moments[d, i], moments[d, d] = lanes.total(first), lanes.total(count)


@kernel
def draw_component(
    scalars: Any, mean: Floats, factors: Floats, moments: Floats, rate: Floats, work: Floats
) -> None:
    """Update a covariance and then a mean. With no points, both come from the prior."""
    d, scatter, noise, proposal = len(mean), work[0], work[1], work[2, 0]
    count = moments[d, d]
    for i in range(d):
        for j in range(i + 1):
            scatter[i, j] = moments[i, j] / 2
        scatter[i, i] += rate[i]
    square_root(scatter, work[ZERO], work[ZERO], 0.5)
    bartlett(scalars, noise, scalars.shape + (count - d + 1) / 2, 0.5)
    divide(factors[0], scatter, noise)
    divide(factors[1], noise, scatter)
    # The likelihood proposes the mean, and the prior, which is nearly flat, may refuse it.
    gain = 0.0
    for i in range(d):
        noise[0, i] = normal(scalars)
        proposal[i] = scalars.mean_sd * noise[0, i]
        if count:
            proposal[i] = mean[i] + moments[d, i] / count
            for j in range(i + 1):
                proposal[i] += factors[0, i, j] * noise[0, j] / math.sqrt(count)
            gain += (mean[i] ** 2 - proposal[i] ** 2) / (2 * scalars.mean_sd**2)
    u = uniform(scalars)
    if u < 1 + gain or u < math.exp(gain):
        for i in range(d):
            mean[i] = proposal[i]


@inlined
def draw_parameters(chain: Chain) -> None:
    scalars = chain.scalars[0]
    slots, whole = chain.order[: scalars.k], 0.0
    for position in range(scalars.k):
        slot, moments = slots[position], chain.moments
        tally(moments, chain.points, chain.notes[LABEL], chain.mean[slot], position)
        factors = chain.factors[slot]
        draw_component(scalars, chain.mean[slot], factors, moments, chain.rate[0], chain.work)
        chain.mass[slot] = gamma(scalars, scalars.concentration + moments[-1, -1])
        whole += chain.mass[slot]
    # The data bear on the weights only: the total mass keeps its prior.
    rescale = gamma(scalars, scalars.concentration * scalars.k) / whole
    for slot in slots:
        chain.mass[slot] *= rescale
    for column in range(len(chain.points)):
        precision = scalars.rate_rate
        for slot in slots:
            for i in range(column, len(chain.points)):
                precision += chain.factors[slot, 1, i, column] ** 2
        rate = gamma(scalars, scalars.rate_shape + scalars.k * scalars.shape) / precision
        if rate > chain.rate[1, column]:
            chain.rate[0, column] = rate
