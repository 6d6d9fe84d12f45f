"""Parts of an average: one model, or the models with and without some terms."""

from collections.abc import Sequence

from bayesavg.api.regression import tables
from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.regression import selection
from bayesavg.regression.analysis import Analysis

_CHOICES = {
    "probability": selection.most_probable,
    "median": selection.median_probability,
    "prediction": selection.best_predictive,
}


def one_model(analysis: Analysis, by: str) -> tuple[Analysis, list[Notice]]:
    model = _CHOICES[one_of("way to choose a model", by, list(_CHOICES))](analysis)
    single = selection.only(analysis, model)
    if not single.has_models:
        raise InputError(
            f"The median-probability terms, {quoted(tables.labels_of(single, model))}, do not "
            'make an allowed model. Use by="probability" or by="prediction".'
        )
    text = f"These results are for one model, chosen by {by}, and ignore all others."
    notices = [Notice(text, "conditional")]
    if by == "prediction" and not selection.is_exhaustive(analysis):
        text = "With so many models this one was found by local search. A closer one may exist."
        notices.append(Notice(text, "local-search"))
    return single, notices


def given(
    analysis: Analysis, ins: Sequence[str], outs: Sequence[str]
) -> tuple[Analysis, list[Notice]]:
    find, of_term = analysis.design.encoder.find, analysis.blocks.of_term
    required, forbidden = ({int(of_term[find(name)]) for name in each} for each in (ins, outs))
    part = analysis.within(analysis.space.restrict(required - {-1}, forbidden - {-1}))
    named = [f"{word} {quoted(each)}" for word, each in (("with", ins), ("without", outs)) if each]
    conditions = " and ".join(named)
    if -1 in forbidden or not part.has_models:
        raise InputError(f"There is no allowed model {conditions}.")
    return part, [Notice(f"These results cover only the models {conditions}.", "conditional")]
