import datetime
import decimal
import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
import reference
from pandas.testing import assert_frame_equal
from scipy import stats

import bayesavg as ba
from bayesavg.cli import run
from bayesavg.io import archive
from bayesavg.regression import preparation
from bayesavg.regression.families import reduction
from bayesavg.regression.search import dispatch

RICH = "log(SO2) ~ scale(temp) * size + poly(wind, 2) + bs(precip, df=4) + raindays"
SAVED = reference.DATA / "saved"


@pytest.fixture
def data():
    usair = ba.dataset("usair")
    size = pd.cut(usair.popn, [0, 350, 700, 9999], labels=["small", "mid", "big"])
    return usair.assign(size=size, raindays=usair.raindays.where(usair.raindays > 40))


def again(fit, folder, **options):
    fit.save(folder / "fit.bma")
    return ba.load(folder / "fit.bma", **options)


def assert_same(loaded, fit, rows, tolerance=1e-12):
    assert str(loaded) == str(fit)
    assert [(n, n.kind, n.doubtful) for n in loaded.notices] == [
        (n, n.kind, n.doubtful) for n in fit.notices
    ]
    for ask in (
        lambda each: each.coefficients(0.9),
        lambda each: each.predict(rows),
        lambda each: each.predict(level=None),
        lambda each: each.models(40),
        lambda each: each.bayes_factors(),
        lambda each: each.draws(5),
    ):
        assert_frame_equal(ask(loaded), ask(fit), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": "eb-global", "always": "raindays", "weights": "log(popn)"},
        {"prior": "ssvs", "weights": np.linspace(1, 2, 41), "max_size": 3},
        {"search": "window", "model_prior": "dilution(0.5,poisson(2))"},
        {"search": "tempered", "precision": 0.02, "seed": 3},
        {"model_prior": ba.priors.Bernoulli(1 / 3), "exclusive": ["size", "raindays"]},
    ],
    ids=lambda options: "-".join(options),
)
def test_everything_comes_back(options, data, tmp_path):
    fit = ba.fit(RICH, data, **options)
    assert_same(again(fit, tmp_path), fit, data[5:8])


def test_parts_and_lists_come_back(data, tmp_path):
    whole = ba.fit(RICH, data)
    listed = ba.fit(["SO2 ~ temp", "SO2 ~ temp + size"], data)
    for fit in (whole.given("size", "raindays"), whole.best_model("prediction"), listed):
        loaded = again(again(fit, tmp_path), tmp_path)
        assert_same(loaded, fit, data[:2])
        assert str(loaded.refit()) == str(fit)


def test_other_families_come_back(tmp_path):
    veteran = pd.read_csv(reference.DATA / "veteran.csv")
    cox = ba.fit("Surv(time, status) ~ karno + age + celltype", veteran, family="cox")
    assert_frame_equal(again(cox, tmp_path).survival(veteran[:2]), cox.survival(veteran[:2]))
    logistic = ba.fit("status ~ karno + age", veteran, family="binomial", link="probit")
    assert_same(again(logistic, tmp_path), logistic, veteran[:3])


def test_a_file_keeps_the_defaults_that_it_was_made_with(data, tmp_path, monkeypatch):
    fit = ba.fit(RICH, data)
    monkeypatch.setattr(preparation, "ZellnerSiow", ba.priors.BIC)
    monkeypatch.setattr(preparation, "is_scarce", lambda *_: True)
    assert_same(again(fit, tmp_path), fit, data[:2])


def test_loading_does_not_search_again(data, tmp_path, monkeypatch):
    fit = ba.fit(RICH, data, search="tempered", precision=0.02, prior="eb-global")
    monkeypatch.setattr(dispatch, "search", None)
    assert_same(again(fit, tmp_path), fit, data[:2])


@pytest.mark.parametrize(
    "density",
    [
        stats.lognorm(0.02, scale=40),
        stats.invgamma(0.5, scale=20),
        stats.beta(0.5, 2, 1, 100),
        ba.priors.DensityOnG(lambda g: -2 * np.log(g), lower=10),
    ],
)
def test_your_own_density_is_saved_as_a_table(density, data, tmp_path):
    fit = ba.fit("log(SO2) ~ temp + wind + popn", data, prior=density)
    assert_same(again(fit, tmp_path), fit, data[:2], tolerance=1e-7)


