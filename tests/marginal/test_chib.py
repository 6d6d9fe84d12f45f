import numpy as np
import pytest
from marginal.posteriors import normal
from marginal.problems import log_normal
from scipy import integrate, stats

import bayesavg as ba

COVARIANCE = np.array([[1, 0.6, 0.3], [0.6, 2, -0.5], [0.3, -0.5, 1.5]])
POSTERIOR, PRECISION = normal(COVARIANCE), np.linalg.inv(COVARIANCE)


class Normal:
    """Far quicker to make than scipy's."""

    def __init__(self, mean, sd):
        self.mean, self.sd = mean, sd

    def logpdf(self, x):
        return log_normal(x, self.mean, self.sd)

    def rvs(self, random_state):
        return random_state.normal(self.mean, self.sd)


def conditional(i):
    return lambda t: Normal(t[i] - PRECISION[i] @ t / PRECISION[i, i], PRECISION[i, i] ** -0.5)


def chib(conditionals, seed=0, **options):
    draws = POSTERIOR.draws(seed, length=128, correlation=0.5)
    options |= {"conditionals": conditionals, "max_calls": 512, "seed": seed}
    return ba.evidence_from_draws(draws, POSTERIOR.log_density, method="chib", **options)


def test_three_blocks_with_errors_that_cover():
    runs = [chib({i: conditional(i) for i in range(3)}, seed) for seed in range(40)]
    scores = np.array([(run.log_evidence - POSTERIOR.log_z) / run.error for run in runs])
    assert np.mean(np.abs(scores) < 1.96) >= 0.9
    assert scores.std() > 0.5


def test_one_block_is_exact():
    found = chib({(0, 1, 2): lambda _: stats.multivariate_normal(cov=COVARIANCE)})
    assert (found.log_evidence, found.error) == (pytest.approx(POSTERIOR.log_z), 0)


def test_a_probit_model_with_latent_data():
    signs, rng = np.array([1, 1, 1, -1, 1]), np.random.default_rng(0)

    def log_density(t):
        return stats.norm.logcdf(signs * t["mean"]).sum() + log_normal(t["mean"], 0, 1)

    def latent(t):
        low, high = np.where(signs > 0, 0, -np.inf), np.where(signs > 0, np.inf, 0)
        return stats.truncnorm(low - t["mean"], high - t["mean"], t["mean"])

    means = rng.standard_normal(60000)  # Rejection from the prior gives exact draws.
    z = rng.normal(means[:, None], 1, (60000, 5))
    kept = (np.sign(z) == signs).all(axis=1)
    found = ba.evidence_from_draws(
        {"z": z[kept], "mean": means[kept]},
        log_density,
        method="chib",
        conditionals={"z": latent, "mean": lambda t: Normal(t["z"].sum() / 6, 6**-0.5)},
        latent="z",
    )
    truth = np.log(integrate.quad(lambda m: np.exp(log_density({"mean": m})), -8, 8)[0])
    assert abs(found.log_evidence - truth) < 4 * found.error < 0.06


@pytest.mark.parametrize(
    ("conditionals", "message"),
    [
        ({0: conditional(0)}, r"exactly one block.*theta\[1\]"),
        ({7: conditional(0)}, "Unknown parameter"),
        ({"theta": lambda _: 0.5}, "must return a distribution"),
        ({"theta": lambda _: stats.norm()}, "must draw 3 finite"),
        ({"theta": lambda _: stats.norm([0, 0, 0])}, "not proportional"),
        ([conditional(0)], "must be a dict"),
    ],
)
def test_bad_conditionals(conditionals, message):
    with pytest.raises(ba.InputError, match=message):
        chib(conditionals)
