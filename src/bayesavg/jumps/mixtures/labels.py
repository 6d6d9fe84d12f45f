"""Which points belong together, and which component is which."""

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.jumps.mixtures.draws import Draws

_MOST_ROUNDS = 30
_CELLS = 2**22


def relabel(draws: Draws, points: Floats) -> Draws:
    """Undo label switching among draws with equally many components, by Stephens's (2000) method.

    Each draw is permuted to bring its memberships closest, in Kullback-Leibler divergence, to
    the average. Labels then rise with the median of the first column's mean.
    """
    from scipy.optimize import linear_sum_assignment

    k, each = int(draws.counts[0]), np.arange(len(draws))[:, None]
    location = draws.mean[:, 0].reshape(-1, k)
    order: Ints = location.argsort(axis=1)
    if len(points):
        parts = [draws.memberships(part).astype(np.float32) for part in draws.chunks(points)]
        shares = np.hstack(parts).reshape(len(draws), k, -1)
        # Start from the draw that fits best: sorting by one column can be a poor local optimum.
        fit = sum(draws.log_densities(part).sum(axis=1) for part in draws.chunks(points))
        target = shares[np.argmax(fit)]
        for _ in range(_MOST_ROUNDS):
            gains = np.log(target + 1e-12) @ shares.mT
            new = np.array([linear_sum_assignment(gain, maximize=True)[1] for gain in gains])
            moved, order = (new != order).any(axis=1).mean(), new
            target = shares[each, order].mean(axis=0)
            if moved < 0.002:
                break
    order = order[:, np.median(location[each, order], axis=0).argsort()]
    rows = (each * k + order).ravel()
    return Draws(draws.counts, draws.mass[rows], draws.mean[rows], draws.root[rows])


def mean_memberships(relabelled: Draws, points: Floats) -> Floats:
    """(point, component)."""
    shape = len(relabelled), relabelled.counts[0], -1
    parts = relabelled.chunks(points)
    return np.vstack([relabelled.memberships(part).reshape(shape).mean(axis=0).T for part in parts])


def co_clustering(draws: Draws, points: Floats) -> Floats:
    """The probability that two points share a component. It needs no labels."""
    together = np.zeros((len(points), len(points)))
    for some in np.array_split(np.arange(len(draws)), 1 + draws.mean.size * len(points) // _CELLS):
        shares = draws.select(some).memberships(points)
        shares[shares < 1e-100] = 0  # Their products would be subnormal, and slow.
        together += shares.T @ shares
    together /= len(draws)
    np.fill_diagonal(together, 1.0)
    return together
