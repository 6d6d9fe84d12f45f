"""Predictions from fits that have been given weights."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.predictive import fits
from bayesavg.api.predictive.combining import allot, draw_count
from bayesavg.api.regression import prediction
from bayesavg.api.regression.call import BY_ROW
from bayesavg.api.regression.fit import Fit
from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.checks import whole_number
from bayesavg.core.components import StudentT
from bayesavg.core.distributions import Mixture
from bayesavg.core.errors import InputError, unknown_name
from bayesavg.regression.formula import Rows
from bayesavg.regression.replicates import Replicator
from bayesavg.regression.students import chunks, functions_of, students, thinned

_USUAL_DRAWS = 4000
_MOST_MODELS = 256
_ROWS_PER_CHUNK = 128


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
    _check_same_table(models, new)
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


def draw_mixture(
    weighted: list[tuple[float, Fit]], new: Any, count: int | None, seed: int
) -> Floats:
    """New observations by (draw, row). A row with a missing predictor is NaN."""
    shares, models = np.array([share for share, _ in weighted]), [fit for _, fit in weighted]
    _check_same_table(models, new)
    data, seed = prediction.NewData(new), whole_number("seed", seed, 0)
    encoded = [prediction.encode(fit._analysis, fit._training, data, True)[1] for fit in models]
    known = np.all([each.complete for each in encoded], axis=0)
    count = draw_count(_USUAL_DRAWS if count is None else count, len(known))
    rows = [fits.take_rows(each, known[each.complete]) for each in encoded]
    draws, everything = np.full((count, len(known)), math.nan), slice(None)
    sources = _sources(shares, models, rows, count, seed)
    draws[:, known] = np.vstack([each.responses(everything, everything) for each in sources])
    return np.random.default_rng(seed).permutation(draws)


def _check_same_table(models: list[Fit], new: Any) -> None:
    indexes = [fit._call.frame.index for fit in models]
    if new is None and not all(index.equals(indexes[0]) for index in indexes):
        raise InputError("The fits were given different tables. Pass the rows to predict.")


def _sources(
    shares: Floats, models: list[Fit], rows: list[Rows], count: int, seed: int
) -> list[Replicator]:
    counts = allot(shares, count, np.random.default_rng(seed)).tolist()
    return [
        Replicator.of(fit._analysis, own, share, seed * len(models) + number)
        for number, (fit, own, share) in enumerate(zip(models, rows, counts, strict=True))
        if share
    ]


def _encode(fit: Fit, data: prediction.NewData, observation: bool, known: Bools) -> Rows:
    rows = prediction.encode(fit._analysis, fit._training, data, observation)[1]
    return fits.take_rows(rows, known[rows.complete])


def _exact_quantiles(
    shares: Floats, models: list[Fit], rows: list[Rows], observation: bool, tails: Floats
) -> Floats:
    parts, found = [thinned(fit._analysis, _MOST_MODELS) for fit in models], []
    for at in chunks(len(rows[0].x), _ROWS_PER_CHUNK):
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
    sources = _sources(shares, models, rows, prediction.DRAWS, models[0]._call.keywords["seed"])
    draw = Replicator.responses if observation else Replicator.means
    blocks = chunks(len(rows[0].x), _ROWS_PER_CHUNK)
    samples = (np.vstack([draw(s, slice(None), at) for s in sources]) for at in blocks)
    return np.hstack([np.quantile(each, tails, axis=0, method="inverted_cdf") for each in samples])
