"""`bayesavg ensemble`."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

from cyclopts import Group, Parameter

from bayesavg.cli.options import FileOptions, ResumableOptions

_PLOTS = ("weights", "density", "fan", "pit", "ranks")


@Parameter(name="*", group=Group("Model", sort_key=1))
@dataclass
class EnsembleOptions:
    members: list[str] = field(default_factory=list)
    """Columns or patterns such as "T2.*", separated by commas. By default, all the others."""
    family: str = "normal"
    """normal, gamma (wind), gamma0 (precipitation) or truncated-normal."""
    bias: str = "linear"
    """How each member is corrected: linear, additive or none."""
    groups: list[str] = field(default_factory=list)
    """Exchangeable members, separated by commas. Repeat the option for each group."""
    spread: str = "common"
    """common, or member for one to each member or group."""
    tune_spread: bool = False
    """Rescale the spread to minimise the CRPS of the training rows."""
    cross_validate: bool = False
    """Rescale it by the CRPS of held-out rows instead, which calibrates a fit to few rows."""
    bounds: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """For truncated-normal: the lower and the upper bound, as in 0,100. The default is 0,inf."""
    calm: float | None = None
    """For gamma: a recorded zero means less than this."""
    power: float | None = None
    """For gamma0: the power of an amount that has the gamma distribution. The default is 1/3."""


@Parameter(name="*", group=Group("Training windows", sort_key=2))
@dataclass
class WindowOptions:
    dates: str | None = None
    """The column of the times at which the forecasts are valid."""
    stations: str | None = None
    """The column of stations."""
    window: int | None = None
    """Refit for each date, on this many of the latest dates that were known at its issue."""
    lead: str | None = None
    """The time from issue to validity, such as 48h or 2d, or the name of a column."""
    lead_unit: str | None = None
    """hours or days, if the lead is given as plain numbers."""
    by_station: bool = False
    """Fit each station alone, and do not pool them."""
    date_order: str | None = None
    """dmy, mdy or ymd, for dates such as 01/02/2024."""


@Parameter(name="*", group=Group("Results", sort_key=3))
@dataclass
class ForecastOptions:
    json: bool = False
    """Print one JSON object in place of the summary."""
    predict: str | None = None
    """A file of rows to forecast. Scores, tables and plots then describe these rows."""
    verify: bool = False
    """Score the forecasts and the raw ensemble against the observations."""
    level: float | None = None
    """The probability of intervals. By default 0.95, or in scores that of the members' range."""
    quantiles: str = ""
    """Add these quantiles to the forecasts, as in 0.1,0.9."""
    thresholds: Annotated[str, Parameter(allow_leading_hyphen=True)] = ""
    """Add the chance of exceeding each of these values, and its Brier score."""
    compare_windows: str = ""
    """Compare these lengths of window by their CRPS, as in 10,20,30."""


@Parameter(name="*", group=Group("Writing files", sort_key=5))
@dataclass
class EnsembleOutputs:
    save: str | None = None
    """Save a fit that has no --window to this file, for bayesavg predict or ba.load."""
    table: list[str] = field(default_factory=list)
    """Write the forecasts to this .csv, .xlsx, .md or .tex file."""
    plot: list[str] = field(default_factory=list)
    """Draw the weights in this .pdf, .png or .svg file. density=FILE, fan=FILE, pit=FILE and
    ranks=FILE draw the others."""
    plot_station: str | None = None
    """The station of the fan chart, and of the weights if it has its own."""
    plot_lead: str | None = None
    """Likewise the lead, if there are several."""
    plot_row: int | None = None
    """The row whose density is drawn, counted from 1. The default is the latest."""


def ensemble(
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    observed: str,
    /,
    *,
    model: EnsembleOptions | None = None,
    windows: WindowOptions | None = None,
    results: ForecastOptions | None = None,
    outputs: EnsembleOutputs | None = None,
    files: FileOptions | None = None,
    run: ResumableOptions | None = None,
) -> None:
    """Turn an ensemble's forecasts into calibrated distributions.

    Parameters
    ----------
    data
        A file with a column for each member, or - for standard input.
    observed
        The column of observations.
    """
    from bayesavg.api.ensemble import fitting
    from bayesavg.cli.destinations import Destinations
    from bayesavg.cli.ensemble_results import Report, read_table
    from bayesavg.cli.values import numbers_in
    from bayesavg.core.errors import InputError
    from bayesavg.core.text import split_list

    model, windows = model or EnsembleOptions(), windows or WindowOptions()
    results, reading = results or ForecastOptions(), asdict(files or FileOptions())
    outputs, run = outputs or EnsembleOutputs(), run or ResumableOptions()
    if outputs.save is not None and windows.window is not None:
        raise InputError("A rolling fit trains afresh for each date. Remove --save, or --window.")
    destinations = Destinations(
        [data, results.predict],
        tables=outputs.table,
        plots=outputs.plot,
        plot_names=_PLOTS,
        others=[outputs.save, run.checkpoint],
    )
    members = [name for text in model.members for name in split_list(text)] or None
    settings: dict[str, Any] = asdict(model) | asdict(windows) | {"members": members}
    settings["groups"] = [split_list(text) for text in model.groups] or None
    settings["bounds"] = None if model.bounds is None else numbers_in("--bounds", model.bounds)
    wanted = fitting.mentioned(members, observed, windows.dates, windows.stations)
    with run.opened() as keywords:
        fit = fitting.ensemble(read_table(data, wanted, reading), observed, **settings, **keywords)
        new = (
            None if results.predict is None else read_table(results.predict, fit._sources, reading)
        )
        report = Report(fit, new, results, outputs)
    try:
        if outputs.save is not None:
            fit.save(outputs.save)
        if outputs.table:
            destinations.write_tables(report.forecasts)
        destinations.write_plots(report.draw)
    finally:
        report.show()
