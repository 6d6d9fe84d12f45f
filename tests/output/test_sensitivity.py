import json

import naive
import numpy as np
import pandas as pd
import pytest
import reference
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import bayesavg as ba
from bayesavg.cli import run

FORMULA = "log(SO2) ~ temp + log(mfgfirms) + log(popn) + wind + precip + raindays"


def test_each_column_is_the_fit_under_its_priors():
    options = {"weights": "log(popn)", "always": "wind"}
    check = ba.fit(FORMULA, "usair", **options).sensitivity(
        ["g(41)", "aic"], ["auto", "poisson(1)"]
    )
    assert len(check.priors) == 5
    for label, (prior, model_prior, _) in check.priors.iterrows():
        fit = ba.fit(FORMULA, "usair", prior=prior, model_prior=model_prior, **options)
        assert_allclose(check.inclusion[label], fit.inclusion)
        assert_allclose(check.coefficients[label], fit.coefficients()["mean"])


def test_only_terms_that_cross_a_half_are_marked():
    check = ba.fit(FORMULA, "usair", prior="g(41)").sensitivity(model_priors="uniform")
    assert list(check.inclusion) == ["beta-binomial(1,1)", "uniform"]
    cases = {case.id: case.values[0]["expected"]["pip"] for case in reference.cases("linear")}
    first, second = (pd.Series(cases[f"lecture-usair-{n}"]) for n in ("beta-binomial", "uniform"))
    assert list(check.changed) == list((first > 0.5) != (second > 0.5))
    assert "the same terms" in check.verdict()
    check = ba.fit(FORMULA, "usair").sensitivity()
    assert check.changed.equals(
        (check.inclusion.min(axis=1) < 0.5) & (check.inclusion.max(axis=1) > 0.5)
    )
    assert "'log(popn)'" in check.verdict()
    assert "'temp'" not in check.verdict()


def test_a_part_of_a_fit_stays_a_part():
    check = ba.fit(FORMULA, "usair").given("log(popn)", "temp").sensitivity()
    assert_allclose(check.inclusion.loc["log(popn)"], 1)
    assert_allclose(check.inclusion.loc["temp"], 0)


def test_the_usual_alternatives_find_nothing_in_wide_noise():
    check = ba.fit("y ~ .", naive.simulate(0, 15, 14, signal=())).sensitivity()
    assert len(check.priors) >= 5
    assert check.inclusion.max().max() < 0.5


def test_the_paradoxes_match_their_closed_forms():
    fit = ba.fit(FORMULA, "usair")
    check, best = fit.sensitivity(), fit.models(1).iloc[0]
    k, r_squared = best["size"], best["r_squared"]

    def fixed(g, r_squared):
        return (40 - k) / 2 * np.log1p(g) - 20 * np.log1p(g * (1 - r_squared))

    by_g = check.bayes_factors("g")
    assert_allclose(by_g["fixed g"], fixed(by_g.index, r_squared))
    assert by_g["fixed g"].iloc[-1] < 0
    assert_allclose(by_g["zellner-siow(1)"], best["log_bayes_factor"])
    by_fit = check.bayes_factors("r_squared")
    assert_allclose(by_fit["unit-information"], fixed(41, by_fit.index), atol=1e-8)
    bound = (40 - k) / 2 * np.log(42)
    assert by_fit["unit-information"].max() < bound < by_fit["zellner-siow(1)"].iloc[-1] / 2


def test_a_cox_fit_has_a_curve_against_g_only():
    formula, path = "Surv(time, status) ~ karno + age", reference.DATA / "veteran.csv"
    check = ba.fit(formula, path, family="cox").sensitivity()
    g, log_bf = next(check.bayes_factors()["fixed g"][30:].items())
    direct = ba.fit(formula, path, family="cox", prior=g).models().set_index("terms")
    assert log_bf == pytest.approx(direct["log_bayes_factor"][("karno",)])
    with pytest.raises(ba.InputError, match="Only a linear model"):
        check.bayes_factors("r_squared")


