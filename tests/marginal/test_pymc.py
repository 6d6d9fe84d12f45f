import warnings

import numpy as np
import pytest
from scipy import stats

import bayesavg as ba

# PyMC and its dependencies warn of their own future.
pytestmark = pytest.mark.filterwarnings("ignore", "error::bayesavg.ReliabilityWarning")


@pytest.fixture(scope="module")
def pm():
    """With PyTensor interpreted, since compiling would take far longer than these models run."""
    with warnings.catch_warnings(action="ignore"):
        pymc, pytensor = pytest.importorskip("pymc"), pytest.importorskip("pytensor")
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield pymc


def prior_draws(pm, model):
    drawn = pm.draw(model.free_RVs, 600, random_seed=0)
    return {each.name: values for each, values in zip(model.free_RVs, drawn, strict=True)}


def test_a_sampled_model_with_bounded_simplex_and_vector_parameters(pm):
    with pm.Model() as model:
        rate, mean = pm.Gamma("rate", 2, 1), pm.Normal("mean", 0, 3, shape=2)
        pm.Deterministic("double", 2 * rate)
        pm.Poisson("events", rate, observed=[3, 1])
        pm.Normal("y", mean, 1, observed=[1, -2])
        pm.Multinomial("counts", 9, pm.Dirichlet("p", [1, 2, 1]), observed=[5, 1, 3])
        trace = pm.sample(
            150, tune=60, chains=2, cores=1, random_seed=0, progressbar=False, step=pm.NUTS()
        )
    found = ba.evidence_from_draws(trace, model, max_calls=1000, workers=2)
    truth = ba.conjugate.poisson([3, 1], 2, 1).log_evidence
    truth += stats.norm.logpdf([1, -2], 0, 10**0.5).sum()
    truth += stats.dirichlet_multinomial.logpmf([5, 1, 3], [1, 2, 1], 9)
    assert abs(found.log_evidence - truth) < 4 * found.error < 0.1
    assert list(found.draws) == ["rate", "mean[0]", "mean[1]", "p[0]", "p[1]", "p[2]"]
    assert np.nanmax(found.log_likelihoods) < 0
    assert ba.savage_dickey(trace, {"rate": stats.gamma(2)}, at=2).log_bayes_factor > 0


@pytest.mark.parametrize(
    "build",
    [
        lambda pm: pm.Uniform("u", 0, pm.Gamma("top", 3, 1), shape=2),
        lambda pm: (pm.ZeroSumNormal("z", 2, shape=3), pm.VonMises("angle", 3, 0.3)),
        lambda pm: pm.LKJCholeskyCov("c", n=2, eta=1, sd_dist=pm.Exponential.dist(1)),
        lambda pm: pm.LKJCorr("c", n=3, eta=2),
    ],
    ids=["moving bound", "zero sum and angle", "covariance", "correlation"],
)
def test_with_no_data_the_evidence_is_one(pm, build):
    with pm.Model() as model:
        build(pm)
    found = ba.evidence_from_draws(prior_draws(pm, model), model, max_calls=600)
    assert abs(found.log_evidence) < 4 * found.error < 0.15


def test_a_mended_lkj_density_is_left_alone(pm, monkeypatch):
    from pymc.distributions import multivariate

    if pm.__version__.startswith("5."):
        inverted = multivariate._lkj_normalizing_constant
        monkeypatch.setattr(multivariate, "_lkj_normalizing_constant", lambda *x: -inverted(*x))
    test_with_no_data_the_evidence_is_one(pm, lambda pm: pm.LKJCorr("c", n=3, eta=2))


def test_a_car_density_gets_its_constant(pm):
    links, y = np.array([[0, 1, 1], [1, 0, 0], [1, 0, 0]]), np.array([0.3, -1, 2])
    law = stats.multivariate_normal(cov=np.linalg.inv(2 * (np.diag([2, 1, 1]) - 0.5 * links)))
    with pm.Model() as model:
        pm.CAR("x", np.zeros(3), links, alpha=0.5, tau=2)
        pm.CAR("y", np.zeros(3), links, alpha=0.5, tau=2, observed=y)
    found = ba.evidence_from_draws({"x": law.rvs(600, 0)}, model, max_calls=600)
    assert abs(found.log_evidence - law.logpdf(y)) < 4 * found.error < 0.06


@pytest.mark.parametrize(("prior", "size"), [("Normal", 9), ("HalfNormal", 3)])
def test_an_ordered_prior_of_alike_values_is_rescaled_exactly(pm, prior, size):
    with pm.Model() as model:
        getattr(pm, prior)("x", shape=size, transform=pm.distributions.transforms.ordered)
    draws = {"x": np.sort(prior_draws(pm, model)["x"])}
    found = ba.evidence_from_draws(draws, model, max_calls=600)
    assert abs(found.log_evidence) < 4 * found.error < 0.2


def test_an_ordered_prior_of_unlike_values_is_rescaled_by_draws(pm, monkeypatch):
    monkeypatch.setattr("bayesavg.api.evidence.pymc_constants.PRIOR_DRAWS", 10_000)
    with pm.Model() as model:
        pm.Normal("x", [0, 1], transform=pm.distributions.transforms.ordered)
    x = prior_draws(pm, model)["x"]
    found = ba.evidence_from_draws({"x": x[x[:, 0] < x[:, 1]]}, model, max_calls=600)
    assert abs(found.log_evidence) < 4 * found.error < 0.06


def test_a_potential_beside_data_is_doubted(pm):
    with pm.Model() as model:
        pm.Potential("push", pm.Normal("x") * 0 + 1.5)
        pm.Normal("y", observed=0)
    with pytest.warns(ba.ReliabilityWarning, match="'push'"):
        found = ba.evidence_from_draws(prior_draws(pm, model), model, max_calls=600)
    assert found.log_evidence == pytest.approx(1.5 + stats.norm.logpdf(0), abs=0.01)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda pm: pm.HalfFlat("x"), "improper"),
        (lambda pm: pm.AR("x", [0.5], init_dist=pm.Flat.dist(), steps=3), "improper"),
        (lambda pm: pm.Poisson("x", 2), "discrete"),
        (lambda pm: pm.Normal("y"), "lacks 'y'"),
        (lambda pm: pm.Normal("x", shape=3), "shapes"),
        (lambda pm: pm.HalfNormal("x"), "x = -.* outside the model's bounds"),
    ],
)
def test_bad_models(pm, build, message):
    with pm.Model() as model:
        build(pm)
    with pytest.raises(ba.InputError, match=message):
        ba.evidence_from_draws({"x": np.random.default_rng(0).standard_normal(200)}, model)
