"""The spike-and-slab priors against their definitions, written as normal densities of y."""

import itertools
import math

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg, special, stats

import bayesavg as ba

N = 30
DATA = naive.simulate(0, N, 4, signal=(0.8, 0.4)) * [1, 100, 0.01, 1, 7]
DATA["f"] = np.random.default_rng(0).choice(list("abc"), N)
BLOCKS = [DATA[[f"x{j}"]].to_numpy() for j in range(4)]
BLOCKS.append(pd.get_dummies(DATA["f"], drop_first=True).to_numpy(float))
X, Y = np.hstack(BLOCKS), DATA["y"].to_numpy()
CENTRED = X - X.mean(axis=0)
OWN_INVERSES = [np.linalg.inv((N - 1) * np.atleast_2d(np.cov(each.T))) for each in BLOCKS]
MODELS = np.array(list(itertools.product([False, True], repeat=5)))


def average(variance_of, intercept, nu, squares):
    """The centred coefficients are N(0, sigma^2 V), and squares / sigma^2 is chi-squared(nu)."""
    design, y = np.column_stack([np.ones(N), CENTRED]), Y - Y.mean()
    uncentre = linalg.block_diag(1, np.eye(6))
    uncentre[0, 1:] = -X.mean(axis=0)
    logs, means, seconds = [], [], []
    for model in MODELS:
        scales = (
            variance_of(is_in) * each for is_in, each in zip(model, OWN_INVERSES, strict=True)
        )
        prior = linalg.block_diag(intercept, *scales)
        marginal = np.eye(N) + design @ prior @ design.T
        total = squares + y @ np.linalg.solve(marginal, y)
        logs.append(-np.linalg.slogdet(marginal)[1] / 2 - (nu + N) / 2 * math.log(total))
        gain = prior @ design.T @ np.linalg.inv(marginal)
        covariance = prior - gain @ design @ prior
        covariance[0, 0] = 1 / (N + 1 / intercept) if nu > 0 else 1 / N
        mean = uncentre @ gain @ y + np.eye(7)[0] * Y.mean()
        means.append(mean)
        seconds.append(mean**2 + np.diag(uncentre @ covariance @ uncentre.T) * total / (nu + N - 2))
    weights = special.softmax(logs)
    mean = weights @ means
    return weights, mean, np.sqrt(weights @ seconds - mean**2)


@pytest.mark.parametrize(
    ("prior", "definition"),
    [
        (
            "normal-gamma",
            (lambda is_in: is_in * 2.85**2 * (N - 1), 1.0, 2.58, 2.58 * 0.28 * Y.var(ddof=1)),
        ),
        # y is centred, so any intercept variance gives the flat prior's evidence once nu = -1.
        ("ssvs", (lambda is_in: (100**2 if is_in else 1) / 10**2, 1.0, -1, 0.0)),
        ("ssvs(1,5)", (lambda is_in: 25 if is_in else 1, 1.0, -1, 0.0)),
    ],
)
def test_normal_slabs(prior, definition):
    weights, mean, sd = average(*definition)
    fit = ba.fit("y ~ .", DATA, prior=prior, model_prior="uniform")
    assert_allclose(fit.inclusion, weights @ MODELS, atol=1e-8)
    assert_allclose(fit.coefficients()[["mean", "sd"]], np.column_stack([mean, sd]), rtol=1e-6)
    best = fit.models(1)["log_bayes_factor"][0]
    assert best == pytest.approx(math.log(weights.max() / weights[0]))
    draws = fit.draws(100_000).drop(columns="sigma")
    assert_allclose((draws.quantile(0.9) - fit.coefficients(0.8)["upper"]) / sd, 0, atol=0.04)
    given = fit.coefficients(conditional=True).loc["x2", "mean"]
    assert given == pytest.approx(fit.given("x2").coefficients().loc["x2", "mean"])


def test_the_uniform_slab_against_integration():
    a, b, y = stats.zscore(DATA[["x0", "x1", "y"]].to_numpy(), ddof=1).T

    def likelihood(first, second):
        residuals = y - first * a - second * b
        return (residuals @ residuals / (y @ y)) ** (-(N - 1) / 2)

    expected = {
        ("x0",): integrate.quad(likelihood, -5, 5, args=(0,), points=[0.5])[0] / 10,
        ("x0", "x1"): integrate.dblquad(likelihood, -3, 3, -3, 3)[0] / 100,
    }
    models = ba.fit("y ~ x0 + x1", DATA, prior="uniform-slab").models()
    found = dict(zip(models["terms"], np.exp(models["log_bayes_factor"]), strict=True))
    assert {terms: found[terms] for terms in expected} == pytest.approx(expected, rel=1e-6)


def test_a_slab_too_narrow_for_collinear_terms_warns():
    with pytest.warns(ba.ReliabilityWarning, match="does not cover"):
        ba.fit("y ~ x0 + I(x0 + x3 / 1000)", DATA, prior="uniform-slab")
