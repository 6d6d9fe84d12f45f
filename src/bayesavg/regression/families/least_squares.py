"""Least-squares results for many models at once, and linear functions of coefficients."""

from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.priors.evidence import Evidence, variance_factor


class Linear(NamedTuple):
    """Linear functions of the coefficients: centre + scale * (slopes . b + sigma flat . z).

    b holds the candidate coefficients in working units. The standard normals z stand for the flat
    coefficients and, last, for a new observation's error.
    """

    centre: Floats
    scale: Floats
    flat: Floats
    slopes: Floats

    def take(self, rows: Bools | Ints | slice) -> "Linear":
        return Linear._make(part[rows] for part in self)

    @property
    def flat_variance(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", self.flat, self.flat))


class Moments(NamedTuple):
    """The posterior within each of several models."""

    noise: Floats
    mean: Floats
    covariance: Floats


class Fits(NamedTuple):
    """Least squares for models with the same number of columns."""

    columns: Ints
    inverse: Floats
    """R^-1, for each model's QR factor R."""
    effects: Floats
    """Q'y."""
    unexplained: Floats
    log_determinant: Floats
    """Of the cross-products, with each term's columns orthonormalised."""
    aliased: Bools

    def take(self, rows: Bools | Ints) -> "Fits":
        return Fits._make(part[rows] for part in self)

    @property
    def k(self) -> int:
        return int(self.columns.shape[1])

    @property
    def unshrunk(self) -> int:
        return 0

    @property
    def dispersion(self) -> Floats:
        """Empty, since sigma is integrated over."""
        return np.zeros(0)

    @property
    def odds(self) -> Floats:
        return (1 - self.unexplained) / self.unexplained

    def squared_scale(self, r: Floats, evidence: Evidence) -> Floats:
        """Of sigma, by (model, node), given r = 1/(1 + g)."""
        u = self.unexplained[:, None]
        return np.asarray((u + r * (1 - u)) / evidence.df[self.k])

    @property
    def estimates(self) -> Floats:
        return np.asarray(np.einsum("mij,mj->mi", self.inverse, self.effects))

    def log_bf(self, evidence: Evidence) -> Floats:
        by_fit = evidence.score(self.columns.shape[1], self.unexplained)[0]
        return by_fit + evidence.determinant * self.log_determinant

    def moments(self, evidence: Evidence) -> Moments:
        k, u, b = self.columns.shape[1], self.unexplained, self.estimates
        _, r, r_squared = evidence.score(k, u)
        factor = variance_factor.py_func(u, r, r_squared) * evidence.inverse_df[k]  # type: ignore[attr-defined]
        covariance = factor[:, None, None] * (self.inverse @ self.inverse.mT)
        covariance += np.maximum(r_squared - r**2, 0)[:, None, None] * b[:, :, None] * b[:, None, :]
        noise = (u + r * (1 - u)) * evidence.inverse_df[k]
        return Moments(noise, (1 - r)[:, None] * b, covariance)
