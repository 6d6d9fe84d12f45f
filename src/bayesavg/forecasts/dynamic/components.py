"""What needs the models one by one. They are too many to keep, so their filters run again."""

from collections.abc import Iterator

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.components import Normal, StudentT
from bayesavg.core.distributions import Mixture
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner
from bayesavg.forecasts.dynamic import kernel
from bayesavg.forecasts.dynamic.averages import Average
from bayesavg.forecasts.dynamic.filtering import steps_for, traces
from bayesavg.forecasts.dynamic.kernel import LOCATION, SCALE, SQUARE_SCALE, WEIGHT

MOST_COMPONENTS = 1024
_MOST_VALUES = 2**26
_LOCATIONS, _SCALES = 32, 104
"""Beyond `MOST_COMPONENTS`, those in one cell of a grid of locations and scales merge."""


def mixture(average: Average, rows: Ints, shift: Floats, runner: Runner) -> Mixture:
    """The forecasts of these ascending rows, each moved by its `shift`."""
    count = len(average.problem.models) * len(average.runs)
    is_exact = count <= MOST_COMPONENTS
    _check_size(len(rows), count if is_exact else _LOCATIONS * _SCALES, "Ask for fewer rows")
    has = ~np.isnan(average.forecasts.mean[rows])
    steps = rows[has] - average.steps.horizon + 1
    found = np.ones((3, 0, 1))
    if len(steps):
        parts = _components(average, steps, runner)
        found = np.concatenate([*parts], axis=2) if is_exact else _merged(average, steps, parts)
    weights, location, square_scale = table = np.ones((3, len(rows), found.shape[2]))
    table[:, has], weights[~has] = found, np.nan
    location += np.where(has, average.problem.start.level + shift, 0)[:, None]
    if np.isinf(average.steps.df[-1]):
        return Mixture(weights, Normal(location, np.sqrt(square_scale)))
    df = np.full(len(rows), 3.0)
    df[has] = average.steps.df[steps]
    return Mixture(weights, StudentT(location, np.sqrt(square_scale), df[:, None]))


def probabilities(average: Average, chosen: Ints, runner: Runner) -> Floats:
    """(row, chosen model), after each row. Until the warm-up ends, the prior's."""
    problem, shares = average.problem, average.grid_probability
    _check_size(len(shares), len(chosen), "Ask for fewer models")
    found = np.full((len(shares), len(chosen)), 1 / len(problem.models))
    rows = np.flatnonzero(~np.isnan(average.runs[0].tallies.posterior[:, SCALE]))
    found[rows] = 0
    for point, run in enumerate(average.runs if len(rows) else ()):
        steps, totals = steps_for(problem, point, runner), run.tallies.posterior[rows, SCALE]
        for models, (logs,) in traces(problem, steps, runner, rows, [kernel.UPDATED]):
            _, ours, theirs = np.intersect1d(chosen, models, return_indices=True)
            within = np.exp(logs[:, theirs] - totals[:, None])
            found[np.ix_(rows, ours)] += shares[rows, point, None] * within
    return found


def _components(average: Average, steps: Ints, runner: Runner) -> Iterator[Floats]:
    """(weight | location | squared scale, step, model), a batch at a time."""
    problem, fields = average.problem, [WEIGHT, LOCATION, SQUARE_SCALE]
    for point, run in enumerate(average.runs):
        offset = average.log_grid_weights[steps, point] - run.tallies.forecast[steps, SCALE]
        plan = steps_for(problem, point, runner)
        for _, part in traces(problem, plan, runner, steps, fields, run.checkpoint):
            np.exp(part[0] + offset[:, None], out=part[0])
            yield part


def _merged(average: Average, steps: Ints, parts: Iterator[Floats]) -> Floats:
    """One component for each cell, with its members' weight, mean and variance."""
    centre, unit = average.best[steps][:, [LOCATION, SQUARE_SCALE]].T[:, :, None]
    sums: Floats = np.zeros((4, len(steps) * _LOCATIONS * _SCALES))
    corners = np.arange(len(steps))[:, None] * _LOCATIONS * _SCALES
    for weights, location, square_scale in parts:
        gap = location - centre
        across = _cell(gap / np.sqrt(square_scale), 1.0, 6, _LOCATIONS)
        along = _cell(np.log(square_scale / unit), 0.6, 12, _SCALES)
        cells = (corners + _SCALES * across + along).ravel()
        for total, values in zip(sums, (1, gap, gap * gap, square_scale), strict=True):
            np.add.at(total, cells, (weights * values).ravel())
    sums = sums.reshape(4, len(steps), -1)
    filled = np.argsort(-sums[0], axis=1, kind="stable")[
        :, : np.count_nonzero(sums[0], axis=1).max()
    ]
    weights, *totals = np.take_along_axis(sums, filled[None], axis=2)
    gap, square, square_scale = totals / np.maximum(weights, 1e-300)
    square_scale += np.maximum(square - gap**2, 0) / average.widening[steps, None]
    return np.stack([weights, centre + gap, np.where(weights > 1e-250, square_scale, unit)])


def _cell(values: Floats, knee: float, density: float, count: int) -> Ints:
    """Cells are knee/density wide near zero, and grow geometrically beyond the knee."""
    place = density * np.arcsinh((values / knee).astype(np.float32)) + (count + 1) / 2
    return np.asarray(place.clip(0, count - 1).astype(np.int64))


def _check_size(rows: int, columns: int, remedy: str) -> None:
    if rows * columns > _MOST_VALUES:
        raise InputError(
            f"{columns:,} components in each of {rows:,} rows exceed the limit of {_MOST_VALUES:,} "
            f"values. {remedy}."
        )
