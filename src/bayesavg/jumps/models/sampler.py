"""Alternates moves within and between models, and turns the visits into Bayes factors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesavg.core import batches
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import Notice
from bayesavg.core.progress import ProgressBar
from bayesavg.jumps.models.pilot import Pilot
from bayesavg.jumps.models.population import Population
from bayesavg.jumps.rounds import Controls, until_precise
from bayesavg.marginal.target import POSTERIOR_DRAWS

Move = Callable[[Population], Floats]
"""Moves chains between models, and returns each chain's chance of having ended in each."""

_FIRST_LENGTH, _LEAST_ARRIVALS, _MOST_R_HAT = 80, 100, 1.1
_LARGEST_CORRECTION = 3.0


@dataclass(frozen=True)
class Visits:
    """What all the chains did after warm-up."""

    trace: Ints
    """(chain, step): the model."""
    log_factors: Floats
    """Log evidences, up to a constant."""
    deviations: Floats
    """(chain, model): of `log_factors`, as in `batches.deviations`."""
    arrivals: Ints
    r_hat: float
    draws: list[Floats]
    """Of each model's parameters, chain after chain within each round."""

    def followed_by(self, other: "Visits") -> "Visits":
        """Each round has a working prior of its own, so their estimates are averaged."""
        trace = np.hstack([self.trace, other.trace])
        new = other.trace.size / trace.size
        return Visits(
            trace,
            (1 - new) * self.log_factors + new * other.log_factors,
            (1 - new) * self.deviations + new * other.deviations,
            self.arrivals + other.arrivals,
            (1 - new) * self.r_hat + new * other.r_hat,
            [np.vstack(both) for both in zip(self.draws, other.draws, strict=True)],
        )

    def errors_against(self, weights: Floats) -> Floats:
        """Of each log evidence less a weighted mean of them all."""
        return batches.standard_error(self.deviations - (self.deviations @ weights)[:, None])

    @property
    def error(self) -> float:
        """The largest among the log Bayes factors against the best model."""
        best = np.eye(len(self.log_factors))[self.log_factors.argmax()]
        return float(self.errors_against(best).max())

    @property
    def agreed(self) -> bool:
        return self.r_hat < _MOST_R_HAT and int(self.arrivals.min()) >= _LEAST_ARRIVALS


def sample_models(
    population: Population, moves: Sequence[Move], controls: Controls, progress: bool
) -> tuple[Visits, list[Notice]]:
    counted: list[Visits] = []

    def run(length: int, adding: bool) -> Visits:
        bar = ProgressBar("Sampling models")
        try:
            new = _round(population, moves, length, bar.show if progress else lambda _: None)
        finally:
            bar.close()
        counted[:] = [counted[0].followed_by(new) if adding else new]
        return counted[0]

    return until_precise(run, _FIRST_LENGTH, controls)


def _round(
    population: Population, moves: Sequence[Move], length: int, report: Callable[[float], None]
) -> Visits:
    """The first tenth is dropped, since the working prior has just changed."""
    count, skipped = len(population.pilots), length // 10
    trace = np.empty((len(population), length - skipped), np.int64)
    sums = np.zeros((len(population), 2, count))
    stride = max(1, trace.size // (count * POSTERIOR_DRAWS))
    kept: list[list[tuple[Ints, Floats]]] = [[] for _ in range(count)]
    for step in range(-skipped, trace.shape[1]):
        for model, chains, points in population.groups():
            population.place(model, chains, population.pilots[model].moved(points))
            if step >= 0 and step % stride == 0:
                kept[model].append((chains, points.free))
        chances = moves[step % len(moves)](population)
        if step >= 0:
            sums[:, 2 * step // trace.shape[1]] += chances
            trace[:, step] = population.model
        report((step + skipped + 1) / length)

    whole, halves = sums.sum(axis=1), sums.reshape(-1, count)
    shares = np.maximum(whole.sum(axis=0) / trace.size, 1e-300)
    visits = Visits(
        trace,
        np.log(shares) - population.log_prior,
        batches.deviations(whole, whole.sum(axis=1)) / shares,
        np.bincount(trace[:, 1:][trace[:, 1:] != trace[:, :-1]], minlength=count),
        float(batches.split_r_hat(halves, halves.sum(axis=1), len(population)).max()),
        [_by_chain(parts, pilot) for parts, pilot in zip(kept, population.pilots, strict=True)],
    )
    population.log_prior -= np.log(shares * count).clip(-_LARGEST_CORRECTION, _LARGEST_CORRECTION)
    return visits


def _by_chain(parts: list[tuple[Ints, Floats]], pilot: Pilot) -> Floats:
    """A model that no chain entered keeps its pilot's draws."""
    if not parts:
        return pilot.values(pilot.points.free)
    chains, free = map(np.concatenate, zip(*parts, strict=True))
    return pilot.values(free[chains.argsort(kind="stable")])
