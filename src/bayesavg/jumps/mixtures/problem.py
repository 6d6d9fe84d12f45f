"""What the chains share, and the little that each carries from one task to the next."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayesavg.core import lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.jumps.mixtures.draws import Draws
from bayesavg.jumps.mixtures.modes import Mode
from bayesavg.jumps.mixtures.plan import is_sketched
from bayesavg.jumps.mixtures.prior import MixturePrior
from bayesavg.jumps.mixtures.sample import Sample
from bayesavg.jumps.mixtures.sketch import sketch_of
from bayesavg.jumps.mixtures.state import RANKED, SCALARS, SIDE, WEIGHT, ZERO, Chain

_SPARE_SLOTS = 2


class Place(NamedTuple):
    """Where a chain is."""

    mixture: Draws
    rate: Floats
    unrounded: Floats
    """The place of each rounded value within its interval."""
    random: NDArray[np.uint64]


@dataclass(frozen=True)
class Problem:
    points: Floats
    rounded: Floats
    least_variance: Floats
    prior: MixturePrior
    log_prior: Floats
    outliers_first: Ints
    sketch: Floats

    @classmethod
    def of(cls, sample: Sample, prior: MixturePrior, log_prior: Floats, fit: Draws) -> Self:
        ranked, sketch = _outliers_first(sample.points, fit), np.zeros((2, 0))
        return cls(
            sample.points,
            sample.intervals(),
            sample.least_variance,
            prior,
            log_prior,
            ranked,
            sketch,
        )

    def with_sketch(self, place: Place) -> Self:
        """Rounded values count where this chain has them, which is not evenly spread."""
        if not is_sketched(*self.points.shape):
            return self
        values = self.points.T.copy()
        values[self._rounded_cells] = place.unrounded
        return replace(self, sketch=sketch_of(values[0]))

    def start(self, mode: Mode, seed: np.random.SeedSequence) -> Place:
        mixture = replace(mode.mixture, mass=mode.mixture.weight * mode.k)
        unrounded = self.points.T[self._rounded_cells]
        return Place(
            mixture, mode.rate, unrounded, seed.generate_state(1, np.uint64).astype(np.uint64)
        )

    def place_of(self, chain: Chain) -> Place:
        slots = chain.order[: chain.scalars["k"][0]]
        parameters = chain.mass[slots], chain.mean[slots], chain.factors[slots, 0]
        mixture, unrounded = (
            Draws(np.array([len(slots)]), *parameters),
            chain.points[self._rounded_cells],
        )
        return Place(mixture, chain.rate[0], unrounded, chain.scalars["random"].copy())

    def chain_at(self, place: Place) -> Chain:
        chain, mixture = self._blank_chain(), place.mixture
        k = len(mixture.mass)
        chain.scalars["k"], chain.scalars["random"] = k, place.random
        chain.points[self._rounded_cells] = place.unrounded
        chain.mass[:k], chain.mean[:k] = mixture.mass, mixture.mean
        chain.factors[:k, 0], chain.factors[:k, 1] = mixture.root, np.linalg.inv(mixture.root)
        chain.rate[:] = place.rate, chain.scalars["shape"] * self.least_variance
        return chain

    def sketched(self, chain: Chain) -> Chain:
        """The same chain, sharing its parameters, with the sketch in place of the rows."""
        count = self.sketch.shape[1]
        points, notes = lanes.zeros(1, count), lanes.zeros(2, count)
        points[0, :count], notes[WEIGHT, :count] = self.sketch
        density = lanes.zeros(len(chain.order), count)
        return chain._replace(points=points, notes=notes, density=density, weighted=True)

    @property
    def _rounded_cells(self) -> tuple[Ints, Ints]:
        return self.rounded[:, 1].astype(np.int64), self.rounded[:, 0].astype(np.int64)

    def _blank_chain(self) -> Chain:
        (rows, columns), slots = self.points.shape, len(self.log_prior) + _SPARE_SLOTS
        chain = Chain(
            scalars=_scalars(self.prior, rows, columns),
            log_prior=np.array(self.log_prior),  # A worker's may be read-only: another type.
            empties=_empties(self.log_prior, self.prior.concentration, rows),
            rounded=np.array(self.rounded, order="C"),
            points=lanes.zeros(columns, rows),
            notes=lanes.zeros(5, rows),
            density=lanes.zeros(slots, rows),
            order=np.arange(slots),
            mass=np.ones(slots),
            mean=np.zeros((slots, columns)),
            factors=np.zeros((slots, 2, columns, columns)),
            moments=np.zeros((columns + 1, columns + 1)),
            rate=np.zeros((2, columns)),
            outline=np.zeros((2, columns)),
            nursery=np.zeros((2, columns)),
            work=np.tile(np.eye(columns), (6, 1, 1)),
            queue=np.zeros(rows + 1, np.int64),
            groups=np.zeros((2, columns + 3, max(columns, 4))),
            saved=np.zeros((slots, 3)),
            weighted=False,
        )
        chain.work[ZERO], chain.notes[SIDE], chain.notes[WEIGHT, :rows] = 0, -1, 1
        chain.points[:, :rows], chain.notes[RANKED, :rows] = self.points.T, self.outliers_first
        if rows:
            own = chain.points[:, :rows]
            chain.outline[:] = own.mean(axis=1), np.log(own.std(axis=1) / self.prior.mean_sd)
        return chain


def _outliers_first(points: Floats, fit: Draws) -> Ints:
    """By their density under the components that hold enough points to have a covariance."""
    fit = replace(fit, mass=np.where(fit.mass > points.shape[1] + 1, fit.mass, 1e-200))
    logs = [fit.log_densities(part)[0] for part in fit.chunks(points)]
    return np.concatenate([np.empty(0), *logs]).argsort()


def _empties(log_prior: Floats, concentration: float, rows: int) -> Floats:
    """P(k | j occupied) is proportional to P(k) k! / (k - j)! x Γ(kc) / Γ(kc + rows)."""
    k = np.arange(len(log_prior) - 1)
    wholes = np.maximum(k, 1) * concentration
    factorials = np.cumsum(np.log(np.maximum(k, 1)))
    logs = log_prior[k] + factorials + [math.lgamma(w) - math.lgamma(w + rows) for w in wholes]
    logs = np.where(k >= k[:, None], logs - factorials[k - k[:, None]], -np.inf)
    totals = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
    return np.asarray(totals / totals[:, -1:])


def _scalars(prior: MixturePrior, rows: int, columns: int) -> NDArray[Any]:
    scalars = np.zeros(1, SCALARS)
    shape, rate_shape = prior.shapes(columns)
    scalars["rows"], scalars["shape"], scalars["rate_shape"] = rows, shape, rate_shape
    for name in ("concentration", "mean_sd", "rate_rate"):
        scalars[name] = getattr(prior, name)
    scalars["log_normaliser"] = (
        math.lgamma(prior.concentration)
        + columns * math.log(math.sqrt(2 * math.pi) * prior.mean_sd)
        + columns * (columns - 1) / 4 * math.log(math.pi)
        + sum(math.lgamma(shape - column / 2) for column in range(columns))
    )
    return scalars
