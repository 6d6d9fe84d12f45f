import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from marginal import problems
from marginal.posteriors import POSTERIORS
from scipy import special, stats

import bayesavg as ba

BETA, REGRESSION = POSTERIORS["beta"], POSTERIORS["normal_gamma"]
METHODS = ["bridge", "bridge-normal", "warp3", "chib-jeliazkov", "gelfand-dey"]
DRAWS = REGRESSION.draws(0, length=250)


def estimate(name, seed=0, method="bridge", correlation=0.0, **options):
    posterior = POSTERIORS[name]
    draws = posterior.draws(seed, correlation=correlation)
    return ba.evidence_from_draws(
        draws,
        posterior.log_density,
        posterior.bounds,
        method,
        vectorized=True,
        seed=seed,
        **options,
    )


def assert_near(found, truth, largest_error=0.05):
    assert found.converged
    assert abs(found.log_evidence - truth) < 4 * found.error < 4 * largest_error


def by_name(t):
    return REGRESSION.log_density(np.append(t["b"], t["tau"]))


def shifted(t):
    return 2 * np.log(t) + 18 * np.log(1 - t) - 100000


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", POSTERIORS)
def test_finds_the_integral(name, method):
    found = estimate(name, method=method)
    assert_near(found, POSTERIORS[name].log_z, 0.03 if method == "bridge" else 0.15)
    assert (1200 if method == "bridge" else 3500) < found.calls <= 4000


def test_the_rest_of_the_calls_are_spent_only_if_the_precision_needs_them():
    assert estimate("gammas_8").calls < 1400
    assert estimate("gammas_8", precision=1e-4).calls > 3900
    assert estimate("eight_schools").calls > 3900


def test_a_minor_mode_gets_its_own_part_of_the_proposal():
    draws = np.random.default_rng(0).standard_normal((4000, 5))
    draws[::6] = 8 + 0.3 * draws[::6]

    def log_density(t):
        major, minor = stats.norm.logpdf(t).sum(1), stats.norm.logpdf(t, 8, 0.3).sum(1)
        return np.logaddexp(major + math.log(5 / 6), minor - math.log(6))

    draws = np.random.default_rng(0).permutation(draws)
    assert_near(ba.evidence_from_draws(draws, log_density, vectorized=True), 0, 0.006)


@pytest.mark.parametrize("bounds", [(-1e20, 1e20), (-1e300, None), {"theta": (None, 1e16)}])
def test_a_bound_that_stands_for_infinity(bounds):
    draws = np.random.default_rng(0).standard_normal(1000)
    assert_near(ba.evidence_from_draws(draws, stats.norm.logpdf, bounds, vectorized=True), 0, 0.01)


def test_many_walkers_keep_within_the_calls():
    draws = np.random.default_rng(0).standard_normal((600, 600, 1))
    found = ba.evidence_from_draws(draws, stats.norm.logpdf, vectorized=True, max_calls=512)
    assert_near(found, 0, 0.01)
    assert found.calls <= 512


def test_a_column_that_the_density_ignores_is_noticed():
    draws = np.random.default_rng(0).standard_normal((4000, 2))
    with pytest.warns(ba.ReliabilityWarning, match="derived quantities"):
        ba.evidence_from_draws(draws, lambda t: stats.norm.logpdf(t[:, 0]), vectorized=True)


@pytest.mark.parametrize(
    ("name", "most"),
    [("banana", 0.002), ("bimodal_5", 0.004), ("funnel_10", 0.008), ("banded_50", 0.005)],
)
def test_the_proposal_follows_the_posteriors_shape(name, most):
    assert (
        estimate(name, precision=1e-9).error < most < estimate(name, method="bridge-normal").error
    )


@pytest.mark.parametrize(("method", "correlation"), [("bridge", 0), *((m, 0.9) for m in METHODS)])
def test_errors_cover_and_are_not_padded(method, correlation):
    names = ["edge", "normal_gamma", "gammas_8"]
    runs = [
        (estimate(name, seed, method, correlation), POSTERIORS[name].log_z)
        for name in names
        for seed in range(40)
    ]
    scores = np.array([(found.log_evidence - truth) / found.error for found, truth in runs])
    assert np.mean(np.abs(scores) < 1.96) >= 0.9
    assert scores.std() > 0.5


def test_a_large_shift_keeps_its_digits():
    found = ba.evidence_from_draws(np.random.default_rng(0).beta(3, 19, 20000), shifted, (0, 1))
    assert found.log_evidence == pytest.approx(-100008.2915465099, abs=0.001)
    assert 0 < found.error < 0.001


