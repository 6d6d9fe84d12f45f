"""`bayesavg fit`."""

import sys
from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from bayesavg.cli.options import FileOptions, ModelOptions, ResultOptions, SearchOptions


def fit(
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    formula: str,
    /,
    *more_formulas: str,
    model: ModelOptions | None = None,
    search: SearchOptions | None = None,
    results: ResultOptions | None = None,
    files: FileOptions | None = None,
) -> None:
    """Average over every regression that a subset of the formula's terms gives.

    Parameters
    ----------
    data
        A CSV file, - for standard input, or a bundled data set's name.
    formula
        Such as "log(y) ~ a + b + a:b", or "y ~ ." for all other columns.
    more_formulas
        With several formulas, only those models are averaged.
    """
    from bayesavg.api import fitting
    from bayesavg.cli.results import Requests, as_json, as_text, split_terms
    from bayesavg.io.frames import as_frame
    from bayesavg.regression.formula import column_names

    model, formulas = (
        model or ModelOptions(),
        [formula, *more_formulas] if more_formulas else formula,
    )
    wanted, reading = column_names(formulas), asdict(files or FileOptions())
    frame = as_frame(data, wanted, **reading)
    results = results or ResultOptions()
    new = None if results.predict is None else as_frame(results.predict, wanted, **reading)
    requests = Requests(results, frame, new)  # Checked now, before any long search.
    settings = asdict(model) | asdict(search or SearchOptions())
    settings["always"] = [term for text in model.always for term in split_terms(text, frame)]
    for name in ("together", "exclusive"):
        settings[name] = [split_terms(text, frame) for text in settings[name]]
    fitted = requests.narrow(fitting.fit(formulas, frame, **settings))
    for notice in fitted.notices:
        print(f"{'Warning' if notice.doubtful else 'Note'}: {notice}", file=sys.stderr)
    print(as_json(fitted, requests, settings) if results.json else as_text(fitted, requests))
