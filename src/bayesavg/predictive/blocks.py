"""Walks over draws a few observations at a time, so that a large array is never copied whole."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.core.jit import kernel
from bayesavg.core.tasks import Report, Runner

_FEWEST_CELLS, _MOST_CELLS = 2**15, 2**18
_TILE = 16
_BLOCKS_PER_WORKER = 48
"""A worker holds a few copies of its block. With this many each, they stay a small part of all."""


class Draws(Protocol):
    """An array (chain, draw, observation), or something that computes its slices on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, key: tuple[slice, slice, slice], /) -> Any: ...


class NotFinite(InputError):
    """The layer that knows the observations' labels words this for the user."""

    def __init__(self, value: float, chain: int, draw: int, observation: int) -> None:
        super().__init__(value, chain, draw, observation)


def by_observation[Result](
    work: Callable[[slice], Result], draws: Draws, runner: Runner, label: str
) -> Iterator[Result]:
    """`work` on each block of observations. The blocks do not depend on the number of workers."""
    chains, length, count = draws.shape
    cells = np.clip(chains * length * count // _BLOCKS_PER_WORKER, _FEWEST_CELLS, _MOST_CELLS)
    step = max(1, int(cells) // (chains * length))
    blocks = [slice(first, min(first + step, count)) for first in range(0, count, step)]
    workers = int(np.clip(len(blocks) // _BLOCKS_PER_WORKER, 1, runner.workers))
    return replace(runner, workers=workers).map(
        functools.partial(_task, work), blocks, label, count
    )


def _task[Result](work: Callable[[slice], Result], at: slice, report: Report) -> Result:
    result = work(at)
    report(at.stop - at.start)
    return result


def read_block(draws: Draws, at: slice) -> tuple[Floats, Floats]:
    """A copy as (observation, draw), with the chains end to end; and each row's largest value."""
    block = draws[:, :, at]
    rows = np.empty((block.shape[2], *block.shape[:2]))
    if block.dtype in (np.float32, np.float64) and block.flags.aligned:
        _transpose(np.asarray(block), rows)
    else:
        rows[:] = np.moveaxis(block, 2, 0)
    rows = rows.reshape(len(rows), -1)
    peaks = rows.max(axis=1)
    if not (np.isfinite(peaks).all() and np.isfinite(rows.min())):
        row, place = np.argwhere(~np.isfinite(rows))[0].tolist()
        chain, draw = divmod(place, block.shape[1])
        raise NotFinite(rows[row, place], chain, draw, at.start + row)
    return rows, peaks


@kernel
def _transpose(block: Any, rows: Floats) -> None:
    """In tiles, so that each cache line is fetched once, and several are on their way at a time."""
    chains, length, count = block.shape
    for chain in range(chains):
        for first in range(0, length, _TILE):
            for row in range(count):
                source, target = block[chain, first : first + _TILE, row], rows[row, chain, first:]
                for draw in range(len(source)):
                    target[draw] = source[draw]
