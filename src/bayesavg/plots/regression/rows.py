"""Figures about rows of data. A table of predictions has the columns mean, lower and upper."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesavg.core.arrays import Floats, Ints
from bayesavg.plots import style, ticks

CONTINUOUS = "fiuM"
"""The kinds of NumPy type that have an axis of their own. Others are levels."""

_NAMED = 3
_MOST_VECTOR_POINTS = 2_000
_MOST_POINTS = 50_000


def residuals(
    fitted: Floats, values: Floats, index: "pd.Index[str]", labels: tuple[str, str], ax: Axes | None
) -> Axes:
    """With means over bins of the fitted values, and the names of the largest residuals."""
    ax, count = style.axes(ax), len(values)
    by_size = np.argsort(-np.abs(values), kind="stable")
    shown = np.union1d(by_size[:1000], np.arange(0, count, -(-count // _MOST_POINTS)))
    ax.axhline(0, color=style.GREY, lw=0.8)
    _scatter(ax, fitted[shown], values[shown])
    if count >= 30 and np.ptp(fitted) > 0:
        bins = np.array_split(np.argsort(fitted), min(int(count**0.5 / 1.5), 25))
        means = np.array([[fitted[rows].mean(), values[rows].mean()] for rows in bins])
        ax.plot(*means.T, "s-", color=style.VERMILION, ms=3.5, label="Mean of neighbouring rows")
        thinned = f"The largest and a sample: {len(shown):,} of {count:,} rows"
        style.legend_above(ax, title=thinned if len(shown) < count else None)
    ax.margins(0.05, 0.08)
    _name_points(ax, np.column_stack([fitted, values])[by_size[:_NAMED]], index[by_size[:_NAMED]])
    style.label_x(ax, labels[0])
    style.label_y(ax, labels[1])
    return ax


def against_observed(
    table: pd.DataFrame, observed: Floats, response: str, interval: str, note: str, ax: Axes | None
) -> Axes:
    ax = _with_bars(style.axes(ax), observed, table, interval)
    start = float(np.median(observed))
    ax.axline((start, start), slope=1, color=style.GREY, lw=0.8, ls="--", label="Equal", zorder=1)
    style.label_x(ax, f"Observed {response}")
    style.label_y(ax, f"Predicted {response}")
    style.legend_above(ax, title=note or None)
    return ax


def ranked(
    table: pd.DataFrame,
    observed: Floats | None,
    label: str,
    interval: str,
    note: str,
    ax: Axes | None,
) -> Axes:
    """Rows in the order of their predictions."""
    order, place = (
        np.argsort(table["mean"].to_numpy(), kind="stable"),
        np.arange(1.0, len(table) + 1),
    )
    ax = _with_bars(style.axes(ax), place, table.iloc[order], interval)
    if observed is not None:
        ax.plot(
            place, observed[order], "x", color=style.VERMILION, ms=3.5, mew=0.8, label="Observed"
        )
    ticks.whole(ax.xaxis)
    style.label_x(ax, "Rows, in order of prediction")
    style.label_y(ax, label)
    style.legend_above(ax, title=note or None)
    return ax


def along(
    table: pd.DataFrame,
    labels: tuple[str, str],
    interval: str,
    note: str,
    ax: Axes | None,
    *,
    is_curve: bool,
    seen: Floats | None = None,
) -> Axes:
    """Predictions over their index: a band for a curve, or else bars. `seen` draws a rug."""
    ax, x = style.axes(ax), table.index.to_numpy()
    if is_curve:
        ax.plot(x, table["mean"], color=style.BLUE, label="Prediction")
        look = {"color": style.SKY, "alpha": 0.35, "lw": 0, "label": interval}
        ax.fill_between(x, table["lower"], table["upper"], **look)  # type: ignore[arg-type]
    elif table.index.dtype.kind in CONTINUOUS:
        _with_bars(ax, x, table, interval)
    else:
        codes, levels = pd.factorize(table.index)
        _with_bars(ax, codes + _side_by_side(codes), table, interval)
        style.label_columns(ax, list(levels), style.size_in_points(ax)[0] / len(levels), 20)
        ax.set_xlim(-0.5, len(levels) - 0.5)
    if seen is not None:
        marks = np.unique(np.quantile(seen, np.linspace(0, 1, 500), method="nearest"))
        ax.vlines(marks, 0, 0.025, transform=ax.get_xaxis_transform(), color=style.GREY, lw=0.6)
        ax.margins(y=0.07)
    style.label_x(ax, labels[0])
    style.label_y(ax, labels[1])
    style.legend_above(ax, title=note or None)
    return ax


def survival(
    curves: Sequence[tuple[str, pd.DataFrame]], time: str, note: str, ax: Axes | None
) -> Axes:
    """Named tables on an index of times."""
    ax, lines = style.axes(ax), []
    for number, (name, table) in enumerate(curves):
        look = style.line(number)
        lines += ax.step(table.index, table["mean"], where="post", label=name, **look)
        if "lower" in table:
            ends = table["lower"], table["upper"]
            ax.fill_between(table.index, *ends, step="post", color=look["color"], alpha=0.17, lw=0)
    ax.margins(x=0)
    ax.set_ylim(0, 1.02)
    style.label_x(ax, time)
    style.label_y(ax, "Survival probability")
    style.legend_above(ax, lines, title=note or None)
    return ax


def _scatter(ax: Axes, x: Floats, y: Floats) -> None:
    size, opacity = (
        np.interp(np.log10(len(x)), [1.5, 4.5], [4.5, 1.5]),
        min(max(15 / len(x) ** 0.5, 0.25), 0.9),
    )
    is_many = len(x) > _MOST_VECTOR_POINTS
    ax.plot(x, y, "o", color=style.BLUE, ms=size, mew=0, alpha=opacity, rasterized=is_many)


def _with_bars(ax: Axes, x: Floats, table: pd.DataFrame, interval: str) -> Axes:
    is_few = len(x) <= 60
    ax.plot(x, table["mean"], "o", color=style.BLUE, ms=4.5 if is_few else 2.5, label="Prediction")
    width = 1.5 if is_few else 0.8
    ax.vlines(
        x, table["lower"], table["upper"], color=style.SKY, lw=width, zorder=1, label=interval
    )
    return ax


def _side_by_side(codes: Ints) -> Floats:
    """Shifts that spread the rows of each level across its width."""
    groups = pd.Series(codes).groupby(codes)
    return np.asarray(0.6 * ((groups.cumcount() + 0.5) / groups.transform("size") - 0.5))


def _name_points(ax: Axes, points: Floats, names: "pd.Index[str]") -> None:
    """On the side toward the middle, and never over another name."""
    ax.plot(*points.T, "o", color=style.BLUE, ms=4.5, mew=0)
    ax.autoscale_view()
    taken: list[Floats] = []
    for point, name in zip(points, names, strict=True):
        place = ax.transLimits.transform(point)
        if not any((np.abs(place - other) < [0.3, 0.06]).all() for other in taken):
            taken.append(place)
            shift, side = (5, "left") if place[0] < 0.6 else (-5, "right")
            text = style.literal(name, 20)
            ax.annotate(
                text,
                point,
                (shift, 0),
                textcoords="offset points",
                ha=side,
                va="center",
                size="small",
            )
