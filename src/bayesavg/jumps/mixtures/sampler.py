"""Runs the chains, and turns their visits into the probability of each number of components."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesavg.core import autocorrelation, batches
from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.errors import Notice
from bayesavg.core.tasks import Report, Runner
from bayesavg.jumps.mixtures import sweeps
from bayesavg.jumps.mixtures.draws import Draws
from bayesavg.jumps.mixtures.plan import Plan, is_sketched, plan_for, transfers_for
from bayesavg.jumps.mixtures.prior import MixturePrior
from bayesavg.jumps.mixtures.problem import Place, Problem
from bayesavg.jumps.mixtures.sample import Sample
from bayesavg.jumps.mixtures.starts import starts
from bayesavg.jumps.rounds import Controls, until_precise

_BATCHES, _DRAWS, _SETTLING = 10, 1_000, 20
_MOST_R_HAT = 1.1
_WORK_PER_CALL, _FIRST_ROUND_WORK, _MOST_WORK = 4e6, 1e7, 8e9
_WORK_PER_LEG, _SHORTEST_LEG = 2e8, 200

_RIVALS = Notice(
    "Several unlike groupings fit about equally well, and the chains began at different ones. "
    "The probabilities then reflect those starts. Use fewer columns, or fix the number of "
    "components with min_components and max_components.",
    "rival-modes",
    doubtful=True,
)


@dataclass(frozen=True)
class Visits:
    """What all the chains did after warm-up."""

    trace: NDArray[np.int16]
    """(chain, sweep): the number of components."""
    draws: Draws
    probability: Floats
    """By number of components, from zero."""
    errors: Floats
    effective_size: float
    r_hat: float

    @property
    def error(self) -> float:
        return float(self.errors.max())

    @property
    def agreed(self) -> bool:
        return self.r_hat < _MOST_R_HAT


class _Leg(NamedTuple):
    """A task: one chain's next few draws."""

    place: Place
    plan: Plan
    draws: int
    stride: int


class _Path(NamedTuple):
    """Consecutive sweeps of one chain."""

    trace: NDArray[np.int16]
    draws: Draws
    """Evenly spaced along the trace."""

    def followed_by(self, other: "_Path") -> "_Path":
        trace = np.concatenate([self.trace, other.trace])
        share = min(_DRAWS, len(trace)) / len(trace)
        parts = [path.draws.thinned(round(share * len(path.trace))) for path in (self, other)]
        return _Path(trace, Draws.joined(parts))

    @staticmethod
    def joined(legs: Sequence["_Path"]) -> "_Path":
        """They must have one stride."""
        traces, draws = zip(*legs, strict=True)
        return _Path(np.concatenate(traces), Draws.joined(draws))


def sweep_cost(rows: int, columns: int) -> float:
    """Roughly, in points of one column."""
    plain = (rows + (200 if columns == 1 else 500)) * (1 + columns + columns**2 / 8) / 2
    return float(plain * (2 if is_sketched(rows, columns) else 1 + transfers_for(rows) / 12))


def default_precision(sample: Sample) -> float:
    rows, columns = sample.points.shape
    return 0.005 if columns == 1 and rows <= 1_000 else 0.01 if rows <= 10_000 else 0.025


def default_steps(sample: Sample) -> int:
    """A minute or two of work."""
    return max(8_000, int(round(_MOST_WORK / sweep_cost(*sample.points.shape), -3)))


