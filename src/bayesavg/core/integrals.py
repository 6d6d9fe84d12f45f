"""Many integrals at once, by adaptive quadrature."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.weights import add_up

# Chebyshev points include the ends, so a step near a panel's edge cannot go unseen.
_NODES = chebyshev.chebpts2(25)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_WEIGHTS = chebyshev.chebval(1, chebyshev.chebint(_TO_SERIES, lbnd=-1))
_TOLERANCE = 1e-7
"""On the series' last terms. The integral's own relative error is usually far smaller."""
_DEEPEST = 40


def integrate_panels(
    integrand: Callable[[Ints, Floats], Floats], starts: Floats, ends: Floats, count: int
) -> Floats:
    """Integrals of `count` non-negative functions. Panel i adds to integral i % count.

    `integrand(panels, points)` is given points of shape (node, panel).
    """
    panels, totals = np.arange(len(starts)), np.zeros(count)
    for depth in range(_DEEPEST + 1):
        middles, radii, owners = (starts + ends) / 2, (ends - starts) / 2, panels % count
        values = integrand(panels, middles + radii * _NODES[:, None]) * radii
        parts, errors = _WEIGHTS @ values, abs(_TO_SERIES[-3:] @ values).max(axis=0)
        estimates = totals + add_up(owners, parts, count)
        split = (errors > _TOLERANCE * estimates[owners]) & (depth < _DEEPEST)
        totals += add_up(owners[~split], parts[~split], count)
        if not split.any():
            break
        panels = np.tile(panels[split], 2)
        starts = np.concatenate([starts[split], middles[split]])
        ends = np.concatenate([middles[split], ends[split]])
    return totals
