"""Posteriors with a known integral, which can be drawn exactly, or as chains of any slowness."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from marginal.problems import EFFECTS, ERRORS, log_normal
from scipy import signal, special


@dataclass(frozen=True)
class Posterior:
    log_density: Callable
    """Takes one point, or many along the first axis."""
    shape_noise: Callable
    """Takes standard normal noise, (..., noise_size), to draws."""
    noise_size: int
    bounds: object = None
    log_z: float = 0.0

    def draws(self, seed, chains=4, length=1000, correlation=0.0):
        """The noise is an autoregression, so every draw follows the posterior exactly."""
        noise = np.random.default_rng(seed).standard_normal((chains, length, self.noise_size))
        noise[:, 1:] *= math.sqrt(1 - correlation**2)
        return self.shape_noise(signal.lfilter([1], [1, -correlation], noise, axis=1))


def _quantiles(inverse):
    """A quick stand-in for inverse(ndtr(z)), within a millionth of it."""
    grid = np.linspace(-7, 7, 14001)
    values = inverse(special.ndtr(grid))
    return lambda z: np.interp(z, grid, values)


def beta(a, b):
    return Posterior(
        lambda t: (a - 1) * np.log(t[..., 0]) + (b - 1) * np.log1p(-t[..., 0]),
        _quantiles(lambda u: special.betaincinv(a, b, u)),
        1,
        (0, 1),
        special.betaln(a, b),
    )


def gammas(size, shape):
    return Posterior(
        lambda t: ((shape - 1) * np.log(t) - t).sum(-1),
        _quantiles(lambda u: special.gammaincinv(shape, u)),
        size,
        (0, None),
        size * special.gammaln(shape),
    )


def normal_gamma(shape=24):
    """Two coefficients and the precision that scales them, as in a regression."""
    precision = gammas(1, shape)

    def draws(z):
        tau = precision.shape_noise(z[..., 2:])
        return np.concatenate([z[..., :2] / np.sqrt(tau), tau], -1)

    def log_density(t):
        coefficients = log_normal(t[..., :2], 0, t[..., 2:] ** -0.5).sum(-1)
        return coefficients + precision.log_density(t[..., 2:])

    return Posterior(log_density, draws, 3, [None, None, (0, None)], precision.log_z)


def normal(covariance):
    factor = np.linalg.cholesky(covariance)
    whiten = np.linalg.inv(factor).T
    return Posterior(
        lambda t: log_normal(t @ whiten, 0, 1).sum(-1),
        lambda z: z @ factor.T,
        len(factor),
        log_z=np.log(factor.diagonal()).sum(),
    )


def banded(size):
    return normal(0.9 ** np.abs(np.subtract.outer(range(size), range(size))))


def dense(size):
    factor = np.random.default_rng(0).standard_normal((size, 2 * size))
    return normal(factor @ factor.T / size)


def student(size, freedom):
    half = gammas(1, freedom / 2)
    return Posterior(
        lambda t: -(freedom + size) / 2 * np.log1p((t**2).sum(-1) / freedom),
        lambda z: z[..., 1:] / np.sqrt(2 * half.shape_noise(z[..., :1]) / freedom),
        size + 1,
        log_z=half.log_z
        - special.gammaln((freedom + size) / 2)
        + size / 2 * math.log(freedom * math.pi),
    )


def funnel(size):
    """Neal's, with the log variance last."""
    return Posterior(
        lambda t: (
            log_normal(t[..., -1], 0, 3)
            + log_normal(t[..., :-1], 0, np.exp(t[..., -1:] / 2)).sum(-1)
        ),
        lambda z: np.concatenate([z[..., :-1] * np.exp(1.5 * z[..., -1:]), 3 * z[..., -1:]], -1),
        size,
    )


def banana():
    return Posterior(
        lambda t: log_normal(t[..., 1], 0, 1) + log_normal(t[..., 0], t[..., 1] ** 2, 0.3),
        lambda z: np.stack([z[..., 1] ** 2 + 0.3 * z[..., 0], z[..., 1]], -1),
        2,
    )


def bimodal(size):
    return Posterior(
        lambda t: np.logaddexp(
            math.log(0.7) + log_normal(t, -3, 0.5).sum(-1),
            math.log(0.3) + log_normal(t, 3, 0.2).sum(-1),
        ),
        lambda z: np.where(
            z[..., :1] < special.ndtri(0.7), 0.5 * z[..., 1:] - 3, 0.2 * z[..., 1:] + 3
        ),
        size + 1,
    )


def cliff():
    """Largest at an edge that the bounds do not mention."""
    return Posterior(
        lambda t: np.where(t[..., 0] >= 1, -5 * np.log(t[..., 0]), -np.inf),
        lambda z: special.ndtr(z) ** -0.25,
        1,
        (0, None),
        -math.log(4),
    )


def eight_schools():
    """The centred form: mu, tau and the effects. tau is drawn by inverting its marginal."""

    def given(tau):
        weights = 1 / (ERRORS**2 + tau**2)
        precision = weights.sum(-1, keepdims=True) + 1 / 25
        return (weights @ EFFECTS)[..., None] / precision, precision**-0.5

    def log_top(mu, tau):
        return log_normal(mu, 0, 5) + np.log(2 / (5 * np.pi * (1 + (tau / 5) ** 2)))

    grid = np.geomspace(1e-7, 1e3, 20001)[:, None]
    mean, sd = given(grid)
    logs = log_normal(EFFECTS, mean, np.hypot(ERRORS, grid)).sum(-1, keepdims=True)
    mass = (np.exp(logs + log_top(mean, grid)) * sd * grid).ravel()
    cdf = (np.cumsum(mass) - mass / 2) / mass.sum()

    def draws(z):
        tau = np.interp(special.ndtr(z[..., 1:2]), cdf, grid.ravel())
        mean, sd = given(tau)
        mu, variance = mean + sd * z[..., :1], 1 / (ERRORS**-2 + tau**-2)
        effects = variance * (EFFECTS / ERRORS**2 + mu / tau**2) + np.sqrt(variance) * z[..., 2:]
        return np.concatenate([mu, tau, effects], -1)

    def log_density(t):
        mu, tau, effects = t[..., :1], t[..., 1:2], t[..., 2:]
        each = log_normal(effects, mu, tau) + log_normal(EFFECTS, effects, ERRORS)
        return log_top(mu, tau)[..., 0] + each.sum(-1)

    return Posterior(log_density, draws, 10, [None, (0, None), *[None] * 8], -31.311347352)


POSTERIORS = {
    "beta": beta(3, 19),
    "edge": beta(0.5, 50.5),
    "cliff": cliff(),
    "banana": banana(),
    "normal_gamma": normal_gamma(),
    "gammas_8": gammas(8, 1.5),
    "student_5": student(5, 4),
    "bimodal_5": bimodal(5),
    "funnel_10": funnel(10),
    "eight_schools": eight_schools(),
    "dense_20": dense(20),
    "banded_50": banded(50),
}
