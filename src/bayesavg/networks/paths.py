"""Divides the sums over paths of sets among the workers.

The last few variables sort the sets into blocks. A path only adds variables, so blocks with equally
many of those cannot reach each other, and are summed side by side: one layer after another.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report, Runner
from bayesavg.networks import subset_sums
from bayesavg.networks.subset_sums import Steps, Tables, place_without

FEWEST_DIVIDED = 20
"""With fewer variables, the sums take seconds."""
_SORTING = 6
_SETS_A_CALL = 2048


class _Task(NamedTuple):
    forward: bool
    block: int
    known: Floats
    """So far, the sums of the block and of those that it can reach."""


def sum_paths(
    tables: Tables, scales: Floats, runner: Runner, label: str, both_ways: bool = True
) -> tuple[Floats, Floats]:
    """The sum of the paths into each set; and of those out of it, by their first variable."""
    count = len(tables.best)
    depth = _SORTING if count >= FEWEST_DIVIDED else 0
    into, out_of = np.zeros((2, 2**depth, len(scales) >> depth))
    into[0, 0] = out_of[-1, -1] = 1.0
    shares, sizes = np.zeros(tables.best.shape), np.bitwise_count(np.arange(2**depth))
    work = partial(_sum_block, tables, scales, depth)
    for layer in range(depth + 1):
        blocks = [(True, each) for each in np.flatnonzero(sizes == layer).tolist()]
        blocks += [(False, each) for each in np.flatnonzero(sizes == depth - layer).tolist()]
        blocks = [each for each in blocks if each[0] or both_ways]
        tasks = [
            _Task(True, each, into[[each]])
            if forward
            else _Task(False, each, out_of[_above(each, depth)])
            for forward, each in blocks
        ]
        total = 3.0 ** (count - depth) * sum(len(_above(each, depth)) for _, each in blocks)
        name = f"{label}, layer {layer + 1} of {depth + 1}" if depth else label
        for task, found in zip(tasks, runner.distribute(work, tasks, name, total), strict=True):
            if task.forward:
                into[task.block] = 0
                into[_above(task.block, depth)] += found[0]
            else:
                out_of[task.block] = found[0]
                for view, part in zip(_views(shares, task.block, depth), found[1:], strict=True):
                    view[:] = part
    return into.ravel(), shares


def _above(block: int, depth: int) -> Ints:
    """The block itself, and then those that it can reach."""
    return np.flatnonzero(np.arange(2**depth) & block == block)


def _views(shares: Floats, block: int, depth: int) -> list[Floats]:
    """The parts of `shares` that a block fills."""
    low = len(shares) - depth
    outside = [j for j in range(depth) if not block >> j & 1]
    return [
        shares[:low].reshape(low, 2**depth, -1)[:, block],
        *(shares[low + j].reshape(-1, 2**low)[place_without(block, j)] for j in outside),
    ]


def _sum_block(
    tables: Tables, scales: Floats, depth: int, task: _Task, report: Report
) -> list[Floats]:
    """Forward: what the block adds to those above it. Backward: its own sums, and its shares."""
    count, above, size = len(tables.best), _above(task.block, depth), len(scales) >> depth
    shape = (2, 2 ** ((count + 1) // 2))
    steps = Steps(np.zeros(shape, np.int64), *np.zeros((3, *shape)))
    sums, shares = np.zeros((len(scales), 2)), np.zeros(tables.best.shape)
    by_block = sums.reshape(-1, size, 2)
    by_block[above, :, 1] = scales.reshape(-1, size)[above]
    by_block[above[: len(task.known)], :, 0] = task.known
    first = size * (task.block if task.forward else 2**depth - 1 - task.block)
    for start in range(first, first + size, _SETS_A_CALL):
        stop = min(start + _SETS_A_CALL, first + size)
        if task.forward:
            subset_sums.sum_forward(tables, steps, sums, start, stop)
        else:
            subset_sums.sum_backward(tables, steps, sums, max(start, 1), stop, shares)
        sizes = np.bitwise_count(np.arange(start, stop))
        report(float((2.0 ** (count - sizes if task.forward else sizes)).sum()))
    if task.forward:
        return [by_block[above, :, 0]]
    parts = [by_block[task.block, :, 0], *_views(shares, task.block, depth)]
    return [each.copy() for each in parts] if depth else parts
