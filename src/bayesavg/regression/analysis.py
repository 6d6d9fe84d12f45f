"""One regression problem, and the searches that answer questions about it."""

import functools
from dataclasses import dataclass, replace

from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner
from bayesavg.priors.coefficients import CoefficientPrior, FixedG
from bayesavg.priors.evidence import Evidence, fixed_g_evidence
from bayesavg.priors.models import ModelPrior
from bayesavg.regression.census import Census, take_census
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.formula import Design
from bayesavg.regression.mixture import Mixture
from bayesavg.regression.posterior import Averages, Posterior, Sample
from bayesavg.regression.prior_mass import Mass, prior_mass
from bayesavg.regression.search.exact import exact_seconds, search_exactly
from bayesavg.regression.search.reservoir import Quota
from bayesavg.regression.space import ModelSpace
from bayesavg.regression.structure import Blocks

KEPT_MODELS = 2**15
"""Up to this many models are all kept, so that intervals are exact too."""
_SAMPLED = Quota(best=4096, sampled=KEPT_MODELS - 4096)
_FEW = Quota(best=32, sampled=0)
_CHEAP_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Analysis:
    design: Design
    blocks: Blocks
    space: ModelSpace
    family: Gaussian
    prior: CoefficientPrior
    model_prior: ModelPrior
    evidence: Evidence
    runner: Runner
    seed: int

    @functools.cached_property
    def census(self) -> Census:
        return take_census(self.space)

    @property
    def has_models(self) -> bool:
        return self._first_search is not None

    @property
    def posterior(self) -> Posterior:
        return _required(self._first_search)

    @property
    def shared_g(self) -> float | None:
        r0 = self.evidence.r0
        if isinstance(self.prior, FixedG):
            return self.prior.value(self.family.dimensions)
        return 1 / r0 - 1 if r0 else None

    @property
    def averages(self) -> Averages:
        return self.posterior.averages

    @functools.cached_property
    def sample(self) -> Sample:
        """Enough models to stand for all of them."""
        if not self._is_cheap:
            return self.posterior.sample
        quota = Quota(KEPT_MODELS, 0) if self.averages.count <= KEPT_MODELS else _SAMPLED
        return _required(self._search(self.space, self.evidence, quota)).sample

    def best(self, count: int) -> Sample:
        """A sample in which the `count` best models are ranked."""
        count = min(count, self.averages.count)
        if count <= self.posterior.sample.ranked:
            return self.posterior.sample
        return _required(self._search(self.space, self.evidence, Quota(count, 0))).sample

    @functools.cached_property
    def mixture(self) -> Mixture:
        return Mixture(self.family, self.space, self.prior, self.evidence, self.sample, self.runner)

    @functools.cached_property
    def prior_shares(self) -> Mass:
        shares = self.weigh_prior(self.space)
        assert shares is not None
        return shares

    def weigh(self, space: ModelSpace) -> Mass | None:
        """The posterior mass of part of the space. None if it has none."""
        return _mass(self.averages) if space is self.space else self._weigh(space, self.evidence)

    def weigh_prior(self, space: ModelSpace) -> Mass | None:
        has_rules = space.parents or space.rivals or space.dilution or space.listed is not None
        lost_models = self.averages.count < self.census.models * (1 - 1e-15)
        cut_by_rows = space.most_columns > space.max_columns
        if not (has_rules or lost_models or cut_by_rows):
            return prior_mass(space)
        return self._weigh(space, self.with_g(0.0).evidence)

    def within(self, space: ModelSpace) -> "Analysis":
        return replace(self, space=space)

    def with_g(self, g: float) -> "Analysis":
        data, most = self.family.dimensions, max(self.space.column_counts())
        spare = data.rows - data.flat_columns
        return replace(
            self, evidence=fixed_g_evidence(g, spare, most, self.family.least_unexplained)
        )

    @property
    def _is_cheap(self) -> bool:
        """If so, the first search keeps few models, and is repeated if intervals are wanted."""
        seconds = exact_seconds(self.space, self.family.dimensions, self.census)
        return seconds < _CHEAP_SECONDS or self.census.models <= KEPT_MODELS

    @functools.cached_property
    def _first_search(self) -> Posterior | None:
        return self._search(self.space, self.evidence, _FEW if self._is_cheap else _SAMPLED)

    def _weigh(self, space: ModelSpace, evidence: Evidence) -> Mass | None:
        found = self._search(space, evidence, Quota(1, 0))
        return None if found is None else _mass(found.averages)

    def _search(self, space: ModelSpace, evidence: Evidence, quota: Quota) -> Posterior | None:
        return search_exactly(self.family, space, evidence, quota, self.runner, self.seed)


def _required(found: Posterior | None) -> Posterior:
    if found is None:
        raise InputError(
            "No model is left: each one breaks a constraint, has aliased columns, or has too many "
            "columns for the rows. Relax the constraints, or force in fewer terms."
        )
    return found


def _mass(averages: Averages) -> Mass:
    return Mass(averages.log_mass, averages.inclusion, averages.exclusion, averages.size)
