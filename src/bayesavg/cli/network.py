"""`bayesavg network`."""

from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

from cyclopts import Group, Parameter

from bayesavg.cli.options import FileOptions, ResumableOptions

_PLOTS = ("graph", "edges", "trace")


@Parameter(name="*", group=Group("Model", sort_key=1))
@dataclass
class _Model:
    score: str = "auto"
    """bdeu for categories, or bge for measurements. auto goes by the columns' types."""
    equivalent_sample_size: float = 1.0
    """The weight of the parameters' prior, in rows."""
    columns: list[str] = field(default_factory=list)
    """The variables, separated by commas. The default is every column."""
    missing: str = "raise"
    """raise refuses missing cells, and drop drops their rows."""
    standardise: Annotated[bool, Parameter(negative="--no-standardise")] = True
    """For bge: measure each column in its standard deviations."""
    prior_mean: float | None = None
    """For bge. The default is each column's sample mean."""
    max_parents: int | None = None
    """The most parents of any variable. The default is no cap, but 5 for bdeu past 22 variables."""
    required: list[str] = field(default_factory=list)
    """Edges in every graph, in quotes: "a->b,b->c"."""
    forbidden: list[str] = field(default_factory=list)
    """Edges in no graph. "*->a" forbids every edge into a."""


@Parameter(name="*", group=Group("Search", sort_key=2))
@dataclass
class _Search:
    search: str = "auto"
    """exact (up to 22 variables), tempered or partition. auto picks exact or tempered."""
    graphs: int = 5
    """How many of the best graphs to list."""
    precision: float | None = None
    """The largest standard error to accept: 0.005, or 0.01 to 0.02 past 22 variables."""
    chains: int = 4
    """How many Markov chains to run."""
    max_steps: int | None = None
    """The most steps that the sampler may take."""
    seed: int = 0
    """One seed gives one answer, whatever the number of workers."""


@Parameter(name="*", group=Group("Writing files", sort_key=5))
@dataclass
class _Outputs:
    table: list[str] = field(default_factory=list)
    """Write every pair's probabilities to this .md, .tex, .csv or .xlsx file."""
    plot: list[str] = field(default_factory=list)
    """Draw the graph in this .pdf, .png or .svg file. edges=FILE draws the probabilities as a
    grid, and trace=FILE the sampler's chains."""


def network(
    data: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    model: _Model | None = None,
    search: _Search | None = None,
    json: Annotated[bool, Parameter(group=Group("Results", sort_key=3))] = False,
    outputs: _Outputs | None = None,
    files: FileOptions | None = None,
    run: ResumableOptions | None = None,
) -> None:
    """Find the probability of each edge of a Bayesian network, averaged over graphs.

    Parameters
    ----------
    data
        A file, - for standard input, or a bundled data set's name.
    json
        Print one JSON object in place of the summary.
    """
    from bayesavg.api.networks import fitting
    from bayesavg.cli import output
    from bayesavg.cli.destinations import Destinations
    from bayesavg.io.frames import as_frame

    outputs, run = outputs or _Outputs(), run or ResumableOptions()
    destinations = Destinations(
        [data], tables=outputs.table, plots=outputs.plot, plot_names=_PLOTS, others=[run.checkpoint]
    )
    settings = asdict(model or _Model()) | asdict(search or _Search())
    for name in ("columns", "required", "forbidden"):
        settings[name] = [each for text in settings[name] for each in _split(text)]
    frame = as_frame(data, set(settings["columns"]), **asdict(files or FileOptions()))
    with run.opened() as keywords:
        net = fitting.network(frame, **settings, **keywords)
    output.print_notices(net.notices)
    try:
        destinations.write_tables(net.links().set_index(["parent", "child"]))
        destinations.write_plots(lambda name, ax: getattr(net.plot, name)(ax=ax))
    finally:
        summary = net.summary(settings["graphs"])
        print(output.as_json(_document(net)) if json else output.as_text(summary))


def _split(text: str) -> list[str]:
    """Backticks protect a name that holds a comma."""
    from bayesavg.core.text import split_list

    return [each.replace("`", "") for each in split_list(text)]


def _document(net: Any) -> dict[str, Any]:
    names = ("score", "edges", "edges_error", "adjacency", "adjacency_error", "log_evidence")
    return {name: getattr(net, name) for name in names} | {
        "graphs": net.graphs().to_dict("records"),
        "search": net.search._asdict(),
        "notices": net.notices,
    }
