"""A map from a posterior to nearly standard normal noise, fitted to its draws.

Each parameter is regressed on those before it. Its mean may bend with them, and its spread may
follow them, as in a hierarchical model. A last monotone map shapes each residual. Only terms that
the draws clearly support are kept, since each fitted number costs the bridge some variance.
Arrays are (parameter, draw) inside, and (draw, parameter) outside.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from bayesavg.core.arrays import Floats, Ints
from bayesavg.marginal.bends import Bends
from bayesavg.marginal.transforms import log_standard_normal
from bayesavg.marginal.triangular import log_size, solve

_LINEAR_SCORE, _CURVED_SCORE = 3.0, 4.0
"""In standard errors, how clear a term must be."""
_MOST_CURVED_TERMS = 4
_ROUNDS = 5
_FEATURE_REACH = 6.0
"""Beyond so many standard deviations, curves and spreads stay as they are."""


@dataclass(frozen=True, slots=True)
class _Curve:
    """What one parameter's mean and log spread take from `_features` of those before it."""

    row: int
    features: Ints
    mean: Floats
    log_spread: Floats

    def at(self, features: Floats) -> tuple[Floats, Floats]:
        chosen = features[self.features]
        return self.mean @ chosen, self.log_spread @ chosen


@dataclass(frozen=True, slots=True)
class Warp:
    centre: Floats
    scale: Floats
    order: Ints
    residual: Floats
    """Lower triangular: takes the standardised parameters to their linear residuals."""
    curves: tuple[_Curve, ...] = ()
    bends: Bends | None = None

    @classmethod
    def normal(cls, draws: Floats) -> "Warp":
        """The normal distribution with the draws' mean and covariance."""
        centre, scale, x = _standardise(draws)
        return cls(centre, scale, np.arange(len(x)), _whitener(x @ x.T / x.shape[1]))

    @classmethod
    def fit(cls, draws: Floats, effective_size: float) -> "Warp":
        centre, scale, x = _standardise(draws)
        correlation = x @ x.T / x.shape[1]
        order = _causes_first(x, correlation, effective_size)
        x, correlation = x[order], correlation[np.ix_(order, order)]
        residual = _sparse_whitener(correlation, effective_size)
        noise, features, curves = residual @ x, _features(x), []
        for row, chosen in _curved_rows(features, noise, effective_size):
            residual[row], curve, noise[row] = _fit_curve(x, features, residual, row, chosen)
            curves.append(curve)
        return cls(centre, scale, order, residual, tuple(curves), Bends.fit(noise, effective_size))

    def log_density(self, points: Floats) -> Floats:
        return self.to_noise(points)[1]

    def to_noise(self, points: Floats) -> tuple[Floats, Floats]:
        """The noise behind each point, and the point's log density."""
        x = ((points - self.centre) / self.scale).T[self.order]
        noise, stretch = self.residual @ x, np.zeros(len(points))
        features = _features(x) if self.curves else x
        for curve in self.curves:
            mean, log_spread = curve.at(features)
            noise[curve.row] = (noise[curve.row] - mean) * np.exp(-log_spread)
            stretch += log_spread
        if self.bends:
            noise, bent = self.bends.undo(noise)
            stretch += bent
        return noise.T, self._log_density(noise, stretch)

    def from_noise(self, noise: Floats) -> tuple[Floats, Floats]:
        """The point for each row of standard normal noise, and its log density."""
        x, stretch = self.bends.apply(noise.T) if self.bends else (noise.T.copy(), 0.0)
        features, done = np.ones((2 * len(x) + 1, len(noise))), 0
        for curve in (*self.curves, None):
            rows = slice(done, curve.row if curve else len(x))
            known = x[rows] - self.residual[rows, :done] @ x[:done]
            x[rows] = _inverse(self.residual[rows, rows]) @ known
            if curve:
                features[2 * done + 1 : 2 * curve.row + 1] = _features(x[rows])[1:]
                mean, log_spread = curve.at(features)
                x[curve.row] = mean + x[curve.row] * np.exp(log_spread)
                stretch, done = stretch + log_spread, curve.row
        points = self.centre + self.scale * x[np.argsort(self.order)].T
        return points, self._log_density(noise.T, stretch)

    def _log_density(self, noise: Floats, stretch: Floats | float) -> Floats:
        log_volume = np.log(self.scale).sum() - np.log(self.residual.diagonal()).sum()
        return np.asarray(log_standard_normal(noise.T) - stretch - log_volume)


def _standardise(draws: Floats) -> tuple[Floats, Floats, Floats]:
    x = np.array(draws.T, order="C")
    centre, scale = x.mean(axis=1), x.std(axis=1)
    return centre, scale, (x - centre[:, None]) / scale[:, None]


