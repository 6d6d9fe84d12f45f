import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesavg as ba
from bayesavg.core.simplex import best_mixture

DATA = Path(__file__).parents[1] / "data" / "predictive"
PAIRS = [case for case in json.loads((DATA / "loo.json").read_text()) if "keys" in case["data"]]
STACKS = json.loads((DATA / "stacking.json").read_text())


@pytest.fixture
def pointwise():
    return pd.read_csv(DATA / "pointwise.csv")


def weights(*arguments, **keywords):
    return ba.compare(*arguments, **keywords).weights.tolist()


@pytest.mark.filterwarnings("ignore:.*Pareto k")
@pytest.mark.parametrize("case", PAIRS, ids=lambda case: case["id"])
def test_against_r(case):
    with np.load(DATA / Path(case["data"]["file"]).name) as arrays:
        scores = {key: ba.loo(arrays[key]) for key in case["data"]["keys"]}
    result, expected = ba.compare(scores), case["expected"]
    ranked = result.table.sort_values("rank")
    assert list(ranked.index) == expected["order"]
    assert ranked.difference.tolist() == pytest.approx(expected["elpd_diff"], abs=1e-6)
    assert ranked.difference_se.tolist() == pytest.approx(expected["se_diff"], abs=1e-6)
    assert result.weights.tolist() == pytest.approx(expected["stacking"], abs=1e-6)
    assert result.elpd == pytest.approx(expected["stacking_objective"], abs=1e-6)
    assert weights(scores, "pseudo-bma") == pytest.approx(expected["pseudo_bma"], abs=1e-6)
    assert weights(scores, "pseudo-bma+") == pytest.approx(expected["pseudo_bma_plus"], abs=0.01)


