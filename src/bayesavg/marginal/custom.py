"""A prior that the user wrote, with checks on all that it returns."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.marginal.blocks import Block
from bayesavg.marginal.transforms import Box, Simplex, Transform

PROTOCOL = (
    "an object with the methods sample(rng, count), which returns an array of shape (count, d), "
    "and log_density(values), which returns one number for each row"
)


class Custom(Block):
    def __init__(self, prior: Any, label: str) -> None:
        self._prior, self.label = prior, label
        self.shape = self._drawn(np.random.default_rng(0), 7).shape[1:]
        self.transform = self._read_transform(math.prod(self.shape))

    def sample(self, rng: Generator, count: int) -> Floats:
        values = self._drawn(rng, count).reshape(count, -1)
        if not (within := self.transform.contains(values)).all():
            raise InputError(
                f"{self.label} drew {values[~within][0].tolist()}, which is outside its bounds "
                "or not finite. Correct its sample method or its bounds."
            )
        return values

    def log_density(self, values: Floats) -> Floats:
        rows = values.reshape(len(values), *self.shape).copy()
        logs = np.asarray(self._prior.log_density(rows), float)
        if logs.shape not in ((len(rows),), (len(rows), 1)):
            raise InputError(
                f"{self.label} returned shape {logs.shape} from log_density, for {len(rows)} "
                f"rows starting with {values[0].tolist()}. Return one number for each row."
            )
        return logs.ravel()

    def _drawn(self, rng: Generator, count: int) -> Floats:
        values = np.asarray(self._prior.sample(rng, count), float)
        if values.shape[:1] != (count,):
            raise InputError(
                f"{self.label} returned shape {values.shape} from sample(rng, {count}). "
                "Return one row for each draw."
            )
        return values

    def _read_transform(self, size: int) -> Transform:
        if getattr(self._prior, "simplex", False):
            return Simplex(size)
        bounds = getattr(self._prior, "bounds", None)
        try:
            pairs = np.array([(None, None)] * size if bounds is None else bounds, float)
            lower, upper = pairs.reshape(size, 2).T
        except TypeError, ValueError:
            raise InputError(
                f"{self.label} needs {size} pairs (lower, upper) as its bounds; got {bounds!r}."
            ) from None
        return Box(
            np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)
        )
