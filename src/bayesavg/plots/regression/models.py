"""Figures about whole models."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from bayesavg.core.arrays import Bools, Floats
from bayesavg.plots import style, ticks

_SIGNS = {
    1: (style.BLUE, "Positive"),
    -1: (style.ORANGE, "Negative"),
    0: ("#B0B0B0", "In, with no one sign"),
}
_DIVIDED = 0.006
"""Models narrower than this share of the width get no dividing line, which would hide them."""
_MOST_BARS = 60
_UNSEEN = 1e-4


def image(signs: pd.DataFrame, probability: Floats, label: str, note: str, ax: Axes | None) -> Axes:
    """`signs` is by (term, model): 1, -1, 0 if the term has no one sign, and NaN if it is out."""
    ax, edges, handles = style.axes(ax, len(signs)), np.append(0, np.cumsum(probability)), []
    for sign, (colour, name) in _SIGNS.items():
        if (is_drawn := signs.to_numpy() == sign).any():
            patch = PathPatch(_runs(is_drawn, edges), facecolor=colour, lw=0, label=name)
            handles.append(ax.add_artist(patch))
    divisions = edges[1:-1][probability[:-1] > _DIVIDED * edges[-1]]
    ax.vlines(divisions, -0.5, len(signs) - 0.5, color="white", lw=0.5)
    ax.hlines(range(len(signs)), 0, edges[-1], color=style.PALE, lw=0.5, zorder=0)
    style.label_rows(ax, list(signs.index), note)
    ax.set_xlim(0, edges[-1])
    ax.ticklabel_format(axis="x", scilimits=(-4, 3), useMathText=True)
    ax.locator_params("x", nbins=max(ax.xaxis.get_tick_space() // 2, 3))
    style.label_x(ax, label)
    if handles:
        style.legend_above(ax, handles)
    return ax


def sizes(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """`table` has the columns prior and posterior, and the number of terms as its index."""
    ax, shown = style.axes(ax), _sizes_worth_showing(table)
    labels = {
        name: f"{str(name).capitalize()} (mean {table[name] @ table.index:,.1f})" for name in table
    }
    size, is_few = shown.index.to_numpy(), len(shown) <= _MOST_BARS
    bars: Any
    if is_few:
        bars = ax.bar(size, shown["posterior"], 0.8, color=style.SKY, label=labels["posterior"])
    else:
        edges = np.append(size, size[-1] + 1) - 0.5
        bars = ax.stairs(
            shown["posterior"], edges, fill=True, color=style.SKY, label=labels["posterior"]
        )
    look = "D--" if is_few else "--"
    line = ax.plot(
        size, shown["prior"], look, c="black", mfc="white", ms=4, lw=1, label=labels["prior"]
    )
    ticks.whole(ax.xaxis)
    ax.set(xlim=(size[0] - 0.6, size[-1] + 0.6), ylim=(0, None), ylabel="Probability")
    beyond = table["prior"].sum() - shown["prior"].sum()
    unseen = f" (sizes not shown hold {beyond:.0%} of the prior)" if beyond >= 0.005 else ""
    style.label_x(ax, f"Number of terms{unseen}")
    style.legend_above(ax, [bars, *line])
    return ax


def cumulative(total: Floats, note: str, ax: Axes | None) -> Axes:
    """`total` is the probability of the best model, of the best two, and so on."""
    ax = style.axes(ax)
    rank, is_few = np.arange(1, len(total) + 1), len(total) <= 32
    ax.plot(rank, total, "o-" if is_few else "-", color=style.BLUE, ms=4, clip_on=False, zorder=3)
    if is_few:
        ticks.whole(ax.xaxis)
    else:
        ax.set(xscale="log", xlim=(1, len(total)))
        ticks.on_log_scale(ax.xaxis)
    ax.set_ylim(0, 1 if total[-1] > 0.2 else None)
    ax.ticklabel_format(axis="y", scilimits=(-3, 3), useMathText=True)
    ax.grid(axis="y", color=style.PALE, lw=0.5)
    style.label_x(ax, "Number of models, best first")
    style.label_y(ax, "Cumulative probability")
    style.note_above(ax, note)
    return ax


def _runs(is_drawn: Bools, edges: Floats) -> Path:
    """A rectangle for each run of neighbouring models. One path keeps a vector file small."""
    change = np.diff(np.pad(is_drawn.astype(int), [(0, 0), (1, 1)]))
    (row, start), (_, stop) = np.nonzero(change > 0), np.nonzero(change < 0)
    x = edges[np.column_stack([start, stop, stop, start])]
    y = row[:, None] + np.array([-0.43, -0.43, 0.43, 0.43])
    return Path.make_compound_path_from_polys(np.stack([x, y], axis=-1))


def _sizes_worth_showing(table: pd.DataFrame) -> pd.DataFrame:
    """All possible sizes if they are few, and else those around the posterior."""
    possible = np.flatnonzero(table.sum(axis=1) > 0)
    first, last = possible[0], possible[-1]
    if last - first >= _MOST_BARS // 2:
        low, high = np.searchsorted(table["posterior"].cumsum(), [_UNSEEN, 1 - _UNSEEN])
        spare = max((high - low) // 2, 5)
        first = first if low - first < 2 * (high - low + spare) else low - spare
        last = min(high + spare, last)
    return table.iloc[first : last + 1]
