"""The samplers against exact answers."""

import naive
import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose

import bayesavg as ba

pytestmark = pytest.mark.usefixtures("one_core")

SAMPLERS = ["tempered", "mc3", "adaptive"]


def with_factors(seed):
    data, random = naive.simulate(seed, 100, 7, signal=(0.5, 0.3)), np.random.default_rng(seed)
    return data.assign(
        f=random.choice(list("abc"), 100), w=random.uniform(0.5, 2, 100), s=data.x2 + data.x3
    )


def assert_agrees(fit, exact, rows):
    assert fit.search.converged
    assert fit.search.steps
    assert fit.inclusion_error.max() <= 0.004 or str(fit.prior) == "eb-global"
    assert np.all(abs(fit.inclusion - exact.inclusion) <= 5 * fit.inclusion_error + 1e-4)
    table, truth = fit.coefficients(0.9), exact.coefficients(0.9)
    assert np.all(
        abs(table["mean"] - truth["mean"]) <= 5 * fit.coefficient_error + 2e-3 * truth["sd"]
    )
    often = truth["inclusion"] > 0.02
    assert_allclose(
        table["sd"][often], truth["sd"][often], rtol=0.15 if fit.search.unvisited else 0.08
    )
    predicted, truth = fit.predict(rows), exact.predict(rows)
    misses = abs(predicted - truth).div(truth["sd"], axis=0)
    assert np.all(misses[["mean", "sd"]] < 0.08)
    assert np.all(misses[["lower", "upper"]] <= 5 * predicted.attrs["interval_error"] + 1e-3)
    assert_allclose(fit.sizes(), exact.sizes(), atol=0.02)
    assert_allclose(fit.joint_inclusion(), exact.joint_inclusion(), atol=0.025)
    assert fit.log_bayes_factor == pytest.approx(exact.log_bayes_factor, abs=0.03)
    met = fit.models(3).merge(exact.models(50), on="terms")
    assert len(met) == 3
    assert_allclose(met["probability_x"], met["probability_y"], rtol=0.03)


@pytest.mark.parametrize("search", SAMPLERS)
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ .", {"weights": "w", "always": "x6"}),
        ("y ~ .", {"prior": "g(60)", "always": "f", "always_prior": "g", "max_size": 3}),
        ("y ~ . - s", {"prior": "bic", "together": ["x1", "x4"], "exclusive": ["x0", "x5", "f"]}),
        ("y ~ . - s", {"prior": "hyper-g", "model_prior": "dilution"}),
        ("y ~ . - s", {"prior": "eb-global", "model_prior": "poisson(2)"}),
        ("y ~ .", {"prior": "normal-gamma", "model_prior": "uniform"}),
        ("y ~ . - s", {"prior": "ssvs"}),
        ("y ~ . - s", {"prior": "uniform-slab", "model_prior": "uniform"}),
        ("y ~ (x0 + x1 + x2 + f)^2", {"prior": "eb-local"}),
        ("y ~ x0*x1*f", {"heredity": "weak", "model_prior": "bernoulli(.7,.6,.5,.4,.3,.8,.6)"}),
        ("y ~ x0*x1*x2", {"prior": "robust", "heredity_prior": "renormalise"}),
    ],
)
def test_every_prior_and_constraint(formula, options, search):
    data = with_factors(1)
    if search == "adaptive":  # Or it would run out of models, and be exact.
        noise = pd.DataFrame(np.random.default_rng(0).standard_normal((100, 17))).add_prefix("z")
        data, formula = data.join(noise), f"{formula} + {' + '.join(noise)}"
        options = options | {"max_size": 9} if "max_size" in options else options
        if "bernoulli" in options.get("model_prior", ""):
            options = options | {"model_prior": "bernoulli(0.3)"}
    # x0:x1:x2 is in only 2% of the time, so its sd needs a longer run to meet the bound.
    precision = 0.001 if formula == "y ~ x0*x1*x2" else 0.004
    fit = ba.fit(formula, data, search=search, precision=precision, **options)
    assert_agrees(fit, ba.fit(formula, data, search="exact", **options), data[:3])


def plain(seed):
    return naive.simulate(seed, 50, 20, signal=(0.6, 0.4, 0.3))


def near_duplicates(seed):
    data = naive.simulate(seed, 100, 20, signal=(1.5, 0.5))
    return data.assign(
        x5=data.x0 + 0.02 * data.x5, x6=data.x0 + 0.02 * data.x6, x7=data.x1 + 0.05 * data.x7
    )


def two_modes(seed):
    """x12 and x13 matter only together, and about as often as not."""
    data = naive.simulate(seed, 200, 20, signal=(0.5,), correlation=0.0)
    return data.assign(x13=data.x12 + 0.05 * data.x13, y=data.y + 0.3 * data.x13)


