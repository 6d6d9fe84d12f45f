"""The weights and the spread of greatest likelihood, by Newton's method on both at once.

EM creeps along the flat directions that similar members make, and needs hundreds of steps. This
needs about ten, and gives a useless member a weight of exactly zero. Arrays are (member, row).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.simplex import bounded_newton_step
from bayesavg.forecasts.ensemble.likelihoods import Likelihood

SPARE_WEIGHT = 1e-6
"""Added to each weight where members are missing, since those that remain may all have none."""

_ENOUGH = 1e-9
"""The gain in log likelihood that is not worth a step."""
_MOST_STEPS = 500


class Point(NamedTuple):
    shares: Floats
    """The total weight of each group."""
    coefficients: Floats
    """(term, set of members that share a spread)."""
    log_likelihood: float
    spread: Floats
    weights: Floats
    densities: Floats
    """Scaled so that the largest in each row is 1."""
    mixed: Floats


@dataclass(frozen=True)
class Problem:
    """A member's spread is the sum of `terms`, each times a coefficient of at least `floor`."""

    likelihood: Likelihood
    terms: list[Any]
    """Numbers or arrays, scaled so that coefficients which sum to about 1 are plausible."""
    present: Bools
    grouping: Floats
    """(member, group): each member's part of its group's weight."""
    sharing: Floats
    """(member, set): 1 where the member takes that set's coefficients."""
    floor: Floats
    """(term, 1)."""

    @cached_property
    def _gaps(self) -> Any:
        return np.flatnonzero(~self.present.all(axis=0))

    def at(self, shares: Floats, coefficients: Floats) -> Point:
        shares, gaps = shares / shares.sum(), self._gaps
        weights, by_member = self.grouping @ shares, coefficients @ self.sharing.T
        spread: Any = sum(
            each[:, None] * term for each, term in zip(by_member, self.terms, strict=True)
        )
        densities = self.likelihood.log_density(spread)
        if len(gaps):
            densities[~self.present] = -np.inf
        peaks = densities.max(axis=0)
        densities -= peaks
        np.exp(densities.clip(-300, out=densities), out=densities)  # Subnormal products are slow.
        mixed = weights @ densities
        total = peaks.sum()
        if len(gaps):
            mixed[gaps] += SPARE_WEIGHT * densities[:, gaps].sum(axis=0)
            total -= np.log((weights + SPARE_WEIGHT) @ self.present[:, gaps]).sum()
        total = total + np.log(mixed).sum() if mixed.min() > 1e-100 else -np.inf
        return Point(shares, coefficients, float(total), spread, weights, densities, mixed)

    def derivatives(self, point: Point) -> tuple[Floats, Floats]:
        """The gradient and minus the Hessian, in the shares and then the coefficients."""
        slopes, second = self.likelihood.derivatives(point.spread)
        first = slopes * point.densities
        # In place, since fresh memory costs more than the arithmetic.
        second *= point.densities
        slopes *= first
        second += slopes
        first /= point.mixed
        second /= point.mixed
        del slopes
        cross = [self.grouping.T @ (_sums(first, t)[:, None] * self.sharing) for t in self.terms]
        weights = self._weights_by_row(point)
        first *= weights
        second *= weights
        by_term = [self.sharing.T @ (first * term) for term in self.terms]
        del first
        scores = np.vstack([self.grouping.T @ point.densities, *by_term])
        scores[: len(point.shares)] /= point.mixed
        gradient, curvature, groups = scores.sum(axis=1), scores @ scores.T, len(point.shares)
        curvature[:groups, groups:] -= np.hstack(cross)
        curvature[groups:, :groups] = curvature[:groups, groups:].T
        sets = np.arange(self.sharing.shape[1])
        for i, one in enumerate(self.terms):
            for j, other in enumerate(self.terms):
                place = groups + i * len(sets) + sets, groups + j * len(sets) + sets
                curvature[place] -= _sums(second, one * other) @ self.sharing
        if len(self._gaps):
            present = self.present[:, self._gaps]
            lost = self.grouping.T @ present / ((point.weights + SPARE_WEIGHT) @ present)
            gradient[:groups] -= lost.sum(axis=1)
            curvature[:groups, :groups] += len(self._gaps) - lost @ lost.T
        gradient[:groups] -= point.shares @ gradient[:groups]  # The shares are normalised.
        return gradient, curvature

    def _weights_by_row(self, point: Point) -> Any:
        spare = SPARE_WEIGHT * ~self.present.all(axis=0) if len(self._gaps) else 0
        return point.weights[:, None] + spare


