"""`bayesavg sensitivity`."""

from typing import Annotated, Any

from cyclopts import Group, Parameter

from bayesavg.cli.options import FileOptions, ModelOptions, RunOptions, SearchOptions

_PLOTS = ("inclusion", "g", "r-squared")
_RESULTS = Parameter(group=Group("Results", sort_key=3))
_WRITING = Parameter(group=Group("Writing files", sort_key=5))


def sensitivity(
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    formula: str,
    /,
    *more_formulas: str,
    priors: list[str] | None = None,
    model_priors: list[str] | None = None,
    json: Annotated[bool, _RESULTS] = False,
    table: Annotated[list[str] | None, _WRITING] = None,
    plot: Annotated[list[str] | None, _WRITING] = None,
    model: ModelOptions | None = None,
    search: SearchOptions | None = None,
    files: FileOptions | None = None,
    run: RunOptions | None = None,
) -> None:
    """Refit a regression under several priors, and mark the terms whose conclusion changes.

    Parameters
    ----------
    data
        A file, - for standard input, or a bundled data set's name.
    formula
        As for bayesavg fit.
    more_formulas
        With several formulas, only those models are averaged.
    priors
        Coefficient priors to try, separated by commas. By default, the usual alternatives.
    model_priors
        Model priors to try with each of them.
    json
        Print one JSON object in place of the summary.
    table
        Write the table to this .md, .tex, .csv or .xlsx file.
    plot
        Draw the inclusion probabilities in this .pdf, .png or .svg file. g=FILE and r-squared=FILE
        draw the Bayes factor against g and against R2.
    """
    from bayesavg.cli import output
    from bayesavg.cli.destinations import Destinations
    from bayesavg.cli.regression import Regression
    from bayesavg.core.text import split_list
    from bayesavg.priors import spelling

    destinations = Destinations([data], tables=table or (), plots=plot or (), plot_names=_PLOTS)
    lists = [
        None
        if texts is None
        else [each if each == "auto" else read(each) for text in texts for each in split_list(text)]
        for texts, read in (
            (priors, spelling.coefficient_prior),
            (model_priors, spelling.model_prior),
        )
    ]
    regression = Regression(data, [formula, *more_formulas], model, search, files)
    with (run or RunOptions()).opened() as keywords:
        fitted = regression.fit(keywords)
        result = fitted.sensitivity(*lists)
    notices = list(dict.fromkeys([*fitted.notices, *result.notices]))
    output.print_notices(notices)

    def draw(name: str, ax: Any) -> Any:
        if name == "inclusion":
            return result.plot.inclusion(ax=ax)
        return result.plot.bayes_factors(name.replace("-", "_"), ax)

    try:
        destinations.write_tables(result.table)
        destinations.write_plots(draw)
    finally:
        names = ("priors", "inclusion", "inclusion_error", "changed", "coefficients")
        document = {**{name: getattr(result, name) for name in names}, "notices": notices}
        print(output.as_json(document) if json else output.as_text(result.summary()))
