"""One ensemble fit to one set of training rows, and its forecasts."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.distributions import Mixture
from bayesavg.core.errors import InputError, Notice
from bayesavg.forecasts.ensemble.families import Family, Parameters, Training, TruncatedFamily
from bayesavg.forecasts.ensemble.notices import UNCONVERGED, few_rows, notices_of
from bayesavg.forecasts.ensemble.optimiser import SPARE_WEIGHT, Point, Problem, creep, maximise

FEWEST_ROWS = 5
_LEAST_SPREAD = 1e-6
"""As a part of the members' typical error."""
_LEAST_OWN_SPREAD = 0.05
"""As a part of the common one. With no floor, the likelihood of separate spreads has no maximum."""
_PAUSES = (5, 40, 250)
"""The steps of EM between one start of Newton's method and the next."""
_EM_BUDGET = 4e6
"""In steps times forecasts, for the last pause. Large fits have few peaks."""
_FOLDS = 5


@dataclass(frozen=True)
class Settings:
    family: Family
    members: tuple[str, ...]
    groups: Ints
    """Exchangeable members have the same number."""
    bias: str = "linear"
    spread: str = "common"
    tune_spread: bool = False
    cross_validate: bool = False


class Calibration(NamedTuple):
    parameters: Parameters
    """A member that took no part has a weight of zero, and NaN for the rest."""
    log_likelihood: float
    rows: int
    notices: list[Notice]


class _Fitted(NamedTuple):
    parameters: Parameters
    problem: Problem
    point: Point
    converged: bool
    units: Floats
    """What turns the problem's coefficients into the data's units."""


class _Trial(NamedTuple):
    """Rows to score, and the parameters that forecast them."""

    parameters: Parameters
    forecasts: Floats
    observed: Floats


def calibrate(settings: Settings, forecasts: Floats, observed: Floats) -> Calibration:
    """`forecasts` is (row, member), NaN if absent. Each row has an observation."""
    used, data = _training(settings, forecasts, observed)
    family, names = settings.family, np.array(settings.members, dtype=object)
    within = replace(settings, members=tuple(names[used]), groups=data.groups)
    fitted = _common_spread(within, data, family.regress(data, settings.bias))
    if isinstance(family, TruncatedFamily) and settings.bias != "none":
        fitted = _allowing_for_truncation(within, family, data, fitted)
    amounts = family.amounts(data.observed)
    if settings.spread == "member":
        fitted = _own_spreads(fitted, amounts.std(ddof=1) ** (2 / family.exponent))
    floored = (fitted.point.coefficients <= fitted.problem.floor).all(axis=0)
    narrow = fitted.problem.sharing @ floored > 0
    notices = notices_of(names[used], names[~used], data, _parameters(family, fitted), narrow)
    notices += [] if fitted.converged else [UNCONVERGED]
    if settings.cross_validate:
        fitted = _tuned(fitted, family, _held_out(settings, forecasts, observed))
    else:
        notices += few_rows(len(amounts), len(fitted.point.shares) + floored.size - 1)
        if settings.tune_spread:
            trial = _Trial(_parameters(family, fitted), data.forecasts.T, data.observed)
            fitted = _tuned(fitted, family, trial)
    parameters = {}
    for name, values in _parameters(family, fitted).items():
        parameters[name] = np.full(len(used), 0.0 if name == "weight" else np.nan)
        parameters[name][used] = values
    return Calibration(parameters, fitted.point.log_likelihood, len(data.observed), notices)


def forecast(family: Family, parameters: Parameters, forecasts: Floats) -> Mixture:
    """The members that are present in a row share all the weight."""
    centres, weights = family.centres(parameters, forecasts), parameters["weight"]
    absent = np.isnan(centres)
    gaps = (absent & ~np.isnan(parameters["intercept"])).any(axis=1, keepdims=True)
    weights = np.where(absent, 0, weights + SPARE_WEIGHT * gaps)
    with np.errstate(invalid="ignore"):
        weights /= weights.sum(axis=1, keepdims=True)
    spread, *growth = (parameters[name] for name in family.spread_names)
    spread = spread + growth[0] * forecasts if growth else spread
    if (dry := family.dry_logit(parameters, forecasts)) is not None:
        least = parameters["least_chance"]
        dry = np.where(absent, 0, special.expit(dry).clip(least, 1 - least))
    return family.mixture(weights, np.where(absent, 1, centres), np.nan_to_num(spread, nan=1), dry)


