"""How a fit was made, as a paragraph for a paper."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from numbers import Real

from bayesavg import priors
from bayesavg.api.regression.fit import Fit
from bayesavg.core.errors import quoted
from bayesavg.core.version import RELEASE
from bayesavg.priors.base import Prior
from bayesavg.priors.coefficients import Criterion, FixedG, MixtureOverG
from bayesavg.regression.families.generalised import Generalised
from bayesavg.regression.families.newton import LAPLACE, WALD
from bayesavg.regression.search.dispatch import method_for
from bayesavg.report.citations import Bibliography

_SEARCHES = {
    "exact": "enumeration",
    "tempered": "tempered Gibbs sampling",
    "mc3": "Markov chain Monte Carlo model composition",
    "adaptive": "adaptive sampling",
}
# By spelling: a prior's name, and the works that it comes from.
_PRIORS = {
    "g": ("g", "g"),
    "unit-information": ("g = n", "g"),
    "ric": ("g = p²", "g", "benchmark"),
    "bric": ("g = max(n, p²)", "g", "benchmark"),
    "hannan-quinn": ("g = (log n)³", "g", "benchmark"),
    "zellner-siow": ("the Zellner-Siow prior", "zellner-siow"),
    "hyper-g": ("the hyper-g prior", "mixtures"),
    "hyper-g-n": ("the hyper-g/n prior", "mixtures"),
    "robust": ("the robust prior", "robust"),
    "cch": ("the compound confluent hypergeometric prior", "generalised"),
    "normal": ("independent normal priors",),
    "normal-gamma": ("a conjugate normal-gamma prior", "normal-gamma"),
    "ssvs": ("a conjugate form of the normal spike-and-slab prior", "ssvs"),
    "uniform-slab": ("uniform slabs", "uniform-slab"),
    "bic": ("BIC", "bic"),
    "aic": ("AIC", "aic"),
    "aicc": ("AICc", "aicc"),
    "uniform": ("a uniform prior",),
    "bernoulli": ("an independent Bernoulli prior on each term",),
    "beta-binomial": ("a beta-binomial prior", "multiplicity"),
    "poisson": ("a truncated Poisson prior on their size",),
    "dilution": ("a dilution prior", "dilution"),
}
_PARAMETERS = {"lam": "lambda", "expected_size": "expected size", "half_width": "half width"}
_SINGLE = {
    "probability": ("the most probable model",),
    "median": ("the median-probability model", "median"),
    "prediction": ("the model whose fitted values are closest to the average",),
}
_CAVEATS = {
    "aliased": "Models with linearly dependent columns had no weight.",
    "separation": "Some models had complete or near separation of the outcome.",
}


def describe(fit: Fit) -> tuple[str, list[str]]:
    """The paragraph, and its references."""
    books = Bibliography()
    parts = (_data, _coefficient_prior, _model_prior, _search)
    sentences = [sentence for part in parts for sentence in part(fit, books)]
    kinds = {notice.kind for notice in fit.notices}
    sentences += [text for kind, text in _CAVEATS.items() if kind in kinds]
    return " ".join([*sentences, f"The software was bayesavg {RELEASE}."]), books.entries()


def _data(fit: Fit, books: Bibliography) -> Iterator[str]:
    analysis, keywords = fit._analysis, fit._call.keywords
    encoder, rows = analysis.design.encoder, analysis.design.rows
    recipe, candidates = encoder.recipe, len(encoder.terms) - len(analysis.blocks.forced)
    event = "" if fit.event is None else f" (event: {fit.event})"
    yield (
        f"We used Bayesian model averaging{books.cite('averaging')} for the "
        f"{analysis.family.response.title} of {encoder.response}{event}, with "
        f"{_counted(fit.n_rows, 'observation')} and {_counted(candidates, 'candidate term')}."
    )
    causes = {"rows-dropped": "missing values", "zero-weight": "zero weight"}
    causes["zero-trials"] = "zero trials"
    if found := [causes[each.kind] for each in fit.notices if each.kind in causes]:
        dropped = _counted(analysis.design.n_given - fit.n_rows, "other row")
        yield f"We left out {dropped}, for {' or '.join(found)}."
    if rows.trials is not None:
        yield f"The observations held {rows.trials.sum():,.0f} trials."
    if rows.weights is not None:
        kind = "precision" if fit.family == "gaussian" else keywords["weights_kind"] or "frequency"
        rescaled = ", rescaled to average 1" * (kind == "relative")
        yield f"The observations had {kind} weights{rescaled}."
    if rows.offset is not None:
        named = [re.sub(r"^offset\((.*)\)$", r"\1", atom.label) for atom in recipe.offsets]
        named += [keywords["offset"]] if isinstance(keywords["offset"], str) else []
        known = "" if recipe.offset_was_array else f", {' + '.join(named)}"
        yield f"Every model had an offset{known}."
    if recipe.strata:
        names = _joined(atom.label for atom in recipe.strata.atoms)
        yield f"The baseline hazard was stratified by {names}."
    if fit.family == "cox":
        yield f"Any tied times were handled by {keywords['ties'].title()}'s method."


def _coefficient_prior(fit: Fit, books: Bibliography) -> Iterator[str]:
    prior, is_cox, family = fit.prior, fit.family == "cox", fit._analysis.family
    name, *works = _entry(prior)
    counts_events = is_cox and fit._call.keywords["sample_size"] is None
    size = f"n = {fit.sample_size:,.10g}{' events' * counts_events}"
    if isinstance(prior, Criterion):
        works += ["censored"] * (counts_events and name == "BIC")
        yield (
            f"Models were fitted by maximum {'partial ' * is_cox}likelihood and weighted by "
            f"{name}{books.cite(*works)}{f', with {size}' * (name != 'AIC')}."
        )
    elif isinstance(prior, FixedG):
        rule = name if works else "g"
        columns = f", for p = {family.dimensions.candidate_columns:,} columns" * ("p²" in rule)
        source = books.cite(*works or ["g"])
        yield f"The coefficients had a g-prior{source} with {rule} = {fit.g:,.10g}{columns}."
    elif isinstance(prior, priors.LocalEmpiricalBayes | priors.GlobalEmpiricalBayes):
        g = "g chosen for each model" if fit.g is None else f"one g = {fit.g:,.4g} chosen"
        source = books.cite("mixtures")
        yield f"The coefficients had a g-prior, with {g} by empirical Bayes{source}."
    elif isinstance(prior, MixtureOverG):
        which = _named(prior, books) if works else "a density on g of our own"
        yield f"The coefficients had a mixture of g-priors: {which}."
    else:
        yield f"The standardised coefficients had {_named(prior, books)}."
    if isinstance(family, Generalised) and family.model.approximation in (WALD, LAPLACE):
        how = "Laplace's approximation"
        if family.model.approximation == WALD:
            how = f"an integrated Laplace approximation{books.cite('generalised')}, with {size}"
        yield f"Marginal {'partial ' * is_cox}likelihoods came from {how}."


def _model_prior(fit: Fit, books: Bibliography) -> Iterator[str]:
    analysis, rules = fit._analysis, fit._call.choices.constraints
    listed = analysis.design.listed
    which = "The models" if listed is None else f"The {len(listed):,} models of a fixed list"
    yield f"{which} had {_named(fit.model_prior, books)}."
    if analysis.blocks.forced:
        names = quoted(fit.inclusion.index[sorted(analysis.blocks.forced)])
        under = "a flat prior" if rules.always_prior == "flat" else "the same coefficient prior"
        yield f"Every model contained {names}, under {under}."
    if analysis.space.parents:
        form = "the prior renormalised over the allowed models"
        form = "prior probabilities given their parents" if analysis.space.conditional else form
        yield f"Interactions obeyed {rules.heredity} heredity{books.cite('heredity')}, with {form}."
    if rules.max_size is not None:
        yield f"A model could hold at most {_counted(rules.max_size, 'candidate term')}."
    yield from (f"The terms {quoted(group)} entered as one." for group in rules.together)
    yield from (f"At most one of {quoted(group)} could enter." for group in rules.exclusive)


def _search(fit: Fit, books: Bibliography) -> Iterator[str]:
    search, problem, steps = fit.search, fit._analysis.problem, fit._call.narrowings
    settings, ways = problem.settings, [each["by"] for _, each in steps if "by" in each]
    if settings.method == "window":
        strict = ", less those with a more probable submodel" * settings.window_strict
        yield (
            f"We kept only the models in Occam's window{books.cite('window')}: those within a "
            f"factor of {settings.window_ratio:g} of the most probable{strict}."
        )
        if any(each.kind == "window" and "may miss" in each for each in fit.notices):
            yield "The search for the window was not exhaustive."
    for _, given in steps:
        sides = (("with", given.get("included")), ("without", given.get("excluded")))
        if conditions := [f"{word} {quoted(names)}" for word, names in sides if names]:
            yield f"We then kept only the models {' and '.join(conditions)}."
    if ways:
        if settings.method != "window" and fit._analysis.design.listed is None:
            whole = dataclasses.replace(problem.space, listed=None)
            method = method_for(dataclasses.replace(problem, space=whole))
            yield f"Models were explored by {_search_named(method, books)}."
        name, *works = _SINGLE[ways[0]]
        yield f"The results are those of {name}{books.cite(*works)} alone, not an average."
    elif search.steps is None:
        yield f"The results sum exactly over {_counted(fit.n_models, 'model')}."
    else:
        error = max(search.error, 1e-4)
        yield (
            f"Models were explored by {search.steps:,} steps of "
            f"{_search_named(search.method, books)}, with seed {settings.seed}. Inclusion "
            f"probabilities have Monte Carlo standard errors of at most {error:.2g}."
        )
        if not search.converged:
            yield "The sampler did not converge."


def _search_named(method: str, books: Bibliography) -> str:
    return _SEARCHES[method] + ("" if method == "exact" else books.cite(method))


def _entry(prior: Prior) -> tuple[str, ...]:
    """A user's subclass must not pass for the prior that it inherits from."""
    is_ours = type(prior).__name__ in priors.__all__
    spelling = getattr(prior, "spelling", "") if is_ours else ""
    return _PRIORS.get(spelling, (f"a rule of our own, {type(prior).__name__}",))


def _named(prior: Prior, books: Bibliography) -> str:
    name, *works = _entry(prior)
    settings, base = [], ""
    for field in dataclasses.fields(prior):
        value, label = getattr(prior, field.name), _PARAMETERS.get(field.name, field.name)
        if isinstance(value, Prior):
            base = f", applied to {_named(value, books)}"
        elif isinstance(value, dict | tuple):
            settings.append("a probability of its own")
        elif isinstance(value, Real):
            settings.append(f"{label} = {value:.6g}")
    return f"{name}{books.cite(*works)}{' with ' * bool(settings)}{_joined(settings)}{base}"


def _joined(words: Iterable[str]) -> str:
    *first, last = [*words] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
