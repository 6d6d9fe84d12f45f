"""How a row of numbers is named, and handed to the user's functions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.marginal.transforms import spans

_MOST_SHOWN = 60


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]
    """() for a single number."""
    keyed: bool
    """Whether functions take a dict by name, and not one flat array."""

    @property
    def columns(self) -> list[str]:
        """A label for each number: 'mu', 'beta[0]', 'beta[1]'."""
        return [
            f"{name}[{','.join(map(str, index))}]" if shape else str(name)
            for name, shape in zip(self.names, self.shapes, strict=True)
            for index in np.ndindex(shape)
        ]

    def batch(self, values: Floats) -> Any:
        """What a vectorised function takes. It is a copy, which the function may overwrite."""
        if not self.keyed:
            return np.array(values, order="C")
        places = spans([math.prod(shape) for shape in self.shapes])
        return {
            name: values[:, place].reshape(len(values), *shape).copy()
            for name, shape, place in zip(self.names, self.shapes, places, strict=True)
        }

    def each(self, values: Floats) -> Iterator[Any]:
        """What a plain function takes, for each row."""
        batch = self.batch(values)
        if not self.keyed:
            return iter(np.asarray(batch))
        return (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))

    def show(self, row: Floats) -> str:
        """One row, for a message."""
        pairs = [f"{name} = {value:.10g}" for name, value in zip(self.columns, row, strict=True)]
        return ", ".join(pairs[:_MOST_SHOWN]) + (", ..." if len(pairs) > _MOST_SHOWN else "")
