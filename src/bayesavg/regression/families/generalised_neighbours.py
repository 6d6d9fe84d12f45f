"""The neighbourhood of a generalised linear or Cox model: exact fits, remembered.

A chain keeps returning to the same few models, so most scores are found in a hash table. A new
model's fit starts from the current one's estimates.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core import lanes
from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.jit import inlined
from bayesavg.priors.coefficients import LIMIT_DF
from bayesavg.priors.evidence import Evidence, Scorer, look_up_lanes
from bayesavg.regression.families import neighbours, newton, objective
from bayesavg.regression.families.addresses import address_of, call_at
from bayesavg.regression.families.generalised import Generalised
from bayesavg.regression.families.neighbours import generic, room_for
from bayesavg.regression.families.objective import Bench, Model
from bayesavg.regression.space import ModelSpace

STATE = np.dtype(
    [(name, np.int64) for name in ("key", "k", "used", "entries", "fits", "flips", "failures")]
)
_COLUMN, _ESTIMATE, _MEAN, _VARIANCE = range(4)
"""An entry holds a score and a count of coefficients, then these for each coefficient."""


class Fitting(NamedTuple):
    """What `newton.fit_many` takes, for one model at a time."""

    kind: Any
    model: Model
    bench: Bench
    columns: Ints
    results: Any
    inverses: Floats
    effects: Floats
    no_guide: Floats
    estimates: Floats
    """By working column: the start, and then the result."""

    @classmethod
    def of(cls, kind: Any, model: Model, size: int) -> "Fitting":
        bench, columns = objective.new_bench(kind, model, size), np.zeros((1, size), dtype=np.int64)
        found = np.zeros(1, newton.RESULT), np.zeros((1, size, size)), np.zeros((1, size))
        return cls(kind, model, bench, columns, *found, np.zeros((0, 0)), np.zeros(len(model.x)))


class Remembered(NamedTuple):
    scores: Floats
    fitting: Fitting
    fit_many: int
    """The kernel's address."""
    evidence: Evidence
    dilution: float
    starts: Ints
    block_keys: Ints
    state: Any
    members: Ints
    keys: Ints
    places: Ints
    """Where each key's entry is in `entries`; 0 for a free slot."""
    entries: Floats
    found: Ints
    """The entry of each flip, and of the current model."""
    room: int


@generic.define(neighbours.is_ready, Remembered)
def is_ready(near: Remembered, block: int) -> bool:
    return bool(near.state[0].k + near.starts[block + 1] - near.starts[block] <= near.room)


@generic.define(neighbours.flip, Remembered)
def flip(near: Remembered, block: int, enters: bool) -> None:
    state, width = near.state[0], near.starts[block + 1] - near.starts[block]
    state.key ^= near.block_keys[block]
    state.k += width if enters else -width
    state.flips += 1


@generic.define(neighbours.score_flips, Remembered)
def score_flips(near: Remembered, present: Bools, log_prior: Floats, first: int, stop: int) -> None:
    state, blocks = near.state[0], len(present)
    needed = (blocks + 1) * (2 + 4 * near.fitting.columns.shape[1])
    if state.used + needed > len(near.entries) or 2 * (state.entries + blocks + 1) > len(near.keys):
        for slot in range(len(near.places)):
            near.places[slot] = 0
        state.used, state.entries = 1, 0
    count = -1
    # The current model comes first, since the others start from it.
    for turn in range(first - 1, min(stop, blocks)):
        block = blocks if turn < first else turn
        near.found[block], near.scores[block] = 0, -math.inf
        if block == blocks or log_prior[block] > -math.inf:
            key = state.key ^ near.block_keys[block]
            slot = key & len(near.keys) - 1
            while near.places[slot] and near.keys[slot] != key:
                slot = slot + 1 & len(near.keys) - 1
            if not near.places[slot]:
                near.keys[slot], near.places[slot] = key, state.used
                count = _list_members(near, present) if count < 0 else count
                _remember(near, _lay_out(near, present, count, block))
            near.found[block] = near.places[slot]
            near.scores[block] = near.entries[near.found[block]]


@inlined
def _list_members(near: Remembered, present: Bools) -> int:
    count = 0
    for block in range(len(present)):
        near.members[count], count = block, count + present[block]
    return count


@inlined
def _lay_out(near: Remembered, present: Bools, count: int, flipped: int) -> int:
    """Set a neighbour's columns, and their starting values. Returns their number."""
    model, columns, estimates = near.fitting.model, near.fitting.columns[0], near.fitting.estimates
    size, enters = 0, flipped < len(present) and not present[flipped]
    for j in range(model.candidates, len(model.x)):
        columns[size], size = j, size + 1
    for i in range(count + enters):
        block = near.members[i] if i < count else flipped
        if enters or block != flipped:
            for j in range(near.starts[block], near.starts[block + 1]):
                columns[size], size = j, size + 1
    for a in range(size):
        estimates[columns[a]] = model.null_estimate[columns[a]]
    current = near.found[len(present)]
    for i in range(int(near.entries[current + 1]) if current else 0):
        own = near.entries[current + 2 + 4 * i :]
        estimates[int(own[_COLUMN])] = own[_ESTIMATE]
    return size


