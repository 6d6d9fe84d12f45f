"""Prior probabilities: in closed form, by enumeration, or from draws, as the space allows."""

import math
import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import ReliabilityWarning
from bayesavg.core.weights import log_sum, normalise
from bayesavg.priors.evidence import Scorer
from bayesavg.regression.census import take_census
from bayesavg.regression.families.gaussian import Gaussian
from bayesavg.regression.posterior import Mass, Posterior, Sample
from bayesavg.regression.search import dispatch
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.space import ModelSpace, from_dense, stack

_DRAWS, _MOST_CELLS = 2**16, 2**27
_EXACT_SECONDS = 2.0


class PriorMass:
    def __init__(self, problem: Problem, posterior: Posterior | None) -> None:
        # With g = 0 only the columns matter, and the linear family is the quickest.
        family = problem.family if isinstance(problem.family, Gaussian) else problem.family.geometry
        space, data = problem.space, family.dimensions
        scorer = Scorer(problem.scorer.prior, data, family.least_unexplained, g=0.0)
        self._problem = replace(problem, family=family, scorer=scorer)
        was_exact = posterior is not None and posterior.errors is None
        self._is_exact = was_exact or dispatch.takes_at_most(_EXACT_SECONDS, space, data)
        self._is_plain = not (space.parents or space.rivals or space.dilution or space.listed)
        if posterior is not None and was_exact:
            lost_models = posterior.n_models < take_census(space).models * (1 - 1e-15)
            self._is_plain &= not lost_models and space.most_columns <= space.max_columns
        elif self._is_exact:
            self._is_plain &= not family.may_be_aliased
        elif self._is_plain:
            self._is_plain = _loses_little(space, family)
        self._never = np.flatnonzero(space.sum_by_block(1.0 * (family.own_roots[0] == 0)))

    @property
    def is_exact(self) -> bool:
        return self._is_plain or self._is_exact

    @cached_property
    def whole(self) -> Mass:
        if self.is_exact:
            mass = self.within(self._problem.space)
            assert mass is not None
            return mass
        return self._drawn[0]

    def within(self, space: ModelSpace) -> Mass | None:
        """`space` is a part of the whole."""
        if self._is_plain:
            return _closed_form(space.restrict(forbidden=self._never))
        if self._is_exact:
            return dispatch.exact_mass(replace(self._problem, space=space))
        return self._drawn[1].mass_within(space, self.whole.log_mass)

    @cached_property
    def _drawn(self) -> tuple[Mass, Sample]:
        if found := _draw_directly(self._problem):
            return found
        prior = dispatch.search(dispatch.with_method(self._problem, "tempered"))
        assert prior is not None
        assert prior.errors is not None
        if any(notice.doubtful for notice in prior.errors.notices):
            worst = prior.errors.inclusion.max()
            text = f"Prior probabilities were simulated, with errors up to {worst:.2g}."
            warnings.warn(f"{text} Bayes factors share them.", ReliabilityWarning, stacklevel=2)
        return prior.mass, prior.sample


def _loses_little(space: ModelSpace, family: Gaussian) -> bool:
    """Whether aliasing and the number of rows take next to no prior mass, constants apart."""
    if (mass := _closed_form(space)) is None:
        return True
    is_aliased = np.zeros(len(family.x))
    is_aliased[family.aliased_columns] = family.own_roots[0, family.aliased_columns] != 0
    sizes = np.arange(len(space) + 1)
    pairs = (
        (mass.size @ sizes**2) / len(space) ** 2 * np.count_nonzero(space.sum_by_block(is_aliased))
    )
    widest = np.cumsum([0, *np.sort(space.widths)[::-1]])
    return bool(pairs + mass.size[widest > space.max_columns].sum() < 1e-3)


def _closed_form(space: ModelSpace) -> Mass | None:
    """For a space without rules. None if it is empty."""
    if (space.required & space.forbidden).any():
        return None
    free, pinned = ~(space.required | space.forbidden), int(space.required.sum())
    odds, largest = space.log_odds[free], min(space.max_size, space.max_columns)
    log_by_size = space.log_by_size[pinned : min(largest, pinned + len(odds)) + 1]
    if not len(log_by_size):
        return None
    by_size, is_in, is_out = (_by_recursion if odds.any() else _by_counting)(odds, log_by_size)
    if (total := log_sum(by_size)) == -math.inf:
        return None
    inclusion, exclusion, size = (
        space.required.astype(float),
        space.forbidden.astype(float),
        np.zeros(len(space) + 1),
    )
    inclusion[free], exclusion[free] = is_in, is_out
    size[pinned : pinned + len(by_size)] = normalise(by_size)
    return Mass(total + float(space.log_odds[space.required].sum()), inclusion, exclusion, size)


def _by_counting(odds: Floats, log_by_size: Floats) -> tuple[Floats, Floats, Floats]:
    """The log mass of each size, and the blocks' shares in and out, when all blocks are alike."""
    blocks, size = len(odds), np.arange(len(log_by_size))
    by_size = log_by_size + np.cumsum(np.append(0, np.log((blocks - size[:-1]) / size[1:])))
    shares = normalise(by_size) / max(blocks, 1)
    return by_size, np.full(blocks, shares @ size), np.full(blocks, shares @ (blocks - size))


