"""Runs a sampler for longer and longer until its error is small enough."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from bayesavg.core.checks import number_between, whole_number
from bayesavg.core.errors import Notice

_MARGIN, _LEAST_GROWTH, _MOST_GROWTH = 1.2, 1.4, 4.0
_SHORTEST = 40


class Round(Protocol):
    @property
    def error(self) -> float:
        """What `precision` bounds."""

    @property
    def agreed(self) -> bool:
        """Whether the chains describe one distribution, so that the error can be believed."""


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


def until_precise[Result: Round](
    run: Callable[[int, bool], Result], length: int, controls: Controls
) -> tuple[Result, list[Notice]]:
    """`run(length, adding)` continues every chain, and describes all the steps that count.

    Those are the new ones, and, if `adding`, the ones that it last described. So whatever came
    before the chains agreed is warm-up, and a slow start is forgotten.
    """
    left = controls.max_steps // controls.chains
    length = min(length, left // 2)
    run(length // 2, False)
    left, counted = left - length // 2, 0
    while True:
        result = run(length, counted > 0)
        if result.agreed and result.error <= controls.precision:
            return result, []
        left, counted = left - length, counted + length
        if result.agreed:
            growth = _MARGIN * (result.error / controls.precision) ** 2
            length = int(counted * (min(max(growth, _LEAST_GROWTH), _MOST_GROWTH) - 1))
            least = max(counted // 8, _SHORTEST)
        else:
            length, least, counted = 3 * counted, counted, 0
        if left < least:
            return result, [_unfinished(result, controls)]
        length = min(max(length, least), left)


def _unfinished(result: Round, controls: Controls) -> Notice:
    problem = (
        f"The Monte Carlo error is {result.error:.2g}, above the precision of "
        f"{controls.precision:g} that was asked for."
        if result.agreed
        else "The chains disagree or seldom move, so the results and their errors may be far out."
    )
    remedy = f"Raise max_steps from {controls.max_steps:,}."
    return Notice(f"{problem} {remedy}", "not-converged", doubtful=True)
