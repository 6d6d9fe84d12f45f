"""Makes, merges and normalises the kernel's sums."""

import math

import numpy as np

from bayesavg.forecasts.dynamic import kernel
from bayesavg.forecasts.dynamic.kernel import SCALE, SUMS, TOTAL, WEIGHT, Tallies
from bayesavg.forecasts.dynamic.steps import Steps


def tally_widths(columns: int) -> tuple[int, ...]:
    return kernel.FORECAST_WIDTH, SUMS, SUMS + 3 * columns, kernel.MODEL + 1


def empty_tallies(count: int, steps: Steps) -> Tallies:
    widths = tally_widths(steps.x.shape[1])
    tallies = Tallies(*(np.zeros((count, width)) for width in widths))
    for each in tallies:
        each[:, SCALE] = -math.inf
    return tallies


@np.errstate(over="ignore", invalid="ignore")
def merged(first: Tallies, second: Tallies) -> Tallies:
    totals = []
    for ours, theirs in zip(first[:-1], second[:-1], strict=True):
        scale = np.maximum(ours[:, [SCALE]], theirs[:, [SCALE]])
        finite = np.where(np.isinf(scale), 0.0, scale)
        total = np.exp(ours[:, [SCALE]] - finite) * ours
        total += np.exp(theirs[:, [SCALE]] - finite) * theirs
        total[:, [SCALE]] = scale
        totals.append(total)
    better = second.best[:, [WEIGHT]] > first.best[:, [WEIGHT]]
    return Tallies._make([*totals, np.where(better, second.best, first.best)])


@np.errstate(over="ignore", invalid="ignore")
def normalised(tallies: Tallies) -> Tallies:
    tallies = Tallies(*map(np.copy, tallies))
    for sums in tallies[:-1]:
        total = np.where(sums[:, TOTAL] > 0, sums[:, TOTAL], np.nan)
        sums[:, TOTAL:] /= total[:, None]
        sums[:, SCALE] += np.log(total)
    tallies.best[np.isnan(tallies.forecast[:, SCALE])] = np.nan
    return tallies