def sample_posterior(
    sample: Sample,
    prior: MixturePrior,
    log_prior: Floats,
    method: str,
    controls: Controls,
    runner: Runner,
) -> tuple[Visits, list[Notice]]:
    """`log_prior` runs from 0 components to one past the most, and is -inf at both ends."""
    modes = starts(sample, prior, log_prior, controls.chains, controls.seed, runner)
    problem = Problem.of(sample, prior, log_prior, modes[0].mixture)
    seeds = np.random.SeedSequence(controls.seed).spawn(controls.chains)
    places = list(map(problem.start, modes, seeds, strict=True))
    shape = (*sample.points.shape, modes[0].k)
    paths: list[_Path] = []

    def advance(plan: Plan, length: int) -> list[_Path]:
        places[:], new = _advance(problem, places, plan, length, runner)
        return new

    def run(length: int, adding: bool) -> Visits:
        new = advance(plan_for(method, *shape), length)
        paths[:] = list(map(_Path.followed_by, paths, new, strict=True)) if adding else new
        visits = _tally(paths, sample, log_prior > -np.inf)
        if not visits.agreed and method != "split-merge":
            advance(plan_for("split-merge", *shape), max(length // 2, _BATCHES))
        return visits

    least = 200 if is_sketched(*sample.points.shape) else 500
    first = int(np.clip(_FIRST_ROUND_WORK / sweep_cost(*sample.points.shape), least, 5_000))
    advance(Plan(), _SETTLING)
    problem = problem.with_sketch(places[0])
    # Splits and merges leave a poor start far sooner than births and deaths do.
    advance(plan_for("split-merge", *shape), first // 5)
    visits, notices = until_precise(run, first, controls)
    if not visits.agreed and len({mode.log_mass for mode in modes}) > 1:
        notices.append(_RIVALS)
    return visits, notices


def _advance(
    problem: Problem, places: list[Place], plan: Plan, length: int, runner: Runner
) -> tuple[list[Place], list[_Path]]:
    """Every chain by about `length` sweeps, in legs of a few seconds, which a checkpoint keeps."""
    stride = -(-length // _DRAWS)
    draws = length // stride // _BATCHES * _BATCHES
    leg = max(_WORK_PER_LEG / sweep_cost(*problem.points.shape), _SHORTEST_LEG)
    work, legs = partial(_run_leg, problem), []
    for part in np.array_split(range(draws), min(math.ceil(length / leg), draws)):
        tasks = [_Leg(place, plan, len(part), stride) for place in places]
        total = len(tasks) * len(part) * stride
        done = list(runner.distribute(work, tasks, "Sampling mixtures", total))
        places = [place for place, _ in done]
        legs.append([path for _, path in done])
    return places, [_Path.joined(parts) for parts in zip(*legs, strict=True)]


def _run_leg(problem: Problem, leg: _Leg, report: Report) -> tuple[Place, _Path]:
    chain, (rows, columns) = problem.chain_at(leg.place), problem.points.shape
    sketched, trace = problem.sketched(chain), np.empty((leg.draws, leg.stride), np.int16)
    step = min(len(trace), max(1, int(_WORK_PER_CALL / sweep_cost(rows, columns) / leg.stride)))
    room, kept = np.empty((step * len(chain.order), 1 + columns + columns**2)), []
    for start in range(0, len(trace), step):
        part = trace[start : start + step]
        kept.append(room[: sweeps.advance(chain, sketched, leg.plan, part, room)].copy())
        report(part.size)
    draws = Draws.unpack(trace[:, -1].astype(np.int64), np.vstack(kept), columns)
    return problem.place_of(chain), _Path(trace.ravel(), draws)


def _tally(paths: list[_Path], sample: Sample, allowed: Bools) -> Visits:
    chains, trace = len(paths), np.array([path.trace for path in paths])
    draws = Draws.joined([path.draws for path in paths])
    parts = trace.reshape(chains * _BATCHES, -1)
    sums = np.array([np.bincount(part, minlength=len(allowed)) for part in parts], dtype=float)
    errors = batches.standard_error(batches.deviations(sums, sums.sum(axis=1)))
    # With many rows or columns, rare but long excursions hide from a short run, and flatter ESS.
    rows, columns = sample.points.shape
    by_rows = 16 if is_sketched(rows, columns) else rows**0.5 / 3
    least_memory = max(min(4.0 + columns**2, 150.0), by_rows)
    effective = min(float(autocorrelation.effective_size(trace)), trace.size / least_memory)
    probability = sums.sum(axis=0) / trace.size
    if allowed.sum() > 1:
        # A run that met too few long excursions looks precise, and would stop for that reason.
        least = np.sqrt(probability * (1 - probability) * least_memory / 4 / trace.size)
        # An event that n independent draws never show may still have a probability of 3 / n.
        errors = np.hypot(np.maximum(errors, least), 1.5 / effective) * allowed
    r_hat = max(float(autocorrelation.r_hat(trace)), _r_hat_of_fit(draws, sample, chains))
    return Visits(trace, draws, probability, errors, effective, r_hat)


def _r_hat_of_fit(draws: Draws, sample: Sample, chains: int) -> float:
    """Chains may agree on how many components there are, and still disagree on where."""
    if not len(sample.points):
        return 1.0
    draws, points = draws.thinned(100 * chains), sample.some_points(500)
    fit = sum(draws.log_densities(part).sum(axis=1) for part in draws.chunks(points))
    return float(autocorrelation.r_hat(np.reshape(fit, (chains, -1))))
