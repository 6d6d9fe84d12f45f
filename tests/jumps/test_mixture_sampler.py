"""The mixture samplers against independent truth."""

import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from faults import interrupted
from scipy import stats
from scipy.special import gammaln, multigammaln, ndtr, softmax

import bayesavg as ba
from bayesavg.jumps.mixtures import problem, sampler
from bayesavg.jumps.mixtures.plan import Plan
from bayesavg.jumps.mixtures.sketch import sketch_of

REFERENCE = json.loads((Path(__file__).parents[1] / "data/jumps/mixtures.json").read_text())
both_methods = pytest.mark.parametrize("method", ["split-merge", "birth-death"])


def mixture(x, **options):
    quick = {"progress": False, "workers": 1, "precision": 0.02, "chains": 2}
    return ba.mixture(x, **quick | options)


def assert_within_errors(fit, truth, truth_error=0.0):
    gaps = fit.components.to_numpy()[: len(truth)] - truth
    errors = np.hypot(fit.components_error.to_numpy()[: len(truth)], truth_error)
    assert (np.abs(gaps) < 4 * errors).all(), gaps / errors


@both_methods
@pytest.mark.parametrize("name", REFERENCE)
def test_reference(name, method, external):
    if name != "galaxy" and external is None:
        pytest.skip("needs --external")
    data = name if name == "galaxy" else external / f"{name}.csv"
    fit = mixture(data, method=method, precision=0.008)
    assert_within_errors(fit, REFERENCE[name]["p_k"], REFERENCE[name]["p_k_se"])
    assert list(fit.components.index) == list(range(1, 31))
    assert fit.components.sum() == pytest.approx(1)
    assert fit.components_error.max() <= 0.008


@both_methods
def test_errors_cover(method):
    truth = np.array(REFERENCE["galaxy"]["p_k"])
    fits = [mixture("galaxy", method=method, seed=seed) for seed in range(20)]
    z = np.array([(f.components.iloc[:18] - truth) / f.components_error.iloc[:18] for f in fits])
    assert (np.abs(z) < 2).mean(axis=0).min() >= 0.8
    assert 0.7 < np.sqrt((z[:, 2:8] ** 2).mean()) < 1.25


@both_methods
@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("model_prior", ["uniform", "poisson(2)"])
def test_the_prior_returns_without_the_likelihood(method, columns, model_prior):
    x = np.random.default_rng(0).normal(size=(20, columns))
    options = {"model_prior": model_prior, "max_components": 6, "prior": ba.MixturePrior(0.7, 2.0)}
    fit = mixture(x, method=method, prior_only=True, precision=0.004, **options)
    truth = np.ones(6) if model_prior == "uniform" else stats.poisson(2).pmf(range(1, 7))
    assert_within_errors(fit, truth / truth.sum())
    assert fit.prior_components.to_numpy() == pytest.approx(truth / truth.sum())


def averaged_over_the_prior(x, prior, density, draws=60_000):
    """P(k | x) for k = 1, 2, 3 and its error, from the mean likelihood of draws from the prior."""
    random, d = np.random.default_rng(1), x.shape[1]
    z = (x - (x.max(0) + x.min(0)) / 2) / np.ptp(x, axis=0)
    rate = random.gamma(prior.rate_shape, 1 / prior.rate_rate, (draws, 1, d))
    unit = stats.wishart(2 * prior.shape, np.eye(d)).rvs(3 * draws, random).reshape(draws, 3, d, d)
    precision = unit / np.sqrt(4 * rate[..., None] * rate[..., None, :])
    offsets = z - random.normal(0, prior.mean_sd, (draws, 3, 1, d))
    densities, mass = density(offsets, precision), random.gamma(prior.concentration, 1, (draws, 3))
    mixed = (mass[..., None] * densities).cumsum(axis=1) / mass.cumsum(axis=1)[..., None]
    likelihoods = mixed.prod(axis=2) / mixed.prod(axis=2).mean(axis=0).sum()
    truth = likelihoods.mean(axis=0)
    residuals = likelihoods - likelihoods.sum(axis=1)[:, None] * truth
    return truth, residuals.std(axis=0) / np.sqrt(draws)


def normal_density(offsets, precision):
    squares = ((offsets @ precision) * offsets).sum(axis=-1)
    return np.exp(-squares / 2) * np.sqrt(np.linalg.det(precision))[..., None]


# Informative, so that its draws cover the posterior.
TIGHT = ba.MixturePrior(concentration=1.5, mean_sd=0.4, shape=3, rate_shape=8, rate_rate=30)
UNCAPPED = pytest.mark.filterwarnings("ignore:The most components allowed")


@UNCAPPED
@both_methods
@pytest.mark.parametrize("x", [[[0], [0.2], [0.9], [1]], [[0, 0], [0.3, 0.1], [1, 0.8]]])
def test_against_plain_monte_carlo(method, x):
    fit = mixture(x, method=method, prior=TIGHT, max_components=3, precision=0.002)
    assert_within_errors(fit, *averaged_over_the_prior(np.array(x), TIGHT, normal_density))


