"""Newton's method from many starts at once, with derivatives by finite differences.

Each start carries a frame: axes along which the curvature was last seen to be one. Differences
are taken along those axes, so neither the parameters' scales nor their correlations matter.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesavg.core.arrays import Bools, Floats
from bayesavg.marginal.target import Points, Target

Height = Callable[[Points], Floats]

_DIFFERENCE = 0.02
_LENGTHS = np.array([8, 3, 1.6, 1, 0.5, 0.15, 0.03, 3e-3, 1e-4])
_MOST_NUMBERS = 2**21


@dataclass(frozen=True)
class Peaks:
    free: Floats
    heights: Floats
    frames: Floats
    """Square roots of the inverse of minus the Hessian."""
    settled: Bools
    """No further gain was in sight."""
    smooth: Bools
    """The curvature is negative, and the same over the last two steps."""


def calls_per_step(dimension: int) -> int:
    return dimension * (dimension + 1) + len(_LENGTHS)


def climb(
    target: Target,
    starts: Points,
    frames: Floats,
    tolerance: float,
    most_steps: int,
    max_calls: int,
    give_up: Callable[[Floats, Floats], Bools] | None = None,
    height: Height = lambda points: points.log_posterior,
) -> Peaks:
    """`frames` is a guess, to within a few powers of ten, for each start or for all."""
    count, d = starts.free.shape
    free, heights = starts.free.copy(), height(starts).copy()
    frames = np.broadcast_to(frames, (count, d, d)).copy()
    settled, smooth = np.zeros((2, count), bool)
    stalls = np.zeros(count)

    def at(centres: Floats, offsets: Floats) -> Floats:
        points = target.at((centres[:, None] + offsets).reshape(-1, d))
        return height(points).reshape(len(centres), -1)

    for _ in range(most_steps):
        affordable = max(max_calls - target.caller.calls, 0) // calls_per_step(d)
        rows = np.flatnonzero(~smooth & (stalls < 4))[:affordable]
        if not len(rows):
            break
        # Far from a peak, small differences would be lost in the rounding of large heights.
        spacing = _DIFFERENCE * np.maximum(1, 1e-5 * np.sqrt(np.abs(heights[rows])))
        slopes, curvatures = _derivatives(at, free[rows], heights[rows], frames[rows], spacing)
        bends, axes = np.linalg.eigh(curvatures)
        floor = np.maximum(1e-10 * np.abs(bends).max(axis=1, keepdims=True), 1e-2)
        turn = axes / np.sqrt(np.maximum(np.abs(bends), floor))[:, None, :]
        frames[rows] = frames[rows] @ turn
        slopes = np.einsum("sij,si->sj", turn, slopes)

        offsets = _LENGTHS[:, None] * np.einsum("sij,sj->si", frames[rows], slopes)[:, None]
        tried = at(free[rows], offsets)
        gains = np.maximum(tried.max(axis=1) - heights[rows], 0)
        free[rows] += offsets[np.arange(len(rows)), tried.argmax(axis=1)] * (gains > 0)[:, None]
        heights[rows] = np.maximum(tried.max(axis=1), heights[rows])
        settled[rows] = gains < tolerance + 1e-14 * np.abs(heights[rows])
        stalls[rows] = (stalls[rows] + 1) * settled[rows]
        level = (slopes**2).sum(axis=1) < 10 * tolerance + 1e-3
        smooth[rows] = settled[rows] & level & (np.abs(bends - 1).max(axis=1) < 0.2)
        if give_up:
            stalls[rows[give_up(free[rows], heights[rows])]] = math.inf
    return Peaks(free, heights, frames, settled, smooth)


def _derivatives(
    at: Callable[[Floats, Floats], Floats],
    free: Floats,
    heights: Floats,
    frames: Floats,
    spacing: Floats,
) -> tuple[Floats, Floats]:
    """The gradient and minus the Hessian, along the frames' axes, by central differences."""
    count, d = free.shape
    axes = frames.transpose(0, 2, 1) * spacing[:, None, None]
    first, second = np.triu_indices(d)
    up, down = np.empty((2, count, len(first)))
    for pairs in np.array_split(np.arange(len(first)), math.ceil(up.size * d / _MOST_NUMBERS)):
        i, j = first[pairs], second[pairs]
        offsets = axes[:, i] + axes[:, j] * (i != j)[:, None]
        up[:, pairs], down[:, pairs] = np.split(at(free, np.hstack([offsets, -offsets])), 2, axis=1)
    sums = np.empty((count, d, d))
    sums[:, first, second] = sums[:, second, first] = 2 * heights[:, None] - up - down
    own = np.einsum("sii->si", sums)
    curvatures = np.where(np.eye(d, dtype=bool), sums, (sums - own[:, None] - own[:, :, None]) / 2)
    curvatures /= spacing[:, None, None] ** 2
    slopes = (up - down)[:, first == second] / (2 * spacing[:, None])
    # Beside a region of zero density, try again with a tenth of the frame.
    blocked = ~(np.abs(curvatures) < 1e150).all(axis=(1, 2))
    slopes[blocked], curvatures[blocked] = 0, 100 * np.eye(d)
    return slopes, curvatures
