"""Monotone maps that give standard normal noise the skew and the tails of some residuals."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import ndtri

from bayesavg.core.arrays import Floats
from bayesavg.marginal.triangular import Margin

_DEGREE = 6
_CLEAR = np.array([0, 0, 1.5, 2.5, 3, 3, 3])
"""In standard errors, how clear a departure from the normal shape must be. Skew is expected."""
_KNOTS = np.linspace(-6, 6, 97)
_MIDDLES = (_KNOTS[1:] + _KNOTS[:-1]) / 2
_STEP = _KNOTS[1] - _KNOTS[0]
_TRUSTED = 2.5
_LEAST_SLOPE = 0.03
_FATTEN, _CAUTION = 0.5, 0.8
_ALL_BENT_UP_TO = 16
"""With more rows than this, the heavier tails that each could afford make no difference."""
_ORDERS = np.arange(_DEGREE + 1)
_NORMS = np.sqrt([math.factorial(order) for order in _ORDERS])


@dataclass(frozen=True, slots=True)
class Bends:
    """Piecewise linear maps, for some rows of an array of noise."""

    margins: dict[int, Margin]
    """For each row that is bent."""

    @classmethod
    def fit(cls, residuals: Floats, effective_size: float) -> "Bends":
        """Expand each row's quantile function in Hermite polynomials, up to its last clear term.

        The rows have mean zero and variance one. Past the draws, the slope grows: a proposal with
        tails too heavy loses little, and one with tails too light understates its error.
        """
        terms = np.sort(residuals, axis=1) @ _projection(residuals.shape[1]).T
        is_clear = terms**2 * effective_size * (_ORDERS + 1) > _CLEAR**2
        degrees = (is_clear * _ORDERS).max(axis=1).clip(1)
        inner = np.clip(_MIDDLES, -_TRUSTED, _TRUSTED)
        derivatives = hermevander(inner, _DEGREE - 1) * _ORDERS[1:] / _NORMS[1:]
        growth = 1 + _FATTEN / len(residuals) * (_MIDDLES - inner) ** 2
        growth *= 1 + _CAUTION * _MIDDLES**2 / math.sqrt(effective_size * len(residuals))
        margins = {}
        for row in np.flatnonzero((degrees > 1) | (len(residuals) <= _ALL_BENT_UP_TO)).tolist():
            kept = np.where(degrees[row] >= _ORDERS, terms[row], 0)
            slopes = np.maximum(derivatives @ kept[1:], _LEAST_SLOPE) * growth
            rise = np.append(0, np.cumsum(slopes) * _STEP)
            shift = kept[0] - np.average(rise, weights=np.exp(-(_KNOTS**2) / 2))
            margins[row] = Margin(rise + shift, _KNOTS)
        return cls(margins)

    def apply(self, noise: Floats) -> tuple[Floats, Floats]:
        """The bent rows, and the log of each column's stretch."""
        return self._mapped(noise, Margin.backward)

    def undo(self, bent: Floats) -> tuple[Floats, Floats]:
        """The noise that `apply` would bend to this, and the same stretch."""
        return self._mapped(bent, Margin.forward)

    def _mapped(
        self, rows: Floats, way: Callable[[Margin, Floats], tuple[Floats, Floats]]
    ) -> tuple[Floats, Floats]:
        rows, stretch = np.array(rows, order="C"), np.zeros(rows.shape[1])
        for row, margin in self.margins.items():
            rows[row], log_slopes = way(margin, rows[row])
            stretch += log_slopes
        return rows, stretch


@functools.lru_cache(maxsize=4)
def _projection(count: int) -> Floats:
    """Takes sorted values to their least-squares coefficients on the normal scores."""
    basis = hermevander(ndtri((np.arange(count) + 0.5) / count), _DEGREE) / _NORMS
    return np.asarray(np.linalg.solve(basis.T @ basis, basis.T))
