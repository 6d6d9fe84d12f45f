"""Fits models, and gives each as many nodes for g as its weight deserves."""

import numpy as np
from numpy.polynomial import chebyshev

from bayesavg.core import student
from bayesavg.core.arrays import Floats, Ints
from bayesavg.priors.coefficients import CoefficientPrior, Dimensions, MixtureOverG
from bayesavg.priors.evidence import posterior_nodes
from bayesavg.regression.families.family import AnyFits
from bayesavg.regression.mixture_kernel import SHARE, Components
from bayesavg.regression.search.problem import Problem

_RANKS, _NODES = (64, 512, 4096, 16384), (24, 12, 7, 5, 3)
"""The most nodes, by a model's rank."""
_TOLERANCE, _ROUGHEST = 1e-5, 1e-2
"""Bounds on the error of a distribution function: of the whole mixture, and of any one model."""
_KNOTS, _KNOT_TOLERANCE = chebyshev.chebpts1(24), 1e-8
_NORMAL_DF = 1e8
_DRAWN = 0
_GOLDEN = (5**0.5 - 1) / 2


def components(
    problem: Problem,
    fits: AnyFits,
    ranks: Ints,
    weight: Floats,
    variance: Floats,
    most_nodes: int | None,
) -> list[Components]:
    """`fits` are of the models with these `ranks`. `weight` and `variance` cover all models."""
    sizes, parts = np.ones_like(ranks), []
    if isinstance(problem.scorer.prior, MixtureOverG) and fits.k:
        tolerance = np.minimum(_TOLERANCE / (len(weight) * weight[ranks]), _ROUGHEST)
        most = np.take(_NODES, np.digitize(ranks, _RANKS))
        sizes = np.minimum(most, _nodes_needed(problem, fits, tolerance))
        sizes[variance[ranks] > 0] = _DRAWN
        sizes = np.where(ranks < _RANKS[0], _NODES[0], sizes).clip(max=most_nodes or _NODES[0])
    constants = student.constants(min(float(problem.evidence(fits.k).df[fits.k]), _NORMAL_DF))
    for size in np.unique(sizes).tolist():
        at, own = ranks[sizes == size], fits.take(sizes == size)
        nodes = _nodes(problem, own, size) if size != _DRAWN else _drawn_node(problem, own, at)
        arrays = [own.columns, own.inverse, own.effects, weight[at], variance[at]]
        arrays += [nodes, constants, own.dispersion]
        parts.append(Components._make([*map(np.ascontiguousarray, arrays), own.unshrunk]))
    return parts


def _nodes_needed(problem: Problem, fits: AnyFits, tolerance: Floats) -> Ints:
    """From the error of a Gauss rule for r = 1/(1 + g), whose posterior is about gamma.

    `swing` bounds the variance that r gives to any function's location and scale, in its own sds.
    """
    odds, df = fits.odds, problem.family.dimensions.df
    _, r, r_squared = problem.evidence(fits.k).look_up(fits.k, odds)
    spread, kept = np.maximum(r_squared - r**2, 0), np.maximum(1 - r, 1e-12)
    swing = np.minimum(spread * (df * odds / kept + odds**2 + kept**-2), 2)
    growth = 1 + np.arange(_NODES[1])[:, None] * spread / np.maximum(r**2, 1e-100)
    is_enough = np.cumprod(np.minimum(swing / 2 * growth, 1), axis=0) <= tolerance
    counts = np.array([1, 2, *_NODES[::-1]])
    return np.asarray(counts[np.searchsorted(counts, 1 + np.count_nonzero(~is_enough, axis=0))])


def _nodes(problem: Problem, fits: AnyFits, size: int) -> Floats:
    """See `Components.nodes`."""
    k, evidence = fits.k, problem.evidence(fits.k)
    if size > 1:
        prior, data = problem.scorer.prior, problem.family.dimensions
        r, shares = _nodes_for_g(prior, data, k, fits.odds, size)
    else:
        r = evidence.look_up(k, fits.odds)[1].clip(0, 1)[:, None]
        r[r > 1 - 1e-12], shares = 1.0, np.ones_like(r)  # Empirical Bayes chose g = 0.
    return np.stack([shares, 1 - r, fits.squared_scale(r, evidence)], axis=-1)


def _drawn_node(problem: Problem, fits: AnyFits, ranks: Ints) -> Floats:
    """A model that was drawn at random also draws one of two nodes, which adds little error."""
    pair = _nodes(problem, fits, 2)
    is_second = ranks * _GOLDEN % 1 >= pair[:, 0, SHARE]
    node = np.where(is_second[:, None, None], pair[:, 1:], pair[:, :1])
    node[..., SHARE] = 1.0
    return node


def _nodes_for_g(
    prior: CoefficientPrior, data: Dimensions, k: int, odds: Floats, size: int
) -> tuple[Floats, Floats]:
    """Nodes and weights are smooth in the odds, so for many models they are interpolated."""
    places = np.log1p(data.df * odds)
    if len(odds) > 8 * len(_KNOTS) and (reach := np.ptp(places) / 2) > 0:
        middle = places.min() + reach
        known = posterior_nodes(prior, data, k, np.expm1(middle + reach * _KNOTS) / data.df, size)
        series = chebyshev.chebfit(_KNOTS, np.log(np.hstack(known).clip(1e-300)), len(_KNOTS) - 1)
        if np.abs(series[-3:]).max() < _KNOT_TOLERANCE:
            terms = chebyshev.chebvander((places - middle) / reach, len(_KNOTS) - 1)
            r, shares = np.hsplit(np.exp(terms @ series).clip(max=1), 2)
            return r, shares / shares.sum(axis=1, keepdims=True)
    return posterior_nodes(prior, data, k, odds, size)
