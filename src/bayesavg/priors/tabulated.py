"""A user's density on g as a table, which can be saved where the function cannot."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.priors.coefficients import DensityOnG
from bayesavg.priors.quadrature import SCAN, g_at

_TOLERANCE = 1e-11
_MOST_HALVINGS, _MOST_NODES = 24, 2**17


@dataclass(frozen=True, eq=False)
class DensityTable:
    """A spline through asinh(log density), against log(g - lower) - log(upper - g).

    The asinh keeps relative accuracy in tails, where a log density can reach -1e200.
    """

    lower: float
    upper: float
    line: Floats
    values: Floats

    def __call__(self, g: Floats) -> Floats:
        line = _line_at(g, self.lower, self.upper)
        inside = np.clip(line, self.line[0], self.line[-1])
        return np.where(np.abs(line - inside) < 1, np.sinh(self.spline(inside)), -math.inf)

    @cached_property
    def spline(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(self.line, self.values)


def tabulated(prior: DensityOnG) -> DensityOnG:
    """The same prior with no function of the user's in it. Steps halve until the spline fits."""
    if isinstance(prior.log_density, DensityTable):
        return prior
    lower, upper = prior.lower, prior.upper

    def sample(line: Floats) -> tuple[Floats, Floats, Floats]:
        """The nearest points that g can represent, the values there, and their rounding error."""
        g = np.unique(g_at(line, lower, upper))
        with np.errstate(all="ignore"):
            values = np.arcsinh(np.broadcast_to(prior.log_density(g), g.shape))
        g, values = g[np.isfinite(values)], values[np.isfinite(values)]
        return _line_at(g, lower, upper), values, 1e-13 * g / np.minimum(g - lower, upper - g)

    line, values, _ = sample(SCAN)
    for _ in range(_MOST_HALVINGS):
        line, first = np.unique(line, return_index=True)
        table = DensityTable(lower, upper, line, values[first])
        middle, exact, rounding = sample((line[1:] + line[:-1]) / 2)
        missed = np.abs(table.spline(middle) - exact) > _TOLERANCE + rounding
        if not missed.any() or len(line) > _MOST_NODES:
            break
        line, values = np.append(line, middle[missed]), np.append(table.values, exact[missed])
    return DensityOnG(table, lower, upper)


def _line_at(g: Floats, lower: float, upper: float) -> Floats:
    return np.asarray(np.log(g - lower) - (np.log(upper - g) if upper < math.inf else 0.0))
