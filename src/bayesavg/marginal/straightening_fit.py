"""Fits the triangular map to weighted points, keeping only what the points clearly show."""

import math

import numpy as np
from scipy.special import ndtr

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.marginal.straightening import CURVES, Link, Straightening, Table, curves
from bayesavg.marginal.target import effective_count
from bayesavg.marginal.transforms import log_standard_normal
from bayesavg.marginal.triangular import Margin, log_size, solve

_MOST_PARENTS = 4
# The log likelihood that each kind of term must earn, and the least mean gain worth the trouble.
_CURVE_PRICE, _SLOPE_PRICE, _MARGIN_PRICE, _LEAST_GAIN = 13.0, 6.0, 11.0, 0.002
_MEAN_DEVIATION = math.sqrt(2 / math.pi)


def fit_straightening(points: Floats, weights: Floats) -> Straightening | None:
    """The map, or None if it would be linear. The weights sum to one."""
    count, d = effective_count(weights), points.shape[1]
    if count < 6 * (d + 10):
        return None
    low, centre, high = np.transpose([_quantiles(x, weights, [0.05, 0.5, 0.95]) for x in points.T])
    if not (high > low).all():
        return None
    frame = np.diag(3.3 / (high - low))
    rows = frame @ (points - centre).T
    survey = _Survey(rows, weights, count)
    if not survey.hints.any() and not survey.is_skewed:
        return None
    # The order in which users list parameters is often the right one.
    orders = map(np.array, sorted({tuple(_ordered(survey.hints)), tuple(range(d))}))
    maps = [Straightening(centre, frame[:, order], order, *survey.steps(order)) for order in orders]
    if (axis := _oblique_axis(rows, weights, count)) is not None:
        order = np.argsort(-np.abs(axis))
        turn = np.column_stack([axis, np.eye(d)[:, order[1:]]])
        steps = _Survey(turn.T @ rows, weights, count).steps(np.arange(d))
        maps.append(Straightening(centre, frame @ turn, order, *steps))

    def fit(candidate: Straightening) -> float:
        straight, log_jacobian = candidate.forward(points)
        mean = weights @ (log_standard_normal(straight.clip(-6, 6)) + log_jacobian)
        return float(mean - parameter_count(candidate) / count)

    best = max(maps, key=fit) if len(maps) > 1 else maps[0]
    return best if parameter_count(best) else None


def parameter_count(straightening: Straightening) -> float:
    """Roughly, and beyond those of a linear map."""
    knots = sum(len(margin.scores) - 2 for margin in straightening.margins)
    return len(straightening.parents) * CURVES + knots / 2


