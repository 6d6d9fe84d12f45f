"""What every figure shares: colours, axes and labels."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend

from bayesavg.core.errors import InputError

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW, GREY = "#CC79A7", "#56B4E9", "#F0E442", "#6E6E6E"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, "#000000", GREY)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")

WIDTH, HEIGHT = 6.4, 4.0
_LONGEST_LABEL = 40


def axes(ax: Axes | None, rows: int | None = None) -> Axes:
    """The caller's axes, or those of a new figure that is tall enough for `rows` labels."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(WIDTH, height_for(rows)), layout="constrained")
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes; got {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def height_for(rows: int | None) -> float:
    return HEIGHT if rows is None else max(2.6, 1.2 + 0.22 * rows)


def literal(name: object) -> str:
    """A user's text as a label that matplotlib will not read as mathematics."""
    text = " ".join(str(name).split())
    if len(text) > _LONGEST_LABEL:  # Names often differ only at their ends.
        text = f"{text[: _LONGEST_LABEL - 13]}…{text[-12:]}"
    return text.replace("$", r"\$")


def legend_above(ax: Axes, handles: Sequence[Artist] | None = None, columns: int = 4) -> Legend:
    """A key in rows over the axes, where it hides nothing."""
    return ax.legend(
        handles=ax.get_legend_handles_labels()[0] if handles is None else handles,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
        borderpad=0.2,
        columnspacing=1.2,
        handlelength=1.5,
        handletextpad=0.5,
    )
