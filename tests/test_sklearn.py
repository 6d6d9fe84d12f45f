"""The scikit-learn estimators."""

import importlib
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesavg as ba
from bayesavg.sklearn import BMAClassifier, BMARegressor


@pytest.fixture
def features():
    values = np.random.default_rng(0).normal(size=(200, 4))
    return pd.DataFrame(values, columns=["net gain", "noise", "y", "a"])


@pytest.fixture
def target(features):
    """Its error is uncorrelated with every feature, so that none looks useful by chance."""
    noise = np.random.default_rng(1).normal(size=len(features))
    noise -= LinearRegression().fit(features, noise).predict(features)
    return 1 + 2 * features["net gain"] - features.a + noise


# The checks' data include pure noise, exact fits and separated classes.
@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.filterwarnings("ignore::bayesavg.ReliabilityWarning")
@parametrize_with_checks([BMARegressor(), BMAClassifier()])
def test_conventions(estimator, check):
    check(estimator)


def test_fixed_g_shrinks_least_squares(features, target):
    """One feature of overwhelming evidence, whose slope is then g / (1 + g) times the usual."""
    x = features[["net gain"]]
    model = BMARegressor(prior="g(3)").fit(x, target)
    slope = 0.75 * LinearRegression().fit(x, target).coef_
    np.testing.assert_allclose(model.coef_, slope)
    np.testing.assert_allclose(model.intercept_, target.mean() - x.mean() @ slope)


def test_regressor_agrees_with_fit(features, target):
    options = {"prior": "bic", "model_prior": "bernoulli(0.3)", "max_size": 3}
    model, fit = BMARegressor(**options).fit(features, target), ba.fit(features, target, **options)
    np.testing.assert_allclose(model.feature_importances_, fit.inclusion)
    np.testing.assert_allclose(model.predict(features), model.intercept_ + features @ model.coef_)
    expected = fit.predict(features, of="observation")[["mean", "sd"]]
    np.testing.assert_allclose(model.predict(features, return_std=True), expected.T)


def test_selection(features, target):
    model = BMARegressor().fit(features, target)
    assert model.get_feature_names_out().tolist() == ["net gain", "a"]
    np.testing.assert_array_equal(model.transform(features), features[["net gain", "a"]])
    assert model.set_params(threshold=0).get_support().all()

    unnamed = BMARegressor().fit(features.to_numpy(), target)
    assert unnamed.get_feature_names_out().tolist() == ["x0", "x3"]
    assert unnamed.fit_.best_model("median").terms == ("x0", "x3")


def test_pipeline_in_a_grid_search(features, target):
    pipeline = make_pipeline(StandardScaler(), BMARegressor(threshold=0.9), LinearRegression())
    search = GridSearchCV(pipeline, {"bmaregressor__max_size": [1, 2]}, cv=3).fit(features, target)
    assert search.best_params_ == {"bmaregressor__max_size": 2}
    kept = features[["net gain", "a"]]
    expected = LinearRegression().fit(kept, target).predict(kept)
    np.testing.assert_allclose(search.predict(features), expected)


@pytest.mark.parametrize("search", ["exact", "tempered", "mc3", "adaptive", "window"])
def test_pickling_keeps_the_whole_fit(features, target, search):
    model = BMARegressor(search=search).fit(features, target)
    intervals = model.fit_.coefficients(0.9)
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.predict(features), model.predict(features))
    pd.testing.assert_frame_equal(restored.fit_.coefficients(0.9), intervals)
    assert [n.kind for n in restored.fit_.notices] == [n.kind for n in model.fit_.notices]


def test_the_seed_alone_fixes_a_sampled_answer(features, target):
    def inclusion(**options):
        return BMARegressor(search="mc3", **options).fit(features, target).inclusion_.tolist()

    assert inclusion() == inclusion(n_jobs=2) != inclusion(random_state=1)
    first, second = (inclusion(random_state=np.random.RandomState(5)) for _ in range(2))
    assert first == second


def test_a_constant_feature_is_left_out_with_a_warning(features, target):
    with pytest.warns(ba.ReliabilityWarning, match="'noise'"):
        model = BMARegressor().fit(features.assign(noise=1.0), target)
    assert model.inclusion_[1] == model.coef_[1] == 0
    assert "aliased" in [notice.kind for notice in model.fit_.notices]


def test_a_failed_fit_leaves_nothing_to_predict_with(features, target):
    model = BMARegressor().fit(features, target)
    with pytest.raises(ba.InputError, match="constant"):
        model.fit(features, 0 * target)
    with pytest.raises(NotFittedError):
        model.predict(features)


@pytest.mark.parametrize("options", [{"threshold": 50}, {"family": "binomial"}, {"prior": "?"}])
def test_bad_parameters(features, target, options):
    with pytest.raises(ba.InputError, match=next(iter(options))):
        BMARegressor(**options).fit(features, target)


def test_import_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "bayesavg.sklearn")
    with pytest.raises(ImportError, match=r"bayesavg\[sklearn\]"):
        importlib.import_module("bayesavg.sklearn")


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_classifier_agrees_with_fit(features, target, link):
    labels = np.where(target > 1, "yes", "no")
    model = BMAClassifier(link=link).fit(features, labels)
    fit = ba.fit(features, target > 1, family="binomial", link=link)
    event = fit.predict(features, level=None)["mean"]
    assert model.classes_.tolist() == ["no", "yes"]
    np.testing.assert_allclose(model.predict_proba(features), np.c_[1 - event, event])
    np.testing.assert_array_equal(model.predict(features), np.where(event > 0.5, "yes", "no"))
    np.testing.assert_allclose(np.r_[model.intercept_, model.coef_[0]], fit.coefficients()["mean"])
    np.testing.assert_array_equal(model.get_support(), fit.inclusion >= 0.5)


def test_counts_agree_with_fit(features, target):
    counts = np.random.default_rng(2).poisson(np.exp(target / 4))
    model = BMARegressor(family="poisson").fit(features, counts)
    expected = ba.fit(features, counts, family="poisson").predict(features, level=None)["mean"]
    np.testing.assert_allclose(model.predict(features), expected)
