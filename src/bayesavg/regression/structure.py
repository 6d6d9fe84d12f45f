"""Turns the formula's terms, the model prior and the user's constraints into a model space."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.priors.models import Bernoulli, Dilution, ModelPrior, Uniform
from bayesavg.regression.formula import Design, Encoder, Term
from bayesavg.regression.space import Listed, ModelSpace, stack

Parents = dict[int, list[frozenset[int]]]

_LEADING_BLOCKS = 8


@dataclass(frozen=True)
class Constraints:
    """Which models are allowed, in the user's words."""

    always: Sequence[str]
    always_prior: str
    heredity: str | None
    heredity_prior: str
    together: Sequence[Sequence[str]]
    exclusive: Sequence[Sequence[str]]
    max_size: int | None


class Blocks(NamedTuple):
    """How the terms enter. Terms are numbered as in the formula, and blocks in search order."""

    members: list[tuple[int, ...]]
    of_term: Ints
    """Each term's block, or -1 if the term is forced in under a flat prior."""
    forced: frozenset[int]
    """The terms that are in every model."""
    parents: dict[int, tuple[tuple[int, ...], ...]]
    rivals: dict[int, tuple[int, ...]]
    heredity: str | None
    notices: tuple[Notice, ...]

    @property
    def free(self) -> list[int]:
        return [block for block, terms in enumerate(self.members) if terms[0] not in self.forced]


def arrange_blocks(design: Design, constraints: Constraints) -> Blocks:
    encoder, terms = design.encoder, design.encoder.terms
    if design.listed is not None and (constraints.together or constraints.exclusive):
        raise InputError("A list of formulas fixes the models. Drop `together` and `exclusive`.")
    parents = _parents(terms, constraints.heredity if design.listed is None else None)
    group_of = _join(len(terms), _find_groups(encoder, constraints.together))
    asked = {encoder.find(name) for name in constraints.always}
    forced = _close_forced(asked, group_of, parents, terms)
    flat = forced if constraints.always_prior == "flat" else frozenset()

    # Until the order is known, a block goes by the number of its first term.
    needs: Parents = defaultdict(list)
    for term, sets in parents.items():
        for each in (each for each in sets if not each & (forced | set(group_of[term]))):
            needs[group_of[term][0]].append(frozenset(group_of[other][0] for other in each))
    rivals = _rivals(_find_groups(encoder, constraints.exclusive), group_of, forced, terms)
    leaders = [term for term, group in enumerate(group_of) if term == group[0] and term not in flat]
    width = {term: sum(len(terms[each].columns) for each in group_of[term]) for term in leaders}
    # Deep levels are visited most, so they get the narrow blocks. The very first levels fill the
    # vector lanes, which blocks that no rule mentions do best.
    ruled = {*forced, *needs, *rivals}.union(*(each for sets in needs.values() for each in sets))
    loose = [term for term in leaders if term not in ruled and width[term] == 1][:_LEADING_BLOCKS]
    preferred = sorted(leaders, key=lambda t: (t not in forced, t not in loose, -width[t]))
    order = _order(preferred, needs, rivals)
    if len(order) < len(leaders):
        stuck = quoted(terms[term].label for term in leaders if term not in order)
        raise InputError(
            f"Under heredity, `together` makes these terms wait for one another: {stuck}. "
            "Put them in one group, or set heredity to none."
        )
    place = {term: block for block, term in enumerate(order)}
    earlier = {
        place[term]: tuple(sorted(place[other] for other in others if place[other] < place[term]))
        for term, others in rivals.items()
    }
    notices = []
    if added := [terms[term].label for term in sorted(forced - asked)]:
        text = f"Forced in as well, by heredity or `together`: {quoted(added)}."
        notices.append(Notice(text, "forced"))
    return Blocks(
        members=[group_of[term] for term in order],
        of_term=np.array([place.get(group[0], -1) for group in group_of], dtype=np.int64),
        forced=forced,
        parents={
            place[term]: tuple(sorted({tuple(sorted(place[t] for t in each)) for each in sets}))
            for term, sets in needs.items()
        },
        rivals={block: others for block, others in earlier.items() if others},
        heredity=constraints.heredity,
        notices=tuple(notices),
    )


def build_space(
    design: Design, blocks: Blocks, prior: ModelPrior, constraints: Constraints, max_columns: int
) -> ModelSpace:
    terms, free = design.encoder.terms, blocks.free
    base = prior.base if isinstance(prior, Dilution) else prior
    count, forced = len(blocks.members), len(blocks.members) - len(free)
    probability = np.full(count, 0.5)
    by_term = isinstance(base, Bernoulli) and not isinstance(base.probability, float)
    if by_term:
        probability[free] = _probabilities(base.probability, design.encoder, blocks)  # type: ignore[attr-defined]
    conditional = {"auto": not isinstance(base, Uniform), "conditional": True}.get(
        constraints.heredity_prior, False
    )
    cap = len(free) if constraints.max_size is None else min(constraints.max_size, len(free))
    space = ModelSpace(
        widths=np.array([sum(len(terms[t].columns) for t in each) for each in blocks.members], int),
        required=np.arange(count) < forced,
        forbidden=np.zeros(count, dtype=bool),
        max_size=forced + cap,
        max_columns=max_columns,
        log_by_size=np.append(np.full(forced, -np.inf), base.log_by_size(len(free))),  # type: ignore[attr-defined]
        log_odds=np.log(probability / (1 - probability)),
        # The size prior has summed a blocked term over odds of 1, where its own odds belong.
        log_blocked=-np.log(2 * (1 - probability)) * conditional,
        parents=blocks.parents,
        rivals=blocks.rivals,
        conditional=conditional,
        dilution=prior.power if isinstance(prior, Dilution) else 0.0,
    )
    return space if design.listed is None else replace(space, listed=_listed(design.listed, blocks))


