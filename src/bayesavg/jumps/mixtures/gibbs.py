"""Updates that keep the allocations of points to components."""

import math
from typing import Any

from bayesavg.core import lanes
from bayesavg.core.arrays import Floats
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.streams import uniform
from bayesavg.jumps.mixtures.algebra import bartlett, divide, gamma, normal, square_root
from bayesavg.jumps.mixtures.state import LABEL, ZERO, Chain


@kernel
def tally(moments: Floats, points: Floats, labels: Floats, mean: Floats, label: float) -> None:
    """Sum about the present mean, which keeps the digits of a narrow component.

    A `label` halfway between two takes in both.
    """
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
def draw_covariance(
    scalars: Any, factors: Floats, root: Floats, shape: float, noise: Floats
) -> None:
    """Its inverse is matrix gamma, with this shape and a rate whose Cholesky factor is `root`."""
    bartlett(scalars, noise, shape - (len(root) - 1) / 2, 0.5)
    divide(factors[0], root, noise)
    divide(factors[1], noise, root)


@kernel
def draw_normal(scalars: Any, out: Floats, centre: Floats, root: Floats, count: float) -> None:
    """The mean of `count` normal points. `out` may be `centre`."""
    for i in range(len(out)):
        out[i] = centre[i]
    for j in range(len(out)):
        step = normal(scalars) / math.sqrt(count)
        for i in range(j, len(out)):
            out[i] += root[i, j] * step


@kernel
def draw_component(
    scalars: Any, mean: Floats, factors: Floats, moments: Floats, rate: Floats, work: Floats
) -> None:
    """Update a covariance and then a mean. With no points, both come from the prior."""
    d, scatter, proposal = len(mean), work[0], work[2, 0]
    count = moments[d, d]
    for i in range(d):
        for j in range(i + 1):
            scatter[i, j] = moments[i, j] / 2
        scatter[i, i] += rate[i]
    square_root(scatter, work[ZERO], work[ZERO], 0.5)
    draw_covariance(scalars, factors, scatter, scalars.shape + count / 2, work[1])
    if not count:
        for i in range(d):
            mean[i] = scalars.mean_sd * normal(scalars)
        return
    # The likelihood proposes the mean, and the prior, which is nearly flat, may refuse it.
    draw_normal(scalars, proposal, mean, factors[0], count)
    gain = 0.0
    for i in range(d):
        proposal[i] += moments[d, i] / count
        gain += (mean[i] ** 2 - proposal[i] ** 2) / (2 * scalars.mean_sd**2)
    u = uniform(scalars)
    if u < 1 + gain or u < math.exp(gain):
        for i in range(d):
            mean[i] = proposal[i]


@inlined
def draw_components(chain: Chain, recount: bool) -> None:
    """If `recount`, the number of empty ones is drawn afresh too. The labels then go stale.

    That is the telescoping step of Frühwirth-Schnatter, Malsiner-Walli and Grün (2021). With many
    columns, a birth among the points and a death far from them are both nearly always refused.
    """
    scalars, order, moments = chain.scalars[0], chain.order, chain.moments
    kept = 0
    for position in range(scalars.k):
        slot = order[position]
        tally(moments, chain.points, chain.notes[LABEL], chain.mean[slot], float(position))
        if moments[-1, -1] or not recount:
            order[position], order[kept], kept = order[kept], slot, kept + 1
            _draw_with_mass(chain, slot)
    if recount:
        scalars.k, moments[:], u = kept, 0.0, uniform(scalars)
        while u > chain.empties[kept, scalars.k]:
            _draw_with_mass(chain, order[scalars.k])
            scalars.k += 1


@inlined
def _draw_with_mass(chain: Chain, slot: int) -> None:
    scalars, moments, factors = chain.scalars[0], chain.moments, chain.factors[slot]
    draw_component(scalars, chain.mean[slot], factors, moments, chain.rate[0], chain.work)
    chain.mass[slot] = gamma(scalars, scalars.concentration + moments[-1, -1])


@inlined
def draw_scales(chain: Chain) -> None:
    """The total mass, and each column's rate."""
    scalars = chain.scalars[0]
    slots, whole = chain.order[: scalars.k], 0.0
    for slot in slots:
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
