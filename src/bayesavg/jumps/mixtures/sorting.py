"""Splits and merges that sort the points one by one.

With several columns, a split drawn blindly seldom fits. Here two random points found two groups,
each other point joins one by its predictive density, and the parameters come from the groups'
posteriors under a flat prior on the mean. The real prior then enters the acceptance ratio.

An outlier may also hold a component alone. A random pair would seldom try that, so the first point
is often one that the starting fit found unlikely, and some moves peel it off with no sorting.
"""

import math
from typing import Any

from bayesavg.core.arrays import Floats
from bayesavg.core.jit import inlined
from bayesavg.core.streams import uniform
from bayesavg.jumps.mixtures import algebra, gibbs
from bayesavg.jumps.mixtures.state import LABEL, RANKED, SIDE, ZERO, Chain


@inlined
def split_or_merge(chain: Chain, peel: bool) -> None:
    """Try one jump. It needs the points' labels, and keeps them up to date."""
    scalars, order, labels = chain.scalars[0], chain.order, chain.notes[LABEL]
    k, rows, sides = scalars.k, scalars.rows, chain.notes[SIDE]
    u = uniform(scalars)
    rank = (rows + 1) ** u - 1 if peel or uniform(scalars) < 0.5 else rows * u
    first = int(chain.notes[RANKED, min(int(rank), rows - 1)])
    second = (first + 1 + int(uniform(scalars) * (rows - 1))) % rows
    a, b = int(labels[first]), int(labels[second])
    up = a == b
    new = k + 1 if up else k - 1
    # The move is accepted if the log ratio for the split passes this: upwards, or downwards.
    hurdle = math.log(uniform(scalars)) - chain.log_prior[new] + chain.log_prior[k]
    if hurdle == math.inf:
        return
    company = 0
    for row in range(rows):
        sides[row] = 1.0 if labels[row] == b else 0.0 if labels[row] == a else -1.0
        company += sides[row] == 0
    sides[first] = 0.0
    if peel and company > 1:
        return
    slots = (order[a], order[k], order[k + 1]) if up else (order[k], order[a], order[b])
    ratio = _log_ratio_of_sizes(scalars, min(k, new))
    for stage in range(2):
        if (stage == 0) != up:
            for place in range(3):
                anchor, side = second if place == 2 else first, 0.5 if place == 0 else place - 1.0
                term = _weigh(chain, slots[place], anchor, side, up == (place > 0))
                ratio += term if place else -term
        elif not peel:
            ratio -= _sort(chain, first, second, up, -math.inf if up else ratio + hurdle)
    if not (ratio if up else -ratio) > hurdle:
        return
    # The weights are summed out, and are drawn afresh from the labels before anything reads them.
    if up:
        order[a], order[k], order[k + 1] = slots[1], slots[2], slots[0]
    else:
        order[a], order[k] = slots[0], slots[1]
        order[b], order[new] = order[new], order[b]
    for row in range(rows):
        label = labels[row] if sides[row] < 1 else float(k if up else a)
        labels[row] = b if label == new and not up else label
    scalars.k = new


@inlined
def _log_ratio_of_sizes(scalars: Any, fewer: int) -> float:
    """What one more component adds, wherever it lies: its place, and the priors' constants."""
    total = math.log(fewer + 1) - scalars.log_normaliser
    for more in range(2):
        whole = (fewer + more) * scalars.concentration
        total += (2 * more - 1) * (math.lgamma(whole) - math.lgamma(whole + scalars.rows))
    return float(total)


