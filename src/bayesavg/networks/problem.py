"""What a search over graphs is given, and what it returns."""

from dataclasses import dataclass
from typing import NamedTuple

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import Notice


class Space(NamedTuple):
    """The graphs that have prior mass: each variable's required and allowed parents, and a cap."""

    required: Ints
    allowed: Ints
    cap: int


@dataclass(frozen=True)
class Run:
    """How the sampler ran."""

    method: str
    steps: int
    r_hat: float
    converged: bool
    trace: Floats
    """The log score, as (chain, draw)."""


@dataclass(frozen=True)
class Posterior:
    edges: Floats
    """As (parent, child)."""
    edge_errors: Floats
    adjacency_errors: Floats
    graphs: Ints
    """The best, in order, as (graph, child)."""
    log_total: float | None = None
    """The log of the sum of every graph's marginal likelihood, if it is known."""
    log_count: float | None = None
    """The log of the number of graphs."""
    run: Run | None = None
    notices: tuple[Notice, ...] = ()
