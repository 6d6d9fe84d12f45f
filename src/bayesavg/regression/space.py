"""The models that a search may visit, and their prior probabilities.

A *block* is what enters or leaves as one: a term, or terms that enter together. Blocks are numbered
so that a rule only ever names earlier ones. A set of models is an integer array with a row for
each: its blocks in rising order, padded with -1.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints

_CELLS_PER_CHUNK = 2**20


class Listed(NamedTuple):
    """The user's own models, with a log prior for each on top of the model prior."""

    models: Ints
    log_prior: Floats


@dataclass(frozen=True, eq=False)
class ModelSpace:
    widths: Ints
    """The number of columns in each block."""
    required: Bools
    forbidden: Bools
    max_size: int
    max_columns: int
    log_by_size: Floats
    log_odds: Floats
    """Added to the log prior by each block that is in."""
    log_blocked: Floats
    """Added to the log prior by each block that lacks its parents."""
    parents: Mapping[int, tuple[tuple[int, ...], ...]] = field(default_factory=dict)
    """A block needs at least one member of each of its sets of parents."""
    rivals: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    conditional: bool = False
    """Whether a block that lacks its parents hands its prior mass to the model without it."""
    dilution: float = 0.0
    listed: Listed | None = None

    def __len__(self) -> int:
        return len(self.widths)

    @cached_property
    def starts(self) -> Ints:
        """Each block's first column, then the number of columns."""
        return np.concatenate([[0], np.cumsum(self.widths)])

    @cached_property
    def last_mention(self) -> dict[int, int]:
        """For each block that a rule names, the last block whose rule does so."""
        ruled = sorted(self.parents.keys() | self.rivals.keys())
        return {
            named: block
            for block in ruled
            for group in (*self.parents.get(block, ()), self.rivals.get(block, ()))
            for named in group
        }

    @cached_property
    def ancestors(self) -> dict[int, set[int]]:
        """For each block that has parents, in rising order: they, their parents, and so on."""
        lines: dict[int, set[int]] = {}
        for block in sorted(self.parents):
            parents = {parent for each in self.parents[block] for parent in each}
            lines[block] = parents.union(*(lines.get(parent, ()) for parent in parents))
        return lines

    @cached_property
    def log_by_blocked_and_size(self) -> Floats:
        """The size prior, by the number of blocks that lack their parents.

        Chipman's (1996) conditional prior draws a model freely and then drops such blocks, so
        each one sums the prior over its being drawn or not.
        """
        row, sizes = self.log_by_size, min(self.max_size, self.max_columns) + 1
        rows = [row[:sizes].copy()]
        for _ in self.parents:
            if self.conditional:
                row = np.append(np.logaddexp(row[:-1], row[1:]), -np.inf)
            rows.append(row[:sizes].copy())
        return np.array(rows)

    def restrict(self, required: Iterable[int] = (), forbidden: Iterable[int] = ()) -> Self:
        """The models with and without these blocks. Their log priors stay as they were."""
        must, must_not = self.required.copy(), self.forbidden.copy()
        must[list(required)] = True
        must_not[list(forbidden)] = True
        return replace(self, required=must, forbidden=must_not)

    @property
    def most_columns(self) -> int:
        """Of any model within the size cap, were there rows enough."""
        if self.listed is not None:
            return int(self.columns_in(self.listed.models).max(initial=0))
        return int(np.sort(self.widths)[::-1][: self.max_size].sum())

    def column_counts(self) -> set[int]:
        """Every number of columns that a model might have."""
        if self.listed is not None:
            return {0, *self.columns_in(self.listed.models).clip(0, self.max_columns).tolist()}
        most = min(self.max_columns, self.most_columns)
        reachable = 1
        for width in self.widths.tolist():
            reachable |= reachable << width & (2 << most) - 1
        return {k for k in range(most + 1) if reachable >> k & 1}

    def columns_in(self, models: Ints) -> Ints:
        return np.asarray(np.append(self.widths, 0)[models].sum(axis=1))

    def columns_of(self, blocks: Ints) -> Ints:
        widths = self.widths[blocks]
        firsts = np.repeat(self.starts[blocks] - (np.cumsum(widths) - widths), widths)
        return np.asarray(firsts + np.arange(len(firsts)))

    def sum_by_block(self, by_column: Floats) -> Floats:
        return np.add.reduceat(np.append(by_column, 0.0), self.starts)[:-1]

    def by_column_count(self, models: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Chunks of `models` that have equally many columns: their row numbers, and the columns."""
        counts = self.columns_in(models)
        for k in np.unique(counts).tolist():
            group = np.flatnonzero(counts == k)
            for rows in np.array_split(
                group, math.ceil(len(group) * (k + 1) ** 2 / _CELLS_PER_CHUNK)
            ):
                if len(rows):
                    yield (
                        rows,
                        self.columns_of(models[rows][models[rows] >= 0]).reshape(len(rows), k),
                    )

    def tally(self, models: Ints, upto: int) -> tuple[Ints, Floats]:
        """Among the first `upto` blocks: how many lack parents, and the log prior by block."""
        blocked = np.zeros(len(models), dtype=np.int64)
        log_prior = np.append(self.log_odds, 0.0)[models].sum(axis=1)
        if self.parents:
            present = to_dense(models, len(self))
            for block in (block for block in self.parents if block < upto):
                lacks = ~self._has_parents(present, block)
                blocked += lacks
                log_prior += lacks * self.log_blocked[block]
        return blocked, log_prior

    def log_prior(self, models: Ints) -> Floats:
        """Up to a constant, and before dilution."""
        blocked, by_block = self.tally(models, len(self))
        by_size: Floats = self.log_by_blocked_and_size[blocked, (models >= 0).sum(axis=1)]
        return by_block + by_size

    def has_the_shape(self, models: Ints) -> Bools:
        """Whether each model has every required block and no forbidden one, and is small enough."""
        required = np.append(self.required, False)[models].sum(axis=1) == self.required.sum()
        required &= ((models >= 0).sum(axis=1) <= self.max_size) & (
            self.columns_in(models) <= self.max_columns
        )
        return np.asarray(required & ~np.append(self.forbidden, False)[models].any(axis=1))

    def allows(self, models: Ints) -> Bools:
        allowed = self.has_the_shape(models)
        if self.parents or self.rivals:
            present = to_dense(models, len(self))
            allowed &= ~(present & ~self.prune(present.copy())).any(axis=1)
        return allowed

    def prune(self, present: Bools) -> Bools:
        """Clear, in order, the blocks that may not be in. Returns where each was allowed."""
        may = np.tile(~self.forbidden, (len(present), 1))
        present &= may
        for block in sorted(self.parents.keys() | self.rivals.keys()):
            if block in self.parents:
                may[:, block] &= self._has_parents(present, block)
            if block in self.rivals:
                may[:, block] &= ~present[:, self.rivals[block]].any(axis=1)
            present[:, block] &= may[:, block]
        return may

    def generate(self, upto: int) -> Iterator[Ints]:
        """Every allowed choice among the first `upto` blocks, in chunks of equal size."""
        blocks = np.arange(upto)
        required = np.append(np.flatnonzero(self.required[:upto]), upto)
        step = max(1, _CELLS_PER_CHUNK // max(1, len(self)))

        def descend(models: Ints) -> Iterator[Ints]:
            last = models.max(axis=1, initial=-1)
            next_required = required[np.searchsorted(required, last + 1)]
            if (finished := next_required == upto).any():
                yield models[finished]
            if models.shape[1] == self.max_size:
                return
            for start in range(0, len(models), step):
                at = slice(start, start + step)
                room = self.max_columns - self.columns_in(models[at])
                may = self.prune(to_dense(models[at], len(self)))[:, :upto]
                may &= (blocks > last[at, None]) & (blocks <= next_required[at, None])
                rows, added = np.nonzero(may & (self.widths[:upto] <= room[:, None]))
                yield from descend(np.column_stack([models[at][rows], added]))

        return descend(np.zeros((1, 0), dtype=np.int64))

    def _has_parents(self, present: Bools, block: int) -> Bools:
        sets = [present[:, parents].any(axis=1) for parents in self.parents[block]]
        return np.asarray(np.all(sets, axis=0))


def to_dense(models: Ints, blocks: int) -> Bools:
    present = np.zeros((len(models), blocks + 1), dtype=bool)
    present[np.arange(len(models))[:, None], models] = True
    return present[:, :-1]


def from_dense(present: Bools) -> Ints:
    sizes = present.sum(axis=1)
    models = np.full((len(present), sizes.max(initial=0)), -1)
    models[np.arange(models.shape[1]) < sizes[:, None]] = np.nonzero(present)[1]
    return models


def stack(parts: Iterable[Ints]) -> Ints:
    """Join sets of models, padding them to one width."""
    parts = list(parts)
    width = max((part.shape[1] for part in parts), default=0)
    models = np.full((sum(map(len, parts)), width), -1)
    start = 0
    for part in parts:
        models[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return models


def by_coefficient(by_block: Floats, widths: Ints, length: int, flat: float) -> Floats:
    """A block's value for each of its columns, then `flat` for any working columns that remain."""
    return np.append(np.repeat(by_block, widths), np.full(length - widths.sum(), flat))
