import numpy as np
import pytest
from marginal.posteriors import POSTERIORS
from scipy import stats

from bayesavg.marginal.bridge import bridge
from bayesavg.marginal.warp import Warp


def ratios(gap, seed=0):
    """For the density 5 N(0, 1) and the proposal N(gap, 1)."""
    rng = np.random.default_rng(seed)
    points = rng.normal(0, 1, (2, 500)), rng.normal(gap, 1, (2000, 1))
    return [np.log(5) + stats.norm.logpdf(x) - stats.norm.logpdf(x, gap) for x in points]


def test_it_solves_meng_and_wongs_equation():
    first, second = ratios(1.5)
    z, (s1, s2) = 1.0, (0.2, 0.8)
    for _ in range(200):
        above = np.mean(np.exp(second) / (s1 * np.exp(second) + s2 * z))
        z = above / np.mean(1 / (s1 * np.exp(first) + s2 * z))
    assert bridge(first, second, most_effective=500).log_evidence == pytest.approx(np.log(z))


def test_the_error_is_the_spread_over_seeds():
    runs = [bridge(*ratios(2, seed)) for seed in range(200)]
    spread = np.sqrt(np.mean([(run.log_evidence - np.log(5)) ** 2 for run in runs]))
    assert np.mean([run.error for run in runs]) == pytest.approx(spread, rel=0.2)
    assert not any(run.notices for run in runs)


def test_no_overlap_is_not_converged():
    first, second = ratios(12)
    for found in (bridge(first, second), bridge(first, np.full_like(second, -np.inf))):
        assert "share only" in found.notices[0]


@pytest.mark.parametrize("name", ["banana", "funnel_10", "eight_schools", "banded_50"])
def test_a_warps_density_is_that_of_its_map(name):
    draws = POSTERIORS[name].draws(0, chains=1, length=2000)[0]
    warp, size = Warp.fit(draws, 2000), draws.shape[1]
    noise = np.random.default_rng(0).standard_normal((5, size))
    points, logs = warp.from_noise(noise)
    np.testing.assert_allclose(warp.to_noise(points)[0], noise, atol=1e-8)
    np.testing.assert_allclose(warp.log_density(points), logs)
    for row, point, log in zip(noise, points, logs, strict=True):
        jacobian = (warp.from_noise(row + 1e-7 * np.eye(size))[0] - point) / 1e-7
        expected = stats.norm.logpdf(row).sum() - np.linalg.slogdet(jacobian)[1]
        assert log == pytest.approx(expected, abs=1e-3)
