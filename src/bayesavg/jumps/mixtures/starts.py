"""Where the chains begin.

With one column and few rows, chains move freely, so they start far apart. Otherwise a chain can
stay for ever in a mode of no mass. Variational fits then find the modes that matter, and every
one that rivals the best gets a chain, so that a failure to move between them shows.
"""

from functools import partial

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.tasks import Report, Runner
from bayesavg.jumps.mixtures.modes import Mode, Search
from bayesavg.jumps.mixtures.prior import MixturePrior
from bayesavg.jumps.mixtures.sample import Sample

_FREE_ROWS, _SEARCH_ROWS, _FIRST_COUNT, _SEARCHES = 1_000, 2_000, 16, 4
_DISPERSED = (12, 3, 8, 5)
_RIVAL, _SIMPLER_RIVAL = 8.0, 4.0
"""A mode matters if its log mass is within this of the best. The fits flatter simpler ones."""


def starts(
    sample: Sample, prior: MixturePrior, log_prior: Floats, chains: int, seed: int, runner: Runner
) -> list[Mode]:
    random, (rows, columns) = np.random.default_rng(seed), sample.points.shape
    points = sample.points - sample.reach[..., 0] + sample.widths * random.random((rows, columns))
    points = random.permutation(points) if rows else random.random((100, columns)) - 0.5
    whole = Search(points, sample.least_variance, prior, log_prior)
    allowed = np.flatnonzero(log_prior > -np.inf)
    if (columns == 1 and rows <= _FREE_ROWS) or rows <= allowed[0]:
        counts = np.resize(_DISPERSED, chains).clip(allowed[0], allowed[-1])
        return [whole.seeded(k, random) for k in counts]
    part = Search(points[:_SEARCH_ROWS], sample.least_variance, prior, log_prior)
    seeds = [(seed, number) for number in range(1, _SEARCHES + 1)]
    found = runner.distribute(partial(_descend, part), seeds, "Looking for modes", _SEARCHES)
    modes = sorted((mode for path in found for mode in path), key=lambda mode: -mode.log_mass)
    if rows > _SEARCH_ROWS:
        modes = sorted(_rescored(whole, modes), key=lambda mode: -mode.log_mass)
    best = modes[0]
    rivals = [
        mode
        for mode in modes
        if best.log_mass - mode.log_mass < (_SIMPLER_RIVAL if mode.k < best.k else _RIVAL)
    ]
    distinct = [
        mode
        for place, mode in enumerate(rivals)
        if all(
            mode.k != other.k or other.log_mass - mode.log_mass > 0.5 for other in rivals[:place]
        )
    ]
    return (distinct + distinct[:1] * chains)[:chains]


def _descend(search: Search, seed: tuple[int, int], report: Report) -> list[Mode]:
    """Fits from too many components down to the fewest, merging two at a time."""
    random = np.random.default_rng(seed)
    allowed = np.flatnonzero(search.log_prior > -np.inf)
    first = int(np.clip(_FIRST_COUNT, allowed[0], allowed[-1]))
    while True:
        path = [search.improved(search.seeded(first, random))]
        while path[-1].k > allowed[0]:
            path.append(search.improved(search.merged(path[-1])))
            report(0)
        if first == allowed[-1] or max(path, key=lambda mode: mode.log_mass).k < first * 2 // 3:
            report(1)
            return path
        first = min(2 * first, allowed[-1])


def _rescored(whole: Search, modes: list[Mode]) -> list[Mode]:
    """All the rows may bear out more components than a few did."""
    best_by_count = {mode.k: mode for mode in reversed(modes)}
    scored: list[Mode] = []
    for k in sorted(k for k in best_by_count if k >= modes[0].k):
        scored.append(whole.improved(best_by_count[k]))
        if np.argmax([mode.log_mass for mode in scored]) < len(scored) - 2:
            break
    return scored
