"""Splits, merges and transfers between two components, all of which keep two moments.

With weights w and 1 - w, a point v of the unit ball, and a matrix beta variable U:

    mean₂ - mean₁ = L v / sqrt(w (1 - w))       where L L' is the parent's covariance
    w Σ₁ = C U C',  (1 - w) Σ₂ = C (I - U) C'   where C C' = L (I - v v') L'

For one column this is the bijection of Richardson and Green (1997).
"""

import math

from bayesavg.core.jit import inlined
from bayesavg.core.streams import uniform
from bayesavg.jumps.mixtures import algebra, gibbs
from bayesavg.jumps.mixtures.state import IDENTITY, ZERO, Chain


@inlined
def split(chain: Chain, parent: int, one: int, two: int, likeness: float) -> None:
    """Fill two slots. The larger `likeness` is, the closer their covariances tend to be."""
    scalars, mean, work = chain.scalars[0], chain.mean, chain.work
    root, within, pooled, d = chain.factors[parent, 0], work[0], work[1], mean.shape[1]
    w, v, length = algebra.beta_2_2(scalars), pooled[0], 0.0
    for i in range(d):
        v[i] = algebra.normal(scalars)
        length += v[i] ** 2
    stretch = algebra.beta_2_2(scalars) / math.sqrt(length * w * (1 - w))
    for i in range(d):
        gap = 0.0
        for j in range(i + 1):
            gap += root[i, j] * v[j] * stretch
        mean[one, i], mean[two, i] = mean[parent, i] - (1 - w) * gap, mean[parent, i] + w * gap
        for j in range(i + 1):
            within[i, j] = -w * (1 - w) * gap * (mean[two, j] - mean[one, j])
    algebra.square_root(within, root, root, 0.5)
    for child in range(2):
        share = 1 - w if child else w
        algebra.bartlett(scalars, work[2 + child], (d - 1) / 2 + likeness * share, -0.5)
    pooled[:] = 0.0
    algebra.square_root(pooled, work[2], work[3], 0.5)
    algebra.divide(within, within, pooled)
    for child in range(2):
        slot, share = (two, 1 - w) if child else (one, w)
        chain.mass[slot] = share * chain.mass[parent]
        factors = chain.factors[slot]
        algebra.multiply(factors[0], within, work[2 + child], math.sqrt(0.5 / share))
        algebra.divide(factors[1], work[IDENTITY], factors[0])


@inlined
def merge(chain: Chain, parent: int, one: int, two: int) -> None:
    mean, root = chain.mean, chain.factors[parent, 0]
    chain.mass[parent] = chain.mass[one] + chain.mass[two]
    w = chain.mass[one] / chain.mass[parent]
    for i in range(len(root)):
        gap = mean[two, i] - mean[one, i]
        mean[parent, i] = mean[two, i] - w * gap
        for j in range(i + 1):
            root[i, j] = w * (1 - w) * gap * (mean[two, j] - mean[one, j])
    algebra.square_root(root, chain.factors[one, 0], chain.factors[two, 0], w)
    algebra.divide(chain.factors[parent, 1], chain.work[IDENTITY], root)


@inlined
def log_split_ratio(chain: Chain, parent: int, one: int, two: int, likeness: float) -> float:
    """The components' prior ratio, times the Jacobian, over the density of (w, v, U)."""
    d, mass, whitener = chain.mean.shape[1], chain.mass[parent], chain.factors[parent, 1]
    product, radius = chain.mass[one] * chain.mass[two] / mass**2, 0.0
    for i in range(d):
        z = 0.0
        for j in range(i + 1):
            z += whitener[i, j] * (chain.mean[two, j] - chain.mean[one, j])
        radius += product * z * z
    radius = math.sqrt(radius)
    ratio = (
        math.log(mass / (72 * product * (1 - radius)))
        + (d - 2) * math.log(radius)
        + math.log(2)
        + d * (d + 1) / 4 * math.log(math.pi)
        - math.lgamma(d / 2)
        - d * (d + 2) / 2 * math.log(product)
    )
    log_within = 0.0
    for place, slot in enumerate((parent, one, two)):
        log_volume = algebra.log_determinant(chain.factors[slot, 0])
        log_prior = _log_prior(chain, slot, log_volume)
        if place == 0:
            log_within = 2 * log_volume + math.log1p(-(radius**2))
            ratio += log_volume + (d + 1) / 2 * log_within - log_prior
            shape, sign = d - 1 + likeness, -1.0
        else:
            share = chain.mass[slot] / mass
            shape, sign = (d - 1) / 2 + likeness * share, 1.0
            log_part = d * math.log(share) + 2 * log_volume - log_within
            ratio += log_prior - (shape - (d + 1) / 2) * log_part
        for i in range(d):
            ratio += sign * math.lgamma(shape - i / 2)
    return float(ratio)


