"""Whether one series of forecasts beats another."""

import math

import numpy as np

from bayesavg.core.arrays import Floats


def diebold_mariano(differences: Floats, horizon: int) -> float:
    """The two-sided p-value for a mean difference in loss of zero, or NaN if there is none.

    Errors `horizon` rows ahead overlap, so the variance sums that many autocovariances. The
    small-sample form is that of Harvey, Leybourne and Newbold (1997).
    """
    from scipy.special import stdtr

    n, centred = len(differences), differences - differences.mean()
    if n <= horizon or not centred.any():
        return math.nan
    centred /= (size := np.abs(centred).max())
    lags = np.arange(horizon)
    terms = np.array([centred[lag:] @ centred[: n - lag] for lag in lags]) * np.where(lags, 2, 1)
    # The plain sum can be negative; with Bartlett's weights it cannot.
    variance = (terms.sum() if terms.sum() > 0 else terms @ (1 - lags / horizon)) / n**2
    shrinkage = (n - horizon) * (n - horizon + 1) / n**2
    statistic = differences.mean() / size * math.sqrt(shrinkage / variance)
    return float(2 * stdtr(n - 1, -abs(statistic)))
