"""`Fit.sensitivity`: the same analysis under other priors."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesavg.api.regression.call import Call
from bayesavg.api.regression.fit import Fit
from bayesavg.api.running import RUN_KEYWORDS
from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.core.progress import ProgressBar
from bayesavg.priors import spelling
from bayesavg.priors.coefficients import (
    BIC,
    BRIC,
    CoefficientPrior,
    FixedG,
    HyperG,
    HyperGN,
    MixtureOverG,
    Robust,
    UnitInformation,
    ZellnerSiow,
)
from bayesavg.priors.models import BetaBinomial, ModelPrior, Uniform
from bayesavg.regression import paradoxes
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.preparation import is_scarce, set_up
from bayesavg.report.document import Document, Notes, Section, Summarised, Table
from bayesavg.report.numbers import probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Pair = tuple[CoefficientPrior, ModelPrior]

_MOST_ROWS = 40
_MOST_FITS = 1000
_SEARCH_KEYWORDS = {"search", "precision", "chains", "max_steps", "seed", *RUN_KEYWORDS} - {
    "checkpoint"
}
_MISSED = 0.4
"""A larger fall in an inclusion probability may mean that a hurried sampler missed a mode."""


class Sensitivity(Summarised):
    """One analysis under several priors. Each table has a column for each, the fit's own first."""

    def __init__(self, fit: Fit, fits: Iterable[tuple[Pair, Fit | InputError]]) -> None:
        self._fit, found = fit, {}
        self.notices: list[Notice] = []
        """Reasons to doubt any of the fits, and the priors that could not be tried."""
        for pair, each in fits:
            if isinstance(each, InputError):
                text = f"{pair[0]} with {pair[1]} could not be tried. {each}"
                self.notices.append(Notice(text, "prior-left-out"))
            else:
                doubts = [n for n in each.notices if n.doubtful and n not in fit.notices]
                found[pair] = (
                    each.inclusion,
                    each.inclusion_error,
                    each.coefficients()["mean"],
                    doubts,
                )
        if len(found) == 1:
            raise InputError(self.notices[0])
        pairs = self._pairs = list(found)
        inclusion, errors, means, doubted = (
            dict(zip(_labels(pairs), each, strict=True))
            for each in zip(*found.values(), strict=True)
        )
        self.notices += [notice for notice in fit.notices if notice.doubtful]
        for label, doubts in doubted.items():
            self.notices += [Notice(f"Under {label}: {each}", each.kind, True) for each in doubts]
        self.inclusion = pd.DataFrame(inclusion)
        """Each term's inclusion probability."""
        self.inclusion_error = pd.DataFrame(errors)
        """Its Monte Carlo standard error."""
        self.coefficients = pd.DataFrame(means)
        """Each coefficient's posterior mean."""
        self.priors = pd.DataFrame(
            [tuple(map(str, pair)) for pair in pairs], list(inclusion), ["prior", "model_prior"]
        ).assign(mean_size=self.inclusion.sum())
        """A row for each of those columns: its two priors, and the posterior mean model size."""

    @property
    def changed(self) -> "pd.Series[bool]":
        """Whether a term is more likely in than out under some priors, and not under others."""
        is_in = self.inclusion > 0.5
        return (is_in.any(axis=1) & ~is_in.all(axis=1)).rename("changed")

    @property
    def table(self) -> pd.DataFrame:
        """`inclusion`, with `changed`."""
        return self.inclusion.join(self.changed)

    def bayes_factors(self, against: str = "g") -> pd.DataFrame:
        """The log Bayes factor of the best model against the null, as g or ``"r_squared"`` varies.

        It falls to zero as g grows, whatever the data: Bartlett's paradox. Under a fixed g it stays
        bounded even as the fit becomes perfect: the information paradox.
        """
        one_of("thing to vary", against, ["g", "r_squared"])
        analysis, columns = self._under_g, paradoxes.telling_model(self._fit._analysis)
        used = [prior for prior, _ in self._pairs if isinstance(prior, FixedG | MixtureOverG)]
        if against == "g":
            g, log_bf = paradoxes.against_g(analysis, columns)
            mixtures = [p for p in used if isinstance(p, MixtureOverG)]
            levels = {str(prior): paradoxes.under(analysis, columns, prior) for prior in mixtures}
            return pd.DataFrame({"fixed g": log_bf, **levels}, pd.Index(g, name="g"))
        if self._fit.family != "gaussian":
            raise InputError('Only a linear model has an R². Use against="g".')
        curves = {
            str(prior): paradoxes.against_fit(analysis, columns.shape[1], prior)
            for prior in dict.fromkeys([UnitInformation(), ZellnerSiow(), *used])
        }
        return pd.DataFrame(curves, pd.Index(1 - paradoxes.shares_unexplained(), name="R²"))

    @property
    def plot(self) -> "SensitivityPlots":
        return SensitivityPlots(self)

    def verdict(self) -> str:
        """The finding, in a sentence or two."""
        changed, count = self.changed.index[self.changed], len(self._pairs)
        if not len(changed):
            return (
                f"Under all {count} choices of prior, the same terms are more likely in than out."
            )
        others = " Every other term stays on one side." * (len(changed) < len(self.changed))
        return (
            f"The conclusion depends on the prior for {quoted(changed, 10)}: across {count} "
            f"choices, the inclusion probability falls on both sides of 1/2.{others}"
        )

    def summary(self) -> Document:
        sections = [Notes("Finding", [self.verdict()]), *self.tables()]
        return Document.of(f"Prior sensitivity: {self._fit.formula}", sections, self.notices)

    def tables(self, most_terms: int = _MOST_ROWS) -> list[Section]:
        numbers = pd.RangeIndex(1, len(self.priors) + 1, name="choice")
        priors = self.priors.set_axis(["coefficient prior", "model prior", "mean size"], axis=1)
        priors = priors.set_axis(numbers).assign(
            **{"mean size": lambda t: t["mean size"].map("{:.2f}".format)}
        )
        shown, title = self.inclusion, "Inclusion probability under each choice"
        if len(shown) > most_terms:
            title += f" (the {most_terms} most probable of {len(shown):,} terms)"
            shown = shown.loc[shown.max(axis=1).nlargest(most_terms).index]
        cells = shown.map("{:.2f}".format).set_axis(numbers, axis=1)
        cells[""] = self.changed.map({True: "changes", False: ""})
        legend = "Choice 1 is the fit's own. changes: it is above 1/2 under only some choices."
        if error := self.inclusion_error.to_numpy().max(initial=0):
            legend += f" Monte Carlo errors are up to {probability(error)}."
        return [Table("Priors", priors), Table(title, cells, legend)]

    @cached_property
    def _under_g(self) -> Analysis:
        """The fit's models, set up for g-priors whatever its own prior was."""
        call = self._fit._call.changed(None, {"prior": UnitInformation()})
        return set_up(call.design(), call.choices, call.runner)[0]


