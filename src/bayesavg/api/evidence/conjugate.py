"""Exact evidence for the usual conjugate models. Each result also holds 4,000 posterior draws."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlogy

from bayesavg.api.evidence.result import Evidence
from bayesavg.api.evidence.samples import real_numbers
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import number_between, whole_number
from bayesavg.core.errors import InputError
from bayesavg.marginal import conjugate
from bayesavg.marginal.estimate import Estimate
from bayesavg.marginal.layout import Layout

__all__ = ["binomial", "exponential", "multinomial", "normal", "poisson", "regression"]

_RULES: dict[str, Callable[[Floats], Any]] = {
    "finite": np.isfinite,
    "positive and finite": lambda x: np.isfinite(x) & (x > 0),
    "finite and not negative": lambda x: np.isfinite(x) & (x >= 0),
    "whole and not negative": lambda x: np.isfinite(x) & (x >= 0) & (x == x.round()),
    "0 or 1": lambda x: (x == 0) | (x == 1),
}
_FINITE, _POSITIVE, _NOT_NEGATIVE, _COUNT, _FLAG = _RULES


def binomial(
    successes: ArrayLike, trials: ArrayLike, a: float = 1.0, b: float = 1.0, *, seed: int = 0
) -> Evidence:
    """Binomial counts that share the chance `p` ~ Beta(a, b)."""
    wins = _vector("successes", successes, _COUNT)
    losses = _vector("trials", trials, _COUNT, len(wins)) - wins
    if (losses < 0).any():
        raise InputError(f"successes cannot pass trials; got {wins[losses < 0][0]:g} successes.")
    alpha = np.array([number_between("a", a, 0), number_between("b", b, 0)])
    both = conjugate.dirichlet(np.column_stack([wins, losses]), alpha, _random(seed))
    return _result(dataclasses.replace(both, draws=np.asarray(both.draws)[:, :1]), p=())


def multinomial(counts: ArrayLike, alpha: ArrayLike = 1.0, *, seed: int = 0) -> Evidence:
    """Counts by category, or rows of them, that share the chances `p` ~ Dirichlet(alpha)."""
    table = np.atleast_2d(_array("counts", counts, _COUNT))
    if table.ndim > 2 or table.shape[1] < 2:
        raise InputError(f"counts needs a column for each category; got shape {table.shape}.")
    prior = _vector("alpha", alpha, _POSITIVE, table.shape[1])
    return _result(conjugate.dirichlet(table, prior, _random(seed)), p=prior.shape)


def poisson(
    counts: ArrayLike, shape: float, rate: float, exposure: ArrayLike = 1.0, *, seed: int = 0
) -> Evidence:
    """Poisson counts with means `rate` x exposure, under a Gamma(shape, rate) prior."""
    y = _vector("counts", counts, _COUNT)
    spans = _vector("exposure", exposure, _POSITIVE, len(y))
    constant = float((xlogy(y, spans) - gammaln(y + 1)).sum())
    found = conjugate.gamma(constant, y.sum(), spans.sum(), *_gamma(shape, rate), _random(seed))
    return _result(found, rate=())


def exponential(
    times: ArrayLike, shape: float, rate: float, observed: ArrayLike = True, *, seed: int = 0
) -> Evidence:
    """Exponential times, censored where not `observed`, whose `rate` is Gamma(shape, rate)."""
    y = _vector("times", times, _NOT_NEGATIVE)
    events = _vector("observed", observed, _FLAG, len(y)).sum()
    found = conjugate.gamma(0.0, events, y.sum(), *_gamma(shape, rate), _random(seed))
    return _result(found, rate=())


def normal(
    y: ArrayLike, sd: ArrayLike, prior_mean: float, prior_sd: float, *, seed: int = 0
) -> Evidence:
    """Normal data with known `sd`, one or one each, about `mean` ~ N(prior_mean, prior_sd²)."""
    data = _vector("y", y, _FINITE)
    sds, mean = (
        _vector("sd", sd, _POSITIVE, len(data)),
        _vector("prior_mean", prior_mean, _FINITE, 1),
    )
    root, ones = np.array([[1 / number_between("prior_sd", prior_sd, 0)]]), np.ones((len(data), 1))
    return _result(conjugate.linear(data, ones, sds, mean, root, None, _random(seed)), mean=())


def regression(
    y: ArrayLike,
    x: ArrayLike | None,
    prior_mean: ArrayLike,
    prior_precision: ArrayLike,
    shape: float,
    rate: float,
    *,
    seed: int = 0,
) -> Evidence:
    """The linear model y ~ N(x `beta`, 1 / `precision`), under the normal-gamma prior.

    Parameters
    ----------
    y, x
        The response and the design matrix. No intercept is added. None stands for an intercept
        alone, which gives normal data of unknown mean and variance.
    prior_mean, prior_precision
        `beta` is normal with this mean, and this precision times `precision`. Each may be one
        number or one for each column, and the precision may be a matrix.
    shape, rate
        Of the gamma prior on `precision`.
    seed
        For the draws.
    """
    data = _vector("y", y, _FINITE)
    design = np.ones(len(data)) if x is None else _array("x", x, _FINITE)
    if design.ndim not in (1, 2) or len(design) != len(data):
        raise InputError(f"x needs {len(data)} rows, one for each y; got shape {design.shape}.")
    design = design.reshape(len(data), -1)
    mean = _vector("prior_mean", prior_mean, _FINITE, design.shape[1])
    root, sds = _root(prior_precision, len(mean)), np.ones(len(data))
    found = conjugate.linear(data, design, sds, mean, root, _gamma(shape, rate), _random(seed))
    return _result(found, beta=mean.shape, precision=())


def _root(precision: ArrayLike, size: int) -> Floats:
    if (matrix := _array("prior_precision", precision, _FINITE)).ndim < 2:
        return np.diag(np.sqrt(_vector("prior_precision", precision, _POSITIVE, size)))
    scale = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
    if matrix.shape == (size, size) and (np.abs(matrix - matrix.T) <= 1e-8 * scale).all():
        try:
            return np.asarray(np.linalg.cholesky(matrix, upper=True), float)
        except np.linalg.LinAlgError:
            pass
    raise InputError(
        f"As a matrix, prior_precision must be {size} by {size}, symmetric and positive definite. "
        "The evidence is defined only under a proper prior."
    )


def _array(name: str, given: Any, rule: str) -> Floats:
    if not (values := real_numbers(name, given)).size:
        raise InputError(f"{name} is empty. Give at least one number.")
    if not (valid := _RULES[rule](values)).all():
        raise InputError(f"{name} must be {rule}; got {values[~valid][0]:g}.")
    return values


def _vector(name: str, given: Any, rule: str, length: int | None = None) -> Floats:
    values = _array(name, given, rule)
    if values.ndim > 1 or (length and values.size not in (1, length)):
        wanted = f"a list of {length}" if length else "a flat list"
        raise InputError(f"{name} must be one number or {wanted}; got shape {values.shape}.")
    return np.broadcast_to(values, length or values.size)


def _gamma(shape: float, rate: float) -> tuple[float, float]:
    return number_between("shape", shape, 0), number_between("rate", rate, 0)


def _random(seed: int) -> Generator:
    return np.random.default_rng(whole_number("seed", seed, 0))


def _result(estimate: Estimate, **shapes: tuple[int, ...]) -> Evidence:
    layout = Layout(tuple(shapes), tuple(shapes.values()), keyed=True)
    return Evidence.of(estimate, "exact", layout, calls=0)