def _training(settings: Settings, forecasts: Floats, observed: Floats) -> tuple[Bools, Training]:
    """The members with enough forecasts to be corrected, and the rows that they cover."""
    family, present = settings.family, ~np.isnan(forecasts.T)
    telling = observed > 0 if family.grows else np.ones(len(observed), bool)
    covered = (present & telling).sum(axis=1)
    used = np.bincount(settings.groups, covered)[settings.groups] >= FEWEST_ROWS
    rows = present[used].any(axis=0)
    if (count := (rows & telling).sum()) < FEWEST_ROWS:
        raise InputError(
            f"Too little training data: a fit needs {FEWEST_ROWS} rows in which a member has a "
            f"forecast and the observation is {'above zero' if family.grows else 'known'}, and "
            f"there are {max(count, covered.max())}. Give more rows, or a longer window."
        )
    order = np.append(np.flatnonzero(rows & ~telling), np.flatnonzero(rows & telling))
    groups = np.unique(settings.groups[used], return_inverse=True)[1]
    return used, Training(forecasts.T[used].take(order, axis=1), observed[order], groups)


def _common_spread(settings: Settings, data: Training, parameters: Parameters) -> _Fitted:
    family, present = settings.family, ~np.isnan(data.forecasts)
    amounts = family.amounts(data.observed)
    centres = family.centres(parameters, data.forecasts.T).T
    errors = _typical_errors(settings, centres[:, -len(amounts) :], amounts)
    centres[~present] = amounts.mean()
    units = [np.median(errors) ** (2 / family.exponent)]
    terms: list[float | Floats] = [units[0]]
    if family.grows:
        sizes = np.nan_to_num(data.forecasts)
        units.append(units[0] / (sizes[:, -len(amounts) :].mean() or math.inf))
        terms.append(units[1] * sizes)
    grouping = np.eye(data.groups.max() + 1)[data.groups]
    floor = np.array([[_LEAST_SPREAD], [0.0]][: len(terms)])
    likelihood = family.likelihood(parameters, data, centres)
    sharing = np.ones((len(grouping), 1))
    problem = Problem(likelihood, terms, present, grouping / grouping.sum(axis=0), sharing, floor)
    # A spread that grows can have two peaks, led by either term. Missing members add others.
    leads = [[[0.7], [0.3]], [[0.02], [1.0]]] if family.grows else [[[1.0]]]
    starts = [(grouping.sum(axis=0), np.array(each)) for each in leads]
    if not present.all():
        starts.append(creep(problem, starts[0][0], 2 * starts[0][1], 15)[:2])
    point, converged = _highest(problem, starts)
    if point.coefficients.sum() < 2 * _LEAST_SPREAD and np.ptp(errors) < 1e4 * errors.min():
        raise InputError(
            "Some member matches every observation exactly, so there is no spread to estimate. "
            "Give more rows, or observations that are less coarsely rounded."
        )
    return _Fitted(parameters, problem, point, converged, np.array(units)[:, None])


def _typical_errors(settings: Settings, centres: Floats, amounts: Floats) -> Floats:
    """The root mean square error of each member that has a forecast."""
    resolution = 1e-13 * abs(amounts).max()
    if np.ptp(amounts) <= resolution:
        raise InputError(
            "The training observations do not vary, so there is no spread to estimate. "
            "Give more rows, or a longer window."
        )
    residuals = centres - amounts
    absent = np.isnan(residuals)
    residuals[absent], counts = 0, len(amounts) - absent.sum(axis=1)
    errors = np.sqrt(np.vecdot(residuals, residuals) / np.maximum(counts, 1))
    if (exact := (errors < resolution + 1e-7 * amounts.std()) & (counts >= FEWEST_ROWS)).any():
        raise InputError(
            f"The member {settings.members[exact.argmax()]!r} reproduces the observations exactly, "
            "so there is no spread to estimate. If it is a copy of them, leave it out."
        )
    return np.asarray(errors[counts > 0])


