from dataclasses import replace
from itertools import permutations
from math import comb

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bayesavg as ba
from bayesavg.regression.census import take_census

DATA = naive.simulate(0, 40, 4)


def test_every_kind_of_data_gives_one_result(tmp_path):
    expected = ba.fit("y ~ .", DATA)
    DATA.to_csv(tmp_path / "data.csv", sep=";", decimal=",", index=False)
    x, y = DATA.drop(columns="y"), DATA["y"]
    for fit, new in [
        (ba.fit("y ~ .", pl.DataFrame(DATA.to_dict("list"))), pl.DataFrame(x.to_dict("list"))),
        (ba.fit("y ~ .", tmp_path / "data.csv"), tmp_path / "data.csv"),
        (ba.fit(x, y), x.to_numpy()),
        (ba.fit(x.to_numpy(), y.to_numpy()), x.to_numpy()),
    ]:
        assert_allclose(fit.coefficients(), expected.coefficients(), rtol=1e-10)
        assert_allclose(fit.predict(new), expected.predict(), rtol=1e-9)
    for one_row in (x.iloc[0], x.iloc[0].to_dict(), x.iloc[0].to_numpy()):
        assert_allclose(expected.predict(one_row), expected.predict()[:1])
    assert expected.predict(DATA[:0]).shape == (0, 4)


def test_later_edits_to_the_data_do_not_reach_the_fit():
    data = DATA.copy()
    fit = ba.fit("y ~ .", data)
    before = fit.predict()
    data.loc[:, "x0"] = 0.0
    assert fit.predict().equals(before)


def test_an_offset_shifts_the_response():
    plain = ba.fit("I(y - x3) ~ x0 + x1", DATA)
    for fit in (ba.fit("y ~ x0 + x1 + offset(x3)", DATA), ba.fit("y ~ x0 + x1", DATA, offset="x3")):
        assert_allclose(fit.inclusion, plain.inclusion)
        assert_allclose(fit.predict(DATA)["upper"], plain.predict()["upper"] + DATA["x3"])
        assert_allclose(fit.log_density(DATA), plain.log_density())


def test_a_new_observation_needs_a_weight_after_a_weighted_fit():
    data = DATA.assign(w=np.linspace(1, 4, 40))
    fit = ba.fit("y ~ .", data, weights="w")
    with pytest.raises(ba.InputError, match="weights="):
        fit.predict(DATA, of="observation")
    assert_allclose(
        fit.predict(DATA[:1], "observation", weights=1), fit.predict(data[:1], "observation")
    )


def test_no_candidate_terms():
    for fit in (ba.fit("y ~ 1", DATA), ba.fit("y ~ x0", DATA, always="x0")):
        assert fit.n_models == 1
        assert fit.bayes_factors().empty
        assert "Intercept" in str(fit)
    mean = ba.fit("y ~ 1", DATA).coefficients(0.95).loc["Intercept"]
    half_width = naive.stats.t.ppf(0.975, 39) * DATA["y"].sem()
    assert mean["upper"] == pytest.approx(DATA["y"].mean() + half_width)


def test_forcing_an_interaction_forces_its_parents():
    fit = ba.fit("y ~ x0*x1 + x2", DATA, always="x1:x0")
    assert fit.prior_inclusion.to_list() == pytest.approx([1, 1, 0.5, 1])
    assert "'x0', 'x1'" in fit.notices[0]
    assert fit.probability(any_of=["x0", "x2"]).bayes_factor is None


def test_the_default_finds_nothing_in_noise_when_rows_are_scarce():
    found = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        fit = ba.fit(random.standard_normal((20, 16)), random.standard_normal(20))
        found.append((fit.inclusion > 0.5).any())
    assert np.mean(found) < 0.1
    assert "beta-binomial(1,16)" in fit.notices[0]


def test_a_constant_column_is_flagged():
    with pytest.warns(ba.ReliabilityWarning, match="No allowed model contains 'x2'"):
        fit = ba.fit("y ~ .", DATA.assign(x2=0.1), model_prior="uniform")
    without = ba.fit("y ~ . - x2", DATA, model_prior="uniform")
    assert_allclose(
        fit.coefficients(0.9, True).drop("x2"), without.coefficients(0.9, True), atol=1e-9
    )
    assert (fit.coefficients(0.9, True).loc["x2"] == 0).all()


