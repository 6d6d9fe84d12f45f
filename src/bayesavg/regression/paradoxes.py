"""How one model's Bayes factor depends on g and on its fit, at the data's own size."""

from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.priors.coefficients import CoefficientPrior, G
from bayesavg.priors.evidence import Scorer
from bayesavg.regression.analysis import Analysis

_POINTS = 121


def telling_model(analysis: Analysis) -> Ints:
    """The columns of the most probable model that has any, as a table of one row."""
    models = analysis.posterior.sample.models
    if not len(filled := np.flatnonzero((models >= 0).any(axis=1))):
        raise InputError("No model has a candidate term, so there is no Bayes factor to draw.")
    return next(analysis.space.by_column_count(models[filled[:1]]))[1]


def against_g(analysis: Analysis, columns: Ints) -> tuple[Floats, Floats]:
    """Values of g, and the log Bayes factor at each. They reach to where it falls below 1."""
    fits, k = analysis.family.fit(columns), columns.shape[1]

    def log_bf(g: float) -> float:
        return float(fits.log_bf(_scorer(analysis, G(g)).evidence([k]))[0])

    far = 1e12  # Beyond the peak, the log Bayes factor falls by k/2 for each unit of log g.
    decades = np.clip(np.log10(far) + 2 * log_bf(far) / (k * np.log(10)) + 2, 6, 99)
    values = np.logspace(-1, decades, _POINTS)
    return values, np.array([log_bf(g) for g in values])


def under(analysis: Analysis, columns: Ints, prior: CoefficientPrior) -> float:
    evidence = _scorer(analysis, prior).evidence([columns.shape[1]])
    return float(analysis.family.fit(columns).log_bf(evidence)[0])


def shares_unexplained() -> Floats:
    """1 - R², in equal steps of its log odds."""
    return 1 / (1 + np.logspace(-2, 6, _POINTS))


def against_fit(analysis: Analysis, k: int, prior: CoefficientPrior) -> Floats:
    """The log Bayes factor of a linear model with k columns, at each of `shares_unexplained`."""
    unexplained = shares_unexplained()
    scorer = replace(_scorer(analysis, prior), least_unexplained=unexplained.min())
    return scorer.evidence([k]).score(k, unexplained)[0]


def _scorer(analysis: Analysis, prior: CoefficientPrior) -> Scorer:
    return replace(analysis.problem.scorer, prior=prior, g=None)
