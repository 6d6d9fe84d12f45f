import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import optimize, special, stats

import bayesavg as ba
from bayesavg.core.scales import evidence_label

SHAPES = {"flat": (1, 1), "fair": (30, 30), "$low$": (1, 12)}
MODELS = {name: ba.conjugate.binomial(14, 20, *shape) for name, shape in SHAPES.items()}
EVIDENCE = np.array([stats.betabinom.pmf(14, 20, *shape) for shape in SHAPES.values()])
POSTERIORS = [stats.beta(a + 14, b + 6) for a, b in SHAPES.values()]


def given(logs, errors):
    pairs = zip("abc", logs, errors, strict=False)
    return {k: replace(MODELS["flat"], log_evidence=z, error=error) for k, z, error in pairs}


def test_probabilities_under_prior_weights():
    found = ba.compare(MODELS, model_prior={"fair": 2, "$low$": 7, "flat": 1})
    expected = EVIDENCE * [1, 2, 7] / (EVIDENCE @ [1, 2, 7])
    assert list(found.weights.index) == list(MODELS)
    np.testing.assert_allclose(found.weights, expected)
    np.testing.assert_allclose(found.bayes_factors("flat")["bayes_factor"], EVIDENCE / EVIDENCE[0])
    assert (found.table["weight_error"] == 0).all()
    assert ba.compare(MODELS, model_prior=[0, 1, 0]).weights.tolist() == [0, 1, 0]


def test_errors_propagate_as_simulation_says():
    logs, errors = np.array([-1e5, -1e5 - 1, -1e5 - 2]), np.array([0.03, 0.04, 0.1])
    found = ba.compare(given(logs, errors))
    simulated = special.softmax(np.random.default_rng(0).normal(logs, errors, (20000, 3)), axis=1)
    np.testing.assert_allclose(found.table["weight_error"], simulated.std(axis=0), rtol=0.03)
    factor = found.bayes_factor("a", "b")
    assert (factor.bayes_factor, factor.error) == pytest.approx((math.e, 0.05))
    assert factor.interval() == pytest.approx(np.exp([1 - 0.098, 1 + 0.098]), rel=1e-4)


def test_a_missing_error_is_not_taken_for_zero():
    found = ba.compare(given([0, 1], [None, 0.1]))
    assert found.table["weight_error"].isna().all()
    assert found.bayes_factor("a", "b").error is None
    assert "unknown" in repr(found)


def test_a_bayes_factor_past_floating_point():
    found = ba.compare(given([0, -1000 * math.log(10) + 1, -math.inf], [0.1, 0.1, 0]))
    assert found.weights.tolist() == [1, 0, 0]
    assert "2.718e-1000" in repr(found)


@pytest.mark.parametrize(
    ("factor", "jeffreys", "kass_raftery"),
    [
        (2.9, "inconclusive", "inconclusive"),
        (3.1, "inconclusive", "positive for"),
        (15, "strong for", "positive for"),
        (1 / 120, "decisive against", "strong against"),
        (151, "decisive for", "very strong for"),
    ],
)
def test_scales(factor, jeffreys, kass_raftery):
    assert evidence_label(math.log(factor)) == jeffreys
    found = ba.compare(given([math.log(factor), 0], [0, 0]), scale="kass-raftery")
    assert found.bayes_factor("a", "b").evidence == kass_raftery


def test_fit_ockham_factor_and_complexity():
    """For one normal observation, with prior variance 9, each has a closed form."""
    exact = ba.conjugate.normal(2, 1, 0, 3)
    model = ba.Model(lambda t: stats.norm.logpdf(2, t[:, 0]), [stats.norm(0, 3)], vectorized=True)
    table = ba.compare({"a": exact, "b": ba.evidence_from_draws(exact.draws, model)}).table
    divergence = 0.5 * ((0.9 + 1.8**2) / 9 - 1 - math.log(0.1))
    np.testing.assert_allclose(table["log_ockham_factor"], -divergence, atol=0.06)
    np.testing.assert_allclose(table["fit"] + table["log_ockham_factor"], table["log_evidence"])
    np.testing.assert_allclose(table["complexity"], 0.9**2 + 2 * 0.9 * 0.2**2, atol=0.25)