def test_one_parameter_may_be_a_number_or_an_array():
    forms = [lambda t: shifted(t[0]), shifted, lambda t: math.log(t**2 * (1 - t) ** 18) - 100000]
    found = [ba.evidence_from_draws(BETA.draws(0).ravel(), f, (0, 1), max_calls=512) for f in forms]
    assert np.ptp([each.log_evidence for each in found]) < 1e-9


def test_an_iteration_cut_short_says_so():
    with pytest.warns(ba.ReliabilityWarning, match="cut short"):
        assert not estimate("beta", max_iterations=1).converged


def test_draws_of_another_density_are_noticed():
    def without_the_prior(t):
        return BETA.log_density(t) - 1.5 * np.log(t[..., 0])

    with pytest.warns(ba.ReliabilityWarning, match="do not follow the density"):
        found = ba.evidence_from_draws(BETA.draws(0), without_the_prior, (0, 1), vectorized=True)
    assert not found.converged


def test_chains_in_different_places_are_noticed():
    draws = np.random.default_rng(0).normal([[-5], [5]], 1, (2, 500))[..., None]
    with pytest.warns(ba.ReliabilityWarning, match="did not converge"):
        found = ba.evidence_from_draws(draws, lambda t: -0.5 * (abs(t[0]) - 5) ** 2, max_calls=512)
    assert "R-hat" in found.notices[-1]


@pytest.mark.parametrize(("shape", "digits"), [(0.05, 17), (0.3, 4)])
def test_draws_rounded_onto_a_bound_keep_their_mass(shape, digits):
    draws = np.random.default_rng(0).beta(shape, shape, 4000)
    draws = np.where(draws > 0.5, draws.round(digits), draws)
    prior = stats.beta(shape, shape)
    plain = ba.evidence_from_draws(draws, prior.logpdf, (0, 1), vectorized=True)
    assert_near(plain, 0, 0.007)
    assert_near(ba.evidence_from_draws(draws, ba.Model(np.zeros_like, [prior], True)), 0, 0.007)


def test_resampled_draws_do_not_flatter_the_proposal():
    posterior, scores = POSTERIORS["dense_20"], []
    for seed in range(30):
        draws = np.random.default_rng(seed).choice(posterior.draws(seed, 1, 600)[0], 4000)
        found = ba.evidence_from_draws(draws, posterior.log_density, vectorized=True, seed=seed)
        scores.append((found.log_evidence - posterior.log_z) / found.error)
    assert abs(np.mean(scores)) < 0.5
    assert np.std(scores) < 1.3


def test_flattened_walkers_are_taken_apart():
    walkers = REGRESSION.draws(0, chains=20, length=200, correlation=0.8)
    apart, flat = (
        ba.evidence_from_draws(draws, REGRESSION.log_density, REGRESSION.bounds, vectorized=True)
        for draws in (walkers, walkers.swapaxes(0, 1).reshape(-1, 3))
    )
    assert (flat.log_evidence, flat.error) == (apart.log_evidence, apart.error)


def test_the_harmonic_mean_is_marked():
    model, draws = problems.load("binomial_interior").model(), stats.beta(3, 9).rvs(500, 0)
    with pytest.warns(ba.ReliabilityWarning, match="unreliable"):
        found = ba.evidence_from_draws(draws, model, method="harmonic-mean")
    assert found.log_evidence == pytest.approx(math.log(stats.hmean(stats.binom.pmf(2, 10, draws))))
    assert found.error is None
    assert not found.converged


