"""Models whose evidence is known. Each likelihood takes one point, or many along the first axis."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.special import gammaln, xlogy

import bayesavg as ba

DATA = Path(__file__).parents[1] / "data" / "evidence"
EXPECTED = json.loads((DATA / "expected.json").read_text())
NAMES = list(EXPECTED)

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


@dataclass(frozen=True)
class Problem:
    log_likelihood: Callable
    prior: object
    log_z: float
    reference_error: float = 1e-8

    def model(self, vectorized=True):
        return ba.Model(self.log_likelihood, self.prior, vectorized)


def load(name, external=None):
    """One of `NAMES`. None if it needs external data and there are none."""
    if name.startswith("radiata"):
        if external is None:
            return None
        parts = radiata(Path(external, "radiata_pine.csv"), column=int(name[-1]))
    else:
        parts = _BUILDERS[name]()
    return Problem(*parts, EXPECTED[name]["log_z"], EXPECTED[name]["reference_error"])


def log_normal(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd) - 0.5 * math.log(2 * math.pi)


class NormalGamma:
    """Coefficients, then the precision that scales their prior."""

    def __init__(self, mean, precision, shape, rate):
        self.mean, self.precision = np.array(mean), np.array(precision)
        self.gamma = stats.gamma(shape, scale=1 / rate)
        self.bounds = [(None, None)] * len(mean) + [(0, None)]

    def sample(self, rng, count):
        tau = self.gamma.rvs((count, 1), random_state=rng)
        return np.hstack([rng.normal(self.mean, (self.precision * tau) ** -0.5), tau])

    def log_density(self, values):
        sd = (self.precision * values[:, -1:]) ** -0.5
        return log_normal(values[:, :-1], self.mean, sd).sum(1) + self.gamma.logpdf(values[:, -1])


class Hierarchy:
    """mu, tau, then effects that are normal about mu with sd tau."""

    def __init__(self, groups):
        self.groups = groups
        self.bounds = [(None, None), (0, None)] + [(None, None)] * groups

    def sample(self, rng, count):
        mu, tau = rng.normal(0, 5, (count, 1)), np.abs(5 * rng.standard_cauchy((count, 1)))
        return np.hstack([mu, tau, rng.normal(mu, tau, (count, self.groups))])

    def log_density(self, values):
        mu, tau = values[:, :1], values[:, 1:2]
        top = log_normal(mu, 0, 5) + np.log(2 / (5 * np.pi * (1 + (tau / 5) ** 2)))
        return top[:, 0] + log_normal(values[:, 2:], mu, tau).sum(1)


def radiata(path, column):
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    y, x = table[:, 0], table[:, column] - table[:, column].mean()

    def log_likelihood(t):
        return log_normal(y, t[..., :1] + t[..., 1:2] * x, t[..., 2:] ** -0.5).sum(-1)

    return log_likelihood, NormalGamma([3000, 185], [0.06, 6], 3, 180000)


def pima(predictors, sd):
    table = np.loadtxt(DATA / "diabetes532.csv", delimiter=",", skiprows=1)
    x = stats.zscore(table[:, 1 : 1 + predictors], ddof=1)
    signed = np.vstack([np.ones(len(x)), x.T]) * (1 - 2 * table[:, 0])

    def log_likelihood(t):
        odds = t @ signed
        return -(np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))).sum(-1)

    return log_likelihood, [stats.norm(0, sd)] * (predictors + 1)


def binomial(successes, trials, shape):
    def log_likelihood(t):
        p = t[..., 0]
        return constant + xlogy(successes, p) + xlogy(trials - successes, 1 - p)

    constant = math.log(math.comb(trials, successes))
    return log_likelihood, [stats.beta(shape, shape)]


def poisson_gamma():
    y = np.array([0, 3, 1, 0, 7, 2, 4, 1, 0, 2])
    constant = -gammaln(y + 1).sum()
    return lambda t: constant + xlogy(y.sum(), t[..., 0]) - len(y) * t[..., 0], [stats.gamma(2)]


def uniform_scale():
    def log_likelihood(t):
        return np.where(t[..., 0] >= 3.6, -5 * np.log(t[..., 0]), -np.inf)

    return log_likelihood, [stats.uniform(0, 10)]


def multinomial():
    counts = np.array([12, 0, 5, 3])
    constant = gammaln(21) - gammaln(counts + 1).sum()
    return lambda p: constant + xlogy(counts, p).sum(-1), [stats.dirichlet([1, 1, 1, 1])]


def eight_schools(centred=False):
    if centred:
        return lambda t: log_normal(EFFECTS, t[..., 2:], ERRORS).sum(-1), Hierarchy(8)
    return (
        lambda t: log_normal(EFFECTS, t[..., :1] + t[..., 1:2] * t[..., 2:], ERRORS).sum(-1),
        [stats.norm(0, 5), stats.halfcauchy(0, 5), *[stats.norm()] * 8],
    )


def gaussian(d):
    scales, lags = np.geomspace(0.1, 1, d), np.abs(np.subtract.outer(range(d), range(d)))
    whiten = np.linalg.inv(np.linalg.cholesky(np.outer(scales, scales) * 0.9**lags)).T
    constant = np.log(np.diag(whiten)).sum() - d / 2 * math.log(2 * math.pi)
    return lambda t: constant - 0.5 * (((t - 1) @ whiten) ** 2).sum(-1), [stats.norm(0, 3)] * d


def shells(d):
    centre = 3.5 * np.eye(d)[0]

    def log_likelihood(t):
        radii = (np.sqrt(((t - c) ** 2).sum(-1)) for c in (-centre, centre))
        return np.logaddexp(*(log_normal(radius, 2, 0.1) for radius in radii))

    return log_likelihood, [stats.uniform(-6, 12)] * d


def eggbox():
    return lambda t: (2 + np.cos(t / 2).prod(-1)) ** 5, [stats.uniform(0, 10 * np.pi)] * 2


def funnel(d):
    def log_likelihood(t):
        return log_normal(t[..., 0], 0, 3) + log_normal(t[..., 1:], 0, np.exp(t[..., :1] / 2)).sum(
            -1
        )

    return log_likelihood, [stats.uniform(-12, 24), *[stats.uniform(-30, 60)] * (d - 1)]


def bimodal(d, narrow=0.2):
    def log_likelihood(t):
        return np.logaddexp(
            math.log(0.7) + log_normal(t, -3, 0.5).sum(-1),
            math.log(0.3) + log_normal(t, 3, narrow).sum(-1),
        )

    return log_likelihood, [stats.norm(0, 5)] * d


_BUILDERS = {
    "pima_m1_tau0.01": partial(pima, 4, 10),
    "pima_m1_tau1": partial(pima, 4, 1),
    "pima_m2_tau0.01": partial(pima, 5, 10),
    "pima_m2_tau1": partial(pima, 5, 1),
    "binomial_interior": partial(binomial, 2, 10, 1),
    "binomial_edge": partial(binomial, 0, 50, 0.5),
    "poisson_gamma": poisson_gamma,
    "uniform_scale": uniform_scale,
    "normal_bounded_mean": lambda: (
        lambda t: log_normal(-0.5, t[..., 0], 0.5),
        [stats.uniform(0, 2)],
    ),
    "multinomial_simplex": multinomial,
    "eight_schools": eight_schools,
    "eight_schools_pooled": lambda: (
        lambda t: log_normal(EFFECTS, t, ERRORS).sum(-1),
        [stats.norm(0, 5)],
    ),
    "gaussian_10": partial(gaussian, 10),
    "gaussian_50": partial(gaussian, 50),
    "shells_2": partial(shells, 2),
    "shells_5": partial(shells, 5),
    "shells_10": partial(shells, 10),
    "eggbox": eggbox,
    "funnel_10": partial(funnel, 10),
    "bimodal_5": partial(bimodal, 5),
}
