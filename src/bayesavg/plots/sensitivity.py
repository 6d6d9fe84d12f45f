"""How conclusions depend on the prior."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesavg.core.arrays import Floats
from bayesavg.plots import grids, style, ticks


def inclusion_across_priors(
    table: pd.DataFrame,
    changed: "pd.Series[bool]",
    ax: Axes | None = None,
    label: str = "",
    most_terms: int | None = None,
) -> Axes:
    """Inclusion probabilities by (term, prior). Terms whose conclusion `changed` are marked.

    Where not all terms fit, those that changed are kept first, and then the most probable.
    """
    marked, taken = (
        changed.reindex(table.index, fill_value=False),
        grids.slanted_height(table.columns),
    )
    priority = (2 * marked + table.max(axis=1)).to_numpy(dtype=float)
    kept = np.argsort(-priority, kind="stable")[: most_terms or style.room_for_rows(ax, taken)]
    kept = kept[np.argsort(-table.iloc[kept].mean(axis=1).to_numpy(), kind="stable")]
    shown, is_marked = table.iloc[kept], marked.iloc[kept].to_numpy(dtype=bool)

    ax = style.axes(ax, len(shown) + 1 + int(taken / 16))
    names = [
        f"{name} *" if mark else name for name, mark in zip(shown.index, is_marked, strict=True)
    ]
    note = style.leading(len(shown), len(table), "terms")
    if mesh := grids.cells(ax, shown.set_axis(names), grids.DIVERGING, note):
        grids.key(ax, mesh, (1.02, 0.0, 0.03, 1.0))
    style.label_x(ax, label)
    for tick, mark in zip(ax.get_yticklabels(), is_marked, strict=True):
        tick.set_fontweight("bold" if mark else "normal")
    verdict = "* The conclusion changes with the prior" if marked.any() else "No conclusion changes"
    if is_marked.sum() < marked.sum():
        verdict += f" ({marked.sum():,} terms in all)"
    style.note_above(ax, f"Posterior inclusion probability. {verdict}.")
    return ax


def bayes_factor_curves(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Natural logs of Bayes factors, a column for each prior, on an index named "g" or "R²".

    The lines hold base-10 logs, since the factors themselves can overflow.
    """
    ax, x = style.axes(ax), table.index.to_numpy(dtype=float)
    labels, lines = style.literals(table.columns), []
    for number, logs in enumerate(table.to_numpy(dtype=float).T):
        y = np.where(np.isfinite(logs), logs / math.log(10), np.nan)
        lines += ax.plot(x, y, label=labels[number], **style.line(number))
    ax.axhline(0, color=style.GREY, lw=0.8, zorder=1)
    ax.margins(x=0)
    if table.index.name == "g":
        ax.set(xscale="log", xlabel="$g$")
    else:
        _open_up_near_one(ax, x[x < 1])
    ax.set_yticks(*ticks.logarithmic(*ax.get_ylim(), ax.yaxis.get_tick_space()))
    ax.set_ylabel("Bayes factor")
    style.legend_above(ax, lines)
    return ax


def _open_up_near_one(ax: Axes, r_squared: Floats) -> None:
    """Each further 9 in R² takes the same width."""

    def nines(values: Floats) -> Floats:
        return np.asarray(-np.log10(np.maximum(1 - values, 1e-17)))

    ax.set_xscale("function", functions=(nines, lambda place: 1 - 10.0**-place))
    most = int(nines(r_squared).max() + 1e-3)
    room = style.size_in_points(ax)[0] / (6 * min(most + 3, 9))
    counts = range(0, most + 1, max(math.ceil(most / room), 1))
    marks = {1 - 10.0**-n: f"$1-10^{{-{n}}}$" if n > 5 else f"{1 - 10.0**-n:g}" for n in counts}
    if most < 4:
        marks |= {each: f"{each:g}" for each in ([0.5] if most > 1 else [0.25, 0.5, 0.75, 0.95])}
    ax.set_xticks(list(marks), list(marks.values()))
    ax.set(xlim=(0 if r_squared.min() < 0.2 else r_squared.min(), r_squared.max()), xlabel="$R^2$")