class SensitivityPlots:
    """Each method draws on `ax`, or on a new figure, and returns the axes."""

    def __init__(self, result: Sensitivity) -> None:
        self._result = result

    def inclusion(self, terms: int | None = None, ax: "Axes | None" = None) -> "Axes":
        """Each term's inclusion probability under each prior, marking those that cross 1/2.

        `terms` is the most to show. The default is as many as stay legible.
        """
        from bayesavg.plots.sensitivity import inclusion_across_priors

        result = self._result
        (own, *others), table, label = result._pairs, result.inclusion, ""
        if all(len(set(side)) > 1 for side in zip(own, *others, strict=True)):
            # Both priors' names would not fit under each column.
            changes = [
                ", ".join(str(new) for new, old in zip(pair, own, strict=True) if new != old)
                for pair in others
            ]
            table = table.set_axis(["none", *_numbered(changes)], axis=1)
            label = f"Change from {own[0]} with {own[1]}"
        most = None if terms is None else whole_number("terms", terms, 1)
        return inclusion_across_priors(table, result.changed, ax, label, most)

    def bayes_factors(self, against: str = "g", ax: "Axes | None" = None) -> "Axes":
        """The curves of `Sensitivity.bayes_factors`."""
        from bayesavg.plots.sensitivity import bayes_factor_curves

        return bayes_factor_curves(self._result.bayes_factors(against), ax)


