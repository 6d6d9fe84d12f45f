"""Few events, near separation and extreme rows."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesavg as ba
from bayesavg.regression.families import cox


def noise(seed, rows, columns):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.standard_normal((rows, columns))).add_prefix("x"), random


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ba.ReliabilityWarning)
        return ba.fit(*arguments, **options)


@pytest.mark.parametrize(("rows", "events"), [(40, 20), (60, 10), (78, 39)])
def test_the_default_finds_nothing_in_noise(rows, events):
    found = 0
    for seed in range(12):
        data = noise(seed, rows, 12)[0].assign(y=1 * (np.arange(rows) < events))
        found += quietly("y ~ .", data, family="binomial").inclusion.max() > 0.75
    assert found <= 1


@pytest.mark.parametrize("prior", ["g(10)", "g(100)", "robust"])
def test_a_tiny_separated_level_barely_moves_the_evidence(prior):
    data, random = noise(0, 2000, 1)
    data["g"] = ["a"] * 1000 + ["b"] * 997 + ["c"] * 3
    data["y"] = 1 * (random.random(2000) < expit(3 * data["x0"] + 0.8 * (data["g"] == "b")))
    data.loc[data["g"] == "c", "y"] = 0
    nudged = pd.concat([data.assign(w=1.0), data.tail(1).assign(y=1, w=1e-4)])
    options = {"family": "binomial", "prior": prior}
    separated = quietly("y ~ x0 + g", data, **options)
    regular = quietly("y ~ x0 + g", nudged, weights="w", weights_kind="frequency", **options)
    assert separated.inclusion["g"] > 0.99
    assert separated.log_bayes_factor == pytest.approx(regular.log_bayes_factor, abs=0.5)


def test_near_separation_is_reported():
    data, random = noise(1, 100, 2)
    data["y"] = 1 * (random.random(100) < expit(8 * data["x0"]))
    with pytest.warns(ba.ReliabilityWarning, match="Near separation"):
        ba.fit("y ~ .", data, family="binomial")


@pytest.mark.parametrize("rows", [20, 200, 2000])
@pytest.mark.parametrize("even", [True, False])
def test_a_term_that_orders_all_times_reaches_the_supremum(rows, even):
    t = np.arange(1.0, rows + 1) if even else np.random.default_rng(0).exponential(size=rows)
    data = pd.DataFrame({"t": t, "s": 1, "z": -t})
    with pytest.warns(ba.ReliabilityWarning, match="'z' are infinite"):
        fit = ba.fit("Surv(t, s) ~ z", data, family="cox")
    supremum = math.lgamma(rows + 1) - math.log(rows) / 2
    assert fit.log_bayes_factor == pytest.approx(supremum - math.log(2), abs=1e-5)


@pytest.mark.parametrize("outlier", [60, 150, 400, 9999])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_a_wild_first_failure_carries_no_information(outlier, ties):
    data, random = noise(0, 300, 2)
    data = data.assign(t=random.exponential(np.exp(-data["x0"])).round(1) + 1, s=1)
    wild = pd.concat([data, data.head(1).assign(x0=outlier, t=0.5)])
    options = {"family": "cox", "ties": ties, "sample_size": 300}
    clean, fit = (ba.fit("Surv(t, s) ~ x0 + x1", each, **options) for each in (data, wild))
    assert_allclose(fit.coefficients(), clean.coefficients(), atol=1e-6)


@pytest.mark.parametrize("outlier", [25, 60, 400, 9999])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_nor_does_a_wild_late_entrant_who_fails_at_once(outlier, ties):
    data, random = noise(0, 300, 2)
    time = random.exponential(np.exp(-data["x0"])).round(1) + 0.1
    data = data.assign(t=time, e=time * random.random(300) * (time > 0.5), s=1, w=1 + time // 2)
    wild = pd.concat([data, data.head(1).assign(x0=outlier, e=1.02, t=1.05)])
    options = {"family": "cox", "ties": ties, "sample_size": 300, "weights": "w"}
    clean, fit = (ba.fit("Surv(e, t, s) ~ x0 + x1", each, **options) for each in (data, wild))
    assert_allclose(fit.coefficients(), clean.coefficients(), atol=1e-6)
    assert_allclose(*(each.survival(data[:2], [0.5, 2]) for each in (fit, clean)), atol=0.01)


def test_the_tree_agrees_with_running_sums(monkeypatch):
    data, random = noise(1, 203, 2)
    time = random.exponential(np.exp(-data["x0"])).round(1) + 0.1
    data = data.assign(t=time, e=time * random.random(203), s=random.random(203) < 0.7)
    formula = "Surv(e, t, s) ~ x0 + x1 + strata(x1 > 0)"
    running = ba.fit(formula, data, family="cox")
    monkeypatch.setattr(cox, "_SAFE_LATE_RANGE", -1.0)
    tree = ba.fit(formula, data, family="cox")
    assert_allclose(tree.coefficients(), running.coefficients(), rtol=1e-9)
    assert_allclose(tree.survival(data[:4]), running.survival(data[:4]), atol=1e-9)


def test_gamma_predictions_scale_with_any_unit():
    data, random = noise(0, 100, 2)
    data["y"] = random.gamma(5, np.exp(data["x0"]))
    for unit, of in ((1e200, "mean"), (1e-200, "mean"), (1e-200, "observation")):
        plain, scaled = (
            ba.fit("y ~ .", data.assign(y=data["y"] * each), family="gamma").predict(data[:2], of)
            for each in (1, unit)
        )
        assert_allclose(scaled / unit, plain, rtol=1e-6)


def test_survival_ignores_an_early_outlier_and_a_stratums_origin():
    data, random = noise(0, 300, 1)
    data = data.assign(t=random.exponential(np.exp(-data["x0"])), s=1, site=np.arange(300) % 2)
    new, formula = pd.DataFrame({"x0": 0.0, "site": [0, 1]}), "Surv(t, s) ~ x0 + strata(site)"

    def curves(data, new):
        return ba.fit(formula, data, family="cox").survival(new, times=[1])["mean"]

    def shifted(frame):
        return frame.assign(x0=frame["x0"] + 2000 * frame["site"])

    clean = curves(data, new)
    assert_allclose(clean, np.exp(-1), atol=0.08)
    assert_allclose(curves(shifted(data), shifted(new)), clean, atol=0.003)
    data.loc[data["t"].idxmin(), "x0"] = 9999
    assert_allclose(curves(data, new), clean, atol=0.01)


def test_overdispersion_is_reported_and_measured():
    data, random = noise(0, 2000, 2)
    data["y"] = random.negative_binomial(0.5, 0.1, 2000)
    with pytest.warns(ba.ReliabilityWarning, match="negative-binomial"):
        ba.fit("y ~ .", data, family="poisson")
    line = str(ba.fit("y ~ .", data, family="negative-binomial")).split(" in the best model")[0]
    assert float(line.split()[-1]) == pytest.approx(0.5, abs=0.05)


def test_hopeless_requests_are_refused():
    data = noise(0, 20, 2)[0].assign(t=np.arange(1.0, 21), s=1 * (np.arange(20) == 3), w=10**7)
    with pytest.raises(ba.InputError, match="can score no model"):
        ba.fit("Surv(t, s) ~ x0 + x1", data, family="cox", prior="aicc")
    with pytest.raises(ba.InputError, match="breslow"):
        ba.fit("Surv(t, s) ~ x0 + x1", data, family="cox", weights="w")


def test_the_event_and_link_are_named():
    data = noise(0, 60, 1)[0].assign(y=["no", "yes"] * 30)
    fit = ba.fit("y ~ x0", data, family="binomial", link="probit")
    assert (fit.event, fit.link) == ("yes", "probit")