def test_your_own_functions_must_be_given_again(data, tmp_path):
    fit = ba.fit("SO2 ~ f(temp) + wind", data, functions={"f": np.cbrt, "unused": abs})
    with pytest.raises(ba.InputError, match="calls your own 'f'"):
        again(fit, tmp_path)
    with pytest.raises(ba.InputError, match="very functions"):
        again(fit, tmp_path, functions={"f": np.sqrt})
    assert_same(again(fit, tmp_path, functions={"f": np.cbrt}), fit, data[:2])


@pytest.mark.parametrize("formula", ["SO2 ~ temp", "SO2 ~ . - secret"])
def test_unused_columns_stay_out_of_the_file(formula, data, tmp_path):
    fit = ba.fit(formula, data.assign(secret=[f"Patient {i}" for i in range(41)]))
    assert_same(again(fit, tmp_path), fit, data[:2])
    with zipfile.ZipFile(tmp_path / "fit.bma") as saved:
        assert not any(b"Patient" in saved.read(name) for name in saved.namelist())


def test_every_kind_of_column_and_index_comes_back(tmp_path):
    frame = pd.DataFrame(
        {
            "a": [1.0, np.nan, 3],
            "b": [-np.inf, 2, 3],
            "count": pd.array([1, None, 3], "Int32"),
            "flag": [True, False, True],
            "text": ["ä", None, "=1"],
            "mixed": pd.Series(
                [decimal.Decimal("1.5"), datetime.date(2020, 1, 2), 3], dtype=object
            ),
            "band": pd.cut([1, 5, 9], 2),
            "day": pd.date_range("2020", periods=3),
            "zoned": pd.date_range("2020", periods=3, tz="Europe/Paris"),
            "quarter": pd.period_range("2020Q1", periods=3, freq="Q"),
        }
    )
    for indexed in (frame, frame.set_index(["text", "day"]), frame.set_index("quarter"), frame[1:]):
        archive.save(tmp_path / "f", "table", indexed, {})
        assert_frame_equal(
            archive.load(tmp_path / "f", {"table": lambda: ({}, lambda x: x)}), indexed
        )


def rewritten(path, change):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    members["manifest.json"] = change(members["manifest.json"].decode())
    with zipfile.ZipFile(path, "w") as new:
        for name, content in members.items():
            new.writestr(name, content)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer bayesavg"),
        ('"format": "bayesavg"', '"format": "other"', "not a saved bayesavg"),
        ('"Posterior"', '"Popen"', "damaged"),
        ("temp + wind", "temp + I(__import__('os').getpid())", "__import__"),
        ("temp + wind", "temp", "damaged"),
    ],
)
def test_altered_files_are_refused(old, new, message, data, tmp_path):
    ba.fit("SO2 ~ temp + wind", data).save(tmp_path / "f")
    rewritten(tmp_path / "f", lambda text: text.replace(old, new))
    with pytest.raises(ba.InputError, match=message):
        ba.load(tmp_path / "f")


def test_damage_anywhere_is_refused_or_harmless(data, tmp_path):
    fit, path = ba.fit("SO2 ~ temp + wind", data), tmp_path / "f"
    fit.save(path)
    whole = path.read_bytes()
    for place in range(50, len(whole), 61):
        path.write_bytes(whole[:place])
        with pytest.raises(ba.InputError, match="damaged or cut short"):
            ba.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            loaded = ba.load(path)
        except ba.InputError:
            continue
        assert_frame_equal(loaded.models(), fit.models(), check_exact=True)


def test_foreign_and_missing_files(data, tmp_path):
    data.to_csv(tmp_path / "a")
    data.to_pickle(tmp_path / "b")
    np.savez(tmp_path / "c.npz", np.ones(2))
    for name in ("a", "b", "c.npz"):
        with pytest.raises(ba.InputError, match="not a saved bayesavg result"):
            ba.load(tmp_path / name)
    with pytest.raises(ba.InputError, match="No such file"):
        ba.load(tmp_path / "d")


def test_damage_to_a_large_arrays_shape_or_a_members_flags_is_refused(tmp_path):
    archive.save(path := tmp_path / "f", "array", np.ones(90_000), {})
    whole = path.read_bytes()
    flags = whole.index(b"PK\x01\x02") + 8
    for damaged in (
        whole.replace(b"(90000,", b"(10000,"),
        whole[:flags] + b"\x01" + whole[flags + 1 :],
    ):
        path.write_bytes(damaged)
        with pytest.raises(ba.InputError, match="damaged"):
            archive.load(path, {"array": lambda: ({}, lambda x: x)})