class _Survey:
    """Score tests of whether one coordinate bends or scales another."""

    def __init__(self, rows: Floats, weights: Floats, count: float) -> None:
        self._rows, self._weights, self._count, d = rows, weights, count, len(rows)
        self._toll = math.log(d)  # More coordinates give more chances to be fooled.
        clipped = rows.clip(-8, 8)
        bases = np.stack([curves(row) for row in clipped])
        bases -= (bases @ weights)[..., None]
        grams = (bases * weights) @ bases.transpose(0, 2, 1) + 1e-9 * np.eye(CURVES)
        self._tests = np.linalg.inv(np.linalg.cholesky(grams)) @ bases * weights

        centred = bases[:, 0]
        residuals = solve((centred * weights) @ centred.T, centred)  # Each given all the others.
        residuals = self._standardised(residuals)
        gains = self._gains(residuals, np.arange(d)) * (1 - np.eye(d))
        # A coordinate that scales many others may do too little to each for a single test to show.
        scales_many = gains[1].sum(axis=1) > 2 * d + 10
        self._slope_prices = np.where(scales_many, 1.5, _SLOPE_PRICE + 2 * self._toll)
        self.hints = self._profits(gains, self._slope_prices[:, None]).clip(0).sum(axis=0)
        self.is_skewed = self._is_odd(residuals) or self._is_odd(self._standardised(centred))

    def steps(self, order: Ints) -> tuple[tuple[Link, ...], tuple[Margin, ...]]:
        table = Table(self._rows[order])
        fits = [self._link(table, order[:place]) for place in range(len(order))]
        return tuple(link for link, _ in fits), tuple(self._margin(left) for _, left in fits)

    def _link(self, table: Table, earlier: Ints) -> tuple[Link, Floats]:
        """Adds the most profitable parent, for as long as there is one."""
        parents: list[tuple[int, ...]] = [(), ()]
        while True:
            link, residuals = _regression(table, len(earlier), parents, self._weights, self._count)
            if not len(earlier) or sum(map(len, parents)) == _MOST_PARENTS:
                return link, residuals
            gains = self._gains(self._standardised(residuals[None]), earlier)[..., 0]
            profits = self._profits(gains, self._slope_prices[earlier])
            profits[0, list(parents[0])] = profits[1, list(parents[1])] = 0
            kind, parent = divmod(int(profits.argmax()), len(earlier))
            if not profits[kind, parent] > 0:
                return link, residuals
            parents[kind] += (parent,)

    def _gains(self, residuals: Floats, parents: Ints) -> Floats:
        """Log likelihood won by a bend, a straight log spread or a curved one: (3, parent, row)."""
        sizes = self._standardised(log_size(residuals))
        outcomes = np.vstack([self._standardised(residuals.clip(-5, 5)), sizes])
        flat = self._tests.reshape(-1, outcomes.shape[1]) @ outcomes.T
        squares = flat.reshape(len(self._rows), CURVES, 2, -1)[parents] ** 2
        shares = np.stack([squares[:, 1:, 0].sum(1), squares[:, 0, 1], squares[:, :, 1].sum(1)])
        return np.asarray(-self._count / 2 * np.log1p(-shares.clip(max=1 - 1e-9)))

    def _profits(self, gains: Floats, prices: Floats) -> Floats:
        """Of a bender, then of a scaler."""
        (bends, slopes, scales), curve_price = gains, _CURVE_PRICE + 2 * self._toll
        profits = [bends - curve_price, np.maximum(slopes - prices, scales - curve_price)]
        return np.asarray(np.stack(profits) - _LEAST_GAIN * self._count)

    def _standardised(self, rows: Floats) -> Floats:
        centred = rows - (rows @ self._weights)[:, None]
        return np.asarray(centred / np.sqrt(centred**2 @ self._weights + 1e-300)[:, None])

    def _is_odd(self, standard: Floats) -> bool:
        """Jarque and Bera's test of normality, on any row."""
        squares = standard**2
        skew, kurtosis = (squares * standard) @ self._weights, squares**2 @ self._weights - 3
        gain = (skew**2 / 12 + kurtosis**2 / 48).max()
        return bool(gain > (_MARGIN_PRICE + self._toll) / self._count + _LEAST_GAIN)

    def _margin(self, residuals: Floats) -> Margin:
        """Linear, unless the quantiles are clearly not a normal's."""
        weights, count = self._weights, self._count
        mean = weights @ residuals
        sd = math.sqrt(weights @ (residuals - mean) ** 2) + 1e-12
        linear = Margin(np.array([mean, mean + sd]), np.array([0.0, 1.0]))
        if not self._is_odd((residuals[None] - mean) / sd):
            return linear
        reach = math.sqrt(2 * math.log(count / 50))  # Leaves about ten points beyond each end.
        scores = np.linspace(-reach, reach, 2 * round(count**0.2) + 1)
        gaps = np.diff(knots := _quantiles(residuals, weights, ndtr(scores)))
        if gaps.min() < 1e-9 * sd:
            return linear
        # Past the ends the pieces lengthen, for tails that are heavier than exponential.
        steps = np.arange(1, 6)
        lengths, rises = np.cumsum(1.3**steps), steps * (scores[1] - scores[0])
        left, right = knots[0] - gaps[0] * lengths[::-1], knots[-1] + gaps[-1] * lengths
        shaped = Margin(
            np.concatenate([left, knots, right]),
            np.concatenate([-reach - rises[::-1], scores, reach + rises]),
        )
        straight, log_slopes = shaped.forward(residuals)
        gain = math.log(sd) + 0.5 - weights @ (log_slopes + straight**2 / 2)
        return shaped if gain > _MARGIN_PRICE / 2 / count else linear


