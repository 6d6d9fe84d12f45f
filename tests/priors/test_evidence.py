import math

import mpmath
import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import stats

import bayesavg as ba
from bayesavg import priors
from bayesavg.priors import spelling
from bayesavg.priors.coefficients import Dimensions
from bayesavg.priors.evidence import tabulate_evidence


def score(prior, n, k, unexplained):
    unexplained = np.atleast_1d(unexplained)
    evidence = tabulate_evidence(prior, Dimensions(n, 1, k), {k}, unexplained.min())
    return evidence.score(k, unexplained)


@pytest.mark.parametrize("case", reference.cases("bayes_factor_grid"))
def test_extreme_grid(case):
    prior = spelling.coefficient_prior(reference.coefficient_prior(case["settings"]["prior"]))
    tolerance = case["tolerance"]
    for n, k, r2, log_bf, shrinkage, square in case["expected"]["rows"]:
        ours, r, r_squared = score(prior, n, k, 1 - r2)
        assert_allclose(ours, log_bf, atol=tolerance["log_bf"], rtol=tolerance["log_bf_rel"])
        assert_allclose(
            [1 - r, 1 - 2 * r + r_squared], [[shrinkage], [square]], atol=tolerance["prob"]
        )


@pytest.mark.parametrize("seed", range(12))
def test_hyper_g_against_its_closed_form(seed):
    random = np.random.default_rng(seed)
    n, a = int(10 ** random.uniform(1, 3)), random.uniform(2.05, 5)
    k, u = int(random.integers(1, min(n - 3, 60))), 10 ** random.uniform(-3, 0, 5)
    series = [mpmath.hyp2f1((n - 1) / 2, 1, (k + a) / 2, 1 - mpmath.mpf(each)) for each in u]
    expected = [float(mpmath.log((a - 2) / (k + a - 2) * each)) for each in series]
    assert_allclose(score(priors.HyperG(a), n, k, u)[0], expected, atol=1e-7)


@pytest.mark.parametrize(("a", "b", "s"), [(0.5, 200, 0), (1, 2, 0), (2, 0.5, 30), (3, 40, -4)])
def test_cch_against_quadrature(a, b, s):
    n, k, u = 50, 4, 0.45

    def density(r):
        return r ** (a / 2 - 1) * (1 - r) ** (b / 2 - 1) * mpmath.exp(-s * r / 2)

    def integrand(r):
        return density(r) * r ** (k / 2) * (u + r * (1 - u)) ** (-(n - 1) / 2)

    area = mpmath.beta(a / 2, b / 2) * mpmath.hyp1f1(a / 2, (a + b) / 2, -s / 2)
    with mpmath.workdps(40):
        expected = mpmath.log(mpmath.quad(integrand, [0, 0.01, 0.1, 0.5, 1]) / area)
    assert score(priors.CCH(a, b, s), n, k, u)[0] == pytest.approx(float(expected), abs=1e-7)


def test_own_densities():
    u = np.array([0.02, 0.5, 1.0])
    inverse_gamma = spelling.coefficient_prior(stats.invgamma(0.5, scale=20))
    assert_allclose(
        score(inverse_gamma, 40, 3, u), score(priors.ZellnerSiow(), 40, 3, u), atol=1e-8
    )
    unnormalised = priors.DensityOnG(lambda g: 7 - 2 * np.log1p(g))
    assert_allclose(score(unnormalised, 40, 3, u), score(priors.HyperG(4), 40, 3, u), atol=1e-8)
    for narrow in (stats.uniform(40.999, 0.002), stats.lognorm(0.002, scale=41)):
        prior = spelling.coefficient_prior(narrow)
        assert_allclose(score(prior, 40, 3, u), score(priors.G(41), 40, 3, u), atol=1e-3)

    def integrand(g):
        return (1 + g) ** 18 * (1 + g / 2) ** -19.5 / 90

    bounded = score(spelling.coefficient_prior(stats.uniform(10, 90)), 40, 3, 0.5)[0]
    assert bounded == pytest.approx(math.log(mpmath.quad(integrand, [10, 100])), abs=1e-8)


@pytest.mark.parametrize(
    ("log_density", "message"),
    [
        (lambda g: -np.log(g), "improper"),
        (lambda g: np.full_like(g, np.nan), "no finite"),
        (lambda g: np.where(g < 7.3, 0.0, -np.inf), "jump"),
        (lambda g: -math.log(g), "array"),
    ],
)
def test_unusable_densities(log_density, message):
    with pytest.raises(ba.InputError, match=message):
        priors.DensityOnG(log_density)
