import math
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numba
import numpy as np
import pytest
from marginal import problems
from scipy import stats
from scipy.special import voigt_profile

import bayesavg as ba
from bayesavg.core import progress
from bayesavg.marginal import quasi
from bayesavg.marginal.transforms import Box, Simplex, Stack

TRANSFORMS = [
    Box([-np.inf, 2, -np.inf, -1], [np.inf, np.inf, 3, 4]),
    Simplex(4),
    Stack([Simplex(3), Box([0], [1e-3])]),
]
PRIOR = [stats.norm(0, 2), stats.norm(1, 3)]


def flat(_):
    return 0.0


def bowl(t):
    return -0.5 * (t[0] ** 2 + t[1] ** 2)


@pytest.mark.parametrize(
    ("transform", "dependent"), [*zip(TRANSFORMS, [[], [3], [2]], strict=True)]
)
def test_transforms_invert_and_match_numerical_jacobians(transform, dependent):
    free = np.random.default_rng(0).normal(size=(5, transform.dimension))
    values, logs = transform.constrain(free)
    assert transform.contains(values).all()
    assert transform.unconstrain(values) == pytest.approx(free)
    steps = 1e-6 * np.eye(transform.dimension)
    for point, log in zip(free, logs, strict=True):
        slopes = transform.constrain(point + steps)[0] - transform.constrain(point - steps)[0]
        square = np.delete(slopes / 2e-6, dependent, axis=1)
        assert np.linalg.slogdet(square)[1] == pytest.approx(log, abs=1e-6)


def test_extreme_free_coordinates_stay_strictly_inside_the_bounds():
    box = TRANSFORMS[0]
    values, _ = box.constrain(np.outer([-1e3, 1e3], np.ones(4)))
    assert ((box.lower < values) & (values < box.upper)).all()


def test_quasi_random_replicates_are_balanced_and_differ():
    points = quasi.uniforms(np.random.default_rng(0), 3, 64, 4)
    assert (np.sort((points * 64).astype(int), axis=1) == np.arange(64)[:, None]).all()
    assert not np.allclose(np.sort(points[0], axis=0), np.sort(points[1], axis=0))


def test_a_prior_matches_scipy_and_its_own_draws():
    gamma, joint = stats.gamma(3), stats.multivariate_normal([1, 2], [[2, 1], [1, 2]])
    parts = [stats.norm(1, scale=2), stats.norm(), stats.uniform(2, 3), gamma, gamma]
    prior = ba.Model(flat, [*parts, joint, stats.dirichlet([1, 2, 3])]).prior
    values = prior.sample(np.random.default_rng(0), 4000)
    expected = sum(part.logpdf(values[:, i]) for i, part in enumerate(parts))
    expected += joint.logpdf(values[:, 5:7]) + stats.dirichlet.logpdf(values[:, 7:].T, [1, 2, 3])
    assert prior.log_density(values) == pytest.approx(expected)
    assert values.mean(0) == pytest.approx([1, 0, 3.5, 3, 3, 1, 2, 1 / 6, 1 / 3, 1 / 2], abs=0.1)
    assert prior.decode(prior.encode(values))[0] == pytest.approx(values)
    assert prior.log_density(-values[:1]) == [-math.inf]


@pytest.mark.parametrize(
    "prior",
    [
        stats.norm,
        [stats.t(2), stats.lognorm(3), stats.truncnorm(1, 2), stats.weibull_max(2)],
        [stats.invgamma(0.001, scale=0.001), stats.beta(0.01, 0.01), stats.poisson(3)],
        [stats.multivariate_t([0, 1], df=3), stats.dirichlet([0.01, 1, 5])],
        {"a": stats.expon(scale=[1, 1e6]), "b": stats.norm(np.zeros((2, 2)))},
    ],
)
def test_a_flat_likelihood_has_an_evidence_of_one(prior):
    z = ba.evidence(flat, prior, max_calls=30_000, precision=0.05)
    assert abs(z.log_evidence) < 3.5 * z.error < 0.1


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="needs SciPy 1.15")
def test_newer_scipy_distributions():
    normal = stats.Normal(mu=1, sigma=2)
    z = ba.evidence(bowl, [normal, normal], max_calls=20_000)
    assert z.log_evidence == pytest.approx(-math.log(5) - 0.2, abs=4 * z.error)


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_dict_prior_passes_a_dict(vectorized):
    def log_likelihood(p):
        assert np.shape(p["shares"]) == (*np.shape(p["rate"]), 3)
        return 2 * np.log(p["shares"][..., 0]) - p["rate"]

    prior = {"rate": stats.expon(), "shares": stats.dirichlet([1, 1, 1])}
    z = ba.evidence(log_likelihood, prior, vectorized, max_calls=12_000)
    assert z.log_evidence == pytest.approx(math.log(1 / 12), abs=4 * z.error)
    assert list(z.draws) == ["rate", "shares[0]", "shares[1]", "shares[2]"]
    assert z.draws.mean().to_numpy() == pytest.approx([0.5, 0.6, 0.2, 0.2], abs=0.03)
    assert z.log_likelihoods == pytest.approx(2 * np.log(z.draws["shares[0]"]) - z.draws["rate"])
    assert z.log_likelihoods.max() <= z.best_log_likelihood <= 0


