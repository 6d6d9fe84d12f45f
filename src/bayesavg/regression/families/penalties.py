"""Turns a normal spike-and-slab prior into a penalised least-squares problem."""

import math
from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import r_factor
from bayesavg.priors.coefficients import CoefficientPrior
from bayesavg.priors.slabs import SSVS, NormalGamma
from bayesavg.regression.families.aliasing import ALIASED_BELOW
from bayesavg.regression.families.gaussian import Gaussian, Penalty, Spike


def penalise(family: Gaussian, prior: CoefficientPrior) -> Gaussian:
    if isinstance(prior, NormalGamma):
        return _normal_gamma(family, prior)
    return _two_normals(family, prior) if isinstance(prior, SSVS) else family


def _normal_gamma(family: Gaussian, prior: NormalGamma) -> Gaussian:
    n = family.dimensions.rows
    total = 1 + float(((family.flat_rows[1:, -1] / family.lengths[-1]) ** 2).sum())
    squares = prior.nu * prior.lam * total / (n - 1)
    flat_rows = family.flat_rows.copy()
    flat_rows[0] *= math.sqrt(1 + 1 / n)  # The intercept's prior is one more row, at the means.
    penalty = Penalty(prior.precision(n), squares / (1 + squares))
    widened = replace(family, flat_rows=flat_rows, penalty=penalty, unpenalised=family)
    return _rescale_response(widened, math.sqrt(1 + squares), penalty.response)


def _two_normals(family: Gaussian, prior: SSVS) -> Gaussian:
    """A slope is a spike's draw plus, if it is in, a wider one. The spikes are projected out."""
    p, every = len(family.x), np.arange(len(family.x))
    roots = family.roots(every[:, None], every) + 1e-9 * np.eye(p)  # Defined even for constants.
    data = np.column_stack([family.x.T, family.x.T, family.y])
    triangle = r_factor(np.vstack([data, np.pad(prior.ratio * roots, [(0, 0), (0, p + 1)])]))
    x, y = triangle[p:, p:-1].T.copy(), triangle[p:, -1]
    length = float(np.linalg.norm(y))
    spike = Spike(triangle[:p, :p], triangle[:p, p:-1], triangle[:p, -1] / length)
    penalty = Penalty(prior.precision(family.dimensions.rows), 0.0)
    projected = replace(family, x=x, y=y, penalty=penalty, spike=spike, unpenalised=family)
    return _rescale_response(projected, length, 0.0)


def _rescale_response(family: Gaussian, length: float, floor: float) -> Gaussian:
    lengths = np.append(family.lengths[:-1], family.lengths[-1] * length)
    least = max(family.least_unexplained / max(length**2, 1.0), 0.999 * floor)
    # A proper prior tells dependent columns apart, so only those with no prior spread are lost.
    lost = np.flatnonzero(family.own_roots[0] ** 2 < ALIASED_BELOW)
    return replace(
        family, y=family.y / length, lengths=lengths, least_unexplained=least, aliased_columns=lost
    )
