"""The distribution of a response under each of many posterior draws."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.families.least_squares import Linear
from bayesavg.regression.formula import Rows
from bayesavg.regression.outcomes import inverse_link

_EVERY = slice(None)


def functions_of(analysis: Analysis, rows: Rows, at: slice = _EVERY) -> Linear:
    """The linear predictors of some rows."""
    functions = analysis.family.linear(np.ones(len(rows.x[at])), rows.x[at])
    offset = 0.0 if rows.offset is None else rows.offset[at]
    return functions._replace(centre=functions.centre + offset)


@dataclass(frozen=True, eq=False)
class Replicator:
    """Methods give arrays (draw, row). The draws are independent, and the same for every row."""

    analysis: Analysis
    rows: Rows
    slopes: Floats
    flat: Floats
    """What each draw adds to the flat coefficients, on their orthonormal basis."""
    dispersion: Floats
    seed: int

    @classmethod
    def of(cls, analysis: Analysis, rows: Rows, draws: int, seed: int) -> Self:
        family, random = analysis.family, np.random.default_rng([seed, 5])
        slopes, dispersion = analysis.mixture.draw(draws, family.width, random)
        flat = np.zeros((draws, functions_of(analysis, rows, slice(0)).flat.shape[1]))
        if isinstance(family, Gaussian):
            flat = dispersion[:, None] * random.standard_normal(flat.shape)
            dispersion = dispersion * family.lengths[-1]
        return cls(analysis, rows, slopes, flat, dispersion[:, None], seed)

    def means(self, draws: slice, at: slice) -> Floats:
        """For a binomial response, of one trial."""
        functions, response = (
            functions_of(self.analysis, self.rows, at),
            self.analysis.family.response,
        )
        eta = self.slopes[draws] @ functions.slopes.T + self.flat[draws] @ functions.flat.T
        eta = functions.centre + functions.scale * eta
        return eta if response.family == "gaussian" else inverse_link(response, eta)

    def responses(self, draws: slice, at: slice) -> Floats:
        random = np.random.default_rng([self.seed, 6, draws.start or 0, at.start or 0])
        mean, spread = self.means(draws, at), self._spread(draws, at)
        family = self.analysis.family.response.family
        if family == "gaussian":
            return np.asarray(mean + spread * random.standard_normal(mean.shape))
        if family == "binomial":
            return random.binomial(self._trials(at).astype(np.int64), mean).astype(float)
        if family != "poisson":
            mean *= random.gamma(spread, 1 / spread, mean.shape)
        return mean if family == "gamma" else random.poisson(np.minimum(mean, 1e18)).astype(float)

    def log_likelihoods(self, draws: slice, at: slice) -> Floats:
        from scipy.special import gammaln

        assert self.rows.y is not None
        y, mean, spread = self.rows.y[at], self.means(draws, at), self._spread(draws, at)
        family = self.analysis.family.response.family
        if family == "gaussian":
            return np.asarray(-0.5 * ((y - mean) / spread) ** 2 - np.log(spread * math.tau**0.5))
        mean = mean.clip(1e-300, 1 - 1e-16 if family == "binomial" else 1e300)
        if family == "binomial":
            n = self._trials(at)
            ways = gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)
            return np.asarray(ways + y * np.log(mean) + (n - y) * np.log1p(-mean))
        if family == "poisson":
            return np.asarray(y * np.log(mean) - mean - gammaln(y + 1))
        if family == "gamma":
            ratio = spread * y / mean
            return np.asarray(spread * np.log(ratio) - ratio - np.log(y) - gammaln(spread))
        ways = gammaln(y + spread) - gammaln(spread) - gammaln(y + 1)
        return np.asarray(ways - spread * np.log1p(mean / spread) - y * np.log1p(spread / mean))

    def _trials(self, at: slice) -> Floats:
        return np.ones(1) if self.rows.trials is None else self.rows.trials[at]

    def _spread(self, draws: slice, at: slice) -> Floats:
        """Sigma, or the family's shape or size."""
        if self.rows.weights is None or not isinstance(self.analysis.family, Gaussian):
            return self.dispersion[draws]
        return np.asarray(self.dispersion[draws] / np.sqrt(self.rows.weights[at]))