def vary_priors(
    fit: Fit, priors: Any, model_priors: Any, changes: Mapping[str, Any], hurry: int | None = None
) -> Sensitivity:
    """The fit's own pair of priors comes first, whether or not it was named.

    Samplers first try `hurry` steps. Of the usual alternatives, any that fails is left out.
    """
    if "prior" in changes or "model_prior" in changes:
        raise InputError("Name the priors to try as priors=[...] and model_priors=[...].")
    for name in changes.keys() - _SEARCH_KEYWORDS:
        raise InputError(f"Only the priors and the search may vary. For {name}, use fit.refit.")
    own: Pair = fit.prior, fit.model_prior
    others: Iterable[Pair]
    if are_usual := priors is None and model_priors is None:
        usual = _usual_priors(fit)
        others = [*((p, own[1]) for p in usual[0]), *((own[0], m) for m in usual[1])]
    else:
        first = [spelling.coefficient_prior(each) for each in _listed(priors, own[0])]
        second = [spelling.model_prior(each) for each in _listed(model_priors, own[1])]
        others = itertools.product(first, second)
    pairs = list(dict.fromkeys([own, *others]))
    if not 2 <= len(pairs) <= _MOST_FITS:
        raise InputError(f"Give between 1 and {_MOST_FITS:,} priors other than the fit's own.")
    call = fit._call.changed(None, changes)
    return Sensitivity(fit, _fits(fit, pairs, call, are_usual, hurry))


def _fits(
    fit: Fit, pairs: Sequence[Pair], call: Call, may_fail: bool, hurry: int | None
) -> Iterator[tuple[Pair, Fit | InputError]]:
    """One at a time, so that they are never all in memory. The first pair is the fit's own."""
    yield pairs[0], fit
    with contextlib.closing(ProgressBar("Priors")) as bar:
        for done, pair in enumerate(pairs[1:]):
            if call.runner.progress:
                bar.show(done / (len(pairs) - 1))
            changed = call.changed(None, {"prior": pair[0], "model_prior": pair[1]})
            try:
                yield pair, _refit(fit, changed, hurry)
            except InputError as error:
                if not may_fail:
                    raise
                yield pair, error


def _refit(fit: Fit, call: Call, hurry: int | None) -> Fit:
    if hurry:
        quick = Fit.of(call.changed(None, {"max_steps": hurry}))
        if quick.search.converged and (fit.inclusion - quick.inclusion).max() <= _MISSED:
            return quick
    return Fit.of(call)


def _usual_priors(fit: Fit) -> tuple[list[CoefficientPrior], list[ModelPrior]]:
    """With scarce rows, BIC and priors that expect half the terms would only fit noise."""
    analysis, data = fit._analysis, fit._analysis.family.dimensions
    fixed = {each.value(data): each for each in (BRIC(), UnitInformation())}
    priors: list[CoefficientPrior] = [each for g, each in fixed.items() if g != fit.g]
    priors += [ZellnerSiow(), HyperG()] if fit.family == "gaussian" else [Robust(), HyperGN()]
    if not is_scarce(analysis.design, fit._call.choices, data):
        return [*priors, BIC()], [Uniform(), BetaBinomial(), BetaBinomial(1, 3)]
    terms = max(len(analysis.blocks.free), 1)
    return priors, [BetaBinomial(1, terms), *([BetaBinomial(expected_size=3)] if terms > 6 else [])]


def _listed(given: Any, own: object) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    listed = list(given) if several else [given]
    return [
        own if each is None or (isinstance(each, str) and each == "auto") else each
        for each in listed
    ]


def _labels(pairs: Sequence[Pair]) -> list[str]:
    """Only what varies."""
    varying = [i for i, side in enumerate(zip(*pairs, strict=True)) if len(set(side)) > 1]
    return _numbered([", ".join(str(pair[i]) for i in varying) for pair in pairs])


def _numbered(labels: list[str]) -> list[str]:
    """Two of the user's own densities would read alike."""
    return [
        f"{label} #{i + 1}" if labels.count(label) > 1 else label for i, label in enumerate(labels)
    ]
