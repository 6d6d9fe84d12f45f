"""Cross-validates a whole `Fit`, beside what one would fit without averaging."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesavg.api.predictive import fits
from bayesavg.api.predictive.refitting import own_fits
from bayesavg.api.predictive.rules import RULES, Columns
from bayesavg.api.predictive.splitting import Plan, Splitting
from bayesavg.api.predictive.validation import Validation, gather
from bayesavg.api.regression import prediction
from bayesavg.api.regression.call import Call
from bayesavg.api.regression.fit import Fit
from bayesavg.api.running import resuming
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.blas import single_threaded_blas
from bayesavg.core.distributions import crps_of_samples
from bayesavg.core.errors import InputError, Notice
from bayesavg.core.tasks import Runner
from bayesavg.io.output import FilePath
from bayesavg.predictive.censoring import Horizons
from bayesavg.predictive.folds import Folds
from bayesavg.regression import estimates, outcomes, selection, stepwise
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.formula import Rows
from bayesavg.regression.replicates import Replicator
from bayesavg.regression.students import functions_of

_CURVE_CELLS = 2_000_000
_LEFT_OUT = {
    "full model": "it has too many or aliased columns in some fold, or breaks a constraint",
    "stepwise AIC": "there are too many terms, or no model to start from",
}


class _Job(NamedTuple):
    call: Call
    used: Ints
    folds: Folds
    rule: str
    rivals: bool
    horizons: Horizons | None
    seed: int


class _Scored(NamedTuple):
    """One fold."""

    test: Ints
    by_method: dict[str, Columns]
    doubts: list[Notice]
    refusals: list[str]


def validate_fit(
    fit: Fit,
    splitting: Splitting,
    rule: str,
    rivals: bool,
    runner: Runner,
    checkpoint: FilePath | None,
) -> Validation:
    rule, seen = _checked_rule(fit, rule), fits.observations(fit, needs_density=False)
    call, rows = fits.on_threads(seen.call, runner), seen.rows
    assert rows.y is not None
    plan = _plan(fit, seen, splitting)
    horizons = None if rows.status is None else Horizons.of(rows.y, rows.status)
    job = _Job(call, seen.used, plan.folds, rule, rivals, horizons, splitting.seed)
    identity = "cross_validate", call.formula, call.keywords, call.narrowings, rows, job[1:]
    with resuming(runner, checkpoint, identity) as recorded:
        work, numbers = partial(_score_fold, job), range(plan.folds.number)
        folds = own_fits(work, numbers, recorded, "Cross-validating")
    refusals = [text for fold in folds for text in fold.refusals]
    if 2 * len(refusals) > np.count_nonzero(plan.folds.of_row >= 0):
        raise InputError(f"Most rows cannot be predicted from the other folds. {refusals[0]}")
    scored = [fold for fold in folds if len(fold.test)]
    found = {
        name: gather([(f.test, f.by_method[name]) for f in scored], rule, plan, seen.labels, rows.y)
        for name in scored[0].by_method
        if all(name in fold.by_method for fold in scored)
    }
    result = found.pop("average")
    result.rivals = found
    left_out = [name for name in _LEFT_OUT if rivals and name not in found]
    result.notices = _notices(folds, refusals, left_out)
    return result


def _score_fold(job: _Job, fold: int) -> _Scored:
    (train, test), call, used = job.folds.split(fold), job.call, job.used
    trained, refusals, by_method = _train(call, used[train], fold + 1), list[str](), {}
    test = _encodable(trained, call, used, test, refusals)
    if len(test):
        new = _encode(trained, call, used[test])
        simulation = fits.draws_for(len(used)), job.seed + fold + 1
        with single_threaded_blas():
            for name, analysis in _methods(trained, job.rivals).items():
                by_method[name] = _scores(analysis, new, job.rule, job.horizons, simulation)
    doubts = {notice.kind: notice for notice in trained.notices if notice.doubtful}
    return _Scored(test, by_method, list(doubts.values()), refusals)


def _plan(fit: Fit, seen: fits.Observations, splitting: Splitting) -> Plan:
    rows = seen.rows
    outcome = rows.y if fit.family == "binomial" and rows.trials is None else rows.status
    strata = None if outcome is None else outcome.astype(np.int64)
    plan = splitting.plan(fit._call.frame, seen.used, strata)
    keeps_order = plan.folds.in_order and (np.diff(plan.folds.of_row) >= 0).all()
    if fits.has_lags(fit._call) and not keeps_order:
        raise InputError("lag() needs the rows sorted by time, and dates= to keep them in order.")
    return plan


def _checked_rule(fit: Fit, rule: str) -> str:
    by_family = {"cox": ["brier"], "binomial": list(RULES)}
    allowed = by_family.get(fit.family, [each for each in RULES if each != "brier"])
    if rule not in ("auto", *allowed):
        raise InputError(f"A {fit.family} fit can be scored by {', '.join(allowed)}; got {rule!r}.")
    if fit._analysis.design.rows.entry is not None:
        raise InputError("A Cox model with entry times cannot be cross-validated.")
    return allowed[0] if rule == "auto" else rule


def _train(call: Call, positions: Ints, fold: int) -> Fit:
    try:
        return Fit.of(
            call.on_rows(np.arange(positions[-1] + 1) if fits.has_lags(call) else positions)
        )
    except InputError as error:
        raise InputError(f"The fit fails on the training rows of fold {fold}: {error}") from None


def _encode(trained: Fit, call: Call, positions: Ints) -> Rows:
    if not fits.has_lags(call):
        return fits.encode_rows(trained, call, positions)
    rows = fits.encode_rows(trained, call, np.arange(positions[-1] + 1))
    return fits.take_rows(rows, np.searchsorted(np.flatnonzero(rows.complete), positions))


def _encodable(trained: Fit, call: Call, used: Ints, test: Ints, refusals: list[str]) -> Ints:
    """The test rows less those with a level, or a spline's argument, that training never saw."""
    try:
        _encode(trained, call, used[test])
    except InputError as error:
        if len(test) == 1:
            refusals.append(str(error))
            return test[:0]
        halves = np.array_split(test, 2)
        return np.concatenate([_encodable(trained, call, used, half, refusals) for half in halves])
    return test


