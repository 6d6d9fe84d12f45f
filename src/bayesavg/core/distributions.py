"""The mixture distribution that every forecast takes the form of."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.components import Components, Normal, Parameter
from bayesavg.core.integrals import integrate_panels
from bayesavg.core.quantiles import refine_quantiles

_BLOCK = 1 << 15
"""Component values held at once, which keeps them in the cache."""
_MOST_IN_PAIRS = 96
"""Beyond this many normal components, quadrature beats the CRPS's sum over pairs."""
_TAIL = 1e-10
_TINY = 1e-300


@dataclass(frozen=True)
class Mixture:
    """One distribution for each row: weighted components, and perhaps a mass at zero.

    Points broadcast against the rows along their last axis, so x[:, None] gives (point, row).
    A row of NaN weights is a missing forecast, and gives NaN. A component of zero weight must still
    have valid parameters.
    """

    weights: Floats
    """(row, component). With `zero`, each row sums to one."""
    components: Components
    zero: Floats | None = None
    """The mass at zero in each row, for components that are never negative."""

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Any) -> Self:
        """The rows that a slice, a mask or an array of positions picks."""
        components = self.components.take(self.weights.shape, rows)
        zero = None if self.zero is None else self.zero[rows]
        return type(self)(self.weights[rows], components, zero)

    def mean(self) -> Floats:
        return self._average(self.components.moments()[0])

    def sd(self) -> Floats:
        means, variances = self.components.moments()
        mean = self._average(means)
        spread = np.where(np.isinf(variances), np.inf, variances + (means - mean[:, None]) ** 2)
        return np.sqrt(self._average(spread) + self._zero * np.nan_to_num(mean) ** 2)

    def cdf(self, x: Parameter) -> Floats:
        """P(X <= x)."""
        smooth = self._at(x, lambda part, x: part._average(part.components.cdf(x[:, None])))
        return np.minimum(smooth + self._zero * np.greater_equal(x, 0), 1)

    def exceedance(self, x: Parameter) -> Floats:
        """P(X > x)."""
        smooth = self._at(x, lambda part, x: part._average(part.components.exceedance(x[:, None])))
        return np.minimum(smooth + self._zero * np.less(x, 0), 1)

    def log_density(self, x: Parameter) -> Floats:
        """At zero, the log of the mass there, if the mixture has one."""
        with np.errstate(divide="ignore", invalid="ignore"):
            smooth = self._at(x, Mixture._log_density)
            if self.zero is None:
                return smooth
            return np.where(np.equal(x, 0), np.log(self.zero), smooth)

    def density(self, x: Parameter) -> Floats:
        return np.exp(self.log_density(x))

    def quantile(self, probability: Parameter) -> Floats:
        """For probabilities strictly between 0 and 1."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return self._at(probability, Mixture._quantile)

    def crps(self, observed: Parameter) -> Floats:
        """The continuous ranked probability score: the integral of (F(x) - [x >= observed])^2."""
        in_pairs = isinstance(self.components, Normal) and self.weights.shape[1] <= _MOST_IN_PAIRS
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._at(observed, Mixture._crps_in_pairs if in_pairs else Mixture._crps)

    def pit(self, observed: Floats, seed: int = 0) -> Floats:
        """F(observed), drawn uniformly over the jump at zero. Uniform if the forecast is right."""
        values = self.cdf(observed)
        if self.zero is None:
            return values
        return values * np.where(observed == 0, np.random.default_rng(seed).random(values.shape), 1)

    def sample(self, draws: int, seed: int = 0) -> Floats:
        """(draw, row)."""
        rng, (rows, count) = np.random.default_rng(seed), self.weights.shape
        # Shifting each row's cumulative weights by its number makes one sorted list of them all.
        ends = np.cumsum(np.nan_to_num(self.weights), axis=1).clip(max=1)
        if self.zero is None:
            ends[:, -1] = 1
        row = np.arange(rows)[:, None]
        place = np.searchsorted((ends + row).ravel(), rng.random((rows, draws)) + row, "right")
        chosen = place - row * count
        picked = self.components.take((rows, count), (row, np.minimum(chosen, count - 1)))
        values = picked.quantile(rng.random((rows, draws)).clip(_TINY))
        if self.zero is not None:
            values[chosen >= count] = 0
        return np.where(np.isnan(self.weights[:, :1]), np.nan, values).T

    @property
    def _zero(self) -> Parameter:
        return 0.0 if self.zero is None else self.zero

    def _average(self, values: Any) -> Floats:
        if not np.isfinite(values).all():
            values = np.where(self.weights > 0, values, 0)
        return np.asarray(np.vecdot(self.weights, np.broadcast_arrays(values, self.weights)[0]))

    def _at(self, points: Parameter, function: Callable[[Any, Floats], Floats]) -> Floats:
        """Call `function` on blocks of rows, with one point for each."""
        x, rows = np.broadcast_arrays(np.asarray(points, float), np.arange(len(self)))
        result = np.full(x.shape, np.nan)
        if not (held := (self.weights > 0).any(axis=0)).all() and held.any():
            components = self.components.take(self.weights.shape, (slice(None), held))
            return Mixture(self.weights[:, held], components, self.zero)._at(points, function)
        known = np.flatnonzero(~np.isnan(x + self.weights[:, 0]))
        size = max(_BLOCK // self.weights.shape[1], 1)
        for start in range(0, len(known), size):
            block = known[start : start + size]
            result.flat[block] = function(self.take(rows.flat[block]), x.flat[block])
        return result

    def _log_density(self, x: Floats) -> Floats:
        logs = np.log(self.weights) + self.components.log_density(x[:, None])
        logs[self.weights == 0] = -np.inf
        largest = np.nan_to_num(logs.max(axis=1), posinf=0, neginf=0)
        return np.asarray(largest + np.log(np.exp(logs - largest[:, None]).sum(axis=1)))

    def _to_line(self, x: Floats) -> Floats:
        return np.log(np.maximum(x, _TINY)) if self.components.logarithmic else x

    def _from_line(self, u: Floats) -> tuple[Floats, Parameter]:
        """The point, and its derivative."""
        return (x := np.exp(u), x) if self.components.logarithmic else (u, 1.0)

    def _bracket(self, probability: Parameter) -> tuple[Floats, Floats, Floats]:
        """The least, the mean and the greatest of the components' quantiles, on the line."""
        each = self._to_line(self.components.quantile(probability)) + np.zeros_like(self.weights)
        counts = self.weights >= self.weights.max(axis=1, keepdims=True) * 1e-20
        low = each.min(axis=1, where=counts, initial=np.inf)
        high = each.max(axis=1, where=counts, initial=-np.inf)
        middle = self._average(each) / self.weights.sum(axis=1)
        return low, np.fmin(np.fmax(middle, low), high), high

    def _quantile(self, probability: Floats) -> Floats:
        wet = probability > self._zero
        within = np.where(wet, (probability - self._zero) / (1 - self._zero), 0.5)[:, None]
        low, start, high = np.array(self._bracket(within))[..., None]
        width = np.where(wet[:, None], high - low, np.nan)  # NaN leaves a row alone.
        smooth = Mixture(self.weights / self.weights.sum(axis=1, keepdims=True), self.components)

        def evaluate(rows: Ints, u: Floats) -> tuple[Floats, Floats]:
            part, (x, stretch) = smooth.take(rows), self._from_line(u[:, 0])
            return part.cdf(x)[:, None], (part.density(x) * stretch)[:, None]

        # The margin lets Newton's steps overshoot a quantile that lies at an end.
        bracket = low - width / 16, start, high + width / 16
        found = refine_quantiles(evaluate, within, bracket, width, 1e-12)[:, 0]
        return np.where(wet, self._from_line(found)[0], 0.0)

    def _crps_in_pairs(self, observed: Floats) -> Floats:
        """E|X - y| - E|X - X'|/2, in closed form (Grimit et al. 2006)."""
        w, means, variances = np.broadcast_arrays(self.weights, *self.components.moments())
        score = self._average(_mean_distance(means - observed[:, None], variances))
        score -= self._average(w * np.sqrt(variances / math.pi))
        for k in range(1, w.shape[1]):
            apart = _mean_distance(
                means[:, :k] - means[:, [k]], variances[:, :k] + variances[:, [k]]
            )
            score -= w[:, k] * np.vecdot(w[:, :k], apart)
        return score

    def _crps(self, observed: Floats) -> Floats:
        """By quadrature on each side of the observation, in a variable that pulls the tails in."""
        low, high = self._bracket(_TAIL)[0], self._bracket(1 - _TAIL)[2]
        left, right = self._bracket(0.25)[1], self._bracket(0.75)[1]
        centre, width = (left + right) / 2, np.maximum(2 * (right - left), _TINY)
        cuts = np.stack([low, np.clip(self._to_line(observed), low, high), high])
        edges, count = np.arcsinh((cuts - centre) / width), len(self)

        def integrand(panels: Ints, t: Floats) -> Floats:
            rows = panels % count
            x, stretch = self._from_line(centre[rows] + width[rows] * np.sinh(t))
            gap = self.take(rows).cdf(x) - (panels >= count)
            return np.asarray(gap**2 * stretch * width[rows] * np.cosh(t))

        sides = integrate_panels(integrand, edges[:2].ravel(), edges[1:].ravel(), count)
        first, last = self._from_line(low)[0], self._from_line(high)[0]
        # Below the components, F is the mass at zero.
        origin = np.where(np.greater(self._zero, 0), 0, first)
        cut = np.clip(observed, origin, first)
        flat = self._zero**2 * (cut - origin) + (1 - self._zero) ** 2 * (first - cut)
        return np.asarray(sides + flat + abs(observed - np.clip(observed, origin, last)))


def crps_of_samples(samples: Floats, observed: Floats) -> Floats:
    """The CRPS of the empirical distribution of each row of `samples`. NaN marks an absent one."""
    ordered = np.sort(samples - observed[:, None], axis=1)
    count = np.count_nonzero(~np.isnan(ordered), axis=1)[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        rank = (2 * np.arange(samples.shape[1]) + 1 - count) / count
        return np.asarray(np.nansum(abs(ordered) - rank * ordered, axis=1) / count[:, 0])


def _mean_distance(mean: Floats, variance: Floats) -> Floats:
    """E|Z| for a normal Z."""
    root = np.sqrt(2 * variance)
    z = mean / root
    return np.asarray(mean * special.erf(z) + root * np.exp(-z * z) / math.sqrt(math.pi))
