"""The University of Washington ensemble, against ensembleBMA and the likelihood's maximum."""

import json

import numpy as np
import pandas as pd
import pytest

import bayesavg as ba

OPTIONS = {
    "srft_normal": {},
    "srft_exchangeable": {"groups": [1, 2, 1, 2, 3, 3, 3, 4]},
    "test_temperature": {},
    "test_temperature_additive": {"bias": "additive"},
    "test_precipitation": {"family": "gamma0"},
    "prcp_gamma0": {"family": "gamma0"},
    "test_wind": {"family": "gamma"},
}


@pytest.fixture
def rolled(external):
    if external is None:
        pytest.skip("needs --external")
    shared = external.resolve().parents[1]
    cases = json.loads((shared / "reference/comparison/ensemble.json").read_text())

    def roll(name):
        case = next(each for each in cases if each["id"] == name)
        given = case["data"]
        data = pd.read_csv(shared / given["file"])
        options = {"members": given["members"], "window": given["training_dates"], "lead": "48h"}
        options |= {"dates": "date", "progress": False} | OPTIONS.get(name, {})
        fit = ba.ensemble(data, given["observation"], **options)
        return fit, data, given.get("forecast_date"), case["expected"]

    return roll


@pytest.mark.parametrize("name", OPTIONS)
def test_one_date(rolled, name):
    rolling, data, date, expected = rolled(name)
    fit, new = rolling.at(date), data[data.date == date]
    p, best, peer = fit.parameters, expected["optimum"], expected["peer_fit"]
    assert (fit.n_rows, len(new)) == (expected["n_train"], expected["n_test"])
    assert abs(p[["intercept", "slope"]] - np.transpose(expected["bias"])).max().max() < 1e-6
    if "prob0" in expected:
        np.testing.assert_allclose(p.filter(like="dry").T, expected["prob0"], atol=1e-5)
    assert fit.log_likelihood > peer["log_likelihood"]
    assert fit.log_likelihood == pytest.approx(best["log_likelihood"], abs=1e-4)
    np.testing.assert_allclose(fit.weights, best["weights"], atol=1e-4)
    spread = p.filter(regex="^(sd|variance)").iloc[0]
    np.testing.assert_allclose(spread, best.get("c") or best["sd"], rtol=1e-4)
    crps = fit.verify(new).scores.loc["crps", ["calibrated", "raw"]]
    np.testing.assert_allclose(crps, [best["crps"], expected["crps_raw_ensemble"]], rtol=1e-5)
    quantiles = fit.predict(new[:2]).quantile([0.1, 0.5, 0.9])
    np.testing.assert_allclose(quantiles, peer["quantiles_10_50_90_first_two_test_rows"], atol=0.02)


def test_every_date(rolled):
    fit, _, _, expected = rolled("srft_rolling")
    assert fit.weights.index.strftime("%Y%m%d%H").astype(int).tolist() == expected["date"]
    np.testing.assert_allclose(fit.parameters["sd"]["ETA"], expected["sd"], rtol=0.005)
    assert (fit.log_likelihood > np.array(expected["log_likelihood"]) - 0.001).all()
    checked = fit.verify()
    assert len(checked.pit) == expected["n_test"]
    crps = checked.scores.loc["crps", ["calibrated", "raw"]]
    np.testing.assert_allclose(crps, [expected["crps"], expected["crps_raw_ensemble"]], atol=0.002)
