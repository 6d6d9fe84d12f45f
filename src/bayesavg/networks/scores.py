"""The BDeu and BGe scores.

Both come from a function f of one set of variables, the log marginal likelihood of those columns
under a complete graph. A variable's local score is f(parents and itself) - f(parents).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.core.jit import inlined, kernel
from bayesavg.networks.sets import lowest

MOST_LEVELS = 256
MIXER = np.uint64(0x9E3779B97F4A7C15)
"""Multiplying by this hashes an integer."""
_FEW = 64
_LEAST_CELLS = 2**16
_LEAST_EIGENVALUE = 1e-11


class Score(NamedTuple):
    """One record serves both scores, so that each kernel is compiled once."""

    rows: int
    sample_size: float
    gaussian: bool
    codes: NDArray[np.uint8]
    """BDeu: the distinct rows, as (variable, row)."""
    repeats: NDArray[np.uint32]
    levels: Ints
    matrix: Floats
    """BGe: the posterior scale matrix R, rescaled to a unit diagonal."""
    log_diagonal: Floats
    by_size: Floats
    """BGe: the terms of f that depend only on the size of the set."""


class Scratch(NamedTuple):
    keys: NDArray[np.uint32]
    relabelled: NDArray[np.uint32]
    cells: NDArray[np.uint32]
    """Zero between calls, like `tally`."""
    tally: Ints
    members: Ints
    factor: Floats


def bdeu(codes: Ints, sample_size: float) -> Score:
    """Heckerman, Geiger and Chickering (1995). `codes` is (row, variable), counting from 0."""
    columns, repeats = _merge_rows(np.ascontiguousarray(codes.T, dtype=np.uint8))
    levels, none = columns.max(axis=1).astype(np.int64) + 1, np.zeros(0)
    if (len(repeats) + 1) * levels.max() >= 2**32:
        raise InputError(
            f"{len(repeats):,} distinct rows are too many for a column of {levels.max()} levels. "
            "Group its levels, or take a sample of the rows."
        )
    counted = (columns, repeats.astype(np.uint32), levels)
    return Score(len(codes), sample_size, False, *counted, np.zeros((0, 0)), none, none)


def _merge_rows(columns: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], Ints]:
    """Sorting by a hash brings equal rows together, and is far quicker than sorting the rows."""
    hashes = np.zeros(columns.shape[1], np.uint64)
    for column in columns:
        hashes = (hashes + column) * MIXER
    columns = columns.take(hashes.argsort(), axis=1)
    starts = np.flatnonzero(np.append(True, (columns[:, 1:] != columns[:, :-1]).any(axis=0)))
    return columns.take(starts, axis=1), np.diff(starts, append=len(hashes))


def bge(deviations: Floats, sample_size: float) -> Score:
    """Kuipers, Moffa and Heckerman (2014), for (row, variable) less the prior mean.

    With a = `sample_size` and d variables, the Wishart prior has d + a + 1 degrees of freedom and
    the matrix t I, where t = a² / (a + 1).
    """
    (rows, count), a = deviations.shape, sample_size
    t, mean = a * a / (a + 1), deviations.mean(axis=0)
    centred = deviations - mean
    with np.errstate(all="ignore"):
        r = t * np.eye(count) + centred.T @ centred + rows * a / (rows + a) * np.outer(mean, mean)
        lengths = np.sqrt(r.diagonal())
        matrix = r / np.outer(lengths, lengths)
    if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix)[0] < _LEAST_EIGENVALUE:
        raise InputError(
            "The prior is too narrow beside these data to compute the BGe score. Standardise the "
            "columns, leave prior_mean unset, or raise equivalent_sample_size."
        )
    sizes = np.arange(count + 1)
    gammas = [math.lgamma((rows + a + 1 + k) / 2) - math.lgamma((a + 1 + k) / 2) for k in sizes[1:]]
    by_size = np.cumsum([0, *gammas]) + sizes / 2 * (
        math.log(a / (rows + a)) - rows * math.log(math.pi) + (a + 1 + sizes) * math.log(t)
    )
    counted = (np.zeros((0, 0), np.uint8), np.zeros(0, np.uint32), np.zeros(0, np.int64))
    return Score(rows, a, True, *counted, matrix, 2 * np.log(lengths), by_size)


def scratch_for(score: Score) -> Scratch:
    rows, count = len(score.repeats), len(score.matrix)
    cells = max(_LEAST_CELLS, (rows + 1) * int(score.levels.max(initial=0)))
    keys, relabelled, table = (np.zeros(length, np.uint32) for length in (rows, rows, cells))
    tally, members = np.zeros(_FEW, np.int64), np.zeros(count, np.int64)
    return Scratch(keys, relabelled, table, tally, members, np.zeros((count, count)))


def local_scores(score: Score, nodes: Ints, parents: Ints) -> Floats:
    """The score of each node given its parents. Each distinct set is counted once."""
    both = np.stack([parents | 1 << nodes, parents])
    sets, places = np.unique(both, return_inverse=True)
    values = np.empty(len(sets))
    score_sets(score, scratch_for(score), sets, values)
    return np.asarray(np.subtract(*values[places.reshape(both.shape)]))


def graph_scores(score: Score, graphs: Ints) -> Floats:
    """The log marginal likelihood of each graph along the leading axes."""
    return np.asarray(local_scores(score, np.arange(graphs.shape[-1]), graphs).sum(axis=-1))


@kernel
def score_sets(score: Score, scratch: Scratch, sets: Ints, values: Floats) -> None:
    for i in range(len(sets)):
        if score.gaussian:
            count, log_scale, determinant, log_rest = _factorise(score, scratch, sets[i], -1)
            log_determinant = log_scale + log_rest + math.log(determinant)
            freedom = score.rows + score.sample_size + 1 + count
            values[i] = score.by_size[count] - 0.5 * freedom * log_determinant
        else:
            values[i] = bdeu_set(score, scratch, sets[i])


@inlined
def bge_local(score: Score, scratch: Scratch, node: int, parents: int) -> float:
    """One factorisation gives both values of f: the node's pivot is their determinants' ratio."""
    count, log_scale, determinant, log_rest = _factorise(score, scratch, parents, node)
    log_pivot = score.log_diagonal[node] - math.log(scratch.factor[count, count])
    freedom = score.rows + score.sample_size + 2 + count
    constant = score.by_size[count + 1] - score.by_size[count]
    return float(
        constant - 0.5 * (freedom * log_pivot + log_scale + log_rest + math.log(determinant))
    )


@inlined
def _factorise(
    score: Score, scratch: Scratch, members: int, last: int
) -> tuple[int, float, float, float]:
    """LDL' of the members, then of `last` unless it is negative. The diagonal holds 1 / D.

    Returns the members' number and their determinant, as three factors of which two are logs.
    """
    index, factor, count, log_scale = scratch.members, scratch.factor, 0, 0.0
    while members:
        index[count] = lowest(members)
        log_scale += score.log_diagonal[index[count]]
        members &= members - 1
        count += 1
    if last >= 0:
        index[count] = last
    determinant, log_rest = 1.0, 0.0
    for i in range(count + (last >= 0)):
        pivot = 1.0
        for j in range(i):
            entry = score.matrix[np.uint64(index[i]), np.uint64(index[j])]
            for k in range(j):
                entry -= factor[i, k] * factor[k, j]
            factor[i, j], factor[j, i] = entry, entry * factor[j, j]
            pivot -= entry * factor[j, i]
        factor[i, i] = 1 / pivot
        if i < count:
            determinant *= pivot
        if determinant < 1e-250:
            determinant, log_rest = 1.0, log_rest + math.log(determinant)
    return count, log_scale, determinant, log_rest


@kernel
def bdeu_set(score: Score, scratch: Scratch, members: int) -> float:
    """The sum over a table's q cells of lgamma(a / q + count) - lgamma(a / q), less a constant."""
    keys, cells, tally = scratch.keys, scratch.cells, scratch.tally
    span, prior = _label_cells(score, scratch, members)
    for row in range(len(keys)):
        cells[keys[row]] += score.repeats[row]
    total, empty, is_dense = 0.0, math.lgamma(prior), span <= len(keys)
    for place in range(min(span, len(keys))):
        cell = np.uint32(place) if is_dense else keys[place]
        count, cells[cell] = cells[cell], 0
        if count < _FEW:  # Large tables repeat small counts, and lgamma is slow.
            tally[count] += 1
        else:
            total += math.lgamma(prior + count) - empty
    for count in range(1, _FEW):
        if tally[count]:
            total += tally[count] * (math.lgamma(prior + count) - empty)
            tally[count] = 0
    return total


@inlined
def _label_cells(score: Score, scratch: Scratch, members: int) -> tuple[int, float]:
    """Give each row its cell's key. Returns a bound on the keys, and a cell's prior count."""
    keys, span, prior = scratch.keys, 1, score.sample_size
    for row in range(len(keys)):
        keys[row] = 0
    while members:
        variable = lowest(members)
        members &= members - 1
        levels = score.levels[variable]
        if span * levels > len(scratch.cells):
            span = _drop_empty_cells(scratch)
        for row in range(len(keys)):
            keys[row] = keys[row] * levels + score.codes[variable, row]
        span, prior = span * levels, prior / levels
    return span, prior


@inlined
def _drop_empty_cells(scratch: Scratch) -> int:
    """Name each cell after its last row, which needs no branch."""
    keys, cells = scratch.keys, scratch.cells
    for row in range(len(keys)):
        cells[keys[row]] = row
    for row in range(len(keys)):
        scratch.relabelled[row] = cells[keys[row]]
    for row in range(len(keys)):
        cells[keys[row]], keys[row] = 0, scratch.relabelled[row]
    return len(keys)
