"""Dynamic averaging against a twin, closed forms and the reference figures."""

import json

import numpy as np
import pandas as pd
import pytest
from naive_dynamic import all_subsets, average, simulate
from numpy.testing import assert_allclose
from reference import DATA
from scipy import special, stats

import bayesavg as ba
from bayesavg.forecasts.dynamic import components
from bayesavg.forecasts.dynamic.scores import diebold_mariano

RULES = {
    "known": {"variance": 1.0},
    "conjugate": {"initial_variance": 1, "variance_forgetting": 0.9},
    "ewma": {"variance": "ewma", "initial_variance": 1, "variance_forgetting": 0.9},
    "moment": {"variance": "moment", "initial_variance": 1, "variance_forgetting": 0.9},
    "edma": {"variance": "edma", "variance_forgetting": 0.9},
}


def arrays(data):
    return np.column_stack([np.ones(len(data)), data.drop(columns="y")]), data["y"].to_numpy()


def run(data, rule, formula="y ~ .", **options):
    options = {"coefficient_forgetting": 0.95, "model_forgetting": 0.9, **RULES[rule], **options}
    return ba.dynamic(formula, data, prior_variance=10, **options)


def assert_matches(fit, twin):
    for name, column in fit.forecasts.items():
        assert_allclose(column, twin[name], rtol=1e-9, atol=1e-11)
    for name in ("inclusion", "coefficients", "coefficient_sd"):
        assert_allclose(getattr(fit, name), twin[name], rtol=1e-8, atol=1e-11)
    assert_allclose(fit.distribution().cdf(fit.observed), twin["cdf"], atol=1e-11)
    assert_allclose(fit.selection["mean"][6:], twin["selected"][6:], rtol=1e-9)
    order = np.argsort(-twin["probabilities"][-1])[:3]
    assert_allclose(fit.weights(3), twin["probabilities"][:, order], atol=1e-11)
    assert_allclose(fit.models(3)["probability"], twin["probabilities"][-1, order])


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize("rule", RULES)
def test_each_rule_matches_the_twin(rule, horizon):
    data = simulate(30)
    data.loc[[9, 10, 29], "y"] = data.loc[15, ["a", "b", "c"]] = np.nan
    x, y = arrays(data)
    x[15] = np.nan
    twin = average(x, y, all_subsets(3), rule, 0.95, 0.9, kappa=0.9, horizon=horizon)
    assert_matches(run(data, rule, horizon=horizon), twin)


@pytest.mark.parametrize("floor", [0, 0.01])
def test_several_blocks_and_a_part_filled_one(floor):
    data = simulate(14, 7)
    masks = [mask for mask in all_subsets(7) if mask[3] and mask.sum() <= 5]
    twin = average(*arrays(data), masks, "ewma", 0.95, 0.9, kappa=0.9, floor=floor, power=1)
    options = {"probability_floor": floor, "forecast_weights": "updated"}
    fit = run(data, "ewma", always="c", max_size=3, **options)
    assert fit.n_models == len(masks) == 42
    assert_matches(fit, twin)


def test_a_list_of_models():
    data = simulate(20)
    masks = np.array([[1, 1, 0, 0], [1, 0, 1, 1], [1, 0, 0, 0]], bool)
    fit = run(data, "known", ["y ~ a", "y ~ b + c", "y ~ 1"])
    assert_matches(fit, average(*arrays(data), masks, "known", 0.95, 0.9))


def test_a_factor_enters_whole_and_interactions_need_their_parents():
    data = simulate(20).assign(g=[*"qprq"] * 5)
    x = np.column_stack([np.ones(20), data["a"], data["g"] == "p", data["g"] == "r"])
    x = np.column_stack([x, x[:, [1]] * x[:, 2:]])
    masks = np.repeat(
        [[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 0], [1] * 4], [1, 1, 2, 2], 1
    )
    twin = average(x, data["y"].to_numpy(), masks.astype(bool), "known", 0.95, 0.9)
    assert_matches(
        run(data, "known", "y ~ a * g"), twin | {"inclusion": twin["inclusion"][:, [0, 1, 3]]}
    )
    assert run(data, "known", "y ~ a * g", heredity=None).n_models == 8


@pytest.mark.parametrize("horizon", [1, 2])
def test_a_grid_weighs_its_points_as_models(horizon):
    data, options = simulate(40), {"horizon": horizon, "variance_forgetting": 0.98}

    def fitted(coefficients, models):
        forgetting = {"coefficient_forgetting": coefficients, "model_forgetting": models}
        return ba.dynamic("y ~ .", data, **forgetting, **options)

    fit = fitted([0.8, 1], [0.7, 0.95])
    singles = [fitted(*pair) for pair in fit.forgetting]
    means, sds, logs = np.stack([each.forecasts for each in singles]).T
    path = [np.full(4, 0.25)]
    for scores in np.nan_to_num(logs):
        path.append(special.softmax(0.95 * np.log(path[-1]) + scores))
    before = np.array([path[0]] * (horizon - 1) + path)[:40]
    weights = special.softmax(0.95**horizon * np.log(before), axis=1)
    mean = (weights * means).sum(axis=1)
    sd = np.sqrt((weights * (sds**2 + (means - mean[:, None]) ** 2)).sum(axis=1))
    assert_allclose(fit.forgetting, path[1:])
    assert_allclose(fit.forecasts.T, [mean, sd, np.log((weights * np.exp(logs)).sum(axis=1))])
    assert_allclose(fit.distribution().log_density(data["y"]), fit.forecasts["log_density"])
    inclusion = np.einsum("tg,gtj->tj", path[1:], [each.inclusion for each in singles])
    assert_allclose(fit.inclusion, inclusion)


