"""How much of each move a sweep makes. It is fixed before the run, and depends on no state."""

from typing import NamedTuple

METHODS = ("split-merge", "birth-death")


class Plan(NamedTuple):
    """Mean numbers of attempts. With none, the number of components stays."""

    births: float = 0.0
    splits: float = 0.0
    transfers: float = 0.0
    sortings: float = 0.0
    duration: float = 0.0
    """Of the birth-death process."""


def transfers_for(rows: int) -> float:
    """They matter more as the rows grow, since Gibbs steps then shrink."""
    return min(rows / 3_000, 12.0)


def plan_for(method: str, rows: int, columns: int, k: int) -> Plan:
    """`k` is the likely number of components. The counts were tuned on errors for a given time."""
    transfers = transfers_for(rows)
    # Sorting costs much for each point, and pays with several columns. Few pairs are neighbours.
    sortings = min(1.0, 200 / (rows + 1)) * (0.05 if columns == 1 else min(k * k / 2 + 1, 40))
    sortings *= rows > 1
    if method == "birth-death":
        return Plan(transfers=transfers, sortings=sortings * (columns > 1), duration=1.5)
    if columns > 1:
        return Plan(2.0, 2.0, transfers, sortings)
    return (
        Plan(6.0, 3.0, transfers, sortings) if rows < 500 else Plan(2.0, 7.0, transfers, sortings)
    )
