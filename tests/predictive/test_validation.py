import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesavg as ba
from bayesavg.predictive.censoring import Horizons


def splits(count, **keywords):
    seen = []
    ba.cross_validate(
        lambda *split: seen.append(split) or 0.0 * split[1], np.arange(count), **keywords
    )
    return seen


def least_squares(data, terms):
    x = np.column_stack([np.ones(len(data)), data[terms]])
    b = np.linalg.lstsq(x, data.y)[0]
    return b, len(data) * np.log(((data.y - x @ b) ** 2).sum()) + 2 * len(terms)


def test_each_row_is_tested_once_and_never_trained_on():
    found = splits(23, folds=5)
    assert sorted(np.concatenate([test for _, test in found])) == list(range(23))
    assert all(sorted([*train, *test]) == list(range(23)) for train, test in found)
    assert {len(test) for _, test in found} == {4, 5}
    assert [len(test) for _, test in splits(20, holdout=0.25)] == [5]
    assert splits(4, holdout=[False, True, True, False])[0][1].tolist() == [1, 2]


def test_groups_and_times_stay_whole():
    groups = np.random.default_rng(0).integers(0, 9, 60)
    for keywords in ({"folds": 4}, {"holdout": 0.3}):
        for train, test in splits(60, groups=groups, **keywords):
            assert not set(groups[train]) & set(groups[test])
    dates = [f"{day + 13}/{9 - day}/2024" for day in groups]
    found = splits(60, dates=dates, folds=3)
    assert len(found) == 3
    for train, test in found:
        assert train.tolist() == np.flatnonzero(groups > groups[test].max()).tolist()


def test_the_rules():
    draws, y = (
        stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None] + np.zeros(2),
        np.array([0, 1.5]),
    )
    crps = y * (2 * stats.norm.cdf(y) - 1) + 2 * stats.norm.pdf(y) - np.pi**-0.5
    assert ba.holdout(draws, y, "crps").mean == pytest.approx(crps.mean(), abs=1e-5)
    assert ba.holdout(draws, y, "squared-error").mean == pytest.approx(1.125)
    assert ba.holdout([0.2, 0.6], [0, 1], "brier").mean == pytest.approx(0.1)
    expected = stats.norm.logpdf(y, 0, 2**0.5).sum()
    assert ba.holdout(stats.norm.logpdf(y, draws)).elpd == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ba.InputError, match="observation 2"):
        ba.holdout([0.2, 1.6], [0, 1], "brier")
    with pytest.raises(ba.InputError, match="last axis"):
        ba.holdout(draws.T, y, "crps")


def test_many_rows_are_each_scored_against_their_own_observation():
    y = np.random.default_rng(0).normal(size=150)
    draws = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None] + np.arange(150)
    crps = y * (2 * stats.norm.cdf(y) - 1) + 2 * stats.norm.pdf(y) - np.pi**-0.5
    found = ba.holdout(draws, y + np.arange(150), "crps").by_observation
    np.testing.assert_allclose(found["crps"], crps, atol=1e-4)


def test_point_predictions_are_stacked_by_least_squares():
    y = np.random.default_rng(0).normal(size=50)
    biases = {"high": 1, "low": -3, "far": 1e3 * np.abs(y)}
    result = ba.compare({k: ba.holdout(y + v, y, "squared-error") for k, v in biases.items()})
    assert result.weights.tolist() == pytest.approx([0.75, 0.25, 0], abs=1e-9)
    assert result.table.loc["low", ["squared-error", "difference"]].tolist() == pytest.approx(
        [9, 8]
    )


def test_errors_count_each_group_once():
    values, groups = np.random.default_rng(0).normal(size=12), np.repeat(np.arange(12), 5)
    found = ba.cross_validate(lambda _, test: values[groups[test]], groups, groups=groups)
    assert found.mean_se == pytest.approx(stats.sem(values))


def test_each_fold_is_a_fit_from_the_start(frame):
    frame.loc[107, "b"], folds = np.nan, np.arange(40) % 2
    formula, weights = "y ~ cr(a, df=3) + scale(b) + c", frame.w.to_numpy()
    found = ba.cross_validate(ba.fit(formula, frame, weights=weights), folds=folds, rule="crps")
    fit, test = ba.fit(formula, frame[folds == 0], weights="w"), frame[folds == 1].dropna()
    for result, own in ((found, fit), (found.rivals["best model"], fit.best_model())):
        table = result.by_observation.loc[test.index]
        assert table.log.tolist() == pytest.approx(own.log_density(test).tolist())
        assert table.prediction.tolist() == pytest.approx(own.predict(test)["mean"].tolist())
    normal = fit.predict(test, of="observation")
    z = (test.y - normal["mean"]) / normal.sd
    crps = normal.sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    assert found.by_observation.crps[test.index].mean() == pytest.approx(crps.mean(), rel=0.03)
    assert found.table.gain["best model"] == pytest.approx(
        found.rivals["best model"].mean - found.mean
    )


