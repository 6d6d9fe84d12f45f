"""Control variates for the tempered chain (Dellaportas and Kontoyiannis 2012).

In the long run each block flips in as often as out, so its *drift*, the expected flips in less the
expected flips out, averages zero. A run that lingered too long in one mode shows it as drift, and
subtracting the right multiple removes more than half of the variance.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.batches import deviations, standard_error
from bayesavg.regression.search.tallies import Batch, Tally, join
from bayesavg.regression.space import by_coefficient, to_dense

DRIFT, FLIPS, CONDITIONAL_VARIANCE = range(3)
"""Rows of `Tally.flow`."""

_MOST_BLOCKS = 128
_DRAWS = 8192
_LEAST_SPREAD = 0.02


def corrected(total: Tally, batches: Sequence[Batch], widths: Ints) -> tuple[Tally, list[Batch]]:
    """The same sums, with less Monte Carlo error in the doubtful blocks."""
    spread = total.inclusion * total.exclusion / total.mass**2
    blocks = np.argsort(-spread, kind="stable")[:_MOST_BLOCKS]
    blocks = blocks[
        (spread[blocks] > _LEAST_SPREAD) & (total.flow[FLIPS, blocks] > 20 * len(batches))
    ]
    draws = join([batch.draws for batch in batches])
    if not len(blocks) or not draws.mass.any():
        return total, list(batches)
    draws = draws.thinned(_DRAWS, 0.5)
    place = np.full(len(widths) + 1, -1)
    place[blocks] = np.arange(len(blocks))
    present, weight = to_dense(place[draws.models], len(blocks)), draws.mass / draws.mass.sum()
    centred = present - weight @ present
    # The best multiples solve Poisson's equation among linear functions of the model.
    covariance = centred.T @ (weight[:, None] * centred)
    covariance -= np.diag(total.flow[CONDITIONAL_VARIANCE, blocks] / total.mass)
    multiples = covariance / (total.flow[FLIPS, blocks, None] / (2 * total.mass))
    shifts = np.array([batch.drift[blocks] for batch in batches]) @ multiples

    masses = np.array([batch.mass for batch in batches])
    sums = np.array([batch.sums(True)[blocks] for batch in batches])
    before, after = (standard_error(deviations(each, masses)) for each in (sums, sums + shifts))
    room = np.minimum(total.inclusion, total.exclusion)[blocks]
    shifts *= (after < before) & (np.abs(shifts.sum(axis=0)) < room / 2)

    def shifted(tally: Tally, shift: Floats) -> Tally:
        by_block = np.zeros(len(widths))
        by_block[blocks] = shift
        # Coefficients keep their moments given inclusion.
        ratios = by_block / np.maximum(total.inclusion, 1e-300)
        growth = by_coefficient(ratios, widths, len(total.first_moment), 0)
        return replace(
            tally,
            inclusion=tally.inclusion + by_block,
            exclusion=tally.exclusion - by_block,
            first_moment=tally.first_moment + growth * total.first_moment,
            second_moment=tally.second_moment + growth * total.second_moment,
        )

    pairs = zip(batches, shifts, strict=True)
    return shifted(total, shifts.sum(axis=0)), [
        Batch.of(shifted(b.tally, s), b.draws) for b, s in pairs
    ]
