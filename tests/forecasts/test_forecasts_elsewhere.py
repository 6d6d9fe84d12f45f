"""Dynamic averages and rolling ensembles give the plain answer elsewhere, and after a crash."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from faults import Elsewhere, interrupted
from naive_dynamic import simulate
from pandas.testing import assert_frame_equal

import bayesavg as ba
from bayesavg.cli import run
from bayesavg.forecasts.dynamic import filtering
from bayesavg.io import archive

SERIES = simulate(40, 8)
TABLES = ("forecasts", "inclusion", "coefficients", "selection", "forgetting")
ROLL = {"dates": "date", "stations": "station", "window": 12, "lead": "1d", "by_station": True}


def weather(family="normal"):
    random = np.random.default_rng(0)
    keys = pd.MultiIndex.from_product([pd.date_range("2024", periods=50), list("ABC")])
    values = 3 * random.normal(size=(150, 1)) + random.normal(size=(150, 4))
    values = values if family == "normal" else (values / 3 + 1).clip(0) ** 2
    return pd.DataFrame(values, keys, list("yabc")).reset_index(names=["date", "station"])


def assert_same_series(found, expected):
    for name in TABLES:
        assert_frame_equal(getattr(found, name), getattr(expected, name), check_exact=True)
    assert_frame_equal(found.models(300), expected.models(300), check_exact=True)


@pytest.mark.parametrize(
    "options", [{}, {"coefficient_forgetting": [0.9, 1], "horizon": 2}, {"probability_floor": 1e-4}]
)
def test_a_crashed_dynamic_average_resumes_and_carries_on(options, tmp_path):
    def call(**running):
        return ba.dynamic("y ~ .", SERIES[:35], **options, **running)

    resumed = interrupted(call, tmp_path / "run")
    assert_same_series(resumed, call(workers=2))
    copy = pickle.loads(pickle.dumps(resumed))
    assert_same_series(copy.update(SERIES[35:]), ba.dynamic("y ~ .", SERIES, **options))


def test_shards_of_several_batches_add_up(monkeypatch, elsewhere):
    expected = ba.dynamic("y ~ .", SERIES)
    monkeypatch.setattr(filtering, "_FEWEST_SHARDS", 2)
    found = ba.dynamic("y ~ .", SERIES[:30], executor=elsewhere)
    sent = elsewhere.tasks
    assert_same_series(found.update(SERIES[30:]), ba.dynamic("y ~ .", SERIES))
    assert elsewhere.tasks == sent == 2
    for name in TABLES:
        assert_frame_equal(getattr(found, name), getattr(expected, name), rtol=1e-9)


@pytest.mark.filterwarnings("ignore::bayesavg.ReliabilityWarning")
def test_crashed_windows_resume(tmp_path):
    data = weather()

    def call(**running):
        return ba.ensemble(data, "y", **ROLL | running)

    resumed, plain = interrupted(call, tmp_path / "run"), call()
    assert_frame_equal(resumed.parameters, plain.parameters, check_exact=True)
    assert [(n, n.kind) for n in resumed.notices] == [(n, n.kind) for n in plain.notices]
    copy = pickle.loads(pickle.dumps(resumed))
    assert_frame_equal(copy.predict(data[-3:]).table(), plain.predict()[-3:].table())
    for change in (
        {"window": 13},
        {"lead": "2d"},
        {"family": "truncated-normal", "bounds": (-99, 99)},
    ):
        with pytest.raises(ba.InputError, match="other data or settings"):
            call(checkpoint=tmp_path / "run", **change)


def test_a_dynamic_checkpoint_belongs_to_its_rows_and_settings(tmp_path):
    path = tmp_path / "run"
    ba.dynamic("y ~ a + b", SERIES, checkpoint=path)
    ba.dynamic("y ~ a + b", SERIES, checkpoint=path, executor=Elsewhere(lifetime=0))
    for change in ({"data": SERIES[:-1]}, {"model_forgetting": 0.9}, {"always": "a"}):
        with pytest.raises(ba.InputError, match="other data or settings"):
            ba.dynamic("y ~ a + b", **{"data": SERIES} | change, checkpoint=path)


def test_the_command_records_a_run_and_an_update(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    SERIES[:30].to_csv("old.csv", index=False)
    SERIES[30:].to_csv("new.csv", index=False)
    assert run(["dynamic", "old.csv", "y ~ a", "--checkpoint", "one", "--save", "fit.bma"]) == 0
    for _ in range(2):
        capsys.readouterr()
        assert (
            run(["dynamic", "new.csv", "--resume", "fit.bma", "--checkpoint", "two", "--json"]) == 0
        )
        found = json.loads(capsys.readouterr().out)["inclusion"]["a"]
        assert found == pytest.approx(ba.dynamic("y ~ a", SERIES).inclusion["a"].iloc[-1])
    assert run(["dynamic", "new.csv", "--resume", "fit.bma", "--checkpoint", "one"]) == 2


@pytest.mark.filterwarnings("ignore::bayesavg.ReliabilityWarning")
@pytest.mark.parametrize("family", ["normal", "gamma", "gamma0", "truncated-normal"])
def test_a_saved_ensemble_forecasts_as_before(family, tmp_path):
    data = weather(family)
    options = ROLL | {"window": 48, "lead": np.timedelta64(1, "D"), "by_station": False}
    fit = ba.ensemble(data, "y", family, **options).at("2024-02-19")
    fit.save(tmp_path / "fit.bma")
    loaded = ba.load(tmp_path / "fit.bma")
    assert (str(loaded), loaded.notices) == (str(fit), fit.notices)
    for new in (None, data[-5:]):
        assert_frame_equal(loaded.predict(new).table(), fit.predict(new).table(), check_exact=True)


def test_the_command_saves_an_ensemble(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weather().to_csv("data.csv", index=False)
    command = [
        "ensemble",
        "data.csv",
        "y",
        "--dates",
        "date",
        "--stations",
        "station",
        "--save",
        "fit.bma",
    ]
    assert run(command) == 0
    expected = ba.ensemble(weather(), "y", members=list("abc")).weights
    np.testing.assert_allclose(ba.load("fit.bma").weights, expected, atol=1e-9)
    assert run(["predict", "fit.bma", "data.csv", "--table", "new.csv"]) == 0
    means = ba.load("fit.bma").predict().mean
    np.testing.assert_allclose(pd.read_csv("new.csv")["mean"], means, atol=1e-6)
    assert run([*command, "--window", "20", "--lead", "1d"]) == 2


def test_a_saved_ensemble_forecasts_a_day_whose_date_is_ambiguous(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = weather()
    data["date"] = data["date"].dt.strftime("%d/%m/%Y")
    fit = ba.ensemble(data, "y", dates="date", stations="station")
    fit.save("fit.bma")
    data[-3:].assign(date="01/03/2024").to_csv("new.csv", index=False)
    assert run(["predict", "fit.bma", "new.csv", "--json"]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["predictions"])
    np.testing.assert_allclose(found, fit.predict().table()[-3:])


@pytest.mark.parametrize("dates", [None, "column", "index"])
def test_the_command_forecasts_from_a_saved_dynamic_fit(dates, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = SERIES.assign(date=pd.date_range("2024", periods=40)) if dates else SERIES
    old = data[:35].set_index("date") if dates == "index" else data[:35]
    ba.dynamic("y ~ a + lag(y)", old).save("fit.bma")
    data[35:].to_csv("new.csv", index=False)
    assert run(["predict", "fit.bma", "new.csv", "--json"]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["predictions"])
    expected = ba.dynamic("y ~ a + lag(y)", data).forecasts[35:]
    np.testing.assert_allclose(found[["mean", "sd"]], expected[["mean", "sd"]])


def test_a_file_from_before_the_early_widening_is_filtered_again(tmp_path, monkeypatch):
    def save_as_before(path, kind, content, records):
        del content["allows_for_youth"]
        content["runs"] = ba.dynamic("y ~ a", SERIES, horizon=3, variance=0.01)._study.average.runs
        save(path, kind, content, records)

    fit, save = ba.dynamic("y ~ a", SERIES, horizon=3), archive.save
    monkeypatch.setattr(archive, "save", save_as_before)
    fit.save(tmp_path / "fit.bma")
    assert_same_series(ba.load(tmp_path / "fit.bma"), fit)
