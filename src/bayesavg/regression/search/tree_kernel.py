"""Walks the tree of linear models depth first, in constant work per model.

Each level decides one block. The first levels are a *prefix*, with its own decisions in each lane;
below it all lanes follow the same path. The walk keeps its place in arrays, so that it can return
to Python often, and carry on.
"""

import math
from typing import NamedTuple

from bayesavg.core import lane_math, lanes
from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.jit import kernel
from bayesavg.core.lanes import WIDTH
from bayesavg.priors.evidence import Evidence, score_lanes
from bayesavg.regression.rules import ALLOWED, LACKS_PARENTS, Rules, ruling
from bayesavg.regression.search.tree_algebra import (
    COVARIANCE,
    INCLUSION,
    MASS,
    MEAN,
    VARIANCE_FACTOR,
    extend,
    factor_row,
    leave_out,
    moment_row,
    pool,
)


class Layout(NamedTuple):
    """Where things are in a walk's memory, counted in lane vectors."""

    scratch: int
    strides: int
    log_priors: int
    root_factor: int
    root_moments: int
    total: int
    # The rest are sums of weights, and end the memory.
    noise: int
    by_size: int
    inclusion: int
    exclusion: int
    joint: int
    end: int


class Tree(NamedTuple):
    root: Floats
    levels: Ints
    """A row for each level and one for the leaves, with the columns TOP to FORBIDDEN below."""
    log_odds: Floats
    log_blocked: Floats
    log_by_size: Floats
    dilution: float
    aliased_below: float
    """The least pivot of a column that is not aliased. Zero if none can be."""
    max_size: int
    max_columns: int
    at: Layout


TOP, FACTOR_AT, MOMENTS_AT, REQUIRED, FORBIDDEN = range(5)


class Batches(NamedTuple):
    """Prefixes, `WIDTH` at a time. Those in one batch look alike to every later decision."""

    taken: Floats
    log_prior: Floats
    phase: Floats
    """Uniform numbers, which make the lanes' random draws independent."""
    start: Ints
    """A row for each batch, with the columns SIZE, COLUMNS and BLOCKED."""


class Walk(NamedTuple):
    memory: Floats
    frames: Ints
    """A row for each level, with the columns SIZE to STAGE below."""
    present: Bools
    cursor: Ints
    bounds: Floats
    found_scores: Floats
    """For each model that beat a floor: its log weight, its uniform number, and its prefix."""
    found_blocks: Bools


SIZE, COLUMNS, BLOCKED, FACTOR, MOMENTS, STAGE = range(6)
BATCH, LEVEL, RANDOM, FOUND, COUNT = range(5)
LOG_SCALE, BEST_FLOOR, PRIORITY_FLOOR = range(3)
_FRESH, _FIRST_OF_TWO, _SECOND_OF_TWO, _ONLY_IN, _ONLY_OUT = range(5)

_HEADROOM = 50.0
"""Weights are rescaled when one passes e^50, so that it happens rarely."""


