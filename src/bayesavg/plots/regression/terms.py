"""Figures about terms and their coefficients. `note` says which rows were left out."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from bayesavg.plots import grids, style, ticks
from bayesavg.regression.estimates import Density

_ERRORS_SHOWN = 1.96
_VISIBLE = 0.0005
_WIDEST_LOG_RATIO = 100.0


def inclusion(table: pd.DataFrame, note: str, ax: Axes | None) -> Axes:
    """`table` has the columns posterior, prior, error and forced."""
    ax, rows = style.axes(ax, len(table)), np.arange(len(table))
    posterior, forced = table["posterior"].to_numpy(), table["forced"].to_numpy()
    font, handles = style.label_rows(ax, list(table.index), note), list[Artist]()
    for at, colour, label in ((~forced, style.SKY, "Posterior"), (forced, style.PALE, "Always in")):
        if at.any():
            handles.append(ax.barh(rows[at], posterior[at], 0.68, color=colour, label=label))  # type: ignore[arg-type]
    if not forced.all():
        look = {"color": "black", "mfc": "white", "ms": 0.5 * font, "clip_on": False, "zorder": 3}
        handles += ax.plot(table["prior"][~forced], rows[~forced], "D", label="Prior", **look)  # type: ignore[arg-type]
    if (reach := _ERRORS_SHOWN * table["error"].to_numpy()).any():
        ends = np.clip([posterior - reach, posterior + reach], 0, 1)
        handles.append(ax.hlines(rows, *ends, color="black", lw=1.2, label="95% sampling error"))
    ax.axvline(0.5, color=style.GREY, lw=0.8, ls=":")
    ax.set(xlim=(0, 1), xlabel="Inclusion probability")
    ax.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
    style.legend_above(ax, handles)
    return ax


def forest(table: pd.DataFrame, label: str, as_ratios: bool, note: str, ax: Axes | None) -> Axes:
    """`table` has the columns inclusion, mean, lower and upper."""
    ax, rows = style.axes(ax, len(table)), np.arange(len(table))
    values = table[["mean", "lower", "upper"]].to_numpy().T
    if as_ratios:
        values = np.exp(values.clip(-_WIDEST_LOG_RATIO, _WIDEST_LOG_RATIO))
        ax.set_xscale("log")
    font = style.label_rows(ax, list(table.index), note)
    ax.axvline(float(as_ratios), color=style.GREY, lw=0.8)
    ax.hlines(rows, values[1], values[2], color=style.BLUE, lw=1.5)
    ax.plot(values[0], rows, "o", color=style.BLUE, ms=0.55 * font)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color=style.PALE, lw=0.5, ls=":")
    ax.set_axisbelow(True)
    if as_ratios:
        ticks.on_log_scale(ax.xaxis)
    for row, value in enumerate(table["inclusion"]):
        place = ("axes fraction", "data")
        ax.annotate(
            f"{value:.2f}", (1, row), (6, 0), place, "offset points", va="center", size=font
        )
    end = (6 + 2.3 * font, 3)
    ax.annotate("Inclusion", (1, 1), end, "axes fraction", "offset points", ha="right", size=font)
    style.label_x(ax, label)
    return ax


def joint(table: pd.DataFrame, note: str, ax: Axes | None) -> Axes:
    """The lower half of a symmetric table of probabilities."""
    ax = style.axes(ax, max(len(table) + 6, 14))
    half = table.where(np.tri(len(table), dtype=bool))
    longest = int(style.size_in_points(ax)[1] / 10)
    if mesh := grids.cells(ax, half, grids.SEQUENTIAL, note, longest):
        grids.key(ax, mesh, (0.8, 0.55, 0.04, 0.4))
    style.note_above(ax, "Probability that both terms are in")
    return ax


def density(posterior: Density, label: str, ax: Axes | None) -> Axes:
    """The curve is on the left axis, and the spike's probability on the right."""
    ax, (values, height, spike, inclusion) = style.axes(ax), posterior
    top = 1.05 * height.max(initial=0) or 1.0
    if len(values):
        name = f"Not zero: probability {_probability(1 - spike)}"
        ax.fill_between(values, height, color=style.SKY, alpha=0.35, lw=0)
        ax.plot(values, height, color=style.BLUE, label=name)
    else:
        ax.set(xlim=(-1, 1), xticks=[0], yticks=[])
    if spike >= _VISIBLE:
        name = f"Zero: probability {_probability(spike)}"
        look = {"lw": 3, "solid_capstyle": "butt", "clip_on": False, "zorder": 3}
        ax.plot([0, 0], [0, spike * top], color=style.VERMILION, label=name, **look)  # type: ignore[arg-type]
        right = ax.secondary_yaxis(
            "right", functions=(lambda y: np.asarray(y) / top, lambda p: np.asarray(p) * top)
        )
        right.set_ylabel("Probability of zero", color=style.VERMILION)
        right.tick_params(colors=style.VERMILION)
        style.legend_above(ax)
    else:
        style.note_above(ax, f"Inclusion probability {_probability(inclusion)}")
    if len(values) and abs(values.mean()) < np.ptp(values):
        ax.axvline(0, color=style.GREY, lw=0.8, zorder=1)
    ax.set(ylim=(0, top), ylabel="Posterior density")
    ax.ticklabel_format(axis="x", scilimits=(-3, 5), useMathText=True)
    style.label_x(ax, label)
    return ax


def _probability(value: float) -> str:
    if 0 < value < _VISIBLE or 0 < 1 - value < _VISIBLE:
        return "< 0.001" if value < 0.5 else "> 0.999"
    return f"{value:.3f}"
