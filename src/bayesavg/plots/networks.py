"""A network's likely edges, as a graph and as a grid."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text
from scipy.sparse.csgraph import shortest_path

from bayesavg.core.arrays import Floats, Ints
from bayesavg.plots import grids, style

_BANDS: tuple[tuple[float, str, dict[str, Any]], ...] = (
    (0.95, "0.95 or more", {"color": "black", "lw": 1.4, "ls": "-"}),
    (0.75, "0.75 to 0.95", {"color": style.BLUE, "lw": 1.0, "ls": "-"}),
    (0.5, "0.5 to 0.75", {"color": style.BLUE, "lw": 0.9, "ls": (0, (4, 2))}),
    (0.0, "below 0.5", {"color": style.GREY, "lw": 0.8, "ls": (0, (1, 2))}),
)


def graph(names: list[str], links: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """`links` has a parent, a child, their adjacency, and whether the direction is settled."""
    ends = links[["parent", "child"]]
    linked = [name for name in names if name in ends.to_numpy()]
    ax = style.axes(ax, 2 * len(linked) // 3 if len(linked) > 20 else None)
    ax.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], frame_on=False)
    if alone := [name for name in names if name not in linked]:
        style.label_x(ax, f"Without edges: {', '.join(style.literals(alone, 16))}")
        ax.xaxis.label.set_fontsize("small")
    if not linked:
        ax.text(0.5, 0.5, "No edge reaches the threshold", ha="center", va="center")
        return ax
    pairs = ends.map(linked.index).to_numpy(dtype=int)
    room, labels = np.array(style.size_in_points(ax)), style.literals(linked, 16)
    font = float(np.clip(np.sqrt(room.prod() / len(labels)) / 8, style.SMALLEST_FONT - 0.5, 10))
    sizes = font * np.array([[style.LETTER * len(label) + 1, 1.8] for label in labels])
    places = _spread(_by_distance(pairs, len(labels)), sizes, room)
    nodes = _nodes(ax, labels, places / room, font)
    bands = [next(band for band in _BANDS if p >= band[0]) for p in links["adjacency"]]
    for (a, b), band, settled in zip(pairs, bands, links["settled"], strict=True):
        _edge(ax, nodes[a], nodes[b], settled, _bend(places, sizes, a, b), band[2])
    keys = [Line2D([], [], label=band[1], **band[2]) for band in _BANDS if band in bands]
    style.legend_above(ax, keys, title="Probability of an edge (no arrow: direction unsettled)")
    return ax


def edges(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """`table` is P(row -> column)."""
    ax = style.axes(ax, min(len(table) + 4, 28))
    shown = table.mask(np.eye(len(table), dtype=bool))
    if (mesh := grids.cells(ax, shown, grids.SEQUENTIAL, "Parent", 16)) is not None:
        grids.key(ax, mesh, (1.02, 0.3, 0.025, 0.4))
    if len(table) > 30:  # Slanted labels would touch.
        for label in ax.get_xticklabels():
            label.set(rotation=90, va="center", ha="right", rotation_mode="anchor")
    ax.set_xlabel("Child", fontsize="small")
    style.note_above(ax, "Probability of the edge from parent to child")
    return ax


def _nodes(ax: Axes, labels: list[str], places: Floats, font: float) -> list[Text]:
    box = {"boxstyle": "round,pad=0.3", "fc": "white", "ec": style.GREY, "lw": 0.6}
    # A box knows its extent only once drawn, so an unseen copy goes first, for the edges to meet.
    for order, shown in ((3, {"bbox": box}), (0, {"bbox": box | {"alpha": 0}, "alpha": 0})):
        nodes = [
            ax.text(x, y, label, size=font, ha="center", va="center", zorder=order, **shown)
            for (x, y), label in zip(places, labels, strict=True)
        ]
    return nodes


def _edge(
    ax: Axes, parent: Text, child: Text, is_directed: bool, bend: float, line: dict[str, Any]
) -> None:
    arrow = FancyArrowPatch(
        parent.get_position(),
        child.get_position(),
        patchA=parent.get_bbox_patch(),
        patchB=child.get_bbox_patch(),
        arrowstyle="-|>" if is_directed else "-",
        connectionstyle=f"arc3,rad={bend}",
        mutation_scale=1.2 * float(parent.get_fontsize()),
        **line,
    )
    ax.add_patch(arrow).set_in_layout(False)


def _bend(places: Floats, sizes: Floats, a: int, b: int) -> float:
    """The slightest curve that clears the other labels: passing behind one would mislead."""
    bends = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5]) / 10
    along, (x, y) = np.linspace(0, 1, 40)[:, None, None], places[b] - places[a]
    curves = places[a] + along * [x, y] + 2 * along * (1 - along) * np.outer(bends, [y, -x])
    distances = np.abs((curves[:, :, None] - places) / (sizes / 2 + 5)).max(axis=-1)
    distances[..., [a, b]] = 1
    return float(bends[distances.min(axis=(0, 2)).clip(max=1).argmax()])


def _by_distance(pairs: Ints, count: int) -> Floats:
    """Points about as far apart as their paths are long, by stress majorisation."""
    joined = np.zeros((count, count))
    joined[pairs[:, 0], pairs[:, 1]] = 1
    wanted = shortest_path(joined, directed=False)
    wanted = np.where(np.isfinite(wanted), wanted, 0.5 * wanted[np.isfinite(wanted)].max() + 1)
    weights = 1 / (wanted + np.eye(count)) ** 2 - np.eye(count)
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    points = np.random.default_rng(0).normal(size=(12, count, 2))
    for _ in range(150):
        gaps = points[:, :, None] - points[:, None]
        lengths = np.linalg.norm(gaps, axis=-1) + 1e-9
        points = inverse @ np.einsum("sij,sijk->sik", weights * wanted / lengths, gaps)
    best = points[(weights * (lengths - wanted) ** 2).sum(axis=(1, 2)).argmin()]
    return np.asarray(best @ np.linalg.svd(best, full_matrices=False)[2].T)


def _spread(points: Floats, sizes: Floats, room: Floats) -> Floats:
    """Stretch the points over the room, and push apart labels that touch."""
    low, high = sizes / 2 + 2, room - sizes / 2 - 2
    spans = np.ptp(points, axis=0)
    spans = np.maximum(spans, 0.4 * spans.max())  # A straight chain should not become a zigzag.
    middle = (points.max(axis=0) + points.min(axis=0)) / 2
    places = low + (high - low) * (0.5 + (points - middle) / spans)
    needed = (sizes[:, None] + sizes[None]) / 2 + 2 * sizes[0, 1]
    for _ in range(100):
        gaps = places[:, None] - places[None]
        crowding = (1 - np.linalg.norm(gaps / needed, axis=-1, keepdims=True) / 1.1).clip(0)
        pushes = crowding * gaps / (np.linalg.norm(gaps, axis=-1, keepdims=True) + 1e-9)
        places = np.clip(places + 8 * pushes.sum(axis=1), low, high)
    return np.asarray(places)
