"""What every figure shares: colours, axes and labels."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.ticker import FixedLocator

from bayesavg.core.errors import InputError

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, GREY = "#CC79A7", "#56B4E9", "#6E6E6E"
PALE = "#D9D9D9"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, "#000000", GREY)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
DASHES = ("-", "--", "-.", ":")

WIDTH, HEIGHT = 6.4, 4.0
MOST_ROWS = 45
"""Labelled rows that fit on a page."""
SMALLEST_FONT = 6.5
LETTER = 0.58
"""A typical letter's width, in font sizes."""
_LONGEST_LABEL = 40

off_screen = ContextVar("off_screen", default=False)
"""While true, new figures are made without pyplot, so that no window or notebook shows them."""


def axes(ax: Axes | None, rows: int | None = None) -> Axes:
    """The caller's axes, or those of a new figure that is tall enough for `rows` labels."""
    if ax is None:
        ax = _new_figure(figsize=(WIDTH, height_for(rows)), layout="constrained").add_subplot()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes; got {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def height_for(rows: int | None) -> float:
    return HEIGHT if rows is None else max(2.6, 1.2 + 0.22 * rows)


def size_in_points(ax: Axes) -> tuple[float, float]:
    """The axes' width and height, before any layout makes room for their labels."""
    return 72 * ax.bbox.width / ax.figure.dpi, 72 * ax.bbox.height / ax.figure.dpi


def room_for_rows(ax: Axes | None, taken: float = 0.0) -> int:
    """How many labelled rows stay legible, if `taken` points of height go to something else."""
    if ax is None:
        return MOST_ROWS
    height = size_in_points(axes(ax))[1] - taken
    return max(6, min(int(height / (1.6 * SMALLEST_FONT)), MOST_ROWS))


def font_for(spacing: float) -> float:
    """The size of labels that stand `spacing` points apart."""
    usual = FontProperties(size=rcParams["ytick.labelsize"]).get_size_in_points()
    return min(usual, max(0.72 * spacing, min(SMALLEST_FONT, 0.9 * spacing)))


def label_rows(ax: Axes, names: Sequence[object], note: str = "", taken: float = 0.0) -> float:
    """Names for the rows at y = 0, 1, ..., from the top. Returns their font size."""
    width, height = size_in_points(ax)
    font = font_for((height - taken) / len(names))
    room, letters = 0.55 * width / LETTER, max(len(str(name)) for name in names)
    font = min(font, max(room / (letters + 1), 8))  # Smaller type comes before shorter names.
    labels = literals(names, int(room / font))
    ax.set_yticks(range(len(names)), labels, fontsize=font)
    ax.tick_params(axis="y", length=0, pad=5)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_ylabel(note, fontsize="small")
    return font


def label_columns(
    ax: Axes, names: Sequence[object], spacing: float, longest: int, largest_font: float = math.inf
) -> None:
    """Names for the columns at x = 0, 1, ...: level if they fit `spacing` points, or slanted."""
    labels, font = literals(names, longest), min(font_for(0.9 * spacing), largest_font)
    for size in (font, min(font, 8), min(font, 7)):
        letters = max(int(0.95 * spacing / (0.92 * LETTER * size)), 1)
        lines = [textwrap.wrap(label, letters, break_long_words=False) for label in labels]
        if all(len(each) <= 4 and max(map(len, each), default=0) <= letters for each in lines):
            ax.set_xticks(range(len(names)), ["\n".join(each) for each in lines], fontsize=size)
            return
    font = font if max(map(len, labels)) <= 16 else min(font, 8)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), labels, fontsize=font, **slant)


def leading(shown: int, total: int, what: str) -> str:
    """What a figure says when it leaves some rows out."""
    return "" if shown == total else f"Leading {shown:,} of {total:,} {what}"


def line(number: int) -> dict[str, Any]:
    """Lines differ in their dashes too, for print without colour."""
    dashes = DASHES[(number + number // len(COLOURS)) % len(DASHES)]
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": dashes}


def note_above(ax: Axes, text: str) -> None:
    """A line of small text where a key would be."""
    text = _wrapped(text, 1.3 * size_in_points(ax)[0])
    ax.annotate(text, (1, 1), (0, 4), "axes fraction", "offset points", ha="right", size="small")


def label_x(ax: Axes, text: str) -> None:
    ax.set_xlabel(_wrapped(text, size_in_points(ax)[0] - margin(ax)))


def label_y(ax: Axes, text: str) -> None:
    ax.set_ylabel(_wrapped(text, size_in_points(ax)[1]))


def literal(name: object, longest: int = _LONGEST_LABEL) -> str:
    """A user's text as a label that matplotlib will not read as mathematics."""
    text = " ".join("".join(c if c.isprintable() else " " for c in str(name)).split())
    if len(text) > longest:  # Names often differ only at their ends.
        tail = 3 * longest // 10
        text = f"{text[: longest - tail - 1]}…{text[-tail:]}"
    return text.replace("$", r"\$")


def literals(names: Iterable[object], longest: int = _LONGEST_LABEL) -> list[str]:
    """Labels for several names, shortened no further than keeps them distinct."""
    texts, longest = [str(name) for name in names], min(max(longest, 12), _LONGEST_LABEL)
    for length in range(longest, 2 * _LONGEST_LABEL, 4):
        if len(set(labels := [literal(text, length) for text in texts])) == len(set(texts)):
            break
    return labels


def legend_above(
    ax: Axes, handles: Sequence[Artist] | None = None, columns: int = 4, title: str | None = None
) -> Legend:
    """A key over the axes, where it hides nothing, in as many of `columns` as fit."""
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    font = FontProperties(size="small").get_size_in_points()
    widths = [font * (3.2 + 0.9 * LETTER * len(str(each.get_label()))) for each in handles]
    room = 1.1 * size_in_points(ax)[0]
    while columns > 1 and sum(sorted(widths)[-columns:]) > room:
        columns -= 1
    columns = math.ceil(len(handles) / math.ceil(len(handles) / columns)) if handles else 1
    return ax.legend(
        handles=handles,
        title=title and _wrapped(title, 1.2 * room),
        loc="lower right",  # A wide key then spreads over the labels, and spares the axes.
        bbox_to_anchor=(1, 1),
        alignment="right",
        ncols=columns,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        borderaxespad=0.2,
        borderpad=0.2,
        columnspacing=1.2,
        handlelength=1.5,
        handletextpad=0.5,
        labelspacing=0.3,
    )


def margin(ax: Axes) -> float:
    """Roughly what row labels take from the axes' width."""
    if not isinstance(ax.yaxis.get_major_locator(), FixedLocator):
        return 0.0
    labels = ax.get_yticklabels()
    widest = max((LETTER * len(x.get_text()) * float(x.get_fontsize()) for x in labels), default=0)
    return max(widest - 0.2 * size_in_points(ax)[0], 0.0)


def _new_figure(**options: Any) -> Figure:
    if off_screen.get():
        return Figure(**options)
    from matplotlib import pyplot

    return pyplot.figure(**options)


def _wrapped(text: str, room: float) -> str:
    font = FontProperties(size=rcParams["axes.labelsize"]).get_size_in_points()
    letters = max(int(room / (0.88 * LETTER * font)), 16)

    def lines(width: int) -> list[str]:
        return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)

    # As narrow as the same number of lines allows, which leaves no word alone on the last.
    choices = [lines(width) for width in range(letters // 2, letters + 1)]
    best: list[str] = min(choices, key=len)
    return "\n".join(best)
