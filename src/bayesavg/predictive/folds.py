"""Ways to split rows into those that a model is fitted to and those that it must predict.

Rows that share a *unit* stay together. A unit is a row, a group, or a point in time.
"""

from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Ints
from bayesavg.core.errors import InputError

NEVER_TESTED = -1


class Folds(NamedTuple):
    of_row: Ints
    """The fold that tests each row."""
    in_order: bool = False
    """Whether each fold may learn only from the earlier ones."""

    @property
    def number(self) -> int:
        return int(self.of_row.max()) + 1

    def split(self, fold: int) -> tuple[Ints, Ints]:
        """The training rows and the test rows."""
        trains = self.of_row < fold if self.in_order else self.of_row != fold
        return np.flatnonzero(trains), np.flatnonzero(self.of_row == fold)


def at_random(units: Ints, count: int, strata: Ints | None, seed: int) -> Folds:
    """Folds of nearly equal size. `strata`, by unit, are spread evenly over them."""
    sizes = np.bincount(units)
    order, of_unit = _shuffled(len(sizes), strata, seed), np.empty(len(sizes), dtype=np.int64)
    if sizes.min() == sizes.max():
        of_unit[order] = np.arange(len(sizes)) % count
    else:
        filled = np.zeros(count, dtype=np.int64)
        for unit in order[np.argsort(-sizes[order], kind="stable")].tolist():
            of_unit[unit] = emptiest = filled.argmin()
            filled[emptiest] += sizes[unit]
    return Folds(of_unit[units])


def held_out(units: Ints, share: float, strata: Ints | None, seed: int) -> Folds:
    """One test set, of this share of the units."""
    order = _shuffled(int(units.max()) + 1, strata, seed)
    tested = _tested(len(order), share)
    of_unit = np.full(len(order), NEVER_TESTED)
    of_unit[order[(2 * np.arange(tested) + 1) * len(order) // (2 * tested)]] = 0
    return Folds(of_unit[units])


def in_time_order(times: Ints, count: int, share: float) -> Folds:
    """The last `share` of the times, cut into `count` runs or as many as there are."""
    total = int(times.max()) + 1
    tested = _tested(total, share)
    place = times - (total - tested)
    return Folds(np.where(place < 0, NEVER_TESTED, place * min(count, tested) // tested), True)


def _tested(total: int, share: float) -> int:
    if total < 2:
        raise InputError("Validation needs at least two rows, groups or times; there is one.")
    return min(max(round(total * share), 1), total - 1)


def _shuffled(count: int, strata: Ints | None, seed: int) -> Ints:
    order = np.random.default_rng(seed).permutation(count)
    return order if strata is None else order[np.argsort(strata[order], kind="stable")]
