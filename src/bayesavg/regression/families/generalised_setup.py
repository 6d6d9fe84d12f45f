"""Builds a generalised linear or Cox family from a design."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesavg.core import lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner
from bayesavg.core.weights import add_up
from bayesavg.priors.coefficients import CoefficientPrior, Criterion, Dimensions, Normal
from bayesavg.regression.families import likelihoods, newton, objective
from bayesavg.regression.families.basis import Basis, working_columns
from bayesavg.regression.families.cox import RiskSets, cox_likelihood, risk_sets
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.families.generalised import Generalised
from bayesavg.regression.families.reduction import is_too_wide, reduce_data
from bayesavg.regression.families.responses import Response
from bayesavg.regression.formula import Design, Rows

_GUIDED_COLUMNS = 64
_BINOMIAL = {
    "logit": likelihoods.Logit,
    "probit": likelihoods.Probit,
    "cloglog": likelihoods.Cloglog,
}


@dataclass(frozen=True)
class Counting:
    """How rows count, in the user's words."""

    weights_kind: str | None
    sample_size: float | str | None
    ties: str


def row_weights(rows: Rows, kind: str | None) -> Floats:
    """How many observations each row stands for."""
    weights = np.ones(len(rows.x)) if rows.weights is None else rows.weights
    if kind is None and (weights % 1).any():
        raise InputError(
            "These weights are not whole numbers, so they cannot be counts of rows. Say what they "
            'are: weights_kind="frequency" sums them to the sample size, and "relative" rescales '
            "them to average 1 (--weights-kind)."
        )
    weights = weights / weights.mean() if kind == "relative" else weights
    return weights if rows.trials is None else weights * rows.trials


def dimensions_of(
    rows: Rows, response: Response, counting: Counting, linear: Dimensions
) -> Dimensions:
    weights, size = row_weights(rows, counting.weights_kind), counting.sample_size
    if size == "rows":
        size = len(weights)
    elif size is None:
        size = float(weights.sum() if rows.status is None else weights @ rows.status)
    flat = linear.flat_columns - (not response.has_intercept)
    return Dimensions(
        float(size), flat, linear.candidate_columns, len(weights), response.dispersion is not None
    )


def rarer_outcomes(rows: Rows, response: Response, counting: Counting) -> float | None:
    """The events of a Cox model, or the size of a binomial outcome's smaller class."""
    if response.family not in ("binomial", "cox"):
        return None
    assert rows.y is not None
    weights = row_weights(rows, counting.weights_kind)
    if rows.status is not None:
        return float(weights @ rows.status)
    events = float(weights @ (rows.y if rows.trials is None else rows.y / rows.trials))
    return min(events, float(weights.sum()) - events)


def build_generalised(
    design: Design,
    columns: tuple[Ints, Ints],
    response: Response,
    counting: Counting,
    prior: CoefficientPrior,
    dilution: float,
    runner: Runner,
) -> Generalised:
    """`columns` gives their order, and the widths of the candidate terms."""
    rows, weights = design.rows, row_weights(design.rows, counting.weights_kind)
    assert rows.y is not None
    y = rows.y if rows.trials is None else rows.y / rows.trials
    geometry = _geometry(design, columns, y, weights, runner)
    basis = Basis(geometry, response.has_intercept, math.sqrt(weights.sum()))
    basis, x = working_columns(basis, rows.x)
    likelihood, sets = _likelihood(rows, response, counting, y, weights)
    start, p = np.zeros(len(x)), len(geometry.x)
    if response.has_intercept:
        offset = likelihood.data[likelihoods.OFFSET, : len(y)]
        start[p] = _typical_predictor(response, y, weights, offset) / x[p, 0]
    size = max(weights @ y if response.outcome == "count" else 0, weights.sum(), 100.0)
    model = _model(x, geometry, prior, dilution, start, tolerance=min(1e-12 * float(size), 1e-6))
    data = dimensions_of(rows, response, counting, geometry.dimensions)
    family = Generalised(response, data, geometry, likelihood, model, basis, sets)
    family = replace(family, model=_from_the_null(family))
    return replace(family, guide=_guide(family)) if len(x) <= _GUIDED_COLUMNS else family


def _geometry(
    design: Design, columns: tuple[Ints, Ints], y: Floats, weights: Floats, runner: Runner
) -> Gaussian:
    """The same columns as a linear problem."""
    (order, term_widths), n = columns, len(y)
    p = int(term_widths.sum())
    linear = Dimensions(n, len(order) - p + 1, p)
    # This response only ranks starting points. Noise keeps it from any exact fit.
    rough = (y - y.mean()) / (np.ptp(y) or 1.0) + 0.01 * np.sin(np.arange(n, dtype=np.float64) ** 2)
    x = design.rows.x.copy("F") if is_too_wide(linear) else design.rows.x
    rows = replace(design.rows, x=x, y=rough, weights=weights, offset=None)
    return reduce_data(replace(design, rows=rows), order, term_widths, linear, runner)


