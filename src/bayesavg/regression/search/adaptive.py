"""Bayesian adaptive sampling without replacement (Clyde, Ghosh and Littman 2011).

Blocks are drawn independently, with probabilities that move toward the posterior's, stage by stage.
A model from an earlier stage is never scored again, and counts with its exact weight. Renormalising
over those alone would be biased, so the last stage also estimates the rest by importance sampling.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import Notice
from bayesavg.core.tasks import Report
from bayesavg.regression.census import take_census
from bayesavg.regression.families.gaussian import DENSE_COLUMNS
from bayesavg.regression.posterior import Errors, Posterior
from bayesavg.regression.search import history, tallies
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.search.starts import smallest_model
from bayesavg.regression.search.tallies import (
    KEPT_DRAWS,
    Batch,
    Scored,
    Tally,
    score_models,
    tally_models,
)
from bayesavg.regression.space import by_coefficient, from_dense, stack

_BATCHES = 32
_FIRST_DRAWS = 64
_RANKED = 256
_LEAST_STAGES = 4
_MOST_DRAWS, _MOST_CELLS = 2**22, 2**33
_NEWTON_SECONDS = 240.0
_LEAST_PROBABILITY = 0.025
_LEAST_EFFECTIVE = 1000


def sample_adaptively(
    problem: Problem, exhaust: Callable[[], Posterior | None]
) -> Posterior | None:
    """Draws without replacement eventually run out. `exhaust` then scores all models at once."""
    space, settings, data = problem.space, problem.settings, problem.family.dimensions
    if (base := smallest_model(problem)) is None:
        return None
    budget = settings.max_steps or min(_MOST_DRAWS, _MOST_CELLS // max(len(space), 1))
    if data.newton_rows and not settings.max_steps:
        budget = max(2**12, min(budget, int(_NEWTON_SECONDS / data.fit_seconds(len(space) / 4))))
    first = score_models(problem, base[None])
    visited, log_scale, centre = (
        first.keys,
        first.draws.log_weight[0],
        tallies.centre_of(problem, base),
    )
    known, kept = (
        tally_models(problem, first, np.ones(1), centre),
        first.draws._replace(mass=np.ones(1)),
    )
    probability, count, steps = _eplogp(problem), min(_FIRST_DRAWS, max(1, budget // _BATCHES)), 0
    stages = {}
    for stage in range(1, 64):
        if (
            steps + count * _BATCHES >= take_census(space).models
            and space.starts[-1] <= DENSE_COLUMNS
        ):
            return exhaust()
        work = functools.partial(_draw, problem, probability, visited, count, stage)
        parts = list(
            problem.runner.map(work, range(_BATCHES), f"Sampling stage {stage}", count * _BATCHES)
        )
        steps += count * _BATCHES
        new = tallies.join([part.draws for part in parts])
        if (largest := new.mass.max(initial=-math.inf)) > log_scale:
            shrink, log_scale = math.exp(log_scale - largest), largest
            known, kept = known * shrink, kept._replace(mass=kept.mass * shrink)
        if new.log_weight.max(initial=-math.inf) > kept.log_weight.max():
            better = tallies.centre_of(problem, new.models[np.argmax(new.log_weight)])
            known, centre = _recentre(known, centre - better, space.widths), better

        # Each batch is an estimate of the whole: the known models, and its own view of the rest.
        masses = [np.exp(part.draws.mass - log_scale) / count for part in parts]
        estimates = (
            known + tally_models(problem, part, mass, centre)
            for part, mass in zip(parts, masses, strict=True)
        )
        batches, total = [], known * 0.0
        for estimate in estimates:
            batches.append(Batch.of(estimate, kept.take(np.zeros(0, dtype=np.int64))))
            total += estimate * (1 / _BATCHES)
        rest = new._replace(mass=np.concatenate(masses) / _BATCHES)
        batches[0] = batches[0]._replace(
            draws=tallies.join([kept, rest]).thinned(
                KEPT_DRAWS, problem.random(stage).random(), _RANKED
            )
        )
        error, _ = tallies.inclusion_errors(total, batches, 1)
        stages[steps] = total.inclusion / total.mass

        for part in parts:
            keys, rows = np.unique(part.keys, return_index=True)
            fresh = ~_contains(visited, keys)
            visited = np.insert(visited, np.searchsorted(visited, keys[fresh]), keys[fresh])
            mass = np.zeros(len(part.keys))
            mass[rows[fresh]] = np.exp(part.draws.log_weight[rows[fresh]] - log_scale)
            known += tally_models(problem, part, mass, centre)
            kept = tallies.join([kept, part.draws._replace(mass=mass)]).thinned(
                KEPT_DRAWS, problem.random(stage, len(visited)).random(), _RANKED
            )

        # A few large importance weights would make the error itself unreliable.
        effective = rest.mass.sum() ** 2 / max((rest.mass**2).sum(), 1e-300)
        is_steady = effective >= _LEAST_EFFECTIVE * min(3 * rest.mass.sum() / total.mass, 1)
        worst = float(error.max(initial=0))
        is_done = stage >= _LEAST_STAGES and is_steady and worst <= settings.precision
        is_hopeless = (
            is_steady and worst <= 0.005 and steps * worst / settings.precision > 10 * budget
        )
        if is_done or is_hopeless or steps + 2 * count * _BATCHES > budget:
            break
        probability, count = _bounded(problem, total.inclusion / total.mass), 2 * count

    notices = (
        []
        if worst <= settings.precision
        else [tallies.budget_notice(worst, settings.precision, steps, "draws")]
    )
    if not is_steady:
        text = (
            f"Adaptive sampling's estimate of the unvisited models rests on about {effective:.0f} "
            'of them, so its errors may be too small. search="tempered" suits correlated terms.'
        )
        notices.insert(0, Notice(text, "disagreement", doubtful=True))
    unvisited, size = max(1 - known.mass / total.mass, 0.0), tallies.effective_size(total, error)
    past = history.of_stages(stages, error)
    errors = Errors(
        "adaptive", steps, error, np.zeros(0), None, size, unvisited, tuple(notices), past
    )
    return tallies.summarise(
        problem, total, batches, centre, errors, log_scale + math.log(total.mass)
    )


def _eplogp(problem: Problem) -> Floats:
    """Starting probabilities from the bound -e p log p on a Bayes factor (Sellke et al. 2001)."""
    space = problem.space
    p = np.clip(
        np.minimum.reduceat(np.append(problem.family.geometry.p_values(), 1), space.starts)[:-1],
        1e-100,
        1 / math.e,
    )
    by_size = space.log_by_size[np.isfinite(space.log_by_size)]
    at = min(len(by_size) // 2, space.max_size // 2, 10)
    prior_odds = np.exp(space.log_odds + min(np.diff(by_size[at : at + 2]).sum(), 0))
    probability = _bounded(problem, 1 / (1 - math.e * p * np.log(p) / prior_odds))
    room = 0.75 * min(space.max_size, space.max_columns)
    return np.where(
        space.required, 1.0, probability * min(1, max(room, 0.5) / max(probability.sum(), 0.5))
    )


def _bounded(problem: Problem, probability: Floats) -> Floats:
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


def _draw(
    problem: Problem,
    probability: Floats,
    visited: np.ndarray,
    count: int,
    stage: int,
    batch: int,
    report: Report,
) -> Scored:
    space, random = problem.space, problem.random(stage, 0, batch)
    proposals = _widened(problem, probability)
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
    drawn = stack(models)
    is_new = space.allows(drawn) & ~_contains(visited, tallies.fingerprints(drawn, len(space)))
    report(count - int(is_new.sum()))
    return score_models(problem, drawn[is_new], np.concatenate(log_chances)[is_new], report)


def _recentre(tally: Tally, shift: Floats, widths: Ints) -> Tally:
    mass = by_coefficient(tally.inclusion, widths, len(shift), tally.mass)
    second = tally.second_moment + 2 * shift * tally.first_moment + mass * shift**2
    return replace(tally, first_moment=tally.first_moment + mass * shift, second_moment=second)


def _contains(ordered: np.ndarray, keys: np.ndarray) -> Bools:
    return np.asarray(ordered[np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)] == keys)
