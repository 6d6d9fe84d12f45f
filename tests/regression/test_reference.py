import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose


def assert_within_sds(values, expected, sds, tolerance):
    assert_allclose((np.asarray(values) - expected) / np.asarray(sds), 0, atol=tolerance)


@pytest.mark.parametrize("case", reference.cases("linear"))
def test_linear_case(case, external):
    data = reference.load(case, external)
    fit, expected, tolerance = reference.fit(case, data), case["expected"], case["tolerance"]

    assert fit.n_models == expected["n_models"]
    assert list(fit.inclusion.index) == list(expected["pip"])
    assert_allclose(fit.inclusion, list(expected["pip"].values()), atol=tolerance["prob"], rtol=0)
    sizes = fit.sizes()["posterior"]
    assert sizes @ sizes.index == pytest.approx(expected["mean_size"], rel=tolerance["rel"])
    if "g" in expected:
        assert fit.g == pytest.approx(expected["g"], rel=tolerance["rel"])

    table, sds = fit.coefficients(), list(expected["post_sd"].values())
    assert list(table.index) == list(expected["post_mean"])
    assert_within_sds(table["mean"], list(expected["post_mean"].values()), sds, tolerance["in_sd"])
    assert_within_sds(table["sd"], sds, sds, tolerance["in_sd"])

    for row, model in zip(fit.models(10).itertuples(), expected["top_models"], strict=True):
        assert list(row.terms) == model["terms"]
        assert row.size == len(model["terms"])
        assert row.probability == pytest.approx(model["post_prob"], abs=tolerance["prob"])
        assert row.log_bayes_factor == pytest.approx(model["log_bf"], abs=tolerance["log_bf"])
        assert row.r_squared == pytest.approx(model["r2"], abs=tolerance["prob"])
        if row.r_squared > 1e-9:
            assert row.shrinkage == pytest.approx(model.get("shrinkage", 1), abs=tolerance["prob"])
    for key, way in {"hpm": "probability", "mpm": "median", "bpm": "prediction"}.items():
        assert list(fit.best_model(way).terms) == expected[key]

    if "prob_any" in expected:
        result = fit.probability(any_of=case["settings"]["any_of"])
        assert result.posterior == pytest.approx(expected["prob_any"], abs=tolerance["prob"])
        assert result.prior == pytest.approx(expected["prior_prob_any"], abs=tolerance["prob"])
        assert result.bayes_factor == pytest.approx(expected["bf_any"], rel=tolerance["rel"])

    if rows := expected.get("predictions"):
        for of, suffix in {"mean": "mean", "observation": "obs"}.items():
            sds = [[row[f"sd_{suffix}"]] for row in rows]
            truth = [[row["mean"], row[f"sd_{suffix}"], *row[f"ci_{suffix}"]] for row in rows]
            predicted = fit.predict(data.iloc[[row["row"] for row in rows]], of=of)
            assert_within_sds(predicted, truth, sds, tolerance["in_sd"])
            assert predicted.attrs["interval_error"] == 0


@pytest.mark.parametrize("case", [c for c in reference.cases("large") if "ozone" in c.id])
def test_all_models_of_ozone35(case, external):
    fit = reference.fit(case, reference.load(case, external), search="exact")
    expected = case["expected"]
    assert fit.n_models == 2**35
    assert_allclose(fit.inclusion, list(expected["pip"].values()), atol=1e-6, rtol=0)
    assert fit.log_bayes_factor == pytest.approx(expected["log_evidence_vs_null"], abs=1e-6)
    table = fit.coefficients().loc[list(expected["post_mean"])]
    errors = list(expected["post_mean_mcse"].values())
    assert_within_sds(table["mean"], list(expected["post_mean"].values()), errors, 4)
    for row, model in zip(
        fit.models(10).itertuples(), expected.get("top_models", []), strict=False
    ):
        assert list(row.terms) == model["terms"]
        assert row.probability == pytest.approx(model["post_prob"], rel=1e-6)
