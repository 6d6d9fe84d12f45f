"""What a fit found, in plain words."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd

from bayesavg.api.regression import summary
from bayesavg.api.regression.fit import Fit
from bayesavg.report.numbers import ratio, significant

_MOST_EFFECTS, _MOST_NAMES, _MOST_LEVELS = 8, 8, 4
_LIKELY, _UNLIKELY = 0.75, 0.25


def findings(fit: Fit, coefficients: pd.DataFrame, level: float) -> Iterator[str]:
    """`coefficients` holds intervals of probability `level`."""
    yield from (each for each in fit.notices if each.kind in ("window", "conditional"))
    prior = fit.prior_inclusion
    forced = list(prior.index[prior > 1 - 1e-12])
    ranked = fit.inclusion[prior > 0].drop(forced).sort_values(ascending=False, kind="stable")
    if forced:
        yield f"In {'every' if len(ranked) else 'the'} model: {_some(forced)}."
    elif not len(ranked):
        yield "The model has no terms."
    yield from _verdicts(ranked, "other term" if forced else "term")
    for terms, chance, _ in summary.rival_terms(fit._analysis).head(_MOST_EFFECTS).to_numpy():
        yield (
            f"The terms {_some(terms)} are correlated, and so share their evidence. The "
            f"probability that at least one is in the model is {_chance(chance)}."
        )
    if not any(notice.kind == "separation" for notice in fit.notices):
        leading = [*ranked.index[ranked >= _LIKELY], *forced][: 4 * _MOST_EFFECTS]
        effects = (_effects(fit, coefficients, term, level) for term in leading)
        yield from islice(chain.from_iterable(effects), _MOST_EFFECTS)
    if len(ranked):
        yield _best(fit)


def _verdicts(ranked: "pd.Series[float]", noun: str) -> Iterator[str]:
    likely, unlikely = ranked[ranked >= _LIKELY], ranked[ranked <= _UNLIKELY]
    unclear = ranked.drop([*likely.index, *unlikely.index])
    if len(likely):
        yield f"Probably in the model, given the data: {_with_chances(likely)}."
    elif len(ranked):
        yield f"No {noun} has as much as a {_LIKELY:.0%} probability of being in the model."
    if len(unclear):
        yield f"Undecided: {_with_chances(unclear)}."
    if len(unlikely):
        yield f"Probably not needed beside the other terms: {_with_chances(unlikely)}."


def _effects(fit: Fit, coefficients: pd.DataFrame, label: str, level: float) -> Iterator[str]:
    response, modelled = fit._analysis.family.response, fit._analysis.design.encoder.response
    event = "" if fit.event is None or fit.family == "cox" else f"{modelled} = {fit.event}"
    for column, step in _steps(fit, label).items():
        mean, sd, lower, upper = np.array(
            coefficients[["mean", "sd", "lower", "upper"]].loc[column]
        )
        texts = [
            ratio(each, max(abs(mean), sd), 3) if response.ratio else significant(each, 3)
            for each in (mean, lower, upper)
        ]
        if response.ratio:
            change = f"a{'n' * response.ratio.startswith('o')} {response.ratio} of {texts[0]}"
        else:
            scale = modelled if fit.link == "identity" else f"the {fit.link}"
            change = f"a change of {texts[0]} in {scale}"
        yield (
            f"With the other terms held fixed, {step} goes with {change}"
            f"{event and f' for {event}'} ({level * 100:g}% interval {texts[1]} to {texts[2]})."
        )


def _steps(fit: Fit, label: str) -> dict[str, str]:
    """What each of a term's coefficients measures, if no other term shares its data."""
    encoder = fit._analysis.design.encoder
    position = encoder.find(label)
    term, own = encoder.terms[position], encoder.sources_of(position)
    others = (other for other in range(len(encoder.terms)) if other != position)
    if len(term.variables) > 1 or any(own & encoder.sources_of(other) for other in others):
        return {}
    if term.columns == (label,):
        return {label: f"one unit more of {label}"}
    levels = encoder.recipe.shapes.levels.get(next(iter(term.variables)), ())
    if not len(term.columns) + 1 == len(levels) <= _MOST_LEVELS:
        return {}
    return {
        column: f"{label} = {each}, rather than {levels[0]},"
        for column, each in zip(term.columns, levels[1:], strict=True)
    }


def _best(fit: Fit) -> str:
    terms, chance = fit.models(1).iloc[0][["terms", "probability"]]
    if 0 < len(terms) <= _MOST_NAMES:
        content = f"is {' + '.join(terms)}"
    else:
        content = f"has {len(terms):,} terms" if terms else "has no terms"
    found = "" if fit.search.steps is None else " that the sampler found"
    within = " within the window" * (fit.search.method == "window")
    return f"The best model{found} {content}. Its probability{within} is {_chance(chance)}."


def _with_chances(inclusion: "pd.Series[float]") -> str:
    return _some([f"{term} ({_chance(value)})" for term, value in inclusion.items()])


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def _chance(probability: float) -> str:
    if not 0.01 <= probability <= 0.99:
        return "over 99%" if probability > 0.5 else "under 1%"
    return f"{probability:.0%}"
