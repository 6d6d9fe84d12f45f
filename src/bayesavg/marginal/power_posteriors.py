"""Estimators along the path prior x likelihood^power, from power 0 to 1.

A pilot run chooses the powers and tunes the moves. Independent populations then follow that fixed
plan, so that tuning biases none of them and their spread gives the error.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logsumexp

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.core.weights import log_sum, normalise
from bayesavg.marginal.estimate import REPLICATES, Estimate, not_converged, replicate_error
from bayesavg.marginal.exploration import Exploration, audited, look_around
from bayesavg.marginal.mixture import SkirtedNormals
from bayesavg.marginal.moves import Chains, Kernel
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Points, Settings, Target, resample
from bayesavg.marginal.tempering import Pace, Stage, temper

_MOST_SPREAD, _LEAST_MISSED = 1.0, 0.002


@dataclass(frozen=True)
class _Path:
    """Arrays are (power, population). Power 0 comes first."""

    powers: Floats
    log_ratios: Floats
    """Of the next power's normalising constant to this one's."""
    means: Floats
    variances: Floats
    """Of the log likelihood. These two start at the second power."""
    ends: Points
    found: Exploration


def tmcmc(target: Target, settings: Settings) -> Estimate:
    """Ching and Chen's (2007) rule: each rise in power gives weights whose sd equals their mean."""
    path = _follow(target, settings, 0.5, every_sweep=False)
    return audited(target, path.found, _product(target, path))


def stepping_stone(target: Target, settings: Settings) -> Estimate:
    """Xie et al. (2011): each ratio is an importance sample from the chains at the power below."""
    path = _follow(target, settings, 0.75, every_sweep=True)
    return audited(target, path.found, _product(target, path))


def thermodynamic(target: Target, settings: Settings) -> Estimate:
    """The integral of the mean log likelihood, by the trapezoid rule with its end corrections.

    Under the prior that mean may be -inf, so the first interval is a stepping stone. The gap
    between the two methods measures the rule's own error, and is counted in.
    """
    path = _follow(target, settings, 0.85, every_sweep=True)
    widths = np.diff(path.powers)[1:, None]
    areas = widths * (path.means[1:] + path.means[:-1]) / 2
    areas -= widths**2 * np.diff(path.variances, axis=0) / 12
    totals, stones = path.log_ratios[0] + areas.sum(axis=0), _product(target, path)
    gap = float(totals.mean()) - stones.log_evidence
    error = math.hypot(replicate_error(totals), gap)
    diagnostics = {**stones.diagnostics, "gap_to_stepping_stones": gap}
    area = replace(stones, log_evidence=float(totals.mean()), error=error, diagnostics=diagnostics)
    return audited(target, path.found, area)


def _product(target: Target, path: _Path) -> Estimate:
    logs = path.log_ratios.sum(axis=0)
    spread, failure = float(logs.std()), not_converged("its runs disagree. Raise particles.")
    return Estimate(
        log_sum(logs) - math.log(REPLICATES),
        replicate_error(normalise(logs) * REPLICATES),
        {"powers": len(path.powers), "spread_between_runs": spread},
        () if spread < _MOST_SPREAD else (failure,),
        *target.posterior(path.ends, np.repeat(logs, len(path.ends) // REPLICATES)),
    )


def _follow(target: Target, settings: Settings, overlap: float, every_sweep: bool) -> _Path:
    pace = Pace(target.particles(settings), overlap, 0.2, 20, target.max_calls // 3)
    scouts = target.scouts(pace.particles)
    # All of the scouts could take a first step too long for the populations to follow.
    enough = np.cumsum(np.isfinite(scouts.log_likelihood)) <= pace.particles
    plan = list(temper(target, scouts[enough], pace))
    seen = Points.joined([scouts, *(stage.trace for stage in plan)])
    found = look_around(target, seen, plan[-1], pace.max_calls)
    if found.modes.mixture and found.modes.missed > _LEAST_MISSED:
        plan = [_with_modes(stage, found.modes.mixture) for stage in plan]

    sweeps = sum(stage.sweeps + 1 for stage in plan)
    size = min(4 * pace.particles, target.calls_left // 2 // (sweeps + 1)) // REPLICATES
    if not size:
        raise InputError(f"max_calls is too low for a path of {len(plan)} powers. Raise it.")
    target.caller.expect(size * REPLICATES * (sweeps + 1))
    powers, ends = np.array([0, *(stage.power for stage in plan)]), plan[-1].points
    log_ratios, means, variances = [], [], []
    for rung, (points, sampled) in enumerate(_populations(target, plan, size)):
        ends, logs = points, sampled if every_sweep else sampled[..., -1:]
        if rung < len(plan):
            terms = (powers[rung + 1] - powers[rung]) * logs
            log_ratios.append(logsumexp(terms, axis=(1, 2)) - math.log(logs[0].size))
        if rung:
            means.append(logs.mean(axis=(1, 2)))
            variances.append(logs.var(axis=(1, 2)))
    return _Path(powers, np.array(log_ratios), np.array(means), np.array(variances), ends, found)


def _with_modes(stage: Stage, modes: SkirtedNormals) -> Stage:
    """Lets chains jump to modes that the pilot lost, which are wider at a lower power."""
    widened = replace(modes, factors=modes.factors / math.sqrt(stage.power))
    mixture = SkirtedNormals.joined([stage.kernel.proposal.plain, widened], [0.6, 0.4])
    return replace(stage, kernel=Kernel.of(Proposal(mixture)), sweeps=stage.sweeps + 4)


def _populations(target: Target, plan: list[Stage], size: int) -> Iterator[tuple[Points, Floats]]:
    """At each power: the points, and log likelihoods by (population, particle, sweep)."""
    points, power = target.scout(size * REPLICATES, size * REPLICATES // 4), 0.0
    logs = points.log_likelihood.reshape(REPLICATES, -1, 1)
    if not np.isfinite(logs).any(axis=1).all():
        raise InputError(
            "Too few draws from the prior have a likelihood above zero. Raise max_calls, or use "
            "method='auto'."
        )
    yield points, logs
    for stage in plan:
        chosen = [
            run * len(row) + resample(normalise((stage.power - power) * row), size, target.rng)
            for run, row in enumerate(logs[..., -1])
        ]
        power, history = stage.power, []
        tempered = partial(Points.tempered, power=power)
        chains = Chains(target, points[np.concatenate(chosen)], tempered, stage.kernel)
        for _ in range(stage.sweeps + 1):
            chains.sweep()
            history.append(chains.points.log_likelihood.reshape(REPLICATES, size))
        points, logs = chains.points, np.stack(history, axis=-1)
        yield points, logs
