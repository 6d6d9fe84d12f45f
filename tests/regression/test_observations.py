"""New responses of generalised models, against sums over posterior draws and closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesavg as ba


def predictors(fit, x):
    """Draws of the linear predictor by (draw, row), and of the shape or size."""
    draws = fit.draws(20_000, seed=1).to_numpy()
    return draws[:, :1] + draws[:, 1:2] * x, draws[:, -1:]


@pytest.mark.parametrize("level", [0.95, 0.999])
@pytest.mark.parametrize("shape", [0.2, 1, 5])
def test_gamma_tails_hold_their_probability(shape, level):
    random, new = np.random.default_rng(2), np.array([0.0, 1.0])
    x = random.standard_normal(100)
    y = random.gamma(shape, np.exp(x) / shape)
    fit = ba.fit(x[:, None], y, family="gamma", always="x1")
    link, fitted = fit.predict(new[:, None], scale="link"), fit.draws(1).iloc[0, -1]
    scores, weights = special.roots_hermitenorm(30)
    eta = link["mean"].to_numpy() + np.outer(scores, link["sd"])
    given = stats.gamma(fitted, scale=np.exp(eta) / fitted)
    found = fit.predict(new[:, None], "observation", level=level)
    tails = weights / weights.sum() @ [given.cdf(found["lower"]), given.sf(found["upper"])]
    assert_allclose(tails, (1 - level) / 2, rtol=0.03)


def test_an_unlikely_model_fills_a_far_tail():
    """It adds under 5% to the variance, and holds several times the tail's probability."""
    random = np.random.default_rng(0)
    x = random.standard_normal(400)
    y = random.gamma(50, np.exp(0.012 * x) / 50)
    pilot = ba.fit(x[:, None], y, family="gamma", model_prior="bernoulli(0.5)")
    odds = 0.002 * (1 / pilot.inclusion.iloc[0] - 1)
    fit = ba.fit(x[:, None], y, family="gamma", model_prior=f"bernoulli({odds / (1 + odds)})")
    far = 0.4 / fit.coefficients(conditional=True)["mean"].iloc[1]
    eta, shapes = predictors(fit, far)
    upper = fit.predict([[far]], "observation", level=0.999)["upper"]
    above = stats.gamma(shapes, scale=np.exp(eta) / shapes).sf(upper).mean()
    assert above == pytest.approx(0.0005, rel=0.6)


def test_a_far_count_has_the_sd_of_its_lognormal_mean():
    random = np.random.default_rng(0)
    x = random.standard_normal(50)
    fit = ba.fit(x[:, None], random.poisson(1, 50), family="poisson", always="x1")
    link = fit.predict([[20.0]], scale="link").iloc[0]
    mean = stats.lognorm(link["sd"], scale=np.exp(link["mean"]))
    found = fit.predict([[20.0]], "observation")["sd"]
    assert_allclose(found, np.sqrt(mean.mean() + mean.var()), rtol=1e-6)


@pytest.mark.parametrize("trials", [1, 10])
def test_binomial_counts_near_and_far(trials):
    """Far out, the probability is nearly 0 or 1, by the sign of the slope."""
    data = pd.DataFrame({"x": [-1, 1] * 5, "y": [9, 11] * 5, "n": 20})
    fit = ba.fit("y ~ x", data, family="binomial", trials="n", always="x")
    new = pd.DataFrame({"x": [0.0, 5, 1000], "n": trials})
    given = stats.binom(trials, special.expit(predictors(fit, new["x"].to_numpy())[0]))
    sd = np.sqrt(given.var().mean(axis=0) + given.mean().var(axis=0))
    assert_allclose(fit.predict(new, "observation")["sd"], sd, rtol=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_a_log_density_counts_an_unlikely_model_that_explains_the_response(seed):
    data = pd.DataFrame({"x": [-1, 1] * 2, "y": 12_500, "n": 25_000})
    options = {"family": "binomial", "trials": "n", "prior": "g(100)", "seed": seed}
    fit = ba.fit("y ~ x", data, model_prior="bernoulli(0.006)", **options)
    density = np.exp(fit.log_density(pd.DataFrame({"x": [1e6], "y": 14, "n": 14})))
    assert_allclose(density, 0.5**14 + fit.inclusion["x"] / 2, rtol=0.1)
