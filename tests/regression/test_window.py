import naive
import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

import bayesavg as ba


@pytest.mark.parametrize("case", reference.cases("occam"))
def test_reference(case, external):
    window, expected = case["settings"]["occam"], case["expected"]
    options = {"window_ratio": window["ratio"], "window_strict": window["strict"]}
    fit = reference.fit(case, reference.load(case, external), search="window", **options)
    assert fit.n_models == expected["n_models"]
    assert_allclose(fit.inclusion, list(expected["pip"].values()), atol=case["tolerance"]["prob"])
    table = fit.coefficients()
    for name in ("mean", "sd"):
        gaps = (table[name] - list(expected[f"post_{name}"].values())).abs()
        assert (gaps <= case["tolerance"]["in_sd"] * table["sd"]).all()
    assert "conditional on Occam's window" in fit.notices[0]
    assert "in Occam's window" in str(fit)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ .", {}),
        ("y ~ . + I(x0 + x1) + I(3 * x4)", {"prior": "bic", "model_prior": "uniform"}),
        ("y ~ .", {"prior": "eb-global", "always": "x7", "always_prior": "g", "max_size": 4}),
        ("y ~ .", {"prior": "eb-local", "together": ["x2", "x3"], "exclusive": ["x0", "x1"]}),
        ("y ~ .", {"prior": "robust", "model_prior": "dilution", "always": "x7"}),
        ("y ~ .", {"prior": "normal-gamma", "model_prior": "uniform"}),
        ("y ~ .", {"prior": "ssvs"}),
        ("y ~ .", {"prior": "uniform-slab", "model_prior": "bernoulli(0.7)"}),
        ("y ~ (x0 + x1 + x2 + f)^2 + x3", {"prior": "aic"}),
        ("y ~ x0*x1*f", {"heredity": "weak", "model_prior": "bernoulli(.7,.6,.5,.1,.3,.9,.6)"}),
    ],
)
def test_no_model_is_missed(formula, options, seed):
    data = naive.simulate(seed, 50, 10, signal=(0.6, 0.6, 0.3), correlation=0.8)
    data["f"] = np.random.default_rng(seed).choice(list("abcd"), 50)
    every = ba.fit(formula, data, **options).models(2**14)
    inside = every[every["probability"] >= every["probability"][0] / 100]
    found = ba.fit(formula, data, search="window", window_ratio=100, **options).models(2**14)
    assert set(found["terms"]) == set(inside["terms"])
    assert_allclose(found["probability"], inside["probability"] / inside["probability"].sum())


def test_bayes_factors_within_a_window_are_labelled():
    fit = ba.fit("y ~ .", naive.simulate(0, 80, 6), search="window")
    table = fit.bayes_factors()
    assert_allclose(table["prior"], 0.5)
    assert table["evidence"]["x0"] == "true throughout the window"
    assert fit.best_model().terms == fit.models(1)["terms"][0]
