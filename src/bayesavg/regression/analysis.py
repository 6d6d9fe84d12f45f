"""One regression problem, and the searches that answer questions about it."""

from dataclasses import dataclass, replace
from functools import cached_property

from bayesavg.core.arrays import Ints
from bayesavg.core.errors import InputError
from bayesavg.priors.coefficients import CoefficientPrior, Criterion, FixedG
from bayesavg.priors.models import ModelPrior
from bayesavg.priors.slabs import UniformSlab
from bayesavg.regression.families.family import Family
from bayesavg.regression.formula import Design
from bayesavg.regression.mixture import CoefficientMixture
from bayesavg.regression.posterior import Mass, Posterior, Sample
from bayesavg.regression.prior_mass import PriorMass
from bayesavg.regression.search import dispatch
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.space import ModelSpace
from bayesavg.regression.spread import Spread, spread_of
from bayesavg.regression.structure import Blocks


@dataclass(frozen=True, eq=False)
class Analysis:
    design: Design
    blocks: Blocks
    model_prior: ModelPrior
    problem: Problem
    before_window: ModelSpace | None = None
    """The whole space, if the problem has been narrowed to Occam's window."""

    @property
    def family(self) -> Family:
        return self.problem.family

    @property
    def space(self) -> ModelSpace:
        return self.problem.space

    @property
    def prior(self) -> CoefficientPrior:
        return self.problem.scorer.prior

    @property
    def shared_g(self) -> float | None:
        is_fixed = isinstance(self.prior, FixedG)
        return self.prior.value(self.family.dimensions) if is_fixed else self.problem.scorer.g  # type: ignore[attr-defined]

    @property
    def has_models(self) -> bool:
        return self._search is not None

    @property
    def posterior(self) -> Posterior:
        if self._search is None:
            raise InputError.no_model()
        return self._search

    @cached_property
    def sample(self) -> Sample:
        """Enough models to stand for all of them."""
        return dispatch.full_sample(self.problem, self.posterior)

    @property
    def best_columns(self) -> Ints:
        """Those of the most probable model, as a table of one row."""
        return next(self.space.by_column_count(self.posterior.sample.models[:1]))[1]

    def best(self, count: int) -> Sample:
        """A sample in which the `count` best models are ranked, as far as the search can tell."""
        return dispatch.ranked_sample(self.problem, self.posterior, count)

    @cached_property
    def has_finite_variance(self) -> bool:
        """False if some model's t posterior has 2 degrees of freedom or fewer."""
        space, data = self.space, self.family.dimensions
        most = int(data.df) - 3
        if not isinstance(self.prior, Criterion | UniformSlab) or space.most_columns <= most:
            return True
        if self.posterior.errors:
            return bool(space.columns_in(self.sample.models).max() <= most)
        smaller = self.within(replace(space, max_columns=most))
        return smaller.has_models and smaller.posterior.n_models == self.posterior.n_models

    @cached_property
    def mixture(self) -> CoefficientMixture:
        return CoefficientMixture(self.problem, self.sample)

    @cached_property
    def spread(self) -> Spread:
        return spread_of(self.problem, self.posterior)

    @cached_property
    def prior_mass(self) -> PriorMass:
        if self.before_window is None:
            return PriorMass(self.problem, self.posterior)
        return PriorMass(replace(self.problem, space=self.before_window), None)

    @property
    def prior_shares(self) -> Mass:
        return self.prior_mass.whole

    def weigh(self, space: ModelSpace) -> Mass | None:
        """The posterior mass of part of the space. None if it has none, or none was sampled."""
        if space is self.space:
            return self.posterior.mass
        if self.posterior.errors:
            return self.posterior.sample.mass_within(space, self.posterior.log_mass)
        return dispatch.exact_mass(replace(self.problem, space=space))

    def weigh_prior(self, space: ModelSpace) -> Mass | None:
        if space is self.space:
            return self.prior_shares
        if self.before_window is not None:
            space = replace(space, listed=None)
        return self.prior_mass.within(space)

    def within(self, space: ModelSpace) -> "Analysis":
        whole = self.before_window
        if whole is not None:
            whole = replace(whole, required=space.required, forbidden=space.forbidden)
        return replace(self, problem=replace(self.problem, space=space), before_window=whole)

    def knowing(self, posterior: Posterior) -> "Analysis":
        """A copy that takes `posterior` for its search's result."""
        analysis = replace(self)
        vars(analysis)["_search"] = posterior
        return analysis

    @cached_property
    def _search(self) -> Posterior | None:
        return dispatch.search(self.problem)
