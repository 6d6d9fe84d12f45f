import json

import numpy as np
import pandas as pd
import pytest
from reference import DATA

import bayesavg as ba

FOLDER = DATA / "hard-cases"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def run(name, **options):
    case = EXPECTED[name]
    options = {"prior": "unit-information", "model_prior": "uniform"} | options
    formula = case.get("formula") or f"`{case['response']}` ~ ."
    return ba.fit(formula, FOLDER / case["csv"], **options), case


def assert_matches(series, expected, tolerance=1e-8):
    assert series.to_dict() == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sum-column", {}),
        ("wide", {}),
        ("exact-fit", {}),
        ("far-from-zero", {}),
        ("weights", {"weights": "w"}),
        ("weights", {"weights": "1000 * w"}),
        ("one-predictor", {}),
        ("heredity", {}),
        ("size-prior", {"model_prior": "poisson(1)", "max_size": 2}),
        ("dilution", {"model_prior": "dilution"}),
        ("factor-levels", {}),
        ("missing", {}),
        ("names", {}),
    ],
)
def test_case(name, options):
    fit, case = run(name, **options)
    assert (fit.n_rows, fit.n_models) == (case["rows_used"], case["models_with_prior_mass"])
    assert_matches(fit.inclusion, case["inclusion"], case["tol"])
    if "prior_inclusion" in case:
        assert_matches(fit.prior_inclusion, case["prior_inclusion"])
    if "predict_at" in case:
        predicted = fit.predict(case["predict_at"]).iloc[0]
        assert predicted["mean"] == pytest.approx(case["predicted_mean"], abs=case["tol"])
        assert predicted["sd"] == pytest.approx(case.get("sd_of_mean", predicted["sd"]), abs=1e-8)
    assert "nan" not in str(fit).lower()


def test_aliased_columns_are_named():
    (notice,) = run("sum-column")[0].notices
    assert notice.kind == "aliased"
    assert "'wage', 'bonus', 'total'." in notice
    assert run("far-from-zero")[0].notices == []


def test_saturated_models_have_bayes_factor_one():
    for prior in ["unit-information", "zellner-siow", "hyper-g", "robust", "eb-local"]:
        models = run("wide", prior=prior)[0].models(1000)
        assert len(models) == 968
        assert models.query("size == 7")["log_bayes_factor"].abs().max() < 1e-7
    fit, case = run("wide", max_size=6)
    assert_matches(fit.inclusion, case["inclusion_if_capped_at_6_terms"])


@pytest.mark.parametrize("prior", ["bic", "hyper-g", "zellner-siow", "eb-local", "eb-global"])
def test_infinite_evidence_is_flagged(prior):
    with pytest.warns(ba.ReliabilityWarning, match="fit is exact"):
        fit, _ = run("exact-fit", prior=prior)
    assert fit.models(1)["terms"][0] == ("a", "b")
    table = fit.coefficients(0.95).iloc[:, 1:]
    assert table["mean"].to_list() == pytest.approx([1, 2, -3, 0], abs=1e-9)
    assert table["upper"].to_list() == pytest.approx([1, 2, -3, 0], abs=1e-9)


def test_huge_evidence():
    case, i = EXPECTED["huge-evidence"], np.arange(1, 200_001)
    data = pd.DataFrame({"a": np.sin(i), "b": np.cos(2 * i), "c": np.sin(3 * i)})
    data["y"] = 10 * data["a"] + 0.008 * data["b"] + np.sin(7 * i)
    keys = {
        "zellner-siow": "inclusion_zellner_siow",
        "hyper-g(3)": "inclusion_hyper_g_a3",
        "unit-information": "inclusion",
    }
    for prior, key in keys.items():
        fit = ba.fit(case["formula"], data, prior=prior, model_prior="uniform")
        assert_matches(fit.inclusion, case[key], case["tol"])
    expected = case["log_inclusion_bf"]
    assert_matches(fit.bayes_factors()["log_bayes_factor"], expected, case["tol"])
    assert fit.probability(any_of="a").log_bayes_factor == pytest.approx(expected["a"], abs=1e-5)


@pytest.mark.parametrize("always_prior", ["flat", "g"])
@pytest.mark.parametrize(
    ("key", "model_prior"),
    [("beta_binomial_1_1", "beta-binomial(1,1)"), ("bernoulli_0_2", "bernoulli(0.2)")],
)
def test_always_in(key, model_prior, always_prior):
    fit, case = run("always-in", always=["z"], always_prior=always_prior, model_prior=model_prior)
    assert_matches(fit.inclusion, case[key][f"inclusion_if_z_has_{always_prior}_prior"])
    assert_matches(fit.prior_inclusion, case[key]["prior_inclusion"])


def test_bayes_factors_under_heredity():
    fit, case = run("heredity")
    assert_matches(fit.bayes_factors()["bayes_factor"], case["inclusion_bf"])
    assert_matches(fit.bayes_factors(matched=True)["bayes_factor"], case["matched_inclusion_bf"])


def test_size_prior():
    fit, case = run("size-prior", model_prior="poisson(1)", max_size=2)
    assert fit.sizes()["prior"].to_list() == pytest.approx(case["prior_by_size"])
    assert len(fit.models(100)) == 11


def test_dilution():
    fit, case = run("dilution", model_prior="dilution(0.5)")
    assert_matches(fit.inclusion, case["inclusion_exponent_half"])
    with pytest.raises(ba.InputError, match=r"'dilutoin'.*'dilution'"):
        run("dilution", model_prior="dilutoin")


def test_unseen_level():
    with pytest.raises(ba.InputError, match=r"'soil'.*'peat'"):
        run("factor-levels")[0].predict({"soil": "peat", "a": 0.5})


def test_missing_rows_keep_their_place_in_predictions():
    fit, case = run("missing")
    data = pd.read_csv(FOLDER / case["csv"])
    assert fit.g == 27
    assert "Dropped 5 of 32" in fit.notices[0]
    for predicted in (fit.predict(data), fit.predict()):
        assert predicted.index.equals(data.index)
        assert predicted["lower"].isna().equals(data[["a", "b", "c"]].isna().any(axis=1))