def test_doubts_name_their_prior():
    data = naive.simulate(1, 30, 3).assign(y=lambda d: d.x0 + d.x1)
    with pytest.warns(ba.ReliabilityWarning, match="Under bic: The fit is exact"):
        ba.fit("y ~ .", data, prior="g(30)").sensitivity("bic")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": ["hyperg"]}, "Did you mean 'hyper-g'"),
        ({"priors": ["zellner-siow"]}, "other than the fit's own"),
        ({"prior": "bic"}, r"priors=\[...\]"),
        ({"always": "temp"}, "use fit.refit"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ba.InputError, match=message):
        ba.fit(FORMULA, "usair").sensitivity(**options)


def test_refit_changes_only_what_it_is_told_to():
    data = ba.dataset("usair")
    fit = ba.fit(FORMULA, data, prior="bic", weights=np.arange(1.0, 42))
    direct = ba.fit(FORMULA, data[:30], prior="bic", max_size=2)
    assert str(fit.refit(data[:30], max_size=2, weights=None)) == str(direct)
    with pytest.raises(ba.InputError, match="new data need weights="):
        fit.refit(data[::-1])
    with pytest.raises(ba.InputError, match="Did you mean 'prior'"):
        fit.refit(priro="aic")


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    options = ["--priors", "cch(1,2,0),bic", "--json", "--table", "t.csv", "--plot", "g=g.svg"]
    assert run(["sensitivity", "usair", FORMULA, *options]) == 0
    printed = json.loads(capsys.readouterr().out)
    expected = ba.fit(FORMULA, "usair").sensitivity(["cch(1,2,0)", "bic"])
    assert_allclose(pd.DataFrame(printed["inclusion"]).T, expected.inclusion)
    assert printed["changed"] == expected.changed.to_dict()
    assert list(pd.read_csv("t.csv", index_col=0)) == list(expected.table)
    assert b"<svg" in (tmp_path / "g.svg").read_bytes()


def test_refits_of_wide_data_are_right_and_leave_the_fit_alone():
    data = 50 * naive.simulate(0, 12, 13) + 7
    fit = ba.fit("y ~ .", data, always="x12")
    before, check = fit.models(), fit.sensitivity(["g(9)", "hyper-g(3)"])
    for prior in ("g(9)", "hyper-g(3)"):
        direct = fit.refit(prior=prior)
        assert_allclose(check.inclusion[prior], direct.inclusion)
        assert_allclose(check.coefficients[prior], direct.coefficients()["mean"])
    assert_allclose(
        check.bayes_factors()["zellner-siow(1)"].iloc[0],
        before.query("size > 1")["log_bayes_factor"].iloc[0],
    )
    pd.testing.assert_frame_equal(fit.models(), before)


def test_the_figure_names_the_prior_that_was_changed():
    ax = ba.fit(FORMULA, "usair").sensitivity().plot.inclusion(ax=Figure((20, 5)).add_subplot())
    assert ax.get_xlabel() == "Change from zellner-siow(1) with beta-binomial(1,1)"
    assert [each.get_text() for each in ax.get_xticklabels()] == [
        *("none", "unit-information", "hyper-g(3)", "bic", "uniform", "beta-binomial(1,3)")
    ]


def test_a_usual_prior_that_fails_is_left_out(tmp_path, monkeypatch):
    def refusing(*_):
        raise ba.InputError("No model suits it.")

    fit = ba.fit("log(SO2) ~ temp + wind", "usair")
    whole = fit.sensitivity()
    monkeypatch.setattr(ba.priors.BIC, "penalty", refusing)
    check = fit.sensitivity()
    assert_allclose(check.inclusion, whole.inclusion.loc[:, whole.priors["prior"] != "bic"])
    assert check.notices == ["bic with beta-binomial(1,1) could not be tried. No model suits it."]
    with pytest.raises(ba.InputError, match="No model suits"):
        fit.sensitivity(["bic", "aic"])
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Inclusion probability under each choice" in page
    assert "No model suits it." in page


def test_refits_use_the_executor_and_leave_the_checkpoint_alone(elsewhere, tmp_path):
    options = {"search": "tempered", "precision": 0.05}
    fit = ba.fit(FORMULA, "usair", executor=elsewhere, checkpoint=tmp_path / "run", **options)
    tasks, saved = elsewhere.tasks, (tmp_path / "run").read_bytes()
    check = fit.sensitivity("bic")
    assert elsewhere.tasks > tasks
    assert (tmp_path / "run").read_bytes() == saved
    assert check.inclusion["bic"].equals(ba.fit(FORMULA, "usair", prior="bic", **options).inclusion)
