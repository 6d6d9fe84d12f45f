"""Occam's window: the models within a given ratio of the best (Madigan and Raftery 1994)."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.weights import normalise
from bayesavg.regression.search.leaps import leaps_and_bounds
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.space import to_dense

MOST_COLUMNS = 200
_COLUMNS_AT_A_TIME = 30
_MOST_SCREENED = 1000
_UNLIKELY = 0.01


def find_window(problem: Problem) -> tuple[Ints, Notice]:
    """The window's models, and a notice of what the results are conditional on."""
    space, settings, data = problem.space, problem.settings, problem.family.dimensions
    is_whole = data.candidate_columns < min(data.rows - data.flat_columns, MOST_COLUMNS + 1)
    models, _ = _window(problem) if is_whole else _iterate(problem)
    strictly = ", and more probable than any of their submodels" if settings.window_strict else ""
    text = (
        f"These results are conditional on Occam's window: the {len(models):,} models that are at "
        f"least 1/{settings.window_ratio:g} as probable as the best{strictly}. They understate "
        "the uncertainty about the model."
    )
    if not is_whole:
        text += (
            f" With so many columns the window was found iteratively, among the "
            f"{min(len(space), _MOST_SCREENED):,} terms that fit best alone, and may miss models."
        )
    return models, Notice(text, "window")


def _window(problem: Problem) -> tuple[Ints, Floats]:
    models, log_weights = leaps_and_bounds(problem, math.log(problem.settings.window_ratio))
    if not len(models):
        raise InputError.no_model()
    if problem.settings.window_strict:
        used, compact = np.unique(np.append(-1, models), return_inverse=True)
        present, survivors = to_dense(compact[1:].reshape(models.shape) - 1, len(used) - 1), [0]
        for row in range(1, len(models)):
            better = [each for each in survivors if log_weights[each] > log_weights[row]]
            if (present[better] & ~present[row]).any(axis=1).all():
                survivors.append(row)
        models, log_weights = models[survivors], log_weights[survivors]
    return models, log_weights


def _iterate(problem: Problem) -> tuple[Ints, Floats]:
    """Yeung, Bumgarner and Raftery (2005): unlikely terms make way for those next in rank."""
    space, data = problem.space, problem.family.dimensions
    room = max(1, min(_COLUMNS_AT_A_TIME, (data.rows - data.flat_columns) // 2))
    required = set(np.flatnonzero(space.required).tolist())
    waiting, held = list(_ranked(problem))[::-1], set(required)
    while True:
        fresh = 0
        while waiting and (not fresh or space.widths[list(held - required)].sum() < room):
            held, fresh = held | _with_ancestors(problem, waiting.pop()), fresh + 1
        outside = np.setdiff1d(np.arange(len(space)), list(held))
        models, log_weights = _window(replace(problem, space=space.restrict(forbidden=outside)))
        if not waiting:
            return models, log_weights
        shares = np.broadcast_to(normalise(log_weights)[:, None], models.shape)
        inclusion = np.bincount(models.ravel() + 1, shares.ravel(), len(space) + 1)[1:]
        likely = [block for block in sorted(held - required) if inclusion[block] >= _UNLIKELY]
        likely = sorted(likely, key=lambda block: -inclusion[block])[: room - 1]
        held = required.union(*(_with_ancestors(problem, block) for block in likely))


def _ranked(problem: Problem) -> Iterator[int]:
    """The free blocks, from the one that fits best alone."""
    space = problem.space
    free = np.flatnonzero(~space.required & ~space.forbidden & (space.widths <= space.max_columns))
    scores = np.zeros(len(free))
    for rows, columns in space.by_column_count(free[:, None]):
        scores[rows] = problem.log_likelihood(problem.family.fit(columns))
    yield from free[np.argsort(-scores, kind="stable")[:_MOST_SCREENED]].tolist()


def _with_ancestors(problem: Problem, block: int) -> set[int]:
    parents = (each for group in problem.space.parents.get(block, ()) for each in group)
    return {block}.union(*(_with_ancestors(problem, each) for each in parents))
