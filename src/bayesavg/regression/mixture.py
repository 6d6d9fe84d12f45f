"""What moments cannot give: intervals, signs, densities and draws, from a sample of models."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.lanes import WIDTH
from bayesavg.core.quantiles import solve_quantiles
from bayesavg.core.tasks import Report
from bayesavg.core.weights import add_up, thin
from bayesavg.regression import mixture_kernel as kernel
from bayesavg.regression.components import components
from bayesavg.regression.families.least_squares import Linear
from bayesavg.regression.mixture_kernel import Components
from bayesavg.regression.posterior import Sample
from bayesavg.regression.search.problem import Problem

_NEGLIGIBLE = 1e-20
_MOST_CELLS = 2**24
"""Each model keeps a matrix. Beyond this much memory, the lighter ones are thinned."""
_SERIES_TOLERANCE, _TAIL_TOLERANCE = 1e-5, 1e-6
"""Bounds on the error of a quantile, in sds, and on the share of its tail that is left out."""
_EVALUATIONS_PER_TASK = 2**24


class Quantiles(NamedTuple):
    values: Floats
    error: Floats
    """Standard errors from the sampling of models; zero when every model was kept."""


class CoefficientMixture:
    """The coefficients' posterior: Student t given the model and g, mixed over the kept models.

    Methods take `share`, which multiplies the weight of the models that involve each function.
    It conditions on a term's inclusion, or corrects the sample to the exact inclusion probability.
    """

    def __init__(
        self,
        problem: Problem,
        sample: Sample,
        most_models: int = _MOST_CELLS,
        most_nodes: int | None = None,
    ) -> None:
        self._runner = problem.runner
        count = np.count_nonzero(np.cumsum(sample.weight[::-1]) > _NEGLIGIBLE)
        cells = (problem.space.columns_in(sample.models[:count]) ** 2).mean() + 1
        most_models = min(most_models, int(_MOST_CELLS / cells))
        rows, weight = thin(sample.weight[:count], most_models, problem.random(0, 1).random())
        growth = weight / sample.weight[rows]
        variance = sample.variance[rows] * growth + weight**2 * (1 - 1 / growth)
        weight, variance = weight / weight.sum(), variance / weight.sum() ** 2
        self._variance = variance.sum()

        def work(group: tuple[Ints, Ints], report: Report) -> list[Components]:
            fits = problem.family.fit(group[1], report)
            return components(problem, fits, group[0], weight, variance, most_nodes)

        groups = problem.space.by_column_count(sample.models[rows])
        fitted = self._runner.map(work, groups, "Fitting the kept models", len(rows))
        self.parts = [part for parts in fitted for part in parts]

    def presence(self, columns: int) -> tuple[Floats, Floats]:
        """The sample's estimate of each candidate column's inclusion, and its standard error."""
        mass, variance = np.zeros(columns), np.zeros(columns)
        for part in self.parts:
            mass += add_up(part.columns, part.weight[:, None], columns)
            variance += add_up(part.columns, part.variance[:, None], columns)
        return mass, np.sqrt(variance)

    def signs(self, functions: Linear, share: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """The probabilities that each function is below zero, and above it."""
        zero = -functions.centre / functions.scale
        sums = self._evaluate(kernel.add_cdf, functions, zero[:, None])[:, 0]
        below, spread = sums[:, kernel.CDF], sums[:, kernel.SPREAD_MASS]
        return np.clip(share * below, 0, 1), np.clip(share * (spread - below), 0, 1)

    def quantiles(
        self,
        functions: Linear,
        probabilities: Floats,
        moments: tuple[Floats, Floats],
        share: Floats | None = None,
    ) -> Quantiles:
        """`moments` are each function's mean and sd in working units, as a place to start."""
        count, (mean, sd) = len(functions.centre), moments
        # A function of candidates alone is exactly zero in the models that lack them all.
        spread, negative = np.ones((count, 1)), np.zeros((count, 1))
        if (spiked := self._can_vanish(functions)).any():
            at_zero = np.zeros((np.count_nonzero(spiked), 1))
            sums = self._evaluate(kernel.add_cdf, functions.take(spiked), at_zero)
            spread[spiked], negative[spiked] = sums[..., kernel.SPREAD_MASS], sums[..., kernel.CDF]
        factor = 1.0 if share is None else share[:, None]
        mass = np.clip(factor * spread, 1e-300, 1.0)
        above_spike = probabilities > factor * negative + (1 - mass)
        off_spike = above_spike | (probabilities < factor * negative)
        target = np.where(off_spike, (probabilities - above_spike * (1 - mass)) / mass, 0.5)

        values, error = np.zeros_like(target), np.zeros_like(target)
        if len(open_rows := np.flatnonzero(off_spike.any(axis=1))):
            chance = mass[open_rows, 0]
            centre = mean[open_rows] / chance
            width = np.sqrt(np.maximum(sd[open_rows] ** 2 / chance - (1 - chance) * centre**2, 0))
            width = np.maximum(width, 1e-14 * np.abs(centre) + 1e-100)
            last = np.zeros((*target.shape, kernel.SUMS))
            values[open_rows], last[open_rows] = self._solve(
                functions.take(open_rows), target[open_rows], (centre, width), spread[open_rows]
            )
            level = probabilities if share is None else target
            error = self._error(last, level, above_spike.astype(float) if share is None else level)
        scale = functions.scale[:, None] * off_spike
        return Quantiles(functions.centre[:, None] + scale * values, scale * error)

    def distribution(self, function: Linear, values: Floats) -> tuple[Floats, Floats, float]:
        """One function's cdf and density at many values, leaving out its spike; and their mass."""
        points = np.resize(
            (values - function.centre) / function.scale, (WIDTH, -(-len(values) // WIDTH))
        )
        copies = function.take(np.zeros(WIDTH, dtype=np.int64))  # So that every lane has work.
        sums = self._evaluate(kernel.add_cdf, copies, points).reshape(points.size, -1)[
            : len(values)
        ]
        density = sums[:, kernel.DENSITY] / function.scale
        return sums[:, kernel.CDF], density, float(sums[0, kernel.SPREAD_MASS])

    def log_density(self, functions: Linear, values: Floats) -> Floats:
        points = (values - functions.centre) / functions.scale
        peak, density = self._evaluate(kernel.add_log_density, functions, points[:, None])[
            :, 0, :2
        ].T
        return np.asarray(peak + np.log(density / functions.scale))

    def responses(self, functions: Linear, link: int) -> Floats:
        """Of the inverse link: its average at each model's mean, its posterior mean, and its sd."""
        points = np.column_stack(
            [functions.centre, functions.scale, np.full(len(functions.scale), link)]
        )
        at_means, first, second = self._evaluate(kernel.add_response, functions, points)[:, 0, :3].T
        return np.array([at_means, first, np.sqrt(np.maximum(second - first**2, 0))])

    def draw(self, count: int, columns: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws of the working coefficients, and of sigma or the model's own dispersion."""
        b, sigma = np.zeros((count, columns)), np.zeros(count)
        weights = [
            (part.weight[:, None] * part.nodes[..., kernel.SHARE]).ravel() for part in self.parts
        ]
        totals = np.array([each.sum() for each in weights])
        chosen = random.choice(len(totals), count, p=totals / totals.sum())
        for index in np.unique(chosen):
            part, rows = self.parts[index], np.flatnonzero(chosen == index)
            picks = random.choice(len(weights[index]), len(rows), p=weights[index] / totals[index])
            model, node = np.divmod(picks, part.nodes.shape[1])
            s, df = part.nodes[model, node, kernel.SHRINKAGE, None], part.student[0]
            squares = part.nodes[model, node, kernel.SCALE] * df
            sigma[rows] = np.sqrt(squares / random.chisquare(df, len(rows)))
            noise = sigma[rows, None] * random.standard_normal(part.effects[model].shape)
            s = np.where(np.arange(noise.shape[1]) < part.unshrunk, 1.0, s)
            sigma[rows] = part.dispersion[model] if len(part.dispersion) else sigma[rows]
            effects = s * part.effects[model] + np.sqrt(s) * noise
            b[rows[:, None], part.columns[model]] = np.einsum(
                "mij,mj->mi", part.inverse[model], effects
            )
        return b, sigma

    def _can_vanish(self, functions: Linear) -> Bools:
        """False for a function that involves some column of every model."""
        is_zero, part = (
            functions.slopes == 0,
            min(self.parts, key=lambda each: each.columns.shape[1]),
        )
        lacks_flat = is_zero[:, is_zero.shape[1] - part.unshrunk :].all(axis=1)
        has_room = is_zero.sum(axis=1) >= part.columns.shape[1]
        at_g_zero = any((each.nodes[..., kernel.SHRINKAGE] == 0).any() for each in self.parts)
        return np.asarray((functions.flat_variance == 0) & lacks_flat & (has_room | at_g_zero))

    def _solve(
        self, functions: Linear, target: Floats, moments: tuple[Floats, Floats], mass: Floats
    ) -> tuple[Floats, Floats]:
        """Quantiles of the `mass` away from any spike, and the kernel's sums near them.

        A pass over the models gives a Taylor series, which serves as far as its remainder allows.
        """
        tails, (centre, width) = mass * np.minimum(target, 1 - target), moments
        least = _TAIL_TOLERANCE * tails.min() / sum(len(part.weight) for part in self.parts)
        parts = [part.heavier_than(least) for part in self.parts if part.weight.max() > least]
        origins, sums = np.full_like(target, np.nan), np.zeros((*target.shape, kernel.SUMS))

        def evaluate(rows: Ints, points: Floats) -> tuple[Floats, Floats]:
            remainder = sums[rows, :, kernel.ROUGHNESS] * abs(points - origins[rows]) ** 5 / 120
            # An unlikely model can make the sd far larger than the interval.
            scale = np.minimum(width[rows, None] * sums[rows, :, kernel.DENSITY], 3 * tails[rows])
            if (far := ~(remainder <= _SERIES_TOLERANCE * scale).all(axis=1)).any():
                at = rows[far]
                origins[at] = points[far]
                sums[at] = self._evaluate(kernel.add_cdf, functions.take(at), points[far], parts)
            terms, step = np.moveaxis(sums[rows], -1, 0), points - origins[rows]
            cdf = _series(terms[kernel.CDF : kernel.ROUGHNESS], step)
            density = _series(terms[kernel.DENSITY : kernel.ROUGHNESS], step)
            return cdf / terms[kernel.SPREAD_MASS], density / terms[kernel.SPREAD_MASS]

        return solve_quantiles(evaluate, target, centre, width), sums

    def _error(self, sums: Floats, level: Floats, on_spike: Floats) -> Floats:
        """A quantile's standard error: that of the distribution function, over the density."""
        v0, v1, v2 = (sums[..., i] for i in range(kernel.VARIANCE_0, kernel.VARIANCE_2 + 1))
        variance = (
            v2 - 2 * level * v1 + level**2 * v0 + (self._variance - v0) * (on_spike - level) ** 2
        )
        return np.asarray(np.sqrt(np.maximum(variance, 0)) / (sums[..., kernel.DENSITY] + 1e-300))

    def _evaluate(
        self,
        add: Callable[..., None],
        functions: Linear,
        points: Floats,
        parts: Sequence[Components] = (),
    ) -> Floats:
        """A kernel's sums by (function, point, sum): over these components, or else over all."""
        count, parts = len(points), parts or self.parts
        rows = np.column_stack([functions.flat_variance, functions.slopes])
        nodes = sum(part.nodes[..., 0].size for part in parts)
        step = WIDTH * int(np.clip(_EVALUATIONS_PER_TASK // (nodes * WIDTH), 1, 64))

        def work(first: int, report: Report) -> Floats:
            blocks = [_in_lanes(each[first : first + step]) for each in (rows, points)]
            sums = np.zeros((len(blocks[0]), points.shape[1], kernel.SUMS, WIDTH))
            for part in parts:
                for arguments in zip(*blocks, sums, strict=True):
                    add(part, *arguments)
                report(step / len(parts))
            return np.moveaxis(sums, -1, 1).reshape(-1, *sums.shape[1:3])

        found = self._runner.map(work, range(0, count, step), "Averaging over models", count)
        return np.concatenate([*found, np.zeros((0, points.shape[1], kernel.SUMS))])[:count]


def _series(derivatives: Floats, step: Floats) -> Floats:
    rest = np.zeros_like(step)
    for order in range(len(derivatives) - 1, 0, -1):
        rest = (derivatives[order] + rest) * step / order
    return np.asarray(derivatives[0] + np.where(step == 0, 0, rest))  # They may have overflowed.


def _in_lanes(rows: Floats) -> Floats:
    """Rows as (block, column, lane). Spare lanes repeat the last row."""
    padded = np.pad(rows, [(0, -len(rows) % WIDTH), (0, 0)], mode="edge")
    return np.ascontiguousarray(padded.reshape(-1, WIDTH, rows.shape[1]).transpose(0, 2, 1))
