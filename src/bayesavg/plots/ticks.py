"""Ticks that read as plain numbers."""

import math

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

_ROUND_VALUES = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3))


def whole(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def on_log_scale(axis: Axis) -> None:
    """Labels such as 0.5, 1 and 2, where matplotlib would write powers of ten."""
    low, high = np.log10(axis.get_view_interval())
    places, labels = logarithmic(low, high, axis.get_tick_space())
    axis.set_ticks(10 ** np.array(places), labels)
    axis.set_minor_locator(NullLocator())


def logarithmic(low: float, high: float, room: int) -> tuple[list[float], list[str]]:
    """Round numbers whose base-10 logarithms lie from `low` to `high`: those, and the labels."""
    room = min(max(room, 3), 9)
    if high - low < 0.5 and abs(high) < 100:
        values = np.asarray(
            MaxNLocator(room - 1, steps=[1, 2, 5, 10]).tick_values(10**low, 10**high)
        )
        places = [math.log10(value) for value in values if 10**low <= value <= 10**high]
        return places, [_number(place) for place in places]
    for leads in _ROUND_VALUES if high - low < 4 else ():
        powers = range(math.floor(low), math.ceil(high) + 1)
        places = [power + math.log10(lead) for power in powers for lead in leads]
        if len(places := [place for place in places if low <= place <= high]) <= room:
            return places, [_number(place) for place in places]
    locator = MaxNLocator(room, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    places = [float(place) for place in locator.tick_values(low, high) if low <= place <= high]
    is_plain = max(map(abs, places), default=0) <= 4
    return places, [_number(p) if is_plain or not p else f"$10^{{{p:.0f}}}$" for p in places]


def _number(place: float) -> str:
    if abs(place) < 6:
        return f"{10**place:,.7g}"
    power = math.floor(place + 1e-9)
    return rf"${10 ** (place - power):.3g}\times10^{{{power}}}$"
