"""More terms than rows."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesavg as ba


@pytest.mark.parametrize(("rows", "columns"), [(50, 300), (100, 2500)])
def test_pure_noise_yields_nothing(rows, columns):
    for seed in range(2):
        fit = ba.fit("y ~ .", naive.simulate(seed, rows, columns, signal=(), correlation=0.0))
        assert fit.inclusion.max() < 0.5
        assert fit.credible_sets().empty


@pytest.fixture(scope="module")
def planted():
    data = naive.simulate(0, 120, 2600, signal=(1.2, -1.2, 1.2), correlation=0.0)
    copies = {f"x{j}": data["x2"] + 0.01 * data[f"x{j}"] for j in range(10, 14)}
    return data.assign(**copies, x20=1.0, x21=-data["x22"])


def fit_planted(data, **options):
    with pytest.warns(ba.ReliabilityWarning, match="No allowed model contains 'x20'"):
        return ba.fit("y ~ .", data, **options)


def test_planted_signals_and_their_credible_sets(planted):
    fit = fit_planted(planted)
    proxies = {"x2", "x10", "x11", "x12", "x13"}
    assert fit.inclusion[list(proxies)].max() < 0.5
    assert sorted(map(sorted, fit.credible_sets()["terms"])) == [["x0"], ["x1"], sorted(proxies)]
    assert "Credible sets" in str(fit)
    assert any("'x20', 'x21', 'x22'" in notice for notice in fit.notices)
    table = fit.coefficients(0.95, signs=True)
    assert table.loc["x1", "lower"] < -1.2 < table.loc["x1", "upper"]
    assert_allclose(table["negative"] + table["positive"], table["inclusion"], atol=1e-9)
    assert fit.best_model("prediction").coefficients().loc["x0", "inclusion"] == 1
    assert fit.joint_inclusion(["x0", "x1"]).min(axis=None) > 0.999


@pytest.mark.parametrize("prior", ["zellner-siow", "normal-gamma"])
def test_rows_computed_on_demand_give_the_exact_answer(planted, prior):
    """With two terms at most, a list of the few models that matter is the truth."""
    data, options = planted.assign(w=np.linspace(1, 2, 120)), {"prior": prior, "weights": "w"}
    fit = fit_planted(data, always=["x1", "x0"], max_size=1, model_prior="uniform", **options)
    few = "y ~ x0 + x1 + x2 + x10 + x11 + x12 + x13"
    exact = ba.fit(few, data, always=["x0", "x1"], max_size=1, model_prior="uniform", **options)
    assert_allclose(fit.inclusion[exact.inclusion.index], exact.inclusion, atol=0.02)
    assert_allclose(fit.predict(data[:5]), exact.predict(data[:5]), atol=0.01)


def test_the_iterative_window(planted):
    fit = fit_planted(planted, search="window")
    assert fit.inclusion[["x0", "x1"]].min() == pytest.approx(1)
    assert fit.probability(any_of=["x2", "x10", "x11", "x12", "x13"]).posterior == 1
    assert any("iteratively" in notice for notice in fit.notices)
