"""How much of each move a sweep makes. It is fixed before the run, and depends on no state."""

from typing import NamedTuple

METHODS = ("split-merge", "birth-death")


class Plan(NamedTuple):
    """Mean numbers of attempts. With none, the number of components stays."""

    births: float = 0.0
    splits: float = 0.0
    transfers: float = 0.0
    sortings: float = 0.0
    peels: float = 0.0
    duration: float = 0.0
    """Of the birth-death process."""
    sketched: float = 0.0
    """More births, splits and transfers, in the same proportions, that are made on a sketch."""
    recount: float = 0.0
    """1 to draw the number of empty components afresh."""


def is_sketched(rows: int, columns: int) -> bool:
    return columns == 1 and rows > 3_000


def transfers_for(rows: int) -> float:
    """They matter more as the rows grow, since Gibbs steps then shrink."""
    return min(rows / 3_000, 12.0)


def plan_for(method: str, rows: int, columns: int, k: int) -> Plan:
    """`k` is the likely number of components. The counts were tuned on errors for a given time."""
    transfers = transfers_for(rows)
    # Sorting costs much for each point, and pays with several columns. Few pairs are neighbours.
    sortings = min(1.0, 200 / (rows + 1)) * (0.05 if columns == 1 else min(k * k / 2 + 1, 40))
    sortings *= rows > 1
    peels = (min(sortings, 8.0) + 1) * (rows > 1 and columns > 1)
    # Without rows it would draw k straight from its prior, and leave the jumps untested.
    common = Plan(transfers=transfers, sortings=sortings, peels=peels, recount=float(rows > 0))
    if is_sketched(rows, columns):
        common = common._replace(transfers=1.0, sketched=rows / 60)
    if method == "birth-death":
        return common._replace(sortings=sortings * (columns > 1), duration=1.5)
    if common.sketched:
        return common._replace(births=0.3, splits=0.7)
    births, splits = (2.0, 2.0) if columns > 1 else (6.0, 3.0) if rows < 500 else (2.0, 7.0)
    return common._replace(births=births, splits=splits)