@pytest.mark.parametrize("case", STACKS, ids=lambda case: case["id"])
def test_stacking_reaches_the_optimum(case):
    with np.load(DATA / "stacking_lpd.npz") as arrays:
        result = ba.compare(arrays[case["data"]["key"]])
    assert result.elpd == pytest.approx(case["expected"]["objective"], abs=1e-6)
    assert result.gap < 1e-9
    if case["tolerance"]["weights"]:
        assert result.weights.tolist() == pytest.approx(case["expected"]["weights"], abs=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_no_model_would_improve_the_stack(seed):
    random = np.random.default_rng(seed)
    logs = random.normal(size=random.integers(1, 120, 2)) * 10.0 ** random.integers(-8, 4)
    logs = np.hstack(
        [logs, logs + 10.0 ** random.integers(-15, 0) * random.normal(size=logs.shape)]
    )
    logs[:, 1:][random.random(logs[:, 1:].shape) < seed % 2 / 2] = -np.inf
    found, densities = best_mixture(logs).weights, np.exp(logs - logs.max(axis=1, keepdims=True))
    assert found.min() >= 0
    assert found.sum() == pytest.approx(1)
    assert (densities.T / (densities @ found)).mean(axis=1).max() < 1 + 1e-11


def test_twins_underflow_and_zero_density(pointwise):
    twins = weights(pointwise.assign(copy=pointwise.m1))
    assert twins == pytest.approx([0.3804369512, 0.2391260975, 0, 0.3804369512], abs=1e-8)
    pointwise.iloc[0] -= 2000
    assert weights(pointwise) == pytest.approx([0.7608739025, 0.2391260975, 0], abs=1e-8)
    pointwise.iloc[0, 0] = -np.inf
    assert weights(pointwise) == pytest.approx([0.7200526889, 0.2799473111, 0], abs=1e-8)
    assert weights(pointwise, "pseudo-bma") == pytest.approx([0, 1, 0])
    assert weights(pointwise, "pseudo-bma+")[0] == 0
    assert not ba.compare(pointwise).table.isna().any(axis=None)
    pointwise.iloc[6] = -np.inf
    with pytest.raises(ba.InputError, match=r"observation 7 \(index 6\)"):
        ba.compare(pointwise)


def test_the_bootstrap_error_is_calibrated(pointwise):
    tables = [ba.compare(pointwise / 20, "pseudo-bma+", seed=seed).table for seed in range(30)]
    spread = np.std([table.weight["m1"] for table in tables], ddof=1)
    assert tables[0].weight_error["m1"] == pytest.approx(spread, rel=0.35)


def test_the_summary_explains_itself(regressions):
    result = ba.compare(regressions)
    assert [notice.kind for notice in result.notices] == ["too-close", "zero-weight"]
    assert "'quadratic' ranks 2 of 3" in repr(result)
    assert "<b>" not in ba.compare({"<b>": [-1.0, -2.0], "c": [-2.0, -1.0]})._repr_html_()


def test_rows_are_matched_by_label(pointwise):
    shuffled = {"m1": pointwise.m1, "m2": pointwise.m2[::-1], "m3": pointwise.m3.to_numpy()}
    assert ba.compare(shuffled).table.equals(ba.compare(pointwise).table)
    with pytest.raises(ba.InputError, match="different observations"):
        ba.compare({"a": pointwise.m1.iloc[1:-1], "b": pointwise.m2.iloc[2:]})


def test_criterion_and_fixed_weights(pointwise):
    result = ba.compare({"a": ba.aic(-10, 2), "b": ba.aic(-10, 3)})
    assert result.table.aic.tolist() == [24, 26]
    assert result.weights["a"] == pytest.approx(1 / (1 + np.exp(-1)))
    fixed = ba.compare(pointwise, weights={"m3": 0, "m2": 1, "m1": 3})
    assert fixed.elpd == pytest.approx(np.log(np.exp(pointwise) @ [0.75, 0.25, 0]).sum())


def test_refusals(regressions, pointwise):
    log_lik, broken = regressions["linear"], regressions["linear"].copy()
    broken[1, 2, 3] = np.nan
    score = ba.loo(log_lik)
    for models, keywords, message in [
        ({"a": log_lik, "b": log_lik[..., 1:]}, {}, "'a' and 'b' .* 30 and 29"),
        ({"a": log_lik, "b": broken}, {}, "Model 'b'.*observation 4"),
        ({"a": log_lik, "b": log_lik.T}, {}, "Model 'b'.*swapped"),
        ({"a": log_lik, "b": log_lik[:1, :5]}, {}, "Model 'b'.*5 draws"),
        ({"a": score, "b": ba.dic(log_lik)}, {}, "cannot be compared"),
        ({"a": ba.dic(log_lik)}, {"method": "stacking"}, "each observation"),
        ({"a": score}, {"method": "posterior"}, "for evidences"),
        ({"a": score}, {"method": "stackign"}, "Did you mean"),
        (pointwise, {"weights": [1, -1, 1]}, "none negative"),
        (pointwise, {"weights": {"m1": 1}}, "'m2', 'm3'"),
        (pointwise.assign(m2=np.nan), {}, "Model 'm2'.*observation 1"),
        ({}, {}, "by name"),
    ]:
        with pytest.raises(ba.InputError, match=message):
            ba.compare(models, **keywords)


def test_evidences_give_probabilities_and_do_not_mix_with_scores(regressions):
    draws = np.random.default_rng(0).normal(size=(2000, 1))
    a, b = (ba.evidence_from_draws(draws, lambda x, c=c: c - x[0] ** 2 / 2) for c in (0, 1))
    assert ba.compare({"a": a, "b": b}).weights["a"] == pytest.approx(1 / (1 + np.e), abs=1e-3)
    with pytest.raises(ba.InputError, match=r"evidence .*'a'.* LOO .*'b'"):
        ba.compare({"a": a, "b": ba.loo(regressions["linear"])})


def test_draws_are_mixed_in_proportion_without_repeats(pointwise):
    result, ones = ba.compare(pointwise), np.arange(1000.0).reshape(2, 500, 1) + np.zeros(3)
    mixed = result.draws({"m1": ones, "m2": -1 - ones.reshape(1000, 3)})
    assert mixed.shape == (1000, 3)
    assert (mixed[:, 0] >= 0).mean() == pytest.approx(result.weights["m1"], abs=0.001)
    assert len(np.unique(mixed[:, 0])) == 1000
    with pytest.raises(ba.InputError, match="same rows"):
        result.draws({"m1": ones, "m2": ones[..., :2]})
    with pytest.raises(ba.InputError, match="predictive draws"):
        result.draws()


def test_predictions_combine_into_one_distribution(pointwise):
    result = ba.compare(pointwise, weights=[3, 1, 0])
    first = pd.DataFrame({"mean": [0, np.nan], "sd": 1.0}, ["u", "v"])
    mixture = result.combine({"m1": first, "m2": first.assign(mean=4.0, sd=2.0)})
    assert mixture.cdf(1)["u"] == pytest.approx(stats.norm.cdf(1, [0, 4], [1, 2]) @ [0.75, 0.25])
    assert np.isnan(mixture.mean["v"])
    assert result.combine({"m1": mixture, "m2": first}).mean["u"] == pytest.approx(0.75)


def test_plots(regressions, ax):
    result = ba.compare(regressions)
    assert result.plot.differences(ax).lines[1].get_xdata() == pytest.approx(
        [0, -0.1712, -0.3421], abs=1e-4
    )
    gaps = result.plot.pointwise("cosine", ax=ax.figure.add_subplot()).collections[0].get_offsets()
    assert gaps[:, 1].sum() == pytest.approx(-0.3421, abs=1e-4)
    score = result.scores["linear"]
    shown = score.plot.pareto_k(ax.figure.add_subplot()).collections[0].get_offsets()
    assert shown[:, 1].tolist() == score.pareto_k.tolist()
