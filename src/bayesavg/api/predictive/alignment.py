"""Makes sure that scores can be compared, and lines up their observations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api.predictive.inputs import are_positions, observation_name
from bayesavg.api.predictive.score import CRITERIA, TITLES, Score
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError, Notice
from bayesavg.io.draws import positions_of, same_labels

_HELD_OUT = {"loo", "validation", "pointwise"}
"""These all estimate the same thing by leaving data out, so one may stand in for another."""


@dataclass(frozen=True, eq=False)
class Aligned:
    scores: Mapping[Any, Score]
    orders: Mapping[Any, Ints | slice]
    labels: "pd.Index[Any] | None"
    clusters: Ints | None
    notices: list[Notice]
    _columns: dict[str, Floats] = field(default_factory=dict, init=False)

    def column(self, name: str) -> Floats | None:
        """By (observation, model), if every model has it. "log" is the log predictive density."""
        if name in self._columns:
            return self._columns[name]
        found = []
        for model, score in self.scores.items():
            values = score.pointwise if name == "log" else getattr(score, "columns", {}).get(name)
            if values is None:
                return None
            found.append(values[self.orders[model]])
        return self._columns.setdefault(name, np.array(found).T)


def rule_of(score: Score) -> str:
    return str(getattr(score, "rule", "log"))


def align(scores: Mapping[Any, Score]) -> Aligned:
    """Observations take the order of the first model that labels them."""
    lead = max(scores, key=lambda name: scores[name].n_observations is not None)
    for name, score in scores.items():
        _check_alike(f"{str(lead)!r} and {str(name)!r}", scores[lead], score)
    lead = max(scores, key=lambda name: scores[name].labels is not None)
    first, orders, notices = scores[lead], {}, {}
    for name, score in scores.items():
        pair = f"{str(lead)!r} and {str(name)!r}"
        orders[name] = order = _order(pair, first, score)
        if text := _different_data(pair, first, score, order):
            raise InputError(text)
        if score.kind != first.kind and "pointwise" not in (score.kind, first.kind):
            text = (
                f"{pair} mix leave-one-out with folds, which train on fewer rows and score lower."
            )
            notices["kinds"] = Notice(text, "mixed-scores")
        folds = [getattr(each, "fold", None) for each in (first, score)]
        if folds[0] is not None and folds[1] is not None and (folds[0] != folds[1][order]).any():
            text = f"{pair} have different folds, which adds noise. Use one seed and one split."
            notices["folds"] = Notice(text, "different-folds")
    clusters = (v.clusters[orders[k]] for k, v in scores.items() if v.clusters is not None)
    return Aligned(scores, orders, first.labels, next(clusters, None), list(notices.values()))


def _check_alike(pair: str, first: Score, other: Score) -> None:
    if first.kind != other.kind and not {first.kind, other.kind} <= _HELD_OUT:
        raise InputError(
            f"{pair} are scored by {TITLES[first.kind]} and by {TITLES[other.kind]}, which cannot "
            "be compared. Score every model in the same way."
        )
    if rule_of(first) != rule_of(other):
        raise InputError(
            f"{pair} have the rules {rule_of(first)!r} and {rule_of(other)!r}. Use one for all."
        )
    if first.kind == "dic" and first.method != other.method:
        raise InputError(f"{pair} use different forms of DIC. Use one for all.")
    if other.n_observations not in (None, first.n_observations):
        raise InputError(
            f"{pair} have different numbers of observations: {first.n_observations:,} and "
            f"{other.n_observations:,}. Fit every model to the same rows, and check that the "
            "observations are on the last axis."
        )


def _order(pair: str, first: Score, other: Score) -> Ints | slice:
    wanted, own = first.labels, other.labels
    if wanted is None or own is None or same_labels(own, wanted):
        return slice(None)
    order, is_bare = positions_of(wanted, own), are_positions(own) or are_positions(wanted)
    if order is not None and not (is_bare and _different_data(pair, first, other, order)):
        return order
    # Bare positions say nothing against labels of another kind, and nor do the same data.
    if is_bare and not _different_data(pair, first, other, slice(None)):
        return slice(None)
    if order is not None:
        return order
    place = int(np.argmax([a != b for a, b in zip(wanted, own, strict=True)]))
    raise InputError(
        f"{pair} are scored on different observations: one has {observation_name(place, wanted)} "
        f"where the other has {str(own[place])!r}. Fit every model to the same rows."
    )


def _different_data(pair: str, first: Score, other: Score, order: Ints | slice) -> str:
    if (
        first.observed is None
        or other.observed is None
        or len(first.observed) != len(other.observed)
    ):
        return ""
    mine, theirs = first.observed, other.observed[order]
    if first.pointwise is None and first.kind != "validation":
        mine, theirs = np.sort(mine), np.sort(theirs)
    if (same := np.isclose(mine, theirs, rtol=1e-6, atol=0, equal_nan=True)).all():
        return ""
    place, remedy = int(same.argmin()), "score.pointwise - log(y)"
    if first.kind in CRITERIA:
        remedy = f"{first.kind}(log_likelihood - sum(log(y)), ...)"
    return (
        f"{pair} model different data: {mine[place]:.6g} against {theirs[place]:.6g} at "
        f"{observation_name(place, first.labels)}. Scores compare only for one response on one "
        f"scale. To compare a model of log(y) with one of y, pass {remedy} for it."
    )
