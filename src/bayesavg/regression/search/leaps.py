"""Finds every linear model within a margin of the best, by branch and bound."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesavg.core.arrays import Floats, Ints, r_factor
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Report
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.rules import pack_rules
from bayesavg.regression.search import window_kernel as kernel
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.space import ModelSpace, from_dense, stack

MOST_MODELS = 2**20
_MOST_NODES = 2 * 10**9
_NODES_PER_CALL = 50_000


def leaps_and_bounds(problem: Problem, margin: float) -> tuple[Ints, Floats]:
    """The models whose log weight is within `margin` of the best, best first, and the weights."""
    finds = _Finds(problem, margin)

    def work(_: int, report: Report) -> None:
        for space in _without_aliasing(problem):
            _search(replace(problem, space=space), finds, report)

    list(problem.runner.map(work, [0], "Searching for the window", 1))
    order = np.argsort(-finds.log_weights, kind="stable")
    return finds.models[order], finds.log_weights[order]


def _linear(problem: Problem) -> Gaussian:
    assert isinstance(problem.family, Gaussian)
    return problem.family


class _Finds:
    """The kernel only nominates models. Each is scored again here, exactly."""

    def __init__(self, problem: Problem, margin: float) -> None:
        self._problem, self._margin = problem, margin
        self.models, self.log_weights = np.zeros((0, 0), dtype=np.int64), np.zeros(0)
        self.cut, self.nodes = -1e300, 0

    def add(self, models: Ints) -> None:
        log_weights = np.append(self.log_weights, self._problem.log_weights(models))
        self.cut = max(self.cut, log_weights.max(initial=-math.inf) - self._margin)
        inside = log_weights >= self.cut
        self.models, self.log_weights = stack([self.models, models])[inside], log_weights[inside]
        if len(self.models) > MOST_MODELS:
            raise InputError(
                f"Occam's window holds more than {MOST_MODELS:,} models. Lower window_ratio "
                '(--window-ratio), or use search="auto".'
            )


def _without_aliasing(problem: Problem) -> Iterator[ModelSpace]:
    """Disjoint parts of the space, in each of which the largest model has full rank."""
    space = problem.space
    blocks = np.flatnonzero(~space.forbidden)
    columns = space.columns_of(blocks)
    triangle = r_factor(_linear(problem).stacked(columns[None])[0])
    pivots = np.pad(np.diag(triangle) ** 2, (0, len(columns)))[: len(columns)]
    if not len(aliased := np.flatnonzero(pivots < _linear(problem).aliased_below)):
        yield space
        return
    j = aliased[0]
    involved = np.append(np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j])) > 1e-7, True)
    culprits = np.unique(np.repeat(blocks, space.widths[blocks])[: j + 1][involved])
    for i in np.flatnonzero(~space.required[culprits]):
        yield from _without_aliasing(
            replace(problem, space=space.restrict(culprits[:i], culprits[[i]]))
        )


def _search(problem: Problem, finds: _Finds, report: Report) -> None:
    space = problem.space
    blocks = np.flatnonzero(~space.forbidden)
    fits = _linear(problem).fit(space.columns_of(blocks)[None])
    inverse = fits.inverse[0] @ fits.inverse[0].T
    state = _root(space, blocks, inverse, fits.estimates[0], float(fits.unexplained[0]))
    rules = pack_rules(_among(space, blocks))
    bound = _Bound(problem, blocks, np.diag(inverse), float(fits.unexplained[0]))
    cursor, budget = state.cursor[0], problem.settings.max_steps or _MOST_NODES
    cut, reach = finds.cut, bound.reach(finds.cut)
    while cursor["depth"] >= 0:
        kernel.leap(state, rules, reach, _NODES_PER_CALL)
        finds.add(np.append(blocks, -1)[from_dense(state.found[: cursor["found"]])])
        finds.nodes += cursor["nodes"]
        cursor["found"] = cursor["nodes"] = 0
        report(0)
        if finds.cut > cut + 0.1:
            cut, reach = finds.cut, bound.reach(finds.cut)
        if finds.nodes > budget:
            raise InputError(
                f"Occam's window was still not certain after {budget:,} steps. Set max_size, raise "
                'max_steps (--max-steps), or use search="auto".'
            )


def _among(space: ModelSpace, blocks: Ints) -> ModelSpace:
    """The space's rules, renumbered for only these blocks."""
    number = {block: i for i, block in enumerate(blocks.tolist())}

    def renumber(group: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(number[each] for each in group if each in number)

    parents = {
        number[b]: tuple(map(renumber, sets)) for b, sets in space.parents.items() if b in number
    }
    rivals = {number[b]: renumber(group) for b, group in space.rivals.items() if b in number}
    return replace(space, widths=space.widths[blocks], parents=parents, rivals=rivals)


def _root(
    space: ModelSpace, blocks: Ints, inverse: Floats, estimates: Floats, u: float
) -> kernel.Leaps:
    widths, count, p = space.widths[blocks], len(blocks), len(estimates)
    free = np.flatnonzero(~space.required[blocks])
    state = kernel.Leaps(
        cursor=np.zeros(1, kernel.CURSOR),
        nodes=np.zeros(count + 1, kernel.NODE),
        matrices=np.zeros((count + 1, p + 1, p + 1)),
        free=np.zeros((count + 1, count), dtype=np.int64),
        position=np.zeros((count + 1, count), dtype=np.int64),
        cost=np.zeros((count + 1, count)),
        widths=widths,
        present=np.ones(count, dtype=bool),
        fixed=np.zeros(count, dtype=bool),
        picks=np.zeros(p + 1, dtype=np.int64),
        square=np.zeros((widths.max(initial=0) + 1) ** 2),
        found=np.zeros((512, count), dtype=bool),
    )
    state.matrices[0] = np.block([[inverse, estimates[:, None]], [estimates, -u]])
    state.free[0, : len(free)], state.position[0, : len(free)] = (
        free,
        (np.cumsum(widths) - widths)[free],
    )
    state.nodes[0] = (len(free), len(free) + 1, count - len(free), p - widths[free].sum(), p)
    return state


class _Bound:
    """The worst fit with which a model of each size could still reach a given log weight."""

    def __init__(self, problem: Problem, blocks: Ints, inflation: Floats, least_u: float) -> None:
        space, count = problem.space, len(blocks)
        self._shape = (count + 1, len(inflation) + 1)
        sizes = min(count, space.max_size, space.max_columns) + 1
        self._evidence = problem.scorer.evidence(range(min(len(inflation), space.max_columns) + 1))
        # No model of a size has more prior than this, nor gains more from its determinant.
        by_size = space.log_by_blocked_and_size[:, :sizes]
        blocking = np.cumsum([0, *np.sort(space.log_blocked[list(space.parents)])[::-1]])
        by_block = np.cumsum([0, *np.sort(space.log_odds[blocks])[::-1]])[:sizes]
        self._log_prior = (by_size + blocking[:, None]).max(axis=0) + by_block
        power, penalty = space.dilution + self._evidence.determinant, _linear(problem).penalty
        own = _linear(problem).own_log_pivots[space.columns_of(blocks)]
        gains = np.maximum(
            power * (-np.log(inflation) - own),
            power * math.log1p(penalty.precision if penalty else 0),
        )
        self._log_determinant = np.cumsum([0, *np.sort(gains)[::-1]])
        widths = np.sort(space.widths[blocks])
        self._fewest, self._most = (
            np.cumsum([0, *each])[:sizes] for each in (widths, widths[::-1])
        )
        # The kernel works on an inverse, whose rounding must never exclude a model.
        self._slack = 1 + 1e-9 + 1e-14 * inflation.sum()
        self._least_u = least_u

    def reach(self, cut: float) -> Floats:
        reach = np.full(self._shape, -1.0)
        for k in range(len(self._evidence.df)):
            sizes = np.flatnonzero((self._fewest <= k) & (k <= self._most))
            needed = cut - self._log_prior[sizes] - self._log_determinant[k]
            # Evidence falls as u rises, so each pass narrows the crossing to one of 64 intervals.
            low, step = np.full(len(sizes), math.log(self._least_u)), -math.log(self._least_u)
            for _ in range(5):
                step /= 64
                grid = np.exp(low[:, None] + step * np.arange(1, 65))
                scores = self._evidence.score(k, grid.ravel())[0].reshape(grid.shape)
                low += step * (scores >= needed[:, None] - 1e-6).sum(axis=1)
            reach[sizes, k] = np.exp(low + step) * self._slack
        return np.ascontiguousarray(np.maximum.accumulate(reach[:, ::-1], axis=1)[:, ::-1])
