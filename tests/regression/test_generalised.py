"""Generalised linear and Cox models."""

import itertools
import json
import math

import naive
import numpy as np
import pandas as pd
import pytest
import reference
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.duration.hazard_regression import PHReg

import bayesavg as ba
from bayesavg.regression.families import newton

HARD = reference.DATA / "hard-cases"
EXPECTED = json.loads((HARD / "expected.json").read_text())
BIC = {"prior": "bic", "model_prior": "uniform"}
# The simulated counts are negative binomial, and serve the Poisson family too.
pytestmark = pytest.mark.filterwarnings("ignore:In the best model, the counts vary")


@pytest.mark.parametrize("case", reference.cases("generalised"))
def test_reference(case):
    data = reference.load(case, None)
    fit, expected = reference.fit(case, data), case["expected"]
    assert fit.n_models == expected["n_models"]
    assert_allclose(fit.inclusion, list(expected["pip"].values()), atol=1e-5)
    table, sds = fit.coefficients(), np.array(list(expected["post_sd"].values()))
    assert list(table.index) == list(expected["post_mean"])
    assert_allclose((table["mean"] - list(expected["post_mean"].values())) / sds, 0, atol=1e-5)
    assert_allclose(table["sd"], sds, rtol=1e-5)
    for row, model in zip(fit.models(10).itertuples(), expected["top_models"], strict=True):
        assert list(row.terms) == model["terms"]
        assert row.log_bayes_factor == pytest.approx(model["log_bf"], abs=1e-5)
        assert row.wald == pytest.approx(model.get("wald", row.wald), rel=1e-5)
    assert list(fit.best_model("median").terms) == expected["mpm"]
    for row in expected.get("predictions", []):
        for scale, key in {"link": "link_mean", "response": "response_plugin"}.items():
            predicted = fit.predict(data.iloc[[row["row"]]], scale=scale)["mean"].item()
            assert predicted == pytest.approx(row[key], rel=1e-5)


def simulated(seed=0, rows=150, columns=3):
    data, random = naive.simulate(seed, rows, columns), np.random.default_rng(seed)
    eta, exposure = 0.6 * data["x0"] - 0.3 * data["x1"], random.uniform(0.5, 2, rows)
    time = np.ceil(10 * random.exponential(np.exp(-eta)))
    return data.assign(
        o=np.log(exposure),
        w=random.integers(1, 4, rows),
        site=random.choice(list("ab"), rows),
        binary=1.0 * (random.random(rows) < special.expit(eta)),
        count=random.poisson(3 * exposure * np.exp(eta) * random.gamma(2, 0.5, rows)),
        amount=np.exp(eta) * random.gamma(3, 1 / 3, rows),
        time=time,
        entry=np.floor(time * random.random(rows)) * (random.random(rows) < 0.5)
        + 0.5 * (time > 0)
        - 0.25,
        status=1.0 * (random.random(rows) < 0.7),
    )


def by_statsmodels(family, link, data, x):
    """The log likelihood, estimates and covariance."""
    x, offset = np.column_stack([np.ones(len(data)), x]), data["o"].to_numpy()
    if family == "negative-binomial":
        joint = sm.NegativeBinomialP(data["count"].to_numpy(), x, offset=offset).fit(
            method="bfgs", disp=0, gtol=1e-7, maxiter=500
        )
        kind, y = sm.families.NegativeBinomial(alpha=joint.params[-1]), data["count"]
    elif family == "binomial":
        links = {"logit": "Logit", "probit": "Probit", "cloglog": "CLogLog"}
        kind, y = sm.families.Binomial(getattr(sm.families.links, links[link])()), data["binary"]
    elif family == "poisson":
        kind, y = sm.families.Poisson(), data["count"]
    else:
        kind, y = sm.families.Gamma(sm.families.links.Log()), data["amount"]
    model = sm.GLM(y.to_numpy(), x, kind, offset=offset)
    estimates, scale = model.fit(tol=1e-13).params, 1.0
    if family == "gamma":
        scale = optimize.minimize_scalar(
            lambda s: -model.loglike(estimates, s), bounds=(0.01, 5), options={"xatol": 1e-9}
        ).x
    return (
        model.loglike(estimates, scale),
        estimates,
        np.linalg.inv(-model.hessian(estimates, scale, observed=True)),
    )


