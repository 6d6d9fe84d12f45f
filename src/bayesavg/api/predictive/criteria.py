"""`ba.waic`, `ba.dic`, `ba.aic`, `ba.aicc` and `ba.bic`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesavg.api import arguments
from bayesavg.api.predictive import inputs
from bayesavg.api.predictive.maxima import is_statsmodels, maximum_of
from bayesavg.api.predictive.score import Score
from bayesavg.core.checks import number_between, one_of
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.tasks import Runner
from bayesavg.predictive.criteria import Moments, moments

_MOST_WAIC_VARIANCE = 0.4
_DIC_FORMS = {
    "plug-in": "p is the mean deviance less the deviance at the posterior mean",
    "variance": "p is half the variance of the deviance",
    "mixture": "p is the mean deviance less the deviance of the posterior mean density",
}


def waic(
    log_lik: Any,
    *,
    variable: inputs.Names = None,
    axes: Sequence[str] | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Score:
    """Watanabe's widely applicable information criterion, from draws as `loo` takes them."""
    score = waic_of_draws(_draws(log_lik, variable, axes), Runner.of(workers, progress))
    arguments.warn_of(score.notices)
    return score


def dic(
    log_lik: Any = None,
    at_mean: Any = None,
    form: str = "auto",
    *,
    deviance: Any = None,
    variable: inputs.Names = None,
    axes: Sequence[str] | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Score:
    """The deviance information criterion: the mean deviance plus the effective parameters, p.

    Parameters
    ----------
    log_lik
        Draws, as `loo` takes them.
    at_mean
        The log-likelihood at the posterior mean of the parameters: a total, or by observation.
    form
        ``"plug-in"`` is Spiegelhalter's, and needs `at_mean`. ``"variance"`` is Gelman's.
        ``"mixture"`` is the DIC3 of Celeux and others, which label switching leaves alone. The
        default is the first if `at_mean` is given, and else the second.
    deviance
        In place of `log_lik`: draws of the total deviance, as BUGS and JAGS save them.
    """
    if (log_lik is None) == (deviance is None):
        raise InputError("Give either log_lik or deviance.")
    if deviance is None:
        draws = _draws(log_lik, variable, axes)
    elif form == "mixture":
        raise InputError('form="mixture" needs the log-likelihood of each observation.')
    else:
        totals = -inputs.numbers("deviance", deviance).reshape(1, -1, 1) / 2
        draws = inputs.pointwise_draws(totals, axes=inputs.AXES)
    score = dic_of_draws(draws, Runner.of(workers, progress), at_mean, form)
    score.n_observations = score.n_observations if deviance is None else None
    arguments.warn_of(score.notices)
    return score


def aic(model: Any, parameters: float | None = None, n: int | None = None) -> Score:
    """Akaike's criterion, of a statsmodels result or of a maximised log-likelihood.

    `parameters` counts all that were estimated, including any error variance.
    """
    return penalised("aic", model, parameters, n)


def aicc(model: Any, parameters: float | None = None, n: int | None = None) -> Score:
    """`aic`, with Hurvich and Tsai's correction for `n` observations."""
    return penalised("aicc", model, parameters, n)


def bic(model: Any, parameters: float | None = None, n: int | None = None) -> Score:
    """Schwarz's criterion for `n` observations. The arguments are those of `aic`."""
    return penalised("bic", model, parameters, n)


def waic_of_draws(draws: inputs.Pointwise, runner: Runner) -> Score:
    found = _moments(draws, runner)
    pointwise = found.log_mean - found.variance
    score = _score("waic", draws, pointwise.sum(), found.variance.sum())
    score.pointwise, score.pointwise_p = pointwise, found.variance
    if len(high := np.flatnonzero(found.variance > _MOST_WAIC_VARIANCE)):
        text = (
            f"WAIC is unreliable: the log-likelihood has a variance above {_MOST_WAIC_VARIANCE} "
            f"for {inputs.observation_names(high.tolist(), draws.labels)}. Use loo."
        )
        score.notices.append(Notice(text, "waic", doubtful=True))
    return score


def dic_of_draws(
    draws: inputs.Pointwise, runner: Runner, at_mean: Any = None, form: str = "auto"
) -> Score:
    if one_of("form", form, ["auto", *_DIC_FORMS]) == "auto":
        form = "variance" if at_mean is None else "plug-in"
    if (form == "plug-in") == (at_mean is None):
        raise InputError('at_mean, the log-likelihood at the posterior mean, goes with "plug-in".')
    found = _moments(draws, runner)
    mean = found.mean.sum()
    if form == "variance":
        p = 2 * found.totals.var(ddof=1)
    else:
        best = found.log_mean if form == "mixture" else inputs.numbers("at_mean", at_mean)
        if not np.isfinite(best).all() or 1 < best.size != len(found.mean) > 1:
            raise InputError("at_mean must be one finite number, or one for each observation.")
        p = 2 * (best.sum() - mean)
    score = _score("dic", draws, mean - p / 2, p)
    score.method = _DIC_FORMS[form]
    if p < 0 and form == "plug-in":
        text = (
            "The effective number of parameters is negative, so the posterior mean is a poor "
            'estimate, as in a mixture. Use form="mixture", or loo.'
        )
        score.notices.append(Notice(text, "dic", doubtful=True))
    return score


def penalised(
    kind: str, model: Any, parameters: float | None = None, n: int | None = None
) -> Score:
    observed = None
    if inputs.is_fit(model):
        raise InputError(f'To weight a fit\'s models by this criterion, use prior="{kind}".')
    if is_statsmodels(model):
        log_likelihood, counted, rows = maximum_of(model)
        parameters, n = counted if parameters is None else parameters, rows if n is None else n
        observed = np.asarray(model.model.endog, dtype=float).ravel()
    else:
        log_likelihood = model
    log_likelihood = number_between("The maximised log-likelihood", log_likelihood, -math.inf)
    k = 0.0 if parameters == 0 else number_between("parameters", parameters, 0)
    size = math.inf if n is None and kind == "aic" else number_between("n", n, 0)
    if kind == "aicc" and size <= k + 1:
        raise InputError(f"AICc needs n above parameters + 1; got n = {size:g} and {k:g}.")
    each = math.log(size) / 2 if kind == "bic" else size / (size - k - 1) if kind == "aicc" else 1
    return Score(
        kind=kind,
        elpd=log_likelihood - each * k,
        p=k,
        n_observations=None if n is None else round(size),
        observed=observed,
    )


def _draws(log_lik: Any, variable: inputs.Names, axes: Sequence[str] | None) -> inputs.Pointwise:
    if inputs.is_fit(log_lik):
        raise InputError("Score a fit with loo or cross_validate.")
    return inputs.pointwise_draws(log_lik, variable=variable, axes=axes)


def _moments(draws: inputs.Pointwise, runner: Runner) -> Moments:
    with inputs.naming_observations(draws.labels):
        return moments(draws.values, runner)


def _score(kind: str, draws: inputs.Pointwise, elpd: float, p: float) -> Score:
    return Score(
        kind=kind,
        elpd=float(elpd),
        p=float(p),
        n_observations=draws.values.shape[2],
        labels=draws.labels,
        observed=draws.observed,
    )
