import numpy as np
import pytest
from marginal.problems import EFFECTS, ERRORS, EXPECTED
from scipy import integrate, stats

import bayesavg as ba

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((12, 3)), RNG.standard_normal(12)


@pytest.mark.parametrize(
    ("name", "model", "arguments"),
    [
        ("binomial_interior", "binomial", (2, 10)),
        ("binomial_edge", "binomial", (0, 50, 0.5, 0.5)),
        ("poisson_gamma", "poisson", ([0, 3, 1, 0, 7, 2, 4, 1, 0, 2], 2, 1)),
        ("multinomial_simplex", "multinomial", ([12, 0, 5, 3],)),
        ("eight_schools_pooled", "normal", (EFFECTS, ERRORS, 0, 5)),
    ],
)
def test_reference_values(name, model, arguments):
    found = getattr(ba.conjugate, model)(*arguments)
    assert found.log_evidence == pytest.approx(EXPECTED[name]["log_z"], abs=1e-8)
    assert (found.error, found.calls, found.converged) == (0, 0, True)


def test_radiata_pine(external):
    if external is None:
        pytest.skip("needs --external")
    y, x = np.loadtxt(external / "radiata_pine.csv", delimiter=",", skiprows=1).T[:2]
    design = np.column_stack([np.ones(len(x)), x - x.mean()])
    found = ba.conjugate.regression(y, design, [3000, 185], [0.06, 6], 3, 180000)
    assert found.log_evidence == pytest.approx(EXPECTED["radiata_m1"]["log_z"], abs=1e-8)


@pytest.mark.parametrize(
    ("model", "arguments", "prior", "log_likelihood"),
    [
        (
            "binomial",
            ([1, 4], [5, 6], 2, 3),
            stats.beta(2, 3),
            lambda p: stats.binom.logpmf([1, 4], [5, 6], p).sum(),
        ),
        (
            "poisson",
            ([3, 0], 2, 4, [2.5, 0.5]),
            stats.gamma(2, scale=1 / 4),
            lambda r: stats.poisson.logpmf([3, 0], [2.5 * r, 0.5 * r]).sum(),
        ),
        (
            "exponential",
            ([1.5, 3], 2, 4, [True, False]),
            stats.gamma(2, scale=1 / 4),
            lambda r: stats.expon.logpdf(1.5, scale=1 / r) + stats.expon.logsf(3, scale=1 / r),
        ),
        ("normal", (Y, 2, 1, 3), stats.norm(1, 3), lambda m: stats.norm.logpdf(Y, m, 2).sum()),
    ],
)
def test_against_quadrature(model, arguments, prior, log_likelihood):
    found = getattr(ba.conjugate, model)(*arguments)
    grid = np.linspace(*prior.ppf([1e-9, 1 - 1e-9]), 801)
    density = np.exp([log_likelihood(t) for t in grid]) * prior.pdf(grid)
    z, first = integrate.simpson([density, density * grid], x=grid)
    draws = found.draws.iloc[:, 0]
    assert found.log_evidence == pytest.approx(np.log(z), abs=1e-6)
    assert draws.mean() == pytest.approx(first / z, abs=4 * draws.sem())
    assert found.log_likelihoods[0] == pytest.approx(log_likelihood(draws[0]))


@pytest.mark.parametrize("rows", [12, 2])
def test_regression_is_a_multivariate_t(rows):
    x, y, mean, precision = X[:rows], Y[:rows], np.array([1, 0, -1]), np.eye(3) + 0.5
    found = ba.conjugate.regression(y, x, mean, precision, 3, 2)
    scale = 2 / 3 * (np.eye(rows) + x @ np.linalg.solve(precision, x.T))
    assert found.log_evidence == pytest.approx(stats.multivariate_t(x @ mean, scale, 6).logpdf(y))

    def log_likelihood(t):
        return stats.norm.logpdf(y, t[:, :3] @ x.T, t[:, 3:] ** -0.5).sum(axis=1)

    def log_density(t):
        standard = (t[:, :3] - mean) * np.sqrt(t[:, 3:])
        prior = stats.multivariate_normal(cov=np.linalg.inv(precision)).logpdf(standard)
        prior += 1.5 * np.log(t[:, 3]) + stats.gamma(3, scale=1 / 2).logpdf(t[:, 3])
        return log_likelihood(t) + prior

    np.testing.assert_allclose(found.log_likelihoods, log_likelihood(found.draws.to_numpy()))
    bounds = {"precision": (0, None)}
    bridged = ba.evidence_from_draws(found.draws, log_density, bounds, vectorized=True)
    assert bridged.log_evidence == pytest.approx(found.log_evidence, abs=4 * bridged.error)


def test_extreme_priors_and_offsets_keep_their_digits():
    sharp = ba.conjugate.binomial(3, 10, 1e13, 1e13)
    assert sharp.log_evidence == pytest.approx(stats.binom.logpmf(3, 10, 0.5), abs=1e-8)
    near, far = (ba.conjugate.regression(Y + c, None, c, 1, 2, 2) for c in (0, 1e8))
    assert far.log_evidence == pytest.approx(near.log_evidence, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("binomial", (11, 10), "cannot pass trials"),
        ("binomial", (1.5, 10), "whole"),
        ("binomial", (1, 10, 0), "a must be"),
        ("poisson", ([], 1, 1), "empty"),
        ("multinomial", (3,), "each category"),
        ("normal", ([1, np.nan], 1, 0, 1), "y must be finite"),
        ("normal", ([1, 2], [1, 1, 1], 0, 1), "a list of 2"),
        ("normal", (1, 1, 0, np.inf), "prior_sd"),
        ("regression", (Y, X[1:], 0, 1, 1, 1), "12 rows"),
        ("regression", (Y, X, 0, np.ones((3, 3)), 1, 1), "proper prior"),
    ],
)
def test_bad_input(model, arguments, message):
    with pytest.raises(ba.InputError, match=message):
        getattr(ba.conjugate, model)(*arguments)
