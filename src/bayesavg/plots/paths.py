"""One quantity over time."""

import pandas as pd
from matplotlib.axes import Axes

from bayesavg.plots import forecasts, style


def path(
    centre: "pd.Series[float]",
    sd: "pd.Series[float] | None" = None,
    *,
    ylabel: str,
    ax: Axes | None = None,
) -> Axes:
    """A line over `centre`'s index, with a band of two sds on each side."""
    ax = style.axes(ax)
    x = forecasts.time_axis(ax, centre.index)
    ax.axhline(0, color=style.GREY, lw=0.6)
    ax.plot(x, centre.to_numpy(), color=style.BLUE, label="Mean")
    if sd is not None:
        ends = (centre - 2 * sd).to_numpy(), (centre + 2 * sd).to_numpy()
        ax.fill_between(x, *ends, color=style.BLUE, alpha=0.2, lw=0, label="± 2 sd")
        ax.legend(
            loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small"
        )
    ax.set_ylabel(ylabel)
    return ax