def _by_recursion(odds: Floats, log_by_size: Floats) -> tuple[Floats, Floats, Floats]:
    """The same, for unequal odds. Sizes too large to have any mass are left out."""
    blocks, expected = len(odds), float((1 / (1 + np.exp(-odds))).sum())
    log_by_size = log_by_size[: int(expected + 10 * math.sqrt(expected) + 40)]
    # before[t, q] sums over ways to take q of the first t blocks, and after[t, q] over the rest.
    before, after = np.full((2, blocks + 1, len(log_by_size) + 1), -math.inf)
    before[0, 0], after[blocks, :-1] = 0.0, log_by_size
    for t in range(blocks):
        before[t + 1, :-1] = np.logaddexp(before[t], np.roll(before[t], 1) + odds[t])[:-1]
    for t in reversed(range(blocks)):
        after[t, :-1] = np.logaddexp(after[t + 1, :-1], after[t + 1, 1:] + odds[t])
    paths = before[:-1, :-1] - after[0, 0]
    is_in = np.exp(paths + odds[:, None] + after[1:, 1:]).sum(axis=1)
    return before[blocks, :-1] + log_by_size, is_in, np.exp(paths + after[1:, :-1]).sum(axis=1)


def _draw_directly(problem: Problem) -> tuple[Mass, Sample] | None:
    """Draw without rules, drop what lacks parents, and reject the rest. None if too few survive."""
    space, random = problem.space, problem.random(0, 0, 0, 1)
    if space.dilution or (space.parents and not space.conditional):
        return None
    blocks = len(space)
    loose = replace(
        space,
        parents={},
        rivals={},
        max_size=blocks,
        max_columns=blocks,
        forbidden=np.zeros(blocks, bool),
    )
    loose = replace(loose, required=np.arange(blocks) < np.isinf(space.log_by_size).sum())
    freely = _closed_form(loose)
    assert freely is not None
    orphans, parts = replace(space, rivals={}, forbidden=loose.forbidden), []
    count = min(_DRAWS, _MOST_CELLS // blocks)
    for chunk in map(len, np.array_split(range(count), math.ceil(count * blocks / 2**22))):
        keys = np.where(loose.required, -1.0, random.random((chunk, blocks)))
        if space.log_odds.any():
            present = keys < freely.inclusion
        else:
            sizes = random.choice(blocks + 1, chunk, p=freely.size)
            present = (
                keys
                < np.pad(np.sort(keys), [(0, 0), (0, 1)], constant_values=2)[
                    np.arange(chunk), sizes, None
                ]
            )
        orphans.prune(present)
        models = from_dense(present)
        models = models[space.allows(models)]
        parts.append(models[~_are_aliased(problem, models)])
    models = stack(parts)
    if len(models) < count / 32:
        return None
    weight = np.full(len(models), 1 / len(models))
    sample = Sample(models, weight, weight, weight**2, ranked=0)
    mass = sample.mass_within(space, freely.log_mass + math.log(len(models) / count))
    assert mass is not None
    is_strong = all(len(each) == 1 for sets in space.parents.values() for each in sets)
    if len(models) == count and is_strong:
        inclusion = _with_all_ancestors(loose, space, freely)
        mass = mass._replace(inclusion=inclusion, exclusion=1 - inclusion)
    return mass, sample


def _are_aliased(problem: Problem, models: Ints) -> Bools:
    """Judged from only the blocks that take part in some dependency."""
    space, family = problem.space, problem.family
    assert isinstance(family, Gaussian)
    is_suspect = np.append(
        space.sum_by_block(np.isin(np.arange(len(family.x)), family.aliased_columns).astype(float))
        > 0,
        False,
    )
    aliased = np.zeros(len(models), dtype=bool)
    if is_suspect.any():
        suspects = np.sort(np.where(is_suspect[models], models, -1), axis=1)[:, ::-1][
            :, : is_suspect.sum()
        ]
        distinct, which = np.unique(suspects, axis=0, return_inverse=True)
        for rows, columns in space.by_column_count(distinct):
            aliased[rows] = family.fit(columns).aliased
        aliased = aliased[which]
    return aliased


def _with_all_ancestors(loose: ModelSpace, space: ModelSpace, freely: Mass) -> Floats:
    """Under strong heredity a block is in exactly when it and all its ancestors were drawn."""
    lineage = {block: {block} for block in np.flatnonzero(~loose.required).tolist()}
    for block, ancestors in space.ancestors.items():
        lineage[block] |= ancestors
    inclusion, drawn = np.ones(len(space)), np.arange(len(space) + 1) - loose.required.sum()
    chances = [freely.size]
    for taken in range(max(map(len, lineage.values()))):
        chances.append(chances[-1] * (drawn - taken) / (len(lineage) - taken))
    exchangeable = np.sum(chances, axis=1)
    for block, line in lineage.items():
        by_term = freely.inclusion[list(line)].prod()
        inclusion[block] = by_term if space.log_odds.any() else exchangeable[len(line)]
    return inclusion
