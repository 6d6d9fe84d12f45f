"""Forecast distributions, and weights over time."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from bayesavg.core.arrays import Floats
from bayesavg.plots import style

_DASHES = ("-", "--", ":")


def bands(
    centre: "pd.Series[float]",
    intervals: Mapping[float, tuple[Any, Any]],
    observed: Any = None,
    *,
    ylabel: str = "",
    ax: Axes | None = None,
) -> Axes:
    """A fan chart over `centre`'s index. `intervals` maps each level to its two ends."""
    ax = style.axes(ax)
    x = time_axis(ax, centre.index)
    ax.plot(x, centre.to_numpy(), color=style.BLUE, label=style.literal(centre.name or "Forecast"))
    for depth, level in enumerate(sorted(intervals, reverse=True), 1):
        whiteness = 0.88 - 0.45 * depth / (len(intervals) + 1)
        colour = tuple(whiteness + (1 - whiteness) * part / 255 for part in (0x00, 0x72, 0xB2))
        lower, upper = map(np.asarray, intervals[level])
        ax.fill_between(x, lower, upper, color=colour, lw=0, label=f"{100 * level:g}%")
    if observed is not None:
        size = 3.5 if len(x) < 100 else 2
        ax.plot(x, np.asarray(observed), "o", color="black", ms=size, label="Observed")
    ax.set_ylabel(style.literal(ylabel))
    style.legend_above(ax, columns=5)
    return ax


def weights(
    table: pd.DataFrame, *, stacked: bool = True, ylabel: str = "Weight", ax: Axes | None = None
) -> Axes:
    """A column's weight over the index, as a layer of a stack, or as a line."""
    ax = style.axes(ax)
    x, colours = time_axis(ax, table.index), len(style.COLOURS)
    drawn: list[Any]
    if stacked:
        table = _with_the_rest(table, 2 * colours)
        shades = [(style.COLOURS[k % colours], 0.45 if k // colours else 0.9) for k in range(16)]
        drawn = ax.stackplot(x, table.to_numpy().T, colors=shades, lw=0.3, edgecolor="white")
    else:
        drawn = [
            ax.plot(x, column, _DASHES[k // colours % 3], color=style.COLOURS[k % colours])[0]
            for k, column in enumerate(table.to_numpy().T)
        ]
    ax.set(ylabel=ylabel, ylim=(0, 1) if stacked else (-0.02, 1.02))
    entries = list(zip(drawn, map(style.literal, table.columns), strict=True))
    _side_legend(ax, entries[::-1] if stacked else entries)
    return ax


def density(
    total: "pd.Series[float]",
    parts: pd.DataFrame | None = None,
    *,
    interval: tuple[float, float, float] | None = None,
    members: Floats | None = None,
    observed: float | None = None,
    zero: float | None = None,
    power: float = 1.0,
    ax: Axes | None = None,
) -> Axes:
    """A density over its index, and the weighted `parts` that add up to it.

    `interval` is a level and its two ends, `members` are the parts' raw forecasts, and `zero` is a
    mass at zero. The density is of the value to this `power`, and the axis is stretched to match.
    """
    ax, x = style.axes(ax), total.index.to_numpy()
    entries: list[tuple[Any, str]] = [(ax.plot(x, total, color="black", lw=2)[0], "Forecast")]
    if interval is not None:
        level, lower, upper = interval
        inside = np.clip(x, lower, upper) if upper > x[0] else x[:1]
        shade = ax.fill_between(inside, np.interp(inside, x, total), color="0.9", lw=0)
        entries.append((shade, f"{100 * level:g}% interval"))
    if observed is not None and np.isfinite(observed):
        entries.append((ax.axvline(observed, color="black", ls="--", lw=1), "Observed"))
    palette = [colour for colour in style.COLOURS if colour != "#000000"]
    for k, (name, part) in enumerate(() if parts is None else parts.items()):
        colour, dash = palette[k % len(palette)], _DASHES[k // len(palette) % 3]
        line = ax.plot(x, part.to_numpy(), dash, color=colour, lw=1.1)[0]
        if members is not None:
            ax.plot(members[k], 0, "o", color=colour, ms=5, mec="white", clip_on=False, zorder=4)
        if k < 2 * len(palette):
            entries.append((line, style.literal(name)))
    if members is not None:
        entries.append((ax.plot([], [], "o", color=style.GREY, ms=4)[0], "Raw forecasts"))
    if zero is not None:
        entries.append((ax.plot([], [], " ")[0], f"P(0) = {zero:.2f}"))
    ax.set(xlabel=style.literal(total.index.name or "Value"), ylabel="Density", ylim=(0, None))
    if total.iloc[0] > (top := 2 * total.iloc[len(x) // 40 :].max()):  # A pole at zero.
        ax.set_ylim(0, top)
    if power != 1:
        _root_axis(ax, power)
    _side_legend(ax, entries)
    return ax


def _root_axis(ax: Axes, power: float) -> None:
    top = ax.dataLim.x1
    ax.set_xscale("function", functions=(partial(_signed, power), partial(_signed, 1 / power)))
    ticks = {float(f"{top * part ** (1 / power):.0e}") for part in np.linspace(0, 0.9, 6)}
    ax.set_xticks(sorted(ticks), [f"{tick:g}" for tick in sorted(ticks)])
    root = "cube root" if power == 1 / 3 else f"power {power:.3g}"
    ax.set(
        xlim=(-top * 0.02 ** (1 / power), top * 1.02 ** (1 / power)),
        ylabel=f"Density of the {root}",
    )


def _signed(power: float, x: Any) -> Any:
    return np.sign(x) * np.abs(x) ** power


def time_axis(ax: Axes, index: "pd.Index[Any]") -> Any:
    """Positions for the index: its dates or numbers, and else the rows' numbers."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    ax.margins(x=0.01)
    if isinstance(index, pd.DatetimeIndex):
        locator: Any = dates.AutoDateLocator(minticks=4, maxticks=9)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif not pd.api.types.is_numeric_dtype(index):
        index = pd.RangeIndex(1, len(index) + 1)
    ax.set_xlabel(style.literal(index.name or ("Date" if index.dtype.kind == "M" else "Row")))
    return index.to_numpy()


def _with_the_rest(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most `most` columns: the heaviest, and the sum of the others."""
    if table.shape[1] <= most:
        return table
    heavy = table.mean().rank(ascending=False, method="first").to_numpy() < most
    rest = table.loc[:, ~heavy].sum(axis=1, min_count=1).rename(f"{(~heavy).sum():,} others")
    return pd.concat([table.loc[:, heavy], rest], axis=1)


def _side_legend(ax: Axes, entries: list[tuple[Any, str]]) -> None:
    handles, labels = zip(*entries, strict=True)
    place: Any = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": 1 + len(entries) // 20}
    ax.legend(handles, labels, frameon=False, fontsize="small", **place)