def _oblique_axis(rows: Floats, weights: Floats, count: float) -> Floats | None:
    """The direction in which the points spread out, if there is one and it is no coordinate."""
    centred = rows.clip(-8, 8) - (rows.clip(-8, 8) @ weights)[:, None]
    covariance, d = (centred * weights) @ centred.T, len(rows)
    sizes = np.log(np.einsum("in,in->n", centred, solve(covariance, centred)) + 1e-300)
    sizes -= weights @ sizes
    products = centred @ (weights * sizes)
    axis = solve(covariance, products)
    explained, by_one = products @ axis, (products**2 / np.diag(covariance)).max()
    if (explained - by_one) / (weights @ sizes**2) < max((2 * d + 20) / count, by_one / 20, 0.02):
        return None
    return np.asarray(axis / math.sqrt(explained))


def _ordered(hints: Floats) -> list[int]:
    """Coordinates that shape others come before them. `hints[j, i]` is for j shaping i."""
    net, left, order = np.maximum(hints - hints.T, 0), np.arange(len(hints)), []
    while len(left):
        among = net[np.ix_(left, left)]
        order.append(int(left[np.argmin(among.sum(axis=0) - 0.01 * among.sum(axis=1))]))
        left = left[left != order[-1]]
    return order


def _regression(
    table: Table,
    place: int,
    parents: list[tuple[int, ...]],
    weights: Floats,
    count: float,
) -> tuple[Link, Floats]:
    """The link with these parents, and its standardised residuals."""
    benders, scalers = parents
    y, bends = table.rows[place + 1], table.bends(place, benders)
    centre = solve((bends * weights) @ bends.T, bends @ (weights * y))
    residuals = y - centre @ bends
    if not scalers:
        return Link(benders, (), centre, np.zeros(1), np.zeros(1)), residuals

    scales = table.scales(scalers)
    weighted = scales * weights
    gram = weighted @ scales.T
    # Beyond the points, needless terms would throw the centre out of a narrowing neck.
    optional = np.arange(len(bends) + len(scales)) > 0
    curved = np.array([False, *[False, True, True, True] * len(scalers)])
    working = np.log(np.abs(residuals) + 1e-12) + 0.6
    for _ in range(3):
        log_spread = _sparse(gram, weighted @ working, curved, count)
        logs = (log_spread @ scales).clip(-30, 30)
        regressors, scaled = np.vstack([bends * np.exp(-logs), scales]), y * np.exp(-logs)
        pulls = regressors * weights
        both = _sparse(pulls @ regressors.T, pulls @ scaled, optional, count)
        residuals = scaled - both @ regressors
        # Fisher scoring on absolute residuals, which outliers disturb less than squares.
        working = logs + np.minimum(np.abs(residuals) / _MEAN_DEVIATION, 8) - 1
    return Link(benders, scalers, both[: len(bends)], log_spread, both[len(bends) :]), residuals


def _sparse(gram: Floats, right: Floats, optional: Bools, count: float) -> Floats:
    """Least squares in which optional terms vanish unless they are clear: adaptive ridge."""
    penalties = optional * np.diag(gram) * 1e-3 / count
    for _ in range(8):
        solution = solve(gram + np.diag(penalties), right)
        penalties = optional * 4 / (count * solution**2 + 1e-8 / np.diag(gram))
    return solution


def _quantiles(values: Floats, weights: Floats, levels: Floats | list[float]) -> Floats:
    order = np.argsort(values)
    below = np.cumsum(weights[order]) - weights[order] / 2
    return np.asarray(np.interp(levels, below, values[order]))
