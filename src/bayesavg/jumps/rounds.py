"""Runs a sampler for longer and longer until its error is small enough."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from bayesavg.core.checks import number_between, whole_number
from bayesavg.core.errors import Notice

_MARGIN, _LEAST_GROWTH, _MOST_GROWTH = 1.3, 1.5, 8.0


class Round(Protocol):
    @property
    def error(self) -> float:
        """What `precision` bounds."""

    @property
    def agreed(self) -> bool:
        """Whether the chains describe one distribution, so that the error can be believed."""


Result = TypeVar("Result", bound=Round)


@dataclass(frozen=True)
class Controls:
    precision: float
    max_steps: int
    """Over all chains and rounds."""
    chains: int
    seed: int

    def __post_init__(self) -> None:
        number_between("precision", self.precision, 0, 1)
        whole_number("chains", self.chains, 2)
        whole_number("max_steps", self.max_steps, 200 * self.chains)
        whole_number("seed", self.seed, 0)


def until_precise(
    run: Callable[[int], Result], length: int, controls: Controls
) -> tuple[Result, list[Notice]]:
    """`run(length)` continues every chain. Only the last round counts: the others are warm-up.

    So a slow start is forgotten, and each round's length is fixed before it begins.
    """
    left = controls.max_steps // controls.chains
    length = min(length, left // 2)
    run(length // 2)
    left -= length // 2
    while True:
        result, left = run(length), left - length
        if result.agreed and result.error <= controls.precision:
            return result, []
        if left < _LEAST_GROWTH * length:
            return result, [_unfinished(result, controls)]
        growth = _MARGIN * (result.error / controls.precision) ** 2 if result.agreed else 3
        length = int(length * min(max(growth, _LEAST_GROWTH), _MOST_GROWTH))
        if left < (1 + _LEAST_GROWTH) * length:  # No later round would fit, so spend the rest now.
            length = min(left, 2 * length)


def _unfinished(result: Round, controls: Controls) -> Notice:
    problem = (
        f"The Monte Carlo error is {result.error:.2g}, above the precision of "
        f"{controls.precision:g} that was asked for."
        if result.agreed
        else "The chains disagree or seldom move, so the results and their errors may be far out."
    )
    remedy = f"Raise max_steps from {controls.max_steps:,}."
    return Notice(f"{problem} {remedy}", "not-converged", doubtful=True)
