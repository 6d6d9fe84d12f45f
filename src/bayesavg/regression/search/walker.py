"""Drives one chain's kernel, and collects its sums."""

import math

import numpy as np

from bayesavg.core import lanes
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.regression.families.neighbours import Workshop
from bayesavg.regression.rules import pack_rules
from bayesavg.regression.search import chain_kernel as kernel
from bayesavg.regression.search import chain_state as state
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.search.tallies import Draws, Tally, join
from bayesavg.regression.space import ModelSpace

_EXPLORATION = 1.0
"""The total rate at which blocks are tried regardless of merit. One block is dropped at rate 1."""
_JUMP_RATE = 8.0
_DRAWS_PER_CALL = 1024
_FORESEEN = 64


def pack_prior(space: ModelSpace) -> state.Prior:
    rules = pack_rules(space)
    owners = np.repeat(np.arange(len(space)), np.diff(rules.first_member[rules.first_set]))
    named, dependants = np.unique(np.array([rules.members, owners]), axis=1)
    is_free, plain = ~(space.required | space.forbidden), lanes.zeros(3, len(space) + 1)
    plain[1] = math.inf
    plain[state.JUMP_RATE, len(space)] = _JUMP_RATE * bool(space.parents)
    counts, lines = np.zeros(len(space) + 1, dtype=np.int64), space.ancestors
    counts[[block + 1 for block in lines]] = [len(each) for each in lines.values()]
    plain[:2, : len(space)] = space.log_odds, np.where(is_free, space.widths, math.inf)
    return state.Prior(
        rules,
        np.searchsorted(named, np.arange(len(space) + 1)),
        np.ascontiguousarray(dependants),
        space.widths,
        is_free,
        space.log_odds,
        space.log_blocked,
        space.log_by_blocked_and_size,
        space.max_columns,
        plain,
        np.union1d(named, dependants),
        np.array(list(lines), dtype=np.int64),
        np.cumsum(counts),
        np.array([block for each in lines.values() for block in sorted(each)], dtype=np.int64),
    )


class Walker:
    def __init__(
        self,
        problem: Problem,
        prior: state.Prior,
        workshop: Workshop,
        model: Ints,
        centre: Floats,
        random: np.random.Generator,
    ) -> None:
        blocks, largest = len(problem.space), prior.log_by_size.shape[1]
        self._prior, self._workshop, self._random = prior, workshop, random
        self._is_tempered = problem.settings.method == "tempered"
        by_block = lanes.zeros(state.VARIANCE + 1, blocks + 1)
        by_block[state.ODDS] = -math.inf
        by_block[state.IS_IN, blocks] = 1.0  # The entry after the last stands for the flat columns.
        by_block[state.CLOCK] = random.standard_exponential(by_block.shape[1])
        self._chain = state.Chain(
            cursor=np.zeros(1, state.CURSOR),
            present=np.zeros(blocks, dtype=bool),
            verdicts=np.zeros(blocks, dtype=np.int64),
            members=np.zeros(largest, dtype=np.int64),
            flips=np.zeros(blocks + 1, dtype=np.int64),
            by_block=by_block,
            centre=centre,
            coefficients=np.zeros((2, len(centre))),
            by_size=np.zeros(blocks + 1),
            draws=np.empty((_DRAWS_PER_CALL, largest), dtype=np.int64),
            draw_scores=np.zeros((2, _DRAWS_PER_CALL)),
        )
        self._chain.cursor["random"] = random.integers(2**63)
        workshop.prepare(model, model[:0])
        kernel.enter(workshop.near, prior, self._chain, model)

    @property
    def model(self) -> Ints:
        return np.flatnonzero(self._chain.present)

    def run(self, steps: int, tick: float, per_call: int, report: Report) -> tuple[Tally, Draws]:
        """One batch. The current model is drawn each time that `tick` has passed."""
        chain, blocks = self._chain, len(self._chain.present)
        cursor, found = chain.cursor[0], []
        cursor["steps"], cursor["draws"], cursor["time"] = 0, 1, 0.0
        cursor["tick"], cursor["until_tick"] = tick, tick * (1 - self._random.random())
        chain.draw_scores[state.LOG_WEIGHT, 0] = -math.inf
        for sums in (chain.by_block[state.INCLUSION :], chain.coefficients, chain.by_size):
            sums[:] = 0.0
        while (done := int(cursor["steps"])) < steps:
            cursor["waiting"], stop = 0, min(steps, done + per_call)
            near = self._workshop.near
            if self._is_tempered:
                kernel.run_tempered(near, self._prior, chain, stop, _EXPLORATION / max(blocks, 8))
            else:
                # A swap costs a move even when refused, so among many blocks it is tried less.
                kernel.run_mc3(near, self._prior, chain, stop, min(0.5, 32 / max(blocks, 1)))
            report(cursor["steps"] - done)
            if cursor["waiting"]:
                self._workshop.prepare(np.sort(chain.flips[: cursor["waiting"]]), self._upcoming())
            if cursor["draws"] == _DRAWS_PER_CALL or cursor["steps"] == steps:
                found.append(self._drain())
        sums = chain.by_block[state.INCLUSION :, :blocks].copy()
        first, second = chain.coefficients.copy()
        tally = Tally(
            float(cursor["time"]), sums[0], sums[1], first, second, chain.by_size.copy(), sums[2:]
        )
        return tally, join(found)

    def _upcoming(self) -> Ints:
        """The blocks whose clocks will ring first, if the rates stay as they are."""
        by_block = self._chain.by_block
        urgency = (by_block[state.RATE] / by_block[state.CLOCK])[: len(self._chain.present)]
        soonest = np.argpartition(-urgency, min(_FORESEEN, len(urgency) - 1))[:_FORESEEN]
        soonest = soonest[np.argsort(-urgency[soonest], kind="stable")]
        return np.asarray(soonest[urgency[soonest] > 0])

    def _drain(self) -> Draws:
        chain = self._chain
        cursor, width = chain.cursor[0], int(np.flatnonzero(chain.by_size).max(initial=0))
        rows = slice(0 if cursor["time"] else 1, cursor["draws"])
        models = chain.draws[rows, :width].copy()
        models[np.logical_or.accumulate(models < 0, axis=1)] = -1
        cursor["draws"] = 1
        log_weight, time = chain.draw_scores[:, rows].copy()
        return Draws(models, log_weight, time)
