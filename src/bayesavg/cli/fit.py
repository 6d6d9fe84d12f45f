"""`bayesavg fit`."""

from typing import Annotated

from cyclopts import Parameter

from bayesavg.cli.options import (
    FileOptions,
    ModelOptions,
    OutputOptions,
    PredictionOptions,
    ResultOptions,
    ResumableOptions,
    SearchOptions,
)

_PLOTS = (
    *("inclusion", "models", "forest", "density", "sizes", "cumulative"),
    *("residuals", "joint", "convergence", "predictions", "survival"),
)


def fit(
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    formula: str,
    /,
    *more_formulas: str,
    model: ModelOptions | None = None,
    search: SearchOptions | None = None,
    results: ResultOptions | None = None,
    predictions: PredictionOptions | None = None,
    outputs: OutputOptions | None = None,
    files: FileOptions | None = None,
    run: ResumableOptions | None = None,
) -> None:
    """Average over every regression that a subset of the formula's terms gives.

    Parameters
    ----------
    data
        A file (CSV, Excel, Stata, SPSS or Parquet), - for standard input, or a bundled data set.
    formula
        Such as "log(y) ~ a + b + a:b", or "y ~ ." for all other columns.
    more_formulas
        With several formulas, only those models are averaged.
    """
    from bayesavg.cli.destinations import Destinations
    from bayesavg.cli.output import print_notices
    from bayesavg.cli.regression import Regression
    from bayesavg.cli.results import Requests

    results, outputs = results or ResultOptions(), outputs or OutputOptions()
    run = run or ResumableOptions()
    destinations = Destinations(
        [data, results.predict],
        tables=outputs.table,
        plots=outputs.plot,
        plot_names=_PLOTS,
        others=[outputs.save, outputs.report, run.checkpoint],
    )
    regression = Regression(data, [formula, *more_formulas], model, search, files)
    requests = Requests(results, predictions or PredictionOptions(), regression)
    with run.opened() as keywords:
        fitted, level = requests.narrow(regression.fit(keywords)), results.level or 0.95
        print_notices(fitted.notices)
        try:
            if outputs.save:
                fitted.save(outputs.save)
            if outputs.table:
                destinations.write_tables(fitted.coefficients(level, results.conditional))
            if outputs.report:
                from bayesavg.api.regression.report import write_report

                shown = ("level", "given", "without", "single")
                command = regression.command(**{name: getattr(results, name) for name in shown})
                write_report(fitted, outputs.report, level, outputs.sensitivity, command)
            destinations.write_plots(lambda name, ax: requests.plot(fitted, name, ax))
        finally:  # A file that fails must not cost the result of a long search.
            print(requests.as_json(fitted) if results.json else requests.as_text(fitted))
