"""`bayesavg dynamic`."""

from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Annotated

from cyclopts import Group, Parameter

from bayesavg.cli.options import FileOptions, ResumableOptions


@Parameter(name="*", group=Group("Model", sort_key=1))
@dataclass
class DynamicOptions:
    coefficient_forgetting: str = "0.99"
    """The weight that the past keeps at each row. A list such as 0.95,0.99,1 is averaged over."""
    model_forgetting: str = "0.99"
    """The same for the models' probabilities."""
    horizon: int = 1
    """Forecast each row from the responses at least this many rows before it."""
    always: list[str] = field(default_factory=list)
    """Terms in every model, separated by commas."""
    max_size: int | None = None
    """The most terms in a model, besides those forced in."""
    heredity: str = "strong"
    """An interaction needs its parents (strong), or not (none)."""
    dates: str = "auto"
    """The column that orders the rows, or none to take them as they come."""
    date_order: str | None = None
    """dmy, mdy or ymd, for dates such as 01/02/2024."""
    variance: float | str = "conjugate"
    """How the noise variance is learnt: conjugate, ewma, moment or edma. Or its known value."""
    variance_forgetting: float | None = None
    """The weight that the variance's past keeps at each row."""
    prior_variance: str = "auto"
    """Of the coefficients, about zero: a number, or by column as in Intercept=100,a=1. The default
    is free of the data's units."""
    initial_variance: float | None = None
    """The first noise variance. The default comes from the warm-up."""
    warmup: int | None = None
    """How many complete rows set those two defaults. By default the terms plus 3, or 8."""
    probability_floor: float = 0.0
    """Added to each model's probability after every update."""
    forecast_weights: str = "predicted"
    """Mix forecasts with the probabilities after forgetting (predicted) or before (updated)."""


@Parameter(name="*", group=Group("Results", sort_key=2))
@dataclass
class DynamicResults:
    json: bool = False
    """Print one JSON object in place of the summary."""
    models: int = 5
    """How many of the best models to list."""
    level: float = 0.95
    """The probability of the next forecasts' intervals."""
    predict: str | None = None
    """A file of the next rows, to forecast without taking them in."""
    backtest: bool = False
    """Score the forecasts against a benchmark's."""
    benchmark: str | None = None
    """Its formula. The default has only the terms that all models share."""
    start: str | None = None
    """The date, or without dates the number, of the first row to score."""


@Parameter(name="*", group=Group("Writing files", sort_key=5))
@dataclass
class DynamicOutputs:
    table: list[str] = field(default_factory=list)
    """Write each row's forecast, inclusion probabilities and coefficients to this .csv, .xlsx,
    .md or .tex file."""
    plot: list[str] = field(default_factory=list)
    """Draw the inclusion probabilities in this .pdf, .png or .svg file. NAME=FILE draws forecasts,
    pit, size, weights, forgetting, backtest or coefficient."""
    plot_coefficient: str = "Intercept"
    """The coefficient to draw."""
    save: str | None = None
    """Write a file that --resume can carry on from."""


def dynamic(
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *formula: str,
    resume: str | None = None,
    model: DynamicOptions | None = None,
    results: DynamicResults | None = None,
    outputs: DynamicOutputs | None = None,
    files: FileOptions | None = None,
    run: ResumableOptions | None = None,
) -> None:
    """Forecast a series with regressions whose coefficients and weights change over time.

    Parameters
    ----------
    data
        A file with a row for each period, or - for standard input.
    formula
        Such as "y ~ lag(y) + lag(x, 2)". With several, only those models are averaged.
    resume
        In place of a formula: a file from --save, to which the data's rows are added.
    """
    from bayesavg.cli import dynamic_results
    from bayesavg.cli.destinations import Destinations
    from bayesavg.core.errors import InputError

    model, results = model or DynamicOptions(), results or DynamicResults()
    outputs, run = outputs or DynamicOutputs(), run or ResumableOptions()
    reading = asdict(files or FileOptions())
    if resume is None and not formula:
        raise InputError('Give a formula, such as "y ~ lag(y) + lag(x)", or --resume FILE.')
    if resume is not None and (formula or model != DynamicOptions()):
        raise InputError("--resume keeps the saved formula and model options. Remove the new ones.")
    destinations = Destinations(
        [data, results.predict],
        tables=outputs.table,
        plots=outputs.plot,
        plot_names=dynamic_results.PLOTS,
        others=[outputs.save, run.checkpoint],
    )
    with run.opened() as keywords:
        if resume is None:
            fit = dynamic_results.fitted(data, formula, asdict(model), reading, keywords)
        else:
            fit = dynamic_results.resumed(data, resume, reading, keywords)
    report = dynamic_results.Report(fit, results, reading)
    if outputs.table:
        destinations.write_tables(report.by_row())
    destinations.write_plots(partial(report.draw, outputs.plot_coefficient))
    if outputs.save is not None:  # Last, so that a command that fails can be run again.
        fit.save(outputs.save)
    report.show()
