"""Simple Monte Carlo: the mean likelihood of draws from the prior."""

import math

from bayesavg.core.errors import Notice
from bayesavg.core.weights import log_sum, normalise
from bayesavg.marginal.estimate import Estimate, not_converged
from bayesavg.marginal.target import Points, Settings, Target, effective_count

_FIRST_DRAWS, _MOST_NUMBERS, _LEAST_SIZE = 10_000, 2**25, 100


def monte_carlo(target: Target, settings: Settings) -> Estimate:
    points = target.scout(_FIRST_DRAWS, 1)
    while True:
        size = effective_count(normalise(points.log_likelihood))
        error = math.sqrt(max(1 / size - 1 / len(points), 0))
        room = min(target.calls_left, _MOST_NUMBERS // (target.dimension + 2) - len(points))
        if (error < settings.precision and size >= _LEAST_SIZE) or room < 100:
            break
        target.caller.expect(min(len(points) * (error / settings.precision) ** 2, room))
        points = Points.joined([points, target.from_prior(min(len(points), room))])
    notices: tuple[Notice, ...] = ()
    if size < _LEAST_SIZE:
        reason = f"only about {size:.0f} of the prior's draws fit the data. Use method='auto'."
        notices = (not_converged(reason),)
    log_evidence = log_sum(points.log_likelihood) - math.log(len(points))
    posterior = target.posterior(points, points.log_likelihood)
    return Estimate(log_evidence, error, {"effective_sample_size": size}, notices, *posterior)