def test_every_way_to_call_a_likelihood_gives_one_answer():
    def run(function, **options):
        z = ba.evidence(function, PRIOR, max_calls=4000, precision=0.1, **options)
        return z.log_evidence, z.calls

    def overwriting(t):
        value, t[:] = bowl(t), np.nan
        return np.array([value])

    plain = run(bowl)
    assert run(bowl, workers=3) == run(overwriting) == plain
    with ThreadPoolExecutor(2) as threads:
        assert run(bowl, executor=threads) == plain
    assert run(numba.njit(bowl)) == pytest.approx(plain)
    assert run(lambda t: bowl(t.T), vectorized=True) == pytest.approx(plain)
    assert run(bowl, seed=1) != plain


def test_a_process_pool_gives_the_same_answer():
    prior, options = [stats.norm()] * 2, {"method": "laplace", "vectorized": False}
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        z = ba.evidence(math.fsum, prior, executor=pool, **options)
    assert z.log_evidence == ba.evidence(math.fsum, prior, **options).log_evidence
    assert z.log_evidence == pytest.approx(1)


@pytest.mark.parametrize("wanted", [True, False])
def test_progress_goes_to_stderr(wanted, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    ba.evidence(bowl, PRIOR, method="laplace", progress=wanted)
    out, err = capsys.readouterr()
    assert (out, "Evaluating the log likelihood [" in err) == ("", wanted)


@pytest.mark.parametrize(
    ("function", "vectorized", "message"),
    [
        (lambda t: np.log(t[0]), False, r"is nan at theta\[0\] = -\d"),
        (lambda t: np.where(t[:, 0] > 3, np.inf, 0), True, r"is inf at theta\[0\] = [3-9]"),
        (lambda t: -(t**2), False, r"shape \(2,\) at theta\[0\] = .*sum over"),
        (lambda t: None, False, r"returned None at theta\[0\] = "),
        (lambda t: t[0] > 0, False, r"returned .*(True|False).* at theta"),
        (lambda t: -(t**2).sum(), True, r"for 256 points, the first being theta\[0\] = "),
        (lambda t: -(t**2), True, r"shape \(256, 2\)"),
        (lambda t: -math.inf, False, r"-inf at all .* such as theta\[0\] = "),
        (3.0, False, "must be a function"),
    ],
)
def test_a_faulty_likelihood_is_shown_with_the_parameters(function, vectorized, message):
    with pytest.raises(ba.InputError, match=message):
        ba.evidence(function, PRIOR, vectorized, max_calls=10_000)


def test_an_exception_in_the_likelihood_says_where():
    with pytest.raises(ValueError, match=r"In the log likelihood, at x = -"):
        ba.evidence(lambda p: math.log(p["x"]), {"x": stats.norm()})


def failing(where, way):
    def log_likelihood(t):
        if where(t[0]):
            return way()
        return problems.log_normal(t[0], 1, 0.5)

    return log_likelihood


@pytest.mark.parametrize("way", [lambda: math.nan, lambda: math.inf, lambda: math.exp(1e3)])
def test_overflow_far_from_prior_and_posterior_counts_as_zero(way):
    z = ba.evidence(failing(lambda x: abs(x) > 30, way), [stats.cauchy()], max_calls=12_000)
    assert z.log_evidence == pytest.approx(math.log(voigt_profile(1, 0.5, 1)), abs=4 * z.error)
    assert [notice.kind for notice in z.notices] == ["overflow"]


@pytest.mark.parametrize(
    ("prior", "where"),
    [(stats.norm(0, 10), lambda x: x > 25), (stats.norm(-20, 1), lambda x: x > -3)],
    ids=["near the prior", "near the posterior"],
)
def test_a_failure_near_any_mass_is_an_error(prior, where):
    with pytest.raises(ba.InputError, match=r"is nan at theta\[0\] = "):
        ba.evidence(failing(where, lambda: math.nan), [prior], max_calls=30_000, particles=100)


class Triangle:
    """Uniform on 0 < low < high < 1."""

    names, bounds = ("low", "high"), ((0, 1), (0, 1))

    def __init__(self, log_height=None):
        self.log_height = math.log(2) if log_height is None else log_height

    def sample(self, rng, count):
        return np.sort(rng.random((count, 2)), axis=1)

    def log_density(self, values):
        return np.where(values[:, 0] < values[:, 1], self.log_height, -np.inf)


def altered(**changes):
    prior = Triangle()
    vars(prior).update(changes)
    return prior


def test_own_priors_for_dependent_and_simplex_parameters():
    z = ba.evidence(lambda t: np.log(t[:, 1]), Triangle(), True)
    assert z.log_evidence == pytest.approx(math.log(2 / 3), abs=4 * z.error)
    assert (z.draws["low"] < z.draws["high"]).all()

    shares = altered(simplex=True, sample=lambda rng, n: rng.dirichlet([1, 1, 1], n))
    shares.log_density = lambda values: np.full(len(values), math.log(2))
    z = ba.evidence(lambda p: np.log(p["w"][:, 0]), {"w": shares}, True)
    assert z.log_evidence == pytest.approx(math.log(1 / 3), abs=4 * z.error)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ([stats.norm(), stats.uniform(0, np.inf)], r"prior\[1\] is uniform\(0, inf\).*improper"),
        ([stats.uniform(-np.inf, np.inf)], "improper"),
        ({"mu": stats.norm(0, np.inf)}, r"prior\['mu'\] is norm\(0, inf\).*improper"),
        ([stats.norm(0, 0)], "improper"),
        ([stats.gamma(0)], "improper"),
        ([stats.beta(0, 0)], "improper"),
        ([stats.loguniform(0, 1)], "improper"),
        ([stats.gamma], r"needs its arguments, as in gamma\(a\)"),
        ([stats.vonmises(1)], "vonmises_line"),
        ([stats.wishart(3, np.eye(2))], "cannot serve"),
        ([(0, 1)], r"is \(0, 1\).*proper prior"),
        ([flat], "proper prior"),
        (None, "proper prior"),
        ([], "empty"),
        (Triangle(0.0), r"improper.*exp\(-0.[67].* at its draw \[0"),
        (altered(bounds=None, log_density=lambda v: 0 * v[:, 0]), "improper"),
        (altered(log_density=lambda v: np.log(v[:, 0] - 0.5)), r"nan at its own draw \[0"),
        (altered(log_density=lambda v: 0.0), r"shape \(\) from log_density"),
        (altered(bounds=[(0, 0.5), (0, 1)]), r"drew \[0.[5-9].*outside its bounds"),
        (altered(bounds=[(0, 1)]), "needs 2 pairs"),
        (altered(bounds=[(1, 0), (0, 1)]), "lower bound must be below"),
        (altered(names=["a", "a"]), "2 different names"),
        (altered(sample=lambda rng, n: rng.random(2)), "one row for each draw"),
    ],
)
def test_bad_priors_are_refused(prior, message):
    with pytest.raises(ba.InputError, match=message):
        ba.Model(flat, prior)


def test_a_hierarchical_prior_passes_as_proper():
    assert ba.Model(flat, problems.Hierarchy(12)).prior.dimension == 14


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "nestd"}, "Did you mean 'nested'"),
        ({"method": "bic"}, "observations=n"),
        ({"precision": 0}, "precision"),
        ({"max_calls": 10}, "max_calls"),
        ({"seed": -1}, "seed"),
        ({"workers": 0}, "workers"),
        ({"executor": 4}, "executor"),
        ({"prior": [stats.norm(np.zeros(301))]}, "limit is 300"),
        ({"prior": [stats.poisson(2)] * 2, "method": "laplace"}, "continuous"),
        ({"log_likelihood": ba.Model(flat, PRIOR)}, "its own prior"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ba.InputError, match=message):
        ba.evidence(**{"log_likelihood": bowl, "prior": PRIOR} | options)
