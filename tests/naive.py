"""A slow, obvious twin of the linear analysis: every model is fitted from the raw rows."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

LOG_G = np.arange(-32, 75, 0.125)


def simulate(seed, rows, columns, signal=(1.0, 0.5), correlation=0.4):
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, columns)) + correlation * random.standard_normal((rows, 1))
    y = 2 + x[:, : len(signal)] @ signal + random.standard_normal(rows)
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(columns)]).assign(y=y)


def nodes_of_g(prior, n, k0, k, u):
    """Values of g, and the log prior mass of each."""
    g, log_step = np.exp(LOG_G), LOG_G + math.log(0.125)
    if prior == "zellner-siow":
        return g, 0.5 * math.log(n / 2 / math.pi) - 1.5 * LOG_G - n / 2 / g + log_step
    if prior == "hyper-g":
        return g, math.log(0.5) - 1.5 * np.log1p(g) + log_step
    if prior == "hyper-g-n":
        return g, math.log(0.5 / n) - 1.5 * np.log1p(g / n) + log_step
    if prior == "robust":
        c = (n + 1) / (k + k0)
        return c - 1 + g, math.log(0.5 * math.sqrt(c)) - 1.5 * np.log(c + g) + log_step
    if prior == "eb-local":
        f = (1 - u) / k / (u / (n - k0 - k)) if k else 0
        return np.array([max(f - 1, 0)]), np.zeros(1)
    return np.array([float(prior)]), np.zeros(1)


@dataclass
class Model:
    terms: tuple
    columns: list
    log_bf: float
    df: float
    # By node of g: probability, shrinkage, and the squared scale of sigma.
    share: np.ndarray
    shrinkage: np.ndarray
    scale: np.ndarray
    estimate: np.ndarray
    flat_estimate: np.ndarray
    flat_covariance: np.ndarray
    covariance: np.ndarray


def fit_model(terms, columns, flat, x, y, prior):
    """`x` includes the intercept. `flat` and `columns` index it."""
    (n, p), k0, k = x.shape, len(flat), len(columns)
    unit = x[:, flat + columns] / np.maximum(np.linalg.norm(x[:, flat + columns], axis=0), 1e-300)
    if np.linalg.matrix_rank(unit, tol=1e-8) < k0 + k:
        return None
    pieces = []
    for chosen in (flat, flat + columns):
        inverse = np.zeros((p, n))
        inverse[chosen] = np.linalg.pinv(x[:, chosen])
        pieces += [inverse @ y, inverse @ inverse.T, np.sum((y - x @ (inverse @ y)) ** 2)]
    b0, v0, total, b, v, residual = pieces
    u, m = residual / total, n - k0
    if prior in ("bic", "aic", "aicc"):
        size = np.array([k, 0]) + k0 + 1
        penalty = {
            "bic": size * math.log(n),
            "aic": 2 * size,
            "aicc": 2 * size * n / (n - size - 1),
        }
        log_bf = -n / 2 * math.log(u) + np.diff(penalty[prior])[0] / 2
        nodes = m - k, np.ones(1), np.ones(1), np.array([residual / (m - k)])
    else:
        g, log_mass = nodes_of_g(prior, n, k0, k, u)
        logs = log_mass + (m - k) / 2 * np.log1p(g) - m / 2 * np.log1p(g * u)
        log_bf = special.logsumexp(logs)
        g, logs = g[logs > log_bf - 32], logs[logs > log_bf - 32]
        nodes = m, np.exp(logs - log_bf), g / (1 + g), total * (1 + g * u) / (1 + g) / m
    return Model(terms, columns, log_bf, *nodes, b, b0, v0, v)


class Average:
    """`columns` maps each candidate term to its columns. `model_prior` takes a set of terms."""

    def __init__(self, y, columns, prior, model_prior=lambda terms: 1, flat=(), weights=None):
        blocks = [np.ones(len(y)), *flat, *columns.values()]
        blocks = [np.reshape(np.asarray(each, float), (len(y), -1)) for each in blocks]
        ends = np.cumsum([each.shape[1] for each in blocks])
        place = dict(zip(columns, itertools.pairwise(ends[len(flat) :]), strict=True))
        root = np.sqrt(np.ones(len(y)) if weights is None else np.asarray(weights))
        self.x, self.terms = np.hstack(blocks), list(columns)
        x, y, base = self.x * root[:, None], np.asarray(y) * root, list(range(ends[len(flat)]))
        self.models, masses = [], []
        for size in range(len(columns) + 1):
            for terms in itertools.combinations(columns, size):
                chosen = [j for term in terms for j in range(*place[term])]
                if (mass := model_prior(set(terms))) and (
                    model := fit_model(terms, chosen, base, x, y, prior)
                ):
                    self.models.append(model)
                    masses.append(mass)
        self.prior = np.array(masses) / np.sum(masses)
        logs = np.log(self.prior) + [model.log_bf for model in self.models]
        self.log_bayes_factor = special.logsumexp(logs)
        self.probability = np.exp(logs - self.log_bayes_factor)
        self.present = np.array([[t in model.terms for t in columns] for model in self.models])
        self.inclusion = self.probability @ self.present

    def components(self, row, noise=0.0, given=None):
        """The weight, location, scale and df of each t in the posterior of row . coefficients."""
        parts = []
        for probability, model in zip(self.probability, self.models, strict=True):
            if given is None or given in model.terms:
                s, flat = model.shrinkage, row @ model.flat_covariance @ row
                location = (1 - s) * (row @ model.flat_estimate) + s * (row @ model.estimate)
                spread = noise + (1 - s) * flat + s * (row @ model.covariance @ row)
                columns = probability * model.share, location, np.sqrt(model.scale * spread)
                parts.append(np.column_stack([*columns, np.full(len(s), model.df)]))
        weight, *rest = np.vstack(parts).T
        return weight / weight.sum(), *rest

    def describe(self, row, noise=0.0, given=None, level=None):
        """Mean and sd; with a level, also the interval and the probability of each sign."""
        weight, location, scale, df = self.components(np.asarray(row, float), noise, given)
        mean = weight @ location
        sd = math.sqrt(weight @ ((location - mean) ** 2 + scale**2 * df / (df - 2)))
        if level is None:
            return [mean, sd]

        def cdf(x):
            return weight @ special.stdtr(df, (x - location) / np.maximum(scale, 1e-200))

        ends = [
            optimize.brentq(
                lambda x, p=p: cdf(x) - p, mean - 50 * sd, mean + 50 * sd, xtol=1e-10 * sd
            )
            for p in ((1 - level) / 2, (1 + level) / 2)
        ]
        return [mean, sd, *ends, cdf(-1e-100), 1 - cdf(1e-100)]

    def log_density(self, row, y, noise=1.0):
        weight, location, scale, df = self.components(np.asarray(row, float), noise)
        return special.logsumexp(stats.t.logpdf(y, df, location, scale), b=weight)

    def coefficients(self):
        return np.array([self.describe(row) for row in np.eye(self.x.shape[1])])
