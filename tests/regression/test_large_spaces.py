"""What changes when not every model can be kept."""

from dataclasses import replace
from math import comb

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri, stdtr

import bayesavg as ba
from bayesavg.regression import components, selection
from bayesavg.regression.census import take_census
from bayesavg.regression.search import dispatch
from bayesavg.regression.search.reservoir import Quota
from bayesavg.regression.students import students


@pytest.fixture
def few_kept(monkeypatch):
    def apply():
        monkeypatch.setattr(dispatch, "KEPT_MODELS", 2048)
        monkeypatch.setattr(dispatch, "_SAMPLED", Quota(256, 1792))

    return apply


def test_workers_never_change_the_answer():
    data = naive.simulate(1, 60, 21)
    one, three = (ba.fit("y ~ .", data, workers=workers) for workers in (1, 3))
    pd.testing.assert_frame_equal(one.coefficients(0.9), three.coefficients(0.9), check_exact=True)
    pd.testing.assert_frame_equal(one.models(300), three.models(300), check_exact=True)
    pd.testing.assert_frame_equal(one.draws(50), three.draws(50), check_exact=True)


def test_column_order_and_units_never_change_the_answer():
    data = naive.simulate(2, 60, 19)
    changed = data.iloc[::-1, ::-1] * 10.0 ** np.linspace(-150, 150, 20)
    first, second = ba.fit("y ~ .", data), ba.fit("y ~ .", changed)
    assert_allclose(second.inclusion[first.inclusion.index], first.inclusion, rtol=1e-9)
    assert_allclose(second.predict()["sd"][::-1] * 1e150, first.predict()["sd"], rtol=1e-9)


def test_interval_errors_cover(few_kept):
    data = naive.simulate(3, 50, 13, signal=(0.6, 0.3))
    options = {"prior": 10, "model_prior": "uniform"}
    truth = ba.fit("y ~ .", data, **options).predict(data[:1]).iloc[0]
    few_kept()
    scores = []
    for seed in range(150):
        predicted = ba.fit("y ~ .", data, seed=seed, **options).predict(data[:1])
        assert_allclose(predicted.iloc[0, :2], truth[:2], rtol=1e-12)
        error = predicted.attrs["interval_error"] * truth["sd"]
        scores.append((predicted.iloc[0, 2:] - truth[2:]) / error)
    # The error reported is that of the less certain end.
    assert 0.90 <= (np.abs(scores) < 1.96).mean(axis=0).min() <= 0.99
    assert np.abs(np.mean(scores, axis=0)).max() < 0.3


def test_sampled_coefficient_intervals_and_signs_are_close(few_kept):
    data = naive.simulate(4, 50, 14)
    tables = []
    for _ in range(2):
        fit = ba.fit("y ~ .", data)
        tables.append([fit.coefficients(0.95, given, signs=True) for given in (False, True)])
        few_kept()
    for exact, sampled in zip(*tables, strict=True):
        gap = (sampled - exact)[["lower", "upper"]].abs().max(axis=1) / exact["sd"]
        assert 0 < gap.max() < 4 * sampled.attrs["interval_error"]
        assert_allclose(
            sampled["negative"] + sampled["positive"], exact["negative"] + exact["positive"]
        )


def test_global_empirical_bayes_is_exact_from_a_sample(few_kept):
    data = naive.simulate(5, 50, 14)
    exact = ba.fit("y ~ .", data, prior="eb-global")
    for factor in (0.999, 1.001):
        assert (
            ba.fit("y ~ .", data, prior=exact.g * factor).log_bayes_factor < exact.log_bayes_factor
        )
    few_kept()
    assert ba.fit("y ~ .", data, prior="eb-global").g == pytest.approx(exact.g, rel=1e-6)


def test_local_search_for_the_best_predictive_model_says_so(monkeypatch):
    fit = ba.fit("y ~ .", naive.simulate(6, 50, 12))
    exact = fit.best_model("prediction")
    monkeypatch.setattr(selection, "EXHAUSTIVE_UP_TO", 100)
    local = fit.best_model("prediction")
    assert local.terms == exact.terms
    assert [notice.kind for notice in local.notices] == ["conditional", "local-search"]


