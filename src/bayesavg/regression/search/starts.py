"""Models from which a search can start."""

import math
from collections.abc import Iterator

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.space import ModelSpace, from_dense, stack

_MOST_TRIES = 1000


def smallest_model(problem: Problem) -> Ints | None:
    """The required blocks and the parents that they need. None if no such model is allowed."""
    required = frozenset(np.flatnonzero(problem.space.required).tolist())
    for _, blocks in zip(range(_MOST_TRIES), _closures(problem.space, required), strict=False):
        model = np.array(sorted(blocks), dtype=np.int64)
        if _is_allowed(problem, model):
            return model
    return None


def random_model(problem: Problem, base: Ints, size: int, random: np.random.Generator) -> Ints:
    """`base` and about `size` more blocks, or as many as prove to be allowed."""
    space = problem.space
    while size:
        present = np.zeros((1, len(space)), dtype=bool)
        present[0, random.choice(len(space), min(size, len(space)), replace=False)] = True
        present[0, base] = True
        space.prune(present)
        model = np.asarray(from_dense(present)[0])
        if _is_allowed(problem, model):
            return model
        size = size * 3 // 4
    return base


def promising_model(problem: Problem, base: Ints) -> Ints:
    """The best of some models that single flips would seldom reach.

    They are each interaction with its ancestors, and the strongest terms of the full model.
    """
    space = problem.space
    by_strength = np.argsort(
        np.minimum.reduceat(problem.family.geometry.p_values(), space.starts[:-1]), kind="stable"
    )
    groups = [[block] for block in space.ancestors]
    groups += [by_strength[:size].tolist() for size in (2, 3, 4, 5, 6, 8, 12, 16, 24, 32)]
    closed = [
        {*base.tolist(), *group}.union(*(space.ancestors.get(block, ()) for block in group))
        for group in groups
    ]
    models = stack(
        np.array([sorted(each)], dtype=np.int64) for each in [set(base.tolist()), *closed]
    )

    def work(part: Ints, report: Report) -> Floats:
        return problem.log_weights(part, report)

    parts = np.array_split(models, 1 + len(models) // 512)
    best = models[
        np.argmax(
            np.concatenate(list(problem.runner.map(work, parts, "Finding starts", len(models))))
        )
    ]
    return np.asarray(best[best >= 0])


def _is_allowed(problem: Problem, model: Ints) -> bool:
    return bool(problem.log_weights(model[None])[0] > -math.inf)


def _closures(space: ModelSpace, blocks: frozenset[int]) -> Iterator[frozenset[int]]:
    unmet = (
        each for block in blocks for each in space.parents.get(block, ()) if blocks.isdisjoint(each)
    )
    if (parents := next(unmet, None)) is None:
        yield blocks
        return
    for parent in parents:
        if not space.forbidden[parent]:
            yield from _closures(space, blocks | {parent})
