"""Dates, bad input, backtests, plots, files and the command."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from naive_dynamic import simulate
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayesavg as ba
from bayesavg.api.dynamic import saved as saved_dynamic
from bayesavg.cli import run

FORMULA = "y ~ lag(y) + a + b"
MONTHS = pd.date_range("2001-01-01", periods=60, freq="MS")


def dated():
    return simulate().assign(date=MONTHS.strftime("%Y-%m-%d"))


def kinds(fit):
    return [notice.kind for notice in fit.notices]


DATED = {
    "text": dated,
    "typed": lambda: simulate().assign(when=MONTHS),
    "objects": lambda: simulate().assign(when=MONTHS.date),
    "index": lambda: simulate().set_axis(MONTHS),
    "zoned": lambda: simulate().set_axis(MONTHS.tz_localize("Asia/Tokyo")),
    "periods": lambda: simulate().set_axis(MONTHS.to_period("M")),
    "text index": lambda: dated().set_index("date"),
}


@pytest.mark.parametrize("form", DATED)
def test_dates_order_the_rows_and_results_keep_the_index(form):
    data, plain = DATED[form](), ba.dynamic("y ~ . + lag(y)", simulate())
    shuffled = data[:58].sample(frac=1, random_state=0)
    fit = ba.dynamic("y ~ . + lag(y)", shuffled)
    assert fit.forecasts.index.equals(shuffled.index)
    assert kinds(fit) == ["rows-sorted"]
    assert_allclose(fit.distribution().mean, fit.forecasts["mean"])
    fit.update(data.iloc[58]).update(data[59:])
    assert_allclose(fit.forecasts.loc[data.index], plain.forecasts)
    with pytest.raises(ba.InputError, match="does not come after"):
        fit.update(data[59:])
    with pytest.raises(ba.InputError, match="need their dates"):
        fit.update({"y": 1, "a": 1, "b": 1, "c": 1})
    with pytest.raises(ba.InputError, match="More than one row has the date"):
        ba.dynamic(FORMULA, pd.concat([data, data[3:4]]))
    assert len(ba.dynamic("y ~ lag(y)", data).predict()) == 1


def test_ambiguous_dates_and_gaps():
    data = simulate().assign(date=MONTHS.strftime("%d/%m/%Y"))
    with pytest.raises(ba.InputError, match="could be"):
        ba.dynamic(FORMULA, data)
    assert kinds(ba.dynamic(FORMULA, data, date_order="dmy")) == []
    assert kinds(ba.dynamic(FORMULA, dated().drop(index=30))) == ["uneven-dates"]
    assert kinds(ba.dynamic(FORMULA, data, dates=None)) == []
    working = simulate().set_axis(pd.bdate_range("2020", periods=60))
    assert kinds(ba.dynamic(FORMULA, working)) == []
    assert kinds(ba.dynamic(FORMULA, working.drop(working.index[7]))) == ["uneven-dates"]


@pytest.mark.parametrize(
    "data",
    [
        simulate().assign(year=range(1960, 2020)),
        simulate().assign(Year=MONTHS.year, month=MONTHS.month),
        simulate().assign(time=MONTHS.astype(str)),
        simulate().set_axis(MONTHS.astype(str)),
        simulate().set_axis(pd.RangeIndex(60, name="t")),
    ],
)
def test_rows_that_run_backwards_are_not_taken_as_they_come(data):
    assert_allclose(ba.dynamic(FORMULA, data).forecasts, ba.dynamic(FORMULA, simulate()).forecasts)
    with pytest.raises(ba.InputError, match="out of order"):
        ba.dynamic(FORMULA, data[::-1])


def test_a_predictor_may_have_a_name_like_a_date():
    data = simulate().assign(month=MONTHS.month).rename(columns={"a": "time"})
    assert kinds(ba.dynamic("y ~ time + month", data)) == []


def test_old_rows_are_not_appended_again():
    data = simulate()
    with pytest.raises(ba.InputError, match="only the new rows"):
        ba.dynamic(FORMULA, data[:50]).update(data)
    assert len(ba.dynamic(FORMULA, data[:20]).update(data[20:].to_dict("list")).forecasts) == 60


def test_earlier_dates_settle_a_new_one():
    days = pd.date_range("2020-01-01", periods=60).strftime("%d/%m/%Y")
    data = simulate().assign(date=days)
    fit = ba.dynamic(FORMULA, data[:31]).update(data[31:32]).update(data[32:])
    assert_frame_equal(fit.forecasts, ba.dynamic(FORMULA, data).forecasts)


def test_unlabelled_rows_are_appended_and_categories_stay_factors():
    data = simulate().assign(g=pd.Categorical([1, 2, 5] * 20))
    fit = ba.dynamic("y ~ a + g", data[:58].rename(index=str))
    fit.update(data.iloc[58].to_dict()).update(data.iloc[59].to_dict())
    assert_allclose(fit.forecasts, ba.dynamic("y ~ a + g", data).forecasts)


def test_a_missing_response_is_forecast_and_teaches_nothing():
    data = simulate()
    whole = ba.dynamic("y ~ a + b", data, model_forgetting=1)
    data.loc[40, "y"] = np.nan
    fit = ba.dynamic("y ~ a + b", data, model_forgetting=1)
    assert_allclose(fit.forecasts.loc[40], [*whole.forecasts.loc[40][:2], np.nan])
    assert_allclose(fit.inclusion.loc[40], fit.inclusion.loc[39])
    assert_allclose(fit.coefficients.loc[40], fit.coefficients.loc[39])
    assert kinds(fit) == ["missing-response"]


def test_notices():
    data = simulate().assign(k=2.0)
    constant = ba.dynamic("y ~ a + k", data)
    assert kinds(constant) == ["constant-column"]
    assert_allclose(constant.inclusion["k"], 0.5)
    assert kinds(ba.dynamic("y ~ a", data, horizon=2)) == ["known-in-advance"]
    with pytest.warns(ba.ReliabilityWarning, match="too wide"):
        fit = ba.dynamic("y ~ a", data, variance=1e4)
    assert kinds(fit) == ["miscalibrated"]
    with pytest.warns(ba.ReliabilityWarning, match="too wide"):
        fit.update({"y": 1, "a": 1})
    assert "the first 9 row(s), which get no forecast" in repr(ba.dynamic(FORMULA, data))


def test_transforms_with_fixed_constants_are_allowed():
    spline = "bs(b, knots=0, lower_bound=-9, upper_bound=9)"
    formula = f"y ~ poly(a, 2, raw=TRUE) + {spline} + scale(c, center=1, scale=2)"
    whole, part = (ba.dynamic(formula, simulate()[:rows]) for rows in (60, 30))
    assert_allclose(whole.forecasts[:30], part.forecasts)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        *((f"y ~ {t}", {}, "whole sample") for t in ("scale(a)", "poly(a, 2)", "lag(cr(a, df=3))")),
        ("center(y) ~ a", {}, "whole sample"),
        ("y ~ bs(a, df=4, lower_bound=-9, upper_bound=9)", {}, "whole sample"),
        ("y ~ lag(y, 2) + log(abs(lag(a)))", {"horizon": 2}, "'a' at lag 1"),
        ("y ~ y + a", {}, "cannot also be a predictor"),
        ("y ~ lag(a, 99)", {}, "lacks 'lag"),
        ("y ~ lag(a, 55)", {}, "warm-up needs 8"),
        ("I(y + 1e9 * (b > 1.5)) ~ a", {"variance": 1}, "too few digits"),
        ("I(0 * y) ~ a", {}, "constant"),
        ("I(1e200 * y) ~ a", {}, "Rescale"),
        ("y ~ I(a * exp(600 * (a == 2.5)))", {}, "overflowed"),
        ("y ~ " + "+".join(f"lag(a, {k})" for k in range(1, 31)), {}, "max_size"),
        ("y ~ a", {"coefficient_forgetting": 99}, "from 0.01 to 1"),
        ("y ~ a", {"model_forgetting": [0.9, 0.9]}, "distinct"),
        ("y ~ a", {"model_forgetting": np.nan}, "model_forgetting"),
        ("y ~ a", {"horizon": 0}, "horizon"),
        ("y ~ a", {"variance": "ewmaa"}, "Did you mean 'ewma'"),
        ("y ~ a", {"variance": 1, "initial_variance": 1}, "Remove initial_variance"),
        ("y ~ a", {"prior_variance": {"a": 1}}, "lacks 'Intercept'"),
        ("y ~ a", {"dates": "day"}, "Unknown column"),
        (["y ~ a", "y ~ b"], {"max_size": 1}, "fixes the models"),
    ],
)
def test_bad_input(formula, options, message):
    data = simulate()
    data.loc[50, "a"] = 2.5
    with pytest.raises(ba.InputError, match=message):
        ba.dynamic(formula, data, **options)


def test_a_refused_update_changes_nothing():
    fit = ba.dynamic(FORMULA, simulate())
    for row, message in [
        ({"y": 1, "a": 1}, "lack 'b'"),
        ({"y": 1, "a": np.inf, "b": 1}, "infinite"),
    ]:
        with pytest.raises(ba.InputError, match=message):
            fit.update(row)
    with pytest.raises(ba.InputError, match="Pass the row"):
        fit.predict()
    assert len(fit.forecasts) == 60


def test_backtest():
    data = dated()
    fit, rival = ba.dynamic(FORMULA, data, always="a"), ba.dynamic(["y ~ a"], data)
    table = fit.backtest("y ~ a", start=2003)
    assert_frame_equal(table, fit.backtest(rival, start="2003-01-01"))
    for name, found in zip(
        table.index, [fit.forecasts, fit.selection, rival.forecasts], strict=True
    ):
        errors = (data["y"] - found["mean"])[24:]
        expected = [36, (errors**2).mean(), errors.abs().mean(), found["log_density"][24:].sum()]
        assert_allclose(table.loc[name][:4], expected)
    assert table.loc["averaging", "mse_ratio"] == pytest.approx(
        table["mse"].iloc[0] / table["mse"].iloc[2]
    )
    alone = ba.dynamic(["y ~ a"], data[1:])  # The default benchmark starts where the fit does.
    assert fit.backtest()["log_score"].iloc[2] == pytest.approx(
        alone.forecasts["log_density"].sum()
    )
    for options in ({"benchmark": "a ~ b"}, {"start": 2030}, {"benchmark": 3}):
        with pytest.raises(ba.InputError):
            fit.backtest(**options)


def test_plots_draw_the_tables_in_time_order():
    fit = ba.dynamic(FORMULA, dated()[::-1], coefficient_forgetting=[0.9, 0.99])
    ax = Figure().add_subplot
    lines = {
        "inclusion": (fit.plot.inclusion("b", ax=ax()), fit.inclusion["b"]),
        "size": (fit.plot.size(ax=ax()), fit.size),
        "coefficient": (fit.plot.coefficient("a", ax=ax()), fit.coefficients["a"]),
        "weights": (fit.plot.weights(1, ax=ax()), fit.weights(1).iloc[:, 0]),
        "forecasts": (fit.plot.forecasts(ax=ax()), fit.observed),
    }
    for drawn, expected in lines.values():
        assert_allclose(drawn.lines[-1].get_ydata(), expected[::-1])
    gain = fit.plot.backtest(ax=ax()).lines[-1].get_ydata()[-1]
    assert gain == pytest.approx(fit.backtest()["log_score_gain"].iloc[0])
    assert len(fit.plot.forgetting(ax=ax()).collections) == 2
    assert len(fit.plot.pit(5, ax=ax()).patches) >= 5


def test_files_hold_no_unused_column_and_are_checked(tmp_path):
    data, path = dated().assign(secret=7.0), tmp_path / "fit.bma"
    fit = ba.dynamic("y ~ . - secret", data)
    fit.save(path)
    assert ba.load(path)._study.history.frame["secret"].isna().all()
    assert repr(ba.load(path)) == repr(fit)
    other = ba.dynamic("y ~ a", data)._study
    saved_dynamic.save(replace(fit._study, average=other.average), path)
    with pytest.raises(ba.InputError, match="damaged"):
        ba.load(path)


def test_the_command_takes_a_prior_by_column(tmp_path, capsys):
    simulate().to_csv(path := str(tmp_path / "data.csv"), index=False)
    command = ["dynamic", path, "y ~ lag(a, 2)", "--json", "--prior-variance"]
    assert run([*command, "Intercept=4, lag(a, 2)=0.5"]) == 0
    fit = ba.dynamic("y ~ lag(a, 2)", path, prior_variance={"Intercept": 4, "lag(a, 2)": 0.5})
    assert json.loads(capsys.readouterr().out)["inclusion"] == fit.inclusion.iloc[-1].to_dict()
    assert run([*command, "a=b"]) == 2


def test_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = dated()
    for name, rows in {"old": data[:40], "new": data[40:59], "next": data[59:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    model = ["--always", "a", "--coefficient-forgetting", "0.9,0.99"]
    assert run(["dynamic", "old.csv", FORMULA, *model, "--save", "fit.bma", "--backtest"]) == 0
    assert "Backtest" in capsys.readouterr().out
    resume = ["dynamic", "new.csv", "--resume", "fit.bma", "--save", "fit.bma"]
    assert run([*resume, "--json", "--predict", "next.csv", "--table", "rows.csv"]) == 0
    printed = json.loads(capsys.readouterr().out)
    fit = ba.dynamic(FORMULA, data, always="a", coefficient_forgetting=[0.9, 0.99])
    assert printed["inclusion"] == pytest.approx(fit.inclusion.loc[58].to_dict())
    assert printed["forecasts"]["2005-11-01"] == pytest.approx(fit.forecasts.loc[58].to_dict())
    assert printed["next"]["1"]["mean"] == pytest.approx(fit.forecasts.loc[59, "mean"])
    assert_allclose(pd.read_csv("rows.csv")["sd"], fit.forecasts["sd"][:59])
    for bad in (
        resume,
        [*resume, "--horizon", "2"],
        resume[:2],
        [*resume[:2], FORMULA, model[2], "x"],
    ):
        assert run(bad) == 2
        assert capsys.readouterr().err.startswith("Error:")
