"""Where the filters start, from the first rows alone."""

from dataclasses import dataclass

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.forecasts.dynamic.settings import Settings

_LEAST_WARMUP = 8
_FLAT = 1e12
_G = 10.0 ** np.arange(1, 13)
_MOST_NORMAL_G = 1e7
"""A warm-up that fits more exactly, as filled-in rows do, would leave V near zero. With normal
densities, a model would never recover from its first real error."""
_WIDE = 100.0
_ROUNDING = 1e-14
"""Values closer than this, relative to their size, count as equal."""


@dataclass(frozen=True)
class Series:
    """Rows in time order, with NaN where a value is missing."""

    x: Floats
    """(row, column), the intercept first. A row is whole or all NaN."""
    y: Floats
    names: tuple[str, ...]

    @property
    def observed(self) -> Bools:
        return ~np.isnan(self.x[:, 0] + self.y)


@dataclass(frozen=True)
class Start:
    """The filters work on (x - centre)/scale and y - level."""

    first: int
    """The first row that they take in."""
    ready: int
    """The first row after the warm-up."""
    centre: Floats
    scale: Floats
    wakes: Ints
    """The row from which each column's scale is known. Before it, the column counts as zero."""
    level: float
    prior: Floats
    """The coefficients' variances. After a conjugate start, as multiples of the noise's."""
    noise: float
    is_conjugate: bool
    """Whether the warm-up follows the conjugate rule, which needs no guess at the noise."""
    is_given: bool
    """Whether the prior is the user's, in the data's own units."""


def find_start(series: Series, settings: Settings, most_terms: int) -> Start:
    """The default warm-up leaves the largest model two rows over, so that none fits it exactly."""
    rows, rule = np.flatnonzero(series.observed), settings.rule
    if not len(rows):
        raise InputError("No row has both the response and all its predictors.")
    first, prior = int(rows[0]), _given_prior(settings, series.names)
    noise = float(settings.variance) if rule == "known" else settings.initial_variance
    if rule == "edma":
        if not series.y[first]:
            raise InputError('variance="edma" needs a first response that is not 0. Drop that row.')
        prior = np.full(len(series.names), _WIDE) if prior is None else prior
        return _as_given(first + 1, first + 1, prior, _checked(series.y[first] ** 2), False)
    ready, is_conjugate = first, rule == "conjugate" or (prior is None and noise is None)
    if prior is None or noise is None:
        rows = _warmup_rows(series.y, rows, settings.warmup or max(_LEAST_WARMUP, most_terms + 3))
        ready, noise = int(rows[-1]) + 1, noise or _spread(series.y[rows])
    if prior is not None:
        return _as_given(
            first, ready, prior / noise if is_conjugate else prior, noise, is_conjugate
        )

    return _from_warmup(series, rows, noise, is_conjugate, rule)


def _from_warmup(series: Series, rows: Ints, noise: float, is_conjugate: bool, rule: str) -> Start:
    (centre, scale, wakes), y = _standards(series.x, rows), series.y[rows]
    g = _signal_to_noise(((series.x[rows] - centre) / scale)[:, wakes == 0][:, 1:], y - y.mean())
    is_conjugate &= rule == "conjugate" or g <= _MOST_NORMAL_G
    prior = np.full(len(centre), g if is_conjugate else _WIDE * _spread(y))
    prior[0] *= _FLAT if is_conjugate else 1
    first, ready, level = int(rows[0]), int(rows[-1]) + 1, float(y.mean())
    return Start(first, ready, centre, scale, wakes, level, prior, noise, is_conjugate, False)


def _as_given(first: int, ready: int, prior: Floats, noise: float, is_conjugate: bool) -> Start:
    zeros, wakes = np.zeros(len(prior)), np.zeros(len(prior), np.int64)
    return Start(first, ready, zeros, zeros + 1, wakes, 0.0, prior, noise, is_conjugate, True)


def _given_prior(settings: Settings, names: tuple[str, ...]) -> Floats | None:
    given = settings.prior_variance
    if not isinstance(given, dict):
        return None if given is None else np.full(len(names), given)
    if set(given) != set(names):
        odd = next(name for name in (*given, *names) if (name in given) != (name in names))
        raise InputError(
            f"prior_variance {'has the unknown name' if odd in given else 'lacks'} {odd!r}. "
            f"Give one number, or one for each of {list(names)}."
        )
    return np.array([given[name] for name in names])


def _differs(values: Floats, first: Floats) -> Bools:
    return np.abs(values - first) > _ROUNDING * np.abs(first)


def _warmup_rows(y: Floats, rows: Ints, count: int) -> Ints:
    """The first `count` complete rows, and more until the response has moved."""
    if len(rows) < count:
        raise InputError(
            f"Only {len(rows)} of the rows are complete, and the warm-up needs {count} to find the "
            "data's scales. Add rows, set warmup as low as 4, or give both prior_variance and "
            "initial_variance, which need no warm-up."
        )
    if not (moved := _differs(y[rows], y[rows[0]])).any():
        raise InputError(
            f"The response is constant ({y[rows[0]]:g}), so there is nothing to learn."
        )
    return rows[: max(count, int(moved.argmax()) + 1)]


def _spread(y: Floats) -> float:
    with np.errstate(over="ignore"):
        return _checked(float(y.var(ddof=1)))


def _checked(variance: float) -> float:
    if not 1e-200 < variance < 1e200:
        raise InputError("The response is too large or too small to square. Rescale it.")
    return variance


def _standards(x: Floats, rows: Ints) -> tuple[Floats, Floats, Ints]:
    """The warm-up's means and sds. A column that is constant there is scaled by its first move."""
    early, ready = x[rows] - x[rows[0]], rows[-1] + 1
    is_awake = np.count_nonzero(_differs(x[rows], x[rows[0]]), axis=0) > 0
    reach = np.where(is_awake, np.abs(early).max(axis=0), 1.0)
    centre = x[rows[0]] + np.where(is_awake, early.mean(axis=0), 0.0)
    scale = np.where(is_awake, reach * (early / reach).std(axis=0, ddof=1), 1.0)
    centre[0], is_awake[0] = 0.0, True
    wakes = np.where(is_awake, 0, len(x))
    for column in np.flatnonzero(~is_awake):
        if len(moves := np.flatnonzero(_differs(x[ready:, column], centre[column]))):
            wakes[column] = ready + moves[0]
            scale[column] = abs(x[wakes[column], column] - centre[column])
    return centre, scale, wakes


def _signal_to_noise(x: Floats, y: Floats) -> float:
    """The prior's g: 100, or a higher power of ten if the warm-up shows a nearly exact fit.

    A prior far narrower than the signal would pass the signal off as noise for hundreds of rows.
    So this is the power after the one that maximises the full model's evidence times g^(-1/2).
    """
    directions, sizes, _ = np.linalg.svd(x, full_matrices=False)
    along = directions.T @ y
    inflation = 1 + _G[:, None] * sizes**2
    unexplained = np.sum((y - directions @ along) ** 2) + (along**2 / inflation).sum(axis=1)
    cost = np.log(_G) + np.log(inflation).sum(axis=1) + (len(y) - 1) * np.log(unexplained)
    return 10 * float(_G[np.argmin(cost)])
