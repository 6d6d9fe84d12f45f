"""Keeps the best models of a search, and a weighted sample of the others, in bounded memory.

The sample is a priority sample (Duffield, Lund and Thorup 2007): keep the models with the largest
weight / uniform, and raise each one's weight to the largest such priority that was left out.
Neither list depends on how the search was divided into tasks.
"""

import math
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.regression.posterior import Sample


class Quota(NamedTuple):
    best: int
    sampled: int


@dataclass(init=False, eq=False)
class Reservoir:
    quota: Quota
    best_floor: float
    priority_floor: float

    def __init__(self, quota: Quota) -> None:
        self.quota = quota
        self.best_floor = -math.inf
        self.priority_floor = -math.inf if quota.sampled else math.inf
        self._models: Any = np.zeros((0, 0), dtype=np.int8)
        """In the narrowest integers that will do, since every merge copies them."""
        self._log_weight = self._priority = np.zeros(0)

    def branch(self) -> "Reservoir":
        """An empty reservoir for one task, which need not keep what this one would reject."""
        empty = Reservoir(self.quota)
        empty.best_floor, empty.priority_floor = self.best_floor, self.priority_floor
        return empty

    def add(self, models: Ints, log_weight: Floats, uniform: Floats) -> None:
        narrow = models.astype(np.min_scalar_type(-1 - models.max(initial=0)))
        self._add(narrow, log_weight, log_weight - np.log(uniform))

    def __add__(self, other: "Reservoir") -> "Reservoir":
        both = copy(self)
        if len(other._models):
            both._add(other._models, other._log_weight, other._priority)
        return both

    def sample(self, log_mass: float) -> Sample:
        order = np.argsort(-self._log_weight, kind="stable")
        ranked = min(self.quota.best, len(order))
        drawn = self._priority[order[ranked:]] > self.priority_floor
        order = np.concatenate([order[:ranked], order[ranked:][drawn]])
        probability = np.exp(self._log_weight[order] - log_mass)
        weight = probability.copy()
        if drawn.any():
            weight[ranked:] = np.maximum(weight[ranked:], math.exp(self.priority_floor - log_mass))
        models = self._models[order].astype(np.int64)
        return Sample(models, probability, weight, (weight - probability) * weight, ranked)

    def _add(self, models: Ints, log_weight: Floats, priority: Floats) -> None:
        log_weight = np.concatenate([self._log_weight, log_weight])
        priority = np.concatenate([self._priority, priority])
        keep = np.zeros(len(priority), dtype=bool)
        best, self.best_floor = _largest(log_weight, self.quota.best, self.best_floor)
        keep[best] = True
        if self.quota.sampled:
            count = self.quota.sampled + 1
            drawn, self.priority_floor = _largest(priority, count, self.priority_floor)
            keep[drawn] = True
        old = len(self._models)
        parts = self._models[keep[:old]], models[keep[old:]]
        width = max(part.shape[1] for part in parts)
        self._models = np.vstack(
            [
                np.pad(part, [(0, 0), (0, width - part.shape[1])], constant_values=-1)
                for part in parts
            ]
        )
        self._log_weight, self._priority = log_weight[keep], priority[keep]


def _largest(keys: Floats, count: int, floor: float) -> tuple[Ints, float]:
    """Where the `count` largest keys are, ties going to the earliest, and the new floor."""
    if len(keys) < count:
        return np.arange(len(keys)), floor
    cut = float(np.partition(keys, -count)[-count])
    above = np.flatnonzero(keys > cut)
    return np.append(above, np.flatnonzero(keys == cut)[: count - len(above)]), max(floor, cut)
