"""Means on the scale of the response, and survival curves."""

import math

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.estimates import Columns, Request
from bayesavg.regression.families import cox
from bayesavg.regression.families.generalised import Generalised
from bayesavg.regression.families.least_squares import Linear
from bayesavg.regression.families.responses import Response

SURVIVAL_DRAWS = 4_000
_CELLS_PER_CHUNK = 2**22


def inverse_link(response: Response, eta: Floats) -> Floats:
    from scipy.special import expit, ndtr

    if response.link in ("logit", "probit"):
        return np.asarray(expit(eta) if response.link == "logit" else ndtr(eta))
    rate = np.exp(np.minimum(eta, 700.0))
    return rate if response.link == "log" else -np.expm1(-rate)


def response_moments(analysis: Analysis, functions: Linear) -> tuple[Floats, Floats]:
    """As `Mixture.responses`. Under a log link they are scaled first, lest squares overflow."""
    response, shift = analysis.family.response, np.zeros(len(functions.centre))
    if response.link == "log":
        shift = functions.centre + functions.scale * (functions.slopes @ analysis.posterior.mean)
    relative = functions._replace(centre=functions.centre - shift)
    mean, sd = analysis.mixture.responses(relative, response.link_code)
    with np.errstate(over="ignore"):
        return mean * np.exp(shift), sd * np.exp(shift)


def survival(
    analysis: Analysis, functions: Linear, strata: Ints, times: Floats, request: Request
) -> Columns:
    """By (row, time). Given the coefficients, each step of Breslow's baseline hazard is gamma.

    A time after its stratum's last observation gives missing values.
    """
    family = analysis.family
    assert isinstance(family, Generalised)
    rows, random = analysis.design.rows, analysis.problem.random(0, 3)
    assert rows.y is not None
    b, _ = analysis.mixture.draw(SURVIVAL_DRAWS, family.width, random)
    trained = np.zeros(len(rows.y), dtype=np.int64) if rows.strata is None else rows.strata
    wanted = np.unique(strata)
    baseline = [_log_baseline(family, rows.offset, b, s, times, random) for s in wanted]
    ends = np.array([rows.y[trained == s].max() for s in wanted])
    names = ["mean", "sd", *(["lower", "upper"] if request.level is not None else [])]
    table = {name: np.zeros((len(strata), len(times))) for name in names}
    for row, stratum in enumerate(np.searchsorted(wanted, strata)):
        eta = functions.centre[row] + functions.scale[row] * (b @ functions.slopes[row])
        curves = np.exp(-np.exp(np.minimum(baseline[stratum] + eta, 300)))
        table["mean"][row], table["sd"][row] = curves.mean(axis=1), curves.std(axis=1)
        if request.level is not None:
            table["lower"][row], table["upper"][row] = np.quantile(curves, request.tails, axis=1)
        for values in table.values():
            values[row, times > ends[stratum]] = math.nan
    return table


def _log_baseline(
    family: Generalised,
    offset: Floats | None,
    b: Floats,
    stratum: int,
    times: Floats,
    random: np.random.Generator,
) -> Floats:
    """A stratum's log cumulative hazard where the linear predictor is zero, by (time, draw)."""
    sets, logs = family.risk_sets, np.full((len(times), len(b)), -math.inf)
    assert sets is not None
    if not len(steps := np.flatnonzero(sets.strata == stratum)):
        return logs
    passed, used = np.searchsorted(sets.times[steps], times, "right"), b.any(axis=0)
    x = family.model.x[used, : len(sets.first)]
    chunk = 1 + _CELLS_PER_CHUNK // len(sets.first)
    for at in (slice(first, first + chunk) for first in range(0, len(b), chunk)):
        eta = b[at, used] @ x + (0 if offset is None else offset)
        at_risk = cox.risks_at(family.likelihood, eta)[0][:, steps]
        jumps = np.log(random.gamma(sets.events[steps], size=at_risk.shape) + 1e-300) - at_risk
        logs[passed > 0, at] = np.logaddexp.accumulate(jumps, axis=1)[:, passed[passed > 0] - 1].T
    return logs
