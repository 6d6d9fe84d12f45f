"""A PyMC model as a density for its trace, in the free coordinates that PyMC itself samples."""

import dataclasses
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesavg.api.evidence import pymc_constants as constants
from bayesavg.api.evidence import samples
from bayesavg.api.evidence.densities import Density
from bayesavg.api.evidence.pymc_constants import Shape, kind
from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.marginal.calls import LogFunction
from bayesavg.marginal.estimate import Estimate, not_converged
from bayesavg.marginal.layout import Layout
from bayesavg.marginal.piles import over_share
from bayesavg.marginal.transforms import spans

_IMPROPER = ("FlatRV", "HalfFlatRV", "ICARRV")
_LEAST_KEPT = 25
_LOCK = threading.Lock()
"""A compiled PyTensor function keeps its arguments in itself, so threads must take turns."""


class PymcDensity(Density):
    """`function` is the log likelihood of the free coordinates, and `decode` adds their prior."""

    is_likelihood = True

    def __init__(self, trace: Any, model: Any, rng: Generator) -> None:
        self._model, self._rng, self._variables = model, rng, list(model.free_RVs)
        _check_priors(self._variables)
        self.sample = _read(trace, [each.name for each in self._variables])
        shapes, transforms = self.sample.layout.shapes, model.rvs_to_transforms
        self._forward = _Compiled(model, self._variables, shapes, self._freed())
        try:
            free_shapes = [np.shape(each) for each in self._forward.parts(self.sample.rows[0])]
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(f"The trace does not fit this model's shapes: {error}") from None
        inputs = [model.rvs_to_values[each] for each in self._variables]
        of_prior = sum(map(constants.missing_constant, self._variables, shapes, strict=True))
        of_data = sum(
            constants.missing_constant(each, constants.shape_of(model.rvs_to_values[each]))
            for each in model.observed_RVs
        )
        self._prior = _Compiled(model, inputs, free_shapes, [model.varlogp + of_prior])
        likelihood = _Compiled(model, inputs, free_shapes, [model.datalogp + of_data])
        names = tuple(each.name for each in inputs)
        layout = Layout(names, tuple(free_shapes), keyed=False)
        self.function = LogFunction(likelihood.log_densities, layout, vectorized=True)
        is_angle = [getattr(transforms[each], "name", "") == "circular" for each in self._variables]
        self._angles = np.repeat(is_angle, [math.prod(shape) for shape in free_shapes])

    def encode(self, values: Floats) -> Floats:
        free = self._forward(values)
        if not (inside := np.isfinite(free).all(axis=1)).all():
            raise InputError(
                f"The draw {self.sample.show(int(inside.argmin()))} is on or outside the model's "
                "bounds. Check that the trace was sampled from this model."
            )
        return free

    def decode(self, free: Floats) -> tuple[Floats, Floats]:
        logs = self._prior.log_densities(free)
        # An angle's density repeats along the line, and must count once.
        logs[(np.abs(free[:, self._angles]) > math.pi).any(axis=1)] = -math.inf
        return free, logs

    def log_prior(self, values: Floats) -> Floats:
        raise InputError('Chib\'s method needs a density function. Use method="bridge" with PyMC.')

    def examples(self) -> Floats:
        return self.encode(self.sample.rows[:4])

    def piles(self) -> None:
        """`encode` refuses a draw on a bound."""

    def adjust(self, estimate: Estimate) -> Estimate:
        """Scale the prior to integrate to one, and say where that cannot be known."""
        transforms = self._model.rvs_to_transforms
        shapes = dict(zip(self._variables, self.sample.layout.shapes, strict=True))
        if cut := [each for each in self._variables if constants.is_cut(each, transforms[each])]:
            exact = sum(constants.log_orderings(x, transforms[x], shapes[x]) for x in cut)
            if math.isnan(exact):  # One cut may depend on another, so all are measured together.
                estimate = self._renormalised(estimate, cut)
            else:
                estimate = _rescaled(estimate, cut, -exact, 0.0)
        return _noting(estimate, *_doubts(self._model))

    def _check_continuous(self) -> None:
        """The model has said so. A matrix may rightly hold constants that its transform drops."""

    def _freed(self) -> list[Any]:
        transforms = [self._model.rvs_to_transforms[each] for each in self._variables]
        return [
            each if transform is None else transform.forward(each, *each.owner.inputs)
            for each, transform in zip(self._variables, transforms, strict=True)
        ]

    def _renormalised(self, estimate: Estimate, cut: list[Any]) -> Estimate:
        """A transform may cut a prior without rescaling it. Prior draws measure the share kept."""
        transforms = [self._model.rvs_to_transforms[each] for each in cut]
        if (kept := constants.count_kept(cut, transforms, self._rng)) == constants.PRIOR_DRAWS:
            return estimate
        if kept < _LEAST_KEPT:
            reason = (
                f"the transform of {quoted(each.name for each in cut)} cuts its prior, by a share "
                "that prior draws could not measure. Use a prior that needs no such transform."
            )
            return _noting(estimate, not_converged(reason))
        share = kept / constants.PRIOR_DRAWS
        return _rescaled(estimate, cut, math.log(share), (1 - share) / kept)


