"""What a network says about itself."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesavg.api.networks.columns import Scored
from bayesavg.core.errors import Notice
from bayesavg.networks.problem import Posterior, Space
from bayesavg.report.document import Document, Facts, Notes, Section, Table
from bayesavg.report.numbers import probability, significant

_LEAST_SHOWN, _MOST_SHOWN = 10, 80
_SETTLED = 0.75


class NetworkSearch(NamedTuple):
    """`error` and `r_hat` are the largest over the edges."""

    method: str
    steps: int | None
    error: float
    r_hat: float | None
    converged: bool


def search_of(posterior: Posterior) -> NetworkSearch:
    if (run := posterior.run) is None:
        return NetworkSearch("exact", None, 0.0, None, True)
    error = float(max(posterior.edge_errors.max(), posterior.adjacency_errors.max()))
    return NetworkSearch(run.method, run.steps, error, run.r_hat, run.converged)


def is_settled(links: pd.DataFrame) -> "pd.Series[bool]":
    """Whether the likelier direction has over three quarters of a link's probability."""
    return links["forward"] > (_SETTLED + 1e-9) * links["adjacency"]


def facts(scored: Scored, space: Space, search: NetworkSearch, log_evidence: float | None) -> Facts:
    score, count = scored.score, len(scored.names)
    required, allowed = (int(np.bitwise_count(sets).sum()) for sets in space[:2])
    forbidden = count * (count - 1) - allowed
    prior = "uniform over acyclic graphs"
    prior += f"; max_parents {space.cap}" * (space.cap < count - 1)
    prior += f"; edges: {required} required, {forbidden} forbidden" * (required + forbidden > 0)
    found = {
        "Data": f"{score.rows:,} rows, {count} variables",
        "Score": f"{'BGe' if score.gaussian else 'BDeu'}, equivalent sample size "
        f"{score.sample_size:g}{', standardised columns' * scored.is_standardised}",
        "Prior": prior,
    }
    if log_evidence is not None:
        return Facts(found | {"Search": "exact", "Log evidence": f"{log_evidence:.3f}"})
    run = f"{search.steps:,} steps; largest error {search.error:.2g}"
    return Facts(found | {"Search": f"{search.method}, {run}; R-hat {search.r_hat:.3f}"})


def document(
    facts: Facts, links: pd.DataFrame, graphs: pd.DataFrame, notices: Sequence[Notice]
) -> Document:
    sections: list[Section] = [
        facts,
        _links(links),
        Notes("Best graph", [_changes((), edges) for edges in graphs["edges"][:1]]),
        _graphs(graphs),
    ]
    return Document.of("Bayesian network, averaged over graphs", sections, notices)


def _links(links: pd.DataFrame) -> Table:
    shown = links.head(min(max(int((links["adjacency"] >= 0.5).sum()), _LEAST_SHOWN), _MOST_SHOWN))
    cells = shown[["adjacency", "forward", "backward"]]
    legend = (
        "adjacency: the probability that the pair is joined. forward, backward: that it is joined "
        "as written, or the other way. An arrow is not by itself evidence of cause."
    )
    if (errors := shown.filter(like="_error").max(axis=1)).any():
        cells = cells.assign(error=errors)
        legend += " error: the largest of their Monte Carlo standard errors."
    labels = pd.Index(shown["parent"] + " -> " + shown["child"], name="edge")
    most = f" (the {len(shown)} likeliest of {len(links):,} pairs)" * (len(shown) < len(links))
    return Table(f"Edges{most}", cells.map(probability).set_axis(labels), legend)


def _graphs(graphs: pd.DataFrame) -> Table:
    is_exact = graphs["probability"].notna().all()
    best = graphs["edges"].iloc[0] if len(graphs) else ()
    cells = pd.DataFrame(
        {
            "probability": graphs["probability"].map(lambda value: significant(value, 3)),
            "log score": graphs["log_score"].map("{:.3f}".format),
            "class": graphs["equivalence_class"].astype(str),
            "changes": [textwrap.shorten(_changes(best, each), 52) for each in graphs["edges"]],
        }
    ).set_axis(pd.RangeIndex(1, len(graphs) + 1))
    legend = (
        "changes: the edges that a graph adds to the best one or reverses, and those that it "
        "lacks. The score cannot tell apart the graphs of one class."
    )
    title = "Likeliest graphs" if is_exact else "Likeliest graphs found"
    return Table(title, cells if is_exact else cells.drop(columns="probability"), legend)


def _changes(old: Sequence[tuple[str, str]], new: Sequence[tuple[str, str]]) -> str:
    added = [f"{a}->{b}" for a, b in new if (a, b) not in old]
    lost = [f"no {a}->{b}" for a, b in old if (a, b) not in new and (b, a) not in new]
    return ", ".join(added + lost) or "(none)"
