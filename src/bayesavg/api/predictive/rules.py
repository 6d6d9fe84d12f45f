"""Scores predictions of rows that a model never saw."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api.predictive import inputs
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.distributions import crps_of_samples
from bayesavg.core.errors import InputError

RULES = {
    "log": "log score",
    "crps": "CRPS",
    "squared-error": "squared error",
    "brier": "Brier score",
}
_CELLS_A_BLOCK = 2**17

Columns = dict[str, Floats]
"""A value for each row under some of the `RULES`, and perhaps its "prediction" and "residuals"."""


def score_rows(
    values: Floats, y: Floats | None, tested: Ints, rule: str, labels: "pd.Index[Any] | None"
) -> Columns:
    if values.shape[-1] != len(tested) or not values.size:
        raise InputError(
            f"The last axis must run over the {len(tested):,} tested observations; got the shape "
            f"{values.shape}."
        )
    draws = values.reshape(-1, len(tested))
    step = 1 + _CELLS_A_BLOCK // len(draws)
    blocks = (slice(first, first + step) for first in range(0, len(tested), step))
    parts = [_score_block(draws[:, at], y, tested[at], rule, labels) for at in blocks]
    return {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}


def _score_block(
    draws: Floats, y: Floats | None, tested: Ints, rule: str, labels: "pd.Index[Any] | None"
) -> Columns:
    is_valid = draws < math.inf if rule == "log" else np.isfinite(draws)
    if rule == "brier" and y is not None:
        is_valid &= (draws >= 0) & (draws <= 1) & np.isin(y[tested], (0, 1))
    for place in np.flatnonzero(~is_valid.all(axis=0))[:1]:
        need = "a probability, and an outcome of 0 or 1" if rule == "brier" else "finite values"
        name = inputs.observation_name(tested[place], labels)
        raise InputError(f"The {RULES[rule]} needs {need}, which {name} does not have.")
    if rule == "log" or y is None:
        return {"log": inputs.log_mean(draws)}
    mean = draws.mean(axis=0)
    columns = {"brier" if rule == "brier" else "squared-error": (y[tested] - mean) ** 2}
    if rule == "crps":
        columns["crps"] = crps_of_samples(np.ascontiguousarray(draws.T), y[tested])
    return columns | {"prediction": mean, "residuals": y[tested] - mean}