def _rescaled(estimate: Estimate, cut: list[Any], log_share: float, variance: float) -> Estimate:
    text = (
        f"The transform of {quoted(each.name for each in cut)} keeps {math.exp(log_share):.3g} of "
        "the prior, which was rescaled to one."
    )
    return over_share(estimate, log_share, variance, Notice(text, "rescaled-prior"))


def _noting(estimate: Estimate, *notices: Notice) -> Estimate:
    return dataclasses.replace(estimate, notices=(*estimate.notices, *notices))


class _Compiled:
    """PyTensor outputs, as a function of flat rows."""

    def __init__(
        self, model: Any, inputs: Sequence[Any], shapes: Sequence[Shape], outputs: Sequence[Any]
    ) -> None:
        self._function = model.compile_fn(
            list(outputs), inputs=list(inputs), point_fn=False, on_unused_input="ignore"
        )
        places = spans([math.prod(shape) for shape in shapes])
        self._slots = list(zip(places, shapes, [each.dtype for each in inputs], strict=True))

    def parts(self, row: Floats) -> list[Any]:
        arrays = [row[place].reshape(shape).astype(dtype) for place, shape, dtype in self._slots]
        with _LOCK, np.errstate(all="ignore"):
            return list(self._function(*arrays))

    def __call__(self, rows: Floats) -> Floats:
        return np.array([np.concatenate(self.parts(row), axis=None) for row in rows], float)

    def log_densities(self, rows: Floats) -> Floats:
        """PyMC's own samplers take NaN, from overflow in a far tail, for a zero density."""
        return np.nan_to_num(self(rows).ravel(), nan=-math.inf, posinf=-math.inf, neginf=-math.inf)


def _read(trace: Any, names: list[str]) -> samples.Sample:
    """The model's variables alone, in its order, with the shapes that the trace gives them."""
    found = samples.read_sample(trace, names)
    if missing := [name for name in names if name not in found.layout.names]:
        raise InputError(
            f"The trace lacks {quoted(missing)}. Pass what pm.sample returned for this model, "
            "with all of its variables."
        )
    shapes = dict(zip(found.layout.names, found.layout.shapes, strict=True))
    return samples.arranged(
        found, Layout(tuple(names), tuple(map(shapes.__getitem__, names)), True)
    )


def _check_priors(variables: list[Any]) -> None:
    if not variables:
        raise InputError("The model has no parameters, so its evidence is its likelihood.")
    for each in variables:
        # Such a prior may also start a time series, or be part of a mixture or an LKJ prior.
        if any(part.owner and kind(part) in _IMPROPER for part in (each, *each.owner.inputs)):
            raise InputError(
                f"{each.name!r} has an improper prior, under which the evidence is not defined. "
                "Give it a prior that integrates to one, such as pm.Normal."
            )
        if not each.dtype.startswith("float"):
            raise InputError(
                f"{each.name!r} is discrete. Sum it out of the model, as pm.Mixture does."
            )


def _doubts(model: Any) -> list[Notice]:
    if not model.potentials:
        return []
    text = (
        f"The potentials {quoted(each.name for each in model.potentials)} count as likelihood. One "
        "that reshapes or cuts the prior must include the constant that makes it integrate to one."
    )
    return [Notice(text, "potential", doubtful=bool(model.observed_RVs))]
