"""Every result, under every kind of prior and constraint, against brute force."""

import math
from itertools import combinations

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import beta

import bayesavg as ba
from bayesavg.regression.search import exact

pytestmark = pytest.mark.usefixtures("one_core")

PRIORS = ["30", "zellner-siow", "hyper-g", "hyper-g-n", "robust", "eb-local", "bic", "aic", "aicc"]


@pytest.fixture(params=["tree", "listing"])
def engine(request, monkeypatch):
    monkeypatch.setattr(exact, "_suits_tree", lambda *_: request.param == "tree")


def plain_columns(data):
    return {name: data[name] for name in data.columns if name.startswith("x")}


def dummies(values):
    return pd.get_dummies(values, drop_first=True).to_numpy(float)


def assert_same(fit, twin):
    assert fit.n_models == len(twin.models)
    assert_allclose(fit.inclusion[twin.terms], twin.inclusion, atol=1e-8)
    assert_allclose(fit.prior_inclusion[twin.terms], twin.prior @ twin.present, atol=1e-12)
    assert fit.log_bayes_factor == pytest.approx(twin.log_bayes_factor, abs=1e-7)
    joint = twin.present.T * twin.probability @ twin.present
    assert_allclose(fit.joint_inclusion().loc[twin.terms, twin.terms], joint, atol=1e-8)
    expected = twin.coefficients()
    error = fit.coefficients()[["mean", "sd"]].to_numpy() - expected
    assert np.all(np.abs(error) <= 1e-7 * expected[:, 1:])
    best = fit.models(40)["probability"]
    assert_allclose(best, np.sort(twin.probability)[::-1][:40], atol=1e-8)


@pytest.mark.parametrize("prior", PRIORS)
def test_every_result_with_weights_a_factor_and_a_forced_term(prior, engine):
    data, random = naive.simulate(1, 30, 5), np.random.default_rng(1)
    data["f"], data["w"] = random.choice(list("abc"), 30), random.uniform(0.5, 3, 30)
    columns = plain_columns(data.drop(columns="x0")) | {"f": dummies(data["f"])}
    twin = naive.Average(data["y"], columns, prior, flat=[data["x0"]], weights=data["w"])
    fit = ba.fit("y ~ .", data, prior=prior, model_prior="uniform", always="x0", weights="w")
    assert_same(fit, twin)

    sizes = np.bincount(twin.present.sum(axis=1), twin.probability)
    assert fit.sizes()["posterior"].to_dict() == pytest.approx(dict(enumerate(sizes, 1)), abs=1e-8)

    rows, terms = np.eye(8), [None, None, "x1", "x2", "x3", "x4", "f", "f"]
    for conditional in (False, True):
        given = terms if conditional else [None] * 8
        truth = [twin.describe(r, given=t, level=0.9) for r, t in zip(rows, given, strict=True)]
        table = fit.coefficients(0.9, conditional, signs=True).iloc[:, 1:]
        assert_allclose(table, truth, atol=2e-6)

    contrast = rows[2] - 2 * rows[3]
    truth = twin.describe(contrast, level=0.95)
    assert_allclose(fit.combination({"x1": 1, "x2": -2}), truth, atol=2e-6)
    assert contrast @ fit.covariance() @ contrast == pytest.approx(truth[1] ** 2, rel=1e-7)
    assert twin.x[0] @ fit.covariance() @ twin.x[0] == pytest.approx(
        twin.describe(twin.x[0])[1] ** 2
    )

    for of, noise in {"mean": 0, "observation": 1 / data["w"][3]}.items():
        truth = twin.describe(twin.x[3], noise, level=0.95)[:4]
        assert_allclose(fit.predict(data.iloc[[3]], of).iloc[0], truth, atol=1e-6)
    for y in (data["y"][3], 1e9):
        truth = twin.log_density(twin.x[3], y, 1 / data["w"][3])
        accuracy = 1e-7 if y < 1e9 else 1e-2  # So far out, the tails of g's posterior matter.
        assert fit.log_density(data.iloc[[3]].assign(y=y))[3] == pytest.approx(truth, abs=accuracy)


@pytest.mark.parametrize("max_size", [None, 0, 1, 3])
@pytest.mark.parametrize(
    ("model_prior", "by_size"),
    [
        ("bernoulli(0.2)", lambda q: 0.25**q),
        ("beta-binomial(2,3)", lambda q: beta(2 + q, 3 + 9 - q)),
        ("beta-binomial(expected_size=3)", lambda q: beta(1 + q, 2 + 9 - q)),
        ("poisson(1.5)", lambda q: 1.5**q / math.factorial(q) / math.comb(9, q)),
    ],
)
def test_size_priors(model_prior, by_size, max_size, engine):
    data, cap = naive.simulate(2, 40, 9), 9 if max_size is None else max_size
    twin = naive.Average(
        data["y"], plain_columns(data), 40, lambda t: by_size(len(t)) * (len(t) <= cap)
    )
    with pytest.warns(ba.ReliabilityWarning) if max_size == 0 else np.errstate():
        fit = ba.fit("y ~ .", data, prior="g(40)", model_prior=model_prior, max_size=max_size)
    assert_same(fit, twin)


