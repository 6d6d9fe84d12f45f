"""The mixture distribution against SciPy's components and plain quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayesavg as ba
from bayesavg.core.components import Gamma, Normal, StudentT, TruncatedNormal
from bayesavg.core.distributions import Mixture, crps_of_samples

WEIGHTS = np.array([[0.2, 0.5, 0.3]])
A, B = np.array([0.6, 4.0, 9.0]), np.array([1.5, 0.4, 2.0])


def truncated(location, lower, upper):
    twin = stats.truncnorm((lower - location) / B, (upper - location) / B, location, B)
    return TruncatedNormal(location, B, lower, upper), twin, 0


KINDS = {
    "normal": (Normal(A, B), stats.norm(A, B), 0),
    "student": (StudentT(A, B, 4.5), stats.t(4.5, A, B), 0),
    "gamma": (Gamma(A, B), stats.gamma(A, scale=B), 0),
    "rain": (Gamma(A, B / 4, 1 / 3), stats.gengamma(A, 1 / 3, scale=(B / 4) ** 3), 0.35),
    "above": truncated(A - 6, 0, np.inf),
    "below": truncated(A, -np.inf, 3),
    "between": truncated(A, 1, 5),
}


@pytest.fixture(params=KINDS)
def case(request):
    components, twin, zero = KINDS[request.param]
    weights = WEIGHTS * (1 - zero)
    mixture = Mixture(weights, components, np.array([zero]) if zero else None)
    return mixture, twin, lambda x: weights[0] @ twin.cdf(x) + zero * (x >= 0)


def test_functions(case):
    mixture, twin, cdf = case
    for x in (-1.0, 0.3, 2.0, 4.5, 30.0):
        assert mixture.cdf(x) == pytest.approx(cdf(x), abs=1e-13)
        assert mixture.exceedance(x) == pytest.approx(1 - cdf(x), abs=1e-13)
        assert mixture.density(x) == pytest.approx(mixture.weights @ twin.pdf(x), rel=1e-10)
    mean = mixture.weights @ twin.mean()
    assert mixture.mean() == pytest.approx(mean)
    assert mixture.sd() ** 2 == pytest.approx(
        mixture.weights @ (twin.var() + twin.mean() ** 2) - mean**2
    )
    assert mixture.cdf(np.array([[-np.inf], [np.inf]]))[:, 0] == pytest.approx([0, 1])


def test_quantiles_invert_the_cdf(case):
    mixture, _, cdf = case
    levels = np.array([1e-7, 0.01, 0.3, 0.36, 0.5, 0.9, 1 - 1e-7])
    for level, x in zip(levels, mixture.quantile(levels[:, None])[:, 0], strict=True):
        if mixture.zero is not None and level <= mixture.zero:
            assert x == 0
        else:
            assert cdf(x) == pytest.approx(level, abs=1e-12)


def test_crps(case):
    mixture, _, _ = case
    for y in (-20.0, 0.0, 2.5, 60.0):
        cuts = np.unique([-2000, -30, -5, 0, 1e-4, 1, 3, 5, 10, 30, 200, 3000, 1e5, y])
        expected = integrate.tanhsinh(
            lambda x, y=y: (mixture.cdf(x[..., None])[..., 0] - (x >= y)) ** 2,
            cuts[:-1],
            cuts[1:],
            atol=1e-11,
        )
        assert mixture.crps(y) == pytest.approx(expected.integral.sum(), rel=1e-7)


def test_samples_have_uniform_pit(case):
    mixture, _, _ = case
    pit = mixture.pit(mixture.sample(20_000, seed=1), seed=2)[:, 0]
    assert stats.kstest(pit, "uniform").pvalue > 0.001


def test_distant_modes():
    weights, means = np.array([[0.50005, 0.49995]]), np.array([-1e4, 1e4])
    expected = -1e4 + special.ndtri(0.5 / 0.50005)
    assert Mixture(weights, Normal(means, 1.0)).quantile(0.5) == pytest.approx(expected, abs=1e-7)
    by_quadrature = Mixture(weights, TruncatedNormal(means, 1.0, -np.inf)).crps(17.0)
    assert by_quadrature == pytest.approx(Mixture(weights, Normal(means, 1.0)).crps(17.0), rel=1e-6)


@pytest.mark.parametrize("distance", [59, 61, 1e3, 1e6])
def test_moments_far_outside_the_bounds(distance):
    t = np.linspace(0, 40, 4001)
    shape = np.exp(-t - (t / distance) ** 2 / 2)
    mass, first, second = (integrate.simpson(shape * (t / distance) ** k) for k in range(3))
    mean, sd = first / mass, np.sqrt(second / mass - (first / mass) ** 2)
    for side, bounds in ((1, (0, np.inf)), (-1, (-5, 0))):
        one = Mixture(np.ones((1, 1)), TruncatedNormal(-side * distance, 1.0, *bounds))
        np.testing.assert_allclose([one.mean(), one.sd()], [[side * mean], [sd]], rtol=1e-5)


def test_cauchy_has_a_crps_but_no_moments():
    cauchy = Mixture(np.ones((1, 1)), StudentT(0.0, 1.0, 1.0))
    assert cauchy.crps(0.0) == pytest.approx(2 * np.log(2) / np.pi, rel=1e-7)
    assert np.isnan(cauchy.mean())
    assert cauchy.sd() == np.inf


def test_a_missing_row_and_a_certainly_dry_one():
    weights = np.array([[np.nan, np.nan], [0, 0], [0.5, 0]])
    rain = Mixture(weights, Gamma(1.0, 2.0), np.array([np.nan, 1, 0.5]))
    nan = np.nan
    np.testing.assert_allclose(rain.mean(), [nan, 0, 1])
    np.testing.assert_allclose(rain.quantile(0.75), [nan, 0, 2 * np.log(2)])
    np.testing.assert_allclose(rain.crps(0.0), [nan, 0, 0.25], atol=1e-9)
    np.testing.assert_allclose(rain.crps(3.0)[:2], [nan, 3])
    np.testing.assert_allclose(rain.sample(4000).mean(axis=0), [nan, 0, 1], atol=0.1)


def test_crps_of_samples():
    samples = np.random.default_rng(0).normal(size=(3, 6))
    samples[1, [0, 4]], samples[2] = np.nan, np.nan
    rows = [row[~np.isnan(row)] for row in samples[:2]]
    expected = [abs(x - 0.3).mean() - abs(x - x[:, None]).mean() / 2 for x in rows]
    np.testing.assert_allclose(crps_of_samples(samples, np.full(3, 0.3)), [*expected, np.nan])


def test_labels():
    means = np.array([[0.0], [10.0]])
    forecast = ba.Distribution(Mixture(np.ones((2, 1)), Normal(means, 1.0)), pd.Index(["a", "b"]))
    assert forecast.cdf(pd.Series({"b": 10.0, "c": 5.0, "a": 0.0})).tolist() == [0.5, 0.5]
    assert forecast.quantile([0.5, 0.975]).loc["b"].tolist() == pytest.approx([10, 11.959964])
    assert forecast[forecast.mean > 5].table().loc["b", "lower"] == pytest.approx(8.040036)
    assert forecast.sample(7).shape == (2, 7)
    for call in (
        lambda: forecast.crps([1, 2, 3]),
        lambda: forecast.crps(pd.Series([1, 2])),
        lambda: forecast.quantile(50),
        lambda: forecast.cdf("x"),
        lambda: forecast.sample(10**10),
    ):
        with pytest.raises(ba.InputError):
            call()