FAMILIES = [
    ("binary", "binomial", "logit"),
    ("binary", "binomial", "probit"),
    ("binary", "binomial", "cloglog"),
    ("count", "poisson", "log"),
    ("count", "negative-binomial", "log"),
    ("amount", "gamma", "log"),
]


@pytest.mark.parametrize(("y", "family", "link"), FAMILIES)
def test_single_models_against_statsmodels(y, family, link):
    data = simulated()
    fit = ba.fit(f"{y} ~ x0 + x1 + x2", data, family=family, link=link, offset="o", **BIC)
    null = by_statsmodels(family, link, data, data[[]])[0]
    for model in fit.models(8).itertuples():
        likelihood, estimates, covariance = by_statsmodels(
            family, link, data, data[list(model.terms)]
        )
        assert model.log_bayes_factor == pytest.approx(
            likelihood - null - model.size * math.log(150) / 2, abs=1e-6
        )
        single = fit.given(model.terms, set(fit.terms) - set(model.terms))
        names = ["Intercept", *model.terms]
        assert_allclose(single.coefficients()["mean"][names], estimates, atol=1e-5)
        assert_allclose(single.covariance().loc[names, names], covariance, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_with_strata_and_delayed_entry_against_statsmodels(ties):
    data = simulated(1)
    formula = "Surv(entry, time, status) ~ x0 + x1 + strata(site) + offset(o)"
    fit = ba.fit(formula, data, family="cox", ties=ties, **BIC).given(["x0", "x1"])
    columns = {name: data[name].to_numpy() for name in ("status", "entry")}
    model = PHReg(
        data["time"],
        data[["x0", "x1"]],
        ties=ties,
        strata=data["site"],
        offset=data["o"].to_numpy(),
        **columns,
    )
    truth = model.fit()
    assert_allclose(fit.coefficients()["mean"], truth.params, rtol=1e-6)
    assert_allclose(fit.covariance(), truth.cov_params(), rtol=1e-5)
    gain = model.loglike(truth.params) - model.loglike(np.zeros(2)) - math.log(data["status"].sum())
    assert fit.models(1)["log_bayes_factor"][0] == pytest.approx(gain, abs=1e-7)


@pytest.mark.parametrize("prior", ["auto", "hyper-g", "normal"])
@pytest.mark.parametrize(("y", "family", "link"), [*FAMILIES, ("Surv(time, status)", "cox", None)])
def test_weights_count_rows(y, family, link, prior):
    data, options = simulated(2), {"family": family, "link": link, "prior": prior, "always": "x2"}
    weighted = ba.fit(f"{y} ~ x0 + x1 + site", data, weights="w", **options)
    repeated = ba.fit(f"{y} ~ x0 + x1 + site", data.loc[data.index.repeat(data["w"])], **options)
    assert_allclose(weighted.coefficients(0.9), repeated.coefficients(0.9), atol=1e-5)


def test_laplace_under_normal_priors_is_close_to_integration():
    data = simulated(3, rows=400)
    x, y = stats.zscore(data["x0"].to_numpy()), data["binary"].to_numpy()
    a, b = np.linspace(-1, 1, 201)[:, None, None], np.linspace(-0.5, 1.5, 201)[None, :, None]
    null, both = ((y * eta - np.logaddexp(0, eta)).sum(axis=-1) for eta in (a + 0 * x, a + b * x))
    truth = (
        special.logsumexp(both + stats.norm.logpdf(b[..., 0], scale=0.7))
        + math.log(0.01)
        - special.logsumexp(null)
    )
    fit = ba.fit("binary ~ x0", data, family="binomial", prior="normal(0.7)")
    assert fit.bayes_factors()["log_bayes_factor"].item() == pytest.approx(truth, abs=0.02)
    assert "Laplace's approximation" in str(fit)


def test_binomial_counts():
    case, data = EXPECTED["binomial-counts"], pd.read_csv(HARD / "counts.csv")
    options = {"family": "binomial", "trials": "trials"}
    for size, key in {None: "trials", "rows": "rows", 12: "rows"}.items():
        fit = ba.fit("events ~ a + b", data, sample_size=size, **options, **BIC)
        assert fit.inclusion.to_dict() == pytest.approx(
            case[f"inclusion_if_bic_n_is_{key}"], abs=1e-6
        )
        assert f"n = {12 if size else 101}" in str(fit)
    rows = data.loc[data.index.repeat(data["trials"])]
    rows = rows.assign(events=rows.groupby(level=0).cumcount() < rows["events"])
    grouped, single = (
        ba.fit("events ~ a + b", data, **options),
        ba.fit("events ~ a + b", rows, family="binomial"),
    )
    assert_allclose(grouped.coefficients(), single.coefficients(), atol=1e-7)
    assert_allclose(
        grouped.predict(of="observation")["mean"], grouped.predict()["mean"] * data["trials"]
    )


@pytest.mark.parametrize("search", ["exact", "tempered"])
@pytest.mark.parametrize("prior", ["auto", "bic", "hyper-g", "unit-information"])
def test_complete_separation(prior, search):
    case = EXPECTED["separation"]
    with pytest.warns(ba.ReliabilityWarning, match="'marker' are infinite, because they separate"):
        fit = ba.fit(
            case["formula"],
            HARD / case["csv"],
            family="binomial",
            prior=prior,
            model_prior="uniform",
            search=search,
        )
    assert fit.inclusion["marker"] > 0.9999
    assert fit.inclusion[["b", "c"]].max() < 0.4
    assert "separates; size set by a prior" in str(fit)
    assert abs(fit.coefficients()["mean"]["marker"]) > 2 * fit.coefficients()["sd"]["marker"]
    if (prior, search) == ("bic", "exact"):
        assert fit.inclusion.to_dict() == pytest.approx(case["inclusion"], abs=case["tol"])


@pytest.mark.parametrize(
    ("y", "family"), [("binary", "binomial"), ("count", "poisson"), ("Surv(time, status)", "cox")]
)
def test_partial_separation_is_stable(y, family):
    data = simulated(4)
    data["rare"] = 1.0 * (np.arange(150) < 25)
    data.loc[data["rare"] == 1, ["binary", "count", "status"]] = 0
    with pytest.warns(ba.ReliabilityWarning, match="for 'rare' are infinite"):
        fit = ba.fit(f"{y} ~ x0 + x1 + rare", data, family=family, prior="robust")
    with pytest.warns(ba.ReliabilityWarning, match="for 'rare' are infinite"):
        other = ba.fit(f"{y} ~ rare + x1 + x0", data[::-1], family=family, prior="robust")
    assert fit.inclusion["rare"] > 0.99
    assert_allclose(
        other.coefficients().loc[fit.coefficients().index], fit.coefficients(), atol=1e-5
    )
    with pytest.raises(ba.InputError, match="forced-in terms alone separate"):
        ba.fit(f"{y} ~ x0", data, family=family, always="rare")


def test_a_failed_fit_is_never_silent(monkeypatch):
    fit_many = newton.fit_many

    def failing(*arguments):
        fit_many(*arguments)
        if arguments[3].shape[1] == 3:
            arguments[4]["status"] = newton.FAILED

    monkeypatch.setattr(newton, "fit_many", failing)
    with pytest.warns(ba.ReliabilityWarning, match="did not converge"):
        ba.fit("binary ~ x0 + x1", simulated(), family="binomial")


@pytest.mark.parametrize("search", ["tempered", "mc3", "adaptive"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("binary ~ . + x0:site", {"family": "binomial", "always": "x3", "exclusive": ["x1", "x2"]}),
        ("binary ~ . + I(x0 + x1)", {"family": "binomial", "prior": "normal", "max_size": 9}),
        ("binary ~ .", {"family": "binomial", "prior": "eb-global", "model_prior": "dilution"}),
        ("Surv(time, binary) ~ .", {"family": "cox", "prior": "hyper-g"}),
    ],
)
def test_samplers_agree_with_enumeration(formula, options, search):
    data = simulated(5, 250, 13).filter(regex="^x|site|binary|time")
    data = data if "Surv" in formula else data.drop(columns="time")
    fit = ba.fit(formula, data, search=search, precision=0.01, **options)
    exact = ba.fit(formula, data, search="exact", **options)
    assert np.all(abs(fit.inclusion - exact.inclusion) <= 5 * fit.inclusion_error + 2e-3)
    table, truth = fit.coefficients(), exact.coefficients()
    assert np.all(
        abs(table["mean"] - truth["mean"]) <= 5 * fit.coefficient_error + 0.02 * truth["sd"]
    )
    assert_allclose(fit.predict()[:3], exact.predict()[:3], rtol=0.05)


def test_intervals_and_predictions_match_the_draws():
    data = simulated(6)
    fit = ba.fit(
        "count ~ x0 + x1 + x2 + offset(o)", data, family="negative-binomial", prior="hyper-g"
    )
    draws, row = fit.draws(200_000), data.iloc[0]
    eta = (
        draws["Intercept"]
        + draws[["x0", "x1", "x2"]] @ row[["x0", "x1", "x2"]].astype(float)
        + row["o"]
    )
    for scale, values in {"link": eta, "response": np.exp(eta)}.items():
        truth = [values.std(), *values.quantile([0.025, 0.975])]
        assert_allclose(fit.predict(data[:1], scale=scale).iloc[0, 1:], truth, rtol=0.006)
    assert_allclose(
        fit.ratios().loc["x0", ["lower", "upper"]],
        np.exp(draws["x0"].quantile([0.025, 0.975])),
        rtol=0.003,
    )
    chances = draws["size"] / (draws["size"] + np.exp(eta))
    truth = math.log(stats.nbinom.pmf(row["count"], draws["size"], chances).mean())
    assert fit.log_density(data[:1]).item() == pytest.approx(truth, abs=0.005)
    upper = fit.predict(data[:1], "observation")["upper"].item()
    assert stats.nbinom.cdf(upper, draws["size"], chances).mean() == pytest.approx(0.975, abs=0.015)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_class_probabilities(link):
    data = simulated(7).assign(state=lambda d: d["binary"].map({0: "healthy", 1: "ill"}))
    fit = ba.fit(["state ~ x0 + x1"], data, family="binomial", link=link, prior="bic")
    eta = fit.predict(scale="link")
    inverse = {
        "logit": special.expit,
        "probit": special.ndtr,
        "cloglog": lambda z: -np.expm1(-np.exp(z)),
    }[link]
    assert_allclose(fit.class_probabilities()["ill"], inverse(eta["mean"]), atol=1e-7)
    scores = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    assert fit.predict()["sd"][0] == pytest.approx(
        inverse(eta["mean"][0] + eta["sd"][0] * scores).std(), rel=1e-3
    )
    assert "'ill', against 'healthy'" in str(fit)


def test_survival_curves_follow_breslows_estimate():
    data = simulated(8, rows=600)
    fit = ba.fit(
        ["Surv(entry, time, status) ~ x0 + strata(site)"], data, family="cox", ties="breslow"
    )
    risk, times = np.exp(fit.coefficients()["mean"]["x0"] * data["x0"]), [2, 6, 15]
    curves = fit.survival(data[:4], [*times, 1e6])
    for row, time in itertools.product(range(4), times):
        own = data[data["site"] == data["site"][row]]
        failures = own["time"][(own["status"] == 1) & (own["time"] <= time)]
        hazard = sum(
            1 / risk[own.index][(own["entry"] < t) & (t <= own["time"])].sum() for t in failures
        )
        curve = curves.loc[row, time]
        assert curve["mean"] == pytest.approx(math.exp(-hazard * risk[row]), abs=0.006)
        assert curve["lower"] < curve["mean"] < curve["upper"]
    assert curves.xs(1e6, level="time").isna().all(axis=None)


def test_the_band_without_predictors_is_greenwoods():
    data = simulated(9, rows=800).assign(time=lambda d: d["time"] + np.linspace(0, 0.9, 800))
    curve = ba.fit("Surv(time, status) ~ 1", data, family="cox").survival(data[:1], 8).iloc[0]
    truth = sm.SurvfuncRight(data["time"], data["status"])
    at = np.searchsorted(truth.surv_times, 8, "right") - 1
    assert_allclose(curve[["mean", "sd"]], [truth.surv_prob[at], truth.surv_prob_se[at]], rtol=0.04)


def test_a_term_that_is_constant_within_strata():
    data = simulated(10).assign(b=lambda d: 1.0 * (d["site"] == "b"))
    with pytest.warns(ba.ReliabilityWarning, match="No allowed model contains 'b'"):
        fit = ba.fit("Surv(time, status) ~ x0 + b + strata(site)", data, family="cox")
    assert fit.n_models == 2


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("I(count - 1) ~ x0", {"family": "poisson"}, "count"),
        ("w ~ x0", {"family": "binomial"}, "'w'"),
        ("binary ~ x0", {"family": "binomial", "weights": "amount"}, "weights_kind"),
        ("binary ~ x0", {"family": "binomial", "prior": "ssvs"}, "counterpart is normal"),
        ("binary ~ x0", {"family": "poisson", "link": "logit"}, "link can be log"),
        ("binary ~ x0", {"prior": "normal"}, "normal-gamma"),
        ("binary ~ x0", {"sample_size": 10}, "not for the gaussian"),
        ("time ~ x0", {"family": "cox"}, "Surv"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(ba.InputError, match=message):
        ba.fit(formula, simulated(), **options)


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative-binomial", "gamma"])
def test_new_observations_match_a_sum_over_draws(family):
    """The last row is so far out that its mean is in doubt, and it is simulated."""
    random = np.random.default_rng(3)
    x = random.standard_normal(150)
    mean = np.exp(2 + 0.2 * x)
    y = {
        "binomial": 1 * (random.logistic(2 * x) > 0),
        "poisson": random.poisson(mean),
        "negative-binomial": random.poisson(mean * random.gamma(4, 1 / 4, 150)),
        "gamma": random.gamma(4, mean / 4),
    }[family]
    fit = ba.fit("y ~ x", pd.DataFrame({"x": x, "y": y}), family=family)
    new, draws = pd.DataFrame({"x": [0, 1.5, -2.5, 9]}), fit.draws(20_000, seed=1).to_numpy()
    eta, shape = draws[:, :1] + draws[:, 1:2] * new["x"].to_numpy(), draws[:, -1:]
    given = {
        "binomial": lambda: stats.binom(1, special.expit(eta)),
        "poisson": lambda: stats.poisson(np.exp(eta)),
        "negative-binomial": lambda: stats.nbinom(shape, shape / (shape + np.exp(eta))),
        "gamma": lambda: stats.gamma(shape, scale=np.exp(eta) / shape),
    }[family]()
    found = fit.predict(new, "observation", level=0.9)
    sd = np.sqrt(given.var().mean(axis=0) + given.mean().var(axis=0))
    assert_allclose(found["sd"], sd, rtol=0.02, atol=0.01)
    for end, tail in ((found["lower"].to_numpy(), 0.05), (found["upper"].to_numpy(), 0.95)):
        assert (given.cdf(end).mean(axis=0) > tail - 0.004).all()
        assert (given.cdf(end - 1e-9).mean(axis=0) < tail + 0.004).all()