def _inverse(triangle: Floats) -> Floats:
    identity = np.eye(len(triangle))
    return np.asarray(solve_triangular(triangle, identity, lower=True, check_finite=False))


def _whitener(correlation: Floats) -> Floats:
    return _inverse(np.asarray(np.linalg.cholesky(correlation), float))


def _sparse_whitener(correlation: Floats, size: float) -> Floats:
    """Each regression keeps its clear terms alone, unless Akaike's criterion prefers them all."""
    whitener = _whitener(correlation)
    variances = np.cumsum(whitener**2, axis=0)
    for row, full in enumerate(whitener[1:], 1):
        clear = full[:row] ** 2 * max(size - row, 1) > _LINEAR_SCORE**2 * variances[row - 1, :row]
        if not clear.all():
            kept = np.flatnonzero(clear)
            slopes = np.linalg.solve(correlation[kept[:, None], kept], correlation[kept, row])
            variance = max(1 - slopes @ correlation[kept, row], 1e-300)
            loss = max(size - row, 1) * (variance * full[row] ** 2 - 1)
            if loss < 2 * (row - len(kept)) + 2:
                full[:], full[kept], full[row] = 0, -slopes, 1
                full /= math.sqrt(variance)
    return whitener


def _features(x: Floats) -> Floats:
    """A row of ones, and then each parameter followed by its square."""
    features = np.empty((2 * len(x) + 1, x.shape[1]))
    features[0] = 1
    np.clip(x, -_FEATURE_REACH, _FEATURE_REACH, out=features[1::2])
    np.square(features[1::2], out=features[2::2])
    return features


def _unit_rows(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=1, keepdims=True)
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred) + 1e-300)[:, None]
    return np.asarray(centred)


def _dependence(features: Floats, noise: Floats, size: float) -> Floats:
    """The clear squared correlations of each feature with each residual, or with its size."""
    unit = _unit_rows(features[1:])
    shared = (unit @ _unit_rows(log_size(noise)).T) ** 2
    shared[1::2] = np.maximum(shared[1::2], (unit[1::2] @ _unit_rows(noise).T) ** 2)
    return np.where(shared * size > _CURVED_SCORE**2, shared, 0)


def _causes_first(x: Floats, correlation: Floats, size: float) -> Ints:
    """An order in which parameters that set others' spreads or curves come before them."""
    whitener = _whitener(correlation)
    precision = whitener.T @ whitener
    given_the_rest = precision / np.sqrt(precision.diagonal())[:, None] @ x
    by_feature = _dependence(_features(x), given_the_rest, size)
    explains = np.maximum(by_feature[::2], by_feature[1::2])
    return np.argsort((explains.T - explains).sum(axis=1), kind="stable")


def _curved_rows(features: Floats, noise: Floats, size: float) -> list[tuple[int, Ints]]:
    """The rows that need a curve, each with the features to build it from."""
    rows = []
    for row, shared in enumerate(_dependence(features, noise, size).T):
        strength = shared[: 2 * row].reshape(-1, 2).max(axis=1, initial=0)
        if strength.any():
            best = np.argsort(-strength)[:_MOST_CURVED_TERMS]
            best = best[strength[best] > strength.max() / 4]
            rows.append((row, np.concatenate([[0], 2 * best + 1, 2 * best + 2])))
    return rows


def _fit_curve(
    x: Floats, features: Floats, residual: Floats, row: int, chosen: Ints
) -> tuple[Floats, _Curve, Floats]:
    """Fit the mean by weighted least squares, and the spread to its residuals, in turn."""
    is_square = chosen % 2 == 0
    parents = np.union1d(np.flatnonzero(residual[row, :row]), chosen[~is_square] // 2)
    for_spread = features[chosen]
    for_mean = np.concatenate([x[parents], for_spread[is_square]])
    projection = solve(for_spread @ for_spread.T, np.eye(len(chosen)))
    log_spread, noise = np.zeros(len(chosen)), residual[row] @ x
    log_spread[0] = -math.log(residual[row, row])
    for _ in range(_ROUNDS):
        log_spread += projection @ (for_spread @ log_size(noise))
        weight = np.exp(-log_spread @ for_spread)
        weighted = for_mean * weight
        slopes = solve(weighted @ weighted.T, weighted @ (weight * x[row]))
        noise = weight * x[row] - slopes @ weighted
    log_spread[0] += math.log(spread := float(noise.std()))
    linear, mean = np.zeros(len(x)), np.zeros(len(chosen))
    linear[row], linear[parents] = 1, -slopes[: len(parents)]
    mean[is_square] = slopes[len(parents) :]
    return linear, _Curve(row, chosen, mean, log_spread), noise / spread
