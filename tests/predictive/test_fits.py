"""Leave-one-out and stacking of regressions."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesavg as ba
from bayesavg.priors.coefficients import Dimensions
from bayesavg.priors.evidence import posterior_nodes
from bayesavg.regression import components, leave_one_out


def log_evidence(y, x, weights, g, keep):
    """Of the kept rows, under the g-prior that all rows define; one value for each g."""
    centred = x - weights @ x / weights.sum()
    spread = centred @ np.linalg.pinv(centred.T * weights @ centred) @ centred.T
    covariance = (np.diag(1 / weights) + g[:, None, None] * spread)[:, keep][:, :, keep]
    inverse, y, df = np.linalg.inv(covariance), y[keep], keep.sum() - 1
    total = inverse.sum(axis=(1, 2))
    squares = y @ inverse @ y - (inverse @ y).sum(axis=1) ** 2 / total
    determinant = np.linalg.slogdet(covariance)[1] + np.log(total)
    return special.gammaln(df / 2) - determinant / 2 - df / 2 * np.log(np.pi * squares)


@pytest.mark.parametrize("prior", ["g(12)", "zellner-siow"])
def test_closed_form_against_ratios_of_evidence(frame, prior):
    data = frame[:12]
    g = np.array([12.0]) if prior == "g(12)" else np.exp(np.linspace(-3, 16, 100))
    log_prior = stats.invgamma.logpdf(g, 0.5, scale=6) + np.log(g * 19 / 99)
    log_prior[-1] = stats.invgamma.logsf(g[-1] * np.exp(-19 / 198), 0.5, scale=6)

    def evidence(keep):
        models = [[*c] for k in range(3) for c in itertools.combinations("ab", k)]
        y, w = (data.y - data.c).to_numpy(), data.w.to_numpy()
        each = [log_evidence(y, data[m].to_numpy(), w, g, keep) + log_prior for m in models]
        return special.logsumexp(each)

    expected = [evidence(np.full(12, True)) - evidence(np.arange(12) != i) for i in range(12)]
    fit = ba.fit("y ~ a + b", data, prior=prior, model_prior="uniform", weights="w", offset="c")
    score = ba.loo(fit)
    assert score.pointwise == pytest.approx(expected, abs=1e-5 if len(g) > 1 else 1e-9)
    assert score.elpd + score.p == pytest.approx(fit.log_density().sum())
    assert score.by_observation.index.equals(data.index)


@pytest.mark.parametrize("prior", ["bic", "aic", "aicc"])
def test_criterion_weights_are_those_of_a_refit(frame, prior):
    data = frame[:9].assign(y=frame.y + 4 * (frame.index == 103))
    fit = ba.fit("y ~ a + b + c", data, prior=prior, model_prior="uniform", weights="w")
    expected = [fit.refit(data.drop(i)).log_density(data.loc[[i]]).item() for i in data.index]
    assert ba.loo(fit).pointwise == pytest.approx(expected, abs=1e-9)


def test_interpolated_nodes_for_g():
    data, odds = Dimensions(47, 1, 15), np.geomspace(0.3, 9, 400)
    arguments = (ba.priors.ZellnerSiow(), data, 6, odds, 5)
    found, expected = components._nodes_for_g(*arguments), posterior_nodes(*arguments)
    assert not np.array_equal(found, expected)
    assert np.array(found) == pytest.approx(np.array(expected), rel=1e-7)


def test_more_columns_than_rows():
    data = pd.DataFrame(np.random.default_rng(0).normal(3, 2, (8, 11))).add_prefix("x")
    data["y"] = data.x0 + data.pop("x10")
    fit, tested = ba.fit("y ~ .", data, prior="g(8)", max_size=2), np.arange(8) == 0
    score = ba.loo(fit)
    assert score.elpd + score.p == pytest.approx(fit.log_density().sum())
    means = ba.check(fit, statistics=lambda y: y[0]).table["mean"].item()
    assert means == pytest.approx(fit.predict()["mean"][0], abs=0.15)
    found = ba.cross_validate(fit, holdout=tested)
    assert found.elpd == pytest.approx(fit.refit(data[1:]).log_density(data[:1]).item())


def test_thinned_models_report_their_error(frame, monkeypatch):
    fit = ba.fit("y ~ (a + b + c + w)^2", frame, prior="g(4)", heredity=None)
    exact = ba.loo(fit)
    monkeypatch.setattr(leave_one_out, "_MODEL_ROWS", 1)
    rough = ba.loo(fit)
    assert exact.monte_carlo_error == 0
    assert 0 < abs(rough.elpd - exact.elpd) < 3 * rough.monte_carlo_error < 1


def test_many_rows_need_few_nodes_for_g(monkeypatch):
    data = pd.DataFrame(np.random.default_rng(0).standard_t(3, (2500, 3)), columns=list("yab"))
    fit = ba.fit("y ~ a + b", data.assign(y=data.y + 0.05 * data.a))
    few = ba.loo(fit)
    monkeypatch.setattr(leave_one_out, "_MANY_ROWS", 10**9)
    assert few.pointwise == pytest.approx(ba.loo(fit).pointwise, abs=1e-4)


def test_an_outlier_that_moves_g_is_refitted(frame):
    frame["y"] = 5 * frame.a + 0.01 * frame.y + 300 * (frame.index == 105)
    score = ba.loo(ba.fit("y ~ a", frame))
    assert score.refitted.tolist() == [5]
    expected = ba.fit("y ~ a", frame.drop(105)).log_density(frame.loc[[105]])
    assert score.pointwise[5] == pytest.approx(expected[105])


def test_stacked_formulas_have_the_exact_densities(folder):
    with np.load(folder / "loo_regression.npz") as arrays:
        x, y = arrays["x"], arrays["y"]
    data = pd.DataFrame({"y": y, "x": x, "s": np.sin(x), "c": np.cos(2 * x)})
    formulas = {"linear": "y ~ x", "quadratic": "y ~ x + I(x^2)", "cosine": "y ~ s + c"}
    result, cases = ba.stack(formulas, data), json.loads((folder / "loo.json").read_text())
    for name, case in zip(formulas, cases, strict=False):
        expected = case["expected"]["exact_elpd_loo_i"]
        assert result.pointwise[name].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("of", ["mean", "observation"])
def test_a_stack_predicts_with_the_mixture_of_its_t_distributions(frame, of):
    frame.loc[103, "b"] = np.nan
    result = ba.stack(["y ~ a", "y ~ b"], frame, "pseudo-bma+", weights="w")
    assert [fit.n_rows for fit in result.models.values()] == [39, 39]
    found = result.predict(frame[:5], of, level=0.9)
    parts = [fit.predict(frame[:5], of) for fit in result.models.values()]
    cdfs = [stats.t.cdf(found.upper, 37, p["mean"], p.sd * (35 / 37) ** 0.5) for p in parts]
    assert np.delete(result.weights.to_numpy() @ cdfs, 3) == pytest.approx(0.95)
    assert found.loc[103].isna().all()
    if of == "observation":
        draws = result.draws(count=20_000, new=frame[:3])
        assert (draws < found.upper.to_numpy()[:3]).mean(axis=0) == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("event", "binomial"),
        ("count", "poisson"),
        ("count", "negative-binomial"),
        ("size", "gamma"),
    ],
)
def test_other_families_against_the_fits_own_density_and_refits(frame, response, family):
    fit = ba.fit(f"{response} ~ a + b", frame, family=family)
    score = ba.loo(fit)
    assert score.elpd + score.p == pytest.approx(fit.log_density().sum(), abs=0.2)
    refitted = ba.cross_validate(fit, folds=20, rivals=False)
    assert score.elpd == pytest.approx(refitted.elpd, abs=2)


@pytest.mark.parametrize(("response", "family"), [("size", "gamma"), ("many", "negative-binomial")])
def test_the_dispersion_is_estimated_without_the_row(frame, response, family):
    data = frame.assign(many=(8 * frame["size"]).round())[:24]
    fit = ba.fit([f"{response} ~ 1"], data, family=family, prior="bic")
    refitted = ba.cross_validate(fit, folds=24, rivals=False)
    assert ba.loo(fit).elpd == pytest.approx(refitted.elpd, abs=0.4)


@pytest.mark.parametrize("count", [3, 40, 3000])
def test_the_density_of_a_remote_count(frame, count):
    fit = ba.fit(["count ~ a"], frame, family="poisson", prior="bic")
    new = pd.DataFrame({"a": [1.0], "count": count})
    link, eta = fit.predict(new, scale="link").iloc[0], np.arange(-2, 10, 1e-3)
    logs = stats.poisson.logpmf(count, np.exp(eta)) + stats.norm.logpdf(eta, link["mean"], link.sd)
    assert fit.log_density(new).item() == pytest.approx(special.logsumexp(logs, b=1e-3), abs=0.02)


def test_frequency_weights_stand_for_repeated_rows(frame):
    weighted = ba.fit("size ~ a + b", frame, family="gamma", weights="count")
    repeated = weighted.refit(frame.loc[frame.index.repeat(frame["count"])], weights=None)
    for table_of in (
        lambda fit: ba.loo(fit).by_observation,
        lambda fit: ba.cross_validate(fit, groups="site", folds=2).table,
        lambda fit: ba.check(fit, draws=500).table,
    ):
        pd.testing.assert_frame_equal(table_of(weighted), table_of(repeated), rtol=1e-4)


def test_a_stack_of_one_glm_predicts_as_it_does(frame):
    result = ba.stack(["count ~ a"], frame, family="poisson")
    own = result.models["count ~ a"].predict(frame[:3])
    assert result.predict(frame[:3]).to_numpy() == pytest.approx(own.to_numpy(), rel=0.02)


def test_a_row_that_the_others_cannot_predict(frame):
    frame["kind"] = ["rare"] + ["usual"] * 39
    with pytest.warns(ba.ReliabilityWarning, match="cannot predict observation '100'"):
        result = ba.stack(["y ~ a + kind", "y ~ b"], frame)
    assert result.table.elpd.iloc[0] == -np.inf
    assert np.isfinite(result.elpd)


def test_fits_of_different_responses_are_not_compared(frame):
    with pytest.raises(ba.InputError, match="different data"):
        ba.compare([ba.fit("size ~ a", frame), ba.fit("log(size) ~ a", frame)])
    with pytest.raises(ba.InputError, match="not a number of observations"):
        ba.loo(ba.fit("event ~ a", frame, family="binomial", weights="w", weights_kind="relative"))
    with pytest.warns(ba.ReliabilityWarning, match="chosen on the same rows"):
        ba.loo(ba.fit("y ~ a + b", frame).best_model())