@inlined
def transfer(chain: Chain, share: float) -> float:
    """Move a share of the first two components' mass, lumped at a random point, between them.

    Their joint moments stay, so where they overlap this takes far longer steps than Gibbs does.
    The results fill the two slots after k. Returns the log prior ratio, with the Jacobian, which
    is NaN if a component gave more than it had.
    """
    scalars, order, mean, d = chain.scalars[0], chain.order, chain.mean, chain.mean.shape[1]
    parent, point, ratio = order[scalars.k + 2], chain.work[0, 0], 0.0
    merge(chain, parent, order[0], order[1])
    gibbs.draw_normal(scalars, point, mean[parent], chain.factors[parent, 0], 1.0)
    for side in range(2):
        old, new = order[side], order[scalars.k + side]
        lump, root = (2 * side - 1) * share * chain.mass[parent], chain.factors[new, 0]
        chain.mass[new] = chain.mass[old] + lump
        w = lump / chain.mass[new]
        for i in range(d):
            gap = point[i] - mean[old, i]
            mean[new, i] = mean[old, i] + w * gap
            for j in range(i + 1):
                root[i, j] = w * (1 - w) * gap * (point[j] - mean[old, j])
        algebra.square_root(root, chain.work[ZERO], chain.factors[old, 0], w)
        algebra.divide(chain.factors[new, 1], chain.work[IDENTITY], root)
        ratio += d * (d + 3) / 2 * math.log(1 - w)
        for sign, slot in ((1, new), (-1, old)):
            ratio += sign * _log_prior(chain, slot, algebra.log_determinant(chain.factors[slot, 0]))
    return ratio


@inlined
def _log_prior(chain: Chain, slot: int, log_volume: float) -> float:
    """The density of a component's mass, mean and covariance."""
    scalars, mass, d = chain.scalars[0], chain.mass[slot], chain.mean.shape[1]
    total = (scalars.concentration - 1) * math.log(mass) - mass - scalars.log_normaliser
    for j in range(d):
        rate = chain.rate[0, j]
        total += scalars.shape * math.log(rate) - (chain.mean[slot, j] / scalars.mean_sd) ** 2 / 2
        for i in range(j, d):
            total -= rate * chain.factors[slot, 1, i, j] ** 2
    return float(total - (2 * scalars.shape + d + 1) * log_volume)


@inlined
def _affinity(chain: Chain, one: int, two: int) -> float:
    distance = 1e-60
    for i in range(chain.mean.shape[1]):
        distance += (chain.mean[one, i] - chain.mean[two, i]) ** 2
    return 1 / distance


@inlined
def choose_partner(chain: Chain) -> int:
    """A position in `order` to merge with the first. Near ones are likelier."""
    total, chosen = 0.0, 1
    for position in range(1, chain.scalars[0].k):
        affinity = _affinity(chain, chain.order[0], chain.order[position])
        total += affinity
        if uniform(chain.scalars[0]) * total < affinity:
            chosen = position
    return chosen


@inlined
def pairing(chain: Chain, one: int, two: int, start: int, stop: int) -> float:
    """P(two | one) + P(one | two) under `choose_partner`, if the rest are `order[start:stop]`."""
    mutual = first = second = _affinity(chain, one, two)
    for slot in chain.order[start:stop]:
        first += _affinity(chain, one, slot)
        second += _affinity(chain, two, slot)
    return mutual / first + mutual / second
