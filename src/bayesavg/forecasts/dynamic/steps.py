"""What every model does alike at each row, worked out beforehand.

Step s forecasts row s + horizon - 1 from the rows before s, and then takes in row s.
"""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.forecasts.dynamic.settings import Settings
from bayesavg.forecasts.dynamic.start import Series, Start

CONJUGATE, EWMA, MOMENT, EDMA, KNOWN = range(5)
_CODES = {"conjugate": CONJUGATE, "ewma": EWMA, "moment": MOMENT, "edma": EDMA, "known": KNOWN}

_NO_COUNT, _GIVEN_COUNT, _EDMA_COUNT = 1e-16, 3.0, 2.0
"""The rows that an initial variance is worth."""
_CEILING, _GIVEN_CEILING = 1e2, 1e12
"""How far beyond the prior's forgetting may take a variance that no data hold down."""


class Steps(NamedTuple):
    """The arrays have a row for each step."""

    x: Floats
    y: Floats  # NaN where there is no update
    anchor: Floats  # the last known y. Sums of squares about it keep their digits
    origin: Floats  # the x at which every predictor is zero in the data's units
    ceiling: Floats  # of each column's variance
    growth: Floats  # 1 / coefficient forgetting
    memory: Floats  # model forgetting
    keep: Floats  # the noise variance becomes keep * itself + gain * what the row suggests
    gain: Floats
    df: Floats  # of the forecasts: infinite if they are normal
    df_after: Floats  # of the coefficients, after the update
    youth: Floats  # falls to zero with the number of rows taken in
    log_constant: Floats  # of the forecasts' density
    log_total: Floats  # of all models' weights after the update. Only a floor needs it
    rule: Ints
    ready: int
    horizon: int
    weight_power: float
    floor: float
    least_noise: float


def plan_steps(
    series: Series, start: Start, settings: Settings, forgetting: tuple[float, float]
) -> Steps:
    rows = np.arange(len(series.y))
    is_awake, is_ready = rows[:, None] >= start.wakes, rows >= start.ready
    y = np.where(series.observed, series.y - start.level, np.nan)
    latest = np.maximum.accumulate(np.where(series.observed, rows + 1, 0))
    x = np.ascontiguousarray((series.x - start.centre) / start.scale * is_awake)
    counts = _tell_of_noise(x, series.observed, start)
    rules = ("conjugate" if start.is_conjugate else settings.rule, settings.rule)
    plans = {rule: _variance_plan(rule, counts, start, settings) for rule in set(rules)}
    keep, gain, df, df_after = np.where(is_ready, plans[rules[1]], plans[rules[0]])
    headroom = _GIVEN_CEILING if start.is_given else _CEILING
    origin = -start.centre / start.scale * is_awake
    origin[:, 0] = 1.0
    seen = np.maximum(np.cumsum(series.observed) - series.observed, 8)
    return Steps(
        x=x,
        y=y,
        anchor=np.append(0.0, y)[np.append(0, latest[:-1])],
        origin=origin,
        ceiling=start.prior * np.where(rows[:, None] > start.wakes - start.is_given, headroom, 1.0),
        growth=np.where(is_ready, 1 / forgetting[0], 1.0),
        memory=np.where(is_ready, forgetting[1], 1.0),
        keep=keep,
        gain=gain,
        df=df,
        df_after=df_after,
        youth=0.99**seen / seen,
        log_constant=_log_constant(df),
        log_total=np.zeros(len(rows)),
        rule=np.where(is_ready, _CODES[rules[1]], _CODES[rules[0]]),
        ready=start.ready,
        horizon=settings.horizon,
        weight_power=settings.weight_power(forgetting[1]),
        floor=settings.probability_floor,
        least_noise=1e-30 * start.noise,
    )


def _tell_of_noise(x: Floats, observed: Bools, start: Start) -> Bools:
    """The rows that update the noise variance.

    A flat prior on the intercept uses up the first row. Nothing is known of a late column's effect
    either, so the error at its first move measures that, and not the noise.
    """
    counts = observed.copy()
    counts[: start.first + (start.is_conjugate and not start.is_given)] = False
    moved = observed[:, None] & (x[:, start.wakes > 0] != 0)
    counts[moved.argmax(axis=0)[moved.any(axis=0)]] = False
    return counts


def _variance_plan(rule: str, counts: Bools, start: Start, settings: Settings) -> list[Floats]:
    """keep, gain, df and df_after."""
    forgetting, normal = settings.variance_forgetting, np.full(len(counts), math.inf)
    if rule in ("ewma", "known"):
        return [np.where(counts, forgetting, 1.0), counts * (1 - forgetting), normal, normal]
    initial = {"moment": 0.0, "edma": _EDMA_COUNT}.get(rule, _GIVEN_COUNT)
    if rule == "conjugate" and not start.is_given and settings.initial_variance is None:
        initial = _NO_COUNT
    discount = np.where(np.arange(len(counts)) >= start.ready, forgetting, 1.0)
    changes = zip(discount.tolist(), counts.tolist(), strict=True)
    count = np.array([*accumulate(changes, _count_in, initial=initial)])
    before = discount * count[:-1]
    df = {"moment": (normal, normal), "edma": (before + 1, before + 1)}
    keep, gain = np.where(counts, before / (before + 1), 1.0), counts / (before + 1)
    return [keep, gain, *df.get(rule, (before, count[1:]))]


def _count_in(count: float, change: tuple[float, bool]) -> float:
    discount, counts = change
    return discount * count + 1 if counts else count


def _log_constant(df: Floats) -> Floats:
    constant, is_t = np.full(len(df), -0.5 * math.log(2 * math.pi)), np.isfinite(df)
    if is_t.any():
        from scipy.special import poch

        constant[is_t] = np.log(poch(df[is_t] / 2, 0.5) / np.sqrt(df[is_t] * math.pi))
    return constant