def test_a_failed_write_leaves_the_old_file(data, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "f").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ba.InputError, match="No space left"):
        ba.fit("SO2 ~ temp", data).save(tmp_path / "f")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("path", sorted(SAVED.glob("format-*.bma")), ids=lambda path: path.stem)
def test_files_of_every_released_format_open(path):
    fit, expected = ba.load(path), json.loads(path.with_suffix(".json").read_text())
    found = {
        "inclusion": fit.inclusion,
        "coefficients": fit.coefficients(0.9),
        "models": fit.models(5)["probability"],
        "predictions": fit.predict(fit.data[:3], scale="link"),
    }
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-6, atol=1e-9)


def test_the_present_format_has_files_to_test():
    assert list(SAVED.glob(f"format-{archive.VERSION}-*.bma"))


def test_saving_and_predicting_from_the_shell(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data.to_csv("d.csv")
    assert run(["fit", "d.csv", RICH, "--save", "f.bma"]) == 0
    data[:4].drop(columns="SO2").to_csv("new.csv", sep=";", decimal=",")
    expected = ba.fit(RICH, data).predict(data[:4], "observation", level=0.8)
    command = ["predict", "f.bma", "new.csv", "--of", "observation", "--level", "0.8"]
    capsys.readouterr()
    assert run([*command, "--json", "--table", "out.csv"]) == 0
    printed = pd.DataFrame(json.loads(capsys.readouterr().out)["predictions"])
    for table in (printed, pd.read_csv("out.csv", index_col="row")):
        np.testing.assert_allclose(table, expected, rtol=1e-8)
    assert run(["predict", "d.csv", "f.bma"]) == 2
    assert "not a saved bayesavg result" in capsys.readouterr().err


def test_categories_of_other_rows_stay_out_of_the_file(data, tmp_path):
    names = pd.CategoricalIndex([f"Patient {i}" for i in range(41)], name="patient")
    data = data.set_axis(names).assign(size=lambda d: d["size"].cat.add_categories("Patient 40"))
    fit = ba.fit("SO2 ~ temp + size", data[:40], weights=data["popn"][:40])
    assert str(again(fit, tmp_path)) == str(fit)
    with zipfile.ZipFile(tmp_path / "fit.bma") as saved:
        assert b"Patient 40" not in saved.read("manifest.json")


def test_an_exact_fit_opens_where_rounding_differs(data, tmp_path, monkeypatch):
    fit = ba.fit("y ~ temp", data.assign(y=data["temp"] / 3), always="wind", prior="g(1e30)")
    fit.save(tmp_path / "f")
    factorise = reduction._factorise
    monkeypatch.setattr(reduction, "_factorise", lambda *given: np.nextafter(factorise(*given), 0))
    assert_frame_equal(ba.load(tmp_path / "f").coefficients(), fit.coefficients(), atol=1e-9)


def test_any_time_zone_comes_back(data, tmp_path):
    days = pd.date_range("2020", periods=41, tz="dateutil/Europe/Paris")
    loaded = again(ba.fit("SO2 ~ temp", data.set_axis(days)), tmp_path)
    assert list(map(str, loaded.data.index)) == list(map(str, days))


def test_the_command_forecasts_from_a_saved_dynamic_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = ba.dataset("usair")[["SO2", "temp", "wind"]]
    fit = ba.dynamic("SO2 ~ temp + wind", data[:38])
    fit.save("fit.bma")
    data[38:].to_csv("new.csv", index=False)
    assert run(["predict", "fit.bma", "new.csv", "--level", "0.8", "--table", "out.csv"]) == 0
    expected = fit.predict(data[38:]).table(0.8)
    np.testing.assert_allclose(pd.read_csv("out.csv", index_col=0), expected)


def test_a_fit_whose_wild_value_was_mistaken_for_separation_opens_corrected(tmp_path):
    loaded = ba.load(SAVED / "wild-value.bma")
    assert [notice.kind for notice in loaded.notices] == ["refitted"]
    # The model fits that row at either value, so the row says nothing.
    tame = ba.fit("y ~ a + b", loaded.data.clip(upper=1e4), family="binomial")
    assert_frame_equal(loaded.coefficients(), tame.coefficients(), atol=1e-3)
    assert_same(again(loaded, tmp_path), loaded, loaded.data[:3])
