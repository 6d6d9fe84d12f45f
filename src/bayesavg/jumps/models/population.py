"""Many chains in step, so that each model's likelihood is called on batches."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.jumps.models.pilot import Pilot
from bayesavg.marginal.mixture import SkirtedNormals
from bayesavg.marginal.target import Points

_REST = 0.2


class Population:
    """The chains sample under a working prior that makes every model about equally probable."""

    def __init__(self, pilots: Sequence[Pilot], chains: int, rng: Generator) -> None:
        self.pilots, self.rng = pilots, rng
        self.model = np.arange(chains) % len(pilots)
        self.log_prior = -np.array([pilot.estimate.log_evidence for pilot in pilots])
        # A row counts only in the model that its chain is in.
        self._points = [each.points[rng.integers(len(each.points), size=chains)] for each in pilots]

    def __len__(self) -> int:
        return len(self.model)

    def groups(self) -> Iterator[tuple[int, Ints, Points]]:
        """Each occupied model, with its chains and their points."""
        for model in np.unique(self.model).tolist():
            chains = np.flatnonzero(self.model == model)
            yield model, chains, self._points[model][chains]

    def place(self, model: int, chains: Ints, points: Points) -> None:
        self.model[chains] = model
        for name, values in vars(points).items():
            getattr(self._points[model], name)[chains] = values

    def offer(
        self, model: int, chains: Ints, points: Points, log_ratio: Floats, out: Floats
    ) -> None:
        """A Metropolis jump. `out[chain, model]` holds the chance of each outcome.

        Averaging these chances is more precise than counting the outcomes.
        """
        log_ratio = log_ratio + self.log_prior[model] - self.log_prior[self.model[chains]]
        chance = np.nan_to_num(np.exp(np.minimum(log_ratio, 0.0)))
        out[chains, self.model[chains]], out[chains, model] = 1 - chance, chance
        taken = self.rng.random(len(chains)) < chance
        self.place(model, chains[taken], points[taken])

    def willing(self, count: int) -> Bools:
        """Which chains try a jump. If all did, two models could alternate in step for ever."""
        return self.rng.random(count) > _REST

    def staying(self) -> Floats:
        """The chances, as in `offer`, if no chain moves."""
        return np.eye(len(self.pilots))[self.model]


def choose(chances: Floats, rng: Generator) -> Ints:
    """A row for each column, whose chances sum to one."""
    return np.asarray((chances.cumsum(axis=0)[:-1] < rng.random(chances.shape[1])).sum(axis=0))


def standardised(mixture: SkirtedNormals, points: Floats, own: Ints) -> Floats:
    """The inverse of placing standard steps in each point's `own` component."""
    return np.asarray(np.einsum("nij,nj->ni", mixture.inverses[own], points - mixture.means[own]))
