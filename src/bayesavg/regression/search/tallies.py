"""From a sampler's batches to a posterior with Monte Carlo errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesavg.core import batches as batch_means
from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import Notice
from bayesavg.core.tasks import Report
from bayesavg.core.weights import add_up, thin
from bayesavg.regression.posterior import Errors, Posterior, Sample, shares_of
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.space import by_coefficient, stack

KEPT_DRAWS = 2**14


class Draws(NamedTuple):
    """Models, and the mass that each stands for. Those kept for their rank have none."""

    models: Ints
    log_weight: Floats
    mass: Floats

    def take(self, rows: Ints) -> "Draws":
        return Draws._make(part[rows] for part in self)

    def thinned(self, count: int, offset: float, ranked: int = 1) -> "Draws":
        """About `count` of them, which stand for the same mass, and the `ranked` best."""
        rows, mass = thin(self.mass, count, offset)
        if ranked == 1 and len(self.mass):
            best = np.argmax(self.log_weight, keepdims=True)
        else:
            best = np.unique(self.log_weight, return_index=True)[1][-ranked:]
        return self.take(np.append(rows, best))._replace(mass=np.append(mass, 0.0 * best))


def join(parts: Sequence[Draws]) -> Draws:
    models, log_weight, mass = zip(*parts, strict=True)
    return Draws(stack(models), np.concatenate(log_weight), np.concatenate(mass))


@dataclass
class Tally:
    """Sums over models, each counted by its mass. Coefficients are measured from a fixed centre."""

    mass: float
    inclusion: Floats
    exclusion: Floats
    first_moment: Floats
    second_moment: Floats
    size: Floats
    flow: Floats
    """By block, for `controls`. Empty unless the chain is tempered."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def __mul__(self, factor: float) -> "Tally":
        return Tally(**{name: value * factor for name, value in vars(self).items()})

    def moments(self, centre: Floats, widths: Ints) -> tuple[Floats, Floats]:
        """Each coefficient's mean and variance."""
        shares = self * (1 / self.mass)
        is_in, is_out = (
            by_coefficient(shares.inclusion, widths, len(centre), 1),
            by_coefficient(shares.exclusion, widths, len(centre), 0),
        )
        shift = shares.first_moment - is_out * centre
        variance = np.maximum(shares.second_moment + is_out * centre**2 - shift**2, 0)
        return shares.first_moment + is_in * centre, variance


class Batch(NamedTuple):
    """What the errors need of one batch, in single precision to save memory."""

    mass: float
    rarer: np.ndarray
    """For each block, the smaller of its shares in and out."""
    is_in_rarer: Bools
    first_moment: np.ndarray
    drift: np.ndarray
    draws: Draws

    @classmethod
    def of(cls, tally: Tally, draws: Draws) -> "Batch":
        rarer, scale = np.minimum(tally.inclusion, tally.exclusion), max(tally.mass, 1e-300)
        return cls(
            tally.mass,
            (rarer / scale).astype(np.float32),
            tally.inclusion <= tally.exclusion,
            (tally.first_moment / scale).astype(np.float32),
            tally.flow[0].astype(np.float32),
            draws,
        )

    def sums(self, of_inclusion: Bools | bool) -> Floats:
        """The mass with each block in or, where `of_inclusion` is false, out."""
        share = self.rarer.astype(float)
        return self.mass * np.where(self.is_in_rarer == of_inclusion, share, 1 - share)

    @property
    def tally(self) -> Tally:
        """With zeros for what a batch does not keep."""
        first, zero = self.mass * self.first_moment.astype(float), np.zeros(1)
        return Tally(
            self.mass, self.sums(True), self.sums(False), first, zero, zero, self.drift[None]
        )

    def merge(self, other: "Batch", kept: int, offset: float) -> "Batch":
        return Batch.of(
            self.tally + other.tally, join([self.draws, other.draws]).thinned(kept, offset)
        )


class Scored(NamedTuple):
    """Fitted models. Their `mass` is the log of weight over chance of being drawn."""

    keys: np.ndarray
    draws: Draws
    columns: Ints
    means: Floats
    variances: Floats
    rows: Ints
    """Their places among the models that were to be scored."""

    def take(self, rows: Ints) -> "Scored":
        keys, draws, columns, means, variances, places = self
        return Scored(
            keys[rows], draws.take(rows), columns[rows], means[rows], variances[rows], places[rows]
        )


def score_models(
    problem: Problem,
    models: Ints,
    log_chance: Floats | float = 0.0,
    report: Report = lambda _: None,
) -> Scored:
    """Leaves out those that are aliased."""
    space = problem.space
    log_weight, width = (
        space.log_prior(models),
        int(space.columns_in(models).max(initial=0)) + problem.family.width - int(space.starts[-1]),
    )
    all_columns, (means, variances) = (
        np.full((len(models), width), -1),
        np.zeros((2, len(models), width)),
    )
    for rows, columns in space.by_column_count(models):
        fits, k = problem.family.fit(columns, report), columns.shape[1]
        moments, k = fits.moments(problem.evidence(k)), fits.columns.shape[1]
        log_weight[rows] += problem.log_likelihood(fits)
        all_columns[rows, :k], means[rows, :k] = fits.columns, moments.mean
        variances[rows, :k] = np.diagonal(moments.covariance, axis1=1, axis2=2)
    live = np.flatnonzero(log_weight > -math.inf)
    draws = Draws(models, log_weight, log_weight - log_chance).take(live)
    return Scored(
        fingerprints(draws.models, len(space)),
        draws,
        all_columns[live],
        means[live],
        variances[live],
        live,
    )


