"""A `Fit` as a source of leave-one-out densities and of posterior draws."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesavg.api.predictive import inputs, loo
from bayesavg.api.predictive.refitting import own_fits
from bayesavg.api.predictive.score import LooScore
from bayesavg.api.regression import prediction
from bayesavg.api.regression.call import Call
from bayesavg.api.regression.fit import Fit
from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.blas import single_threaded_blas
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.tasks import Runner
from bayesavg.priors.coefficients import GlobalEmpiricalBayes, LocalEmpiricalBayes
from bayesavg.regression.densities import optimism_of_dispersion
from bayesavg.regression.formula import Rows
from bayesavg.regression.leave_one_out import leave_one_out
from bayesavg.regression.replicates import Replicator
from bayesavg.regression.students import functions_of

_MOST_DRAWS, _FEWEST_DRAWS, _CELLS = 4000, 1000, 2**25
_MOST_REFITS = 20
_MOST_COPIES = 10**6
_MOST_OPTIMISM = 0.5
"""A row whose log density gains more from its part in the dispersion is refitted."""


class Observations(NamedTuple):
    """A fit's rows, each repeated as often as any frequency weight says."""

    call: Call
    """It has no such weights."""
    used: Ints
    """Positions in the call's frame."""
    rows: Rows
    labels: "pd.Index[Any]"


@dataclass(frozen=True)
class Simulated:
    """One chain of draws, computed a slice at a time."""

    compute: Callable[[slice, slice], Floats]
    shape: tuple[int, int, int]

    def __getitem__(self, key: tuple[slice, slice, slice]) -> Floats:
        return self.compute(key[1], key[2])[None]


def draws_for(rows: int) -> int:
    return min(max(_CELLS // rows, _FEWEST_DRAWS), _MOST_DRAWS)


def simulate(fit: Fit, rows: Rows, draws: int | None, seed: int) -> tuple[Simulated, Simulated]:
    """Replicates of the responses, and the log-likelihood of the real ones, at the same draws."""
    shape = (1, draws or draws_for(len(rows.x)), len(rows.x))
    source = Replicator.of(fit._analysis, rows, shape[1], seed)
    return Simulated(source.responses, shape), Simulated(source.log_likelihoods, shape)


def observations(fit: Fit, needs_density: bool = True) -> Observations:
    if fit.family == "cox" and needs_density:
        raise InputError("A Cox model has no density for a time. Use cross_validate (--folds).")
    rows, keywords = own_rows(fit), dict(fit._call.keywords)
    used, labels = np.flatnonzero(rows.complete), fit.data.index
    if fit.family != "gaussian" and rows.weights is not None and (rows.weights != 1).any():
        copies = np.repeat(np.arange(len(used)), _frequencies(fit._call, rows.weights))
        used, labels, rows = used[copies], labels[copies], take_rows(rows, copies)
        rows, keywords["weights"], keywords["weights_kind"] = (
            replace(rows, weights=None),
            None,
            None,
        )
        if keywords["sample_size"] == "rows":
            keywords["sample_size"] = fit.n_rows
    return Observations(replace(fit._call, keywords=keywords), used, rows, labels)


def on_threads(call: Call, runner: Runner) -> Call:
    """For one of many fits: it shows no progress, and has no executor or checkpoint."""
    return replace(call, runner=Runner(runner.workers, progress=False), checkpoint=None)


def _frequencies(call: Call, weights: Floats) -> Ints:
    if call.keywords["weights_kind"] == "relative" or (weights % 1).any() or has_lags(call):
        raise InputError(
            "With these weights a row is not a number of observations, so none can be left out or "
            "replicated. Use whole frequencies with no lag(), or give counts with trials=."
        )
    if weights.sum() > _MOST_COPIES:
        raise InputError(
            f"The weights stand for {weights.sum():,.0f} observations, and at most "
            f"{_MOST_COPIES:,} can be left out or replicated. Give counts with trials=."
        )
    return weights.astype(np.int64)


def has_lags(call: Call) -> bool:
    texts = [call.formula, *(call.keywords[name] for name in ("always", "offset", "weights"))]
    return any(re.search(r"\blag\s*\(", str(t)) for t in texts if isinstance(t, str | list))


def own_rows(fit: Fit) -> Rows:
    return prediction.own_rows(fit._analysis, fit._training)


def encode_rows(trained: Fit, whole: Call, positions: Ints) -> Rows:
    """Some rows of the whole data, with the levels and transforms that `trained` learnt."""
    call = whole.on_rows(positions)
    given = {name: values.to_numpy() for name, values in call.arrays().items()}
    weights = given.get("weights", call.keywords["weights"])
    return trained._analysis.design.encoder.encode(
        call.frame,
        response=True,
        weights=weights,
        offset=given.get("offset"),
        trials=given.get("trials"),
    )


def take_rows(rows: Rows, at: Ints | Bools) -> Rows:
    """Some of the complete rows."""
    arrays = {k: v[at] for k, v in vars(rows).items() if v is not None and k != "complete"}
    return replace(rows, **arrays, complete=np.ones(len(arrays["x"]), dtype=bool))


def loo_of_fit(fit: Fit, runner: Runner) -> LooScore:
    seen = observations(fit)
    if fit.family == "gaussian":
        score, doubtful = _in_closed_form(fit, seen.rows)
    else:
        score, doubtful = _by_sampling(fit, seen, runner)
    exact = {} if has_lags(seen.call) else _refits(seen, doubtful.tolist(), runner)
    loo.make_exact(score, {at: np.array([[exact[at]]]) for at in sorted(exact)})
    if left := np.setdiff1d(doubtful, [*exact, *score.unreliable]).tolist():
        text = (
            f"Leaving out {inputs.observation_names(left, score.labels)} changes the posterior so "
            "much that elpd may be too high. Use cross_validate."
        )
        score.notices.append(Notice(text, "influence", doubtful=True))
    score.notices += _leaks(fit)
    score.observed = seen.rows.y
    score = loo.finished(score, "Use cross_validate.")
    score.monte_carlo_error = None if left else score.monte_carlo_error
    return score


def _by_sampling(fit: Fit, seen: Observations, runner: Runner) -> tuple[LooScore, Ints]:
    """As `_in_closed_form`. The draws hold each model's dispersion fixed, which is corrected."""
    analysis, rows = fit._analysis, seen.rows
    log_lik = simulate(fit, rows, None, fit._call.keywords["seed"])[1]
    score = loo.smoothed(log_lik, np.ones(len(rows.x)), seen.labels, runner)
    doubt = score.pareto_k / score.k_threshold
    if analysis.family.dimensions.has_dispersion:
        assert rows.y is not None
        assert score.pointwise is not None
        assert score.pointwise_p is not None
        functions = functions_of(analysis, rows)
        eta = functions.centre + functions.scale * (functions.slopes @ analysis.posterior.mean)
        optimism = optimism_of_dispersion(analysis.family.response, rows.y, eta)
        score.pointwise -= optimism
        score.pointwise_p += optimism
        doubt = np.maximum(doubt, optimism / _MOST_OPTIMISM)
    return score, np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt > 1)]


