"""Prepares the tree of linear models for its kernel, and collects what the kernel finds."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesavg.core import lanes
from bayesavg.core.arrays import Bools, Floats, Ints, r_factor
from bayesavg.core.lanes import WIDTH
from bayesavg.core.tasks import Report
from bayesavg.core.weights import pool_moments
from bayesavg.priors.evidence import Evidence
from bayesavg.regression.census import Census
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.posterior import Averages
from bayesavg.regression.rules import pack_rules
from bayesavg.regression.search import tree_algebra as algebra
from bayesavg.regression.search import tree_kernel
from bayesavg.regression.search.reservoir import Reservoir
from bayesavg.regression.search.tree_state import (
    CURSOR,
    Batches,
    Tree,
    Walk,
    factor_row,
    moment_row,
    plan_memory,
)
from bayesavg.regression.space import ModelSpace, from_dense, to_dense

_RIDGE = 1e-14
"""Stacked under the data, so that aliased models stay finite until they are given no weight."""
_MODELS_PER_PREFIX = 1024
_USUAL_PREFIXES = 2**16
_MOST_MODELS_PER_PREFIX = 2**25
"""A batch is then seconds of work. Past that, prefixes multiply until they fill their table."""
_PREFIX_CELLS = 2**24
_SECONDS_PER_CALL = 0.02


def prefix_length(census: Census) -> int:
    """Enough levels to fill the lanes many times over, and few enough to cost little."""
    wanted = min(max(census.models / _MODELS_PER_PREFIX, 2 * WIDTH), _USUAL_PREFIXES)
    for level, count in enumerate(census.partial):
        is_short = census.models <= count * _MOST_MODELS_PER_PREFIX
        if count >= wanted and (is_short or count * level >= _PREFIX_CELLS):
            return level
    return len(census.partial)


def tree_seconds(space: ModelSpace, census: Census) -> float:
    """Roughly the time on one core. A step costs the square of the columns left to decide."""
    left = (space.starts[-1] - space.starts[: len(census.growing)]).astype(float)
    visits = np.array(census.growing)
    prefix = prefix_length(census)
    if prefix:
        visits[:prefix] = [*census.partial, census.models][prefix]
    # Rules and caps make prefixes unlike, which leaves lanes idle.
    idleness = (3 if space.last_mention else 1) * (
        8 if 3 * min(space.max_size, space.max_columns) < len(space) else 1
    )
    return 4.5e-10 * idleness * float(visits @ (space.widths[: len(left)] * (4 + left**2)))


def tree_bytes(space: ModelSpace, census: Census) -> int:
    """The memory that each worker needs."""
    return 8 * WIDTH * plan_memory(space, prefix_length(census))[-1].end


class TreeSearch:
    """Scores every model of a space, for the linear family."""

    def __init__(
        self, family: Gaussian, space: ModelSpace, evidence: Evidence, census: Census
    ) -> None:
        determinant = float(space.dilution + evidence.determinant)
        own = space.sum_by_block(family.own_log_pivots)
        space = replace(space, log_odds=space.log_odds - determinant * own)
        self._space, self._evidence, self._rules = space, evidence, pack_rules(space)
        self._prefix = prefix_length(census)
        self._levels, self._leaves, layout = plan_memory(space, self._prefix)
        needs_pivots = family.may_be_aliased or determinant != 0
        self._tree = Tree(
            _root_factor(family.stacked(np.arange(len(family.x))[None])[0]),
            space.log_by_blocked_and_size,
            determinant,
            family.aliased_below if needs_pivots else 0.0,
            space.max_size,
            space.max_columns,
            layout,
        )
        self._seconds = tree_seconds(space, census)
        per_model = self._seconds / census.models
        self._steps = 1 + int(_SECONDS_PER_CALL / max(per_model, 1e-9) / WIDTH)

    def tasks(self) -> Iterator[Ints]:
        """Sets of batches, each an array of prefixes by (batch, lane)."""
        space, upto = self._space, self._prefix
        if not (chunks := list(zip(*map(self._describe, space.generate(upto)), strict=True))):
            return iter(())
        self._present, self._start, self._log_prior = map(np.concatenate, chunks)
        watched = [block for block, last in space.last_mention.items() if block < upto <= last]
        batches = _group_alike(np.column_stack([self._start, self._present[:, watched]]))
        # The count never depends on the workers, so neither does the rounding.
        count = int(min(len(batches), max(min(self._seconds / 1e-3, 8), self._seconds / 0.25, 1)))
        return (batches[first::count] for first in range(count))

    def run(
        self, chosen: Ints, reservoir: Reservoir, random: np.random.Generator, report: Report
    ) -> Averages | None:
        taken = np.ascontiguousarray(self._present[chosen].transpose(0, 2, 1), dtype=float)
        log_prior = np.where(chosen < 0, -math.inf, self._log_prior[chosen])
        # Spare lanes repeat the first, with no weight.
        taken = np.where(chosen[:, None] < 0, taken[:, :, :1], taken)
        batches = Batches(taken, log_prior, random.random(chosen.shape), self._start[chosen[:, 0]])
        walk = self._new_walk(2048 + sum(reservoir.quota), int(random.integers(2**63)))
        cursor = walk.cursor[0]
        while cursor["batch"] < len(chosen):
            cursor["best_floor"] = reservoir.best_floor
            cursor["priority_floor"] = reservoir.priority_floor
            counted = cursor["count"]
            tree_kernel.walk(self._tree, self._rules, self._evidence, batches, walk, self._steps)
            report(cursor["count"] - counted)
            found = cursor["found"]
            if 2 * found > len(walk.found_scores) or cursor["batch"] == len(chosen):
                log_weight, uniform, lane = walk.found_scores[:found].T
                present = walk.found_blocks[:found]
                present[:, : self._prefix] = self._present[chosen.ravel()[lane.astype(int)]]
                reservoir.add(from_dense(present), log_weight, uniform)
                cursor["found"] = 0
        return self._averages(walk) if cursor["count"] else None

    def _describe(self, prefixes: Ints) -> tuple[Bools, Ints, Floats]:
        """Their blocks, the counts of `Batches.start`, and their log priors."""
        blocked, log_prior = self._space.tally(prefixes, self._prefix)
        present = to_dense(prefixes, self._prefix)
        counts = present.sum(axis=1), self._space.columns_in(prefixes), blocked
        return present, np.column_stack(counts), log_prior

    def _new_walk(self, room: int, seed: int) -> Walk:
        blocks, at = len(self._space), self._tree.at
        memory = lanes.zeros(at.end)
        memory[at.strides] = 101 + 2 * np.arange(WIDTH)
        cursor = np.zeros(1, CURSOR)
        cursor["level"], cursor["random"], cursor["log_scale"] = -1, seed, -1e300
        present, found = np.zeros(blocks, dtype=bool), np.empty((room, blocks), dtype=bool)
        levels, leaves = self._levels.copy(), self._leaves.copy()
        return Walk(memory, levels, leaves, cursor, present, np.empty((room, 3)), found)

    def _averages(self, walk: Walk) -> Averages:
        space, at = self._space, self._tree.at
        total = walk.memory[at.total :]
        mass = total[algebra.MASS].sum()
        columns = np.arange(space.starts[-1], 0, -1)
        high, low = np.maximum.outer(columns, columns), np.minimum.outer(columns, columns)
        covariances = total[moment_row(high) + algebra.COVARIANCE + low]
        mean, covariance = pool_moments(
            total[algebra.MASS] / mass,
            total[moment_row(columns) + algebra.MEAN].T,
            np.moveaxis(covariances / (total[algebra.MASS] + 1e-300), -1, 0),
        )
        shares = total.sum(axis=1) / mass
        size, tallies = np.split(shares[at.by_size - at.total :], [at.tallies - at.by_size])
        tops, firsts = columns[space.starts[:-1]], np.ix_(space.starts[:-1], space.starts[:-1])
        inclusion = shares[moment_row(tops) + algebra.INCLUSION]
        exclusion, noise = tallies[factor_row(tops)], shares[moment_row(0) + algebra.NOISE]
        joint = tallies[(factor_row(high) + low)[firsts]] + np.diag(inclusion)
        log_mass = float(walk.cursor["log_scale"][0]) + math.log(mass)
        count = int(walk.cursor["count"][0])
        return Averages(log_mass, count, inclusion, exclusion, joint, size, noise, mean, covariance)


def _root_factor(reduced: Floats) -> Floats:
    size = reduced.shape[1]
    triangle = r_factor(np.vstack([reduced, _RIDGE * np.eye(size)]))[::-1, ::-1]
    diagonal = np.diag(triangle)
    factor = triangle / diagonal[:, None]
    np.fill_diagonal(factor, diagonal**2)
    return np.asarray(factor[np.tril_indices(size)])


def _group_alike(keys: Ints) -> Ints:
    """Row numbers in batches of `WIDTH`, padded with -1, such that a batch's rows are equal."""
    order = np.lexsort(keys.T)
    ordered = keys[order]
    is_first = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))[: len(keys)]
    position = np.arange(len(keys))
    lane = (position - np.maximum.accumulate(position * is_first)) % WIDTH
    batches = np.full((np.count_nonzero(lane == 0), WIDTH), -1)
    batches[np.cumsum(lane == 0) - 1, lane] = order
    return batches
