"""What an analyst would fit who did not average: the full model, and stepwise selection by AIC."""

import math
from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Runner
from bayesavg.priors.coefficients import AIC
from bayesavg.priors.models import Uniform
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.formula import Design
from bayesavg.regression.preparation import Choices, set_up
from bayesavg.regression.space import from_dense

_MOST_TERMS, _MOST_WORK = 2000, 100**5
"""The work is terms times size^4, for the largest size that the rows allow."""


def by_maximum_likelihood(design: Design, choices: Choices, runner: Runner) -> Analysis:
    """The same models with no size limit, scored by AIC and not yet searched."""
    plain = replace(
        choices,
        prior=AIC(),
        model_prior=Uniform(),
        constraints=replace(choices.constraints, max_size=None),
        settings=replace(choices.settings, method="auto"),
    )
    return set_up(design, plain, runner)[0]


def full_model(analysis: Analysis) -> Ints | None:
    """None if it cannot be fitted, or breaks a constraint."""
    every = np.flatnonzero(~analysis.space.forbidden)
    return every if np.isfinite(_scores(analysis, every[None])[0]) else None


def stepwise(analysis: Analysis) -> Ints | None:
    """Add or drop the term that lowers AIC most, until none does. Among listed models, the best.

    It starts from the full model or, failing that, from the smallest.
    """
    space = analysis.space
    if space.listed is not None:
        return np.asarray(space.listed.models[np.argmax(_scores(analysis, space.listed.models))])
    size = min(len(space), space.max_columns)
    if len(space) > _MOST_TERMS or len(space) * size**4 > _MOST_WORK:
        return None
    present = space.required if full_model(analysis) is None else ~space.forbidden
    moves = np.eye(len(space) + 1, len(space), -1, dtype=bool)
    while True:
        scores = _scores(analysis, from_dense(present ^ moves))
        if scores.max() <= scores[0] + 1e-9:
            return np.flatnonzero(present) if np.isfinite(scores[0]) else None
        present = present ^ moves[np.argmax(scores)]


def _scores(analysis: Analysis, models: Ints) -> Floats:
    """-AIC/2, up to a constant."""
    problem, scores = analysis.problem, np.full(len(models), -math.inf)
    allowed = np.flatnonzero(problem.space.allows(models))
    for rows, columns in problem.space.by_column_count(models[allowed]):
        scores[allowed[rows]] = problem.log_likelihood(problem.family.fit(columns))
    return scores
