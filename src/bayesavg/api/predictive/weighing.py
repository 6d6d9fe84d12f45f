"""From the scores of several models to a table of differences and weights."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesavg.api.predictive import inputs
from bayesavg.api.predictive.alignment import Aligned, rule_of
from bayesavg.api.predictive.score import CRITERIA, TITLES, LooScore
from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.core.simplex import best_mixture
from bayesavg.core.weights import normalise
from bayesavg.predictive import weights as weigh

METHODS = ("stacking", "pseudo-bma", "pseudo-bma+", "criterion")
_CLEAR_ERRORS, _CLEAR_ELPD, _CLEAR_CRITERION = 2.0, 4.0, 2.0
"""Below 4 in elpd the standard error itself is unreliable (Sivula, Magnusson and Vehtari 2020)."""
_MOST_GAP = 1e-9
"""For each observation."""
_MOST_EXPLAINED = 3


class Weights(NamedTuple):
    values: Floats
    errors: Floats | None = None
    gap: float | None = None


def measure_of(aligned: Aligned) -> str:
    """The name of the table's first column."""
    first = next(iter(aligned.scores.values()))
    return first.kind if first.kind in CRITERIA else rule_of(first).replace("log", "elpd")


def differences(aligned: Aligned) -> pd.DataFrame:
    """Each model's score, and its paired difference from the best one's."""
    measure, scores = measure_of(aligned), aligned.scores.values()
    pointwise = aligned.column(measure.replace("elpd", "log"))
    if pointwise is not None and measure != "elpd":
        pointwise = pointwise / len(pointwise)
    totals = np.array([s.criterion for s in scores]) if pointwise is None else pointwise.sum(axis=0)
    order = np.argsort(-totals if measure == "elpd" else totals, kind="stable")
    best, columns = order[0], dict[str, Any]({measure: totals})
    if pointwise is not None:
        columns["se"] = [weigh.error_of_sum(each, aligned.clusters) for each in pointwise.T]
    if all(score.p is not None for score in scores):
        columns["p"] = [score.p for score in scores]
    columns["rank"] = np.argsort(order) + 1
    with np.errstate(invalid="ignore"):
        columns["difference"] = gaps = np.where(totals == totals[best], 0.0, totals - totals[best])
        least: Any = _CLEAR_CRITERION
        if pointwise is not None:
            paired = (each - pointwise[:, best] for each in pointwise.T)
            errors = np.array([weigh.error_of_sum(each, aligned.clusters) for each in paired])
            errors[best], floor = 0.0, _CLEAR_ELPD * (measure == "elpd")
            columns["difference_se"], least = errors, np.maximum(_CLEAR_ERRORS * errors, floor)
    columns["clear"] = (np.abs(gaps) >= least) & (gaps != 0)
    if any(isinstance(score, LooScore) and len(score.unreliable) for score in scores):
        columns["high_k"] = [len(getattr(score, "unreliable", ())) for score in scores]
    return pd.DataFrame(columns, pd.Index(list(aligned.scores), name="model", tupleize_cols=False))


def weights_by(method: str, aligned: Aligned, seed: int) -> Weights:
    logs, names = aligned.column("log"), list(aligned.scores)
    totals = np.array([score.elpd for score in aligned.scores.values()])
    if logs is not None and len(hopeless := np.flatnonzero(logs.max(axis=1) == -math.inf)):
        rows = inputs.observation_names(hopeless.tolist(), aligned.labels)
        raise InputError(f"Every model gives a density of zero to {rows}. Leave out that row.")
    if method == "stacking" and logs is not None:
        optimum = best_mixture(logs)
        return Weights(optimum.weights, gap=optimum.gap)
    if method == "stacking" and (residuals := aligned.column("residuals")) is not None:
        return Weights(weigh.least_squares_weights(residuals.reshape(-1, len(names))))
    if np.isnan(totals).any():
        raise InputError(f"{method} needs log scores here. Validate by those, or give weights=.")
    if totals.max() == -math.inf:
        raise InputError("Each model gives some observation a density of zero. Use stacking.")
    if method in ("pseudo-bma", "criterion"):
        return Weights(normalise(totals))
    if logs is None:
        raise InputError(
            f"{method} needs a score for each observation, which {TITLES[measure_of(aligned)]} "
            'lacks. Use method="criterion", or score the models with loo.'
        )
    return Weights(*weigh.bootstrap_weights(weigh.by_cluster(logs, aligned.clusters), seed))


def own_weights(given: Any, names: list[Any]) -> Weights:
    if isinstance(given, Mapping | pd.Series):
        if odd := set(given.keys()) ^ set(names):
            raise InputError(
                f"weights must name each model once: {quoted(names)}. They differ in "
                f"{quoted(sorted(map(str, odd)))}."
            )
        given = [given[name] for name in names]
    values = inputs.numbers("weights", given)
    if values.shape != (len(names),) or not (values >= 0).all() or not 0 < values.sum() < math.inf:
        raise InputError(f"weights must be {len(names)} numbers, none negative and not all zero.")
    return Weights(values / values.sum())


def notices_for(table: pd.DataFrame, aligned: Aligned, weights: Weights) -> list[Notice]:
    ranked, notices = table.sort_values("rank"), []
    if len(close := ranked.index[1:][~ranked["clear"].to_numpy()[1:]]):
        rule = "twice its standard error" if "se" in table else f"{_CLEAR_CRITERION:g}"
        rule += f", or under {_CLEAR_ELPD:g}" * ("elpd" in table)
        text = (
            f"The lead of {str(ranked.index[0])!r} over {quoted(close, 5)} is too small to call: "
            f"it is under {rule}."
        )
        notices.append(Notice(text, "too-close"))
    if weights.gap is None or (logs := aligned.column("log")) is None:
        return notices
    if weights.gap > _MOST_GAP * len(logs):
        text = f"Stacking stopped early: other weights may raise elpd by up to {weights.gap:.2g}."
        notices.append(Notice(text, "stacking", doubtful=True))
    return notices + _explain_zeros(table, logs)


def _explain_zeros(table: pd.DataFrame, logs: Floats) -> list[Notice]:
    weight, rank, clear = (table[name].to_numpy() for name in ("weight", "rank", "clear"))
    held, notices = np.flatnonzero(weight), []
    passed_over = np.flatnonzero((weight == 0) & (~clear | (rank < rank[held].max())))
    for model in passed_over[np.argsort(rank[passed_over])][:_MOST_EXPLAINED]:
        with np.errstate(invalid="ignore"):
            spreads = [weigh.error_of_sum(logs[:, each] - logs[:, model]) for each in held]
        name, nearest = str(table.index[model]), str(table.index[held[np.argmin(spreads)]])
        text = (
            f"{name!r} ranks {rank[model]} of {len(table)} but has no stacking weight: it "
            f"predicts most like {nearest!r}, and adding it does not improve the mixture. A weight "
            "measures what a model adds to the others, and is not its probability."
        )
        notices.append(Notice(text, "zero-weight"))
    return notices
