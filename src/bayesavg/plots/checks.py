"""Data beside their replicates, and the coverage of predictive intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.special import bdtrik

from bayesavg.core.arrays import Floats
from bayesavg.plots import style

_MOST_STEPS = 500
_BINS = 40


def replicates(observed: "pd.Series[float]", examples: Floats, ax: Axes | None = None) -> Axes:
    """Distribution functions, which suit counts and measurements alike and need no smoothing."""
    ax, count = style.axes(ax), len(observed)
    ranks = np.unique(np.linspace(0, count - 1, _MOST_STEPS).round().astype(int))
    heights, ranks = np.append(0, ranks + 1) / count, np.append(0, ranks)
    data, copies = np.sort(observed.to_numpy())[ranks], np.sort(examples, axis=1)[:, ranks]
    lines = ax.plot(copies.T, heights, drawstyle="steps-post", color=style.SKY, lw=0.6, alpha=0.5)
    lines[0].set_label(f"{len(copies)} replicates")
    ax.plot(data, heights, drawstyle="steps-post", color="black", lw=1.6, label="Observed")
    low, high = min(data[0], np.median(copies[:, 0])), max(data[-1], np.median(copies[:, -1]))
    margin = 0.1 * (high - low) or 1
    ax.set(xlabel=style.literal(observed.name), xlim=(low - margin, high + margin))
    ax.set_ylabel("Share at or below")
    style.legend_above(ax)
    return ax


def statistic(
    replicated: "pd.Series[float]", observed: float, p_value: float, ax: Axes | None = None
) -> Axes:
    ax, values = style.axes(ax), replicated.to_numpy()
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    distinct = np.unique(values[(values >= low) & (values <= high)])
    step = np.diff(distinct).min() if len(distinct) > 1 else max(abs(low), 1) / 10
    # A whole number of steps in each bin, so that a count shows no comb.
    width = step * np.ceil(max((high - low) / step, 1) / _BINS)
    edges = low - step / 2 + width * np.arange(int((high - low + step / 2) / width) + 2)
    shares = np.histogram(values, edges)[0] / len(values)
    ax.stairs(shares, edges, fill=True, color=style.SKY, label="Replicates")
    ax.axvline(observed, color="black", lw=1.6, label=f"Observed ($p$ = {p_value:.3f})")
    ax.set(xlabel=style.literal(replicated.name), ylabel="Share of replicates")
    style.legend_above(ax)
    return ax


def coverage(shares: "pd.Series[float]", count: int, ax: Axes | None = None) -> Axes:
    """The share of `count` observations inside the interval at each level of the index."""
    ax, levels = style.axes(ax), shares.index.to_numpy()
    low, high = (np.ceil(np.nan_to_num(bdtrik(q, count, levels))) / count for q in (0.025, 0.975))
    ax.plot([0, 1], [0, 1], color="black", lw=1, label="Calibrated")
    ax.fill_between(levels, low, high, color="black", alpha=0.12, lw=0, label="Pointwise 95% range")
    ax.plot(levels, shares.to_numpy(), color=style.BLUE, label="Observed")
    ax.set(xlabel="Level of the central interval", ylabel="Observations inside")
    ax.set(xlim=(0, 1), ylim=(0, 1))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    style.legend_above(ax)
    return ax
