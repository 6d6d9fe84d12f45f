"""Finds where a posterior's mass lies, and holds other estimators to what was found."""

import math
from dataclasses import dataclass, replace

from bayesavg.core.errors import Notice
from bayesavg.marginal.blend import Blend, affordable
from bayesavg.marginal.estimate import Estimate, not_converged
from bayesavg.marginal.modes import Modes, find_modes
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Points, Settings, Target
from bayesavg.marginal.tempering import Pace, Stage, settle, temper

RUSHED = not_converged("the calls ran out on the way from prior to posterior. Raise max_calls.")

_MOST_DRIFT, _MOST_ERRORS, _ERRORS_PER_GAP = 3, 3.5, 1.5


@dataclass(frozen=True)
class Exploration:
    points: Points
    """Roughly from the posterior."""
    proposal: Proposal
    """Fitted to them."""
    modes: Modes
    log_evidence: float
    """Rough."""
    drifted: int
    notices: tuple[Notice, ...]


def explore(target: Target, settings: Settings) -> Exploration:
    # The tempering only has to arrive near the posterior, so it can be brisk.
    pace = Pace(target.particles(settings), 0.5, 0.35, 12, target.max_calls // 2)
    seen = [target.scouts(pace.particles)]
    for stage in temper(target, seen[0], pace):
        seen.append(stage.trace)
    return look_around(target, Points.joined(seen), stage, pace.max_calls)


def look_around(target: Target, seen: Points, last: Stage, max_calls: int) -> Exploration:
    """Let the last stage settle, until `max_calls`, then climb from the points seen on the way."""
    last, drifted = settle(target, last, max_calls)
    fitted = last.kernel.proposal
    modes = find_modes(target, Points.joined([seen, last.points]), fitted, last.log_evidence)
    notices = (RUSHED,) if last.rushed else ()
    return Exploration(last.points, fitted, modes, last.log_evidence, drifted, notices)


def audited(target: Target, found: Exploration, estimate: Estimate) -> Estimate:
    """Checks an estimate made by MCMC for faults that its own error cannot show."""
    proposals = [found.proposal, *([Proposal(found.modes.mixture)] if found.modes.mixture else [])]
    blend = Blend.of(proposals, [0.7, *[0.25] * (len(proposals) - 1), 0.05])
    check = blend.sample(target, affordable(8192, target.calls_left, target.dimension))
    gap, notices = check.log_evidence - estimate.log_evidence, estimate.notices + found.notices
    # A poor importance sample tends to be too low, so it counts only when it is higher.
    is_telling = gap > 0 or check.efficiency > 0.3
    if is_telling and abs(gap) > _MOST_ERRORS * math.hypot(check.error, estimate.error or 0):
        reason = f"an importance sample differs from it by {gap:+.2f}. Use method='auto'."
        notices += (not_converged(reason),)
    elif found.drifted > _MOST_DRIFT:
        notices += (not_converged("the points fell short of the posterior. Use method='auto'."),)
    # A smaller gap may be a fault too, so the interval grows to hold it.
    unexplained = math.sqrt(max(gap**2 - check.error**2, 0)) if is_telling else 0
    error = max(estimate.error or 0, unexplained / _ERRORS_PER_GAP)
    diagnostics = {**estimate.diagnostics, "importance_correction": gap}
    return replace(estimate, error=error, diagnostics=diagnostics, notices=notices)
