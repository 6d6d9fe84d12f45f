"""Lists the models, and packs them into blocks that run as one vector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.core.lanes import WIDTH

MOST_CELLS = 2**29
"""Models times terms. All subsets of 24 terms fit."""
MOST_COLUMNS = 500
_BATCH_SIZE = 2**13
"""Blocks times columns squared: a few milliseconds of work for each hundred rows."""


@dataclass(frozen=True)
class Batch:
    """Blocks of `WIDTH` consecutive models. Each block uses equally many columns in all."""

    blocks: Ints
    columns: Ints
    """(block, column): those that any of the block's models has, the intercept first."""

    def __getitem__(self, part: slice) -> "Batch":
        return Batch(self.blocks[part], self.columns[part])

    @property
    def models(self) -> Ints:
        """(block, lane). The last block may run past the last model."""
        return self.blocks[:, None] * WIDTH + np.arange(WIDTH)


@dataclass(frozen=True)
class Models:
    members: Bools
    """(model, term)."""
    widths: Ints
    """The columns of each term. The intercept is column 0, and belongs to none."""

    def __len__(self) -> int:
        return len(self.members)

    @property
    def first_columns(self) -> Ints:
        return 1 + np.cumsum(self.widths) - self.widths

    @cached_property
    def prior_inclusion(self) -> Floats:
        return np.asarray(self.members.mean(axis=0))

    @cached_property
    def most_terms(self) -> int:
        return int(self.members.sum(axis=1).max())

    def batches(self) -> list[Batch]:
        """The same batches whatever the rows and the workers, so sums keep their order."""
        starts = np.arange(0, len(self), WIDTH)
        used = self._by_column(np.logical_or.reduceat(self.members, starts))
        sizes, batches = used.sum(axis=1), []
        for size in np.unique(sizes).tolist():
            blocks = np.flatnonzero(sizes == size)
            whole = Batch(blocks, np.nonzero(used[blocks])[1].reshape(-1, size).copy())
            count = 1 + _BATCH_SIZE // size**2
            batches += [whole[start : start + count] for start in range(0, len(blocks), count)]
        return batches

    def mask(self, batch: Batch) -> Bools:
        """(block, column, lane): whether the lane's model has the column."""
        has = self._by_column(self.members[np.minimum(batch.models, len(self) - 1)])
        return np.take_along_axis(has.swapaxes(1, 2), batch.columns[:, :, None], axis=1)

    def _by_column(self, by_term: Bools) -> Bools:
        intercept = np.ones((*by_term.shape[:-1], 1), bool)
        return np.concatenate([intercept, np.repeat(by_term, self.widths, axis=-1)], axis=-1)


def subsets(parents: Sequence[Sequence[int]], always: Sequence[int], max_size: int | None) -> Bools:
    """Every model in which each term has its parents, which must come before it."""
    forced = sorted({*always, *(parent for term in always for parent in parents[term])})
    free = [term for term in range(len(parents)) if term not in forced]
    most = len(free) if max_size is None else min(max_size, len(free))
    orphans = sum(set(parents[term]) <= set(forced) for term in free)
    _check_count(sum(math.comb(orphans, size) for size in range(most + 1)), len(parents))
    members, sizes = np.isin(np.arange(len(parents)), forced)[None], np.zeros(1, np.int16)
    for term in free:
        able = (sizes < most) & members[:, list(parents[term])].all(axis=1)
        _check_count(len(members) + int(able.sum()), len(parents))
        members = np.concatenate([members, members[able]])
        members[len(sizes) :, term] = True
        sizes = np.concatenate([sizes, sizes[able] + 1])
    return members


def _check_count(models: int, terms: int) -> None:
    if models * terms > MOST_CELLS:
        raise InputError(
            f"These {terms} terms give more than the limit of {MOST_CELLS // terms:,} models. Set "
            "max_size, force some terms in with always, or give a list of formulas."
        )
