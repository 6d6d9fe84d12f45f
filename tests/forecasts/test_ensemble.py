"""Single fits, against plain EM, SciPy's optimiser and the models that made the data."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayesavg as ba

FAMILIES = ["normal", "gamma", "gamma0", "truncated-normal"]
WEIGHTS = [0.5, 0.3, 0.2, 0.0]


def simulate(family, rows=400, seed=0, apart=1.0):
    """Each observation comes from one member, drawn with WEIGHTS."""
    rng = np.random.default_rng(seed)
    f = (2 + 2 * rng.normal(size=(rows, 1)) + apart * rng.normal(size=(rows, 4))).clip(0)
    best = f[np.arange(rows), rng.choice(4, rows, p=WEIGHTS)]
    if family == "normal":
        y = rng.normal(1 + best, 0.7)
    elif family == "truncated-normal":
        y = stats.truncnorm.rvs((1 - best) / 1.5, np.inf, best - 1, 1.5, random_state=rng)
    elif family == "gamma":
        mean, sd = 1 + best, 0.4 + 0.2 * best
        y = rng.gamma((mean / sd) ** 2, sd**2 / mean)
    else:
        mean, variance = 0.5 + 0.7 * np.cbrt(best), 0.05 + 0.02 * best
        wet = rng.random(rows) > special.expit(1 - 2 * np.cbrt(best) + 0.5 * (best == 0))
        y = wet * rng.gamma(mean**2 / variance, variance / mean) ** 3
    return pd.DataFrame(f, columns=list("abcd")), y


def twin(family, p, f, y, weights, spread, calm=0):
    """The log likelihood, written out."""
    f, y = f.to_numpy(), y[:, None]
    centre = p.intercept.to_numpy() + p.slope.to_numpy() * (np.cbrt(f) if family == "gamma0" else f)
    if family == "normal":
        each = stats.norm.pdf(y, centre, spread[0])
    elif family == "truncated-normal":
        each = stats.norm.pdf(y, centre, spread[0]) / special.ndtr(centre / spread[0])
    elif family == "gamma":
        v = (spread[0] + spread[1] * f) ** 2
        shape = {"a": centre**2 / v, "scale": v / centre}
        each = np.where(y > 0, stats.gamma.pdf(y, **shape), stats.gamma.cdf(calm, **shape))
    else:
        a0, a1, a2 = p[["dry_intercept", "dry_slope", "dry_if_zero"]].to_numpy().T
        dry, v = special.expit(a0 + a1 * np.cbrt(f) + a2 * (f == 0)), spread[0] + spread[1] * f
        wet = (1 - dry) * stats.gamma.pdf(np.cbrt(y), centre**2 / v, scale=v / centre)
        each = np.where(y == 0, dry, wet)
    return np.log(np.nan_to_num(each) @ weights / (~np.isnan(f) @ weights)).sum()


def plain_em(squares, start, own):
    weights, variances = np.full(squares.shape[1], 1 / squares.shape[1]), start
    for _ in range(400):
        joint = weights * np.exp(-squares / 2 / variances) / np.sqrt(2 * np.pi * variances)
        claims = joint / joint.sum(axis=1, keepdims=True)
        weights, axis = claims.mean(axis=0), 0 if own else None
        variances = ((claims * squares).sum(axis) + 1e-200) / (claims.sum(axis) + 1e-200)
    return np.log(joint.sum(axis=1)).sum()


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_likelihood_is_right_and_greatest(family, missing):
    f, y = simulate(family, 200)
    f = f.mask((np.random.default_rng(1).random(f.shape) < missing) & (f.columns != "b"))
    options = {"calm": 0.8} if family == "gamma" else {}
    y = np.where(y < options.get("calm", -np.inf), 0, y)
    fit = ba.ensemble(f, y, family, **options)
    p = fit.parameters
    spread = p.filter(regex="^(sd|scale|variance)").iloc[0].to_numpy()
    found = twin(family, p, f, y, fit.weights.to_numpy(), spread, **options)
    assert fit.log_likelihood == pytest.approx(found, abs=1e-3 if missing else 1e-9)
    best = optimize.minimize(
        lambda x: -twin(family, p, f, y, x[:4], x[4:], **options),
        [*[0.25] * 4, *(1.3 * spread + 0.01)],
        bounds=[(1e-9, None)] * 4 + [(each / 2, None) for each in spread],
    )
    assert -best.fun - 1e-4 < fit.log_likelihood < -best.fun + 0.01


@pytest.mark.parametrize("spread", ["common", "member"])
def test_at_least_as_likely_as_em(spread):
    for seed in range(8):
        f, y = simulate("normal", 150, seed, apart=0.3 * (1 + seed))
        y[:2] += 4 * (seed % 2)
        fit = ba.ensemble(f, y, bias="none" if seed == 7 else "linear", spread=spread)
        p = fit.parameters
        squares = (y[:, None] - (p.intercept + p.slope * f).to_numpy()) ** 2
        assert fit.log_likelihood > plain_em(squares, y.var(ddof=1), spread == "member") - 1e-6


def test_own_spreads_reach_the_peak_that_em_finds_among_many():
    rng = np.random.default_rng(22)
    rows, members = rng.choice([40, 100, 300, 1000]), rng.choice([3, 5, 8])
    truth = 4 * rng.normal(size=(rows, 1))
    f = truth + rng.uniform(0.3, 3, members) * rng.normal(size=(rows, members))
    f += rng.normal(size=members)
    rng.choice(members, rows, p=rng.dirichlet(np.ones(members)))
    y = truth[:, 0] + rng.standard_t(3, rows)
    fit = ba.ensemble(f, y, spread="member")
    a, b = fit.parameters[["intercept", "slope"]].to_numpy().T
    assert fit.log_likelihood > plain_em((y[:, None] - a - b * f) ** 2, y.var(ddof=1), True) - 1e-6


def test_cross_validation_calibrates_short_training():
    rng, held = np.random.default_rng(0), {False: [], True: []}
    for _ in range(40):
        values = 3 * rng.normal(size=(325, 1)) + rng.normal(size=(325, 9)) * [2, *[0.8] * 8]
        y, f = values[:, 0], values[:, 1:]
        for option, found in held.items():
            fit = ba.ensemble(f[:25], y[:25], cross_validate=option)
            found.append(fit.predict(f[25:]).pit(y[25:]).between(0.1, 0.9).mean())
            assert [each.kind for each in fit.notices] == ["few_rows"] * (not option)
    assert np.mean(held[False]) < 0.74
    assert np.mean(held[True]) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_cross_validation_changes_little_with_many_rows(family):
    f, y = simulate(family, 300)
    f.loc[60:, "d"] = np.nan  # One fold's fit lacks this member.
    plain, held = (
        ba.ensemble(f, y, family, **{k: True}) for k in ("tune_spread", "cross_validate")
    )
    np.testing.assert_allclose(held.predict().sd, plain.predict().sd, rtol=0.1)


@pytest.mark.parametrize("family", FAMILIES)
def test_new_rows_are_calibrated(family):
    f, y = simulate(family, 7000, apart=0.5)
    fit = ba.ensemble(f[:6000], y[:6000], family)
    checked = fit.verify(f[6000:], y[6000:])
    assert stats.kstest(checked.pit, "uniform").pvalue > 0.001
    assert checked.scores.loc["crps", "difference"] < 0
    assert fit.weights["a"] > fit.weights["b"] > fit.weights["d"]


@pytest.mark.parametrize("family", FAMILIES)
def test_units_and_order_do_not_matter(family):
    f, y = simulate(family)
    fit = ba.ensemble(f, y, family)
    for unit in (1e-6, 1e7):
        other = ba.ensemble(unit * f.iloc[::-1, ::-1], unit * y[::-1], family)
        np.testing.assert_allclose(other.weights[::-1], fit.weights, atol=1e-5)
        np.testing.assert_allclose(other.predict().sd[::-1], unit * fit.predict().sd, rtol=1e-5)


def test_bias_corrections_and_groups():
    f, y = simulate("normal")
    p = ba.ensemble(f, y, groups=[["a", "c"]], spread="member").parameters
    assert p.loc["a"].tolist() == p.loc["c"].tolist()
    assert p.sd["a"] != p.sd["b"]
    pooled = np.polyfit(f[["a", "c"]].to_numpy().ravel(), y.repeat(2), 1)
    np.testing.assert_allclose(p.loc["a", ["slope", "intercept"]], pooled)
    np.testing.assert_allclose(p.loc["b", ["slope", "intercept"]], np.polyfit(f.b, y, 1))
    for same in ([1, 2, 1, 3], {"a": "x", "c": "x"}, [["[ac]"]]):
        assert ba.ensemble(f, y, groups=same, spread="member").parameters.equals(p)
    additive = ba.ensemble(f, y, bias="additive").parameters
    np.testing.assert_allclose(additive.intercept, y.mean() - f.mean())
    assert ba.ensemble(f, y, bias=None).parameters.intercept.eq(0).all()


def test_chance_of_a_dry_row_is_the_logistic_regression():
    f, y = simulate("gamma0")
    f["d"] = f["d"].max() - f["d"] + 0.1  # Its slope has the wrong sign, and is dropped.
    p = ba.ensemble(f, y, "gamma0").parameters.filter(like="dry")
    design = np.array([np.ones(len(y)), np.cbrt(f.a), f.a == 0])
    residuals = (y == 0) - special.expit(p.loc["a"].to_numpy() @ design)
    np.testing.assert_allclose(design[p.loc["a"] != 0] @ residuals, 0, atol=1e-7)
    np.testing.assert_allclose(p.loc["d"], [special.logit((y == 0).mean()), 0, 0])


def test_separation_does_not_make_rain_impossible():
    f, y = simulate("gamma0", 80)
    fit = ba.ensemble(f[["a"]], np.where(f.a > 1, y + 0.1, 0), "gamma0")
    assert "separation" in [notice.kind for notice in fit.notices]
    np.testing.assert_allclose(fit.predict({"a": [0, 9]}).cdf(0), [161 / 162, 1 / 162])


def test_truncation():
    f, y = simulate("truncated-normal", 30_000, apart=0.01)
    fit = ba.ensemble(f, y, "truncated-normal")
    assert fit.predict().mean.mean() == pytest.approx(y.mean(), rel=1e-4)
    p = fit.parameters.loc["a", ["intercept", "slope", "scale"]]
    np.testing.assert_allclose(p, [-1, 1, 1.5], atol=0.15)
    f, y = simulate("normal")
    far = ba.ensemble(f, y, "truncated-normal", bounds=(-100, 100))
    np.testing.assert_allclose(far.parameters, ba.ensemble(f, y).parameters, atol=1e-6)
    f, y = simulate("truncated-normal")
    mirrored = ba.ensemble(-f, -y, "truncated-normal", bounds=(None, 0))
    assert mirrored.log_likelihood == pytest.approx(ba.ensemble(f, y, FAMILIES[3]).log_likelihood)


def test_tuning_finds_the_least_crps():
    f, y = simulate("normal")
    y[:8] += 15
    plain, tuned = ba.ensemble(f, y), ba.ensemble(f, y, tune_spread=True)
    assert tuned.weights.tolist() == pytest.approx(plain.weights.tolist())
    assert tuned.log_likelihood == pytest.approx(tuned.predict().log_density(y).sum())
    mixture = tuned.predict().mixture
    normal = mixture.components
    scores = [
        type(mixture)(mixture.weights, type(normal)(normal.mean, normal.sd * k)).crps(y).mean()
        for k in (0.99, 1, 1.01)
    ]
    assert scores[1] == min(scores) < plain.predict().crps(y).mean()


def test_missing_members_in_forecasts():
    f, y = simulate("normal")
    fit = ba.ensemble(f.assign(d=-f.d + 50 * (f.index % 2), e=np.nan), y)
    assert fit.weights[["d", "e"]].tolist() == [0, 0]
    new = pd.DataFrame([[1, 2, np.nan, 3, 4], [np.nan] * 3 + [3, 4], [np.nan] * 4 + [4]])
    new.columns = fit.members
    p = fit.parameters
    each = p.intercept + p.slope * new.iloc[0]
    expected = [np.average(each[:2], weights=p.weight[:2]), each["d"], np.nan]
    np.testing.assert_allclose(fit.predict(new).mean, expected, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_constant_and_duplicate_members(family):
    f, y = simulate(family)
    fit = ba.ensemble(f.assign(copy=f.a, flat=0.1, none=0.0), y, family)
    assert fit.weights["copy"] == pytest.approx(fit.weights["a"], abs=1e-3)
    assert "'flat', 'none'" in next(each for each in fit.notices if each.kind == "constant")
    assert np.isfinite(fit.predict().table()).all().all()
    if family != "gamma":  # Its members share one line.
        assert fit.parameters.slope["flat"] == 0
        assert fit.log_likelihood > ba.ensemble(f, y, family).log_likelihood - 1e-3


def test_a_wild_observation():
    f, y = simulate("normal", 3000)
    y[0] = 8765
    fit = ba.ensemble(f, y, bias="none")
    assert fit.log_likelihood == pytest.approx(fit.predict().log_density(y).sum())


def test_a_code_for_missing_values_warns():
    f, y = simulate("normal")
    with pytest.warns(ba.ReliabilityWarning, match="'b' holds -999"):
        ba.ensemble(f.assign(b=f.b.mask(f.index < 3, -999)), y)
    with pytest.warns(ba.ReliabilityWarning, match="'y' holds 999.9"):
        ba.ensemble(f, np.where(f.index < 3, 999.9, y))
    assert not ba.ensemble(f + 1000, (y + 1000).clip(999).round()).notices  # Pressures.


def test_forms_of_input():
    f, y = simulate("normal")
    fit, whole = ba.ensemble(f, y), f.assign(y=y)
    for other in (
        ba.ensemble(f.to_numpy(), list(y)),
        ba.ensemble(whole, "y"),
        ba.ensemble(whole, whole.y),
        ba.ensemble(whole.assign(note="x").to_dict("list"), "y", members=["a", "[b-d]"]),
    ):
        assert other.log_likelihood == pytest.approx(fit.log_likelihood)
    for row in (
        f.iloc[3],
        f.to_numpy()[3],
        f.iloc[[3], ::-1],
        f.iloc[3].to_dict(),
        pd.DataFrame(f.to_numpy()[[3]]),
    ):
        assert fit.predict(row).mean.item() == pytest.approx(fit.predict().mean[3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f, y: (f, y - 1, "gamma0"), "at least 0"),
        (lambda f, y: (f - 1, y, "gamma0"), "at least 0"),
        (lambda f, y: (f, 0 * y, "gamma0"), "above zero"),
        (lambda f, y: (f[:3], y[:3]), "Too little"),
        (lambda f, y: (f[:0], y[:0]), "Too little"),
        (lambda f, y: (f, 0 * y + 0.1), "do not vary"),
        (lambda f, y: (f.assign(e=y), y), "'e' reproduces"),
        (lambda f, y: (f.assign(a=1.0, b=0.0), 1.0 * (y > 0), "normal", "none"), "no spread"),
        (lambda f, y: (f.assign(date=20040101), y), "'date'"),
        (lambda f, y: (f.assign(e="x"), y), "'e' holds 'x'"),
        (lambda f, y: (f.assign(e=np.inf), y), "'e' holds 'inf'"),
        (lambda f, y: (f, y[1:]), "399"),
        (lambda f, y: (f, "obs"), "Unknown column"),
        (lambda f, y: (f, y, "gama"), "Did you mean"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ba.InputError, match=message):
        ba.ensemble(*change(*simulate("gamma0")))


def test_rain_under_another_family_warns():
    f, y = simulate("gamma0")
    with pytest.warns(ba.ReliabilityWarning, match="gamma0"):
        ba.ensemble(f, y * (f.a > 2))


def test_very_few_rows_warn():
    with pytest.warns(ba.ReliabilityWarning, match="very few"):
        ba.ensemble(*simulate("normal", 8))
