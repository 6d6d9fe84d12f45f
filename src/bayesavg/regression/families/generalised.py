"""Generalised linear and Cox models, fitted by Newton's method."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.priors.coefficients import LIMIT_DF, Dimensions
from bayesavg.priors.evidence import Evidence
from bayesavg.regression.families import newton, objective
from bayesavg.regression.families.basis import Basis
from bayesavg.regression.families.cox import RiskSets
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.families.least_squares import Linear, Moments
from bayesavg.regression.families.likelihoods import OFFSET, WEIGHT, Y
from bayesavg.regression.families.responses import Response


class NewtonFits(NamedTuple):
    """As `Fits`. The flat columns come first, and g does not shrink their effects."""

    columns: Ints
    inverse: Floats
    effects: Floats
    results: Any
    unshrunk: int

    def take(self, rows: Bools | Ints) -> "NewtonFits":
        return NewtonFits(
            self.columns[rows],
            self.inverse[rows],
            self.effects[rows],
            self.results[rows],
            self.unshrunk,
        )

    @property
    def k(self) -> int:
        return self.columns.shape[1] - self.unshrunk  # type: ignore[no-any-return]

    @property
    def aliased(self) -> Bools:
        return np.asarray(self.results["status"] == newton.ALIASED)

    @property
    def log_determinant(self) -> Floats:
        return np.asarray(self.results["log_determinant"])

    @property
    def dispersion(self) -> Floats:
        return np.asarray(self.results["dispersion"])

    @property
    def odds(self) -> Floats:
        return np.asarray(np.minimum(self.results["wald"] / LIMIT_DF, 1.0))

    def log_bf(self, evidence: Evidence) -> Floats:
        by_prior = evidence.constant[self.k] + evidence.look_up(self.k, self.odds)[0]
        return np.asarray(self.results["base"] + by_prior - evidence.r0 * self.results["wald"] / 2)

    def squared_scale(self, r: Floats, evidence: Evidence) -> Floats:
        return np.ones_like(r)

    def moments(self, evidence: Evidence) -> Moments:
        _, r, r_squared = evidence.look_up(self.k, self.odds)
        is_shrunk = np.arange(self.columns.shape[1]) >= self.unshrunk
        shrinkage = 1 - r[:, None] * is_shrunk
        mean = np.einsum("mij,mj->mi", self.inverse, shrinkage * self.effects)
        shrunk = np.einsum("mij,mj->mi", self.inverse, is_shrunk * self.effects)
        covariance = (self.inverse * shrinkage[:, None]) @ self.inverse.mT
        covariance += (
            np.maximum(r_squared - r**2, 0)[:, None, None] * shrunk[:, :, None] * shrunk[:, None]
        )
        return Moments(np.ones(len(r)), mean, covariance)


@dataclass(frozen=True, eq=False)
class Generalised:
    """Working coefficients are those of `model.x`: the candidates, then the flat columns."""

    response: Response
    dimensions: Dimensions
    geometry: Gaussian
    """The same columns as a linear problem, for their correlations and aliasing."""
    likelihood: Any
    model: objective.Model
    basis: Basis
    risk_sets: RiskSets | None
    guide: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    """A quadratic approximation to the likelihood, which gives each fit its start."""
    failures: list[int] = field(default_factory=list)
    """Counts of the fits that did not converge, from every search so far."""

    least_unexplained = 0.5
    """Tables then reach a Wald statistic of `LIMIT_DF`."""

    @property
    def width(self) -> int:
        return len(self.model.x)

    @property
    def may_be_aliased(self) -> bool:
        return self.geometry.may_be_aliased or self.risk_sets is not None

    def fit(self, columns: Ints, report: Report = lambda _: None) -> NewtonFits:
        count, flat = len(columns), np.arange(self.model.candidates, self.width)
        columns = np.column_stack([np.broadcast_to(flat, (count, len(flat))), columns])
        size, results = columns.shape[1], np.zeros(count, newton.RESULT)
        inverses, effects = np.tile(np.eye(size), (count, 1, 1)), np.zeros((count, size))
        kind = objective.private_copy(self.likelihood)
        misses = np.zeros(self.width) if len(self.guide) else self.model.null_estimate.copy()
        bench = objective.new_bench(kind, self.model, size)
        step = 1 + int(0.02 / self.dimensions.fit_seconds(size))
        for at in (slice(first, first + step) for first in range(0, count, step)):
            tables = (columns[at], results[at], inverses[at], effects[at])
            newton.fit_many(kind, self.model, bench, *tables, self.guide, misses, size)
            report(len(results[at]))
        results[results["status"] == newton.ALIASED] = (newton.ALIASED, 0.0, 0.0, 1.0, 0.0)
        if failed := np.count_nonzero(results["status"] == newton.FAILED):
            self.failures.append(int(failed))
        return NewtonFits(columns, inverses, effects, results, len(flat))

    def overdispersion(self, columns: Ints) -> tuple[float, float]:
        """Pearson's statistic of one Poisson model over its degrees of freedom, and those."""
        fit, n = self.fit(columns[None]), self.dimensions.newton_rows
        data, estimate = self.likelihood.data[:, :n], fit.inverse[0] @ fit.effects[0]
        mean = np.exp(estimate @ self.model.x[fit.columns[0], :n] + data[OFFSET]).clip(1e-100)
        df = max(float(data[WEIGHT].sum()) - len(estimate), 1.0)
        return float(data[WEIGHT] @ ((data[Y] - mean) ** 2 / mean)) / df, df

    def linear(self, intercept: Floats, x: Floats, noise: Floats | float = 0.0) -> Linear:
        """The functions intercept * b0 + x . b. In a Cox model, b0 centres the mean row on zero."""
        slopes = self.basis.coordinates(intercept, x)
        scale = np.abs(slopes).max(axis=1, initial=0)
        scale[scale == 0] = 1.0
        return Linear(np.zeros(len(x)), scale, np.zeros((len(x), 1)), slopes / scale[:, None])

    def coefficients(self, which: Ints) -> Linear:
        return self.linear(*self.geometry.picks(which))

    @cached_property
    def direct(self) -> tuple[Ints, Floats]:
        working = self.geometry.direct[0]
        return working, self.basis.unit / self.geometry.lengths[working]
