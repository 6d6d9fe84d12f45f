"""Reversible jump (Green 1995) along the user's bijections."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.jumps.models.bijections import Bijection
from bayesavg.jumps.models.population import Population
from bayesavg.marginal.target import Points


class Link(NamedTuple):
    bijection: Bijection
    models: tuple[int, int]


class CustomJumps:
    """Each chain tries one of the jumps that start or end at its model."""

    def __init__(self, links: Sequence[Link], models: int) -> None:
        self.links = links
        self._exits = [
            [
                (at, link.models.index(model))
                for at, link in enumerate(links)
                if model in link.models
            ]
            for model in range(models)
        ]
        self.tried, self.accepted = np.zeros((2, len(links)))

    def __call__(self, population: Population) -> Floats:
        out = population.staying()
        for model, chains, points in list(population.groups()):
            exits = self._exits[model]
            chosen = population.rng.integers(max(len(exits), 1), size=len(chains))
            chosen[~population.willing(len(chains))] = -1
            for number, (at, start) in enumerate(exits):
                if (own := chosen == number).any():
                    self._try(population, self.links[at], start, chains[own], points[own], out)
                    self.tried[at] += own.sum()
                    self.accepted[at] += (population.model[chains[own]] != model).sum()
        return out

    def _try(
        self, population: Population, link: Link, start: int, chains: Ints, old: Points, out: Floats
    ) -> None:
        bijection, model, aim = link.bijection, link.models[start], link.models[1 - start]
        here, there = bijection.sides[start], bijection.sides[1 - start]
        rows = here.padded(population.pilots[model].values(old.free), population.rng)
        landed = bijection.apply(start, rows)
        log_ratio = there.log_density(landed) - here.log_density(rows)
        if not (possible := np.isfinite(log_ratio)).any():
            return
        rows, landed = rows[possible], landed[possible]
        new = population.pilots[aim].target.at(there.prior.encode(landed[:, : there.size]))
        log_ratio = log_ratio[possible] + new.log_likelihood - old.log_likelihood[possible]
        log_ratio += -bijection.log_jacobian(landed) if start else bijection.log_jacobian(rows)
        log_ratio += np.log(len(self._exits[model]) / len(self._exits[aim]))
        population.offer(aim, chains[possible], new, log_ratio, out)