@UNCAPPED
@pytest.mark.parametrize(
    "plan",
    [
        Plan(births=3.0),
        Plan(births=0.3, sortings=4.0),
        Plan(births=0.3, peels=4.0),
        Plan(births=2.0, transfers=10.0),
        Plan(recount=1.0),
    ],
)
def test_each_move_keeps_the_posterior(plan, monkeypatch):
    monkeypatch.setattr(sampler, "plan_for", lambda *_: plan)
    x = np.array([[0, 0], [0.3, 0.1], [1, 0.8]])
    fit = mixture(x, prior=TIGHT, max_components=3, precision=0.003)
    assert_within_errors(fit, *averaged_over_the_prior(x, TIGHT, normal_density))


@UNCAPPED
def test_a_poor_sketch_leaves_the_posterior_exact(monkeypatch):
    """Jumps on the rows are rare here, since they would hide a run that cannot be reversed."""
    plan = Plan(births=0.01, splits=0.01, transfers=0.01, sketched=12.0)
    monkeypatch.setattr(sampler, "plan_for", lambda *_: plan)
    monkeypatch.setattr(problem, "is_sketched", lambda *_: True)
    monkeypatch.setattr(problem, "sketch_of", lambda _: np.array([[-0.1, 0.2], [1.5, 2.5]]))
    x = np.array([[0], [0.1], [0.2], [0.9], [1]])
    fit = mixture(x, prior=TIGHT, max_components=3, precision=0.004)
    assert_within_errors(fit, *averaged_over_the_prior(x, TIGHT, normal_density))


def test_a_sketch_has_the_likelihood_ratios_of_its_rows():
    random = np.random.default_rng(0)
    x = np.concatenate([random.standard_t(5, 50_000), random.normal(40, 0.1, 30), [1e3]])
    points, weights = sketch_of(x)

    def log_ratio(at):
        return stats.t.logpdf(at, 5) - stats.t.logpdf(at, 4.8, 0.01, 1.01)

    assert len(points) <= 256
    assert weights.sum() == len(x)
    assert weights @ log_ratio(points) == pytest.approx(log_ratio(x).sum(), abs=0.02)


def test_errors_cover_with_many_columns():
    """With one plain group, the other components are empty, and their number has a closed form."""
    x, counts = np.random.default_rng(0).normal(size=(60, 7)), np.arange(1, 31)
    truth = softmax(np.log(counts) + gammaln(counts) - gammaln(counts + 60))
    prior = ba.MixturePrior(mean_sd=30.0)  # So that no point can afford a component of its own.
    fits = [mixture(x, prior=prior, seed=seed) for seed in range(4)]
    for fit in fits:
        assert fit.components[1] == pytest.approx(truth[0], abs=0.008)
        assert (np.abs(fit.components - truth) < 2 * fit.components_error).all()
        assert (fit.converged, fit.notices) == (True, [])


def summed_over_groupings(z, shape, rate):
    """P(k | z) for k = 1, 2, 3, if the rate is known and the means' prior is locally flat."""
    rows, d = z.shape

    def log_marginal(members):
        if not (n := sum(members)):
            return 0.0
        own, after = z[list(members)], shape + (n - 1) / 2
        scatter = (own - own.mean(axis=0)).T @ own
        return (
            d * shape * np.log(rate)
            - after * np.linalg.slogdet(rate * np.eye(d) + scatter / 2)[1]
            + multigammaln(after, d)
            - multigammaln(shape, d)
            - d / 2 * (n * np.log(2 * np.pi) + np.log(n))
            - (own.mean(axis=0) ** 2).sum() / 2
            + gammaln(1 + n)
        )

    each = np.array([log_marginal(m) for m in itertools.product([False, True], repeat=rows)])

    def log_evidence(k):
        labels = np.indices((k,) * rows, np.int8).reshape(rows, -1)
        logs = sum(each[2 ** np.arange(rows)[::-1] @ (labels == j)] for j in range(k))
        return np.logaddexp.reduce(logs) + gammaln(k) - gammaln(k + rows)

    return softmax([log_evidence(k) for k in (1, 2, 3)])


@UNCAPPED
@both_methods
def test_chains_cross_between_rival_groupings_in_ten_columns(method):
    random = np.random.default_rng(0)
    x = random.normal(size=(11, 10)) + np.repeat([0, 30], [6, 5])[:, None]
    x[:3] += 6 * random.choice([-1, 1], 10)
    z = (x - (x.max(0) + x.min(0)) / 2) / np.ptp(x, axis=0)
    prior = ba.MixturePrior(shape=11, rate_shape=9e3, rate_rate=9e5)
    truth = summed_over_groupings(z, 11, 0.01)
    assert truth[1:].min() > 0.15
    fit = mixture(x, method=method, prior=prior, max_components=3)
    assert_within_errors(fit, truth)