@kernel
def walk(tree: Tree, rules: Rules, evidence: Evidence, batches: Batches, w: Walk, steps: int) -> None:
    """Score up to `steps` leaves. Stops early when the batches or the room for finds run out."""
    memory, at, levels, frames = lanes.pointer(w.memory), tree.at, tree.levels, w.frames
    scratch = memory + at.scratch
    blocks, prefix = len(levels) - 1, batches.taken.shape[1]
    batch, level, random, found = w.cursor[BATCH], w.cursor[LEVEL], w.cursor[RANDOM], w.cursor[FOUND]
    log_scale, count = w.bounds[LOG_SCALE], lanes.full(0.0)
    priority_floor = math.exp(min(w.bounds[PRIORITY_FLOOR] - log_scale, 600.0))

    while steps and batch < len(batches.start) and found + WIDTH <= len(w.found_scores):
        steps -= 1
        choices = lanes.pointer(batches.taken) + batch * prefix
        if frames[level, STAGE] == _FRESH:
            factor, moments = at.root_factor, at.root_moments
            for entry in range(len(tree.root)):
                memory[factor + entry] = tree.root[entry]
            size, columns = batches.start[batch, SIZE], batches.start[batch, COLUMNS]
            blocked, log_prior = batches.start[batch, BLOCKED], lanes.pointer(batches.log_prior)[batch]
        else:
            factor, moments = frames[level, FACTOR], levels[level, MOMENTS_AT]
            size, columns = frames[level, SIZE], frames[level, COLUMNS]
            blocked, log_prior = frames[level, BLOCKED], memory[at.log_priors + level]

        # Down to the next leaf, taking in every block that may enter.
        unexplained = lanes.full(0.0)
        while level < blocks:
            top, bottom = levels[level, TOP], levels[level + 1, TOP]
            source, target = memory + factor, levels[level, FACTOR_AT]
            taken, stage = lanes.full(0.0), _SECOND_OF_TWO
            if frames[level, STAGE] == _FRESH:
                frames[level, FACTOR], frames[level, MOMENTS] = factor, moments
                if level < prefix:
                    taken, stage = choices[level], _ONLY_IN
                    w.present[level] = batches.taken[batch, level, 0] > 0
                else:
                    verdict = ruling(rules, w.present, level)
                    if verdict == LACKS_PARENTS:
                        blocked += 1
                        log_prior += tree.log_blocked[level]
                    fits = size < tree.max_size and columns + top - bottom <= tree.max_columns
                    if verdict == ALLOWED and fits and not levels[level, FORBIDDEN]:
                        taken = lanes.full(1.0)
                        stage = _ONLY_IN if levels[level, REQUIRED] else _FIRST_OF_TWO
                        frames[level, SIZE], frames[level, COLUMNS] = size, columns
                        frames[level, BLOCKED], memory[at.log_priors + level] = blocked, log_prior
                        size, columns = size + 1, columns + top - bottom
                        log_prior += tree.log_odds[level]
                    else:
                        stage = _ONLY_OUT
                        if levels[level, REQUIRED]:
                            log_prior = lanes.full(-math.inf)
            frames[level, STAGE] = stage
            goes_in = stage == _FIRST_OF_TWO or stage == _ONLY_IN
            if level >= prefix:
                w.present[level] = goes_in
            is_full = stage == _ONLY_OUT and (size == tree.max_size or columns == tree.max_columns)
            for j in range(top, bottom, -1):
                pivot = source[factor_row(j) + j]
                if goes_in and tree.aliased_below > 0:
                    used = lanes.maximum(pivot, 1.0 - taken)
                    log_prior = lanes.where(used < tree.aliased_below, -math.inf, log_prior)
                    if tree.dilution > 0:
                        log_prior += taken * tree.dilution * lane_math.log(used)
                if is_full:  # Nothing more can enter, so only the response's row matters.
                    unexplained += pivot * source[factor_row(j)] * source[factor_row(j)]
                elif level < prefix or not goes_in:
                    leave_out(source, memory + target, scratch, j, pivot * (1.0 - taken))
                    factor, source = target, memory + target
            level += 1

        # The leaf: one model in each lane.
        u = unexplained + memory[factor]
        u = lanes.minimum(lanes.maximum(u, evidence.least_unexplained), 1.0)
        log_bf, r, r_squared = score_lanes(evidence, columns, u)
        log_weight = log_bf + (log_prior + tree.log_by_size[blocked, size])
        if lanes.bits(log_weight > log_scale + _HEADROOM):
            scratch[0] = log_weight
            largest = log_scale
            for lane in range(WIDTH):
                largest = max(largest, w.memory[at.scratch, lane])
            shrink, log_scale = math.exp(log_scale - largest), largest
            priority_floor = math.exp(min(w.bounds[PRIORITY_FLOOR] - log_scale, 600.0))
            for entry in range(at.noise, at.end):
                memory[entry] *= shrink
            for entry in range(prefix, blocks):
                memory[levels[entry, MOMENTS_AT] + MASS] *= shrink
            memory[at.root_moments + MASS] *= shrink
            memory[at.total + MASS] *= shrink
        weight = lane_math.exp(log_weight - log_scale)
        count += lanes.where(log_weight > -math.inf, 1.0, 0.0)
        noise = (u + r * (1.0 - u)) * evidence.inverse_df[columns]
        memory[at.noise] += weight * noise
        memory[at.by_size + size] += weight
        leaf = memory + moments
        leaf[MASS] = weight
        shrunk_noise = u * (1.0 - r) + (1.0 - u) * (r - r_squared)
        leaf[VARIANCE_FACTOR] = shrunk_noise * evidence.inverse_df[columns]
        leaf[moment_row(0) + MEAN] = r - 1.0
        leaf[moment_row(0) + COVARIANCE] = lanes.maximum(r_squared - r * r, 0.0)

        random = random * 6364136223846793005 + 1442695040888963407
        uniform = lanes.pointer(batches.phase)[batch] + memory[at.strides] * ((random >> 12) / 2**52)
        uniform = uniform - lanes.floor(uniform) + 1e-15
        finds = lanes.bits((log_weight > w.bounds[BEST_FLOOR]) | (weight > priority_floor * uniform))
        if finds:
            scratch[0], scratch[1] = log_weight, uniform
            for lane in range(WIDTH):
                if finds >> lane & 1:
                    w.found_scores[found, 0] = w.memory[at.scratch, lane]
                    w.found_scores[found, 1] = w.memory[at.scratch + 1, lane]
                    w.found_scores[found, 2] = batch * WIDTH + lane
                    for block in range(prefix, blocks):
                        w.found_blocks[found, block] = w.present[block]
                    found += 1

        # Up to the nearest block that has not yet been left out.
        while level > 0:
            level -= 1
            top, bottom, stage = levels[level, TOP], levels[level + 1, TOP], frames[level, STAGE]
            result = memory + frames[level, MOMENTS]
            if stage == _SECOND_OF_TWO:
                second = memory + levels[level, MOMENTS_AT]
                memory[at.exclusion + level] += second[MASS]
                pool(result, second, bottom, top)
            elif stage == _ONLY_OUT:
                memory[at.exclusion + level] += result[MASS]
                for entry in range(moment_row(bottom + 1), moment_row(top + 1)):
                    result[entry] = 0.0
            else:
                taken = lanes.full(1.0)
                if level < prefix:
                    taken = choices[level]
                    memory[at.exclusion + level] += result[MASS] * (1.0 - taken)
                mass = result[MASS] * taken
                memory[at.inclusion + level] += mass
                for j in range(1, bottom + 1):
                    pair = at.joint + factor_row(top) + j
                    memory[pair] += mass * result[moment_row(j) + INCLUSION]
                for j in range(bottom + 1, top + 1):
                    extend(result, memory + frames[level, FACTOR], j, taken)
                if stage == _FIRST_OF_TWO:
                    break
            frames[level, STAGE] = _FRESH
        else:
            top = levels[0, TOP]
            pool(memory + at.total, memory + at.root_moments, top, top)
            batch += 1

    scratch[0] = count
    for lane in range(WIDTH):
        w.cursor[COUNT] += int(w.memory[at.scratch, lane])
    w.cursor[BATCH], w.cursor[LEVEL], w.cursor[RANDOM], w.cursor[FOUND] = batch, level, random, found
    w.bounds[LOG_SCALE] = log_scale