def interactions(seed):
    """Columns for (x0 + x1 + x2 + f)^2 + x0:x1:x2, and each interaction's nearest parents."""
    data = naive.simulate(seed, 60, 3)
    data["f"] = np.random.default_rng(seed).choice(list("abc"), 60)
    columns = {name: data[[name]].to_numpy() for name in ("x0", "x1", "x2")} | {
        "f": dummies(data["f"])
    }
    parents = {f"{a}:{b}": {a, b} for a, b in combinations(columns, 2)}
    columns |= {term: math.prod(columns[each] for each in pair) for term, pair in parents.items()}
    columns["x0:x1:x2"] = columns["x0:x1"] * columns["x2"]
    return data, columns, parents | {"x0:x1:x2": {"x0:x1", "x0:x2", "x1:x2"}}


@pytest.mark.parametrize("max_size", [None, 7])
@pytest.mark.parametrize("form", ["conditional", "renormalise"])
@pytest.mark.parametrize("heredity", ["strong", "weak"])
@pytest.mark.parametrize("by_term", [False, True])
def test_heredity(by_term, heredity, form, max_size, engine):
    data, columns, parents = interactions(3)
    chance = dict(zip(columns, np.linspace(0.8, 0.2, 11).tolist(), strict=True))

    def eligible(terms):
        enough = all if heredity == "strong" else any
        return {t for t in columns if t not in parents or enough(p in terms for p in parents[t])}

    def model_prior(terms):
        if not terms <= eligible(terms) or len(terms) > (max_size or 11):
            return 0
        drawn = eligible(terms) if form == "conditional" else set(columns)
        if by_term:
            return math.prod(chance[t] if t in terms else 1 - chance[t] for t in drawn)
        return beta(1 + len(terms), 2 + len(drawn) - len(terms))

    twin = naive.Average(data["y"], columns, 60, model_prior)
    fit = ba.fit(
        "y ~ (x0 + x1 + x2 + f)^2 + x0:x1:x2",
        data,
        prior="unit-information",
        model_prior=ba.priors.Bernoulli(chance) if by_term else "beta-binomial(1,2)",
        heredity=heredity,
        heredity_prior=form,
        max_size=max_size,
    )
    assert_same(fit, twin)

    matched = fit.bayes_factors(matched=True)["bayes_factor"]
    for term in ["x0", "x0:x1", "x1:f"]:
        above = {t for t in columns if set(term.split(":")) < set(t.split(":"))}
        fair = np.array(
            [term in eligible(m.terms) and not above & set(m.terms) for m in twin.models]
        )
        has = twin.present[:, twin.terms.index(term)]
        fair &= has | (twin.present.sum(axis=1) < (max_size or 11))
        odds = [p[fair & has].sum() / p[fair & ~has].sum() for p in (twin.probability, twin.prior)]
        assert matched[term] == pytest.approx(odds[0] / odds[1], rel=1e-8)


def test_groups_that_enter_together_or_exclude_each_other(engine):
    data = naive.simulate(4, 50, 10)
    rivals = [{"x0", "x5", "x9"}, {"x5", "x1"}]

    def model_prior(terms):
        allowed = ("x2" in terms) == ("x7" in terms) and all(len(terms & r) < 2 for r in rivals)
        return allowed * 0.25 ** len(terms - {"x7"})

    twin = naive.Average(data["y"], plain_columns(data), 50, model_prior)
    options = {"together": ["x2", "x7"], "exclusive": [sorted(each) for each in rivals]}
    assert_same(ba.fit("y ~ .", data, prior=50, model_prior="bernoulli(0.2)", **options), twin)


@pytest.mark.parametrize("always", [[], ["x0"]])
def test_dilution_ignores_a_factors_coding(always, engine):
    data = naive.simulate(5, 50, 7, correlation=1.5)
    data["f"] = pd.cut(data["x1"] + data["x2"], 4, labels=list("abcd"))
    columns = plain_columns(data) | {"f": dummies(data["f"])}
    centred = {t: np.reshape(c - np.mean(c, axis=0), (50, -1)) for t, c in columns.items()}
    bases = {term: np.linalg.qr(each)[0] for term, each in centred.items()}

    def model_prior(terms):
        x = np.hstack([np.zeros((50, 0)), *(bases[term] for term in [*terms, *always])])
        return np.linalg.det(x.T @ x) ** 0.7 * 3.0 ** -len(terms)

    flat = [columns.pop(name) for name in always]
    twin = naive.Average(data["y"], columns, 50, model_prior, flat)
    prior = "dilution(0.7, bernoulli(0.25))"
    assert_same(ba.fit("y ~ .", data, prior=50, model_prior=prior, always=always), twin)


