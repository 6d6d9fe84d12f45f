"""A network's figures."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from bayesavg.api.networks.summary import is_settled
from bayesavg.core.errors import InputError
from bayesavg.networks.problem import Run
from bayesavg.plots import chains, networks

if TYPE_CHECKING:
    from bayesavg.api.networks.result import Network


class NetworkPlots:
    """Each method draws on `ax`, or on a new figure, and returns the axes."""

    def __init__(self, network: "Network", run: Run | None) -> None:
        self._network, self._run = network, run

    def graph(self, threshold: float = 0.5, ax: Axes | None = None) -> Axes:
        """The pairs joined with a probability of at least `threshold`.

        An edge has an arrow if one direction holds over three quarters of its probability.
        """
        links = self._network.links(threshold).query("adjacency > 0")
        names = self._network.edges.index.tolist()
        return networks.graph(names, links.assign(settled=is_settled(links)), ax)

    def edges(self, ax: Axes | None = None) -> Axes:
        """Every edge's probability, as a grid."""
        return networks.edges(self._network.edges, ax)

    def trace(self, ax: Axes | None = None) -> Axes:
        """Each chain's log score after warm-up, less that of the best graph drawn."""
        if self._run is None:
            raise InputError("An exact search has no chains to trace. Use the tempered search.")
        return chains.traces(self._run.trace - self._run.trace.max(), "Relative log score", ax)
