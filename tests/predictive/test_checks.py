"""Posterior predictive checks, and divergences."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.signal import lfilter

import bayesavg as ba


@pytest.fixture
def normal_mean():
    """Data, replicates and the log-likelihood, for a normal mean with a flat prior."""
    random = np.random.default_rng(0)
    y = random.normal(size=10)
    means = random.normal(y.mean(), 10**-0.5, (2, 10_000, 1))
    return y, random.normal(means, 1, (2, 10_000, 10)), stats.norm.logpdf(y, means)


def test_p_values_and_ranks_against_closed_forms(normal_mean):
    y, replicates, log_lik = normal_mean
    found = ba.check(replicates, y, ["mean", "sd"], log_lik=log_lik)
    expected = np.array([0.5, stats.chi2.sf(9 * y.var(ddof=1), 9)])
    assert (abs(found.table.p_value - expected) < 3 * found.table.error).all()
    others = (y.sum() - y) / 9
    assert found.pit.tolist() == pytest.approx(stats.norm.cdf(y, others, (10 / 9) ** 0.5), abs=0.01)
    inside = ba.check(replicates, y)
    assert inside.pit.tolist() == pytest.approx(stats.norm.cdf(y, y.mean(), 1.1**0.5), abs=0.01)
    assert found.pit.equals(ba.check({"y_rep": replicates, "log_lik": log_lik}, y, "sd").pit)
    assert not inside.leave_one_out


def test_built_in_statistics_match_the_users_own(normal_mean):
    y, replicates = normal_mean[0], normal_mean[1][0, :50]
    own = {"skewness": stats.skew, "kurtosis": lambda x: stats.kurtosis(x) + 3, "median": np.median}
    pd.testing.assert_frame_equal(*(ba.check(replicates, y, each).table for each in (own, [*own])))
    for bad, message in ((lambda x: x, "one finite number"), ("skew", "Did you mean")):
        with pytest.raises(ba.InputError, match=message):
            ba.check(replicates, y, bad)
    with pytest.raises(ba.InputError, match="last axis"):
        ba.check(replicates, y[1:])


def test_ranks_of_counts_are_uniform():
    counts = np.random.default_rng(0).poisson(0.5, (301, 2000))
    found = ba.check(counts[1:], counts[0])
    assert stats.kstest(found.pit, "uniform").pvalue > 0.01
    coverage = found.coverage()
    assert (abs(coverage.coverage - coverage.index) < 3 * coverage.se).all()


def test_a_linear_fit_has_the_ranks_of_its_studentised_residuals(frame):
    fit = ba.fit(["y ~ a + b"], frame, prior="bic", weights="w", offset="c")
    root = np.sqrt(frame.w.to_numpy())
    q = np.linalg.qr(root[:, None] * np.column_stack([np.ones(40), frame.a, frame.b]))[0]
    y, spare = root * (frame.y - frame.c).to_numpy(), 1 - (q**2).sum(axis=1)
    e = y - q @ (q.T @ y)
    expected = stats.t.cdf(e / np.sqrt((e @ e - e**2 / spare) / 36 * spare), 36)
    assert ba.check(fit, draws=20_000).pit.tolist() == pytest.approx(expected, abs=0.015)


def test_overdispersion_is_found(frame):
    frame["count"] = np.random.default_rng(0).negative_binomial(1, 0.1, 40)
    with pytest.warns(ba.ReliabilityWarning):
        wrong = ba.check(ba.fit("count ~ a", frame, family="poisson"))
    right = ba.check(ba.fit("count ~ a", frame, family="negative-binomial"))
    assert wrong.table.p_value["sd"] < 0.01 < 0.1 < right.table.p_value["sd"]
    assert wrong.coverage(0.9).coverage.item() < 0.7 < right.coverage(0.9).coverage.item()


def test_plots(normal_mean, ax):
    y, replicates, _ = normal_mean
    found, new = ba.check(replicates[0, :500], y), ax.figure.add_subplot
    assert found.plot.replicates(ax).lines[-1].get_xdata()[1:].tolist() == sorted(y)
    assert found.plot.statistic("max", new()).lines[0].get_xdata()[0] == y.max()
    assert found.plot.coverage(new()).lines[1].get_ydata()[99] == found.coverage().coverage[0.5]
    assert len(found.plot.pit(5, new()).containers[0]) == 5


def by_quadrature(p, q):
    x = np.linspace(-15, 15, 30_001)
    a, b = p.pdf(x), q.pdf(x)
    kl, reverse, left, right = (
        integrate.trapezoid(f * np.log(f / g), x)
        for f, g in ((a, b), (b, a), (a, (a + b) / 2), (b, (a + b) / 2))
    )
    return np.array(
        [kl, reverse, (left + right) / 2, (1 - integrate.trapezoid(np.sqrt(a * b), x)) ** 0.5]
    )


@pytest.mark.parametrize("phi", [0, 0.7])
def test_divergences_are_within_their_errors(phi):
    noise = np.random.default_rng(0).normal(size=(2, 4000, 100)) * (1 - phi**2) ** 0.5
    first, second = lfilter([1], [1, -phi], noise, axis=1)
    found = ba.divergence(first, 0.5 + 1.2 * second)
    expected = by_quadrature(stats.norm(), stats.norm(0.5, 1.2))
    assert found.table.mean().tolist() == pytest.approx(expected, rel=0.05)
    assert (abs(found.table - expected) < 2 * found.error).mean().min() > 0.85


def test_point_masses_and_a_joint_difference_that_no_margin_shows():
    random = np.random.default_rng(0)
    first, second = random.normal(size=(2, 20_000)) * (random.random((2, 20_000)) < [[0.5], [0.2]])
    found = ba.divergence(first, second)
    assert found.table.kl.item() == pytest.approx(stats.entropy([0.5, 0.5], [0.2, 0.8]), abs=0.02)
    first, second = random.normal(size=(2, 20_000, 2))
    found = ba.divergence(first @ [[1, 0.6], [0, 0.8]], second)
    assert found.table.kl.max() < 0.003
    assert found.joint.kl["estimate"] == pytest.approx(-np.log(0.8), abs=0.02)


def test_draws_that_do_not_overlap():
    draws = np.random.default_rng(0).random((4, 500))
    with pytest.warns(ba.ReliabilityWarning, match="too low"):
        found = ba.divergence({"b": draws}, {"b": draws + 2, "c": draws})
    assert found.table.loc["b"].tolist()[2:] == pytest.approx([np.log(2), 1], abs=0.01)
    with pytest.raises(ba.InputError, match=r"'second'.*200 draws"):
        ba.divergence(draws[0], draws[0, :50])


def test_predictive_divergence_of_two_fits(frame):
    fits = [ba.fit([formula], frame, prior="bic") for formula in ("y ~ a", "y ~ b")]
    found = ba.divergence(*fits, of="predictive", new=frame[1:2])
    rows = [fit.predict(frame[1:2], "observation").iloc[0] for fit in fits]
    expected = by_quadrature(*(stats.t(38, row["mean"], row.sd * (36 / 38) ** 0.5) for row in rows))
    assert found.table.hellinger[101] == pytest.approx(
        expected[3], abs=3 * found.error.hellinger[101]
    )