def _methods(trained: Fit, rivals: bool) -> dict[str, Analysis]:
    analysis = trained._analysis
    if not rivals:
        return {"average": analysis}
    best = selection.only(analysis, selection.most_probable(analysis))
    methods, call = {"average": analysis, "best model": best}, trained._call
    design = replace(analysis.design, rows=fits.own_rows(trained))
    try:
        plain = stepwise.by_maximum_likelihood(design, call.choices, call.runner)
    except InputError:  # Too few rows for any unpenalised model. A notice says so.
        return methods
    chosen = {"full model": stepwise.full_model(plain), "stepwise AIC": stepwise.stepwise(plain)}
    return methods | {k: selection.only(plain, v) for k, v in chosen.items() if v is not None}


def _scores(
    analysis: Analysis,
    rows: Rows,
    rule: str,
    horizons: Horizons | None,
    simulation: tuple[int, int],
) -> Columns:
    """`simulation` is the number of draws, and their seed."""
    assert rows.y is not None
    if horizons is not None:
        residuals = _survival_residuals(analysis, rows, horizons)
        return {"brier": (residuals**2).mean(axis=1), "residuals": residuals}
    family = analysis.family.response.family
    trials = 1.0 if rows.trials is None else rows.trials
    mean = prediction.predict(analysis, rows, False, "response", None)["mean"]
    columns = {"log": prediction.log_density(analysis, rows, simulation[0])}
    if rule == "crps":
        draws = Replicator.of(analysis, rows, *simulation)
        each = (
            crps_of_samples(draws.responses(slice(None), at).T, rows.y[at]) for at in draws.blocks()
        )
        columns["crps"] = np.concatenate(list(each))
    if family == "binomial":
        columns["brier"] = mean**2 + rows.y / trials * (1 - 2 * mean)
    if family != "binomial" or rule == "squared-error":
        columns["squared-error"] = (rows.y - mean * trials) ** 2
    return columns | {"prediction": mean * trials, "residuals": rows.y - mean * trials}


def _survival_residuals(analysis: Analysis, rows: Rows, horizons: Horizons) -> Floats:
    assert rows.y is not None
    assert rows.status is not None
    strata = np.zeros(len(rows.y), dtype=np.int64) if rows.strata is None else rows.strata
    # A curve ends with its stratum's last training row, and stays level from there on.
    trained = analysis.design.rows
    assert trained.y is not None
    draws = min(max(_CURVE_CELLS // len(trained.y), 500), 4000)  # More rows leave less to average.
    curves = np.empty((len(strata), len(horizons.times)))
    for stratum in np.unique(strata):
        own = strata == stratum
        last = (trained.y if trained.strata is None else trained.y[trained.strata == stratum]).max()
        functions, times = functions_of(analysis, rows).take(own), horizons.times.clip(max=last)
        found = outcomes.survival(
            analysis, functions, strata[own], times, estimates.Request(), draws
        )
        curves[own] = found["mean"]
    return horizons.residuals(curves, rows.y, rows.status)


def _notices(folds: list[_Scored], refusals: list[str], left_out: list[str]) -> list[Notice]:
    doubts: dict[str, list[Notice]] = {}
    for notice in (each for fold in folds for each in fold.doubts):
        doubts.setdefault(notice.kind, []).append(notice)
    notices = [
        Notice(f"In {len(each)} of {len(folds)} folds: {each[0]}", kind, doubtful=True)
        for kind, each in doubts.items()
    ]
    if refusals:
        text = (
            f"No method is scored on {len(refusals):,} of the rows. The first cause: {refusals[0]}"
        )
        notices.append(Notice(text, "rows-unscored", doubtful=True))
    return notices + [
        Notice(f"There is no score for {name}: {_LEFT_OUT[name]}.", "rival") for name in left_out
    ]