def test_every_form_of_draws_gives_one_answer(tmp_path):
    def log_z(draws, density=REGRESSION.log_density, bounds=REGRESSION.bounds):
        return ba.evidence_from_draws(draws, density, bounds, max_calls=512).log_evidence

    flat, bounds = DRAWS.reshape(-1, 3), {"tau": (0, None)}
    frame = pd.DataFrame(flat, columns=["a", "b", "tau"])
    assert log_z(flat) == log_z(frame, bounds=bounds) == log_z(flat.tolist())
    assert log_z(flat) == log_z({"b": flat[:, :2], "tau": flat[:, 2]}, by_name, bounds)

    labelled = frame.assign(chain=np.arange(1000) // 250, draw=np.arange(1000) % 250, lp__=0.0)
    named = {"b": DRAWS[..., :2], "tau": DRAWS[..., 2]}
    np.savez(tmp_path / "draws.npz", **named)
    assert log_z(DRAWS) == log_z(labelled.sort_values(["draw", "chain"]))
    assert log_z(DRAWS) == log_z(labelled.set_index(["chain", "draw"]))
    assert log_z(DRAWS) == log_z(named, by_name, bounds)
    assert log_z(DRAWS) == log_z(tmp_path / "draws.npz", by_name, bounds)


def test_workers_do_not_change_the_answer():
    def log_z(**options):
        density, bounds = REGRESSION.log_density, REGRESSION.bounds
        return ba.evidence_from_draws(DRAWS, density, bounds, max_calls=512, **options).log_evidence

    with ThreadPoolExecutor(2) as executor:
        assert log_z() == log_z(workers=3) == log_z(executor=executor) != log_z(seed=1)


def test_a_simplex():
    alpha = np.array([13, 1, 6, 4])
    draws = np.random.default_rng(0).dirichlet(alpha, 2000)
    found = ba.evidence_from_draws(
        {"p": draws}, lambda t: np.log(t["p"]) @ (alpha - 1), {"p": "simplex"}, vectorized=True
    )
    assert_near(found, special.gammaln(alpha).sum() - special.gammaln(alpha.sum()), 0.005)

    problem = problems.load("multinomial_simplex")
    assert_near(ba.evidence_from_draws(draws, problem.model()), problem.log_z, 0.005)


def test_a_model_takes_named_draws_in_any_order():
    model = ba.Model(
        lambda t: stats.norm.logpdf(1, t["a"]) + np.log(t["b"]),
        {"a": stats.norm(), "b": stats.expon()},
        vectorized=True,
    )
    rng = np.random.default_rng(0)
    draws = {"note": "x", "b": rng.gamma(2, size=1000), "a": rng.normal(0.5, 0.5**0.5, 1000)}
    for given in (draws, pd.DataFrame(draws)):
        found = ba.evidence_from_draws(given, model)
        assert_near(found, stats.norm.logpdf(1, 0, 2**0.5), 0.005)
        assert list(found.draws) == ["a", "b"]


FLAT = DRAWS.reshape(-1, 3)
SHARES = np.random.default_rng(0).dirichlet([2, 3, 4], 500)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bounds": (0, None)}, r"outside the bounds: theta\[0\] = "),
        ({"bounds": [(0, 1)]}, "a list of 3"),
        ({"bounds": (1, 0)}, "below its upper"),
        ({"bounds": {"thetas": None}}, "Did you mean 'theta'"),
        ({"draws": FLAT[:50]}, "At least 100"),
        ({"draws": DRAWS[..., 0]}, r"\(chain, draw, 1\)"),
        ({"draws": DRAWS.swapaxes(0, 1)}, "swapaxes"),
        ({"draws": DRAWS[None]}, "must have shape"),
        ({"draws": np.vstack([FLAT, [1, np.nan, 1]])}, r"Draw 1000 .* theta\[1\] = nan"),
        ({"draws": FLAT * [1, 0, 1]}, r"theta\[1\] is -?0 in every draw"),
        ({"draws": np.ceil(FLAT)}, "whole values"),
        ({"draws": FLAT[:, [0, 0, 2]]}, r"'theta\[0\]', 'theta\[1\]' cannot vary freely"),
        ({"draws": FLAT[np.arange(1000).clip(800)]}, "stuck"),
        ({"draws": SHARES, "bounds": (0, 1)}, "simplex"),
        ({"draws": np.tile(FLAT[:100], 10), "bounds": None}, "too few for 30"),
        ({"draws": {"a": FLAT[:, 0], "b": FLAT[1:, 1]}}, "must all start with"),
        ({"draws": [["a"]]}, "real numbers"),
        ({"log_density": lambda t: math.nan}, r"is nan at theta\[0\] = "),
        ({"log_density": lambda t: t}, "one number"),
        ({"log_density": lambda t: -math.inf}, r"zero at the draw theta\[0\] = "),
        ({"log_density": 3}, "must be a function"),
        ({"method": "bridges"}, "Did you mean 'bridge'"),
        ({"method": "chib"}, "needs conditionals"),
        ({"method": "harmonic-mean"}, "ba.Model"),
        ({"max_calls": 10}, "at least 512"),
        ({"max_calls": 10**10}, "at most"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    good = {"draws": DRAWS, "log_density": REGRESSION.log_density, "bounds": REGRESSION.bounds}
    with pytest.raises(ba.InputError, match=message):
        ba.evidence_from_draws(**good | changes)


@pytest.mark.parametrize("method", ["bridge", "warp3"])
@pytest.mark.parametrize("unit", [1e-170, 1e170, 1e300])
def test_any_unit_serves(unit, method):
    units = np.array([unit, 1])
    draws = np.random.default_rng(0).normal(size=(4, 500, 2)) * units

    def log_density(points):
        return -0.5 * ((points / units) ** 2).sum(axis=1)

    z = ba.evidence_from_draws(draws, log_density, method=method, vectorized=True)
    assert abs(z.log_evidence - np.log(2 * np.pi * unit)) < 4 * z.error < 0.02
    assert "inf" not in repr(z)
    averaged = ba.compare({"one": z, "two": z}).average(lambda points: points)
    assert (averaged["sd"] / units).to_numpy() == pytest.approx(1, abs=0.05)
