"""A `Fit` as a source of leave-one-out densities and of posterior draws."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesavg.api import prediction
from bayesavg.api.call import Call
from bayesavg.api.fit import Fit
from bayesavg.api.predictive import inputs, loo
from bayesavg.api.predictive.score import LooScore
from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.blas import single_threaded_blas
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.tasks import Runner
from bayesavg.priors.coefficients import GlobalEmpiricalBayes, LocalEmpiricalBayes
from bayesavg.regression.formula import Rows
from bayesavg.regression.leave_one_out import leave_one_out
from bayesavg.regression.replicates import Replicator

_MOST_DRAWS, _FEWEST_DRAWS, _CELLS = 4000, 1000, 2**25
_MOST_REFITS = 20


@dataclass(frozen=True)
class Simulated:
    """One chain of draws, computed a slice at a time."""

    compute: Callable[[slice, slice], Floats]
    shape: tuple[int, int, int]

    def __getitem__(self, key: tuple[slice, slice, slice]) -> Floats:
        return self.compute(key[1], key[2])[None]


def draws_for(rows: int) -> int:
    return min(max(_CELLS // rows, _FEWEST_DRAWS), _MOST_DRAWS)


def simulate(fit: Fit, draws: int | None, seed: int) -> tuple[Simulated, Simulated]:
    """Replicates of the responses, and the log-likelihood of the real ones, at the same draws."""
    shape = (1, draws or draws_for(fit.n_rows), fit.n_rows)
    source = Replicator.of(fit._analysis, own_rows(fit), shape[1], seed)
    return Simulated(source.responses, shape), Simulated(source.log_likelihoods, shape)


def check_rows_are_observations(fit: Fit, needs_density: bool = True) -> None:
    if fit.family == "cox" and needs_density:
        raise InputError("A Cox model has no density for a time. Use cross_validate.")
    weights = fit._analysis.design.rows.weights
    if fit.family != "gaussian" and weights is not None and (weights != 1).any():
        raise InputError(
            "With these weights a row is not one observation, so none can be left out or "
            "replicated. Repeat each row as often as it occurs, or give counts with trials=."
        )


def has_lags(call: Call) -> bool:
    texts = [call.formula, *(call.keywords[name] for name in ("always", "offset", "weights"))]
    return any(re.search(r"\blag\s*\(", str(t)) for t in texts if isinstance(t, str | list))


def used_rows(fit: Fit) -> Ints:
    """Positions in the frame that the fit was given."""
    return np.flatnonzero(fit._analysis.design.rows.complete)


def own_rows(fit: Fit) -> Rows:
    """Fitting overwrites a wide design, so that is encoded again."""
    analysis = fit._analysis
    return fit._call.design().rows if analysis.family.geometry.is_wide else analysis.design.rows


def quietly(call: Call) -> Call:
    return replace(call, keywords={**call.keywords, "progress": False})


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
    check_rows_are_observations(fit)
    if fit.family == "gaussian":
        score, doubtful = _in_closed_form(fit)
    else:
        log_lik = simulate(fit, None, fit._call.keywords["seed"])[1]
        score = loo.smoothed(log_lik, np.ones(fit.n_rows), fit.data.index, runner)
        doubtful = score.unreliable[np.argsort(-score.pareto_k[score.unreliable], kind="stable")]
    exact = {} if has_lags(fit._call) else _refits(fit, doubtful[:_MOST_REFITS])
    loo.refit_some(score, np.array(sorted(exact), dtype=np.int64), exact.__getitem__)
    if fit.family == "gaussian" and (left := [i for i in doubtful.tolist() if i not in exact]):
        text = (
            f"Leaving out {inputs.observation_names(left, score.labels)} changes the posterior so "
            "much that elpd may be too high. Use cross_validate."
        )
        score.notices.append(Notice(text, "influence", doubtful=True))
        score.monte_carlo_error = None
    score.notices += _leaks(fit)
    score.observed = fit._analysis.design.rows.y
    return loo.finished(score, "Use cross_validate.")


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


def _in_closed_form(fit: Fit) -> tuple[LooScore, Ints]:
    """The score, and the rows for which a sample of the posterior is not enough, worst first."""
    with single_threaded_blas():
        found = leave_one_out(fit._analysis, own_rows(fit))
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


def _refits(fit: Fit, positions: Ints) -> dict[int, float]:
    """The log density of each row under a fit to the others, where there is such a fit."""
    used, call, exact = used_rows(fit), quietly(fit._call), {}
    for position in positions.tolist():
        try:
            trained = Fit.of(call.on_rows(np.delete(used, position)))
            rows = encode_rows(trained, call, used[[position]])
        except InputError:  # The row has a level to itself, say. The caller warns of it.
            continue
        exact[position] = float(prediction.log_density(trained._analysis, rows)[0])
    return exact
