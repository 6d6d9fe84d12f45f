"""The mixture's likelihood, summed over allocations, a vector of points at a time."""

import math

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.core.streams import uniform
from bayesavg.jumps.mixtures.algebra import log_determinant
from bayesavg.jumps.mixtures.state import LABEL, OFFSET, WEIGHT, Chain

_IMPOSSIBLE = -1e9
"""The log density of a point that no component reaches."""


@kernel
def log_density(out: Floats, points: Floats, mean: Floats, whitener: Floats) -> None:
    """Of one normal component, less the constant."""
    blocks, x = len(out) // lanes.WIDTH, lanes.pointer(points)
    peak = log_determinant(whitener)
    for block in range(blocks):
        squares = lanes.full(0.0)
        for i in range(len(mean)):
            z = lanes.full(0.0)
            for j in range(i + 1):
                z += (x[j * blocks + block] - mean[j]) * whitener[i, j]
            squares += z * z
        lanes.pointer(out)[block] = peak - 0.5 * squares


@kernel
def exponentiate(row: Floats, offsets: Floats) -> None:
    values, offset = lanes.pointer(row), lanes.pointer(offsets)
    for block in range(len(row) // lanes.WIDTH):
        values[block] = lane_math.exp(lanes.minimum(values[block] - offset[block], 600.0))


@kernel
def _summed(density: Floats, notes: Floats, mass: Floats, slots: Ints, weighted: bool) -> float:
    blocks, values = density.shape[1] // lanes.WIDTH, lanes.pointer(density)
    live, whole = lanes.pointer(notes[WEIGHT]), 0.0
    for slot in slots:
        whole += mass[slot]
    # A running product, with its exponent kept apart, needs only one logarithm.
    product, octaves = lanes.full(1.0), lanes.full(0.0)
    for block in range(blocks):
        total = lanes.full(0.0)
        for slot in slots:
            total += values[slot * blocks + block] * mass[slot]
        total = lanes.where(live[block] > 0.0, total * (1 / whole), 1.0)
        if weighted:
            octave = live[block] * lane_math.log(lanes.maximum(total, 1e-300)) * (1 / math.log(2))
        else:
            product *= lanes.maximum(total, 1e-300)
            octave = lanes.exponent(product)
            product *= lanes.power_of_two(-octave)
        octaves += lanes.where(total > 1e-300, octave, _IMPOSSIBLE)
    return float(lanes.total(octaves * math.log(2) + lane_math.log(product)))


@inlined
def log_likelihood(chain: Chain, slots: Ints) -> float:
    """Of the mixture of these slots, less the offsets."""
    return _summed(chain.density, chain.notes, chain.mass, slots, chain.weighted)


@inlined
def with_offsets(chain: Chain) -> float:
    """The present log likelihood, in a unit that `refresh` does not change."""
    offsets, weights = lanes.pointer(chain.notes[OFFSET]), lanes.pointer(chain.notes[WEIGHT])
    total = lanes.full(0.0)
    for block in range(chain.notes.shape[1] // lanes.WIDTH):
        total += offsets[block] * weights[block]
    return float(chain.scalars[0].log_likelihood + lanes.total(total))


@inlined
def evaluate(chain: Chain, slot: int) -> None:
    """A proposed component's densities, in the units of the others."""
    row = chain.density[slot]
    log_density(row, chain.points, chain.mean[slot], chain.factors[slot, 1])
    exponentiate(row, chain.notes[OFFSET])


@inlined
def refresh(chain: Chain) -> None:
    """Recompute every density, in units of each point's largest, so that none underflows."""
    slots, offset = chain.order[: chain.scalars[0].k], lanes.pointer(chain.notes[OFFSET])
    for position in range(len(slots)):
        slot = slots[position]
        log_density(chain.density[slot], chain.points, chain.mean[slot], chain.factors[slot, 1])
        row = lanes.pointer(chain.density[slot])
        for block in range(chain.density.shape[1] // lanes.WIDTH):
            offset[block] = lanes.maximum(offset[block], row[block]) if position else row[block]
    for slot in slots:
        exponentiate(chain.density[slot], chain.notes[OFFSET])
    chain.scalars[0].log_likelihood = log_likelihood(chain, slots)


@inlined
def allocate(chain: Chain) -> None:
    """Draw each point's component."""
    scalars, labels = chain.scalars[0], chain.notes[LABEL]
    slots, blocks = chain.order[: scalars.k], len(labels) // lanes.WIDTH
    values, drawn = lanes.pointer(chain.density), lanes.pointer(labels)
    for row in range(scalars.rows):
        labels[row] = uniform(scalars)
    for block in range(blocks):
        total = lanes.full(0.0)
        for slot in slots:
            total += values[slot * blocks + block] * chain.mass[slot]
        rest, label = total * drawn[block], lanes.full(0.0)
        for slot in slots[:-1]:
            rest -= values[slot * blocks + block] * chain.mass[slot]
            label += lanes.where(rest > 0.0, 1.0, 0.0)
        drawn[block] = lanes.where(lanes.pointer(chain.notes[WEIGHT])[block] > 0.0, label, -1.0)


@inlined
def move_rounded(chain: Chain) -> None:
    """Offer a third of the rounded values new places in their intervals."""
    scalars, points = chain.scalars[0], chain.points
    for cell in range(int(3 * uniform(scalars)), len(chain.rounded), 3):
        row, column = int(chain.rounded[cell, 0]), int(chain.rounded[cell, 1])
        slot = chain.order[int(chain.notes[LABEL, row])]
        new = chain.rounded[cell, 2] + chain.rounded[cell, 3] * uniform(scalars)
        gain = 0.0
        for i in range(column, len(points)):
            z, step = 0.0, chain.factors[slot, 1, i, column] * (new - points[column, row])
            for j in range(i + 1):
                z += chain.factors[slot, 1, i, j] * (points[j, row] - chain.mean[slot, j])
            gain -= step * (z + step / 2)
        u = uniform(scalars)
        if u < 1 + gain or u < math.exp(gain):
            points[column, row] = new
