"""The distribution of a response under each of many posterior draws."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.regression import densities
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.estimates import Columns, Request
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.formula import Rows
from bayesavg.regression.outcomes import inverse_link
from bayesavg.regression.students import chunks, functions_of, students, thinned

_EVERY = slice(None)
_CELLS_PER_CHUNK = 2**20
_MOST_DENSITY_ERROR = 0.03
"""A log density whose Monte Carlo error is larger is found by quadrature instead."""
_FEWEST_MODELS, _MOST_MODELS, _MODEL_ROWS = 32, 1024, 2**12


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
        functions = functions_of(self.analysis, self.rows, at)
        response = self.analysis.family.response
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
        assert self.rows.y is not None
        family, mean = self.analysis.family.response.family, self.means(draws, at)
        spread, trials = self._spread(draws, at), self._trials(at)
        return densities.log_likelihood(family, self.rows.y[at], mean, spread, trials)

    def describe(self, request: Request) -> Columns:
        """The sd and interval of each row's response."""
        names = ["sd"] if request.level is None else ["sd", "lower", "upper"]
        table = np.zeros((len(names), len(self.rows.x)))
        for at in self.blocks():
            values = np.ascontiguousarray(self.responses(_EVERY, at).T)
            size = np.maximum(values.max(axis=1), np.finfo(float).tiny)
            table[0, at] = size * (values / size[:, None]).std(axis=1)
            if request.level is not None:
                table[1:, at] = np.quantile(values, request.tails, 1, method="inverted_cdf")
        return dict(zip(names, table, strict=True))

    def log_densities(self) -> Floats:
        """Of each row's response under a generalised model, averaged over its posterior."""
        logs, errors = np.zeros((2, len(self.rows.x)))
        for at in self.blocks():
            each = np.nan_to_num(self.log_likelihoods(_EVERY, at))
            terms = np.exp(each - (peaks := each.max(axis=0)))
            logs[at] = peaks + np.log(means := terms.mean(axis=0))
            errors[at] = terms.std(axis=0) / means / len(terms) ** 0.5
        if len(rough := np.flatnonzero(errors > _MOST_DENSITY_ERROR)):
            logs[rough] = self._integrated(rough)
        return logs

    def blocks(self) -> Iterator[slice]:
        """Of as many rows as can be drawn at a time."""
        return chunks(len(self.rows.x), 1 + _CELLS_PER_CHUNK // len(self.slopes))

    def _integrated(self, positions: Ints) -> Floats:
        from scipy.special import logsumexp

        assert self.rows.y is not None
        most = min(max(_MODEL_ROWS // len(positions), _FEWEST_MODELS), _MOST_MODELS)
        mixture, response, logs = thinned(self.analysis, most), self.analysis.family.response, []
        for at in (slice(position, position + 1) for position in positions.tolist()):
            mixed = students(self.analysis, mixture, functions_of(self.analysis, self.rows, at))
            each = densities.integrated(response, mixed, self.rows.y[at], self._trials(at))
            logs.append(logsumexp(each, b=mixed.weight))
        return np.array(logs)

    def _trials(self, at: slice) -> Floats:
        return np.ones(1) if self.rows.trials is None else self.rows.trials[at]

    def _spread(self, draws: slice, at: slice) -> Floats:
        """Sigma, or the family's shape or size."""
        if self.rows.weights is None or not isinstance(self.analysis.family, Gaussian):
            return self.dispersion[draws]
        return np.asarray(self.dispersion[draws] / np.sqrt(self.rows.weights[at]))
