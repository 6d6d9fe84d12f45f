"""A PyMC model as a density for its trace, in the free coordinates that PyMC itself samples."""

import dataclasses
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesavg.api.evidence import samples
from bayesavg.api.evidence.densities import Density
from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.marginal.calls import LogFunction
from bayesavg.marginal.estimate import Estimate, not_converged
from bayesavg.marginal.layout import Layout
from bayesavg.marginal.transforms import spans

_IMPROPER = ("FlatRV", "HalfFlatRV", "ICARRV")
_PRIOR_DRAWS, _LEAST_KEPT = 50_000, 25
_LOCK = threading.Lock()
"""A compiled PyTensor function keeps its arguments in itself, so threads must take turns."""

Shape = tuple[int, ...]


class PymcDensity(Density):
    """`function` is the log likelihood of the free coordinates, and `decode` adds their prior."""

    is_likelihood = True

    def __init__(self, trace: Any, model: Any, rng: Generator) -> None:
        self._model, self._rng, self._variables = model, rng, list(model.free_RVs)
        _check_priors(self._variables)
        self.sample = _read(trace, [each.name for each in self._variables])
        shapes, transforms = self.sample.layout.shapes, model.rvs_to_transforms
        self._forward = _Compiled(model, self._variables, shapes, self._freed(self._variables))
        try:
            free_shapes = [np.shape(each) for each in self._forward.parts(self.sample.rows[0])]
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(f"The trace does not fit this model's shapes: {error}") from None
        inputs = [model.rvs_to_values[each] for each in self._variables]
        self._prior = _Compiled(model, inputs, free_shapes, [model.varlogp])
        self._lkj_correction = sum(map(_lkj_correction, self._variables))
        likelihood = _Compiled(model, inputs, free_shapes, [model.datalogp])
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
        logs = self._prior.log_densities(free) + self._lkj_correction
        # An angle's density repeats along the line, and must count once.
        logs[(np.abs(free[:, self._angles]) > math.pi).any(axis=1)] = -math.inf
        return free, logs

    def log_prior(self, values: Floats) -> Floats:
        raise InputError('Chib\'s method needs a density function. Use method="bridge" with PyMC.')

    def piles(self) -> None:
        """`encode` refuses a draw on a bound."""

    def adjust(self, estimate: Estimate) -> Estimate:
        """Scale the prior to integrate to one, and say where that cannot be known."""
        if restricted := [each for each in self._variables if _is_restricted(self._model, each)]:
            estimate = self._renormalised(estimate, restricted)
        return dataclasses.replace(estimate, notices=(*estimate.notices, *_doubts(self._model)))

    def _check_continuous(self) -> None:
        """The model has said so. A matrix may rightly hold constants that its transform drops."""

    def _freed(self, variables: Sequence[Any]) -> list[Any]:
        transforms = [self._model.rvs_to_transforms[each] for each in variables]
        return [
            each if transform is None else transform.forward(each, *each.owner.inputs)
            for each, transform in zip(variables, transforms, strict=True)
        ]

    def _renormalised(self, estimate: Estimate, restricted: list[Any]) -> Estimate:
        """A transform such as `ordered` cuts a prior without rescaling it. Find the share kept."""
        import pymc
        import pytensor.tensor as tensor

        lost = [
            tensor.isnan(free).any() | tensor.isinf(free).any() for free in self._freed(restricted)
        ]
        names = quoted(each.name for each in restricted)
        try:
            with np.errstate(all="ignore"):
                drawn = pymc.draw(tensor.stack(lost).any(), _PRIOR_DRAWS, random_seed=self._rng)
            kept = _PRIOR_DRAWS - int(drawn.sum())
        except NotImplementedError:
            kept = 0
        if kept == _PRIOR_DRAWS:
            return estimate
        if kept < _LEAST_KEPT:
            reason = (
                f"the transform of {names} cuts its prior, by a share that prior draws could not "
                "measure. The log evidence is too low by the log of that share."
            )
            return dataclasses.replace(estimate, notices=(*estimate.notices, not_converged(reason)))
        share = kept / _PRIOR_DRAWS
        text = (
            f"The transform of {names} keeps {share:.3g} of the prior, which was rescaled to one."
        )
        return dataclasses.replace(
            estimate,
            log_evidence=estimate.log_evidence - math.log(share),
            error=estimate.error and math.sqrt(estimate.error**2 + (1 - share) / kept),
            notices=(*estimate.notices, Notice(text, "rescaled-prior")),
        )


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
        arrays = [row[place].reshape(shape).astype(kind) for place, shape, kind in self._slots]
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


def _kind(variable: Any) -> str:
    return type(variable.owner.op).__name__


def _check_priors(variables: list[Any]) -> None:
    if not variables:
        raise InputError("The model has no parameters, so its evidence is its likelihood.")
    for each in variables:
        if _kind(each) in _IMPROPER:
            raise InputError(
                f"{each.name!r} has an improper prior, under which the evidence is not defined. "
                "Give it a prior that integrates to one, such as pm.Normal."
            )
        if not each.dtype.startswith("float"):
            raise InputError(
                f"{each.name!r} is discrete. Sum it out of the model, as pm.Mixture does."
            )


def _lkj_correction(variable: Any) -> float:
    """PyMC 5 multiplies an LKJ density by its normalising integral, where it should divide."""
    import pymc

    if "LKJ" not in _kind(variable) or not pymc.__version__.startswith("5."):
        return 0.0
    from pymc.distributions.multivariate import _lkj_normalizing_constant as log_constant

    size, eta = (each.eval().item() for each in variable.owner.op.dist_params(variable.owner)[:2])
    is_inverted = log_constant(1, 2).eval() > 0  # A uniform correlation has the density 1/2.
    return -2 * float(log_constant(eta, int(size)).eval()) if is_inverted else 0.0


def _is_restricted(model: Any, variable: Any) -> bool:
    """Whether the user chose a transform, and it may cover less than the prior's support."""
    from pymc.distributions.transforms import _default_transform

    chosen, usual = (
        model.rvs_to_transforms[variable],
        _default_transform(variable.owner.op, variable),
    )
    is_usual = type(chosen) is type(usual) and (
        getattr(getattr(chosen, "args_fn", None), "__code__", None)
        is getattr(getattr(usual, "args_fn", None), "__code__", None)
    )
    return chosen is not None and not is_usual


def _doubts(model: Any) -> list[Notice]:
    if not model.potentials:
        return []
    text = (
        f"The potentials {quoted(each.name for each in model.potentials)} count as likelihood. One "
        "that reshapes or cuts the prior must include the constant that makes it integrate to one."
    )
    return [Notice(text, "potential", doubtful=bool(model.observed_RVs))]
