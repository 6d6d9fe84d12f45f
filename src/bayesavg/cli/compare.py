"""`bayesavg compare`."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

from cyclopts import Group, Parameter

from bayesavg.cli.options import FileOptions, RunOptions
from bayesavg.core.errors import InputError


@Parameter(name="*", group=Group("Scores and weights", sort_key=1))
@dataclass
class _Weighing:
    method: str = "auto"
    """stacking, pseudo-bma, pseudo-bma+ or criterion. auto is stacking, or criterion for DIC."""
    score: str = "auto"
    """loo (the default), waic or dic."""
    fixed_weights: str | None = None
    """Your own weights, in the order of the models: 0.7,0.3."""
    variable: str | None = None
    """What holds the log-likelihood, if it is not log_lik or the only one. Or several: y,z."""
    axes: str | None = None
    """The order of an array's axes, if it is not chain,draw,observation."""
    seed: int = 0
    """One seed gives one answer, whatever the number of workers."""


@Parameter(name="*", group=Group("Regressions", sort_key=2))
@dataclass
class _Regressions:
    formula: list[str] = field(default_factory=list)
    """A model to fit to the one data file. Repeat it for each model."""
    family: str | None = None
    """As in bayesavg fit, like the options below."""
    link: str | None = None
    prior: str | None = None
    """The default is flat."""
    weights: str | None = None
    offset: str | None = None
    trials: str | None = None


@Parameter(name="*", group=Group("Validation of formulas and saved fits", sort_key=3))
@dataclass
class _Validation:
    folds: int | None = None
    """Cross-validate with this many folds. Any option here replaces leave-one-out."""
    holdout: float | None = None
    """Test on this share of the rows."""
    groups: str | None = None
    """The column whose groups are tested together."""
    dates: str | None = None
    """The column of dates or times. Each fold is predicted from the earlier rows."""
    date_order: str | None = None
    """dmy, mdy or ymd, if the dates leave it open."""
    rule: str | None = None
    """log, crps, squared-error or brier."""


@Parameter(name="*", group=Group("Results", sort_key=4))
@dataclass
class _Results:
    json: bool = False
    """Print one JSON object in place of the summary."""
    check: bool = False
    """Also run posterior predictive checks on each fit or netCDF file."""


@Parameter(name="*", group=Group("Writing files", sort_key=5))
@dataclass
class _Outputs:
    table: list[str] = field(default_factory=list)
    """Write the table to this .md, .tex, .csv or .xlsx file."""
    plot: list[str] = field(default_factory=list)
    """Draw the differences in this .pdf, .png or .svg file. Or weights=FILE, pointwise=FILE, or
    for the best model pareto-k=FILE, gains=FILE and, with --check, replicates=FILE,
    statistic=FILE, pit=FILE or coverage=FILE."""


def compare(
    *sources: Annotated[str, Parameter(name="FILE", allow_leading_hyphen=True)],
    weighing: _Weighing | None = None,
    regressions: _Regressions | None = None,
    validation: _Validation | None = None,
    results: _Results | None = None,
    outputs: _Outputs | None = None,
    files: FileOptions | None = None,
    run: RunOptions | None = None,
) -> None:
    """Rank and weight models by how well they predict.

    Parameters
    ----------
    sources
        For each model, FILE or NAME=FILE,FILE: netCDF, NumPy, CmdStan CSV, a CODA index, a table of
        log-likelihood draws, or a saved fit. Or one table of log predictive densities, with a
        column for each model (- for standard input). Or the data for --formula.
    """
    from bayesavg.cli import compare_results, compare_sources, output
    from bayesavg.cli.destinations import Destinations

    if not sources:
        raise InputError("Name the models' files, as in bayesavg compare a.nc b.nc.")
    options, reading = weighing or _Weighing(), asdict(files or FileOptions())
    fitting, splitting = _given(regressions or _Regressions()), _given(validation or _Validation())
    results, outputs, run = results or _Results(), outputs or _Outputs(), run or RunOptions()
    for unknown in (each for each in sources if each.startswith("--")):
        raise InputError(f"Unknown option {unknown!r}. See bayesavg compare --help.")
    if results.check and "," in (options.variable or ""):
        raise InputError("--check takes one observed variable at a time. Name one in --variable.")
    is_one_table = fitting or sources == ("-",)
    paths = {sources[0]: [sources[0]]} if is_one_table else compare_sources.by_model(sources)
    destinations = Destinations(
        [str(path) for each in paths.values() for path in each],
        tables=outputs.table,
        plots=outputs.plot,
        plot_names=compare_results.PLOTS,
    )
    running = {"seed": options.seed, "workers": run.workers, "progress": run.progress}
    if fitting:
        models, notices = compare_sources.fit_formulas(sources, fitting | running, reading)
    elif is_one_table:
        models, notices = compare_sources.from_standard_input(reading)
    else:
        variable = options.variable and options.variable.split(",")
        models, notices = compare_sources.load(paths, variable, options.axes, reading)
    with run.opened() as keywords:
        result = _weigh(models, options, splitting, running | keywords)
    checks = _checks(models, paths, running) if results.check else {}
    found = compare_results.Found(result, checks, notices)
    output.print_notices(found.notices)
    try:
        destinations.write_tables(found.table)
        destinations.write_plots(found.draw)
    finally:
        print(found.as_json() if results.json else found.as_text())


def _checks(
    models: dict[str, Any], paths: dict[str, list[Any]], running: dict[str, Any]
) -> dict[str, Any]:
    from bayesavg.api.predictive.check import check
    from bayesavg.api.predictive.inputs import is_fit, naming_model

    checks = {}
    for name, model in models.items():
        with naming_model(name):
            if not is_fit(model) and getattr(model, "observed", None) is None:
                raise InputError("--check needs a fit, or a netCDF file with its observed data.")
            source, own = (model, None) if is_fit(model) else (paths[name], model.name)
            checks[name] = check(source, variable=own, **running)
    return checks


def _given(options: Any) -> dict[str, Any]:
    return {name: value for name, value in asdict(options).items() if value not in (None, [])}


def _weigh(
    models: dict[str, Any], options: _Weighing, splitting: dict[str, Any], running: dict[str, Any]
) -> Any:
    from bayesavg.api.compare import compare
    from bayesavg.api.predictive.inputs import is_fit, naming_model
    from bayesavg.api.predictive.validation import cross_validate
    from bayesavg.cli.values import numbers_in

    if splitting and not all(map(is_fit, models.values())):
        raise InputError("Validation fits each model again, so it needs --formula or saved fits.")
    scored = dict(models)
    for name, fit in models.items() if splitting else ():
        with naming_model(name):
            scored[name] = cross_validate(fit, rivals=len(models) == 1, **splitting, **running)
    given = options.fixed_weights
    weights = None if given is None else numbers_in("--fixed-weights", given)
    return compare(scored, options.method, score=options.score, weights=weights, **running)