def _model(
    x: Floats,
    geometry: Gaussian,
    prior: CoefficientPrior,
    dilution: float,
    start: Floats,
    tolerance: float,
) -> objective.Model:
    """Before the null model has been fitted."""
    is_normal = isinstance(prior, Normal)
    by_likelihood = newton.CRITERION if isinstance(prior, Criterion) else newton.WALD
    precision, logs = _normal_prior(
        geometry, (prior if isinstance(prior, Normal) else Normal()).scale
    )
    return objective.Model(
        x,
        candidates=len(geometry.x),
        approximation=newton.LAPLACE if is_normal else by_likelihood,
        null_estimate=start,
        null_dispersion=1.0,
        null_base=0.0,
        null_likelihood=-math.inf,
        tolerance=tolerance,
        precision=precision,
        log_precisions=logs,
        geometry=geometry.x[: None if dilution else 0],
        own_log_pivots=geometry.own_log_pivots,
    )


def _guide(family: Generalised) -> Floats:
    """The curvature and slope of the likelihood at the fit of all columns, under a normal prior."""
    everything = np.arange(family.model.candidates)[None]
    penalised = family.model._replace(approximation=newton.LAPLACE)
    full = replace(family, model=penalised, failures=[]).fit(everything)
    if full.results["status"][0] != newton.CONVERGED:
        return family.guide
    root = np.linalg.inv(full.inverse[0])[:, np.argsort(full.columns[0])]
    return np.vstack([root.T @ root, full.effects[0] @ root])


def _likelihood(
    rows: Rows, response: Response, counting: Counting, y: Floats, weights: Floats
) -> tuple[Any, RiskSets | None]:
    table = lanes.zeros(3, len(y))
    outcome, weight, offset = table[:, : len(y)]
    weight[:], offset[:] = weights, 0.0 if rows.offset is None else rows.offset
    if rows.status is None:
        outcome[:] = np.log(y) if response.family == "gamma" else y
        return _by_row(response, table, y, weights), None
    outcome[:], offset[:] = rows.status, offset - offset.mean()
    strata = np.zeros(len(y), dtype=np.int64) if rows.strata is None else rows.strata
    sets = risk_sets(y, rows.status, weights, rows.entry, strata)
    return cox_likelihood(table, sets, counting.ties == "efron"), sets


def _by_row(response: Response, table: Floats, y: Floats, weights: Floats) -> Any:
    if response.family == "binomial":
        return _BINOMIAL[response.link](table)
    if response.family == "negative-binomial":
        values, which = np.unique(y, return_inverse=True)
        return likelihoods.NegativeBinomial(
            table, values, add_up(which, weights, len(values)), 1e5 * max(float(y.mean()), 1.0)
        )
    return likelihoods.Poisson(table) if response.family == "poisson" else likelihoods.Gamma(table)


def _typical_predictor(response: Response, y: Floats, weights: Floats, offset: Floats) -> float:
    mean = float(np.average(y, weights=weights))
    if response.link == "log":
        exposure = np.average(np.exp(offset - offset.max()), weights=weights)
        return math.log(mean / exposure) - float(offset.max())
    log_odds = math.log(mean / (1 - mean))
    by_link = {"logit": log_odds, "probit": log_odds / 2, "cloglog": math.log(-math.log1p(-mean))}
    return by_link[response.link] - float(np.average(offset, weights=weights))


def _normal_prior(geometry: Gaussian, scale: float) -> tuple[Floats, Floats]:
    """The banded precision of independent slopes on orthonormalised terms, and its log pivots."""
    roots, p = geometry.own_roots.copy(), len(geometry.x)
    roots[0] = np.where(roots[0] ** 2 < 1e-12, 1.0, roots[0])
    band = np.zeros_like(roots)
    for gap in range(len(band)):
        band[gap, gap:] = (roots[: len(band) - gap, : p - gap] * roots[gap:, gap:]).sum(axis=0)
    return band / scale**2, np.log((roots[0] / scale) ** 2)


def _from_the_null(family: Generalised) -> objective.Model:
    """The model with its Bayes factors measured from the null model, and its fits started there."""
    none = np.zeros((1, 0), dtype=np.int64)
    plain = family.model._replace(approximation=newton.CRITERION, null_likelihood=-1e300)
    null = replace(family, model=plain).fit(none)
    if null.results["status"][0] != newton.CONVERGED:
        raise InputError(
            "The forced-in terms alone separate the outcome, or cannot be estimated, so their flat "
            'prior gives no evidence. Use always_prior="g", or take them out of `always`.'
        )
    start = family.model.null_estimate.copy()
    start[null.columns[0]] = null.inverse[0] @ null.effects[0]
    plain = plain._replace(
        null_estimate=start, null_dispersion=float(null.dispersion[0]), null_likelihood=0.0
    )
    likelihood = float(replace(family, model=plain).fit(none).results["base"][0])
    null_base = float(np.log(np.diag(null.inverse[0])).sum())
    return plain._replace(
        approximation=family.model.approximation, null_likelihood=likelihood, null_base=null_base
    )
