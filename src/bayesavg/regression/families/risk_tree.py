"""Sums over Cox risk sets, for risks that differ by any factor.

Running sums would underflow, or lose their digits when a late entrant is subtracted. Here the
times are the leaves of a binary tree, and a row adds to the few nodes that just cover its spell at
risk. Each node has its own scale, the largest risk at or above it, so nothing is ever subtracted.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.jit import inlined

PEAK, TOTAL = range(2)
_NO_RISK = -1e300


class RiskTree(NamedTuple):
    first: Ints
    stop: Ints
    """Each row's first leaf, and the one after its last."""
    nodes: Floats
    """Node i has children 2i and 2i + 1. The second half are the leaves."""


def risk_tree(first: Ints, stop: Ints, times: int) -> RiskTree:
    return RiskTree(first + times, stop + times, np.zeros((2, 2 * times)))


@inlined
def _next_cover(low: int, high: int) -> tuple[int, int, int]:
    """One of the nodes that cover those from `low` up to `high`, and the range that is left."""
    while not (low | high) & 1:
        low >>= 1
        high >>= 1
    if low & 1:
        return low, low + 1, high
    return high - 1, low, high - 1


@inlined
def set_scales(tree: RiskTree, eta: Floats, log_scales: Floats) -> None:
    """Each time's scale is the largest risk in its set."""
    peak, times = tree.nodes[PEAK], tree.nodes.shape[1] // 2
    for node in range(len(peak)):
        peak[node] = _NO_RISK
    for i in range(len(tree.first)):
        low, high = tree.first[i], tree.stop[i]
        while low < high:
            node, low, high = _next_cover(low, high)
            peak[node] = max(peak[node], eta[i])
    for node in range(1, len(peak)):
        peak[node] = max(peak[node], peak[node >> 1])
    for time in range(times):
        log_scales[time] = peak[times + time]


@inlined
def sum_by_time(tree: RiskTree, eta: Floats, weight: Floats, values: Floats, sums: Floats) -> None:
    """At each time, and on its scale: risk * weight * value, summed over the rows at risk."""
    peak, total, times = tree.nodes[PEAK], tree.nodes[TOTAL], tree.nodes.shape[1] // 2
    for node in range(len(total)):
        total[node] = 0.0
    for i in range(len(tree.first)):
        low, high = tree.first[i], tree.stop[i]
        while low < high:
            node, low, high = _next_cover(low, high)
            total[node] += weight[i] * values[i] * math.exp(eta[i] - peak[node])
    for node in range(2, len(total)):
        total[node] += total[node >> 1] * math.exp(peak[node >> 1] - peak[node])
    for time in range(times):
        sums[time] = total[times + time]


@inlined
def sum_by_row(tree: RiskTree, eta: Floats, hazards: Floats, sums: Floats) -> None:
    """Each row's risk times the hazards of its spell, which come on each time's scale."""
    peak, total, times = tree.nodes[PEAK], tree.nodes[TOTAL], tree.nodes.shape[1] // 2
    for node in range(times):
        total[node], total[times + node] = 0.0, hazards[node]
    for node in range(len(total) - 1, 1, -1):
        total[node >> 1] += total[node] * math.exp(peak[node >> 1] - peak[node])
    for i in range(len(tree.first)):
        low, high = tree.first[i], tree.stop[i]
        sums[i] = 0.0
        while low < high:
            node, low, high = _next_cover(low, high)
            sums[i] += total[node] * math.exp(eta[i] - peak[node])
