"""The maximised likelihood of a statsmodels result, on one footing for every kind of model."""

import math
from typing import Any, NamedTuple

from bayesavg.core.errors import InputError

_FAMILIES_WITH_SCALE = ("Gaussian", "Gamma", "InverseGaussian", "Tweedie")


class Maximum(NamedTuple):
    log_likelihood: float
    parameters: float
    """All that were estimated, including any scale."""
    observations: int


def is_statsmodels(model: object) -> bool:
    return type(model).__module__.startswith("statsmodels.")


def maximum_of(result: Any) -> Maximum:
    """Its own AIC tells how many parameters it counts, which leaves out an estimated scale."""
    model = getattr(result, "model", None)
    kinds = {each.__name__ for each in type(model).__mro__}
    if getattr(model, "reml", False):
        raise InputError("A REML likelihood cannot compare models. Fit again with reml=False.")
    try:
        log_likelihood, counted = float(result.llf), float(result.aic) / 2 + float(result.llf)
    except AttributeError, NotImplementedError, TypeError:
        counted = math.nan
    if not math.isfinite(counted) or "GEE" in kinds:
        raise InputError(
            f"This {type(result).__name__} has no AIC. Pass what a likelihood model's fit() "
            "returns, or the numbers, as in aic(log_likelihood, parameters, n)."
        )
    counted = round(counted, 6) + ("RegressionModel" in kinds)
    if "VAR" in kinds:  # Its criteria are on another scale.
        counted = result.params.size + result.neqs * (result.neqs + 1) / 2
    elif "GLM" in kinds:
        log_likelihood, has_scale = _of_glm(result)
        counted += has_scale
    rows = getattr(model, "wnobs", None) or getattr(result, "nobs_effective", None) or result.nobs
    return Maximum(log_likelihood, counted, round(rows))


def _of_glm(result: Any) -> tuple[float, bool]:
    """And whether the scale was estimated. `llf` takes Pearson's, which is not the maximum."""
    from scipy.optimize import minimize_scalar

    family, scale = type(result.family).__name__, float(result.scale)
    is_fixed = isinstance(result.model.scaletype, float)
    if family not in _FAMILIES_WITH_SCALE:
        if scale != 1:
            raise InputError(
                f"A {family} model with a scale is a quasi-likelihood, and has no AIC. Fit it "
                "without scale=, or use a family that allows for overdispersion."
            )
        return float(result.llf), False
    if is_fixed:
        return float(result.llf_scaled(scale)), False
    best = minimize_scalar(lambda at: -result.llf_scaled(scale * math.exp(at)), bounds=(-12, 12))
    return max(float(result.llf), -float(best.fun)), True
