import math
import re
import warnings

import numpy as np
import pytest
from marginal import harder, problems
from scipy import stats

import bayesavg as ba
from bayesavg.marginal.methods import METHODS

SAMPLERS = ["importance", "tmcmc", "stepping-stone", "thermodynamic", "nested"]
SUITED = [
    *((method, name) for method in SAMPLERS for name in ("uniform_scale", "gaussian_10")),
    ("monte-carlo", "uniform_scale"),
    ("monte-carlo", "eight_schools"),
    ("importance", "eggbox"),
    ("tmcmc", "bimodal_5"),
    ("stepping-stone", "multinomial_simplex"),
    ("thermodynamic", "binomial_edge"),
    ("nested", "shells_2"),
]


@pytest.mark.parametrize(("method", "name"), SUITED)
def test_samplers_on_problems_that_suit_them(method, name):
    problem = problems.load(name)
    z = ba.evidence(problem.model(), method=method)
    assert abs(z.log_evidence - problem.log_z) / 4 < z.error < 0.2
    assert z.log_likelihoods == pytest.approx(problem.log_likelihood(z.draws.to_numpy()))


@pytest.mark.parametrize("method", [*SAMPLERS, "monte-carlo"])
def test_intervals_cover_and_draws_follow_the_posterior(method):
    problem = harder.normal_means([1.0, -2.0], 0.5, 2)
    runs = [ba.evidence(problem.model(), method=method, particles=250, seed=s) for s in range(30)]
    scores = np.array([(z.log_evidence - problem.log_z) / z.error for z in runs])
    assert np.mean(np.abs(scores) < 1.96) >= 0.9
    assert scores.std() > 0.5
    draws = np.vstack([z.draws for z in runs])
    assert draws.mean(0) == pytest.approx([16 / 17, -32 / 17], abs=0.015)
    assert draws.std(0) == pytest.approx(math.sqrt(4 / 17), abs=0.015)


@pytest.mark.parametrize("seed", range(3))
def test_the_error_grows_to_cover_a_lost_neck(seed):
    problem = harder.funnel(3)
    z = ba.evidence(problem.model(), method="tmcmc", seed=seed)
    assert z.log_evidence == pytest.approx(problem.log_z, abs=2 * z.error)


def test_nested_sampling_measures_plateaus():
    problem = harder.plateaus()
    z = ba.evidence(problem.model(), method="nested")
    assert abs(z.log_evidence - problem.log_z) / 3 < z.error < 0.1


@pytest.mark.parametrize("name", [name for name in problems.NAMES if name.startswith("pima")])
def test_laplace_matches_the_reference(name):
    z = ba.evidence(problems.load(name).model(), method="laplace")
    assert z.log_evidence == pytest.approx(problems.EXPECTED[name]["laplace"], abs=1e-4)
    assert z.error is None
    assert "no error estimate" in repr(z)


@pytest.mark.parametrize("method", ["laplace", "variational"])
@pytest.mark.parametrize("name", ["badly_scaled", "vague", "prior_conflict"])
def test_normal_approximations_are_exact_for_normal_posteriors(method, name):
    problem = harder.BUILDERS[name]()
    z = ba.evidence(problem.model(), method=method)
    assert z.log_evidence == pytest.approx(problem.log_z, abs=1e-3)


def test_the_variational_bound_reaches_its_closed_form():
    # In log x the posterior is exp(3 u - 2 exp(u)), and the best normal has variance 1/3.
    z = ba.evidence(lambda t: 2 * np.log(t[:, 0]) - t[:, 0], [stats.expon()], True, "variational")
    best = 3 * math.log(1.5) - 3 + 0.5 * math.log(2 * math.pi / 3)
    assert z.log_evidence == pytest.approx(best, abs=2e-3)
    assert z.diagnostics["estimated_gap"] == pytest.approx(math.log(2 / 8) - best, abs=0.01)


def test_bic_uses_the_maximum_likelihood_even_on_a_bound():
    inside = ba.evidence(problems.load("binomial_interior").model(), method="bic", observations=10)
    best = stats.binom.logpmf(2, 10, 0.2)
    assert inside.log_evidence == pytest.approx(best - math.log(10) / 2, abs=1e-6)
    edge = ba.evidence(problems.load("binomial_edge").model(), method="bic", observations=50)
    assert edge.log_evidence == pytest.approx(-math.log(50) / 2, abs=1e-5)
    assert (edge.error, edge.draws) == (None, None)


@pytest.mark.parametrize(
    ("method", "name", "message"),
    [
        ("monte-carlo", "gaussian_10", "did not converge"),
        ("laplace", "uniform_scale", "no smooth peak"),
        ("laplace", "eight_schools", "far from normal"),
        ("laplace", "bimodal_5", "several modes"),
        ("variational", "shells_5", "loose|several modes|did not converge"),
        ("tmcmc", "funnel_10", "did not converge"),
    ],
)
def test_methods_warn_on_problems_that_do_not_suit_them(method, name, message):
    with pytest.warns(ba.ReliabilityWarning) as caught:
        ba.evidence(problems.load(name).model(), method=method, max_calls=300_000)
    assert any(re.search(message, str(each.message)) for each in caught)


def test_the_variational_bound_needs_a_positive_likelihood():
    with pytest.raises(ba.InputError, match="bound is -inf"):
        ba.evidence(problems.load("uniform_scale").model(), method="variational")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["poisson_gamma", "gaussian_50"])
def test_calls_are_counted_and_stay_within_the_budget(method, name):
    problem, counts = problems.load(name), []

    def counted(t):
        counts.append(len(t))
        return problem.log_likelihood(t)

    with warnings.catch_warnings(action="ignore", category=ba.ReliabilityWarning):
        z = ba.evidence(counted, problem.prior, True, method, max_calls=2000, observations=10)
    assert z.calls == sum(counts) <= 2000
    assert not (z.converged and name == "gaussian_50")
