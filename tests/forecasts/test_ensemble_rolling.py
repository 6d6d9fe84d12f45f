"""Rolling windows, verification, plots and the command."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayesavg as ba
from bayesavg.cli import run
from bayesavg.forecasts.ensemble.scores import error_of_mean, rank_counts

ROLL = {"dates": "date", "stations": "station", "window": 12, "lead": "48h", "progress": False}


def weather(days=24, stations=5, seed=0):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2004-01-01", periods=days + 1).delete(15)
    keys = pd.MultiIndex.from_product([dates, [f"s{k}" for k in range(stations)]])
    values = 2 + 2 * rng.normal(size=(len(keys), 1)) + rng.normal(size=(len(keys), 4))
    table = pd.DataFrame(values.clip(0), keys, ["y", "a", "b", "c"])
    return table.reset_index(names=["date", "station"])


@pytest.mark.parametrize("by_station", [False, True])
@pytest.mark.filterwarnings("ignore:.*very few training rows")
def test_each_forecast_is_the_fit_to_its_window(by_station):
    data = weather(18, 3).drop([4, 20]).sample(frac=1, random_state=0)
    data.loc[[7, 53], "y"] = np.nan
    fit = ba.ensemble(data, "y", by_station=by_station, **ROLL)
    means, known = fit.predict().mean, data.dropna()
    for label, row in data.iterrows():
        past = known[known.date <= row.date - pd.Timedelta(days=2)]
        past = past[past.station == row.station] if by_station else past
        dates = np.unique(past.date)[-12:]
        if len(dates) < 12:
            assert np.isnan(means[label])
            continue
        alone = ba.ensemble(past[past.date.isin(dates)], "y", members=["a", "b", "c"])
        assert means[label] == pytest.approx(alone.predict(row).mean.item(), rel=1e-6)
        assert fit.at(row.date, row.station).log_likelihood == pytest.approx(alone.log_likelihood)
    assert means.notna().sum() > 10


@pytest.mark.parametrize(
    "options",
    [
        {"by_station": True},
        {"spread": "member", "groups": [["a", "b"]], "tune_spread": True},
        {"cross_validate": True},
        {"family": "gamma"},
        {"family": "gamma0"},
        {"family": "truncated-normal"},
    ],
)
@pytest.mark.filterwarnings("ignore::bayesavg.ReliabilityWarning")
def test_no_look_ahead(options):
    data, start = weather(), pd.Timestamp("2004-01-19")
    changed, issued_before = data.copy(), data.date < start + pd.Timedelta(days=2)
    changed.loc[data.date >= start, "y"] *= 1e-3
    changed.loc[~issued_before, ["a", "b", "c"]] *= 50
    before, after = (
        ba.ensemble(each, "y", **ROLL, **options).predict().table() for each in (data, changed)
    )
    np.testing.assert_allclose(before[issued_before], after[issued_before], rtol=1e-12)
    assert (before["mean"] != after["mean"])[~issued_before].all()


def test_new_dates_and_ways_to_write_them():
    data = weather()
    expected = ba.ensemble(data, "y", **ROLL).predict().mean
    early = ba.ensemble(data[:-10], "y", **ROLL)
    np.testing.assert_allclose(early.predict(data[-10:].drop(columns="y")).mean, expected[-10:])
    pooled = early.predict(data[-10:].drop(columns="station"))
    np.testing.assert_allclose(pooled.mean, expected[-10:])
    with pytest.raises(ba.InputError, match="needs the new rows' dates"):
        early.predict(np.ones((2, 3)))
    for table, options in (
        (data.assign(date=data.date.dt.strftime("%Y%m%d%H").astype(int)), {"lead": "2d"}),
        (data.assign(date=data.date.dt.strftime("%d/%m/%Y")), {"lead": 48, "lead_unit": "hours"}),
        (data.assign(step="2 days 00:00:00"), {"lead": "step"}),
        (data, {"lead": "PT48H"}),
        (data, {"lead": "2880 min"}),
        (data.assign(date=data.date.dt.day / 10), {"lead": 0.2}),
        (data.set_index("date").rename_axis(None), {"dates": None, "lead": pd.Timedelta("36h")}),
        (data.set_index(["date", "station"]), {"workers": 2}),
    ):
        found = ba.ensemble(table, "y", **ROLL | options).predict().mean
        np.testing.assert_allclose(found, expected)


def test_each_lead_has_its_own_fits():
    parts = {"24h": weather(seed=1), "72h": weather(seed=2)}
    data = pd.concat([part.assign(step=lead) for lead, part in parts.items()], ignore_index=True)
    fit = ba.ensemble(data, "y", **ROLL | {"lead": "step"})
    alone = [ba.ensemble(part, "y", **ROLL | {"lead": lead}) for lead, part in parts.items()]
    np.testing.assert_allclose(fit.predict().sd, pd.concat(each.predict().sd for each in alone))
    assert fit.at(20040125, lead="3d").weights.tolist() == alone[1].weights.iloc[-1].tolist()


def test_a_window_that_cannot_be_fitted_gives_no_forecast():
    data = weather()
    data.loc[data.date < "2004-01-15", "y"] = 0
    with pytest.warns(ba.ReliabilityWarning) as caught:
        fit = ba.ensemble(data, "y", "gamma0", **ROLL)
    assert any("could not be fitted" in str(each.message) for each in caught)
    assert fit.predict().mean[data.date <= "2004-01-15"].isna().all()
    assert fit.predict().mean[data.date == "2004-01-25"].notna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lead": None}, "needs the forecasts' lead"),
        ({"lead": 48}, "no unit"),
        ({"lead": 0}, "must be positive"),
        (
            {"dates": np.arange(120), "members": "a", "lead": 48, "lead_unit": "hours"},
            "plain numbers",
        ),
        ({"lead": "0h"}, "positive duration"),
        ({"window": 10**30}, "Shorten"),
        ({"window": 2, "by_station": True}, "Too little"),
        ({"window": None}, "Give a window"),
        ({"stations": np.zeros(120), "members": "a"}, "more than one row for 2004-01-01"),
        ({"dates": ["01/02/2004"] * 120, "members": "a"}, "date order"),
    ],
)
def test_bad_schedules(options, message):
    with pytest.raises(ba.InputError, match=message):
        ba.ensemble(weather(), "y", **ROLL | options)


def test_forecasts_that_prove_too_narrow_warn():
    data = weather(60, 10)
    assert not any(each.doubtful for each in ba.ensemble(data, "y", **ROLL).notices)
    data["y"] += 0.5 * data.date.dt.day_of_year
    with pytest.warns(ba.ReliabilityWarning, match="80% intervals held") as caught:
        fit = ba.ensemble(data, "y", **ROLL)
    assert f"held {fit.verify(level=0.8).scores.calibrated['coverage']:.0%}" in str(
        caught[0].message
    )


@pytest.mark.filterwarnings("ignore:The forecasts are too confident")
def test_window_choice_follows_a_drifting_bias():
    data = weather(50, 10)
    data["y"] += 0.3 * data.date.dt.day_of_year
    table = ba.ensemble(data, "y", **ROLL).compare_windows([3, 25])
    assert table.crps.idxmin() == 3
    assert table.difference[25] > 2 * table.difference_se[25]
    short = ba.ensemble(data, "y", **ROLL | {"window": 3}).predict().crps(data.y)
    assert table.crps[3] == pytest.approx(short[-table.rows[3] :].mean())


def test_scores():
    data = weather()
    fit = ba.ensemble(data, "y", **ROLL)
    checked = fit.verify(thresholds=2)
    rows = data.loc[checked.pit.index]
    raw, y, ours = rows[["a", "b", "c"]], rows.y, fit.predict()[rows.index]
    moved = fit.verify(observed=data.y + 1).pointwise["crps", "calibrated"]
    np.testing.assert_allclose(moved, ours.crps(y + 1))
    pairs = abs(raw.to_numpy()[:, None] - raw.to_numpy()[..., None]).mean(axis=(1, 2))
    low, high = raw.min(axis=1), raw.max(axis=1)
    expected = {
        "crps": [ours.crps(y), raw.sub(y, axis=0).abs().mean(axis=1) - pairs / 2],
        "absolute_error": [abs(ours.median - y), abs(raw.median(axis=1) - y)],
        "coverage": [ours.cdf(y).between(0.25, 0.75), y.between(low, high)],
        "width": [ours.quantile(0.75) - ours.quantile(0.25), high - low],
        "brier > 2": [(p - (y > 2)) ** 2 for p in (ours.exceedance(2), (raw > 2).mean(axis=1))],
    }
    for name, both in expected.items():
        found = checked.scores.loc[name, ["calibrated", "raw"]]
        np.testing.assert_allclose(found, np.mean(both, axis=1))


def test_tied_ranks_are_shared():
    raw = np.array([[0, 0, 1], [1, 2, 3], [1, np.nan, 3]])
    np.testing.assert_allclose(rank_counts(raw, np.array([0, 5, 2])), [1 / 3, 1 / 3, 1 / 3, 1])


def test_the_error_covers_when_dates_and_stations_are_alike():
    rng, dates, covered = np.random.default_rng(0), np.arange(120).repeat(5), []
    for _ in range(400):
        daily = np.convolve(rng.normal(size=130), 0.5 ** np.arange(11), "valid")
        values = daily[dates] + rng.normal(size=len(dates))
        covered.append(abs(values.mean()) < 2 * error_of_mean(values, dates))
    assert 0.91 < np.mean(covered) < 0.98


def test_plots_show_the_results():
    data = weather().rename(columns={"a": "_$a$"})
    fit = ba.ensemble(data, "y", "gamma0", **ROLL)
    fan = fit.plot.fan("s1", ax=Figure().add_subplot())
    medians = fit.predict().median[data.station == "s1"].dropna()
    np.testing.assert_allclose(fan.lines[0].get_ydata(), medians)
    x, height = fit.plot.density(ax=Figure().add_subplot()).lines[0].get_data()
    wet = fit.predict().exceedance(0).iloc[-1]
    assert np.trapezoid(height, np.cbrt(x)) == pytest.approx(wet, rel=0.01)
    legend = fit.plot.weights(ax=Figure().add_subplot()).get_legend()
    assert [text.get_text() for text in legend.texts] == ["c", "b", r"_\$a\$"]
    with pytest.raises(ba.InputError, match="Choose a station"):
        fit.plot.fan()


def test_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = weather()
    data.to_csv("d.csv", index=False)
    data[-2:].drop(columns="y").to_csv("new.csv", index=False)
    command = "ensemble d.csv y --members a,b,c --predict new.csv --thresholds -1,2 --json"
    assert run(command.split()) == 0
    printed, single = json.loads(capsys.readouterr().out), ba.ensemble(data.iloc[:, 2:], "y")
    assert printed["weights"] == pytest.approx(single.weights.to_dict())
    assert printed["forecasts"]["2"]["P(> 2)"] == pytest.approx(single.predict().exceedance(2)[119])

    command = "ensemble d.csv y --dates date --stations station --window 12 --lead 48h --verify"
    plots = [f"--plot={name}={name}.svg" for name in ("weights", "density", "fan", "pit", "ranks")]
    more = ["--table", "out.csv", "--compare-windows", "8,12", "--plot-station", "s0", *plots]
    assert run([*command.split(), "--json", *more]) == 0
    printed, fit = json.loads(capsys.readouterr().out), ba.ensemble(data, "y", **ROLL)
    assert printed["fits"][-1]["date"] == "2004-01-25"
    assert printed["fits"][-1]["weights"] == pytest.approx(fit.weights.iloc[-1].to_dict())
    assert printed["scores"]["crps"]["calibrated"] == pytest.approx(
        printed["windows"]["12"]["crps"]
    )
    np.testing.assert_allclose(pd.read_csv("out.csv")["median"], fit.predict().median)
    assert len(list(tmp_path.glob("*.svg"))) == 5
    assert run(command.split()) == 0
    assert "absolute_error" in capsys.readouterr().out
    assert run(["ensemble", "d.csv", "y"]) == 2
