"""What a chain needs from a family: the scores of the models that are one flip away.

A family provides a NamedTuple, its *neighbourhood*, and defines these functions for it. Its field
`scores` holds, for each block, the log evidence of the model with that block flipped, or -inf. The
entry after the last block is for the current model. Scores include any dilution.
"""

from typing import Any, Protocol

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.jit import Generic
from bayesavg.regression.space import ModelSpace

generic = Generic()


@generic.declare
def score_flips(near: Any, present: Bools, log_prior: Floats, first: int, stop: int) -> None:
    """Fill in `scores` for the blocks from `first` up to `stop` whose `log_prior` is above -inf."""


@generic.declare
def is_ready(near: Any, block: int) -> Any:
    """Whether `block` can enter without help from `Workshop.prepare`."""


@generic.declare
def flip(near: Any, block: int, enters: bool) -> None:
    """Move to the neighbouring model."""


@generic.declare
def add_coefficients(
    near: Any, present: Bools, masses: Floats, centre: Floats, sums: Floats
) -> None:
    """Add each coefficient's first two moments about `centre`, given that its block is in.

    They are weighted by the block's entry in `masses`. Every flip must just have been scored.
    """


def room_for(needed: int, space: ModelSpace) -> tuple[int, int]:
    """How many columns a model may then have, and how many one of its neighbours."""
    largest = min(space.max_columns, space.most_columns)
    room = min(max(16, 1 << (needed - 1).bit_length()), largest)
    return room, min(room + int(space.widths.max(initial=1)), largest)


class Workshop(Protocol):
    """The Python side of a neighbourhood. One serves one chain at a time."""

    near: Any

    def memory(self) -> Any:
        """What the chain's next workshop starts from."""

    def prepare(self, blocks: Ints, upcoming: Ints) -> None:
        """Get ready for `blocks` to enter and, if that is cheap, for `upcoming` ones."""
