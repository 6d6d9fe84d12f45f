"""Histograms that are flat when forecasts are calibrated."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import bdtr

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.checks import whole_number
from bayesavg.core.errors import InputError
from bayesavg.plots import style


def pit_histogram(pit: Any, bins: int = 10, ax: Axes | None = None) -> Axes:
    """Probability integral transforms. NaN is left out."""
    counts, edges = np.histogram(pit[~np.isnan(pit)], whole_number("bins", bins, 2), (0, 1))
    ax = _histogram(counts, edges, ax)
    ax.set_xlabel("Probability integral transform")
    return ax


def rank_histogram(counts: Any, ax: Axes | None = None) -> Axes:
    """How often the observation took each rank among the members, from 1."""
    ax = _histogram(counts, np.arange(len(counts) + 1) + 0.5, ax)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel("Rank of the observation among the members")
    return ax


def _histogram(counts: Floats | Ints, edges: Any, ax: Axes | None) -> Axes:
    total, share = round(counts.sum()), 1 / len(counts)
    if not total:
        raise InputError("There is nothing to plot: no row has both a forecast and an observation.")
    ax, expected = style.axes(ax), total * share
    ax.bar(edges[:-1], counts / expected, np.diff(edges), align="edge", color=style.SKY, ec="white")
    low, high = np.searchsorted(bdtr(np.arange(total + 1), total, share), [0.025, 0.975]) / expected
    ax.axhline(1, color="black", lw=1, label="Calibrated")
    ax.axhspan(
        low, high, color="black", alpha=0.12, lw=0, label="95% range, if rows are independent"
    )
    ax.set(xlim=(edges[0], edges[-1]), ylabel="Relative frequency")
    style.legend_above(ax)
    return ax
