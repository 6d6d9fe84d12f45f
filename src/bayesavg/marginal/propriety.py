"""Checks that a prior which the user wrote integrates to one, and matches its own sampler.

A constant left out of its density would shift the evidence by that constant, without a sign.
"""

import math

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.marginal.bridge import bridge
from bayesavg.marginal.custom import Custom
from bayesavg.marginal.mixture_fit import first_guess
from bayesavg.marginal.proposal import Proposal

_SLACK, _MOST_ERRORS, _MOST_MISMATCH = 0.005, 6.0, 8.0


@np.errstate(all="ignore")
def check_proper(block: Custom) -> None:
    """Bridge sampling, from the prior's draws to a fit to others, gives the integral."""
    rng, d = np.random.default_rng(0), block.transform.dimension
    count = 2000 + 20 * d
    fitting, draws = block.sample_free(rng, count), block.sample_free(rng, count)
    values, logs = block.decode(draws)
    if not (valid := np.isfinite(logs)).all():
        raise InputError(
            f"{block.label} has the log density {logs[~valid][0]} at its own draw "
            f"{values[~valid][0].tolist()}. Its sample and log_density methods must describe one "
            "proper distribution."
        )
    fitted = Proposal(first_guess(fitting)).adapted(fitting, np.ones(count), 1, straighten=True)
    proposed = fitted.from_uniforms(rng.random((count, d + 1)))

    def log_ratios(free: Floats) -> Floats:
        logs = block.decode(free)[1] - fitted.log_density(free)
        return np.where(logs < math.inf, logs, -math.inf)

    found = bridge(log_ratios(draws)[None], log_ratios(proposed)[:, None])
    is_off = not abs(found.log_evidence) < _SLACK + _MOST_ERRORS * found.error
    if is_off or abs(found.mismatch) > _MOST_MISMATCH:
        fault = (
            f"integrates to about exp({found.log_evidence:.3g})"
            if is_off
            else "does not match its draws"
        )
        raise InputError(
            f"{block.label} is improper or inconsistent: its density "
            f"{fault}, with a log of {block.log_density(values[:1])[0]:.6g} at its draw "
            f"{values[0].tolist()}. Keep every normalising constant in log_density, and set "
            "simplex = True for shares that sum to one."
        )
