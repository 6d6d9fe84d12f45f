"""Edges that users name, and the space of graphs that their rules leave."""

import graphlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesavg.core.arrays import Bools
from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.networks.problem import Space
from bayesavg.networks.sets import as_sets

Edges = str | Iterable[str | tuple[str, str]]
_ANY = "*"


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


def space_of(names: list[str], required: Edges, forbidden: Edges, max_parents: int | None) -> Space:
    wanted = edge_matrix("required", required, names)
    banned = edge_matrix("forbidden", forbidden, names) | np.eye(len(names), dtype=bool)
    check_acyclic("The required edges", wanted, names)
    for parent, child in np.argwhere(wanted & banned):
        raise InputError(
            f"The edge {names[parent]} -> {names[child]} is both required and forbidden. Drop it "
            "from one list."
        )
    cap = len(names) - 1
    if max_parents is not None:
        cap = min(cap, whole_number("max_parents", max_parents, 0))
    if (counts := wanted.sum(axis=0)).max() > cap:
        raise InputError(
            f"{names[counts.argmax()]!r} has {counts.max()} required parents, but max_parents is "
            f"{cap}. Raise it, or require fewer edges."
        )
    return Space(as_sets(wanted), as_sets(~banned), cap)
