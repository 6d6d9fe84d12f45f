"""`ba.loo`: leave-one-out cross-validation from one posterior."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.predictive import inputs
from bayesavg.api.predictive.refitting import users_fits
from bayesavg.api.predictive.score import LooScore
from bayesavg.core.arrays import Floats
from bayesavg.core.autocorrelation import effective_size
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.tasks import Runner
from bayesavg.predictive import pareto, psis
from bayesavg.predictive.blocks import Draws

Refit = Callable[[int], Any]

_LEAST_EFFECTIVE_DRAWS = 30
_MOST_CHAINS = 64


def loo(
    log_lik: Any,
    r_eff: Any = None,
    *,
    variable: inputs.Names = None,
    axes: Sequence[str] | None = None,
    refit: Refit | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: bool = True,
) -> LooScore:
    """Estimate how well a model predicts each observation from all the others.

    Parameters
    ----------
    log_lik
        The log-likelihood of each observation at each posterior draw: an array (chain, draw,
        observation) or (draw, observation), or anything that `read_draws` takes. Or a `Fit`.
    r_eff
        The effective share of the draws: a number, or one for each observation. By default it is
        estimated from the chains. Use 1 for independent draws.
    variable
        Which variable holds the log-likelihood, if there are several. A list joins their
        observations, for a model with several observed variables.
    axes
        The order of an array's axes, such as ``("draw", "chain", "observation")`` for R's.
    refit
        Called with the position of each observation whose Pareto k is too high. It fits the model
        without that observation, and returns the observation's log-likelihood at the new draws.
    workers, executor, progress
        As in `fit`. The executor runs the refits. Without one, `refit` runs in the calling thread.
    """
    runner = Runner.of(workers, progress, executor)
    if refit is not None and not callable(refit):
        raise InputError("refit must be a function of an observation's position.")
    if inputs.is_fit(log_lik):
        from bayesavg.api.predictive.fits import loo_of_fit

        if any(each is not None for each in (r_eff, variable, axes, refit)):
            raise InputError("r_eff, variable, axes and refit are for draws. A fit needs none.")
        score = loo_of_fit(log_lik, runner)
    else:
        draws = inputs.pointwise_draws(log_lik, variable=variable, axes=axes)
        score = loo_of_draws(draws, runner, r_eff, refit)
    arguments.warn_of(score.notices)
    return score


def loo_of_draws(
    draws: inputs.Pointwise, runner: Runner, r_eff: Any = None, refit: Refit | None = None
) -> LooScore:
    given = None if r_eff is None else _efficiencies(r_eff, draws.values.shape[2])
    score = smoothed(draws.values, given, draws.labels, runner)
    score.observed = draws.observed
    if refit is not None:
        positions, work = score.unreliable.tolist(), partial(_own_draws, refit, len(score.pareto_k))
        refitted = users_fits(work, positions, runner, "Refitting")
        make_exact(score, dict(zip(positions, refitted, strict=True)))
    if r_eff is None and len(draws.values) > 1:
        score.notices += _mixing_notices(score, math.prod(draws.values.shape[:2]))
    return finished(score, "Pass refit= to compute them exactly, or use cross_validate.")


def smoothed(
    log_lik: Draws, r_eff: Floats | None, labels: "pd.Index[Any] | None", runner: Runner
) -> LooScore:
    with inputs.naming_observations(labels):
        found = psis.leave_one_out(log_lik, r_eff, runner)
    chains, length, count = log_lik.shape
    return LooScore(
        kind="loo",
        method=f"Pareto-smoothed importance sampling of {chains * length:,} draws",
        n_observations=count,
        labels=labels,
        elpd=math.nan,
        pointwise=found.elpd,
        pointwise_p=found.p,
        pareto_k=found.pareto_k,
        k_threshold=pareto.k_threshold(chains * length),
        monte_carlo_error=None,
        pointwise_error=found.monte_carlo_error,
        r_eff=found.r_eff,
        effective_draws=found.effective_draws,
    )


def make_exact(score: LooScore, refitted: dict[int, Floats]) -> None:
    """`refitted` holds, by position, log-likelihoods at the draws of a fit without it."""
    assert score.pointwise is not None
    assert score.pointwise_p is not None
    for position, values in refitted.items():
        exact = inputs.log_mean(values.reshape(-1, 1))
        inputs.check_log_densities(exact, score.labels, position)
        score.pointwise_p[position] += score.pointwise[position] - exact[0]
        score.pointwise[position], score.pareto_k[position] = exact[0], 0.0
        if score.pointwise_error is not None and score.effective_draws is not None:
            ratios = np.exp(values - exact[0]) if np.isfinite(exact[0]) else np.ones_like(values)
            score.effective_draws[position] = size = float(effective_size(ratios))
            score.pointwise_error[position] = math.sqrt(math.log1p(ratios.var() / size))
    if refitted:
        names = inputs.observation_names(list(refitted), score.labels)
        score.refitted = np.array(list(refitted), np.int64)
        score.notices.append(Notice(f"The model was fitted again without {names}.", "refitted"))


def finished(score: LooScore, remedy: str) -> LooScore:
    """With its totals, and a warning of any high k."""
    assert score.pointwise is not None
    assert score.pointwise_p is not None
    score.elpd, score.p = float(score.pointwise.sum()), float(score.pointwise_p.sum())
    if len(high := score.unreliable):
        worst = high[np.argsort(-score.pareto_k[high], kind="stable")].tolist()
        text = (
            f"Pareto k is above {score.k_threshold:.2f} for {len(high):,} of "
            f"{len(score.pointwise):,} observations, so elpd is unreliable and probably too high: "
            f"{inputs.observation_names(worst, score.labels)}. {remedy}"
        )
        if np.isinf(score.pareto_k).any():
            text += " An infinite k means that there were too few distinct draws to fit a tail."
        score.notices.insert(0, Notice(text, "pareto-k", doubtful=True))
    elif score.pointwise_error is not None:
        score.monte_carlo_error = float(np.linalg.norm(score.pointwise_error))
    return score


def _own_draws(refit: Refit, count: int, position: int) -> Floats:
    """By (chain, draw). A callback may return the draws of that observation, or of all."""
    values = np.atleast_2d(inputs.numbers("What refit returns", refit(position)))
    if values.ndim == 2 and len(values) > _MOST_CHAINS and values.shape[1] in (1, count):
        values = values[None]
    if not values.size or values.shape[2:] not in ((), (1,), (count,)):
        raise InputError(
            f"refit({position}) returned the shape {values.shape}. Return that observation's "
            "log-likelihood at each new draw."
        )
    own = values if values.ndim == 2 else values[..., min(position, values.shape[2] - 1)]
    return own.copy()


def _efficiencies(r_eff: Any, count: int) -> Floats:
    values = inputs.numbers("r_eff", r_eff).ravel()
    if len(values) not in (1, count) or not ((values > 0) & np.isfinite(values)).all():
        raise InputError(
            f"r_eff must be one positive number, or one for each of the {count:,} observations."
        )
    return np.broadcast_to(values, count)


def _mixing_notices(score: LooScore, draws: int) -> list[Notice]:
    assert score.r_eff is not None
    stuck = np.flatnonzero(score.r_eff < min(_LEAST_EFFECTIVE_DRAWS / draws, 0.05))
    if not len(stuck):
        return []
    text = (
        f"The chains disagree or move slowly: they hold fewer than {_LEAST_EFFECTIVE_DRAWS} "
        f"effective draws for {inputs.observation_names(stuck.tolist(), score.labels)}. Run them "
        "for longer."
    )
    return [Notice(text, "convergence", doubtful=True)]