@inlined
def _weigh(chain: Chain, slot: int, anchor: int, side: float, propose: bool) -> float:
    """The log marginal density of one side's points, or of both at 0.5, times the mean's prior."""
    scalars, moments, work = chain.scalars[0], chain.moments, chain.work
    d, scatter, centre = len(chain.points), work[0], work[2, 0]
    for i in range(d):
        centre[i] = chain.points[i, anchor]
    gibbs.tally(moments, chain.points, chain.notes[SIDE], centre, side)
    count = moments[d, d]
    shape = scalars.shape + (count - 1) / 2
    total = math.lgamma(scalars.concentration + count) + d * (d - 1) / 4 * math.log(math.pi)
    for i in range(d):
        centre[i] += moments[d, i] / count
        for j in range(i + 1):
            scatter[i, j] = (moments[i, j] - moments[d, i] * moments[d, j] / count) / 2
        scatter[i, i] += chain.rate[0, i]
        total += scalars.shape * math.log(chain.rate[0, i]) + math.lgamma(shape - i / 2)
    algebra.square_root(scatter, work[ZERO], work[ZERO], 0.5)
    total -= 2 * shape * algebra.log_determinant(scatter)
    total -= d / 2 * ((count - 1) * math.log(2 * math.pi) + math.log(count))
    mean, factors = chain.mean[slot], chain.factors[slot]
    if propose:
        gibbs.draw_covariance(scalars, factors, scatter, shape, work[1])
        gibbs.draw_normal(scalars, mean, centre, factors[0], count)
    for i in range(d):
        total -= (mean[i] / scalars.mean_sd) ** 2 / 2
    return float(total)


@inlined
def _sort(chain: Chain, first: int, second: int, draw: bool, least: float) -> float:
    """The log chance of the sides, which are drawn or given. It stops once below `least`."""
    scalars, sides, queue, groups = chain.scalars[0], chain.notes[SIDE], chain.queue, chain.groups
    d, waiting = len(chain.points), 0
    for row in range(scalars.rows):
        queue[waiting] = row
        waiting += (sides[row] >= 0) & (row != first) & (row != second)
    groups[:] = 0.0
    for side in range(2):
        groups[side, d + 2, 0] = 1.0
        for i in range(d):
            groups[side, i, i] = 1 / chain.rate[0, i]
            groups[side, d, i] = chain.points[i, second if side else first]
    total = 0.0
    while waiting and total > least:
        place, waiting = int(uniform(scalars) * waiting), waiting - 1
        row, queue[place] = queue[place], queue[waiting]
        odds = _predict(scalars, groups[1], chain.points, row)
        odds -= _predict(scalars, groups[0], chain.points, row)
        chance = 1 / (1 + math.exp(-min(max(odds, -30.0), 30.0)))
        if draw:
            sides[row] = uniform(scalars) < chance
        total += math.log(chance if sides[row] else 1 - chance)
        _join(scalars, groups[int(sides[row])], chain.points, row)
    return total


# A group's rows: the inverse P of (rate + scatter / 2); the mean; P (point - mean); and its count,
# its log peak, and the point's growth of the determinant, with the logarithm of that.


@inlined
def _predict(scalars: Any, group: Floats, points: Floats, row: int) -> float:
    """Roughly, the log of the group's size times its predictive density."""
    d, square = len(points), 0.0
    for i in range(d):
        pull = 0.0
        for j in range(d):
            pull += group[i, j] * (points[j, row] - group[d, j])
        group[d + 1, i] = pull
        square += pull * (points[i, row] - group[d, i])
    count = group[d + 2, 0]
    group[d + 2, 2] = 1 + abs(square) * count / (2 * count + 2)
    group[d + 2, 3] = math.log(group[d + 2, 2])
    return float(group[d + 2, 1] - (scalars.shape + count / 2) * group[d + 2, 3])


@inlined
def _join(scalars: Any, group: Floats, points: Floats, row: int) -> None:
    """Add the point that was last predicted."""
    d = len(points)
    count = group[d + 2, 0]
    shrink = count / (2 * count + 2) / group[d + 2, 2]
    for i in range(d):
        group[d, i] += (points[i, row] - group[d, i]) / (count + 1)
        for j in range(d):
            group[i, j] -= shrink * group[d + 1, i] * group[d + 1, j]
    # The first term stands for the change in a ratio of gamma functions, and in the mean's spread.
    sharper = d / 2 * (1 / (2 * scalars.shape + count - d / 2) + 1 / (count + 1) ** 2)
    group[d + 2, 1] += sharper + 1 / (count + 0.5 + scalars.concentration) - group[d + 2, 3] / 2
    group[d + 2, 0] += 1
