"""`ba.stack`: regressions weighted by leave-one-out prediction, with no MCMC."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesavg.api import arguments
from bayesavg.api.predictive import fits, inputs
from bayesavg.api.predictive.comparison import PredictiveComparison
from bayesavg.api.predictive.weighing import METHODS
from bayesavg.api.regression import fitting
from bayesavg.api.regression.call import Call
from bayesavg.api.regression.fit import Fit
from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError, Notice, unknown_name
from bayesavg.core.tasks import Runner


def stack(
    formulas: Sequence[str] | Mapping[str, str],
    data: Any,
    method: str = "stacking",
    *,
    prior: Any = "flat",
    **keywords: Any,
) -> PredictiveComparison:
    """Fit each formula to the same rows, and weight the fits by leave-one-out prediction.

    Parameters
    ----------
    formulas
        A list, or a dictionary that names them. They share one response.
    method
        As in `compare`.
    prior
        On each model's coefficients. ``"flat"`` gives the intervals of least squares or maximum
        likelihood. Any prior of `fit` will do.
    keywords
        Those of `fit`, such as `family` and `weights`. An `executor` runs any refits.
    """
    method = one_of("method", method, METHODS)
    models, notices = fit_each(formulas, data, prior, **keywords)
    runner = Runner.of(
        keywords.get("workers"), keywords.get("progress", True), keywords.get("executor")
    )
    scores = {}
    for name, fit in models.items():
        with inputs.naming_model(name):
            scores[name] = fits.loo_of_fit(fit, runner)
    result = PredictiveComparison(scores, method, seed=keywords.get("seed", 0), models=models)
    result.notices += notices
    arguments.warn_of(result.notices)
    return result


def fit_each(
    formulas: Sequence[str] | Mapping[str, str], data: Any, prior: Any = "flat", **keywords: Any
) -> tuple[dict[str, Fit], list[Notice]]:
    """One model for each formula, on the rows that are complete for all."""
    if not isinstance(formulas, Mapping | list | tuple) or not formulas:
        raise InputError('Pass a list of formulas, as in stack(["y ~ a", "y ~ a + b"], data).')
    texts = formulas.values() if isinstance(formulas, Mapping) else formulas
    named = dict(zip(formulas, arguments.names("formulas", texts), strict=True))
    defaults: Any = fitting.fit.__kwdefaults__
    for name in keywords.keys() - defaults.keys():
        raise unknown_name("keyword", name, list(defaults))
    # With one model, a criterion scores nothing and leaves the coefficients unshrunk.
    keywords["prior"] = "bic" if isinstance(prior, str) and prior == "flat" else prior
    if keywords.get("checkpoint") is not None:
        raise InputError(
            "Each formula is a single model, with nothing to resume. Remove checkpoint."
        )
    call = Call.of(list(named.values()), data, defaults | keywords | {"executor": None})
    call = replace(call, table=call.frame)
    design = call.design()
    shared = call if fits.has_lags(call) else call.on_rows(np.flatnonzero(design.rows.complete))
    models, notices = {}, list(design.notices)
    for name, formula in named.items():
        with inputs.naming_model(name):
            models[name] = fit = Fit.of(replace(shared, formula=[formula]))
        notices += [Notice(f"Model {name!r}: {n}", n.kind, True) for n in fit.notices if n.doubtful]
    return models, notices