@pytest.mark.parametrize("search", SAMPLERS)
@pytest.mark.parametrize("design", [plain, near_duplicates, two_modes])
def test_error_intervals_cover(design, search):
    data, options = design(2), {"prior": "unit-information", "model_prior": "bernoulli(0.3)"}
    exact = ba.fit("y ~ .", data, **options)
    assert design is not two_modes or 0.1 < exact.inclusion["x13"] < 0.9
    doubtful, means = exact.inclusion.between(1e-3, 1 - 1e-3), exact.coefficients()["mean"]
    inclusion, coefficients = [], []
    for seed in range(100):
        fit = ba.fit("y ~ .", data, search=search, precision=0.015, seed=seed, **options)
        inclusion.append(
            (abs(fit.inclusion - exact.inclusion) <= 1.96 * fit.inclusion_error)[doubtful]
        )
        coefficients.append(abs(fit.coefficients()["mean"] - means) <= 1.96 * fit.coefficient_error)
    assert 0.90 <= np.mean(inclusion) <= 0.99
    assert 0.90 <= np.mean(coefficients) <= 0.99


@pytest.mark.parametrize("case", reference.cases("large"))
def test_large_references(case, external):
    fit, expected = (
        reference.fit(
            case,
            reference.load(case, external),
            precision=0.0005 if "ozone" in case["id"] else 0.002,
        ),
        case["expected"],
    )
    assert fit.search.method == "tempered"
    assert_allclose(fit.inclusion, list(expected["pip"].values()), atol=case["tolerance"]["prob"])
    table, sds = (
        fit.coefficients().loc[list(expected["post_mean"])],
        list(expected["post_sd"].values()),
    )
    for name in ("mean", "sd"):
        gaps = (table[name] - list(expected[f"post_{name}"].values())) / sds
        assert gaps.abs().max() < case["tolerance"]["in_sd"]


@pytest.mark.parametrize("search", SAMPLERS)
def test_workers_never_change_a_sampled_answer(search):
    one, three = (ba.fit("y ~ .", plain(3), search=search, workers=each) for each in (1, 3))
    pd.testing.assert_frame_equal(one.coefficients(0.9), three.coefficients(0.9), check_exact=True)
    assert not one.inclusion.equals(ba.fit("y ~ .", plain(3), search=search, seed=1).inclusion)


def test_a_strong_pair_that_matters_only_jointly_is_found():
    data = naive.simulate(4, 300, 60, signal=(), correlation=0.0)
    data = data.assign(x9=data.x8 + 0.01 * data.x9, y=data.y + 2 * data.x9)
    assert ba.fit("y ~ .", data).inclusion[["x8", "x9"]].min() > 0.999


@pytest.mark.parametrize("search", ["tempered", "mc3"])
def test_nearly_perfect_fits_and_near_copies(search):
    data = naive.simulate(5, 40, 10, signal=())
    data = data.assign(x9=data.x0 + 1e-5 * data.x9, y=data.x3 - 2 * data.x6 + 1e-7 * data.y)
    fit, exact = (ba.fit("y ~ .", data, prior="aic", search=each) for each in (search, "exact"))
    assert np.all(abs(fit.inclusion - exact.inclusion) <= 5 * fit.inclusion_error + 1e-6)
    assert_allclose(fit.coefficients()["sd"], exact.coefficients()["sd"], rtol=0.05)


def test_adaptive_sampling_estimates_the_mass_it_missed():
    data = naive.simulate(6, 50, 22, signal=(0.3, 0.3))
    fit = ba.fit("y ~ .", data, search="adaptive", prior=10, model_prior="uniform", precision=0.02)
    best = ba.fit("y ~ .", data, prior=10, model_prior="uniform").models(fit.search.steps)
    assert 1 - best["probability"].sum() < fit.search.unvisited < 1


@pytest.mark.parametrize("search", SAMPLERS)
def test_a_precision_out_of_reach_is_said_first(search):
    data = plain(7).assign(x0=lambda d: d.x0.mask(d.index == 0))
    with pytest.warns(ba.ReliabilityWarning, match="stopped short of the precision 1e-09"):
        fit = ba.fit("y ~ .", data, search=search, model_prior="uniform", precision=1e-9)
    assert [notice.kind for notice in fit.notices] == ["precision", "rows-dropped"]
    assert not fit.search.converged
    assert str(fit).index("stopped short") < str(fit).index("Rows")


def test_chains_that_disagree_say_so():
    with pytest.warns(ba.ReliabilityWarning) as caught:
        ba.fit("y ~ .", "fls_growth", prior="bric", model_prior="uniform", max_steps=500)
    assert "chains disagree" in str(caught[0].message)


@pytest.mark.parametrize("search", [*SAMPLERS, "window"])
def test_constraints_that_leave_no_model(search):
    options = {"always": ["x0", "I(2*x0)"], "always_prior": "g"}
    with pytest.raises(ba.InputError, match="No model is left"):
        ba.fit("y ~ .", plain(9), search=search, **options)