def test_the_rivals_are_least_squares_and_stepwise_aic(frame, ax):
    terms, tested = ["a", "b", "c", "w"], np.arange(40) >= 30
    found = ba.cross_validate(ba.fit("y ~ a + b + c + w", frame), holdout=tested)
    chosen, train = terms, frame[~tested]
    while True:
        moves = [chosen] + [[t for t in terms if (t in chosen) != (t == flip)] for flip in terms]
        if (best := min(moves, key=lambda model: least_squares(train, model)[1])) == chosen:
            break
        chosen = best
    assert 0 < len(chosen) < 4
    for name, model in (("full model", terms), ("stepwise AIC", chosen)):
        b = least_squares(train, model)[0]
        expected = b[0] + frame[tested][model].to_numpy() @ b[1:]
        assert found.rivals[name].columns["prediction"] == pytest.approx(expected)
    assert found.plot.gains(ax).lines[1].get_xdata().tolist() == found.table.gain.tolist()[1:]


def test_too_many_columns_for_a_full_model(frame):
    found = ba.cross_validate(ba.fit("y ~ (a + b + c + w)^2", frame[:12]), folds=3)
    assert list(found.rivals) == ["best model", "stepwise AIC"]
    assert "full model" in found.notices[-1]


def test_a_level_that_training_never_saw(frame):
    frame["kind"] = ["rare"] + ["u", "v", "w"] * 13
    with pytest.warns(ba.ReliabilityWarning, match="1 of the rows.*'rare'"):
        found = ba.cross_validate(ba.fit("y ~ a + kind", frame), folds=4)
    assert found.by_observation.index.equals(frame.index[1:])
    with pytest.raises(ba.InputError, match="Most rows"):
        ba.cross_validate(ba.fit("y ~ site", frame), groups="site", folds=2)


def test_lags_see_only_the_past(frame):
    fit = ba.fit("y ~ lag(y, 2) + a", frame)
    with pytest.raises(ba.InputError, match="lag"):
        ba.cross_validate(fit)
    found = ba.cross_validate(fit, dates=True, holdout=0.25).by_observation
    expected = fit.refit(frame[: -len(found)]).log_density(frame)[found.index]
    assert found.log.tolist() == pytest.approx(expected.tolist())


def test_the_brier_score_of_grouped_trials_is_that_of_single_ones(frame):
    frame["trials"] = frame["count"] + 3
    fit = ba.fit("count ~ a", frame, family="binomial", trials="trials")
    table = ba.cross_validate(fit, holdout=0.2, rule="brier", rivals=False).by_observation
    trials = frame.trials[table.index]
    chance = table.prediction / trials
    expected = (table.observed * (1 - chance) ** 2 + 3 * chance**2) / trials
    assert table.brier.tolist() == pytest.approx(expected.tolist())


def test_censoring_weights_recover_the_uncensored_brier_score():
    random = np.random.default_rng(0)
    event, censoring = random.exponential([[1], [1.5]], (2, 40_000)).round(1)
    time, status = np.minimum(event, censoring), 1.0 * (event <= censoring)
    horizons = Horizons.of(time, status)
    curve = np.exp(-horizons.times)
    expected = (((event[:, None] > horizons.times) - curve) ** 2).mean()
    assert (horizons.residuals(curve, time, status) ** 2).mean() == pytest.approx(
        expected, abs=0.002
    )


def test_a_cox_model_with_signal_beats_one_without():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(80, 2)), columns=["a", "noise"])
    data = data.assign(t=random.exponential(np.exp(-2 * data.a)), s=random.random(80) < 0.8)
    fits = {term: ba.fit(f"Surv(t, s) ~ {term}", data, family="cox") for term in ("noise", "a")}
    scores = {k: ba.cross_validate(fit, folds=2, rivals=False) for k, fit in fits.items()}
    table = ba.compare(scores).table
    assert table.clear["noise"]
    assert table.weight["a"] > 0.8


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"folds": 41}, "cannot fill"),
        ({"folds": 1}, "at least 2"),
        ({"folds": 3, "holdout": 0.2}, "either"),
        ({"holdout": 1.5}, "between"),
        ({"groups": "sight"}, "Did you mean 'site'"),
        ({"groups": [1, 2]}, "40 values"),
        ({"groups": "site", "folds": np.arange(40) % 2}, "divides a group"),
        ({"dates": [None, *range(39)]}, "missing in row 100"),
        ({"rule": "brier"}, "gaussian"),
        ({"holdout": 0.95}, "training rows of fold 1"),
    ],
)
def test_bad_keywords(frame, keywords, message):
    with pytest.raises(ba.InputError, match=message):
        ba.cross_validate(ba.fit("y ~ a", frame), **keywords)
