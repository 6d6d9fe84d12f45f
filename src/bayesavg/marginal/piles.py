"""Draws that rounding has put on a bound, where their true place is lost.

The integral is taken short of them, and dividing by the share of the draws in that region
then gives the whole.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.errors import InputError, Notice
from bayesavg.marginal.averages import chain_variance
from bayesavg.marginal.estimate import Estimate
from bayesavg.marginal.transforms import Transform

Decode = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Piles:
    lower: Floats
    upper: Floats
    clear: Bools
    """(chain, draw): which draws are in no pile."""

    @classmethod
    def find(cls, draws: Floats, transform: Transform) -> "Piles | None":
        rows = draws.reshape(-1, draws.shape[-1])
        lower, upper = (side * _limits(rows, side, transform) for side in (-1, 1))
        if np.isinf([lower, upper]).all():
            return None
        clear = ((lower <= draws) & (draws <= upper)).all(axis=-1)
        if clear.mean() < 0.5:
            raise InputError(
                f"{1 - clear.mean():.0%} of the draws are on a bound, so their true values are "
                "lost. Sample the parameter's logarithm or logit, and give the density of that."
            )
        return cls(lower, upper, np.asarray(clear))

    def short_of(self, decode: Decode) -> Decode:
        def decode_short(free: Floats) -> tuple[Floats, Floats]:
            values, logs = decode(free)
            is_clear = ((self.lower <= values) & (values <= self.upper)).all(axis=1)
            return values, np.where(is_clear, logs, -math.inf)

        return decode_short

    def whole(self, estimate: Estimate) -> Estimate:
        share = float(self.clear.mean())
        variance = chain_variance(self.clear / share)
        text = f"{(~self.clear).sum():,} draws are on a bound. They count by their share alone."
        return over_share(estimate, math.log(share), variance, Notice(text, "draws-on-bound"))


def over_share(estimate: Estimate, log_share: float, variance: float, notice: Notice) -> Estimate:
    """The estimate divided by a share, whose log has this variance."""
    return dataclasses.replace(
        estimate,
        log_evidence=estimate.log_evidence - log_share,
        error=estimate.error and math.sqrt(estimate.error**2 + variance),
        notices=(*estimate.notices, notice),
    )


def _limits(rows: Floats, side: int, transform: Transform) -> Floats:
    """In side x draws, the point halfway from each column's pile to the next draw; else inf."""
    outward = np.array(side * rows.T, order="C")
    extremes = outward.max(axis=1)
    hairs = 4 * np.spacing(np.abs(extremes)) + 1e-300
    pushed = rows[outward.argmax(axis=1)] + side * np.diag(hairs)
    ends = np.full(len(extremes), math.inf)
    for column in np.flatnonzero(~transform.contains(pushed)):
        is_clear = outward[column] < extremes[column] - hairs[column]
        last = outward[column].max(where=is_clear, initial=-np.finfo(float).max)
        ends[column] = last / 2 + extremes[column] / 2
    return ends