def _leaks(fit: Fit) -> list[Notice]:
    """The ways in which a row that is left out still shapes its own prediction."""
    causes = {
        "rows that are left out still enter lag()": has_lags(fit._call),
        "this model was chosen on the same rows": "best_model" in dict(fit._call.narrowings),
        "Occam's window was chosen on the same rows": fit._analysis.before_window is not None,
        "g was estimated from the same rows": isinstance(
            fit.prior, LocalEmpiricalBayes | GlobalEmpiricalBayes
        ),
    }
    return [
        Notice(f"elpd is too high, since {cause}. Use cross_validate.", "leak", doubtful=True)
        for cause, applies in causes.items()
        if applies
    ]


def _in_closed_form(fit: Fit, rows: Rows) -> tuple[LooScore, Ints]:
    """The score, and the rows for which a sample of the posterior is not enough, worst first."""
    with single_threaded_blas():
        found = leave_one_out(fit._analysis, rows)
    score = LooScore(
        kind="loo",
        method="closed form",
        n_observations=fit.n_rows,
        labels=fit.data.index,
        elpd=math.nan,
        pointwise=found.elpd,
        pointwise_p=found.p,
        pareto_k=np.zeros(fit.n_rows),
        k_threshold=0.7,
        monte_carlo_error=found.monte_carlo_error,
    )
    if len(alone := np.flatnonzero(np.isinf(found.elpd))):
        text = (
            f"The other rows cannot predict {inputs.observation_names(alone, score.labels)}, so "
            "elpd is -inf. Merge rare factor levels, use fewer terms, or use a g-prior."
        )
        score.notices.append(Notice(text, "leverage", doubtful=True))
    return score, found.strained


def _refits(seen: Observations, positions: list[int], runner: Runner) -> dict[int, float]:
    """The log density of the first rows under a fit to the others, where there is such a fit."""
    of_position = dict(zip(positions, seen.used[positions].tolist(), strict=True))
    rows = list(dict.fromkeys(of_position.values()))[:_MOST_REFITS]
    work = partial(_refit, on_threads(seen.call, runner), seen.used)
    by_row = dict(zip(rows, own_fits(work, rows, runner, "Refitting"), strict=True))
    found = {position: by_row.get(row) for position, row in of_position.items()}
    return {position: value for position, value in found.items() if value is not None}


def _refit(call: Call, used: Ints, row: int) -> float | None:
    try:
        trained = Fit.of(call.on_rows(np.delete(used, np.searchsorted(used, row))))
        rows = encode_rows(trained, call, np.array([row]))
    except InputError:  # The row has a level to itself, say. The caller warns of it.
        return None
    return float(prediction.log_density(trained._analysis, rows)[0])
