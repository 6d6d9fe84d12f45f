"""`bayesavg predict`."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from bayesavg.cli.options import FileOptions, PredictionOptions


def predict(
    fit: str,
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    level: float = 0.95,
    json: bool = False,
    table: str | None = None,
    predictions: PredictionOptions | None = None,
    files: FileOptions | None = None,
) -> None:
    """Predict new rows from a saved fit.

    Parameters
    ----------
    fit
        A file that bayesavg fit --save wrote.
    data
        A file of rows, or - for standard input. If it holds the response, log densities are added.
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
    from bayesavg.core.errors import InputError
    from bayesavg.io.frames import as_frame

    request = Predictions.of(predictions or PredictionOptions(), level)
    destinations = Destinations([fit, data], tables=[table])
    if not isinstance(fitted := load(fit), Fit):
        raise InputError(f"{fit!r} is not a regression. Save one with bayesavg fit --save.")
    new = as_frame(data, fitted._analysis.design.sources, **asdict(files or FileOptions()))
    output.print_notices(notice for notice in fitted.notices if notice.doubtful)
    results = list(request.results(fitted, new))
    destinations.write_tables(results[-1].table)
    if json:
        print(output.as_json({**output.by_key(results), "notices": fitted.notices}))
    elif table is None:
        print("\n\n".join(result.section().text() for result in results))