def test_occams_window():
    found = ba.compare(MODELS, window=20)
    np.testing.assert_allclose(found.weights, [*EVIDENCE[:2] / EVIDENCE[:2].sum(), 0])
    assert found.table["in_window"].tolist() == [True, True, False]
    assert "$low$" in found.notices[0]


def test_non_convergence_reaches_each_bayes_factor():
    model = ba.Model(lambda t: stats.binom.logpmf(14, 20, t[:, 0]), [stats.uniform()], True)
    with pytest.warns(ba.ReliabilityWarning):
        cut = ba.evidence_from_draws(MODELS["flat"].draws, model, max_iterations=1)
    with pytest.warns(ba.ReliabilityWarning, match="'cut' did not converge"):
        found = ba.compare(MODELS | {"cut": cut})
    factor = found.bayes_factor("fair", "cut")
    assert not factor.converged
    assert "not converged" in factor.evidence
    assert "cut short" in repr(factor)
    assert found.bayes_factor("fair", "flat").converged
    assert not found.bayes_factors("cut")["converged"].any()


def test_averages_match_the_mixture():
    found, weights = ba.compare(MODELS), EVIDENCE / EVIDENCE.sum()
    row = found.average("p", level=0.9).loc["p"]
    mean, square = (weights @ [each.moment(k) for each in POSTERIORS] for k in (1, 2))
    upper = optimize.brentq(lambda p: weights @ [each.cdf(p) for each in POSTERIORS] - 0.95, 0, 1)
    assert abs(row["mean"] - mean) < 4 * row["error"] < 0.008
    assert (row["sd"], row["upper"]) == pytest.approx(((square - mean**2) ** 0.5, upper), abs=0.006)

    predicted = found.average(lambda t: pd.Series({"one": t["p"], "two": t["p"] ** 2}))
    assert abs(predicted.loc["two", "mean"] - square) < 4 * predicted.loc["two", "error"] < 0.008
    supplied = found.average({name: each.draws["p"] for name, each in MODELS.items()})
    assert supplied["mean"].item() == pytest.approx(row["mean"])

    draws = found.draws("p", 20000)
    assert draws["p"].mean() == pytest.approx(mean, abs=0.005)
    assert (draws.index == "flat").mean() == pytest.approx(weights[0], abs=0.015)


def test_a_parameter_that_one_model_lacks():
    y, x = [0.3, 1.1, 1.7, 3.4], np.column_stack([np.ones(4), range(4)])
    models = {k: ba.conjugate.regression(y, x[:, :k], 0, 1, 2, 2) for k in (1, 2)}
    found = ba.compare({"level": models[1], "line": models[2]})
    with pytest.raises(ba.InputError, match="missing=0"):
        found.average("beta")
    slope = found.average("beta", missing=0).loc["beta[1]", "mean"]
    assert slope == pytest.approx(found.weights["line"] * models[2].draws["beta[1]"].mean())


def test_the_plot_shows_each_weight():
    found = ba.compare(MODELS)
    ax = found.plot.weights(Figure().subplots())
    assert [bar.get_width() for bar in ax.patches] == sorted(found.weights, reverse=True)
    assert ax.get_yticklabels()[-1].get_text() == r"\$low\$"


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: ba.compare(MODELS, model_prior=[1, 2]), "3 weights"),
        (lambda: ba.compare(MODELS, model_prior=[1, -1, 1]), "none negative"),
        (lambda: ba.compare(MODELS, model_prior={"flat": 1}), "must name the models"),
        (lambda: ba.compare(MODELS, scale="kass"), "Unknown scale"),
        (lambda: ba.compare(MODELS, window=0.05), "above 1"),
        (lambda: ba.compare(given([0, math.nan], [0, 0])), "'b' has the log evidence nan"),
        (lambda: ba.compare(given([-math.inf] * 2, [0, 0])), "zero evidence"),
        (lambda: ba.compare(MODELS).bayes_factor("flat", "fare"), "Did you mean 'fair'"),
        (lambda: ba.compare(MODELS).average("q"), "Unknown parameter"),
        (lambda: ba.compare(MODELS).average(lambda _: math.nan), "finite"),
        (lambda: ba.compare(MODELS).average({"flat": [1]}), "for model 'fair'"),
    ],
)
def test_bad_input(act, message):
    with pytest.raises(ba.InputError, match=message):
        act()
