"""The default estimator: tempering finds the mass, climbs find lost modes, and weights measure."""

from dataclasses import replace

from bayesavg.marginal.estimate import Estimate
from bayesavg.marginal.exploration import explore
from bayesavg.marginal.importance import refine
from bayesavg.marginal.target import Settings, Target


def auto(target: Target, settings: Settings) -> Estimate:
    found = explore(target, settings)
    modes = found.modes.mixture
    estimate = refine(target, settings.precision, found.proposal, modes, found.points.free)
    return replace(estimate, notices=estimate.notices + found.notices)