def tally_models(problem: Problem, scored: Scored, mass: Floats, centre: Floats) -> Tally:
    inclusion, exclusion, size = shares_of(scored.draws.models, mass, len(problem.space))
    gaps = scored.means - np.append(centre, 0)[scored.columns]
    first, second = (
        add_up(scored.columns + 1, mass[:, None] * values, len(centre) + 1)[1:]
        for values in (gaps, gaps**2 + scored.variances)
    )
    return Tally(float(mass.sum()), inclusion, exclusion, first, second, size, np.zeros((1, 0)))


def inclusion_errors(total: Tally, batches: Sequence[Batch], chains: int) -> tuple[Floats, Floats]:
    """Each block's standard error and R-hat."""
    masses, is_rare = (
        np.array([batch.mass for batch in batches]),
        total.inclusion <= total.exclusion,
    )
    sums = np.array([batch.sums(is_rare) for batch in batches])
    error = batch_means.standard_error(batch_means.deviations(sums, masses))
    return error, batch_means.split_r_hat(sums, masses, chains)


def centre_of(problem: Problem, model: Ints) -> Floats:
    """One model's posterior means. Moments about them lose no digits when a fit is very precise."""
    _, columns = next(problem.space.by_column_count(model[None]))
    centre, fits = np.zeros(problem.family.width), problem.family.fit(columns)
    centre[fits.columns[0]] = fits.moments(problem.evidence(fits.k)).mean[0]
    return centre


def fingerprints(models: Ints, blocks: int) -> np.ndarray:
    """A 64-bit hash of each model (Zobrist's)."""
    keys = np.append(np.random.default_rng(0).integers(0, 2**64, blocks, np.uint64), np.uint64(0))
    return np.asarray(np.bitwise_xor.reduce(keys[models], axis=1, initial=0))


def summarise(
    problem: Problem,
    total: Tally,
    batches: Sequence[Batch],
    centre: Floats,
    errors: Errors,
    log_mass: float,
) -> Posterior:
    widths, masses = problem.space.widths, np.array([batch.mass for batch in batches])
    shares = total * (1 / total.mass)
    sums = np.array(
        [
            b.mass * b.first_moment - by_coefficient(b.sums(False), widths, len(centre), 0) * centre
            for b in batches
        ]
    )
    errors = errors._replace(mean=batch_means.deviations(sums, masses).astype(np.float32))

    draws = join([batch.draws for batch in batches])
    _, first, which = np.unique(fingerprints(draws.models, len(widths)), True, True)
    order = np.argsort(-draws.log_weight[first], kind="stable")
    weight, distinct = (
        np.bincount(which, draws.mass)[order] / draws.mass.sum(),
        draws.take(first[order]),
    )
    # As if the draws were independent, and as many as the least effective sample size.
    count = min(errors.effective_size, float(np.count_nonzero(draws.mass)))
    probability = np.exp(np.minimum(distinct.log_weight - log_mass, 0))
    sample = Sample(distinct.models, probability, weight, weight / count, ranked=len(order))
    mean, variance = total.moments(centre, widths)
    if problem.g_error:
        moved = problem.g_error.inclusion
        shares_moved = by_coefficient(
            moved / np.maximum(shares.inclusion, 1e-300), widths, len(mean), 0
        )
        by_g = mean * (shares_moved + problem.g_error.shrinkage)
        errors = errors._replace(
            inclusion=np.hypot(errors.inclusion, moved), mean=np.vstack([errors.mean, by_g])
        )
    return Posterior(
        log_mass,
        len(order),
        shares.inclusion,
        shares.exclusion,
        shares.size,
        mean,
        variance,
        sample,
        None,
        errors,
    )


def effective_size(total: Tally, error: Floats) -> float:
    """The fewest independent draws that would match some block's accuracy."""
    spread = total.inclusion * total.exclusion / total.mass**2
    doubtful = (spread > 1e-4) & (error > 0)
    return float(np.min(spread[doubtful] / error[doubtful] ** 2, initial=math.inf))


def budget_notice(error: float, precision: float, steps: int, unit: str) -> Notice:
    needed = steps * (error / precision) ** 2
    return Notice(
        f"The search stopped short of the precision {precision:g}: after {steps:,} {unit} the "
        f"largest error of an inclusion probability is {error:.2g}. It would need about "
        f"{needed:.1g} {unit}. Raise max_steps (--max-steps), or ask for less precision.",
        "precision",
        doubtful=True,
    )