def test_criteria_with_too_few_rows_say_that_sds_are_infinite():
    with pytest.warns(ba.ReliabilityWarning, match="degrees of freedom"):
        fit = ba.fit("y ~ .", DATA[:6], prior="bic")
    table = fit.coefficients(0.95)
    assert np.isinf(table.pop("sd")).all()
    assert np.isfinite(table).all(axis=None)


def test_names_stay_text_in_a_notebook():
    page = ba.fit("y ~ .", DATA.rename(columns={"x0": "<b>&"}))._repr_html_()
    assert "<b>" not in page
    assert "&lt;b&gt;&amp;" in page


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x9", {}, "x9"),
        ("y ~ .", {"prior": "hyperg"}, "Did you mean 'hyper-g'"),
        ("y ~ .", {"family": "normal"}, "'gaussian'"),
        ("y ~ .", {"search": "fast"}, "'exact'"),
        ("y ~ .", {"heredity": "full"}, "'strong'"),
        ("y ~ .", {"max_size": -1}, "max_size"),
        ("y ~ .", {"max_size": 1.5}, "max_size"),
        ("y ~ .", {"workers": 0}, "workers"),
        ("y ~ .", {"always": "x9"}, "x9"),
        ("y ~ .", {"together": [["x0"]]}, "two terms"),
        ("y ~ .", {"exclusive": ["x0", "x1"], "always": "x0"}, "forced in"),
        ("y ~ .", {"exclusive": ["x0", "x1"], "together": ["x0", "x1"]}, "enter together"),
        ("y ~ .", {"model_prior": "bernoulli(x0=0.2)"}, "'x1'"),
        ("y ~ .", {"model_prior": "bernoulli(0.2,0.3)"}, "2 probabilities for 4"),
        ("y ~ .", {"model_prior": "beta-binomial(expected_size=4)"}, "between 0 and 4"),
        ("y ~ x0*x1", {"heredity": "weak", "always": "x0:x1"}, "Add one"),
        ("y ~ x0 + I(2*x0)", {"always": ["x0", "I(2*x0)"]}, "combination"),
        (
            "y ~ x0 + I(2*x0)",
            {"always": ["x0", "I(2*x0)"], "always_prior": "g"},
            "No model is left",
        ),
        ("I(x0 + x1) ~ x2", {"always": ["x0", "x1"]}, "explained exactly"),
    ],
)
def test_bad_arguments(formula, options, message):
    with pytest.raises(ba.InputError, match=message):
        ba.fit(formula, DATA, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(y=3.0), "'y' is constant"),
        (DATA.assign(x1=np.inf), "x1"),
        (DATA.assign(x1=np.nan), "No rows are left"),
        (DATA.assign(name=[f"id{i}" for i in range(40)]), "'name'"),
        (DATA[:3], "At least 4"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(ba.InputError, match=message):
        ba.fit("y ~ .", data)


@pytest.mark.parametrize(("formula", "columns"), [("y ~ .", 60), ("y ~ .", 3000), ("y ~ .^2", 14)])
def test_an_endless_exact_search_is_refused(formula, columns):
    with pytest.raises(ba.InputError, match=r"would take .*years.*max_size.*max_hours"):
        ba.fit(formula, naive.simulate(0, 200, columns), search="exact", workers=2)


def test_bad_requests():
    fit = ba.fit("y ~ .", DATA)
    for request, message in [
        (lambda: fit.coefficients(95), "level"),
        (lambda: fit.predict(DATA, of="new"), "observation"),
        (lambda: fit.predict(pd.DataFrame({"x0": [1]})), "x1"),
        (lambda: fit.predict(np.ones((2, 3))), "one column for each"),
        (lambda: fit.probability(), "any_of"),
        (lambda: fit.probability(any_of="x7"), "x7"),
        (lambda: fit.combination({"x7": 1}), "x7"),
        (lambda: fit.given("x0", "x0"), "no allowed model"),
        (lambda: fit.best_model("hpm"), "median"),
        (lambda: fit.models(0), "at least 1"),
    ]:
        with pytest.raises(ba.InputError, match=message):
            request()


def test_aliasing_in_single_precision_does_not_depend_on_the_order_of_terms():
    data = naive.simulate(1, 200, 3)
    wage, bonus = np.float32(5e4 + 1.5e4 * data["x0"]), np.float32(1e3 + 300 * data["x1"])
    data = data.assign(wage=wage, bonus=bonus, total=wage + bonus)
    fits = [
        ba.fit(f"y ~ x2 + {' + '.join(terms)}", data)
        for terms in permutations(["wage", "bonus", "total"])
    ]
    for fit in fits:
        assert fit.n_models == 14
        assert all(name in fit.notices[0] for name in ("wage", "bonus", "total"))
        assert "x2" not in fit.notices[0]
        assert_allclose(fit.inclusion[fits[0].inclusion.index], fits[0].inclusion, atol=1e-5)


def test_a_median_model_that_is_not_on_the_list():
    data = naive.simulate(0, 40, 7, signal=(0.3, 0.3, 0.3))
    data["y"] = data[["x0", "x1", "x2"]].sum(axis=1) + 0.1 * data["y"]
    data = pd.concat(
        [
            data.rename(columns=dict(zip(["x0", "x1", "x2"], each, strict=True)))
            for each in permutations(["x0", "x1", "x2"])
        ]
    )
    median = ba.fit(["y ~ x0 + x1", "y ~ x0 + x2", "y ~ x1 + x2"], data).best_model("median")
    assert_allclose(median.coefficients(), ba.fit(["y ~ x0 + x1 + x2"], data).coefficients())


def test_sds_are_finite_when_constraints_keep_models_small():
    data = naive.simulate(2, 12, 10)
    fit = ba.fit("y ~ .", data, prior="bic", exclusive=[["x0", "x1", "x2"], ["x3", "x4", "x5"]])
    assert np.isfinite(fit.coefficients()).all(axis=None)


def test_matched_models_are_true_pairs_under_a_cap_or_a_list():
    alone = ba.fit("y ~ x1", DATA).bayes_factors()["bayes_factor"]["x1"]
    for fit in (
        ba.fit("y ~ x0 + x1", DATA, max_size=1),
        ba.fit(["y ~ 1", "y ~ x1", "y ~ x0 + x2"], DATA),
    ):
        assert fit.bayes_factors(matched=True)["bayes_factor"]["x1"] == pytest.approx(alone)
    assert list(fit.bayes_factors(matched=True).index) == ["x1"]


@pytest.mark.parametrize("seed", range(5))
def test_intervals_of_an_exact_fit(seed):
    data = naive.simulate(seed, 30, 3).assign(y=lambda d: 1 + 2 * d["x0"])
    with pytest.warns(ba.ReliabilityWarning, match="exact"):
        fit = ba.fit("y ~ .", data)
    assert_allclose(fit.coefficients(0.95)["lower"], [1, 2, 0, 0], atol=1e-9)


def test_wide_factors_count_against_the_rows():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.permuted(np.tile(np.arange(40) % 10, (45, 1)), axis=1).T)
    data = data.astype("category").add_prefix("f").assign(y=random.standard_normal(40))
    space = ba.fit("y ~ .", data, max_size=1)._analysis.space
    assert take_census(replace(space, max_size=45)).models == sum(comb(45, q) for q in range(5))


def test_levels_that_look_alike_are_pointed_out():
    data = ba.dataset("usair")[:40]
    with pytest.warns(ba.ReliabilityWarning, match="'North', 'north.'"):
        ba.fit("SO2 ~ site", data.assign(site=["North", "South", "north.", "East"] * 10))
    genes = ba.fit("SO2 ~ gene", data.assign(gene=["AA", "Aa", "aa", "Aa"] * 10))
    assert [notice.kind for notice in genes.notices] == ["look-alike-levels"]


def test_a_level_that_only_a_dropped_row_holds_gets_no_prediction():
    data = ba.dataset("usair").assign(site=["a", "b"] * 20 + ["c"])
    fit = ba.fit("SO2 ~ site + temp", data.assign(SO2=data["SO2"].where(data["site"] != "c")))
    assert fit.predict()["mean"].isna().tolist() == [False] * 40 + [True]
