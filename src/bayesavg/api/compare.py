"""`ba.compare`: weights for models, from their evidences or from their predictive scores."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.predictive import criteria, inputs
from bayesavg.api.predictive.comparison import PredictiveComparison
from bayesavg.api.predictive.loo import loo_of_draws
from bayesavg.api.predictive.maxima import is_statsmodels
from bayesavg.api.predictive.score import TITLES, Score
from bayesavg.api.predictive.weighing import METHODS
from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError, quoted
from bayesavg.core.tasks import Runner
from bayesavg.io.draws import has_groups

_OF_DRAWS = {"loo": loo_of_draws, "waic": criteria.waic_of_draws, "dic": criteria.dic_of_draws}
_OF_MAXIMA = ("aic", "aicc", "bic")


def compare(
    models: Any,
    method: str = "auto",
    *,
    score: str = "auto",
    weights: Any = None,
    variable: inputs.Names = None,
    axes: Sequence[str] | None = None,
    model_prior: Any = None,
    scale: str = "jeffreys",
    window: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    executor: Any = None,
    progress: bool = True,
) -> Any:
    """Rank and weight models by their evidence, or by how well they predict.

    Parameters
    ----------
    models
        A dictionary by name, or a list. Each is an `Evidence`; or a `Score`; or what can be scored:
        log-likelihood draws as `loo` takes them, a `Fit`, or a statsmodels result. Or a table of
        log predictive densities, with a row for each observation and a column for each model.
    method
        ``"stacking"``, ``"pseudo-bma"``, ``"pseudo-bma+"``, ``"criterion"`` (Akaike weights) or,
        for evidences, ``"posterior"``. The default is posterior probability for evidences,
        criterion weights for AIC, AICc, BIC and DIC, and else stacking.
    score
        For models not yet scored: ``"loo"`` (the default), ``"waic"`` or ``"dic"``; for statsmodels
        results ``"aic"`` (the default), ``"aicc"`` or ``"bic"``.
    weights
        Your own, by name or in order, in place of a method.
    variable, axes
        As in `loo`.
    model_prior, scale, window
        For evidences: the models' prior probabilities; ``"jeffreys"`` or ``"kass-raftery"`` labels
        for Bayes factors; and the ratio of Occam's window.
    seed, workers, executor, progress
        As in `fit`. The executor runs any refits that a fit's leave-one-out score needs.

    Returns
    -------
    PredictiveComparison or EvidenceComparison
        Either has `weights`, `table`, `notices` and `plot`.
    """
    named = _named(models)
    method = one_of("method", method, ["auto", *METHODS, "posterior"])
    score = one_of("score", score, ["auto", *_OF_DRAWS, *_OF_MAXIMA])
    evidences = [name for name, model in named.items() if "log_evidence" in dir(model)]
    if evidences:
        _check_evidences(named, evidences, method, score != "auto" or weights is not None)
        from bayesavg.api.evidence.comparison import compare_evidence

        result: Any = compare_evidence(named, prior=model_prior, scale=scale, window=window)
    else:
        is_set = model_prior is not None or window is not None or scale != "jeffreys"
        if is_set or method == "posterior":
            raise InputError(
                'model_prior, scale, window and method="posterior" are for evidences. These models '
                f"have predictive scores, whose methods are {quoted(METHODS)}."
            )
        if weights is not None and method != "auto":
            raise InputError("Give either a method or your own weights.")
        runner, scores = Runner.of(workers, progress, executor), {}
        for name, model in named.items():
            with inputs.naming_model(name):
                scores[name] = _scored(model, score, variable, axes, runner)
        result = PredictiveComparison(scores, method, weights, whole_number("seed", seed, 0), named)
    arguments.warn_of(result.notices)
    return result


def _named(models: Any) -> dict[Any, Any]:
    if isinstance(models, np.ndarray) and models.ndim == 2:
        models = list(models.T)
    elif hasattr(models, "get_columns"):
        models = {column.name: column.to_numpy() for column in models.get_columns()}
    if isinstance(models, list | tuple):
        models = {f"model {number}": model for number, model in enumerate(models, 1)}
    if not isinstance(models, Mapping | pd.DataFrame) or has_groups(models) or not len(models):
        raise InputError('Pass the models by name, as in compare({"a": a, "b": b}).')
    if len(named := dict(models.items())) < len(models.keys()) or not named:
        raise InputError("Each model needs a name of its own.")
    return named


def _check_evidences(
    named: Mapping[Any, Any], evidences: list[Any], method: str, more: bool
) -> None:
    if others := [name for name in named if name not in evidences]:
        raise InputError(
            f"An evidence ({quoted(evidences, 3)}) cannot be compared with a predictive score such "
            f"as LOO ({quoted(others, 3)}): one judges the prior's predictions, and the other the "
            "posterior's. Score every model in the same way."
        )
    if more or method not in ("auto", "posterior"):
        raise InputError(
            "Evidences give posterior probabilities, which model_prior= can shift. For other "
            "weights, score the models with loo."
        )


def _scored(
    model: Any, kind: str, variable: inputs.Names, axes: Sequence[str] | None, runner: Runner
) -> Score:
    if is_statsmodels(model):
        return criteria.penalised(_among(kind, _OF_MAXIMA, "A statsmodels result"), model)
    if isinstance(model, Score):
        _among(kind, [model.kind], f"A score by {TITLES[model.kind]}")
        return model
    if inputs.is_fit(model):
        from bayesavg.api.predictive.fits import loo_of_fit

        _among(kind, ["loo"], "A fit")
        return loo_of_fit(model, runner)
    if isinstance(model, int | float):
        raise InputError("A number does not say what it measures. Pass a Score or an Evidence.")
    if _is_vector(model):
        _among(kind, ["loo"], "A log predictive density")
        return _given(model)
    score_draws = _OF_DRAWS[_among(kind, list(_OF_DRAWS), "A log-likelihood")]
    return score_draws(inputs.pointwise_draws(model, variable=variable, axes=axes), runner)


def _among(kind: str, allowed: Sequence[str], what: str) -> str:
    if kind not in ("auto", *allowed):
        raise InputError(f"{what} cannot give score={kind!r}. Use {quoted(allowed)}.")
    return allowed[0] if kind == "auto" else kind


def _is_vector(model: Any) -> bool:
    if type(model) in (list, tuple):
        return not any(np.ndim(each) or isinstance(each, str | os.PathLike) for each in model[:1])
    return getattr(model, "ndim", None) == 1


def _given(column: Any) -> Score:
    values = inputs.numbers("Log predictive densities", column)
    labels = column.index if isinstance(column, pd.Series) else None
    if not len(values):
        raise InputError("There are no observations.")
    inputs.check_log_densities(values, labels)
    total = float(values.sum())
    return Score(
        kind="pointwise", elpd=total, pointwise=values, n_observations=len(values), labels=labels
    )
