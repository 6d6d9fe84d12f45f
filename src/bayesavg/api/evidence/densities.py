"""Joins draws to a log density: a function with bounds, a `Model`, or a PyMC model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesavg.api.evidence import samples
from bayesavg.api.evidence.samples import Sample, read_sample
from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.marginal.calls import LogFunction
from bayesavg.marginal.estimate import Estimate
from bayesavg.marginal.model import Model
from bayesavg.marginal.piles import Piles
from bayesavg.marginal.transforms import Transform


class Density:
    """The user's function is the whole density. Subclasses take the prior apart from it."""

    is_likelihood = False

    def __init__(self, sample: Sample, function: LogFunction, transform: Transform) -> None:
        samples.check_inside(sample, transform)
        self.sample, self.function, self._transform = sample, function, transform

    def encode(self, values: Floats) -> Floats:
        return self._transform.unconstrain(values)

    def decode(self, free: Floats) -> tuple[Floats, Floats]:
        """What `function` takes, and what to add to its result for the free log density."""
        return self._transform.constrain(free)

    def log_prior(self, values: Floats) -> Floats:
        """What to add to `function`'s result for the log density of the parameters themselves."""
        return np.zeros(len(values))

    def examples(self) -> Floats:
        """Some rows that `function` takes."""
        return self.sample.rows

    def piles(self) -> Piles | None:
        return Piles.find(self.sample.values, self._transform)

    def adjust(self, estimate: Estimate) -> Estimate:
        return estimate

    def free_draws(self) -> Floats:
        """(chain, draw, coordinate), checked to have a density."""
        rows, names = self.sample.rows, self.sample.layout.columns
        self._check_continuous()
        free = self.encode(rows)
        if free.shape == rows.shape:
            # A transform would hide that shares with plain bounds sum to one.
            shares = (free[0] != rows[0]) & (rows.min(axis=0) >= 0) & (rows.max(axis=0) <= 1)
            if shares.sum() > 1:
                samples.check_independent(rows[:, shares], np.array(names)[shares].tolist())
        samples.check_enough(*free.shape)
        return free.reshape(*self.sample.values.shape[:2], -1)

    def check_spread(self, free: Floats) -> None:
        """The start of the chains fits the proposal, so it must vary in every direction."""
        names, (_, length, dimension) = self.sample.layout.columns, free.shape
        start = free[:, : length * 7 // 10].reshape(-1, dimension)
        samples.check_independent(start, names if len(names) == dimension else None)

    def _check_continuous(self) -> None:
        samples.check_continuous(self.sample)


class _ModelDensity(Density):
    is_likelihood = True

    def __init__(self, draws: Any, model: Model) -> None:
        sample = samples.arranged(read_sample(draws, model.layout.names), model.layout)
        self._prior = model.prior
        super().__init__(sample, model.log_likelihood, model.prior.transform)

    def encode(self, values: Floats) -> Floats:
        return self._prior.encode(values)

    def decode(self, free: Floats) -> tuple[Floats, Floats]:
        return self._prior.decode(free)

    def log_prior(self, values: Floats) -> Floats:
        return self._prior.log_density(values)


def read(draws: Any, log_density: Any, bounds: Any, vectorized: bool, rng: Generator) -> Density:
    if _is_pymc(draws) or isinstance(draws, Model) or callable(draws):
        raise InputError("The draws come first: evidence_from_draws(draws, log_density).")
    if not _is_pymc(log_density) and not isinstance(log_density, Model):
        sample = read_sample(draws)
        if sample.values.shape[-1] == 1 and callable(log_density) and not sample.layout.keyed:
            log_density = log_density if vectorized else partial(_of_one_number, log_density)
        function = LogFunction(log_density, sample.layout, vectorized, "log density")
        return Density(sample, function, samples.read_bounds(bounds, sample))
    if bounds is not None or vectorized:
        raise InputError("A model carries its own bounds and vectorized setting. Leave them out.")
    if isinstance(log_density, Model):
        return _ModelDensity(draws, log_density)
    from bayesavg.api.evidence.pymc_models import PymcDensity

    return PymcDensity(draws, log_density, rng)


def _of_one_number(function: Callable[[Any], Any], point: Floats) -> Any:
    """A density of one parameter may be written with `math`, which takes no array."""
    try:
        return function(point)
    except TypeError:
        return function(point[0])


def _is_pymc(given: Any) -> bool:
    return hasattr(given, "free_RVs") and hasattr(given, "value_vars")