def test_small_models_among_many_columns():
    data = naive.simulate(7, 30, 300, signal=(2.0, 2.0))
    fit = ba.fit("y ~ .", data, max_size=2)
    assert fit.n_models == 1 + 300 + 300 * 299 // 2
    assert fit.models(1)["terms"][0] == ("x0", "x1")
    assert fit.inclusion.sum() == pytest.approx(fit.sizes()["posterior"][1:3] @ [1, 2])


def test_the_census_of_a_large_hierarchy_has_the_right_magnitude():
    data = naive.simulate(8, 400, 14)
    space = ba.fit("y ~ .^2", data, max_size=4)._analysis.space
    for cap in (4, 12, 30):
        counts = [
            comb(14, mains) * comb(comb(mains, 2), pairs)
            for mains in range(15)
            for pairs in range(cap - mains + 1)
        ]
        assert 0.5 < take_census(replace(space, max_size=cap)).models / sum(counts) < 2


def test_draws_match_the_exact_moments():
    data = naive.simulate(9, 25, 6)
    fit = ba.fit("y ~ .", data, prior="hyper-g", always="x5")
    draws, table = fit.draws(200_000), fit.coefficients(0.9)
    coefficients = draws.drop(columns="sigma")
    assert_allclose((coefficients != 0).mean(), table["inclusion"], atol=0.004)
    assert_allclose(coefficients.mean(), table["mean"], atol=0.003)
    assert_allclose(coefficients.cov(), fit.covariance(), atol=0.002)
    assert_allclose(coefficients.quantile(0.05), table["lower"], atol=0.006)
    spreads = [fit.predict(data[:1], of)["sd"][0] ** 2 for of in ("mean", "observation")]
    assert (draws["sigma"] ** 2).mean() == pytest.approx(spreads[1] - spreads[0], rel=0.005)


@pytest.mark.parametrize(("rows", "prior"), [(15, "hyper-g"), (400, "zellner-siow")])
def test_quick_intervals_match_a_sum_over_every_model_and_many_nodes(rows, prior, monkeypatch):
    random = np.random.default_rng(rows)
    x = random.standard_normal((rows, 10))
    y = x[:, :3] @ [1, 0.2, 0.1] + random.standard_normal(rows)
    new = np.vstack([x[:3], 30 * x[:1], x.mean(axis=0)])
    fit = ba.fit(x, y, prior=prior)
    ends = [fit.predict(new, level=level)[["lower", "upper"]] for level in (0.9, 0.9999)]
    monkeypatch.setattr(components, "_RANKS", (2**10,) * 4)
    analysis = ba.fit(x, y, prior=prior)._analysis
    mixed = students(analysis, analysis.mixture, analysis.family.linear(np.ones(5), new))
    assert len(mixed.weight) > 20 * 2**9
    t = (np.hstack(ends).T[..., None] - mixed.location) / np.sqrt(mixed.noise * mixed.leverage)
    scores = ndtri(stdtr(mixed.df, t) @ mixed.weight).T
    assert_allclose(scores, np.tile(ndtri([0.05, 0.95, 5e-5, 1 - 5e-5]), (5, 1)), atol=5e-5)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_hold_when_an_unlikely_model_makes_the_sd_vast(level):
    random = np.random.default_rng(1)
    x = random.standard_normal((100, 3))
    fit = ba.fit(x, x[:, 0] + random.standard_normal(100), model_prior="bernoulli(0.1)")
    new, analysis = np.outer(10.0 ** np.arange(1, 13), [0, 0, 1]), fit._analysis
    mixed = students(analysis, analysis.mixture, analysis.family.linear(np.ones(12), new))
    for end, tail in (("lower", (1 - level) / 2), ("upper", (1 + level) / 2)):
        gaps = fit.predict(new, level=level)[[end]].to_numpy() - mixed.location
        below = stdtr(mixed.df, gaps / np.sqrt(mixed.noise * mixed.leverage)) @ mixed.weight
        assert_allclose(below, tail, atol=2e-5)


def test_the_best_models_keep_their_terms_among_hundreds():
    random = np.random.default_rng(0)
    x = random.standard_normal((50, 300))
    y = x[:, [127, 299]] @ [3, 2] + random.standard_normal(50)
    assert ba.fit(x, y, max_size=2, search="exact").models(1)["terms"][0] == ("x128", "x300")
