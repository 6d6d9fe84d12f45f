"""Local modes of the posterior, with their rough masses, by variational Bayes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.jumps.mixtures.draws import Draws
from bayesavg.jumps.mixtures.prior import MixturePrior

_MOST_ITERATIONS, _SETTLED = 30, 0.2


class Mode(NamedTuple):
    log_mass: float
    mixture: Draws
    rate: Floats

    @property
    def k(self) -> int:
        return len(self.mixture.mass)


class _Moments(NamedTuple):
    """Of each component's share of the points."""

    size: Floats
    mean: Floats
    scatter: Floats


@dataclass(frozen=True)
class Search:
    points: Floats
    least_variance: Floats
    prior: MixturePrior
    log_prior: Floats

    @property
    def shapes(self) -> tuple[float, float]:
        return self.prior.shapes(self.points.shape[1])

    def seeded(self, k: int, random: np.random.Generator) -> Mode:
        """Components on well separated points, by k-means++."""
        points, centres = self.points, [random.choice(self.points)]
        squares = (points - centres[0]) ** 2
        while len(centres) < k:
            far = squares.sum(axis=1) + 1e-30
            centres.append(random.choice(points, p=far / far.sum()))
            new = (points - centres[-1]) ** 2
            squares = np.where((new.sum(axis=1) < far)[:, None], new, squares)
        variance = squares.mean(axis=0) + 1e-4 * points.var(axis=0) + 2 * self.least_variance
        roots = np.tile(np.diag(variance**0.5), (k, 1, 1))
        mixture = Draws(np.array([k]), np.ones(k), np.array(centres), roots)
        return Mode(-math.inf, mixture, self.shapes[0] * variance)

    def improved(self, mode: Mode) -> Mode:
        last = -math.inf
        for _ in range(_MOST_ITERATIONS):
            mode = self._fitted(self._shares(mode), mode.rate)
            if abs(mode.log_mass - last) < _SETTLED:
                break
            last = mode.log_mass
        return mode

    def merged(self, mode: Mode) -> Mode:
        """With the two components joined that lose least by it."""
        shares = self._shares(mode)
        each = count, mean, scatter = self._moments(shares)
        i, j = np.triu_indices(mode.k, 1)
        total, gap = count[i] + count[j], mean[j] - mean[i]
        between = (count[i] * count[j] / total)[:, None, None] * gap[:, None] * gap[..., None]
        centre = mean[i] + gap * (count[j] / total)[:, None]
        joined = _Moments(total, centre, scatter[i] + scatter[j] + between)
        apart = self._log_marginals(each, mode.rate) + _entropy(shares)
        gains = self._log_marginals(joined, mode.rate) + _entropy(shares[i] + shares[j])
        best = np.argmax(gains - apart[i] - apart[j])
        shares[i[best]] += shares[j[best]]
        return self._fitted(np.delete(shares, j[best], axis=0), mode.rate)

    def _shares(self, mode: Mode) -> Floats:
        return np.hstack([mode.mixture.memberships(x) for x in mode.mixture.chunks(self.points)])

    def _moments(self, shares: Floats) -> _Moments:
        count = shares.sum(axis=1) + 1e-9
        mean = shares @ self.points / count[:, None]
        offsets = (self.points - centre for centre in mean)
        scatter = np.array([(z.T * share) @ z for z, share in zip(offsets, shares, strict=True)])
        return _Moments(count, mean, scatter)

    def _fitted(self, shares: Floats, rate: Floats) -> Mode:
        (shape, rate_shape), k = self.shapes, len(shares)
        each = count, mean, scatter = self._moments(shares)
        posterior_shape = shape + np.maximum(count - 1, 0)[:, None, None] / 2
        covariance = (np.diag(rate) + scatter / 2) / posterior_shape
        precision = np.linalg.inv(covariance).diagonal(0, 1, 2).sum(axis=0) + self.prior.rate_rate
        rate = np.maximum((rate_shape + k * shape) / precision, shape * self.least_variance)
        weight = k * self.prior.concentration
        log_mass = (
            (self._log_marginals(each, rate) + _entropy(shares)).sum()
            + (rate_shape * np.log(rate) - self.prior.rate_rate * rate).sum()
            - len(rate) / 2 * math.log(rate_shape + k * shape)
            + math.lgamma(weight)
            - math.lgamma(weight + len(self.points))
            + math.lgamma(k + 1)
            + self.log_prior[k]
        )
        mixture = Draws(
            np.array([k]), count, mean, np.asarray(np.linalg.cholesky(covariance), float)
        )
        return Mode(log_mass, mixture, rate)

    def _log_marginals(self, moments: _Moments, rate: Floats) -> Floats:
        """Of each component's points, with the prior on its mean taken as locally flat."""
        from scipy.special import gammaln, multigammaln

        (shape, _), d, prior = self.shapes, len(rate), self.prior
        count = np.maximum(moments.size, 1)
        posterior_shape = shape + (count - 1) / 2
        return np.asarray(
            shape * np.log(rate).sum()
            - posterior_shape * np.linalg.slogdet(np.diag(rate) + moments.scatter / 2)[1]
            + multigammaln(posterior_shape, d)
            - multigammaln(shape, d)
            - d / 2 * (count * math.log(2 * math.pi) + np.log(count * prior.mean_sd**2))
            - (moments.mean**2).sum(axis=1) / (2 * prior.mean_sd**2)
            + gammaln(prior.concentration + count)
            - gammaln(prior.concentration)
        )


def _entropy(shares: Floats) -> Floats:
    return np.asarray(-np.vecdot(shares, np.log(shares + 1e-300)))
