"""The odds of statements about which terms are in, before and after the data.

Odds are summed on both sides, never found as 1 - p where that would lose their digits.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesavg.core.weights import log_sum
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.posterior import Mass
from bayesavg.regression.space import Listed, ModelSpace
from bayesavg.regression.structure import sub_terms

Weigh = Callable[[ModelSpace], Mass | None]

RELIABLE_SHARE = 1e-100
"""A search sums smaller shares too roughly, so they get a search of their own."""


def log_odds_of_all(weigh: Weigh, space: ModelSpace, blocks: Sequence[int], are_in: bool) -> float:
    """The log odds that `blocks` are all in, or all out."""

    def pin(same: Sequence[int], opposite: Sequence[int] = ()) -> ModelSpace:
        return space.restrict(same, opposite) if are_in else space.restrict(opposite, same)

    total, inside = _log_mass(weigh(space)), _log_mass(weigh(pin(blocks)))
    if inside - total < -1e-4:
        return inside - total - math.log(-math.expm1(inside - total))
    first_exceptions = (pin(blocks[:i], [block]) for i, block in enumerate(blocks))
    return inside - log_sum(np.array([_log_mass(weigh(each)) for each in first_exceptions]))


def log_inclusion_odds(
    weigh: Weigh, spaces: Sequence[ModelSpace], block: int, matched: bool = False
) -> float:
    """The log odds that `block` is in, over disjoint `spaces`. NaN if they hold no model."""
    ins: list[float] = []
    outs: list[float] = []
    for space in spaces:
        smaller = _with_room_for(space, block) if matched else space
        mass = weigh(space)
        for logs, part, is_in in ((ins, space, True), (outs, smaller, False)):
            if (own := mass if part is space else weigh(part)) is None:
                continue
            if (share := (own.inclusion if is_in else own.exclusion)[block]) > RELIABLE_SHARE:
                logs.append(own.log_mass + math.log(share))
            else:
                pinned = (
                    part.restrict(required=[block]) if is_in else part.restrict(forbidden=[block])
                )
                logs.append(_log_mass(weigh(pinned)))
    return log_sum(np.array(ins)) - log_sum(np.array(outs))


def _with_room_for(space: ModelSpace, block: int) -> ModelSpace:
    """The models that the size limits would still allow with `block` added."""
    if space.max_size == len(space) and space.most_columns <= space.max_columns:
        return space
    columns = max(space.max_columns - int(space.widths[block]), 0)
    return replace(space, max_size=max(space.max_size - 1, 0), max_columns=columns)


def _listed_pairs(space: ModelSpace, block: int) -> ModelSpace:
    """The listed models whose partner, with `block` flipped, is listed too."""
    assert space.listed is not None
    models = [frozenset(model) - {-1} for model in space.listed.models.tolist()]
    known = set(models)
    paired = np.array([model ^ {block} in known for model in models])
    return replace(
        space, listed=Listed(space.listed.models[paired], space.listed.log_prior[paired])
    )


def matched_spaces(analysis: Analysis) -> Iterator[list[ModelSpace]]:
    """For each block, the models in which it could be switched on or off without another change.

    They hold its parents, none of its rivals, and no interaction that contains it.
    """
    space, of_term = analysis.space, analysis.blocks.of_term
    if space.listed is not None and analysis.before_window is None:
        yield from ([_listed_pairs(space, block)] for block in range(len(space)))
        return
    absent: list[set[int]] = [set() for _ in range(len(space))]
    for term, below in sub_terms(analysis.design.encoder.terms).items():
        for block in {int(of_term[each]) for each in below} - {-1, int(of_term[term])}:
            absent[block] |= {int(of_term[term])} - {-1}
    for block, rivals in space.rivals.items():
        absent[block].update(rivals)
        for rival in rivals:
            absent[rival].add(block)
    for block, others in enumerate(absent):
        parents = space.parents.get(block, ())
        # One space for each choice of the first parent that is present in each set.
        choices = itertools.product(*(range(len(each)) for each in parents))
        yield (
            [space]
            if not (others or parents)
            else [
                space.restrict(
                    [each[i] for each, i in zip(parents, firsts, strict=True)],
                    others.union(*(each[:i] for each, i in zip(parents, firsts, strict=True))),
                )
                for firsts in choices
            ]
        )


def _log_mass(mass: Mass | None) -> float:
    return -math.inf if mass is None else mass.log_mass
