"""An approximation to a posterior: a mixture, in straightened coordinates if they fit better."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.weights import thin
from bayesavg.marginal.mixture import SkirtedNormals
from bayesavg.marginal.mixture_fit import component_price, refit
from bayesavg.marginal.straightening import Straightening
from bayesavg.marginal.straightening_fit import fit_straightening, parameter_count
from bayesavg.marginal.target import effective_count

# Light components cover the tails, where too few points cost more than too many.
_FLATTENING = 0.8
# A map that follows a trend is worth this much in mean log density, for its reach into the tails.
_REACH = 0.3
_FEELER_SHARE, _FEELER_LENGTH, _MOST_FEELERS = 0.12, 4.0, 8


@dataclass(frozen=True)
class Proposal:
    plain: SkirtedNormals
    """Fitted to the points as they are."""
    straightening: Straightening | None = None
    straight: SkirtedNormals | None = None
    """Fitted to the straightened points."""
    straightened: bool = False
    """Which of the two serves."""

    @cached_property
    def mixture(self) -> SkirtedNormals:
        """In straightened coordinates it has feelers: components that are long in one parent.

        A fit to points that stop short of a funnel's neck would else confirm itself for ever.
        """
        if not (self.straightened and self.straightening and self.straight):
            return self.plain
        parents = Counter(self.straightening.parents).most_common(_MOST_FEELERS)
        if not parents:
            return self.straight
        (places, children), d = np.array(parents).T, self.plain.dimension
        lengths = 1 + (_FEELER_LENGTH - 1) * np.eye(d)[places]
        feelers = SkirtedNormals(
            children / children.sum(), 0 * lengths, lengths[:, None] * np.eye(d)
        )
        return SkirtedNormals.joined([self.straight, feelers], [1 - _FEELER_SHARE, _FEELER_SHARE])

    @property
    def rivals(self) -> list[Self]:
        """The fit that does not serve, if there are two."""
        return [replace(self, straightened=not self.straightened)] if self.straightening else []

    def forward(self, points: Floats) -> tuple[Floats, Floats | float]:
        """Points in the mixture's coordinates, and the log Jacobian."""
        if self.straightened and self.straightening:
            return self.straightening.forward(points)
        return points, 0.0

    def backward(self, inner: Floats) -> Floats:
        if self.straightened and self.straightening:
            return self.straightening.backward(inner)
        return inner

    def log_density(self, points: Floats) -> Floats:
        inner, log_jacobian = self.forward(points)
        return np.fmax(self.mixture.log_density(inner) + log_jacobian, -1e300)

    def from_uniforms(self, uniforms: Floats) -> Floats:
        return self.backward(self.mixture.from_uniforms(uniforms))

    def adapted(self, points: Floats, weights: Floats, rounds: int, straighten: bool) -> Self:
        """Fitted again, to these weighted points."""
        (points, weights), d = _distinct(points, weights), points.shape[1]
        plain = refit(self.plain, points, weights, rounds // 2 if self.straightened else rounds)
        unbent = type(self)(plain.flattened(_FLATTENING))
        if not (straighten or self.straightened):
            return unbent
        rows, shares = thin(weights, 6000 + 200 * min(d, 50), 0.5)
        if not (straightening := fit_straightening(points[rows], shares / shares.sum())):
            return unbent
        inner, log_jacobian = straightening.forward(points)
        start = self.straight or SkirtedNormals(np.ones(1), np.zeros((1, d)), np.eye(d)[None])
        straight = refit(start, inner, weights, rounds)

        gain = weights @ (straight.log_density(inner) + log_jacobian - plain.log_density(points))
        price = parameter_count(straightening) + (len(straight) - len(plain)) * component_price(d)
        gain += _REACH * bool(straightening.parents) - price / effective_count(weights)
        return type(self)(
            unbent.plain, straightening, straight.flattened(_FLATTENING), bool(gain > 0)
        )


def _distinct(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Without negligible points, and with repeats merged, which would pass for more evidence."""
    rows = np.flatnonzero(weights > 1e-9 * weights.max())
    keys = points[rows].sum(axis=1)
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(places, weights[rows])
    return points[rows[firsts]], totals / totals.sum()
