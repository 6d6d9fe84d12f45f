"""Edges that users name, and the space of graphs that their rules leave."""

import graphlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from bayesavg.api.networks.columns import Scored
from bayesavg.core.arrays import Bools
from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.networks import exact
from bayesavg.networks.problem import Posterior, Space
from bayesavg.networks.sets import as_edges, as_sets

Edges = str | Iterable[str | tuple[str, str]]
_ANY = "*"
_DEFAULT_CAP = 5
"""For BDeu on many variables, where the sheer number of huge parent sets can outweigh the data."""


def ends_of(what: str, given: Any) -> list[tuple[str, str]]:
    """Edges written as ("a", "b") or as "a -> b": one, or several."""
    if given is None or isinstance(given, str) or not isinstance(given, Iterable):
        given = [] if given is None else [given]
    listed = list(given)
    if len(listed) == 2 and all(isinstance(end, str) and "->" not in end for end in listed):
        listed = [listed]
    pairs = []
    for edge in listed:
        ends = [end.strip() for end in edge.split("->")] if isinstance(edge, str) else edge
        if not isinstance(ends, tuple | list | np.ndarray) or len(ends) != 2:
            raise InputError(f"Write each edge in {what} as 'a -> b' or ('a', 'b'); got {edge!r}.")
        pairs.append((str(ends[0]), str(ends[1])))
    return pairs


def edge_matrix(what: str, given: Edges, names: list[str]) -> Bools:
    """As (parent, child). The end "*" stands for every other variable."""

    def places(end: str) -> Any:
        is_any = end == _ANY and end not in names
        return slice(None) if is_any else names.index(one_of("variable", end, names))

    edges = np.zeros((len(names), len(names)), dtype=bool)
    for parent, child in ends_of(what, given):
        edges[places(parent), places(child)] = True
        if parent == child:
            raise InputError(f"{what} joins {parent!r} to itself. An edge needs two variables.")
    np.fill_diagonal(edges, False)
    return edges


def check_acyclic(what: str, edges: Bools, names: list[str]) -> None:
    parents = {name: np.compress(edges[:, j], names).tolist() for j, name in enumerate(names)}
    try:
        graphlib.TopologicalSorter(parents).prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise InputError(f"{what} form a cycle, {cycle}. Drop or reverse one of them.") from None


def space_of(scored: Scored, required: Edges, forbidden: Edges, max_parents: int | None) -> Space:
    names = scored.names
    wanted = edge_matrix("required", required, names)
    banned = edge_matrix("forbidden", forbidden, names) | np.eye(len(names), dtype=bool)
    check_acyclic("The required edges", wanted, names)
    for parent, child in np.argwhere(wanted & banned):
        raise InputError(
            f"The edge {names[parent]} -> {names[child]} is both required and forbidden. Drop it "
            "from one list."
        )
    cap, counts = len(names) - 1, wanted.sum(axis=0)
    if max_parents is not None:
        cap = min(cap, whole_number("max_parents", max_parents, 0))
    elif not scored.score.gaussian and len(names) > exact.MOST_VARIABLES:
        cap = max(_DEFAULT_CAP, int(counts.max()))
    if counts.max() > cap:
        raise InputError(
            f"{names[counts.argmax()]!r} has {counts.max()} required parents, but max_parents is "
            f"{cap}. Raise it, or require fewer edges."
        )
    return Space(as_sets(wanted), as_sets(~banned), cap)


def cap_notices(scored: Scored, space: Space, posterior: Posterior) -> Iterator[Notice]:
    """Where the answer owes much to the default cap on parents, or to the lack of one."""
    if scored.score.gaussian:
        return
    log_cells = np.log(scored.score.levels) @ (posterior.edges * ~as_edges(space.required))
    if crowded := np.compress(log_cells > np.log(2 * scored.score.rows), scored.names).tolist():
        text = (
            f"The likely parents of {quoted(crowded, 5)} have more combinations than there are "
            "rows. BDeu can favour such sets for a variable that depends on none of them, so set "
            "a small max_parents, such as 3, and compare."
        )
        yield Notice(text, "crowded-tables", doubtful=True)
    is_full = posterior.edges.sum(axis=0) > space.cap - 0.5
    if space.cap < len(scored.names) - 1 and is_full.any():
        text = (
            f"The default cap of {space.cap} parents holds back "
            f"{quoted(np.compress(is_full, scored.names).tolist(), 5)}. Raise max_parents."
        )
        yield Notice(text, "parent-cap", doubtful=True)
