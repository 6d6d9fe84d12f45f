"""The options that commands share, in the groups that `--help` shows."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

from cyclopts import Group, Parameter


@Parameter(name="*", group=Group("Model", sort_key=1))
@dataclass
class ModelOptions:
    family: str = "gaussian"
    """gaussian, binomial, poisson, negative-binomial, gamma, or cox for Surv(time, status)."""
    link: str | None = None
    """For the binomial family: logit (the default), probit or cloglog."""
    prior: str = "auto"
    """On coefficients: zellner-siow, g(41), unit-information, bric, ric,
    hannan-quinn, hyper-g(3), hyper-g-n(3), robust, cch(0.5,200,0), eb-local, eb-global, bic, aic,
    aicc, normal-gamma, ssvs, uniform-slab or normal. The default is
    zellner-siow for linear models, bic for Cox models, and else robust."""
    model_prior: str = "auto"
    """On models: beta-binomial(1,1) (the default), beta-binomial(expected_size=3), uniform,
    bernoulli(0.3), bernoulli(a=0.9,b=0.2), poisson(2) or dilution."""
    always: list[str] = field(default_factory=list)
    """Terms in every model, separated by commas."""
    always_prior: str = "flat"
    """flat, like the intercept, or g, like the other terms."""
    heredity: str = "strong"
    """An interaction needs all its parents (strong), one (weak) or none."""
    heredity_prior: str = "auto"
    """conditional or renormalise."""
    together: list[str] = field(default_factory=list)
    """Terms that enter as one, separated by commas. Repeat the option for each group."""
    exclusive: list[str] = field(default_factory=list)
    """Terms of which at most one enters. Repeat the option for each group."""
    max_size: int | None = None
    """The most terms in a model, besides those forced in."""
    weights: str | None = None
    """A column or expression: precisions in a linear model, and else counts of rows."""
    weights_kind: str | None = None
    """What fractional weights are, outside linear models: frequency or relative."""
    trials: str | None = None
    """For binomial counts: the column or expression that holds the number of trials."""
    sample_size: float | str | None = None
    """The n in a prior or criterion: a number, or rows. The default counts trials or events."""
    ties: str = "efron"
    """In a Cox model: efron or breslow."""
    offset: str | None = None
    """A column or expression with a coefficient of 1."""


@Parameter(name="*", group=Group("Search", sort_key=2))
@dataclass
class SearchOptions:
    search: str = "auto"
    """exact, tempered, mc3, adaptive or window. auto picks exact or tempered."""
    precision: float = 0.005
    """Samplers stop when every inclusion probability's standard error is below this."""
    chains: int = 4
    """How many Markov chains to run."""
    max_steps: int | None = None
    """The most steps that a sampler, or the search for a window, may take."""
    window_ratio: float = 20.0
    """Occam's window holds the models within this ratio of the best."""
    window_strict: bool = False
    """Also drop each model that has a more probable submodel."""
    max_hours: float = 12.0
    """Refuse an exact search that is expected to take longer."""
    seed: int = 0
    """One seed gives one answer, wherever the work runs."""


@Parameter(name="*", group=Group("Results", sort_key=3))
@dataclass
class ResultOptions:
    json: bool = False
    """Print one JSON object in place of the summary."""
    level: float | None = None
    """Add intervals of this probability, such as 0.95, to the coefficients."""
    conditional: bool = False
    """Describe each coefficient over only the models that contain it."""
    models: int = 5
    """How many of the best models to list."""
    given: list[str] = field(default_factory=list)
    """Describe only the models with these terms."""
    without: list[str] = field(default_factory=list)
    """Describe only the models without these terms."""
    single: str | None = None
    """Describe one model, chosen by probability, median or prediction."""
    show: list[str] = field(default_factory=list)
    """More results, separated by commas: bayes-factors, matched, joint, sizes, covariance, signs,
    best, sets, diagnostics, ratios."""
    any_of: list[str] = field(default_factory=list)
    """Test whether any of these terms is in. Repeat the option for each test."""
    all_of: list[str] = field(default_factory=list)
    """Test whether all of these terms are in."""
    combination: list[str] = field(default_factory=list)
    """A weighted sum of coefficients, such as a=1,b=-1."""
    predict: str | None = None
    """A file of rows to predict. If it holds the response, their log densities are added."""
    predict_sheet: str | None = None
    """The sheet of those rows, if they are in a workbook."""
    draws: int | None = None
    """Print this many posterior draws of the coefficients."""


@Parameter(name="*", group=Group("Predictions", sort_key=4))
@dataclass
class PredictionOptions:
    predict_weights: str | None = None
    """The new rows' weights after a weighted fit: a number, a column or an expression."""
    of: str = "mean"
    """What to predict: the mean, or an observation."""
    scale: str = "response"
    """Predict on the response or the link scale."""
    survival: str | None = None
    """In a Cox model: give survival at these times, separated by commas."""


@Parameter(name="*", group=Group("Writing files", sort_key=5))
@dataclass
class OutputOptions:
    report: str | None = None
    """Write the findings, tables, plots and methods to this HTML file."""
    sensitivity: Annotated[bool, Parameter(negative="--no-sensitivity")] = True
    """Put a check across priors in the report. It takes several more fits."""
    save: str | None = None
    """Save the fit to this file, for bayesavg predict or ba.load."""
    table: list[str] = field(default_factory=list)
    """Write the coefficients, with intervals, to this .md, .tex, .csv or .xlsx file."""
    plot: list[str] = field(default_factory=list)
    """Draw the inclusion probabilities in this .pdf, .png or .svg file. NAME=FILE draws another
    plot: models, forest, density, sizes, cumulative, residuals, joint, convergence, predictions
    or survival. Repeat the option for each."""


@Parameter(name="*", group=Group("Reading files", sort_key=6))
@dataclass
class FileOptions:
    sep: str | None = None
    """The separator, if the file leaves it ambiguous."""
    decimal: str | None = None
    """The decimal mark."""
    encoding: str | None = None
    """The text encoding, if it is not UTF-8, UTF-16 or Windows-1252."""
    sheet: str | None = None
    """In a workbook, the sheet that holds the table."""


_RUNNING = Group("Running", sort_key=7)


@Parameter(name="*", group=_RUNNING)
@dataclass
class RunOptions:
    workers: int | None = None
    """Threads to use. The default is every core."""
    scheduler: str | None = None
    """Run on the Dask cluster at this address, or named in this scheduler .json file."""
    progress: Annotated[bool, Parameter(negative="--no-progress")] = True
    """Show a progress bar during long work."""

    @contextlib.contextmanager
    def opened(self) -> Iterator[dict[str, Any]]:
        """The library's keywords for these options. The cluster is connected meanwhile."""
        from bayesavg.cli.cluster import connected

        keywords = asdict(self)
        with connected(keywords.pop("scheduler")) as executor:
            yield keywords | {"executor": executor}


@Parameter(name="*", group=_RUNNING)
@dataclass
class ResumableOptions(RunOptions):
    checkpoint: str | None = None
    """Record progress in this file. The same command resumes from it."""
