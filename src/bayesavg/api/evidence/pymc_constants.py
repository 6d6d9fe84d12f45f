"""Constants that PyMC's densities lack. A sampler never feels them, but the evidence does.

Each fault is first confirmed on a tiny case, so a release that mends it is left alone.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc
import pytensor.tensor as tensor
from numpy.random import Generator
from pymc.distributions.transforms import Ordered, _default_transform
from pytensor.tensor.random.op import RandomVariable
from scipy.special import gammaln

from bayesavg.marginal.transforms import LOG_ROOT_TWO_PI

PRIOR_DRAWS = 50_000

Shape = tuple[int, ...]


def kind(variable: Any) -> str:
    return type(variable.owner.op).__name__


def shape_of(observed: Any) -> Shape:
    return tuple(_value(observed.shape))


def missing_constant(variable: Any, shape: Shape) -> float:
    """What to add to PyMC's log density of a variable to normalise it."""
    if "LKJ" in kind(variable) and _inverts_lkj(variable):
        size, eta = map(_value, _parameters(variable)[:2])
        k, top = np.arange(1, size), eta + (size - 1) / 2
        log_integral = (k / 2 * math.log(math.pi) + gammaln(top - k / 2) - gammaln(top)).sum()
        return -2 * float(log_integral)
    if kind(variable) == "CARRV" and _drops_car_constant():
        neighbours = _value(_parameters(variable)[1]).reshape(shape[-1], -1).sum(axis=0)
        return math.prod(shape[:-1]) * float((np.log(neighbours) / 2 - LOG_ROOT_TWO_PI).sum())
    return 0.0


def _inverts_lkj(variable: Any) -> bool:
    """PyMC 5 gives a uniform correlation the density 2, for 1/2."""
    if not pymc.__version__.startswith("5."):
        return False
    if "Corr" in kind(variable):
        uniform, point = pymc.LKJCorr.dist(n=2, eta=1), [0.0]
    else:
        sd = pymc.Uniform.dist(0.5, 1.5)
        uniform = pymc.LKJCholeskyCov.dist(n=2, eta=1, sd_dist=sd, compute_corr=False)
        point = [1.0, 0.0, 1.0]
    return bool(np.isclose(_value(pymc.logp(uniform, point)), math.log(2)))


def _drops_car_constant() -> bool:
    standard_normal = pymc.CAR.dist(np.zeros(2), 1 - np.eye(2), alpha=0, tau=1)
    return bool(np.isclose(_value(pymc.logp(standard_normal, np.zeros(2))), 0).all())


def _parameters(variable: Any) -> list[Any]:
    return list(variable.owner.op.dist_params(variable.owner))


def _value(expression: Any) -> Any:
    return expression.eval(mode="FAST_COMPILE")


def is_cut(variable: Any, transform: Any) -> bool:
    """Whether the user chose a transform, and it may cover less than the prior's support."""
    return transform is not None and not _is_default(variable, transform)


def _is_default(variable: Any, transform: Any) -> bool:
    usual = _default_transform(variable.owner.op, variable)
    bounds = [getattr(getattr(each, "args_fn", None), "__code__", 0) for each in (transform, usual)]
    return type(transform) is type(usual) and bounds[0] is bounds[1]


def log_orderings(variable: Any, transform: Any, shape: Shape) -> float:
    """log K! for each vector of K alike values that the transform only orders. Otherwise NaN."""
    *before, last = getattr(transform, "transform_list", [transform])
    only_orders = (
        isinstance(last, Ordered)
        and not getattr(last, "positive", False)
        and all(_is_default(variable, each) for each in before)
    )
    operation = variable.owner.op
    are_alike = (
        isinstance(operation, RandomVariable)
        and not any([operation.ndim_supp, *operation.ndims_params])
        and all(all(each.type.broadcastable[-1:]) for each in _parameters(variable))
    )
    if shape and only_orders and are_alike:
        return math.prod(shape[:-1]) * math.lgamma(shape[-1] + 1)
    return math.nan


def count_kept(variables: Sequence[Any], transforms: Sequence[Any], rng: Generator) -> int:
    """How many of `PRIOR_DRAWS` come back through their transforms. Zero if none can be drawn."""
    kept = []
    for each, transform in zip(variables, transforms, strict=True):
        back = transform.backward(transform.forward(each, *each.owner.inputs), *each.owner.inputs)
        kept.append((tensor.abs(back - each) <= 1e-6 * (1 + tensor.abs(each))).all())
    try:
        with np.errstate(all="ignore"):
            return int(pymc.draw(tensor.stack(kept).all(), PRIOR_DRAWS, random_seed=rng).sum())
    except NotImplementedError:
        return 0
