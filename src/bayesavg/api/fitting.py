"""`ba.fit`: Bayesian model averaging for regression."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any

from bayesavg.api import arguments
from bayesavg.api.arguments import Names
from bayesavg.api.fit import Fit
from bayesavg.api.prediction import Training
from bayesavg.core.blas import single_threaded_blas
from bayesavg.core.checks import number_between, one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner, available_cores
from bayesavg.io.frames import as_frame, frame_from_arrays
from bayesavg.priors import spelling
from bayesavg.regression.diagnostics import diagnose
from bayesavg.regression.families.generalised_setup import Counting
from bayesavg.regression.families.responses import find_response
from bayesavg.regression.formula import ColumnSpec, build_design, column_names, quote_name
from bayesavg.regression.preparation import Choices, prepare
from bayesavg.regression.search.problem import METHODS, Settings
from bayesavg.regression.structure import Constraints


def fit(
    formula: str | Sequence[str] | Any,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    prior: Any = "auto",
    model_prior: Any = "auto",
    search: str = "auto",
    always: Names = (),
    always_prior: str = "flat",
    heredity: str | None = "strong",
    heredity_prior: str = "auto",
    together: Iterable[Names] = (),
    exclusive: Iterable[Names] = (),
    max_size: int | None = None,
    weights: ColumnSpec | None = None,
    offset: ColumnSpec | None = None,
    trials: ColumnSpec | float | None = None,
    weights_kind: str | None = None,
    sample_size: float | str | None = None,
    ties: str = "efron",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    precision: float = 0.005,
    chains: int = 4,
    max_steps: int | None = None,
    max_hours: float = 12.0,
    window_ratio: float = 20.0,
    window_strict: bool = False,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> Fit:
    """Average over every regression that a subset of the formula's terms gives.

    Parameters
    ----------
    formula, data
        A formula such as ``"log(y) ~ a + b*c"``, or a list of formulas to average over, with a
        pandas or polars frame, a file's path or a bundled data set's name. Or arrays X and y.
    family, link
        ``"gaussian"``, ``"binomial"`` (link ``"logit"``, ``"probit"`` or ``"cloglog"``),
        ``"poisson"``, ``"negative-binomial"``, ``"gamma"``, or ``"cox"``.
    prior
        On coefficients: a spelling such as ``"g(41)"`` or ``"hyper-g(3)"``, an object from
        `bayesavg.priors`, or a `scipy.stats` distribution for g. The default is Zellner-Siow
        for linear models, BIC for Cox models, and else robust.
    model_prior
        On models: a spelling such as ``"uniform"``, or an object. The default is
        beta-binomial(1,1), or beta-binomial(1, number of terms) when rows are scarce.
    search
        ``"exact"``, a sampler (``"tempered"``, ``"mc3"``, ``"adaptive"``) or Occam's ``"window"``.
        The default is exact when that takes seconds, and else tempered.
    always, always_prior
        Terms in every model, under a ``"flat"`` prior like the intercept's, or the ``"g"`` prior.
    heredity
        An interaction needs all its parents (``"strong"``), one (``"weak"``) or none (None).
    heredity_prior
        ``"conditional"`` gives an interaction its probability only once its parents are in.
        ``"renormalise"`` restricts the model prior to the allowed models.
    together, exclusive
        Groups of terms that enter as one, and groups of which at most one term enters.
    max_size
        The most terms in a model, besides those forced in.
    weights, offset, trials
        A column, an expression or an array. Weights are precisions in a linear model, and else
        counts of rows. Fractional ones need a `weights_kind`: ``"frequency"`` or ``"relative"``.
    sample_size
        The n in a prior or criterion: a number, or ``"rows"``. The default counts trials, or events
        in a Cox model.
    ties
        In a Cox model: ``"efron"`` or ``"breslow"``.
    functions
        Your own functions for the formula, by name.
    precision, chains, max_steps
        Samplers run until every inclusion probability's standard error is below `precision`, or
        until `max_steps`, which by default is a few minutes' work.
    max_hours
        An exact search that is expected to take longer is refused.
    window_ratio, window_strict
        The window holds the models within this ratio of the best. The strict one also drops each
        model that has a more probable submodel.
    seed
        One seed gives one answer, whatever the number of `workers`.
    """
    response = find_response(family, link)
    counting = Counting(
        None
        if weights_kind is None
        else one_of("weights_kind", weights_kind, ["frequency", "relative"]),
        sample_size
        if sample_size in (None, "rows")
        else number_between("sample_size", sample_size, 1),
        one_of("ties", ties, ["efron", "breslow"]),
    )
    if family == "gaussian" and (weights_kind or sample_size):
        raise InputError(
            "weights_kind and sample_size are not for the gaussian family, whose weights are "
            "precisions."
        )
    heredity = one_of("heredity", heredity or "none", ["strong", "weak", "none"])
    heredity_prior = "renormalise" if heredity_prior == "renormalize" else heredity_prior
    constraints = Constraints(
        always=arguments.names("always", always),
        always_prior=one_of("always_prior", always_prior, ["flat", "g"]),
        heredity=None if heredity == "none" else heredity,
        heredity_prior=one_of(
            "heredity_prior", heredity_prior, ["auto", "conditional", "renormalise"]
        ),
        together=arguments.groups("together", together),
        exclusive=arguments.groups("exclusive", exclusive),
        max_size=None if max_size is None else whole_number("max_size", max_size, 0),
    )
    choices = Choices(
        response=response,
        counting=counting,
        prior=None if _is_auto(prior) else spelling.coefficient_prior(prior),
        model_prior=None if _is_auto(model_prior) else spelling.model_prior(model_prior),
        constraints=constraints,
        settings=Settings(
            method=one_of("search", search, METHODS),
            precision=number_between("precision", precision, 1e-15, 0.5),
            chains=whole_number("chains", chains, 2),
            max_steps=None if max_steps is None else whole_number("max_steps", max_steps, 100),
            max_hours=max_hours
            if max_hours == math.inf
            else number_between("max_hours", max_hours, 0),
            window_ratio=number_between("window_ratio", window_ratio, 1),
            window_strict=bool(window_strict),
            seed=whole_number("seed", seed, 0),
        ),
    )
    if not isinstance(functions, Mapping | None):
        raise InputError('functions must map names to functions, as in {"f": f}.')
    if search != "window" and (window_strict or window_ratio != 20):
        raise InputError('window_ratio and window_strict need search="window" (--search window).')
    if search == "window" and isinstance(formula, list | tuple) and _is_formula(formula):
        raise InputError('A list of formulas fixes the models, so it needs no search="window".')
    workers = available_cores() if workers is None else whole_number("workers", workers, 1)

    if is_formula := _is_formula(formula):
        frame = as_frame(data, column_names(formula))
    elif isinstance(data, str):
        raise InputError('The formula comes first, as in fit("y ~ a + b", data).')
    else:
        frame, name = frame_from_arrays(formula, data)
    design = build_design(
        formula if is_formula else f"{quote_name(name)} ~ .",
        frame,
        weights=weights,
        offset=offset,
        outcome=response.outcome,
        trials=trials,
        extra_terms=constraints.always,
        functions=functions,
    )
    with single_threaded_blas():
        analysis, notices = prepare(design, choices, Runner(workers, progress))
        notices += diagnose(analysis, constraints.heredity)
    notices.sort(key=lambda notice: not notice.doubtful)
    arguments.warn_of(notices)
    # A shallow copy is enough for pandas to shield the rows from the caller's later edits.
    return Fit(
        analysis,
        Training(frame.copy(deep=False), copy(weights), copy(offset), copy(trials)),
        notices,
    )


def _is_auto(choice: object) -> bool:
    return isinstance(choice, str) and choice == "auto"


def _is_formula(given: object) -> bool:
    is_list = isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)
    return isinstance(given, str) or is_list
