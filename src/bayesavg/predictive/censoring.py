"""The Brier score of survival curves, weighted for censoring (Graf et al. 1999)."""

from typing import NamedTuple, Self

import numpy as np

from bayesavg.core.arrays import Floats

_LEVELS = np.arange(1, 10) / 10


class Horizons(NamedTuple):
    """The times at which curves are judged, and the Kaplan-Meier curve of censoring."""

    times: Floats
    steps: Floats
    uncensored: Floats
    """The chance of being uncensored before the first step, and after each."""

    @classmethod
    def of(cls, time: Floats, status: Floats) -> Self:
        steps, place, rows = np.unique(time, return_inverse=True, return_counts=True)
        censored = np.bincount(place, status == 0)
        # At a tie the events come first, so they are no longer at risk of being censored.
        at_risk = len(time) - np.cumsum(rows) + censored
        uncensored = np.cumprod(np.append(1.0, 1 - censored / np.maximum(at_risk, 1)))
        times = np.quantile(time[status > 0], _LEVELS, method="inverted_cdf")
        return cls(times, steps, uncensored)

    def residuals(self, survival: Floats, time: Floats, status: Floats) -> Floats:
        """By (row, time), given the curves at those times. Their mean square is the score."""
        alive = time[:, None] > self.times
        at_event = self.uncensored[np.searchsorted(self.steps, time)]
        at_times = self.uncensored[np.searchsorted(self.steps, self.times, "right")]
        chance = np.where(alive, at_times, at_event[:, None])
        is_known = alive | (status[:, None] > 0)
        return np.asarray(is_known * (alive - survival) / np.sqrt(chance))