def _allowing_for_truncation(
    settings: Settings, family: TruncatedFamily, data: Training, fitted: _Fitted
) -> _Fitted:
    """The bias and the scale depend on each other. A secant search makes them agree."""
    scale, last = float(fitted.point.spread[0, 0]), None
    widest = 3 * data.observed.std()  # Beyond it the shape hardly changes: it is exponential.
    for _ in range(20):
        parameters = family.unbiased(data, settings.bias, fitted.parameters, scale)
        fitted = _common_spread(settings, data, parameters)
        gap = float(fitted.point.spread[0, 0]) - scale
        if abs(gap) < 1e-5 * scale or (gap > 0 and scale >= widest):
            break
        shrink = (last[1] - gap) / (scale - last[0]) if last else 1.0
        last, scale = (scale, gap), min(max(scale + gap / max(shrink, 0.05), scale / 2), widest)
    return fitted


def _own_spreads(common: _Fitted, widest: float) -> _Fitted:
    """A spread for each group. This likelihood has several peaks, so it is climbed repeatedly:
    from the common spread, and from points on EM's usual path, which starts at the `widest`.
    """
    sharing = (common.problem.grouping > 0).astype(float)
    floor = np.maximum(_LEAST_OWN_SPREAD * common.point.coefficients, common.problem.floor)
    problem = replace(common.problem, sharing=sharing, floor=floor)
    coefficients = common.point.coefficients.repeat(sharing.shape[1], axis=1)
    starts = [(sharing.sum(axis=0), coefficients * widest / common.point.spread.mean())]
    for steps in np.minimum(_PAUSES, max(int(_EM_BUDGET / problem.present.size), _PAUSES[1])):
        starts.append(creep(problem, *starts[-1], steps)[:2])
    point, converged = _highest(problem, [(common.point.shares, coefficients), *starts[1:]])
    return common._replace(problem=problem, point=point, converged=converged)


def _highest(problem: Problem, starts: list[tuple[Floats, Floats]]) -> tuple[Point, bool]:
    peaks = (maximise(problem, *start) for start in starts)
    return max(peaks, key=lambda peak: peak[0].log_likelihood)


def _held_out(settings: Settings, forecasts: Floats, observed: Floats) -> _Trial:
    """Each block of neighbouring rows, with the fit to the others."""
    plain, trials = replace(settings, tune_spread=False, cross_validate=False), []
    for block in np.array_split(np.arange(len(observed)), _FOLDS):
        others = np.delete(forecasts, block, axis=0), np.delete(observed, block)
        with contextlib.suppress(InputError):  # As when this block holds nearly all the rain.
            found = calibrate(plain, *others).parameters
            by_row = {name: np.tile(each, (len(block), 1)) for name, each in found.items()}
            trials.append((by_row, block))
    if not trials:
        raise InputError("Too little training data to cross-validate. Give more rows.")
    rows = np.concatenate([block for _, block in trials])
    parameters = {name: np.vstack([by_row[name] for by_row, _ in trials]) for name in trials[0][0]}
    return _Trial(parameters, forecasts[rows], observed[rows])


def _tuned(fitted: _Fitted, family: Family, trial: _Trial) -> _Fitted:
    """Multiply the spread by the factor that gives the trial its least CRPS."""
    from scipy.optimize import minimize_scalar

    parameters, forecasts, observed = trial

    def score(log_factor: float) -> float:
        scaled = {name: parameters[name] * math.exp(log_factor) for name in family.spread_names}
        return float(np.nansum(forecast(family, parameters | scaled, forecasts).crps(observed)))

    best = minimize_scalar(score, bounds=(-4, 3), options={"xatol": 1e-3}).x
    point = fitted.problem.at(fitted.point.shares, fitted.point.coefficients * math.exp(best))
    return fitted._replace(point=point)


def _parameters(family: Family, fitted: _Fitted) -> Parameters:
    spreads = fitted.units * fitted.point.coefficients @ fitted.problem.sharing.T
    named = dict(zip(family.spread_names, spreads, strict=True))
    return {"weight": fitted.point.weights} | fitted.parameters | named
