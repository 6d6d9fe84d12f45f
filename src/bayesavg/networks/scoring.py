"""Scores many sets of variables, on all the workers."""

import math
from functools import partial

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report, Runner
from bayesavg.networks.scores import Score, score_sets, scratch_for

_LEAST_TASK, _LONGEST_TASK = 2e7, 5e8
"""In nanoseconds."""
_USUAL_TASKS = 256


def work_per_set(score: Score) -> float:
    """Roughly, in nanoseconds."""
    return 500 + 2.5 * len(score.repeats)


def count_sets(variables: int, largest: int) -> int:
    return sum(math.comb(variables, size) for size in range(largest + 1))


def score_small_sets(
    score: Score, variables: int, largest: int, runner: Runner
) -> tuple[Ints, Floats]:
    """Every set with at most `largest` members, in rising order, and the score's f for each."""
    sets = np.zeros(1, np.int64)
    for variable in range(variables):
        sets = np.append(sets, sets[np.bitwise_count(sets) < largest] | 1 << variable)
    work = len(sets) * work_per_set(score)
    pieces = max(min(work / _LEAST_TASK, _USUAL_TASKS), work / _LONGEST_TASK)
    tasks = np.array_split(sets, min(len(sets), math.ceil(pieces)))
    scored = runner.distribute(partial(_score, score), tasks, "Scoring", len(sets))
    return sets, np.concatenate(list(scored))


def _score(score: Score, sets: Ints, report: Report) -> Floats:
    values = np.empty(len(sets))
    score_sets(score, scratch_for(score), sets, values)
    report(len(sets))
    return values
