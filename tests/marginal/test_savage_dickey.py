import numpy as np
import pandas as pd
import pytest
from marginal.posteriors import normal
from scipy import stats
from scipy.special import betaln

import bayesavg as ba

CASES = {
    "tail": ([stats.norm(2, 1)], [stats.norm(0, 3)], [0]),
    "near a bound": ([stats.beta(3, 9)], [stats.uniform()], [0.05]),
    "on a bound": ([stats.truncnorm(-1, np.inf, 1, 1)], [stats.halfnorm(0, 3)], [0]),
    "kinked prior": ([stats.laplace(0, 1)], [stats.laplace(0, 1)], [0]),
    "two": ([stats.norm(1, 1), stats.gamma(5)], [stats.norm(0, 3), stats.expon(0, 5)], [0, 4]),
}
GRID = np.linspace(-6, 6, 2001)


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_errors_cover(correlation):
    scores = []
    for posteriors, priors, at in CASES.values():
        parts = list(zip(posteriors, priors, at, strict=True))
        truth = sum(after.logpdf(x) - before.logpdf(x) for after, before, x in parts)
        quantiles = [each.ppf(stats.norm.cdf(GRID)) for each in posteriors]
        for seed in range(20):
            noise = normal(np.eye(len(at))).draws(seed, correlation=correlation)
            draws = [np.interp(noise[..., i], GRID, each) for i, each in enumerate(quantiles)]
            found = ba.savage_dickey(np.stack(draws, -1), priors, at)
            scores.append((found.log_bayes_factor - truth) / found.error)
    assert np.mean(np.abs(scores) < 1.96) >= 0.9
    assert np.std(scores) > 0.5


def test_it_agrees_with_the_two_evidences_in_any_form():
    larger = ba.conjugate.binomial(14, 20, 2, 2)
    p, prior = larger.draws["p"].to_numpy(), stats.beta(2, 2)
    found = ba.savage_dickey(p, prior, at=0.5)
    truth = stats.binom.logpmf(14, 20, 0.5) - larger.log_evidence
    assert abs(found.log_bayes_factor - truth) < 3 * found.error < 0.3
    assert found.interval()[0] < found.bayes_factor < found.interval()[1]
    for draws, named in [(p.reshape(4, -1), prior), (pd.DataFrame({"q": 1, "p": p}), {"p": prior})]:
        again = ba.savage_dickey(draws, named, at=0.5)
        assert again.log_bayes_factor == pytest.approx(found.log_bayes_factor)
    assert "p = 0.5 against the larger model" in repr(again)


@pytest.mark.parametrize("mean", [4, 40, 1e6])
def test_a_value_that_no_draw_nears_is_not_converged(mean):
    with pytest.warns(ba.ReliabilityWarning, match="extrapolation"):
        found = ba.savage_dickey(np.random.default_rng(0).normal(mean, 1, 4000), stats.cauchy())
    assert "not converged" in found.evidence


@pytest.mark.parametrize(
    ("prior", "at", "message"),
    [
        (stats.uniform(), 2, "outside the prior"),
        (stats.uniform(0, 0.5), 0.2, "outside the bounds"),
        (stats.poisson(2), 1, "continuous"),
        (stats.uniform(), [0.1, 0.2], "one for each"),
        (0.3, 0, "cannot serve as a prior"),
    ],
)
def test_bad_input(prior, at, message):
    with pytest.raises(ba.InputError, match=message):
        ba.savage_dickey(np.random.default_rng(0).random(200), prior, at)


@pytest.mark.parametrize("count", [200, 1000, 4000, 20_000])
@pytest.mark.parametrize("shape", [0.5, 2, 3])
def test_a_density_that_is_zero_or_infinite_at_the_bound_is_not_converged(shape, count):
    for seed in range(3):
        draws = np.random.default_rng(seed).beta(shape, 9, count)
        with pytest.warns(ba.ReliabilityWarning, match="bound|extrapolation"):
            assert not ba.savage_dickey(draws, stats.uniform(), at=0).converged


def test_a_pole_that_the_prior_shares_is_no_fault():
    found = ba.savage_dickey(np.random.default_rng(0).beta(0.5, 9.5, 8000), stats.beta(0.5, 0.5))
    truth = betaln(0.5, 0.5) - betaln(0.5, 9.5)
    assert abs(found.log_bayes_factor - truth) < 3 * found.error < 0.15


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_any_unit_serves(unit):
    found = ba.savage_dickey(
        np.random.default_rng(0).normal(0, unit, 4000), stats.norm(0, 2 * unit)
    )
    assert abs(found.log_bayes_factor - np.log(2)) < 3 * found.error < 0.25
