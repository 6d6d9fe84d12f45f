"""Occam's window: the models within a given ratio of the best (Madigan and Raftery 1994)."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.weights import normalise
from bayesavg.regression.search import dispatch
from bayesavg.regression.search.exact import search_exactly
from bayesavg.regression.search.leaps import MOST_MODELS, leaps_and_bounds
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.search.reservoir import Quota
from bayesavg.regression.space import to_dense

MOST_COLUMNS = 200
_COLUMNS_AT_A_TIME = 30
_MOST_SCREENED = 1000
_ENUMERATION_SECONDS = 120.0
_UNLIKELY = 0.01


def find_window(problem: Problem) -> tuple[Ints, Notice]:
    """The window's models, and a notice of what the results are conditional on."""
    space, settings, data = problem.space, problem.settings, problem.family.dimensions
    is_whole = data.candidate_columns < min(data.rows - data.flat_columns, MOST_COLUMNS + 1)
    if data.newton_rows:
        is_whole = dispatch.takes_at_most(_ENUMERATION_SECONDS, space, data)
        models, _ = _strictly(problem, *(_by_enumeration if is_whole else _by_sampling)(problem))
    else:
        models, _ = _window(problem) if is_whole else _iterate(problem)
    strictly = ", and more probable than any of their submodels" if settings.window_strict else ""
    text = (
        f"These results are conditional on Occam's window: the models ({len(models):,}) that are "
        f"at least 1/{settings.window_ratio:g} as probable as the best{strictly}. They understate "
        "the uncertainty about the model."
    )
    if not is_whole and data.newton_rows:
        text += " With so many models the window was found by sampling, and may miss some."
    elif not is_whole:
        text += (
            f" With so many columns the window was found iteratively, among the "
            f"{min(len(space), _MOST_SCREENED):,} terms that fit best alone, and may miss models."
        )
    return models, Notice(text, "window")


def _window(problem: Problem) -> tuple[Ints, Floats]:
    return _strictly(problem, *leaps_and_bounds(problem, math.log(problem.settings.window_ratio)))


def _by_enumeration(problem: Problem) -> tuple[Ints, Floats]:
    if (found := search_exactly(problem, Quota(MOST_MODELS, 0))) is None:
        raise InputError.no_model()
    probability = found.sample.probability
    inside = probability >= probability[0] / problem.settings.window_ratio
    return found.sample.models[inside], np.log(probability[inside])


def _by_sampling(problem: Problem) -> tuple[Ints, Floats]:
    if (found := dispatch.search(dispatch.with_method(problem, "tempered"))) is None:
        raise InputError.no_model()
    probability = found.sample.probability
    near = found.sample.models[probability >= probability[0] / problem.settings.window_ratio / 2]
    log_weights = problem.log_weights(near)
    order = np.argsort(-log_weights, kind="stable")
    inside = order[
        log_weights[order] >= log_weights.max() - math.log(problem.settings.window_ratio)
    ]
    return near[inside], log_weights[inside]


def _strictly(problem: Problem, models: Ints, log_weights: Floats) -> tuple[Ints, Floats]:
    """Under a strict window, without the models that have a more probable submodel."""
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
    room = max(1, min(_COLUMNS_AT_A_TIME, int(data.df) // 2))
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
        likely = sorted(likely, key=lambda block: -inclusion[block])[: room // 2]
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
    return {block, *problem.space.ancestors.get(block, ())}
