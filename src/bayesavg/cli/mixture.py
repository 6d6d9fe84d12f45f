"""`bayesavg mixture`."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

from cyclopts import Group, Parameter

from bayesavg.cli.options import FileOptions, ResumableOptions

_PLOTS = ("density", "components", "contours", "co-clustering", "dic", "check", "trace")
_TITLES = {
    "density": "Averaged density",
    "membership": "Probability that each row came from each component",
    "co-clustering": "Probability that two rows share a component",
    "covariances": "Covariances",
    "dic": "DIC",
    "check": "Predictive check",
}


@Parameter(name="*", group=Group("Model", sort_key=1))
@dataclass
class MixtureOptions:
    model_prior: str = "uniform"
    """On the number of components: uniform or poisson(1)."""
    min_components: int = 1
    """The fewest components."""
    max_components: int = 30
    """The most components."""
    resolution: float | None = None
    """The unit that the values were rounded to. By default, tied values reveal it."""
    prior_only: bool = False
    """Switch the likelihood off."""


@Parameter(name="*", group=Group("Prior on components, in units of the range", sort_key=2))
@dataclass
class PriorOptions:
    concentration: float = 1.0
    """Of the weights' Dirichlet prior."""
    mean_sd: float = 1.0
    """Of the means' normal prior."""
    shape: float | None = None
    """Of the precisions' gamma prior. The default is the number of columns, plus 1."""
    rate_shape: float | None = None
    """Of the gamma prior on that prior's rate. The default is a tenth of --shape."""
    rate_rate: float = 10.0
    """The rate of the same."""


@Parameter(name="*", group=Group("Sampling", sort_key=3))
@dataclass
class SamplerOptions:
    method: str = "split-merge"
    """split-merge or birth-death."""
    precision: float | None = None
    """Stop when the standard error of every number's probability is below this. The default is
    0.005 for one column of up to 1,000 rows, 0.025 past 10,000 rows, and else 0.01."""
    chains: int = 4
    """How many Markov chains to run."""
    max_steps: int | None = None
    """The most sweeps, over all chains."""
    seed: int = 0
    """One seed gives one answer, wherever the work runs."""


@Parameter(name="*", group=Group("Results", sort_key=3.5))
@dataclass
class ShownOptions:
    json: bool = False
    """Print one JSON object in place of the summary."""
    k: int | None = None
    """Describe the mixtures with this many components."""
    level: float | None = None
    """Add intervals of this probability, such as 0.95, to the components."""
    show: list[str] = field(default_factory=list)
    """More results, separated by commas: density, membership, co-clustering, covariances, dic,
    check."""


@Parameter(name="*", group=Group("Writing files", sort_key=5))
@dataclass
class WrittenOptions:
    table: list[str] = field(default_factory=list)
    """Write the components to this .md, .tex, .csv or .xlsx file. NAME=FILE writes one of the
    results that --show lists."""
    plot: list[str] = field(default_factory=list)
    """Draw the density in this .pdf, .png or .svg file. NAME=FILE draws components, contours,
    co-clustering, dic, check or trace."""


def mixture(
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *columns: str,
    model: MixtureOptions | None = None,
    prior: PriorOptions | None = None,
    sampler: SamplerOptions | None = None,
    results: ShownOptions | None = None,
    written: WrittenOptions | None = None,
    files: FileOptions | None = None,
    run: ResumableOptions | None = None,
) -> None:
    """Average over normal mixtures with any number of components.

    Parameters
    ----------
    data
        A file, - for standard input, or a bundled data set's name.
    columns
        The columns to describe. The default is all that hold numbers.
    """
    import bayesavg as ba
    from bayesavg.api.arguments import interval_level
    from bayesavg.api.jumps import measurements
    from bayesavg.cli import output
    from bayesavg.cli.destinations import Destinations
    from bayesavg.core.checks import one_of
    from bayesavg.core.text import split_list
    from bayesavg.report.document import Table

    wanted, written = results or ShownOptions(), written or WrittenOptions()
    level, k = interval_level(wanted.level), wanted.k
    shown = [one_of("result", n, list(_TITLES)) for text in wanted.show for n in split_list(text)]
    tables = [text.split("=", 1) if "=" in text else ["parameters", text] for text in written.table]
    for name, _ in tables:
        one_of("table", name, ["parameters", *_TITLES])
    paths = [path for _, path in tables]
    run = run or ResumableOptions()
    destinations = Destinations(
        [data], tables=paths, plots=written.plot, plot_names=_PLOTS, others=[run.checkpoint]
    )

    frame = measurements.read(data, list(columns), **asdict(files or FileOptions()))
    settings = asdict(model or MixtureOptions()) | asdict(sampler or SamplerOptions())
    chosen = ba.MixturePrior(**asdict(prior or PriorOptions()))
    with run.opened() as keywords:
        fit = ba.mixture(
            output.numbered(frame, "row"), columns, prior=chosen, **settings, **keywords
        )
    output.print_notices(fit.notices)

    def compute(name: str) -> Any:
        options: dict[str, Any] = {} if name == "dic" else {"k": k}
        if level and name in ("parameters", "density", "check"):
            options["level"] = level
        return getattr(fit, name.replace("-", "_"))(**options)

    def draw(name: str, ax: Any) -> Any:
        options: dict[str, Any] = {} if name in ("components", "dic", "trace") else {"k": k}
        if level and name in ("density", "check"):
            options["level"] = level
        return getattr(fit.plot, name.replace("-", "_"))(ax=ax, **options)

    more = {name: compute(name) for name in ["parameters", *shown]}
    try:
        for name, path in tables:
            ba.export(more[name] if name in more else compute(name), path)
        destinations.write_plots(draw)
    finally:
        if wanted.json:
            print(output.as_json(_document(fit, more, settings | {"prior": asdict(chosen)})))
        else:
            sections = [Table.of(_TITLES[name], more[name]) for name in shown]
            print(output.as_text(fit.summary(k, level), sections))


def _document(fit: Any, tables: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    names = (
        "components",
        "components_error",
        "prior_components",
        "converged",
        "diagnostics",
        "notices",
    )
    document = {"rows": len(fit.data), "columns": list(fit.data.columns), "settings": settings}
    document |= {name: getattr(fit, name) for name in names}
    for name, table in tables.items():
        rows = table.rename_axis("at") if name == "density" else table
        document[name.replace("-", "_")] = rows.reset_index().to_dict("records")
    return document
