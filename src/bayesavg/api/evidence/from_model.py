"""`ba.evidence`: the marginal likelihood of a model that the user wrote."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayesavg.api import arguments
from bayesavg.api.evidence.calling import calling
from bayesavg.api.evidence.result import Evidence
from bayesavg.core.checks import number_between, one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.io.output import FilePath
from bayesavg.marginal.methods import METHODS
from bayesavg.marginal.model import Model
from bayesavg.marginal.overflow import Overflows
from bayesavg.marginal.target import Settings, Target

_MOST_PARAMETERS = 300
_LEAST_CALLS = 2000


def evidence(
    log_likelihood: Callable[[Any], Any] | Model,
    prior: Any = None,
    vectorized: bool = False,
    method: str = "auto",
    seed: int = 0,
    *,
    precision: float = 0.01,
    max_calls: int | None = None,
    particles: int | None = None,
    observations: int | None = None,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: FilePath | None = None,
    progress: bool = True,
) -> Evidence:
    """Estimate a model's marginal likelihood.

    Parameters
    ----------
    log_likelihood
        A function of the parameters that keeps every constant, or a `Model`.
    prior
        A list of scipy.stats distributions, for a likelihood that takes an array of shape (d,), or
        a dict of them, for one that takes a dict. `Model` describes the other kinds.
    vectorized
        Whether the likelihood takes m points at once, along a new first axis.
    method
        "auto", "importance", "tmcmc", "stepping-stone", "thermodynamic", "nested" or
        "monte-carlo", which report an error; or "laplace", "variational" or "bic", which have none.
    seed
        One seed gives one answer, whatever the workers.
    precision
        The standard error of the log evidence at which "auto", "importance" and "monte-carlo" may
        stop.
    max_calls
        The most points at which to evaluate the likelihood. By default a million, and 200,000 more
        for each parameter.
    particles
        The size of the population that explores the posterior. By default 1,000, or 20 for each
        parameter if that is more. More find smaller modes.
    observations
        The sample size, for "bic".
    workers
        Threads on which to call the likelihood. By default it is called on this thread alone.
    executor, checkpoint, progress
        As in `fit`. A checkpoint records the likelihood's values.
    """
    model = _as_model(log_likelihood, prior, vectorized)
    estimator, d = METHODS[one_of("method", method, list(METHODS))], model.prior.dimension
    settings = Settings(
        number_between("precision", precision, 0),
        None if particles is None else whole_number("particles", particles, 50),
        None if observations is None else whole_number("observations", observations, 1),
    )
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    if max_calls is None:
        max_calls = (1_000_000 + 200_000 * d) * max(round((particles or 0) / 1000), 1)
    max_calls = whole_number("max_calls", max_calls, _LEAST_CALLS)
    overflows = Overflows(model.prior, model.log_likelihood)
    identity = "evidence", method, settings, max_calls, seed
    run = calling(
        identity,
        {"": model},
        workers=workers,
        executor=executor,
        checkpoint=checkpoint,
        progress=progress,
    )
    with run as [caller], np.errstate(all="ignore"):  # Zero densities are routine; tails overflow.
        target = Target(model.prior, caller, rng, max_calls, overflows.excuse)
        estimate = estimator(target, settings)
        estimate = replace(estimate, notices=estimate.notices + overflows.notices(estimate.draws))
    result = Evidence.of(estimate, method, model.layout, caller.calls, caller.best)
    arguments.warn_of(result.notices)
    return result


def _as_model(log_likelihood: Any, prior: Any, vectorized: bool) -> Model:
    if not isinstance(log_likelihood, Model):
        model = Model(log_likelihood, prior, vectorized)
    elif prior is None and not vectorized:
        model = log_likelihood
    else:
        raise InputError("A Model has its own prior and vectorized. Leave them out here.")
    if model.prior.dimension > _MOST_PARAMETERS:
        raise InputError(
            f"The model has {model.prior.dimension:,} parameters, and the limit is "
            f"{_MOST_PARAMETERS}. Sample it with a gradient method, and use evidence_from_draws."
        )
    return model
