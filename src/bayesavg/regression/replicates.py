"""The distribution of a response under each of many posterior draws."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.regression import densities
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.estimates import Request
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.formula import Rows
from bayesavg.regression.outcomes import inverse_link
from bayesavg.regression.students import chunks, functions_of, students, take, thinned

_EVERY = slice(None)
_CELLS_PER_CHUNK, _CELLS_IN_CACHE = 2**20, 2**16
_FIRST_DRAWS, _FIRST_ERROR = 2_000, 0.003
"""So many draws settle a log density, if its Monte Carlo error is then no larger."""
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

    def describe(self, request: Request) -> Floats:
        """The sd of each row's response, and the ends of any interval."""

        def work(at: slice, report: Report) -> Floats:
            values = np.ascontiguousarray(self.responses(_EVERY, at).T)
            size = np.maximum(values.max(axis=1), np.finfo(float).tiny)
            found = [size * (values / size[:, None]).std(axis=1)]
            if request.level is not None:
                found += [*np.quantile(values, request.tails, 1, method="inverted_cdf")]
            report(len(values))
            return np.array(found)

        return self._by_block(work, self.blocks())

    def log_densities(self) -> Floats:
        """Of each row's response under a generalised model, averaged over its posterior."""
        if not len(self.rows.x):
            return np.zeros(0)
        logs, errors = self._averaged(min(_FIRST_DRAWS, len(self.slopes)))
        # The draws may have missed an unlikely model that fits a surprising response perfectly.
        is_surprising = self._highest() - logs > np.log(_FIRST_ERROR * _FIRST_DRAWS)
        rough = np.flatnonzero((errors > _FIRST_ERROR) | is_surprising)
        if len(rough) and len(self.slopes) > _FIRST_DRAWS:
            part = replace(self, rows=take(self.rows, rough))
            logs[rough], errors[rough] = part._averaged(len(self.slopes))
        if len(rough := np.flatnonzero(errors > _MOST_DENSITY_ERROR)):
            logs[rough] = self._integrated(rough)
        return np.asarray(logs)

    def blocks(self) -> Iterator[slice]:
        """Of as many rows as can be drawn at a time."""
        return chunks(len(self.rows.x), 1 + _CELLS_PER_CHUNK // len(self.slopes))

    def _averaged(self, draws: int) -> Floats:
        """Log densities from so many draws, and their errors."""

        def work(at: slice, report: Report) -> Floats:
            each = np.fmax(self.log_likelihoods(slice(draws), at), -1e300)
            terms = np.exp(each - (peaks := each.max(axis=0)))
            means = terms.mean(axis=0)
            report(len(means))
            return np.array([peaks + np.log(means), terms.std(axis=0) / means / draws**0.5])

        return self._by_block(work, chunks(len(self.rows.x), 8 + _CELLS_IN_CACHE // draws))

    def _highest(self) -> Floats:
        """Each response's log density at the mean that suits it best."""
        assert self.rows.y is not None
        family, y, trials = self.analysis.family.response.family, self.rows.y, self._trials(_EVERY)
        spread = float(np.median(self.dispersion))
        return densities.log_likelihood(family, y, y / trials, spread, trials)

    def _by_block(self, work: Callable[[slice, Report], Floats], blocks: Iterator[slice]) -> Floats:
        runner = self.analysis.problem.runner
        return np.hstack([*runner.map(work, blocks, "Simulating", len(self.rows.x))])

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
