"""The sentences of a report, and its code, which people paste into papers."""

import naive
import numpy as np
import pytest

import bayesavg as ba
from bayesavg.api.regression.findings import findings
from bayesavg.api.regression.methods import describe
from bayesavg.api.regression.reproduction import python_call


@pytest.fixture(scope="module")
def data():
    random, frame = np.random.default_rng(0), naive.simulate(0, 200, 3)
    arm, a = random.choice(["drug", "placebo"], 200), frame["x0"] / frame["x0"].std()
    y = a + 2 * (arm == "placebo") + random.standard_normal(200)
    return frame.assign(
        y=y,
        arm=arm,
        income=1e4 * a,
        fate=np.where(y > 1, "lived", "died"),
        w=random.integers(1, 4, 200),
        time=np.exp(y),
        status=random.random(200) < 0.8,
        x2=frame["x2"].where(frame.index > 1),
    )


def found(fit):
    return " ".join(findings(fit, fit.coefficients(0.95), 0.95))


def test_ratios_name_their_event_and_baseline_and_show_small_effects(data):
    fit = ba.fit("fate ~ income + arm", data, family="binomial")
    income, arm = fit.ratios()["ratio"]
    assert f"{income:.5f}" != "1.00000"
    assert f"of income goes with an odds ratio of {income:.5f} for fate = lived" in found(fit)
    assert f"arm = placebo, rather than drug, goes with an odds ratio of {arm:.3g}" in found(fit)
    assert f"{income:.5f}" in str(fit)
    assert "logistic regression of fate (event: lived)" in describe(fit)[0]


def test_findings_say_what_they_are_conditional_on(data):
    fit = ba.fit("y ~ x0 + x1 + arm", data, search="window")
    assert found(fit).startswith("These results are conditional on Occam's window")
    assert "Its probability within the window is" in found(fit)
    single = fit.best_model("median")
    assert "In the model: x0, arm." in found(single)
    assert "the median-probability model (Barbieri and Berger 2004) alone" in describe(single)[0]


def test_an_empty_model_is_a_finding_too(data):
    assert found(ba.fit("y ~ 1", data)) == "The model has no terms."


def test_terms_that_enter_as_one_are_no_rivals(data):
    fit = ba.fit("y ~ x0 + x1 + arm", data, together=["x0", "x1"])
    assert "at least one" not in found(fit) + str(fit)
    twins = ba.fit("y ~ x0 + twin", data.assign(twin=data["x0"] + 1e-3 * data["x1"]))
    assert "at least one is in the model is over 99%" in found(twins)


@pytest.mark.parametrize(
    ("formula", "options", "phrases"),
    [
        ("y ~ x2", {}, ["198 observations and 1 candidate term.", "out 2 other rows, for missing"]),
        ("y ~ x0 + offset(x1)", {"weights": "w"}, ["an offset, x1.", "had precision weights"]),
        ("y ~ x0 + x1", {"prior": "bric"}, ["g = max(n, p²) = 200, for p = 2 columns"]),
        ("y ~ x0", {"prior": "hyper-g-n(4)"}, ["hyper-g/n prior (Liang et al. 2008) with a = 4"]),
        ("y ~ x0", {"prior": "aic"}, ["weighted by AIC (Akaike 1974)."]),
        (
            "y ~ x0 + x1",
            {"model_prior": "dilution(0.5,poisson(2))"},
            ["power = 0.5, applied to a truncated Poisson prior on their size with rate = 2."],
        ),
        (
            "Surv(time, status) ~ x0 + strata(arm)",
            {"family": "cox", "weights": "w / 7", "weights_kind": "relative"},
            ["stratified by arm", "relative weights", "maximum partial likelihood"],
        ),
    ],
)
def test_the_methods_leave_nothing_out(formula, options, phrases, data):
    paragraph = describe(ba.fit(formula, data, **options))[0]
    assert [phrase for phrase in phrases if phrase not in paragraph] == []


def test_a_prior_with_no_spelling_is_a_variable_in_the_code(data):
    odd = data.rename(columns={"x1": "b, c"})
    names = {"data": odd, "model_prior": ba.priors.Bernoulli({"x0": 0.2, "b, c": 0.9})}
    fit = ba.fit("y ~ x0 + `b, c`", odd, model_prior=names["model_prior"], prior=np.float64(3))
    exec(python_call(fit._call), names)
    assert str(names["fit"]) == str(fit)