def test_many_aliased_columns(engine):
    data = naive.simulate(6, 25, 4)
    copies = {f"x{4 + j}": (j + 1) * data[f"x{j % 2}"] + j for j in range(6)}
    data = data.assign(**copies, x10=data["x2"] - data["x3"])
    fit = ba.fit("y ~ .", data, prior="robust", model_prior="uniform")
    assert_same(fit, naive.Average(data["y"], plain_columns(data), "robust"))


def test_a_list_of_formulas_codes_each_on_its_own():
    data, columns, _ = interactions(7)
    slopes = pd.get_dummies(data["f"]).to_numpy(float) * columns["x0"]
    designs = {
        "y ~ 1": np.zeros((60, 0)),
        "y ~ x0:f": slopes,
        "y ~ x0 + x1 + x0:f": np.hstack([slopes, columns["x1"]]),
        "y ~ x0 + x1": np.hstack([columns["x0"], columns["x1"]]),
    }
    twin = naive.Average(data["y"], designs, "zellner-siow", lambda terms: len(terms) == 1)
    fit = ba.fit(list(designs), data)
    assert_allclose(fit.models()["probability"], np.sort(twin.probability)[::-1], atol=1e-8)
    assert_allclose(fit.predict().iloc[5], twin.describe(twin.x[5], level=0.95)[:4], atol=1e-6)


def test_hypotheses_and_conditioning(engine):
    data = naive.simulate(8, 40, 8, signal=(3.0, 0.5))
    twin = naive.Average(data["y"], plain_columns(data), 40, lambda t: 0.5 ** len(t))
    fit = ba.fit("y ~ .", data, prior=40, model_prior="bernoulli(0.333333333333333333)")
    for quantifier, chosen in [("any", [0, 3]), ("any", [2, 7]), ("all", [1, 4, 6]), ("all", [0])]:
        holds = getattr(twin.present[:, chosen], quantifier)(axis=1)
        odds = [p[holds].sum() / p[~holds].sum() for p in (twin.probability, twin.prior)]
        result = fit.probability(**{f"{quantifier}_of": [f"x{j}" for j in chosen]})
        assert result.posterior == pytest.approx(twin.probability[holds].sum(), rel=1e-10)
        assert (result.prior_odds, result.bayes_factor) == pytest.approx(
            (odds[1], odds[0] / odds[1])
        )

    def restricted(terms):
        return 0.5 ** len(terms) * ("x7" in terms and "x1" not in terms)

    part = naive.Average(data["y"], plain_columns(data), 40, restricted)
    assert_same(fit.given("x7", excluded="x1"), part)


@pytest.mark.parametrize("noise", [1e-4, 1e-7])
@pytest.mark.parametrize("prior", ["zellner-siow", "bic"])
def test_nearly_perfect_fits_keep_their_digits(prior, noise, engine):
    data = naive.simulate(9, 40, 8, signal=())
    data["y"] = data["x3"] - 2 * data["x6"] + noise * data["y"]
    fit = ba.fit("y ~ .", data, prior=prior, model_prior="uniform")
    twin = naive.Average(data["y"], plain_columns(data), prior)
    assert_allclose(fit.inclusion, twin.inclusion, rtol=1e-6)
    assert_allclose(fit.coefficients()["sd"], twin.coefficients()[:, 1], rtol=1e-6)
    assert fit.predict()["sd"][0] == pytest.approx(twin.describe(twin.x[0])[1], rel=1e-6)


def test_near_copies_count_as_distinct(engine):
    data = naive.simulate(10, 40, 8)
    data["x7"], data["y"] = data["x0"] + 1e-5 * data["x7"], data["y"] + data["x7"]
    fit = ba.fit("y ~ .", data, prior=40, model_prior="uniform")
    assert fit.notices == []
    assert_same(fit, naive.Average(data["y"], plain_columns(data), 40))


def test_a_term_that_is_almost_never_in_still_has_a_conditional_posterior():
    data = naive.simulate(11, 4000, 3, signal=(5.0,))
    options = {"prior": 4000, "model_prior": "uniform"}
    fit = ba.fit("y ~ .", data, exclusive=["x0", "x1"], **options)
    assert fit.inclusion["x1"] < 1e-200
    alone = ba.fit("y ~ x1 + x2", data, **options).coefficients(0.95, conditional=True)
    given = fit.coefficients(0.95, conditional=True)
    assert_allclose(given.loc["x1"].iloc[1:], alone.loc["x1"].iloc[1:], rtol=1e-7)
