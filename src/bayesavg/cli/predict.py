"""`bayesavg predict`."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Group, Parameter

from bayesavg.cli.options import FileOptions, PredictionOptions

_RESULTS = Parameter(group=Group("Results", sort_key=3))
_WRITING = Parameter(group=Group("Writing files", sort_key=5))


def predict(
    fit: str,
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    level: Annotated[float, _RESULTS] = 0.95,
    json: Annotated[bool, _RESULTS] = False,
    table: Annotated[list[str] | None, _WRITING] = None,
    predictions: PredictionOptions | None = None,
    files: FileOptions | None = None,
) -> None:
    """Predict new rows from a saved result.

    Parameters
    ----------
    fit
        A file that --save wrote, in bayesavg fit, ensemble or dynamic.
    data
        A file of rows, or - for standard input. If it holds a regression's response, log
        densities are added.
    level
        The probability of the intervals.
    json
        Print one JSON object in place of the table.
    table
        Write the predictions, or any survival curves, to this .csv, .xlsx, .md or .tex file, and
        do not print them.
    """
    from bayesavg.api.regression.fit import Fit
    from bayesavg.api.saving import load
    from bayesavg.cli import output
    from bayesavg.cli.destinations import Destinations
    from bayesavg.cli.predictions import Predictions
    from bayesavg.io.frames import as_frame

    request = Predictions.of(predictions or PredictionOptions(), level)
    destinations = Destinations([fit, data], tables=table or ())
    fitted = load(fit)
    sources = fitted._analysis.design.sources if isinstance(fitted, Fit) else fitted._sources
    new = as_frame(data, sources, **asdict(files or FileOptions()))
    output.print_notices(notice for notice in fitted.notices if notice.doubtful)
    results = list((request.results if isinstance(fitted, Fit) else request.forecasts)(fitted, new))
    destinations.write_tables(results[-1].table)
    if json:
        print(output.as_json({**output.by_key(results), "notices": fitted.notices}))
    elif not table:
        print("\n\n".join(result.section().text() for result in results))
