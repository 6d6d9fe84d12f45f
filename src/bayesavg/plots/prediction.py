"""Differences in predictive scores, and the diagnostics of leave-one-out."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesavg.core.arrays import Floats, Ints
from bayesavg.plots import style

_ERRORS_SHOWN = 1.96
_MOST_LABELS = 5
_MOST_VECTOR_POINTS = 5000


def differences(
    values: "pd.Series[float]",
    errors: "pd.Series[float] | None",
    label: str,
    ax: Axes | None = None,
) -> Axes:
    """A row for each name, with a 95% interval."""
    ax, rows = style.axes(ax, len(values)), np.arange(len(values))
    finite = np.isfinite(values.to_numpy())
    reach = (
        None
        if errors is None
        else _ERRORS_SHOWN * np.nan_to_num(errors.to_numpy(), posinf=0)[finite]
    )
    ax.axvline(0, color=style.GREY, lw=0.8)
    ax.errorbar(values[finite], rows[finite], xerr=reach, fmt="o", color=style.BLUE, capsize=3)
    for row in rows[~finite]:
        ax.text(0.01, row, f"{values.iloc[row]}", transform=ax.get_yaxis_transform(), va="center")
    style.label_rows(ax, list(values.index))
    style.label_x(ax, label if errors is None else f"{label} (95% interval)")
    return ax


def pareto_k(k: "pd.Series[float]", threshold: float, ax: Axes | None = None) -> Axes:
    ax, values = style.axes(ax), k.to_numpy()
    high, infinite = values > threshold, np.isinf(values)
    shown = np.where(infinite, values[~infinite].max(initial=1) + 0.2, values)
    _points(ax, shown, ~high, color=style.BLUE)
    _points(ax, shown, high & ~infinite, color=style.VERMILION, marker="D", label="Unreliable")
    _points(ax, shown, infinite, color=style.VERMILION, marker="^", label="Infinite")
    ax.axhline(threshold, color=style.GREY, ls="--", lw=1, label=f"Threshold, {threshold:.2f}")
    _name_points(ax, shown, np.argsort(-shown, kind="stable")[: high.sum()], k.index)
    style.legend_above(ax)
    ax.set_ylabel("Pareto $k$")
    return ax


def pointwise_differences(
    gaps: "pd.Series[float]", measure: str, names: tuple[Any, Any], ax: Axes | None = None
) -> Axes:
    ax, values = style.axes(ax), np.asarray(gaps, dtype=np.float64)
    finite = np.isfinite(values)
    sizes = np.abs(np.where(finite, values, 0))
    ax.axhline(0, color=style.GREY, lw=0.8)
    _points(ax, values, finite, color=style.BLUE)
    unusual = np.count_nonzero(sizes > 2.5 * np.sqrt((sizes**2).mean()))
    _name_points(ax, values, np.argsort(-sizes, kind="stable")[:unusual], gaps.index)
    first, second = style.literals(names)
    ax.set_ylabel(f"{measure} of {first}\nless that of {second}")
    if not finite.all():
        ax.set_xlabel(f"{ax.get_xlabel()} ({np.count_nonzero(~finite):,} infinite, not shown)")
    return ax


def _points(ax: Axes, values: Floats, chosen: Any, **looks: Any) -> None:
    if chosen.any():
        size, many = 18 if len(values) < 500 else 5, len(values) > _MOST_VECTOR_POINTS
        ax.scatter(np.flatnonzero(chosen), values[chosen], size, lw=0, rasterized=many, **looks)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel("Index of the observation")


def _name_points(ax: Axes, values: Floats, chosen: Ints, labels: "pd.Index[Any]") -> None:
    for at in chosen[:_MOST_LABELS].tolist():
        side, align = (5, "left") if at < 0.8 * len(values) else (-5, "right")
        text, point = style.literal(labels[at]), (at, values[at])
        ax.annotate(
            text, point, (side, 0), textcoords="offset points", ha=align, va="center", size="small"
        )
