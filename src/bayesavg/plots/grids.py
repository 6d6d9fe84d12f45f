"""Tables drawn as coloured cells."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Colormap, LinearSegmentedColormap

from bayesavg.plots import style

SEQUENTIAL = LinearSegmentedColormap.from_list("sequential", ["#F4F8FB", style.SKY, "#003F63"])
DIVERGING = LinearSegmentedColormap.from_list("diverging", [style.ORANGE, "#FAFAFA", style.BLUE])

_MOST_NUMBERS = 330


def slanted_height(names: "pd.Index[str]", longest: int = 40) -> float:
    """Roughly the points that slanted column labels take from the axes."""
    letters = max(map(len, style.literals(names, longest)))
    return max(0.7 * style.LETTER * 8 * letters - 20, 0.0)


def cells(
    ax: Axes, table: pd.DataFrame, colours: Colormap, note: str, longest: int = 40
) -> QuadMesh | None:
    """Probabilities. Returns the mesh if it needs a key, having no room for numbers."""
    (rows, columns), values = table.shape, table.to_numpy(dtype=float)
    edges = [np.arange(count + 1) - 0.5 for count in (columns, rows)]
    mesh = ax.pcolormesh(
        *edges, np.ma.masked_invalid(values), cmap=colours, vmin=0, vmax=1, ec="white", lw=0.5
    )
    taken = slanted_height(table.columns, longest)
    font = style.label_rows(
        ax, list(table.index), note, min(taken, style.size_in_points(ax)[1] / 2)
    )
    cell = (style.size_in_points(ax)[0] - style.margin(ax)) / columns
    style.label_columns(ax, list(table.columns), cell, longest, font)
    ax.tick_params(axis="x", length=0)
    ax.spines[:].set_visible(False)

    font = min(0.9 * font, cell / 2.7)
    if font < style.SMALLEST_FONT - 1 or np.isfinite(values).sum() > _MOST_NUMBERS:
        return mesh
    is_dark = mesh.to_rgba(values)[..., :3] @ [0.30, 0.59, 0.11] < 0.5
    for row, column in np.argwhere(np.isfinite(values)):
        text = f"{values[row, column]:.2f}"
        colour = "white" if is_dark[row, column] else "black"
        ax.text(column, row, text, c=colour, size=font, ha="center", va="center", in_layout=False)
    return None


def key(ax: Axes, mesh: QuadMesh, bounds: tuple[float, float, float, float]) -> None:
    """A colour bar within the axes' own space, which leaves the rest of the figure alone."""
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes(bounds))
    bar.set_ticks([0, 0.5, 1], labels=["0", "0.5", "1"])
    bar.ax.tick_params(labelsize="small")
    bar.outline.set_linewidth(0.5)