def test_the_default_without_forgetting_is_conjugate_averaging():
    data = simulate(40)
    fit = ba.dynamic("y ~ .", data, coefficient_forgetting=1, model_forgetting=1)
    centred = data - data.mean()
    x, y = (centred / data[:8].std()).to_numpy()[:, :3], centred["y"].to_numpy()
    masks, scores = np.array(all_subsets(3))[:, 1:], []
    for mask in masks:
        covariance = np.eye(40) + 100 * x[:, mask] @ x[:, mask].T
        squares = y @ np.linalg.solve(covariance, y)
        scores.append(-np.linalg.slogdet(covariance)[1] / 2 - 39 / 2 * np.log(squares))
    assert_allclose(fit.inclusion.iloc[-1], special.softmax(scores) @ masks, rtol=1e-9)


def test_coefficients_return_to_the_datas_units():
    data = simulate(400).iloc[:200] * [1e3, 1, 1e-3, 5] + [1e4, -7, 0, 100]
    fit = ba.dynamic(["y ~ a + b + c"], data, coefficient_forgetting=1)
    x, y = arrays(data)
    beta, squares = np.linalg.lstsq(x, y)[:2]
    sd = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / 196)
    assert np.abs((fit.coefficients.iloc[-1] - beta) / sd).max() < 0.01
    assert_allclose(fit.coefficient_sd.iloc[-1], sd, rtol=0.01)


def test_merged_components_stay_close(monkeypatch):
    fit = ba.dynamic("y ~ .", simulate(30, 11), variance="edma")
    merged = fit.distribution()
    monkeypatch.setattr(components, "MOST_COMPONENTS", 2048)
    exact = fit.distribution()
    assert merged.mixture.weights.shape[1] < exact.mixture.weights.shape[1] == 2048
    assert_allclose(merged.table()[["mean", "sd"]], fit.forecasts[["mean", "sd"]])
    for probability in (0.025, 0.3, 0.9):
        assert_allclose(exact.cdf(merged.quantile(probability))[1:], probability, atol=1e-3)


def test_diebold_mariano():
    rng = np.random.default_rng(0)
    sample = rng.normal(0.3, size=30)
    assert diebold_mariano(sample, 1) == pytest.approx(stats.ttest_1samp(sample, 0).pvalue)
    overlapping = (np.convolve(rng.normal(size=203), np.ones(4), "valid") for _ in range(1000))
    assert 0.03 < np.mean([diebold_mariano(each, 4) < 0.05 for each in overlapping]) < 0.08


LAGS = {"lag(GDPDEF)": ("GDPDEF", 1), "lag(GDPDEF, 2)": ("GDPDEF", 2)}
LAGS |= {f"lag({name})": (name, 1) for name in ("ROUTP", "UNEMP", "OIL", "MS")}


def reference_options(name, data):
    """As in the table of docs/dynamic.md."""
    given = {"prior_variance": 100, "initial_variance": 1}
    edma = {"variance": "edma", "forecast_weights": "updated"}
    spread = {term: data[column].shift(lag)[2:].var() for term, (column, lag) in LAGS.items()}
    return {
        "static_limit": {"coefficient_forgetting": 1, "model_forgetting": 1}
        | {"variance": 0.25, "prior_variance": 100},
        "moment_variance": {"variance": "moment", **given},
        "ewma_variance": {"variance": "ewma", **given},
        "r_dma_defaults": {"variance": "moment", "initial_variance": 55.6}
        | {"prior_variance": {"Intercept": 430**2, **(55.6 / pd.Series(spread))}}
        | {"probability_floor": 0.001 / 64, "forecast_weights": "updated"},
        "edma_one_lambda": edma,
        "edma_lambda_grid": edma | {"coefficient_forgetting": [0.9, 0.95, 0.99]},
    }[name]


@pytest.mark.parametrize(
    "case", json.loads((DATA / "dynamic/reference.json").read_text()), ids=lambda case: case["id"]
)
def test_reference(case, external):
    if external is None:
        pytest.skip("needs --external")
    data = pd.read_csv(external / "us_inflation.csv")
    fit = ba.dynamic(f"GDPDEF ~ {' + '.join(LAGS)}", data, **reference_options(case["id"], data))
    expected = dict(case["expected"])
    rows, scores = np.add(expected.pop("t"), 1), fit.backtest(start=data["date"][22]).iloc[0]
    expected.pop("edma_look_ahead", None)
    found = {
        "forecast": fit.forecasts["mean"][rows],
        "log_density": fit.forecasts["log_density"][rows],
        "inclusion": np.column_stack([np.ones(len(rows)), fit.inclusion.loc[rows]]),
        "mse_from_t21": scores["mse"],
        "log_score_from_t21": scores["log_score"],
        "log_evidence": fit.forecasts["log_density"].sum(),
        "final_coefficients": fit.coefficients.iloc[-1],
        "lambda_probability": fit.forgetting.loc[rows],
    }
    for name, value in expected.items():
        assert_allclose(found[name], value, rtol=0, atol=case["tolerance"], err_msg=name)
