"""Sets of correlated terms of which one almost surely matters, though none stands out alone."""

from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.regression.analysis import Analysis

_LEAST_INCLUSION = 1e-3
_MOST_CANDIDATES = 2000


class CredibleSet(NamedTuple):
    blocks: list[int]
    probability: float
    """That at least one of them is in."""
    correlation: float
    """The smallest between two of them."""


def credible_sets(analysis: Analysis, level: float, least_correlation: float) -> list[CredibleSet]:
    """Grow a set from each likely block, always by the correlated one that adds most probability.

    The idea, and the test of a set's purity, are those of Wang et al. (2020).
    """
    inclusion, space = analysis.posterior.inclusion, analysis.space
    order = np.argsort(-inclusion, kind="stable")[:_MOST_CANDIDATES]
    blocks = order[(inclusion[order] > _LEAST_INCLUSION) & ~space.required[order]]
    correlation = _correlations(analysis, blocks)
    is_close, unused, sets = correlation >= least_correlation, np.ones(len(blocks), dtype=bool), []
    for seed, block in enumerate(blocks.tolist()):
        members, candidates = [seed], is_close[seed] & unused
        if not unused[seed] or inclusion[blocks[candidates]].sum() < level:
            continue
        probability = float(inclusion[block])
        if probability < level:
            models, weight = analysis.sample.models, analysis.sample.weight
            weight = weight / weight.sum()
            while True:
                lacking = (models != blocks[members[-1]]).all(axis=1)
                models, weight = models[lacking], weight[lacking]
                probability = 1 - float(weight.sum())
                shares = np.broadcast_to(weight[:, None], models.shape).ravel()
                gains = (
                    np.bincount(models.ravel() + 1, shares, len(space) + 1)[blocks + 1] * candidates
                )
                if probability >= level or not gains.any():
                    break
                members.append(int(np.argmax(gains)))
                candidates &= is_close[members[-1]]
        if probability >= level:
            unused[members] = False
            purity = float(correlation[np.ix_(members, members)].min())
            sets.append(CredibleSet(blocks[members].tolist(), probability, purity))
    return sets


def _correlations(analysis: Analysis, blocks: Ints) -> Floats:
    """The largest absolute correlation between two blocks' columns, given the flat ones."""
    if not len(blocks):
        return np.zeros((0, 0))
    family, widths = analysis.family.geometry, analysis.space.widths[blocks]
    x = family.x[analysis.space.columns_of(blocks)]
    x /= np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300)
    starts = np.cumsum(widths) - widths
    largest = np.maximum.reduceat(np.maximum.reduceat(np.abs(x @ x.T), starts), starts, axis=1)
    return np.minimum(largest, 1.0)
