"""The paths of Markov chains."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from bayesavg.core.errors import InputError
from bayesavg.plots import style, ticks

AFTER_WARM_UP = "Steps of each chain, after warm-up"

_MOST_POINTS = 2_000  # a chain; a page shows no more


def traces(
    draws: ArrayLike,
    label: str,
    ax: Axes | None = None,
    *,
    steps: ArrayLike | None = None,
    step_label: str = "Draw",
) -> Axes:
    """One line for each row of `draws`, an array (chain, draw) of the quantity named `label`.

    `steps` places the draws on the horizontal axis; the default counts them from 1.
    """
    values = np.atleast_2d(np.asarray(draws, dtype=float))
    if values.ndim != 2 or not values.size:
        raise InputError(f"A trace needs an array (chain, draw); got the shape {values.shape}.")
    at = np.arange(1, values.shape[1] + 1) if steps is None else np.asarray(steps)
    ax = style.axes(ax)
    for number, chain in enumerate(values):
        kept = _extremes(chain)
        colour = style.COLOURS[number % len(style.COLOURS)]
        ax.plot(
            at[kept], chain[kept], color=colour, lw=0.7, alpha=0.75, label=f"Chain {number + 1}"
        )
    if np.array_equal(values, values.round()):
        ticks.whole(ax.yaxis)
    ax.margins(x=0)
    if at.max() >= 1000:
        ticks.whole(ax.xaxis)
    ax.set_xlabel(step_label)
    style.label_y(ax, style.literal(label))
    if 1 < len(values) <= len(style.COLOURS):
        for line in style.legend_above(ax).get_lines():
            line.set(linewidth=2, alpha=1)
    return ax


def running_estimates(
    steps: NDArray[Any], estimates: NDArray[Any], names: Sequence[str], note: str, ax: Axes | None
) -> Axes:
    """Inclusion probabilities by (chain, checkpoint, name). A name's lines should draw together."""
    ax, handles = style.axes(ax), []
    for number, label in enumerate(style.literals(names, 24)):
        look: dict[str, Any] = {"color": style.COLOURS[number], "marker": style.MARKERS[number]}
        handles.append(
            ax.plot(steps, estimates[..., number].T, lw=1, ms=4, markevery=[-1], **look)[0]
        )
        handles[-1].set_label(label)
    if steps[-1] > 20 * steps[0]:
        ax.set_xscale("log")
        ticks.on_log_scale(ax.xaxis)
    else:
        ticks.whole(ax.xaxis)
    ax.set_xlabel(AFTER_WARM_UP if len(estimates) > 1 else "Models drawn")
    style.label_y(ax, "Running inclusion probability")
    style.legend_above(ax, handles, 6, title=note)
    return ax


def _extremes(chain: NDArray[Any]) -> NDArray[np.intp]:
    """Each stretch's lowest and highest draw: plain thinning would hide a short excursion."""
    if len(chain) <= _MOST_POINTS:
        return np.arange(len(chain))
    width = -(-2 * len(chain) // _MOST_POINTS)
    stretches = np.pad(chain, (0, -len(chain) % width), mode="edge").reshape(-1, width)
    starts = np.arange(0, len(chain), width)
    ends = [starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)]
    return np.unique(np.concatenate([*ends, [0, len(chain) - 1]]))