def test_hypotheses_and_conditioning_after_sampling():
    data = with_factors(10)
    fit, exact = (ba.fit("y ~ x0*x1 + x2*f + x3", data, search=s) for s in ("tempered", "exact"))
    for event in ({"any_of": ["x2", "f"]}, {"all_of": ["x1", "x3"]}, {"all_of": "x3"}):
        result, truth = fit.probability(**event), exact.probability(**event)
        assert abs(result.posterior - truth.posterior) < 4 * result.error < 0.04
        assert result.prior == pytest.approx(truth.prior)
    matched = fit.bayes_factors(matched=True)
    gaps = matched["posterior"] - exact.bayes_factors(matched=True)["posterior"]
    assert np.all(gaps.abs() <= 4 * matched["error"])
    assert matched["error"].median() < 0.02
    assert_allclose(fit.given("x2:f").inclusion, exact.given("x2:f").inclusion, atol=0.02)
    assert fit.best_model().terms == exact.best_model().terms


@pytest.mark.parametrize("model_prior", ["beta-binomial(1,1)", "uniform"])
def test_priors_of_a_hierarchy_too_large_to_enumerate(model_prior):
    fit = ba.fit("y ~ .^2", naive.simulate(11, 300, 10), model_prior=model_prior)
    prior = fit.prior_inclusion
    if model_prior == "uniform":
        models = np.array([naive.math.comb(10, m) * 2 ** naive.math.comb(m, 2) for m in range(11)])
        assert_allclose(prior[:10], models @ np.arange(11) / 10 / models.sum(), atol=0.01)
    else:
        assert_allclose(prior, [1 / 2] * 10 + [1 / 4] * 45)
    assert fit.sizes()["prior"] @ np.arange(56) == pytest.approx(prior.sum(), abs=0.25)


@pytest.mark.parametrize("search", ["tempered", "mc3"])
def test_an_interaction_whose_parents_are_useless_alone_is_found(search):
    data = naive.simulate(0, 100, 15, signal=(), correlation=0.0)
    fit = ba.fit("y ~ .^2", data.assign(y=data.y + 2 * data.x0 * data.x1), search=search)
    assert fit.inclusion["x0:x1"] > 0.999


def test_three_terms_that_matter_only_together_are_found():
    data = naive.simulate(0, 500, 300, signal=(), correlation=0.0)
    data = data.assign(x2=data.x0 + data.x1 + 0.05 * data.x2, y=data.y + 2 * data.x2)
    assert ba.fit("y ~ .", data).inclusion[:3].min() > 0.999


@pytest.mark.parametrize("search", ["tempered", "mc3"])
@pytest.mark.parametrize("options", [{"max_size": 2}, {"exclusive": ["x0", "x1"]}])
def test_models_that_no_single_flip_connects(options, search):
    data = naive.simulate(1, 60, 4, signal=(0.0, 0.1))
    fit, exact = (
        ba.fit("y ~ . + x0:x1", data, heredity="weak", search=each, **options).given("x0:x1")
        for each in (search, "exact")
    )
    assert 0.05 < exact.inclusion["x0"] < 0.95
    assert_allclose(fit.inclusion, exact.inclusion, atol=0.02)


def test_error_intervals_cover_when_an_interaction_has_a_proxy():
    data = naive.simulate(3, 80, 7, signal=(0.5,), correlation=0.0)
    data = data.assign(x1=data.x0 + 0.3 * data.x1, y=data.y + 0.7 * data.x0 * data.x2)
    formula = "y ~ . + (x0 + x1 + x2 + x3)^2"
    exact = ba.fit(formula, data).inclusion
    options = {"search": "tempered", "precision": 0.015}
    fits = (ba.fit(formula, data, seed=seed, **options) for seed in range(100))
    covered = np.array([abs(fit.inclusion - exact) <= 1.96 * fit.inclusion_error for fit in fits])
    assert 0.90 <= covered[:, exact.between(0.01, 0.99)].mean() <= 0.99


def test_priors_after_sampling_count_only_models_with_mass():
    data = naive.simulate(4, 80, 45).assign(x1=lambda d: d.x0, x2=lambda d: d.x0, x3=1.0)
    with pytest.warns(ba.ReliabilityWarning, match="'x3'"):
        fit = ba.fit("y ~ .", data, model_prior="uniform")
    assert_allclose(fit.prior_inclusion[:5], [1 / 4, 1 / 4, 1 / 4, 0, 1 / 2], atol=0.02)


def test_a_derived_fit_reports_its_own_search():
    with pytest.warns(ba.ReliabilityWarning, match="precision"):
        fit = ba.fit("y ~ .", plain(5), search="tempered", precision=1e-3, max_steps=3000)
    assert fit.search.steps <= 3000
    assert fit.best_model().notices[0].kind == "conditional"
    with pytest.warns(ba.ReliabilityWarning, match="precision"):
        assert not fit.given("x5").search.converged
