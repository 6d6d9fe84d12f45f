"""No look-ahead, no dependence on units, calibration, and online use."""

import numpy as np
import pandas as pd
import pytest
from naive_dynamic import simulate
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from reference import DATA

import bayesavg as ba
from bayesavg.forecasts.dynamic import filtering

FORMULA = "y ~ lag(y, 3) + a + lag(b, 3) + late + g + offset(c)"
VARIANTS = [
    {},
    {"horizon": 3},
    {"variance": "ewma", "coefficient_forgetting": [0.9, 1], "model_forgetting": [0.9, 0.99]},
    {"variance": "moment", "probability_floor": 1e-4},
    {"variance": "edma", "coefficient_forgetting": [0.9, 0.99], "horizon": 2},
]
TABLES = ("forecasts", "inclusion", "coefficients", "coefficient_sd", "forgetting", "selection")


def awkward(seed=0):
    """With a late dummy, a late level that sorts first, gaps and dates."""
    data = simulate(40, seed=seed).assign(late=np.arange(40) // 22 * 1.0, g=[*"mnnm"] * 10)
    data.loc[[25, 33], "g"] = "a"
    data.loc[[6, 18, 27], "y"] = data.loc[20, "a"] = np.nan
    return data.assign(date=pd.period_range("1990Q1", periods=40, freq="Q").astype(str))


def assert_same(first, second):
    for name in TABLES:
        assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


@pytest.mark.parametrize("options", VARIANTS)
def test_the_future_changes_nothing_before_it(options):
    data, horizon = awkward(), options.get("horizon", 1)
    fit = ba.dynamic(FORMULA, data, **options)
    for t in (5, 12, 13, 14, 21, 24, 39):
        changed, numbers = data.copy(), ["y", "a", "b", "c", "late"]
        changed.loc[t:, numbers] = awkward(t).loc[t:, numbers].fillna(1) * 1e3 + 50
        changed.loc[t:, "g"] = "A"
        other = ba.dynamic(FORMULA, changed, **options)
        for name in TABLES[:-1]:
            ours, theirs = getattr(fit, name)[:t], getattr(other, name)[:t]
            shared = ours.columns.intersection(theirs.columns)
            assert_allclose(ours[shared], theirs[shared], rtol=1e-9, atol=1e-12)
        responses = ba.dynamic(FORMULA, data.assign(y=changed["y"]), **options)
        for name in ("forecasts", "selection"):
            ours, theirs = (
                getattr(f, name)[["mean", "sd"]][: t + horizon] for f in (fit, responses)
            )
            assert_frame_equal(ours, theirs, check_exact=True)


@pytest.mark.parametrize("variance", ["conjugate", "ewma", "moment"])
@pytest.mark.parametrize("unit", [1e-30, 1e9])
def test_units_origins_and_the_order_of_terms_do_not_matter(variance, unit):
    data = awkward()
    moved = data.assign(y=(data["y"] + 1e4) * unit, a=5 - data["a"] / 1e4, late=data["late"] * 1e90)
    fit = ba.dynamic("y ~ lag(y) + a + late + g", data, variance=variance)
    other = ba.dynamic("y ~ g + late + a + lag(y)", moved, variance=variance)
    assert_allclose(other.inclusion[fit.inclusion.columns], fit.inclusion, atol=1e-7)
    back = other.forecasts / [unit, unit, 1] + [-1e4, 0, np.log(unit)]
    assert_allclose(back, fit.forecasts, atol=1e-7)


@pytest.mark.parametrize(("predictors", "signal"), [(3, 0), (3, 1), (3, 1e4), (9, 1), (9, 1e3)])
def test_default_intervals_cover(predictors, signal):
    inside = []
    for seed in range(20):
        data = simulate(60, predictors, seed)
        noise = np.random.default_rng(seed + 100).normal(size=60)
        data["y"] = signal * (data["a"] + data["b"]) + noise
        pit = ba.dynamic("y ~ .", data).distribution().pit(data["y"]).dropna()
        inside.append(abs(pit - 0.5) < 0.45)
    assert 0.87 < np.mean(inside) < 0.94


@pytest.mark.parametrize("variance", ["conjugate", "ewma", "moment"])
@pytest.mark.parametrize("cause", ["strong", "late"])
def test_a_large_effect_is_not_taken_for_noise(variance, cause):
    data = simulate(120).assign(late=np.arange(120) // 30 % 2)
    signal = 50 * data["a"] if cause == "strong" else 100 * data["late"]
    fit = ba.dynamic("y ~ a + late", data.assign(y=signal + data["c"]), variance=variance)
    rows = fit.forecasts[60:]
    assert rows["sd"].median() == pytest.approx(data["c"].std(), rel=0.25)
    assert (rows["mean"] - signal[60:]).abs().mean() < 0.5


@pytest.mark.parametrize(("horizon", "memory"), [(4, 0.9), (8, 0.9), (8, 0)])
def test_intervals_several_rows_ahead_cover(horizon, memory):
    inside, formula = [], f"y ~ lag(y, {horizon}) + lag(a, {horizon})"
    for seed in range(40):
        data = simulate(250, seed=seed).ewm(alpha=1 - memory, adjust=False).mean()[50:]
        fit = ba.dynamic(formula, data.assign(y=data["c"]), horizon=horizon)
        inside.append(abs(fit.distribution().pit(fit.observed).dropna() - 0.5) < 0.45)
    early, late = np.split(np.array(inside), [40 - 2 * horizon - 7], axis=1)
    assert 0.86 < early.mean() < 0.96
    assert 0.86 < late.mean() < 0.93


@pytest.mark.parametrize("variance", ["conjugate", "ewma"])
def test_a_start_without_noise_is_outgrown(variance):
    data = simulate(150)
    steps = data["c"].where(data.index > 20, 0)
    fit = ba.dynamic("y ~ lag(y) + a", data.assign(y=(1 + steps).cumsum()), variance=variance)
    assert (fit.observed - fit.forecasts["mean"])[60:].abs().mean() < 1.1 * steps[60:].abs().mean()


def test_it_follows_a_change_of_model():
    fit = ba.dynamic("y ~ .", simulate(400), coefficient_forgetting=0.95, model_forgetting=0.95)
    assert fit.selection["terms"][[190, 390]].map(lambda terms: terms[0]).tolist() == ["a", "b"]
    assert fit.inclusion.loc[190, "a"] > 0.99 > 0.6 > fit.inclusion.loc[190, "b"]
    assert fit.inclusion.loc[390, "b"] > 0.99 > 0.6 > fit.inclusion.loc[390, "a"]
    assert_allclose(fit.coefficients.loc[390, ["Intercept", "a", "b"]], [1, 0, 2], atol=0.25)


@pytest.mark.parametrize("options", [{}, {"prior_variance": 100}])
def test_long_collinear_stretches_do_not_wind_up(options):
    data = simulate(20_000).assign(regime=np.arange(20_000) > 50, pulse=np.arange(20_000) == 30)
    data["copy"] = 3 * data["b"] + 1
    formula = "y ~ b + copy + regime + pulse"
    fit = ba.dynamic(formula, data, coefficient_forgetting=0.9, **options)
    plain = ba.dynamic("y ~ b", data, coefficient_forgetting=0.9)
    assert_allclose(fit.forecasts[-1000:], plain.forecasts[-1000:], atol=0.02)


def test_an_exact_fit_stays_finite():
    data = simulate(300).assign(y=lambda d: 3 + 2 * d["a"])
    with pytest.warns(ba.ReliabilityWarning, match="too wide"):
        forecasts = ba.dynamic("y ~ .", data).forecasts[8:]
    assert np.isfinite(forecasts).all(axis=None)
    assert_allclose(forecasts["mean"], data["y"][8:], atol=1e-6)


def test_a_wild_response_costs_no_digits():
    data = simulate()
    data.loc[30, "y"] = 1e12
    with pytest.warns(ba.ReliabilityWarning, match="Look for outliers"):
        fit = ba.dynamic("y ~ .", data)
    assert_allclose(fit.forecasts["log_density"], fit.distribution().log_density(data["y"]))


def test_workers_do_not_matter():
    data = simulate(30, 11)
    assert_same(ba.dynamic("y ~ .", data, workers=1), ba.dynamic("y ~ .", data, workers=3))


@pytest.mark.parametrize("options", VARIANTS)
def test_row_by_row_through_files_equals_one_run(options, tmp_path):
    data, path = awkward(), tmp_path / "fit.bma"
    fit = ba.dynamic(FORMULA, data[:14], **options)
    for t in range(14, 34):
        if t % 3 == 0:  # The response arrives after its row.
            fit.update(data.iloc[[t]].drop(columns="y"))
        if t % 4 == 0:
            fit.save(path)
            fit = ba.load(path)
        fit.update([data.iloc[t], data.iloc[t].to_dict(), data.iloc[[t]]][t % 3 - 1])
    assert_same(fit.update(data[34:]), ba.dynamic(FORMULA, data, **options))


def test_an_update_filters_only_the_new_rows(monkeypatch):
    data, spans, kernel = simulate(), [], filtering.kernel.run_steps
    fit = ba.dynamic("y ~ .", data[:58])
    monkeypatch.setattr(
        filtering.kernel, "run_steps", lambda *a: (spans.append(a[2:4]), kernel(*a))
    )
    fit.update(data[58:])
    assert spans == [(58, 60)]


def test_a_state_too_large_to_keep_is_rebuilt(monkeypatch):
    data = simulate()
    whole = ba.dynamic("y ~ .", data)
    monkeypatch.setattr(filtering, "MOST_STATE_BYTES", 0)
    assert_same(ba.dynamic("y ~ .", data[:30]).update(data[30:]), whole)


def test_a_file_of_the_first_format_carries_on():
    data = simulate()
    fit = ba.load(DATA / "dynamic/saved.bma").update(data[30:])
    assert_allclose(fit.forecasts, ba.dynamic("y ~ lag(y) + a + b", data).forecasts, rtol=1e-9)


@pytest.mark.parametrize("horizon", [1, 3])
def test_predictions_are_the_forecasts_to_come(horizon):
    data, formula = awkward(), "y ~ lag(y, 3) + lag(a, 3) + lag(g, 3)"
    whole = ba.dynamic(formula, data, horizon=horizon).forecasts[["mean", "sd"]]
    fit = ba.dynamic(formula, data[:35], horizon=horizon)
    ahead = fit.predict().table()
    assert ahead.index.tolist() == pd.date_range("1998-10", periods=horizon, freq="QS").tolist()
    assert_allclose(ahead[["mean", "sd"]], whole[35 : 35 + horizon])
    given = fit.predict(data[35 : 35 + horizon][::-1].drop(columns="y")).table()
    assert_allclose(fit.predict(data[35:]).sd[:horizon], whole["sd"][35 : 35 + horizon])
    assert_frame_equal(given[["mean", "sd"]], whole[35 : 35 + horizon][::-1])
    assert len(fit.forecasts) == 35
