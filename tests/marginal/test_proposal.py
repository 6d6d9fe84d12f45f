import numpy as np
import pytest
from marginal import harder
from scipy import stats

from bayesavg.marginal.calls import Caller
from bayesavg.marginal.mixture import FREEDOM, SKIRT, SkirtedNormals
from bayesavg.marginal.mixture_fit import first_guess, refit
from bayesavg.marginal.moves import Chains, Kernel
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Target

MIXTURE = SkirtedNormals(
    np.array([0.3, 0.7]),
    np.array([[0.0, 1], [2, -1]]),
    np.array([[[1, 0.5], [-0.2, 2]], [[0.3, 0], [0.4, 0.5]]]),
)


def bent_funnel(rng, count):
    """Draws with the parent listed last, and their exact log density."""
    z = rng.standard_normal((count, 3))
    points = np.column_stack([z[:, 0] * np.exp(z[:, 2]), 0.1 * z[:, 1] + z[:, 2] ** 2, z[:, 2]])
    return points, stats.norm.logpdf(z).sum(1) - z[:, 2] - np.log(0.1)


@pytest.fixture(scope="module")
def fitted():
    points, _ = bent_funnel(np.random.default_rng(0), 3000)
    return Proposal(first_guess(points)).adapted(points, np.ones(3000), 2, straighten=True)


def test_the_mixture_density_matches_scipy():
    points = np.random.default_rng(0).standard_cauchy((200, 2))
    expected = 0
    for weight, mean, factor in zip(MIXTURE.weights, MIXTURE.means, MIXTURE.factors, strict=True):
        normal = stats.multivariate_normal(mean, factor @ factor.T).pdf(points)
        skirt = stats.multivariate_t(mean, factor @ factor.T, FREEDOM).pdf(points)
        expected += weight * ((1 - SKIRT) * normal + SKIRT * skirt)
    assert MIXTURE.log_density(points) == pytest.approx(np.log(expected))


def test_fitting_finds_the_modes():
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0, 0], [20, 0, 0], [0, 0, 30]])
    points = centres[rng.choice(3, 2000, p=[0.6, 0.3, 0.1])] + rng.standard_normal((2000, 3))
    mixture = first_guess(points)
    for _ in range(2):
        mixture = refit(mixture, points, np.full(2000, 1 / 2000), 3)
    nearest = np.linalg.norm(mixture.means[:, None] - centres, axis=2).argmin(axis=1)
    assert np.bincount(nearest, mixture.weights) == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    heights = np.log([0.6, 0.3, 0.1]) + 3 * stats.norm.logpdf(0)
    assert mixture.log_density(centres * 1.0) == pytest.approx(heights, abs=0.3)


def test_straightening_fits_a_bent_funnel(fitted):
    points, logs = bent_funnel(np.random.default_rng(1), 3000)
    assert 0 < np.mean(logs - fitted.log_density(points)) < 0.15
    inner, log_jacobian = fitted.forward(points[:5])
    assert fitted.backward(inner) == pytest.approx(points[:5])
    steps = 1e-7 * np.eye(3)
    for point, log in zip(points[:5], log_jacobian, strict=True):
        slopes = fitted.forward(point + steps)[0] - fitted.forward(point - steps)[0]
        assert np.linalg.slogdet(slopes / 2e-7)[1] == pytest.approx(log, abs=1e-5)


@pytest.mark.parametrize("straightened", [False, True])
def test_moves_keep_their_target_whatever_the_proposal(straightened, fitted):
    plain = SkirtedNormals(
        np.array([0.5, 0.5]), np.eye(2, 3), np.stack([np.eye(3), 0.4 * np.eye(3)])
    )
    model = harder.normal_means([0.0] * 3, 1, 1).model()
    target = Target(model.prior, Caller(model.log_likelihood), np.random.default_rng(0), 10**6)
    starts = target.from_prior(20_000)
    kernel = Kernel.local(fitted if straightened else Proposal(plain))
    with np.errstate(all="ignore"):
        chains = Chains(target, starts, lambda points: points.log_prior, kernel)
        for _ in range(10):
            chains.sweep()
    assert (chains.points.free != starts.free).mean() > 0.8
    assert stats.kstest(chains.points.free.ravel(), "norm").pvalue > 0.01