@inlined
def _remember(near: Remembered, size: int) -> None:
    kind, model, bench, columns, results, inverses, effects, guide, estimates = near.fitting
    arguments = kind, model, bench, columns, results, inverses, effects, guide, estimates, size
    call_at(near.fit_many, arguments)
    state, result, evidence = near.state[0], results[0], near.evidence
    entry, flat = near.entries[state.used :], len(model.x) - model.candidates
    size = 0 if result.status == newton.ALIASED else size
    entry[0], entry[1] = -math.inf, size
    state.used += 2 + 4 * size
    state.entries += 1
    state.fits += 1
    state.failures += result.status == newton.FAILED
    if result.status == newton.ALIASED:
        return
    odds = lanes.full(min(result.wald / LIMIT_DF, 1.0))
    by_prior, rs, squares = look_up_lanes(evidence, size - flat, odds)
    r = lanes.largest(rs)
    entry[0] = result.base + evidence.constant[size - flat] + lanes.largest(by_prior)
    entry[0] += near.dilution * result.log_determinant - evidence.r0 * result.wald / 2
    for a in range(size):  # As `NewtonFits.moments`.
        mean = shrunk = variance = 0.0
        for b in range(a, size):
            shrinkage, term = 1 - r if b >= flat else 1.0, inverses[0, a, b] * effects[0, b]
            mean += shrinkage * term
            variance += shrinkage * inverses[0, a, b] ** 2
            shrunk += term if b >= flat else 0.0
        own = entry[2 + 4 * a :]
        own[_COLUMN], own[_ESTIMATE], own[_MEAN] = columns[0, a], estimates[columns[0, a]], mean
        own[_VARIANCE] = variance + max(lanes.largest(squares) - r * r, 0.0) * shrunk**2


@generic.define(neighbours.add_coefficients, Remembered)
def add_coefficients(
    near: Remembered, present: Bools, masses: Floats, centre: Floats, sums: Floats
) -> None:
    blocks = len(present)
    for block in range(blocks + 1):
        at = near.found[blocks if block == blocks or present[block] else block]
        first, stop = near.starts[block], len(centre) if block == blocks else near.starts[block + 1]
        for i in range(int(near.entries[at + 1]) if masses[block] > 0 else 0):
            own = near.entries[at + 2 + 4 * i :]
            j = int(own[_COLUMN])
            if first <= j < stop:
                gap = own[_MEAN] - centre[j]
                sums[0, j] += masses[block] * gap
                sums[1, j] += masses[block] * (gap * gap + own[_VARIANCE])


class Memory(NamedTuple):
    """A chain's table without its empty places. Each has its own, so threads affect no result."""

    state: Any
    slots: Ints
    keys: Ints
    places: Ints
    entries: Floats


class Memories:
    """What all chains share."""

    def __init__(self, family: Generalised, space: ModelSpace, scorer: Scorer) -> None:
        self.family, self.space, self.scorer = family, space, scorer

    def workshop(self, memory: Memory | None) -> "GeneralisedWorkshop":
        return GeneralisedWorkshop(self, memory)

    def step_seconds(self, columns_in: float, memories: Sequence[Memory | None]) -> float:
        """Roughly, on one core, from the share of flips that have needed a fit so far."""
        flips = _count("flips", memories)
        per_step = _count("fits", memories) / flips if flips else len(self.space) / 2
        return (
            1e-6
            + 5e-8 * len(self.space)
            + per_step * self.family.dimensions.fit_seconds(columns_in + 2)
        )

    def failures(self, memories: Sequence[Memory | None]) -> int:
        return _count("failures", memories)


def _count(name: str, memories: Sequence[Memory | None]) -> int:
    return sum(int(each.state[name][0]) for each in memories if each)


class GeneralisedWorkshop:
    def __init__(self, shared: Memories, memory: Memory | None) -> None:
        family, space, self._shared = shared.family, shared.space, shared
        fitting = Fitting.of(objective.private_copy(family.likelihood), family.model, 0)
        keys, places = np.zeros((2, 1 << max(17, (8 * len(space)).bit_length())), dtype=np.int64)
        state, entries = np.zeros(1, STATE), np.zeros(0)
        state["used"] = 1
        if memory:
            state, entries = memory.state.copy(), memory.entries
            keys[memory.slots], places[memory.slots] = memory.keys, memory.places
            state["key"] = state["k"] = 0
        scores = lanes.zeros(1, len(space) + 1)[0]
        scores[:] = -math.inf
        self.near = Remembered(
            scores,
            fitting,
            address_of(newton.fit_many, (*fitting, 0)),
            shared.scorer.evidence([0]),
            float(space.dilution),
            space.starts,
            np.append(np.random.default_rng(0).integers(2**63, size=len(space)), 0),
            state,
            np.zeros(len(space) + 1, dtype=np.int64),
            keys,
            places,
            entries,
            np.zeros(len(space) + 1, dtype=np.int64),
            -1,
        )

    def prepare(self, blocks: Ints, upcoming: Ints) -> None:
        near, space = self.near, self._shared.space
        if (needed := int(near.state["k"][0] + space.widths[blocks].sum())) > near.room:
            room, largest = room_for(needed, space)
            size = largest + self._shared.family.dimensions.flat_columns
            entries = np.zeros(max(2**21, 4 * (len(space) + 1) * (2 + 4 * size), len(near.entries)))
            entries[: len(near.entries)] = near.entries
            self.near = near._replace(
                fitting=Fitting.of(near.fitting.kind, near.fitting.model, size),
                evidence=self._shared.scorer.evidence(range(largest + 1)),
                entries=entries,
                room=room,
            )

    def memory(self) -> Memory:
        near, slots = self.near, np.flatnonzero(self.near.places)
        entries = near.entries[: near.state["used"][0]].copy()
        return Memory(near.state, slots, near.keys[slots], near.places[slots], entries)
