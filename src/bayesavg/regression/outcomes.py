"""Means on the scale of the response, and survival curves."""

import math

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.estimates import Columns, Request
from bayesavg.regression.families import cox
from bayesavg.regression.families.generalised import Generalised
from bayesavg.regression.families.least_squares import Linear
from bayesavg.regression.families.responses import Response

SURVIVAL_DRAWS = 4_000
_CELLS_PER_CHUNK, _TIMES_PER_CHUNK = 2**19, 16


def inverse_link(response: Response, eta: Floats) -> Floats:
    from scipy.special import expit, ndtr

    if response.link in ("logit", "probit"):
        return np.asarray(expit(eta) if response.link == "logit" else ndtr(eta))
    rate = np.exp(np.minimum(eta, 700.0))
    return rate if response.link == "log" else -np.expm1(-rate)


def response_moments(analysis: Analysis, functions: Linear) -> Floats:
    """See the mixture's `responses`. A log link's are scaled first, lest squares overflow."""
    response, shift = analysis.family.response, np.zeros(len(functions.centre))
    if response.link == "log":
        shift = functions.centre + functions.scale * (functions.slopes @ analysis.posterior.mean)
    relative = functions._replace(centre=functions.centre - shift)
    moments = analysis.mixture.responses(relative, response.link_code)
    with np.errstate(over="ignore"):
        return np.asarray(moments * np.exp(shift))


def survival(
    analysis: Analysis,
    functions: Linear,
    strata: Ints,
    times: Floats,
    request: Request,
    draws: int = SURVIVAL_DRAWS,
) -> Columns:
    """By (row, time). Given the coefficients, each step of Breslow's baseline hazard is gamma.

    A time after its stratum's last observation gives missing values.
    """
    rows, random = analysis.design.rows, analysis.problem.random(0, 3)
    assert rows.y is not None
    b, _ = analysis.mixture.draw(draws, analysis.family.width, random)
    trained = np.zeros(len(rows.y), dtype=np.int64) if rows.strata is None else rows.strata
    wanted, place = np.unique(strata, return_inverse=True)
    baselines = _log_baselines(analysis, b, wanted, times)
    ends = np.array([rows.y[trained == each].max() for each in wanted])

    def work(row: int, report: Report) -> Floats:
        eta = functions.centre[row] + functions.scale[row] * (b @ functions.slopes[row])
        pieces = np.split(baselines[place[row]], range(0, len(times), _TIMES_PER_CHUNK)[1:])
        found = np.hstack([_describe_curves(piece + eta, request) for piece in pieces])
        report(1)
        return np.where(times > ends[place[row]], math.nan, found)

    curves = analysis.problem.runner.map(work, range(len(strata)), "Survival curves", len(strata))
    return dict(zip(["mean", "sd", "lower", "upper"], np.stack([*curves], axis=1), strict=False))


def _describe_curves(logs: Floats, request: Request) -> Floats:
    """From log cumulative hazards by (time, draw), which are overwritten."""
    curves = np.exp(-np.exp(np.minimum(logs, 300, out=logs), out=logs), out=logs)
    found = [curves.mean(axis=1), curves.std(axis=1)]
    for tail in () if request.level is None else request.tails:
        rank = round(tail * (curves.shape[1] - 1))
        curves.partition(rank, axis=1)  # For one rank at a time, NumPy uses vector instructions.
        found.append(curves[:, rank].copy())
    return np.array(found)


def _log_baselines(analysis: Analysis, b: Floats, strata: Ints, times: Floats) -> Floats:
    """The log cumulative hazard where the linear predictor is zero, by (stratum, time, draw)."""
    family, offset = analysis.family, analysis.design.rows.offset
    assert isinstance(family, Generalised)
    sets, origin, used = family.risk_sets, family.basis.origin, b.any(axis=0)
    assert sets is not None
    x = family.model.x[used, : len(sets.first)] + (0 if origin is None else origin[used, None])
    steps = [slice(*np.searchsorted(sets.strata, [each, each + 1])) for each in strata]
    passed = [np.searchsorted(sets.times[own], times, "right") for own in steps]
    chunk = 1 + _CELLS_PER_CHUNK // len(sets.first)

    def work(first: int, report: Report) -> Floats:
        eta = b[first : first + chunk, used] @ x + (0 if offset is None else offset)
        log_risks, random = (
            cox.risks_at(family.likelihood, eta)[0],
            analysis.problem.random(0, 3, 1 + first),
        )
        jumps = random.standard_gamma(sets.events, log_risks.shape)
        report(len(eta))
        by_stratum = zip(steps, passed, strict=True)
        return np.array([_log_sums(jumps[:, at], -log_risks[:, at], n).T for at, n in by_stratum])

    firsts = range(0, len(b), chunk)
    return np.concatenate([*analysis.problem.runner.map(work, firsts, "Baseline", len(b))], axis=2)


def _log_sums(factors: Floats, logs: Floats, counts: Ints) -> Floats:
    """In each row, the log of the sum of the first `counts` terms factor * exp(log)."""
    edges, place = np.unique(np.append(0, counts), return_inverse=True)
    sums = np.full((len(logs), len(edges)), -math.inf)
    if stop := edges[-1]:
        peaks = np.maximum.reduceat(logs[:, :stop], edges[:-1], axis=1)
        terms = factors[:, :stop] * np.exp(
            logs[:, :stop] - np.repeat(peaks, np.diff(edges), axis=1)
        )
        sums[:, 1:] = peaks + np.log(np.add.reduceat(terms, edges[:-1], axis=1) + 1e-300)
    return np.asarray(np.logaddexp.accumulate(sums, axis=1)[:, place[1:]])
