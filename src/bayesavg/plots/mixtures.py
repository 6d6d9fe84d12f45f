"""Figures of a mixture with an unknown number of components."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesavg.core.arrays import Floats
from bayesavg.plots import style

_ERRORS_SHOWN, _MOST_POINTS = 1.96, 3_000
_ENCLOSED = (0.95, 0.8, 0.5)


def counts(
    probability: "pd.Series[float]",
    error: "pd.Series[float]",
    prior: "pd.Series[float]",
    ax: Axes | None = None,
) -> Axes:
    shown = probability.loc[: probability.index[probability >= 0.001].max() + 1]
    k, ax = shown.index.to_numpy(), style.axes(ax)
    ax.bar(k, shown, color=style.SKY, label="Posterior")
    ax.errorbar(
        k, shown, _ERRORS_SHOWN * error[k], fmt="none", color="black", label="95% error bar"
    )
    ax.hlines(prior[k], k - 0.45, k + 0.45, color=style.VERMILION, label="Prior")
    _count_axis(ax)
    ax.set(ylabel="Probability", xlim=(k[0] - 0.7, k[-1] + 0.7), ylim=(0, None))
    style.legend_above(ax)
    return ax


def criterion(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    ax = style.axes(ax)
    reach = _ERRORS_SHOWN * table["error"]
    ax.errorbar(table.index, table["dic"], reach, fmt="o-", color=style.BLUE, capsize=3)
    _count_axis(ax)
    ax.set_ylabel("DIC, with 95% Monte Carlo error")
    return ax


def _count_axis(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(20, integer=True, steps=[1, 2, 5], min_n_ticks=1))
    ax.set_xlabel("Number of components")


def density(
    table: pd.DataFrame, values: "pd.Series[float]", level: float, ax: Axes | None = None
) -> Axes:
    """`table` holds the mean, lower and upper density, on an index of points."""
    ax, at = style.axes(ax), table.index.to_numpy()
    ax.hist(
        values, _bins(np.asarray(values, float)).tolist(), density=True, color="0.85", label="Data"
    )
    band = f"{level * 100:g}% band"
    ax.fill_between(
        at, table["lower"], table["upper"], color=style.SKY, alpha=0.5, lw=0, label=band
    )
    ax.plot(at, table["mean"], color=style.BLUE, label="Averaged density")
    ax.set(xlabel=style.literal(values.name), ylabel="Density", xlim=(at[0], at[-1]))
    style.legend_above(ax)
    return ax


def _bins(values: Floats) -> Floats:
    """Whole numbers of the values' finest step, or rounded data would look ragged."""
    distinct = np.unique(values)
    step, span = np.diff(distinct).min(), np.ptp(distinct)
    width = step * np.ceil(span / np.clip(3 * np.sqrt(len(values)), 10, 100) / step)
    return np.asarray(
        distinct[0] - step / 2 + width * np.arange(np.ceil((span + step) / width) + 1)
    )


def contours(grid: Floats, heights: Floats, data: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each line encloses a stated share of the probability. `grid` is (y, x, 2)."""
    ax, falling = style.axes(ax), np.sort(heights, axis=None)[::-1]
    levels = falling[np.searchsorted(falling.cumsum() / falling.sum(), _ENCLOSED)]
    names = {height: f"{share:.0%}" for height, share in zip(levels, _ENCLOSED, strict=True)}
    points = data.sample(min(len(data), _MOST_POINTS), random_state=0).to_numpy()
    ax.scatter(points[:, 0], points[:, 1], s=8, color=style.GREY, alpha=0.6, linewidths=0)
    lines = ax.contour(grid[..., 0], grid[..., 1], heights, sorted(names), colors=style.BLUE)
    ax.clabel(lines, fmt=names, fontsize="small")
    ax.set(xlabel=style.literal(data.columns[0]), ylabel=style.literal(data.columns[1]))
    return ax


def pairs(together: Floats, label: str, ax: Axes | None = None) -> Axes:
    ax, edge = style.axes(ax), len(together) + 0.5
    image = ax.imshow(
        together, "Blues", vmin=0, vmax=1, origin="lower", extent=(0.5, edge, 0.5, edge)
    )
    ax.figure.colorbar(image, ax=ax, label="Probability of sharing a component")
    ax.set(xlabel=style.literal(label), ylabel=style.literal(label))
    return ax


def check(values: "pd.Series[float]", copies: Floats, level: float, ax: Axes | None = None) -> Axes:
    """`copies` holds a replicated data set in each row."""
    tail, margin = (1 - level) / 2, np.ptp(values) / 10
    at = np.linspace(values.min() - margin, values.max() + margin, 600)
    observed, *others = (np.searchsorted(np.sort(row), at) / len(row) for row in (values, *copies))
    lower, upper = np.quantile(others, [tail, 1 - tail], axis=0)
    ax, band = style.axes(ax), f"{level * 100:g}% of replicates"
    ax.fill_between(at, lower, upper, color=style.SKY, alpha=0.5, lw=0, label=band)
    ax.step(at, observed, color="black", lw=1, label="Data")
    ax.set(xlabel=style.literal(values.name), ylabel="Share of values below", xlim=(at[0], at[-1]))
    style.legend_above(ax)
    return ax