@UNCAPPED
@both_methods
def test_rounded_values_have_the_likelihood_of_their_intervals(method):
    def probability(offsets, precision):
        ends = (
            ndtr((offsets[..., 0] + end) * np.sqrt(precision[..., 0])) for end in (1 / 6, -1 / 6)
        )
        return np.subtract(*ends)

    x = np.array([[0.0], [0], [1], [3], [3]])
    options = {"prior": TIGHT, "max_components": 3, "precision": 0.002, "resolution": 1}
    fit = mixture(x, method=method, **options)
    assert_within_errors(fit, *averaged_over_the_prior(x, TIGHT, probability))


@both_methods
@pytest.mark.parametrize("sd", [0.7, 3.0])
def test_rounding_makes_no_components(method, sd):
    fit = mixture(np.random.default_rng(0).normal(0, sd, 400).round(), method=method)
    assert fit.components.idxmax() == 1
    assert fit.parameters()["sd"].item() == pytest.approx(sd, rel=0.1)
    assert fit.density()["upper"].max() < 1.4 * stats.norm(0, sd).pdf(0)
    assert [notice.kind for notice in fit.notices] == ["rounded"]


def test_logarithms_of_counts_make_no_spikes():
    fit = mixture(np.log1p(np.random.default_rng(0).poisson(4, 300)))
    assert fit.components.loc[:4].sum() > 0.8
    assert fit.density()["mean"].max() < 1.5


def test_a_heap_of_ties_does_not_collapse():
    random = np.random.default_rng(0)
    x = np.concatenate([np.zeros(40), random.normal(6, 1, 150)])
    with pytest.warns(ba.ReliabilityWarning, match=r"such as 0 \(40 times\)"):
        fit = mixture(x)
    heap, rest = fit.parameters(2).to_numpy()
    assert rest == pytest.approx([150 / 190, 6, 1], abs=0.15)
    assert heap[2] > 0.02


def test_ties_are_found_through_floating_point_noise():
    tenths = np.random.default_rng(0).integers(0, 6, (2, 150)) / 10
    fit = mixture(tenths.sum(axis=0))
    assert fit.components.idxmax() <= 2
    assert fit.parameters()["sd"].min() > 0.05


def test_units_do_not_matter():
    x = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0, 0], [5, 5]], 30, axis=0)
    plain, scaled = mixture(x.round(1)), mixture(x.round(1) * [1e-9, 1e6] + [3e-7, -1e9])
    assert_within_errors(scaled, plain.components.to_numpy(), plain.components_error.to_numpy())
    ratio = scaled.parameters(2)["sd"] / plain.parameters(2)["sd"]
    assert ratio.to_numpy() == pytest.approx([1e-9, 1e6] * 2, rel=0.02)


def test_one_seed_gives_one_answer():
    one, two, other = mixture("galaxy"), mixture("galaxy", workers=2), mixture("galaxy", seed=1)
    assert one.trace.equals(two.trace)
    assert not one.components.equals(other.components)


@pytest.mark.parametrize("shape", [(60, 2), (3500, 1)])
def test_a_run_elsewhere_that_crashes_and_resumes_gives_the_plain_answer(
    shape, tmp_path, monkeypatch
):
    monkeypatch.setattr(sampler, "_WORK_PER_LEG", 1e6)
    x, path = np.random.default_rng(0).normal(size=shape).round(1), tmp_path / "run"
    plain = mixture(x, precision=0.1)
    resumed = interrupted(lambda **run: mixture(x, precision=0.1, **run), path)
    assert resumed.trace.equals(plain.trace)
    assert pickle.loads(pickle.dumps(resumed)).parameters().equals(plain.parameters())
    with pytest.raises(ba.InputError, match="other data"):
        mixture(x[1:], precision=0.1, checkpoint=path)


@both_methods
def test_clusters_in_many_columns(method):
    random = np.random.default_rng(0)
    centres, groups = 4 * random.normal(size=(4, 8)), np.repeat(range(4), [150, 100, 40, 20])
    fit = mixture(centres[groups] + random.normal(size=(310, 8)), method=method, precision=0.05)
    assert fit.components[4] > 0.85
    assert len(set(zip(groups, fit.membership().idxmax(axis=1), strict=True))) == 4


def test_many_rows_with_an_outlier():
    random = np.random.default_rng(0)
    x = np.concatenate([random.normal(0, 1, 4000), random.normal(4, 1, 2000), [1e4]])
    fit = mixture(x, precision=0.05)
    assert fit.parameters()["mean"].to_numpy() == pytest.approx([0, 4, 1e4], abs=0.2)


def test_a_short_run_and_a_low_cap_are_doubted():
    with pytest.warns(ba.ReliabilityWarning, match="Raise max_steps"):
        fit = mixture("galaxy", max_steps=1_000, precision=0.005)
    assert not fit.converged
    with pytest.warns(ba.ReliabilityWarning, match="Raise max_components"):
        mixture("galaxy", max_components=4)
