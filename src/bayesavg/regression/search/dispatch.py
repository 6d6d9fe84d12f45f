"""Chooses a search, and hides from the results which one it was."""

from dataclasses import replace

from bayesavg.core.blas import single_threaded_blas
from bayesavg.priors.coefficients import Dimensions
from bayesavg.regression.census import COUNTLESS, Census, take_census
from bayesavg.regression.families.gaussian import DENSE_COLUMNS
from bayesavg.regression.posterior import Mass, Posterior, Sample
from bayesavg.regression.search.adaptive import sample_adaptively
from bayesavg.regression.search.chains import sample_chains
from bayesavg.regression.search.exact import exact_seconds, search_exactly
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.search.reservoir import Quota
from bayesavg.regression.space import ModelSpace

KEPT_MODELS = 2**15
"""Up to this many models are all kept, so that intervals are exact too."""
_SAMPLED = Quota(best=4096, sampled=KEPT_MODELS - 4096)
_FEW = Quota(best=32, sampled=0)

_CHEAP_SECONDS = 1.0
_AFFORDABLE_SECONDS = 20.0


def takes_at_most(seconds: float, space: ModelSpace, data: Dimensions) -> bool:
    """Whether an exact search would, on one core. Judged from counts, never from the clock."""
    census = take_census(space)
    if data.candidate_columns > DENSE_COLUMNS or census.models == COUNTLESS:
        return False
    return exact_seconds(space, data, census) <= seconds


def method_for(problem: Problem) -> str:
    method, space = problem.settings.method, problem.space
    if space.listed is not None or not len(space):
        return "exact"
    if method in ("auto", "window"):
        is_affordable = takes_at_most(_AFFORDABLE_SECONDS, space, problem.family.dimensions)
        return "exact" if is_affordable else "tempered"
    return method


def with_method(problem: Problem, method: str) -> Problem:
    return replace(problem, settings=replace(problem.settings, method=method))


@single_threaded_blas()
def search(problem: Problem) -> Posterior | None:
    """None if no model has any mass."""
    method = method_for(problem)
    if method == "exact":
        return search_exactly(
            problem, _FEW if _is_cheap(problem) else _full_quota(take_census(problem.space))
        )
    problem = with_method(problem, method)
    if method == "adaptive":
        return sample_adaptively(problem, lambda: search(with_method(problem, "exact")))
    return sample_chains(problem)


def exact_mass(problem: Problem) -> Mass | None:
    found = search_exactly(problem, Quota(1, 0))
    return None if found is None else found.mass


def full_sample(problem: Problem, first: Posterior) -> Sample:
    if first.errors or not _is_cheap(problem):
        return first.sample
    return _again(problem, Quota(KEPT_MODELS, 0) if first.n_models <= KEPT_MODELS else _SAMPLED)


def ranked_sample(problem: Problem, first: Posterior, count: int) -> Sample:
    count = min(count, first.n_models)
    return first.sample if count <= first.sample.ranked else _again(problem, Quota(count, 0))


def _full_quota(census: Census) -> Quota:
    """With a margin, since the census can be an estimate."""
    return Quota(KEPT_MODELS, KEPT_MODELS) if census.models <= KEPT_MODELS else _SAMPLED


def _is_cheap(problem: Problem) -> bool:
    """If so, an exact search keeps few models, and is repeated if intervals are wanted."""
    if problem.family.dimensions.newton_rows:  # Repeating fits is never cheap.
        return False
    is_small = take_census(problem.space).models <= KEPT_MODELS
    return is_small or takes_at_most(_CHEAP_SECONDS, problem.space, problem.family.dimensions)


def _again(problem: Problem, quota: Quota) -> Sample:
    found = search_exactly(problem, quota)
    assert found is not None
    return found.sample
