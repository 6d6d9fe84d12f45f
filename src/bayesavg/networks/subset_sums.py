"""Kernels for the exact sum over graphs (Tian and He 2009), with scores in bits.

Let A_j(U) be the total weight of j's parent sets within U. By inclusion and exclusion, the sum
over graphs is a sum over paths from the empty set to the full one, on which a step from U to
U + T has the weight -prod(-A_j(U) for j in T).

Weights differ by far more than floats can hold, and logs would lose the digits that the
cancellation needs. So A_j(U) is a mass times 2^floor(best_j(U)), and every step is rescaled by
whole powers of two, from the best score with which a graph on U can be completed.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined, kernel
from bayesavg.networks.sets import size

IMPOSSIBLE = -(2.0**46)
"""Stands for minus infinity, whose differences are undefined."""

# There are under 2^300 graphs, so what these two limits drop is under 2^-150 of the sum.
_HALVINGS = np.append(0.5 ** np.arange(450), 0.0)
_NEGLIGIBLE = 2.0**-500


class Tables(NamedTuple):
    """Both are (variable, set of the other variables)."""

    best: Floats
    mass: Floats


class Steps(NamedTuple):
    """The subsets of each half of the variables outside U, as (half, subset)."""

    members: Ints
    weights: Floats
    powers: Floats
    sums: Floats


@inlined
def without(members: int, variable: int) -> int:
    """A set's place in the tables of a variable that it does not hold."""
    below = (1 << variable) - 1
    return members & below | members >> 1 & ~below


place_without = without.py_func  # type: ignore[attr-defined]
"""The same, for Python."""


@inlined
def _halved(times: float) -> float:
    return float(_HALVINGS[np.uint32(min(times, len(_HALVINGS) - 1.0))])


@kernel
def gather_subsets(best: Floats, mass: Floats) -> None:
    """Turn each set's own score into the best of its subsets, and its mass, if any, into theirs."""
    bit = 1
    while bit < len(best):
        for start in range(0, len(best), 2 * bit):
            for place in range(start, start + bit):
                lower, upper = np.uint64(place), np.uint64(place + bit)
                top = max(best[lower], best[upper])
                if len(mass):
                    kept = mass[upper] * _halved(np.floor(top) - np.floor(best[upper]))
                    added = mass[lower] * _halved(np.floor(top) - np.floor(best[lower]))
                    mass[upper] = kept + added
                best[upper] = top
        bit *= 2


@kernel
def complete(best: Floats, placed: int, completions: Floats) -> None:
    """For each superset of `placed`, the best total score of the variables outside it."""
    full = len(completions) - 1
    completions[full], added = 0.0, full & ~placed
    while added:
        added = (added - 1) & ~placed
        members, top = placed | added, -math.inf
        for j in range(len(best)):
            if not members >> j & 1:
                top = max(top, best[j, without(members, j)] + completions[members | 1 << j])
        completions[members] = top


@inlined
def _list_steps(tables: Tables, members: int, steps: Steps) -> tuple[int, int]:
    """Fill `steps`, and return the length of each half."""
    left = len(tables.best) - size(members)
    lengths = (1 << (left + 1) // 2, 1 << left // 2)
    j = 0
    for half in range(2):
        steps.members[half, 0], steps.weights[half, 0], steps.powers[half, 0] = 0, 1.0, 0.0
        filled = 1
        while filled < lengths[half]:
            while members >> j & 1:
                j += 1
            place = without(members, j)
            mass, power = tables.mass[j, place], np.floor(tables.best[j, place])
            for i in range(filled):
                steps.members[half, filled + i] = steps.members[half, i] | 1 << j
                steps.weights[half, filled + i] = -steps.weights[half, i] * mass
                steps.powers[half, filled + i] = steps.powers[half, i] + power
            filled, j = 2 * filled, j + 1
    return lengths


@kernel
def sum_forward(tables: Tables, steps: Steps, sums: Floats, start: int, stop: int) -> None:
    """Sum the paths into each set: the graphs on it. `sums` is (set, [sum, scale])."""
    for members in range(start, stop):
        own = sums[members, 0]
        if abs(own) < _NEGLIGIBLE:
            continue
        inner, outer = _list_steps(tables, members, steps)
        for high in range(outer):
            base, weight = members | steps.members[1, high], -own * steps.weights[1, high]
            scale = sums[members, 1] - steps.powers[1, high]
            for low in range(inner):
                target = np.uint64(base | steps.members[0, low])
                shrink = _halved(scale - steps.powers[0, low] - sums[target, 1])
                sums[target, 0] += weight * steps.weights[0, low] * shrink
        sums[members, 0] = own  # Takes back the empty step.


@kernel
def sum_backward(
    tables: Tables, steps: Steps, sums: Floats, start: int, stop: int, shares: Floats
) -> None:
    """Sum the paths out of each set, from the largest. `shares[j]` gets those that begin with j."""
    for members in range(len(sums) - 1 - start, len(sums) - 1 - stop, -1):
        inner, outer = _list_steps(tables, members, steps)
        for low in range(inner):
            steps.sums[0, low] = 0.0
        for high in range(outer):
            base, weight = members | steps.members[1, high], -steps.weights[1, high]
            scale, total = sums[members, 1] - steps.powers[1, high], 0.0
            for low in range(inner):
                target = np.uint64(base | steps.members[0, low])
                shrink = _halved(scale - steps.powers[0, low] - sums[target, 1])
                term = weight * steps.weights[0, low] * shrink * sums[target, 0]
                steps.sums[0, low] += term
                total += term
            steps.sums[1, high] = total
        for half in range(2):
            length = (outer if half else inner) // 2
            while length:  # Fold the last variable's subsets onto the others'.
                j, total = size(steps.members[half, length] - 1), 0.0
                for i in range(length):
                    total += steps.sums[half, length + i]
                    steps.sums[half, i] += steps.sums[half, length + i]
                shares[j, without(members, j)] = total
                length //= 2
        sums[members, 0] = steps.sums[0, 0]


@kernel
def sum_parents(best: Floats, mass: Floats, chances: Floats, parents: Floats) -> None:
    """P(i is a parent), from the chance of each set being the variable's non-descendants."""
    for i in range(len(parents)):
        total = 0.0
        for upper in range(len(best)):
            if upper >> i & 1 and mass[upper] > 0:
                lower = upper ^ 1 << i
                shrink = _halved(np.floor(best[upper]) - np.floor(best[lower]))
                total += chances[upper] * (1 - mass[lower] * shrink / mass[upper])
        parents[i] = total
