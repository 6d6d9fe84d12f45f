"""`ba.network`: Bayesian model averaging over the graphs of a Bayesian network."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesavg.api import arguments
from bayesavg.api.networks.columns import Prior, score_columns
from bayesavg.api.networks.result import Network
from bayesavg.api.networks.rules import Edges, cap_notices, space_of
from bayesavg.api.running import resuming
from bayesavg.core.checks import number_between, one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner
from bayesavg.io.frames import as_frame, frame_from_arrays
from bayesavg.io.output import FilePath
from bayesavg.networks.sampling import Settings
from bayesavg.networks.search import METHODS, search_graphs

_MOST_GRAPHS = 1000
_MOST_CHAINS = 256


def network(
    data: Any,
    score: str = "auto",
    equivalent_sample_size: float = 1,
    *,
    columns: arguments.Names = (),
    missing: str = "raise",
    standardise: bool = True,
    prior_mean: float | Mapping[str, float] | None = None,
    max_parents: int | None = None,
    required: Edges = (),
    forbidden: Edges = (),
    graphs: int = 10,
    search: str = "auto",
    precision: float | None = None,
    chains: int = 4,
    max_steps: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: FilePath | None = None,
    progress: bool = True,
) -> Network:
    """The probability of each edge, averaged over directed acyclic graphs under a uniform prior.

    Parameters
    ----------
    data
        A pandas or polars frame, a matrix, a file's path or a bundled data set's name.
    score
        ``"bdeu"`` for categories, or ``"bge"`` for measurements. ``"auto"`` goes by the columns'
        types, and asks if they are small whole numbers.
    equivalent_sample_size
        The weight of the parameters' prior, in rows.
    columns
        The variables: from 2 to 63. The default is every column.
    missing
        ``"raise"`` refuses missing cells, and ``"drop"`` drops their rows.
    standardise
        For BGe: measure each column in its standard deviations, so that units do not matter.
    prior_mean
        For BGe: a number, or one by column, in the data's units. The default is the sample mean.
    max_parents
        The most parents of any variable. The default is no cap, but 5 for BDeu past 22 variables.
    required, forbidden
        Edges, each as ``"a -> b"`` or ``("a", "b")``. ``"*"`` stands for every other variable.
    graphs
        How many of the best graphs to find, up to 1,000.
    search
        ``"exact"``, for up to 22 variables, or a sampler: ``"tempered"``, or ``"partition"``,
        which adds partition MCMC and needs `max_parents` past 20 variables. The default is exact
        when that takes seconds, and else tempered.
    precision, chains, max_steps
        The sampler runs until its chains agree and every standard error is below `precision`, or
        until `max_steps`. By default it aims for 0.005 (past 22 variables 0.01, or 0.02 after a
        long run) within 10⁹ steps, and stops early if that is hopeless.
    seed
        One seed gives one answer, whatever the number of `workers`.
    workers, executor, checkpoint, progress
        As in `fit`.
    """
    prior = Prior(
        one_of(
            "score", score.lower() if isinstance(score, str) else score, ["auto", "bdeu", "bge"]
        ),
        number_between("equivalent_sample_size", equivalent_sample_size, 1e-6, 1e6),
        bool(standardise),
        prior_mean,
    )
    settings = Settings(
        one_of("search", search, METHODS),
        None if precision is None else number_between("precision", precision, 0, 0.5),
        _count("chains", chains, 2, _MOST_CHAINS),
        None if max_steps is None else whole_number("max_steps", max_steps, 1),
        whole_number("seed", seed, 0),
    )
    graphs = _count("graphs", graphs, 1, _MOST_GRAPHS)
    runner, chosen = Runner.of(workers, progress, executor), arguments.names("columns", columns)
    is_matrix = isinstance(data, np.ndarray) and not data.dtype.names
    frame = frame_from_arrays(data)[0] if is_matrix else as_frame(data, set(chosen))
    scored = score_columns(frame, chosen, prior, one_of("missing", missing, ["raise", "drop"]))
    space = space_of(scored, required, forbidden, max_parents)
    problem = scored.score, space, graphs, settings
    with resuming(runner, checkpoint, ("network", problem)) as recorded:
        posterior = search_graphs(*problem, recorded)
    if max_parents is None:
        notices = (*posterior.notices, *cap_notices(scored, space, posterior))
        posterior = replace(posterior, notices=notices)
    result = Network(scored, space, posterior)
    arguments.warn_of(result.notices)
    return result


def _count(name: str, value: int, least: int, most: int) -> int:
    if whole_number(name, value, least) > most:
        raise InputError(f"{name} must be at most {most:,}; got {value:,}.")
    return int(value)
