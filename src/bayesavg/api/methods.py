"""How a fit was made: a paragraph for a paper, and the code that makes it again."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesavg import priors
from bayesavg.api import fitting
from bayesavg.api.fit import Fit
from bayesavg.core.errors import quoted
from bayesavg.core.version import RELEASE
from bayesavg.priors.base import Prior
from bayesavg.priors.coefficients import Criterion, FixedG, MixtureOverG
from bayesavg.regression.families.generalised import Generalised
from bayesavg.regression.families.newton import LAPLACE, WALD
from bayesavg.report.citations import WORKS, Bibliography

_SAMPLERS = {
    "tempered": "tempered Gibbs sampling",
    "mc3": "Markov chain Monte Carlo model composition",
    "adaptive": "adaptive sampling",
}


def describe(fit: Fit) -> tuple[str, list[str]]:
    """The paragraph, and its references."""
    books, analysis = Bibliography(), fit._analysis
    opening = (
        f"We used Bayesian model averaging{books.cite('averaging')} for the "
        f"{analysis.family.response.title} of {analysis.design.encoder.response}, with "
        f"{fit.n_rows:,} observations and {len(fit.inclusion) - len(analysis.blocks.forced):,} "
        "candidate terms."
    )
    parts = (part(fit, books) for part in (_coefficient_prior, _model_prior, _search))
    narrowed = [notice for notice in fit.notices if notice.kind == "conditional"]
    sentences = [opening, *(each for part in parts for each in part), *narrowed]
    return " ".join([*sentences, f"The software was bayesavg {RELEASE}."]), books.entries()


def python_call(fit: Fit) -> str:
    """Objects that code cannot spell, such as arrays, appear as variables."""
    call, defaults = fit._call, inspect.signature(fitting.fit).parameters
    given = [repr(call.formula), "data" if call.source is None else repr(call.source)]
    for name, value in call.keywords.items():
        text, default = _spelt(name, value), defaults[name].default
        is_default = text == _spelt(name, default) or (default == () and not value)
        if name == "seed" or not (is_default or name in ("workers", "progress")):
            given.append(f"{name}={text}")
    steps = "".join(
        f".{method}({', '.join(f'{name}={value!r}' for name, value in keywords.items())})"
        for method, keywords in call.narrowings
    )
    lines = "".join(f"    {each},\n" for each in given)
    return f"import bayesavg as ba  # version {RELEASE}\n\nfit = ba.fit(\n{lines}){steps}"


def _spelt(name: str, value: Any) -> str:
    if isinstance(value, Prior) and not isinstance(value, priors.DensityOnG):
        return repr(str(value))
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and np.isinf(value):
        return 'float("inf")'
    is_literal = isinstance(value, str | int | float | None) or name in (
        "always",
        "together",
        "exclusive",
    )
    return repr(value) if is_literal else name


def _coefficient_prior(fit: Fit, books: Bibliography) -> Iterator[str]:
    prior, name = fit.prior, getattr(fit.prior, "spelling", "")
    own = [name] if name in WORKS else []
    if isinstance(prior, Criterion):
        own += ["censored"] * (fit.family == "cox" and name == "bic")
        yield (
            f"Models were fitted by maximum likelihood and weighted by {type(prior).__name__}"
            f"{books.cite(*own)}, with n = {fit.sample_size:,.10g}."
        )
    elif isinstance(prior, FixedG):
        yield f"The coefficients had a g-prior{books.cite('g')} with g = {fit.g:.6g}."
    elif isinstance(prior, priors.LocalEmpiricalBayes | priors.GlobalEmpiricalBayes):
        g = "g was chosen for each model" if fit.g is None else f"g = {fit.g:.6g} was chosen"
        yield f"The coefficients had a g-prior, and {g} by empirical Bayes{books.cite('mixtures')}."
    elif isinstance(prior, MixtureOverG):
        which = "a density on g of our choosing" if not name else f"the {prior} prior on g"
        source = own or ["generalised" if name == "cch" else "mixtures"]
        yield f"The coefficients had a mixture of g-priors, with {which}{books.cite(*source)}."
    else:
        yield f"The standardised coefficients had the {prior} prior{books.cite(*own)}."
    if isinstance(family := fit._analysis.family, Generalised):
        if family.model.approximation == WALD:
            yield (
                "Marginal likelihoods came from an integrated Laplace approximation"
                f"{books.cite('generalised')}, with n = {fit.sample_size:,.10g}."
            )
        elif family.model.approximation == LAPLACE:
            yield "Marginal likelihoods came from Laplace's approximation."
    if fit.family == "cox":
        yield f"Any tied times were handled by {fit._call.keywords['ties'].title()}'s method."
    if fit._call.keywords["weights"] is not None:
        yield f"Rows were weighted by {'precision' if fit.family == 'gaussian' else 'frequency'}."


def _model_prior(fit: Fit, books: Bibliography) -> Iterator[str]:
    analysis, rules = fit._analysis, fit._call.choices.constraints
    source = ["multiplicity"] * isinstance(fit.model_prior, priors.BetaBinomial)
    listed = "" if analysis.design.listed is None else ", over a fixed list of models"
    yield f"The prior on models was {fit.model_prior}{books.cite(*source)}{listed}."
    if analysis.blocks.forced:
        names = quoted(fit.inclusion.index[sorted(analysis.blocks.forced)])
        under = "a flat prior" if rules.always_prior == "flat" else "the same coefficient prior"
        yield f"Every model contained {names}, under {under}."
    if analysis.space.parents:
        form = "conditional" if analysis.space.conditional else "renormalised"
        yield f"Interactions obeyed {rules.heredity} heredity{books.cite('heredity')}, {form}."
    if rules.max_size is not None:
        yield f"A model could hold at most {rules.max_size} candidate terms."
    yield from (f"The terms {quoted(group)} entered as one." for group in rules.together)
    yield from (f"At most one of {quoted(group)} could enter." for group in rules.exclusive)


def _search(fit: Fit, books: Bibliography) -> Iterator[str]:
    search, settings = fit.search, fit._analysis.problem.settings
    if search.method == "exact":
        yield (
            f"All {fit.n_models:,} models were enumerated."
            if fit.n_models > 1
            else "There was one model."
        )
    elif search.method == "window":
        strict = ", less those with a more probable submodel" * settings.window_strict
        yield (
            f"The average covers the {fit.n_models:,} models in Occam's window"
            f"{books.cite('window')}: those within a factor of {settings.window_ratio:g} of the "
            f"most probable{strict}."
        )
    else:
        yield (
            f"Models were explored by {search.steps:,} steps of {_SAMPLERS[search.method]}"
            f"{books.cite(search.method)}, with seed {settings.seed}. Inclusion probabilities have "
            f"Monte Carlo standard errors of at most {search.error:.2g}."
        )
        if not search.converged:
            yield "The sampler did not converge."
