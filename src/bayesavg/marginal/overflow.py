"""Excuses a likelihood whose arithmetic breaks down where there is no mass to lose.

Heavy tails reach values at which a sound formula gives inf - inf, or 0 x log 0. Such a point counts
as zero likelihood if it lies far from both the prior and the posterior. Any other is a fault.
"""

import math
from functools import cached_property

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import Notice
from bayesavg.marginal.calls import LogFunction
from bayesavg.marginal.mixture_fit import first_guess
from bayesavg.marginal.prior import Prior

_PRIOR_SDS = 4.0
_MARGIN = 0.2
"""Of the range of the posterior draws, on each side: to about five sds, if they are normal."""


class Overflows:
    def __init__(self, prior: Prior, function: LogFunction) -> None:
        self._prior, self._function, self._excused = prior, function, list[Floats]()

    def excuse(self, values: Floats) -> None:
        """Keeps these points, at which the likelihood failed. Raises if one is near the prior."""
        self._refuse(values, *self._prior_bulk)
        self._excused.append(values)

    def notices(self, draws: Floats | None) -> tuple[Notice, ...]:
        """Raises the first failure that lay near these posterior draws, if there was one."""
        if not self._excused:
            return ()
        excused = np.vstack(self._excused)
        if draws is None:
            self._refuse(excused, -math.inf, math.inf)
        else:
            low, high = np.quantile(self._prior.encode(draws), [0, 1], axis=0)
            self._refuse(excused, low - _MARGIN * (high - low), high + _MARGIN * (high - low))
        text = (
            f"The log likelihood failed at {len(excused):,} points far from both prior and "
            f"posterior, such as {self._prior.layout.show(excused[0])}. It counts as -inf there."
        )
        return (Notice(text, "overflow"),)

    @cached_property
    def _prior_bulk(self) -> tuple[Floats, Floats]:
        rough = first_guess(self._prior.sample_free(np.random.default_rng(0), 4000))
        reach = _PRIOR_SDS * rough.factors[0].diagonal()
        return rough.means[0] - reach, rough.means[0] + reach

    def _refuse(self, values: Floats, low: Floats | float, high: Floats | float) -> None:
        free = self._prior.encode(values)
        if (within := ~((free < low) | (free > high)).any(axis=1)).any():
            self._function.fail(values[within][0])
