"""The result of `ba.network`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesavg.api.networks import summary
from bayesavg.api.networks.columns import Scored
from bayesavg.api.networks.rules import Edges, check_acyclic, edge_matrix
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.checks import number_between, whole_number
from bayesavg.core.errors import InputError, Notice
from bayesavg.networks.problem import Posterior, Space
from bayesavg.networks.scores import graph_scores
from bayesavg.networks.sets import as_edges, as_sets
from bayesavg.report.document import Document, Summarised

if TYPE_CHECKING:
    from bayesavg.api.networks.plotting import NetworkPlots


class Network(Summarised):
    """A posterior over the graphs of a Bayesian network."""

    def __init__(self, scored: Scored, space: Space, posterior: Posterior) -> None:
        self._scored, self._space, self._posterior = scored, space, posterior

    @property
    def notices(self) -> list[Notice]:
        return [*self._scored.notices, *self._posterior.notices]

    @property
    def score(self) -> str:
        """``"bdeu"`` or ``"bge"``."""
        return "bge" if self._scored.score.gaussian else "bdeu"

    @property
    def edges(self) -> pd.DataFrame:
        """P(row -> column)."""
        return self._square(self._posterior.edges)

    @property
    def edges_error(self) -> pd.DataFrame:
        """Monte Carlo standard errors, which are zero after an exact search."""
        return self._square(self._posterior.edge_errors)

    @property
    def adjacency(self) -> pd.DataFrame:
        """The probability that two variables are joined, in either direction."""
        return self._square(np.minimum(self._posterior.edges + self._posterior.edges.T, 1))

    @property
    def adjacency_error(self) -> pd.DataFrame:
        return self._square(self._posterior.adjacency_errors)

    @property
    def log_evidence(self) -> float | None:
        """The log of the mean marginal likelihood of the allowed graphs. None if sampled."""
        total, count = self._posterior.log_total, self._posterior.log_count
        return None if total is None or count is None else total - count + self._scored.log_units

    @property
    def search(self) -> summary.NetworkSearch:
        """The method and, for the sampler, its steps, largest error, R-hat and convergence."""
        return summary.search_of(self._posterior)

    def links(self, threshold: float = 0.0) -> pd.DataFrame:
        """The pairs joined with a probability of at least `threshold`, the likeliest first.

        Each is written in its likelier direction, `forward`; `backward` is the other.
        """
        if threshold not in (0, 1):
            number_between("threshold", threshold, 0, 1)
        posterior, names = self._posterior, np.array(self._scored.names)
        edges, (a, b) = posterior.edges, np.triu_indices(len(names), 1)
        a, b = np.where(edges[b, a] > edges[a, b] + 1e-9, [b, a], [a, b])
        table = pd.DataFrame(
            {
                "parent": names[a],
                "child": names[b],
                "adjacency": self.adjacency.to_numpy()[a, b],
                "forward": edges[a, b],
                "backward": edges[b, a],
                "adjacency_error": posterior.adjacency_errors[a, b],
                "forward_error": posterior.edge_errors[a, b],
                "backward_error": posterior.edge_errors[b, a],
            }
        )
        table = table.iloc[np.argsort(-table["adjacency"].to_numpy().round(9), kind="stable")]
        return table[table["adjacency"] >= threshold - 1e-12].reset_index(drop=True)

    def graphs(self, count: int | None = None) -> pd.DataFrame:
        """The best graphs, of the number that `network` was asked to find.

        Graphs with the same `equivalence_class` imply the same independences, and so have the
        same score. `probability` is known only after an exact search.
        """
        graphs = self._posterior.graphs
        graphs = graphs if count is None else graphs[: whole_number("count", count, 0)]
        scores, total = graph_scores(self._scored.score, graphs), self._posterior.log_total
        return pd.DataFrame(
            {
                "edges": [self._named_edges(graph) for graph in graphs],
                "probability": np.nan if total is None else np.exp(scores - total).clip(0, 1),
                "log_score": scores + self._scored.log_units,
                "equivalence_class": pd.factorize(pd.Series(map(_pattern, graphs)))[0] + 1,
            }
        )

    def log_score(self, edges: Edges) -> float:
        """The log marginal likelihood of the graph with these edges."""
        matrix = edge_matrix("edges", edges, self._scored.names)
        check_acyclic("The edges", matrix, self._scored.names)
        return float(graph_scores(self._scored.score, as_sets(matrix))) + self._scored.log_units

    def to_networkx(self, threshold: float = 0.5, *, graph: int | None = None) -> Any:
        """A ``networkx.DiGraph`` whose edges have a `probability` and an `error`.

        It holds each pair joined with a probability of at least `threshold`, both ways if the
        direction is unsettled. Or it is the acyclic graph in row `graph` of `graphs`.
        """
        try:
            import networkx
        except ImportError:
            raise InputError("This needs an extra: pip install 'bayesavg[networkx]'.") from None
        if graph is None:
            links = self.links(threshold).query("adjacency > 0")
            unsettled = links[~summary.is_settled(links)]
            pairs = [*zip(links["parent"], links["child"], strict=True)]
            pairs += zip(unsettled["child"], unsettled["parent"], strict=True)
        elif whole_number("graph", graph, 0) < (found := len(self._posterior.graphs)):
            pairs = [*self._named_edges(self._posterior.graphs[graph])]
        else:
            raise InputError(f"graph must be below {found}, the number found; got {graph}.")
        result = networkx.DiGraph()
        result.add_nodes_from(self._scored.names)
        result.add_edges_from(pairs)
        for name, square in (("probability", self.edges), ("error", self.edges_error)):
            values = square.to_dict("index")
            networkx.set_edge_attributes(result, {(a, b): values[a][b] for a, b in pairs}, name)
        return result

    @property
    def plot(self) -> "NetworkPlots":
        """The figures, as in ``net.plot.graph()``."""
        from bayesavg.api.networks.plotting import NetworkPlots

        return NetworkPlots(self, self._posterior.run)

    def summary(self, graphs: int = 5) -> Document:
        """What `print` shows, with a choice of how many graphs."""
        facts = summary.facts(self._scored, self._space, self.search, self.log_evidence)
        return summary.document(facts, self.links(), self.graphs(graphs), self.notices)

    def _square(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, self._scored.names, self._scored.names, copy=True)

    def _named_edges(self, graph: Ints) -> tuple[tuple[str, str], ...]:
        names = self._scored.names
        return tuple((names[a], names[b]) for a, b in np.argwhere(as_edges(graph)))


def _pattern(graph: Ints) -> bytes:
    """The skeleton, and the edges that meet another from an unjoined parent. Verma and Pearl
    (1990) show that these fix the equivalence class.
    """
    edges = as_edges(graph)
    joined = edges | edges.T
    unjoined = ~joined & ~np.eye(len(graph), dtype=bool)
    return np.array([joined, edges & (unjoined @ edges)]).tobytes()
