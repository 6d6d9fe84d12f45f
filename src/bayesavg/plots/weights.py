"""The weights of a few named models."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from bayesavg.core.arrays import Floats
from bayesavg.plots import style

_MOST_BARS = 30
_ERRORS_SHOWN = 1.96


def weights(
    names: Sequence[object],
    values: Floats,
    errors: Floats | None = None,
    prior: Floats | None = None,
    label: str = "Posterior probability",
    ax: Axes | None = None,
) -> Axes:
    """A bar for each model, the heaviest on top, with 95% error bars and a mark at the prior."""
    order = np.argsort(-np.asarray(values), kind="stable")
    shown, rest = order[:_MOST_BARS], order[_MOST_BARS:]
    heights, rows = np.asarray(values)[shown], np.arange(len(shown))
    reach = np.zeros(len(shown)) if errors is None else np.asarray(errors)[shown] * _ERRORS_SHOWN
    low, high = (np.clip(heights + side * np.nan_to_num(reach), 0, 1) for side in (-1, 1))

    ax = style.axes(ax, len(shown))
    ax.barh(rows, heights, height=0.6, color=style.SKY)
    if (high > low).any():
        spans = [np.abs(heights - low), np.abs(high - heights)]
        ax.errorbar(heights, rows, xerr=spans, fmt="none", color="black", label="95% error bar")
    if prior is not None:
        marks = np.asarray(prior)[shown]
        ax.vlines(marks, rows - 0.38, rows + 0.38, color=style.VERMILION, label="Prior")
    if ax.get_legend_handles_labels()[0]:
        style.legend_above(ax)
    _write_values(ax, heights)
    ax.set_yticks(rows, [style.literal(names[model]) for model in shown])
    if len(rest):
        label += f" ({len(rest):,} more models hold {np.asarray(values)[rest].sum():.3f})"
    ax.set(xlabel=label, xlim=(0, None), ylim=(len(shown) - 0.4, -0.6))
    return ax


def _write_values(ax: Axes, heights: Floats) -> None:
    """In the right margin, where they cannot meet a bar or a mark."""
    for row, height in enumerate(heights):
        text = f"{height:.3f}" if height >= 0.0005 or height == 0 else "< 0.001"
        place = ("axes fraction", "data")
        ax.annotate(text, (1, row), (4, 0), xycoords=place, textcoords="offset points", va="center")
