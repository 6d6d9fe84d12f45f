"""`ba.stack`: regressions weighted by leave-one-out prediction, with no MCMC."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments, fitting, prediction
from bayesavg.api.call import BY_ROW, Call
from bayesavg.api.fit import Fit
from bayesavg.api.predictive import fits, inputs
from bayesavg.api.predictive.combining import allot
from bayesavg.api.predictive.comparison import PredictiveComparison
from bayesavg.api.predictive.weighing import METHODS
from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.checks import one_of
from bayesavg.core.components import StudentT
from bayesavg.core.distributions import Mixture
from bayesavg.core.errors import InputError, Notice, unknown_name
from bayesavg.regression.formula import Rows
from bayesavg.regression.leave_one_out import mixture_parts, students
from bayesavg.regression.replicates import Replicator, functions_of

_DRAWS = 20_000
_MOST_MODELS = 256
_ROWS_PER_CHUNK = 128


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
        Those of `fit`, such as `family` and `weights`.
    """
    method = one_of("method", method, METHODS)
    models, notices = fit_each(formulas, data, prior, **keywords)
    scores = {}
    for name, fit in models.items():
        with inputs.naming_model(name):
            scores[name] = fits.loo_of_fit(fit, fit._call.runner)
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
    call = Call.of(list(named.values()), data, defaults | keywords)
    design = call.design()
    shared = call if fits.has_lags(call) else call.on_rows(np.flatnonzero(design.rows.complete))
    models, notices = {}, list(design.notices)
    for name, formula in named.items():
        with inputs.naming_model(name):
            models[name] = fit = Fit.of(replace(shared, formula=[formula]))
        notices += [Notice(f"Model {name!r}: {n}", n.kind, True) for n in fit.notices if n.doubtful]
    return models, notices


def predict_mixture(
    weighted: list[tuple[float, Fit]],
    new: Any,
    of: str,
    level: float | None,
    by_row: dict[str, Any],
) -> pd.DataFrame:
    level = arguments.interval_level(level)
    for name in by_row.keys() - set(BY_ROW):
        raise unknown_name("keyword", name, BY_ROW)
    shares, models = np.array([share for share, _ in weighted]), [fit for _, fit in weighted]
    frames = [fit._call.frame for fit in models]
    if new is None and not all(frame.index.equals(frames[0].index) for frame in frames):
        raise InputError("The fits were given different tables. Pass the rows to predict.")
    tables = [fit.predict(new, of, level=None, **by_row) for fit in models]
    means, sds = (np.array([each[name] for each in tables]) for name in ("mean", "sd"))
    mean = shares @ means
    table = pd.DataFrame({"mean": mean}, tables[0].index)
    table["sd"] = np.sqrt(shares @ (sds**2 + (means - mean) ** 2))
    if level is not None:
        known, observation = ~np.isnan(mean), of == "observation"
        rows = [
            _encode(fit, prediction.NewData(new, **by_row), observation, known) for fit in models
        ]
        ends, tails = np.full((2, len(mean)), math.nan), np.array([1 - level, 1 + level]) / 2
        is_linear = all(fit.family == "gaussian" for fit in models)
        find = _exact_quantiles if is_linear else _simulated_quantiles
        if known.any():
            ends[:, known] = find(shares, models, rows, observation, tails)
        table["lower"], table["upper"] = ends
    return table


def _encode(fit: Fit, data: prediction.NewData, observation: bool, known: Bools) -> Rows:
    rows = prediction.encode(fit._analysis, fit._training, data, observation)[1]
    return fits.take_rows(rows, known[rows.complete])


def _chunks(rows: Rows) -> list[slice]:
    return [slice(i, i + _ROWS_PER_CHUNK) for i in range(0, len(rows.x), _ROWS_PER_CHUNK)]


def _exact_quantiles(
    shares: Floats, models: list[Fit], rows: list[Rows], observation: bool, tails: Floats
) -> Floats:
    parts, found = [mixture_parts(fit._analysis, _MOST_MODELS) for fit in models], []
    for at in _chunks(rows[0]):
        pieces = []
        for share, fit, own, kept in zip(shares, models, rows, parts, strict=True):
            t = students(fit._analysis, kept, functions_of(fit._analysis, own, at))
            error = observation / (1.0 if own.weights is None else own.weights[at, None])
            scale = np.sqrt(t.noise * (t.leverage + error))
            pieces.append(np.broadcast_arrays(share * t.weight, t.location, scale, t.df))
        weights, *parameters = np.concatenate(pieces, axis=-1)
        found.append(Mixture(weights, StudentT(*parameters)).quantile(tails[:, None]))
    return np.hstack(found)


def _simulated_quantiles(
    shares: Floats, models: list[Fit], rows: list[Rows], observation: bool, tails: Floats
) -> Floats:
    seed = models[0]._call.keywords["seed"]
    counts = allot(shares, _DRAWS, np.random.default_rng(seed)).tolist()
    sources = [
        Replicator.of(fit._analysis, own, count, seed + number)
        for number, (fit, own, count) in enumerate(zip(models, rows, counts, strict=True))
        if count
    ]
    draw = Replicator.responses if observation else Replicator.means
    samples = (np.vstack([draw(s, slice(None), at) for s in sources]) for at in _chunks(rows[0]))
    return np.hstack([np.quantile(each, tails, axis=0, method="inverted_cdf") for each in samples])