def maximise(problem: Problem, shares: Floats, coefficients: Floats) -> tuple[Point, bool]:
    """The peak above a starting point, and whether it was reached."""
    point = problem.at(shares, coefficients)
    for _ in range(_MOST_STEPS):
        gradient, curvature = problem.derivatives(point)
        room = np.append(point.shares, point.coefficients - problem.floor)
        step = _step(gradient, curvature, room)
        promise = float(gradient @ step)
        if promise < _ENOUGH:
            return point, True
        better = _search(problem, point, step, promise)
        if better is None:  # Rounding error hides any gain.
            return point, promise < 1e-4
        point = better
    return point, False


def creep(problem: Problem, shares: Floats, coefficients: Floats, steps: int) -> Point:
    """EM's steps, for normal members, and their like for others. They drop no member in haste."""
    point = problem.at(shares, coefficients)
    for _ in range(steps):
        claims = point.weights[:, None] * point.densities / point.mixed
        excess = claims * problem.likelihood.derivatives(point.spread)[0] * point.spread
        counts = claims.sum(axis=1) + 1e-9
        growth = 1 + excess.sum(axis=1) @ problem.sharing / (counts @ problem.sharing)
        coefficients = np.maximum(point.coefficients * np.sqrt(growth.clip(0.1)), problem.floor)
        last, point = point, problem.at(counts @ (problem.grouping > 0), coefficients)
        if abs(point.log_likelihood - last.log_likelihood) < 1e-6:
            break
    return point


def _step(gradient: Floats, curvature: Floats, room: Floats) -> Floats:
    """Newton's step within the bounds. Where the surface curves upward, it is mirrored."""
    scale = np.sqrt(abs(curvature.diagonal()))
    free = np.flatnonzero(((room > 0) | (gradient > 0)) & (scale > 1e-9))
    scale, step = scale[free], np.zeros(len(room))
    values, vectors = np.linalg.eigh(curvature[free][:, free] / scale / scale[:, None])
    convex = vectors * np.maximum(abs(values), 1e-10) @ vectors.T
    scaled = bounded_newton_step(convex, -gradient[free] / scale, room[free] * scale)
    step[free] = np.where(scaled <= -room[free] * scale, -room[free], scaled / scale)
    return step


def _search(problem: Problem, start: Point, step: Floats, promise: float) -> Point | None:
    """Halve the step until it keeps a fair part of its promise."""
    groups = len(start.shares)
    change = step[groups:].reshape(start.coefficients.shape)
    # A leap in the spread could land under another, lower peak.
    length = 1 / max(1, 2 * (abs(change.sum(axis=0)) / start.coefficients.sum(axis=0)).max())
    for _ in range(40):
        shares = np.maximum(start.shares + length * step[:groups], 0)
        coefficients = np.maximum(start.coefficients + length * change, problem.floor)
        if shares.any():
            point = _covering_outliers(problem, problem.at(shares, coefficients))
            if point.log_likelihood > start.log_likelihood + 0.05 * length * promise:
                return point
        length /= 2
    return None


def _covering_outliers(problem: Problem, point: Point) -> Point:
    """Restore a weight that some row depends on. Newton's steps would only double it each time."""
    rows = len(point.mixed)
    neglected = point.mixed < problem.grouping.max(axis=0).min() / (2 * rows)  # Never, at the peak.
    if not neglected.any():
        return point
    claims = (problem.grouping > 0)[point.densities[:, neglected].argmax(axis=0)].sum(axis=0)
    other = problem.at(point.shares + claims / rows, point.coefficients)
    return max(point, other, key=lambda each: each.log_likelihood)


def _sums(values: Floats, term: Any) -> Floats:
    return np.asarray(np.vecdot(values, term) if np.ndim(term) else values.sum(axis=1) * term)
