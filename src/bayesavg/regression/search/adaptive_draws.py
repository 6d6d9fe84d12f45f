"""Adaptive sampling's proposals: blocks drawn independently, each with its own probability."""

import math

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.space import from_dense, stack

_LEAST_PROBABILITY = 0.025


def starting_probabilities(problem: Problem) -> Floats:
    """From the bound -e p log p on a Bayes factor (Sellke et al. 2001)."""
    space = problem.space
    p = np.clip(
        np.minimum.reduceat(np.append(problem.family.geometry.p_values(), 1), space.starts)[:-1],
        1e-100,
        1 / math.e,
    )
    by_size = space.log_by_size[np.isfinite(space.log_by_size)]
    at = min(len(by_size) // 2, space.max_size // 2, 10)
    prior_odds = np.exp(space.log_odds + min(np.diff(by_size[at : at + 2]).sum(), 0))
    probability = bounded_probabilities(problem, 1 / (1 - math.e * p * np.log(p) / prior_odds))
    room = 0.75 * min(space.max_size, space.max_columns)
    return np.where(
        space.required, 1.0, probability * min(1, max(room, 0.5) / max(probability.sum(), 0.5))
    )


def bounded_probabilities(problem: Problem, probability: Floats) -> Floats:
    space = problem.space
    bounded = probability.clip(
        min(_LEAST_PROBABILITY, 1 / max(len(space), 1)), 1 - _LEAST_PROBABILITY
    )
    return np.where(space.required, 1.0, bounded * ~space.forbidden)


def _widened(problem: Problem, probability: Floats) -> Floats:
    """The probabilities, and flatter and fuller ones: the posterior has heavier tails."""
    space = problem.space
    free = ~(space.required | space.forbidden)
    typical = probability[free].mean() if free.any() else 0.5
    crowded = max(
        min(0.9, 10 * typical, space.max_size / len(space), space.max_columns / len(space)), typical
    )
    pulls = [
        (0.0, typical),
        (0.0, typical),
        (0.15, typical),
        (0.4, typical),
        (0.2, crowded),
        (0.45, crowded),
        (0.8, crowded),
    ]
    proposals = [(1 - pull) * probability + pull * toward for pull, toward in pulls]
    return np.where(free, proposals, probability)


def draw_models(
    problem: Problem, probability: Floats, count: int, random: np.random.Generator, report: Report
) -> tuple[Ints, Floats]:
    """Models, and the log chance of drawing each."""
    space, proposals = problem.space, _widened(problem, probability)
    log_in, log_out = (np.log(np.where(each > 0, each, 1.0)) for each in (proposals, 1 - proposals))
    models, log_chances = [], []
    for size in map(len, np.array_split(range(count), math.ceil(count * (len(space) + 1) / 2**22))):
        present = (
            random.random((size, len(space)))
            < proposals[random.integers(len(proposals), size=size)]
        )
        had_a_turn = space.prune(present) & ~space.required
        models.append(from_dense(present))
        log_chance = (present & had_a_turn) @ log_in.T + (~present & had_a_turn) @ log_out.T
        log_chances.append(np.logaddexp.reduce(log_chance, axis=1) - math.log(len(proposals)))
        report(0)
    return stack(models), np.concatenate(log_chances)