def sub_terms(terms: Sequence[Term]) -> dict[int, list[int]]:
    """For each interaction, the formula's terms that are made of some of its variables."""
    simplest: dict[str, list[int]] = defaultdict(list)
    for index, term in enumerate(terms):
        simplest[min(term.variables)].append(index)
    return {
        index: below
        for index, term in enumerate(terms)
        if len(term.variables) > 1
        and (
            below := sorted(
                other
                for variable in term.variables
                for other in simplest[variable]
                if terms[other].variables < term.variables
            )
        )
    }


def _parents(terms: Sequence[Term], heredity: str | None) -> Parents:
    parents: Parents = {}
    for term, below in sub_terms(terms).items() if heredity else ():
        nearest = [
            one
            for one in below
            if not any(terms[one].variables < terms[t].variables for t in below)
        ]
        strong = [frozenset([one]) for one in nearest]
        parents[term] = strong if heredity == "strong" else [frozenset(nearest)]
    return parents


def _find_groups(encoder: Encoder, groups: Sequence[Sequence[str]]) -> list[set[int]]:
    return [{encoder.find(name) for name in group} for group in groups]


def _join(count: int, groups: Iterable[set[int]]) -> list[tuple[int, ...]]:
    """Each term's group, after merging the groups that overlap."""
    group_of: list[tuple[int, ...]] = [(term,) for term in range(count)]
    for group in groups:
        merged = tuple(sorted({other for term in group for other in group_of[term]}))
        for term in merged:
            group_of[term] = merged
    return group_of


def _close_forced(
    asked: set[int], group_of: list[tuple[int, ...]], parents: Parents, terms: Sequence[Term]
) -> frozenset[int]:
    forced: set[int] = set()
    pending = list(asked)
    while pending:
        if (term := pending.pop()) not in forced:
            forced.add(term)
            pending += group_of[term]
            pending += [min(each) for each in parents.get(term, ()) if len(each) == 1]
    for term in sorted(forced):
        for each in (each for each in parents.get(term, ()) if not each & forced):
            raise InputError(
                f"{terms[term].label!r} is forced in, so under weak heredity one of "
                f"{quoted(terms[t].label for t in sorted(each))} must be too. Add one to `always`."
            )
    return frozenset(forced)


def _rivals(
    groups: list[set[int]],
    group_of: list[tuple[int, ...]],
    forced: frozenset[int],
    terms: Sequence[Term],
) -> dict[int, set[int]]:
    rivals: dict[int, set[int]] = defaultdict(set)
    for group in groups:
        for one, other in combinations(sorted(group), 2):
            if forced & {one, other} or group_of[one] == group_of[other]:
                why = "one is forced in" if forced & {one, other} else "they also enter together"
                raise InputError(
                    f"{terms[one].label!r} and {terms[other].label!r} exclude each other, but "
                    f"{why}. Drop one of the two constraints."
                )
            rivals[group_of[one][0]].add(group_of[other][0])
            rivals[group_of[other][0]].add(group_of[one][0])
    return rivals


def _order(preferred: list[int], needs: Parents, rivals: Mapping[int, set[int]]) -> dict[int, None]:
    """Parents before children, and relatives close together, so that few choices stay open."""
    waits_for = {block: set().union(*sets) for block, sets in needs.items()}
    relatives = defaultdict(list, {block: sorted(others) for block, others in rivals.items()})
    for child, parents in waits_for.items():
        for parent in parents:
            relatives[parent].append(child)
    order: dict[int, None] = {}
    pending = preferred[::-1]
    while pending:
        block = pending.pop()
        if block not in order and all(parent in order for parent in waits_for.get(block, ())):
            order[block] = None
            pending += relatives.get(block, [])[::-1]
    return order


def _probabilities(
    given: Mapping[str, float] | Sequence[float], encoder: Encoder, blocks: Blocks
) -> Floats:
    """The Bernoulli probability of each block that is not forced in."""
    if isinstance(given, Mapping):
        by_term = {encoder.find(name): value for name, value in given.items()}
    else:
        candidates = [term for term in range(len(encoder.terms)) if term not in blocks.forced]
        if len(given) != len(candidates):
            raise InputError(
                f"The Bernoulli prior has {len(given)} probabilities for {len(candidates)} "
                f"candidate terms: {quoted(encoder.terms[term].label for term in candidates)}."
            )
        by_term = dict(zip(candidates, given, strict=True))
    probabilities: list[float] = []
    for members in (blocks.members[block] for block in blocks.free):
        values = {by_term[term] for term in members if term in by_term}
        if len(values) != 1:
            raise InputError(
                f"The Bernoulli prior needs one probability for "
                f"{quoted(encoder.terms[term].label for term in members)}, and has {len(values)}."
            )
        probabilities += values
    return np.array(probabilities)


def _listed(listed: Sequence[Sequence[int]], blocks: Blocks) -> Listed:
    models = [{int(blocks.of_term[t]) for t in (*terms, *blocks.forced)} - {-1} for terms in listed]
    if len({frozenset(model) for model in models}) < len(models):
        raise InputError("With the forced-in terms, two formulas give one model. Remove one.")
    return Listed(stack(np.array([sorted(each)], int) for each in models), np.zeros(len(models)))
