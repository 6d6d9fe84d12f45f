"""What every search is given."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report, Runner
from bayesavg.priors.evidence import Evidence, Scorer
from bayesavg.regression.families.family import AnyFits, Family
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.space import ModelSpace

METHODS = ("auto", "exact", "tempered", "mc3", "adaptive", "window")


@dataclass(frozen=True)
class Settings:
    method: str
    precision: float
    chains: int
    max_steps: int | None
    max_hours: float
    window_ratio: float
    window_strict: bool
    seed: int


class GError(NamedTuple):
    """What one standard error of an estimated g does."""

    inclusion: Floats
    shrinkage: float
    """As a share of it."""


@dataclass(frozen=True, eq=False)
class Problem:
    family: Family
    space: ModelSpace
    scorer: Scorer
    settings: Settings
    runner: Runner
    g_error: GError | None = None

    def for_task(self) -> "Problem":
        """A copy with its own count of `failures`, which the task returns."""
        if isinstance(self.family, Gaussian):
            return self
        return replace(self, family=replace(self.family, failures=[]))

    @property
    def failures(self) -> int:
        """How many fits have not converged."""
        return 0 if isinstance(self.family, Gaussian) else sum(self.family.failures)

    def note_failures(self, count: int) -> None:
        if count and not isinstance(self.family, Gaussian):
            self.family.failures.append(count)

    def evidence(self, k: int) -> Evidence:
        """For models with k columns."""
        return self.scorer.evidence([k])

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, *stream])

    def log_likelihood(self, fits: AnyFits) -> Floats:
        """The part of the log weight that depends on the data. Aliased models get -inf."""
        log_bf = fits.log_bf(self.evidence(fits.k))
        return np.where(
            fits.aliased, -math.inf, log_bf + self.space.dilution * fits.log_determinant
        )

    def log_weights(self, models: Ints, report: Report = lambda _: None) -> Floats:
        """Log prior plus log Bayes factor; -inf for a model that is not allowed."""
        log_weights, allowed = (
            np.full(len(models), -math.inf),
            np.flatnonzero(self.space.allows(models)),
        )
        log_weights[allowed] = self.space.log_prior(models[allowed])
        for rows, columns in self.space.by_column_count(models[allowed]):
            log_weights[allowed[rows]] += self.log_likelihood(self.family.fit(columns, report))
        return log_weights
