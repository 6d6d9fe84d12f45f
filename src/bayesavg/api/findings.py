"""What a fit found, in plain words."""

import math
from collections.abc import Iterator

import pandas as pd

from bayesavg.api.fit import Fit
from bayesavg.report.numbers import significant

_MOST_EFFECTS, _MOST_NAMES = 8, 8
_LIKELY, _UNLIKELY = 0.75, 0.25


def findings(fit: Fit, coefficients: pd.DataFrame, level: float) -> Iterator[str]:
    """`coefficients` holds intervals of probability `level`."""
    is_open = fit.prior_inclusion.between(0, 1, inclusive="neither")
    ranked = fit.inclusion[is_open].sort_values(ascending=False, kind="stable")
    likely, unlikely = ranked[ranked >= _LIKELY], ranked[ranked <= _UNLIKELY]
    unclear = ranked.drop([*likely.index, *unlikely.index])
    if len(likely):
        yield f"Probably in the model, given the data: {_with_chances(likely)}."
    elif len(ranked):
        yield f"No term has as much as a {_LIKELY:.0%} probability of being in the model."
    if len(unclear):
        yield f"Undecided: {_with_chances(unclear)}."
    if len(unlikely):
        yield f"Probably not needed beside the other terms: {_with_chances(unlikely)}."
    for terms in fit.credible_sets()["terms"]:
        if len(terms) > 1:
            yield f"At least one of {', '.join(terms)} matters, but the data cannot say which."
    forced = fit.inclusion.index[fit.prior_inclusion == 1]
    effects = (
        _effect(fit, coefficients, term, level) for term in [*forced, *likely.index][:_MOST_EFFECTS]
    )
    yield from filter(None, effects)
    if fit.n_models > 1:
        best = fit.models(1).iloc[0]
        terms = (
            f"has {len(best['terms']):,} terms"
            if len(best["terms"]) > _MOST_NAMES
            else (f"is {' + '.join(best['terms'])}" if best["terms"] else "has no terms")
        )
        yield f"The single best model {terms}. Its probability is {_chance(best['probability'])}."


def _effect(fit: Fit, coefficients: pd.DataFrame, label: str, level: float) -> str:
    """Only for a column whose slope can be read alone: no other term shares its data."""
    encoder, response = fit._analysis.design.encoder, fit._analysis.family.response
    position = encoder.find(label)
    term, is_separated = encoder.terms[position], any(n.kind == "separation" for n in fit.notices)
    if len(term.variables) > 1 or term.columns != (label,) or is_separated:
        return ""
    own = encoder.sources_of(position)
    if any(
        own & encoder.sources_of(other) for other in range(len(encoder.terms)) if other != position
    ):
        return ""
    values = coefficients.loc[label, ["mean", "lower", "upper"]].tolist()  # type: ignore[index]
    if response.ratio:
        values = [math.exp(min(each, 700)) for each in values]
    mean, lower, upper = (significant(each, 3) for each in values)
    if response.ratio:
        change = f"a{'n' * response.ratio.startswith('o')} {response.ratio} of {mean}"
    else:
        scale = encoder.response if fit.link == "identity" else f"the {fit.link}"
        change = f"a change of {mean} in {scale}"
    return (
        f"With the other terms held fixed, one unit more of {label} goes with {change} "
        f"({level * 100:g}% interval {lower} to {upper})."
    )


def _with_chances(inclusion: "pd.Series[float]") -> str:
    shown = [f"{term} ({_chance(value)})" for term, value in inclusion.iloc[:_MOST_NAMES].items()]
    more = len(inclusion) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def _chance(probability: float) -> str:
    if not 0.01 <= probability <= 0.99:
        return "over 99%" if probability > 0.5 else "under 1%"
    return f"{probability:.0%}"
