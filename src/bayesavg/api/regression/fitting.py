"""`ba.fit`: Bayesian model averaging for regression."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from bayesavg.api import arguments
from bayesavg.api.arguments import Names
from bayesavg.api.regression.call import Call
from bayesavg.api.regression.fit import Fit
from bayesavg.io.output import FilePath
from bayesavg.regression.formula import ColumnSpec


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
    executor: Any = None,
    checkpoint: FilePath | None = None,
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
        One seed gives one answer, wherever the work runs.
    workers, executor
        How many threads to use, or a Dask client or `concurrent.futures.Executor` to run on.
    checkpoint
        A file that records the search's progress. The same call resumes from it.
    """
    keywords = {name: value for name, value in locals().items() if name not in ("formula", "data")}
    fitted = Fit.of(Call.of(formula, data, keywords))
    arguments.warn_of(fitted.notices)
    return fitted
