"""Starts the chains, and advances them a round at a time. Their state between rounds is a value."""

import math
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.tasks import Report
from bayesavg.regression.families.family import workshops_for
from bayesavg.regression.search import tallies
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.search.starts import promising_model, random_model
from bayesavg.regression.search.tallies import KEPT_DRAWS, Batch, Tally
from bayesavg.regression.search.walker import Walker, pack_prior

BATCHES = 8
"""Each chain holds from one to two times this many."""
_SCOUTING_SECONDS = 4.0
_ROUND_SECONDS = 2.0
"""A chain returns about this often, if its batches allow, so that a checkpoint stays fresh."""
_HOPELESS = 25.0
_LARGEST_NEWTON_START = 48


class Chain(NamedTuple):
    model: Ints
    random: np.random.Generator
    time_per_step: float = math.inf
    batches: tuple[Batch, ...] = ()
    memory: Any = None
    """What the family's workshop carries from round to round."""


class Run(NamedTuple):
    chains: tuple[Chain, ...]
    centre: Floats
    length: int = 0
    """Of a batch, in steps."""
    columns_in: float = 10.0
    total: Tally | None = None
    steps: int = 0
    budget: int = 0
    owed: int = 0
    """The batches that each chain must add before the next verdict."""
    failures: int = 0
    """Fits that failed while the starts were chosen, which a resumed run does not repeat."""

    @property
    def steps_per_batch(self) -> int:
        """In all chains together."""
        return self.length * len(self.chains)

    @property
    def draws_per_batch(self) -> int:
        return max(16, KEPT_DRAWS // (len(self.chains) * BATCHES))

    def restarted(self, owed: int) -> "Run":
        """Treats the steps so far as warm-up."""
        chains = tuple(chain._replace(batches=()) for chain in self.chains)
        return self._replace(chains=chains, total=None, owed=owed)

    def with_batches_merged(self) -> "Run":
        def merged(chain: Chain) -> Chain:
            random = deepcopy(chain.random)
            pairs = zip(chain.batches[::2], chain.batches[1::2], strict=True)
            batches = tuple(a.merge(b, self.draws_per_batch, random.random()) for a, b in pairs)
            return chain._replace(batches=batches, random=random)

        return self._replace(chains=tuple(map(merged, self.chains)), length=2 * self.length)


class _Leg(NamedTuple):
    """One chain's task in a round."""

    chain: Chain
    centre: Floats
    batches: int
    length: int
    draws_per_batch: int
    steps_per_call: int


class Sampler:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._prior = problem, pack_prior(problem.space)
        self._shared = workshops_for(problem.family, problem.space, problem.scorer)

    def warm_up(self, base: Ints) -> Run:
        problem, space = self._problem.for_task(), self._problem.space
        # The largest start is the full model where possible, since terms may matter only jointly.
        rows = int(problem.family.geometry.dimensions.rows)
        largest = len(space) if len(space) <= min(rows * 3 // 4, 256) else min(rows // 2, 15)
        if problem.family.dimensions.newton_rows:  # Each step down from there fits every neighbour.
            largest = min(largest, _LARGEST_NEWTON_START)
        chains, sizes = [], np.linspace(0, largest, problem.settings.chains).astype(int)
        for number, size in enumerate(sizes.tolist()):
            random = problem.random(number)
            chains.append(Chain(random_model(problem, base, size, random), random))
        chains[1] = chains[1]._replace(model=promising_model(problem, base))
        run = Run(tuple(chains), np.zeros(problem.family.width))
        length = self._first_length(self.step_seconds(run))
        run, tally = self._advance(run, 1, 2 * length + 8 * largest, "Warming up")
        found = tallies.join([chain.batches[0].draws for chain in run.chains])
        best = found.models[np.argmax(found.log_weight)] if len(found.mass) else base

        # A mode this far below another holds no mass, and a chain there may never find the way out.
        def rescued(chain: Chain) -> Chain:
            lowest = found.log_weight.max(initial=-math.inf) - _HOPELESS - len(chain.model)
            is_lost = chain.batches[0].draws.log_weight.max(initial=-math.inf) < lowest
            return chain._replace(model=best[best >= 0]) if is_lost else chain

        columns_in = float(tally.inclusion @ space.widths) / max(tally.mass, 1e-300)
        centre = tallies.centre_of(problem, best)
        run = Run(tuple(map(rescued, run.chains)), centre, length, columns_in)
        return run._replace(failures=problem.failures).restarted(BATCHES)

    def extend(self, run: Run) -> Run:
        """Pays some or all of the batches owed."""
        batches = min(run.owed, 1 + int(_ROUND_SECONDS / (run.length * self.step_seconds(run))))
        steps = run.steps + batches * run.steps_per_batch
        run, tally = self._advance(run, batches, run.length, f"Sampling to {steps:,} steps")
        total = tally if run.total is None else run.total + tally
        return run._replace(total=total, steps=steps, owed=run.owed - batches)

    def step_seconds(self, run: Run) -> float:
        seconds = self._shared.step_seconds(run.columns_in, [each.memory for each in run.chains])
        seconds += 3e-8 * len(self._problem.space.parents)
        return seconds * (8 if self._problem.settings.method == "mc3" else 1)

    def failures(self, run: Run) -> int:
        return run.failures + self._shared.failures([chain.memory for chain in run.chains])

    def _first_length(self, step_seconds: float) -> int:
        space, settings = self._problem.space, self._problem.settings
        # Before any verdict on precision, every block should have had several turns.
        scouting = min(40 * len(space), _SCOUTING_SECONDS / step_seconds)
        batches = settings.chains * BATCHES
        least = 1024 if step_seconds < 2e-6 else 256 if step_seconds < 2e-4 else 64
        if space.parents and step_seconds < 2e-5:  # Modes joined only by jumps take longer.
            least = 4096
        length = max(int(scouting / batches), least)
        return max(1, min(length, settings.max_steps // batches)) if settings.max_steps else length

    def _advance(self, run: Run, batches: int, length: int, label: str) -> tuple[Run, Tally]:
        sizes = batches, length, run.draws_per_batch, 1 + int(0.02 / self.step_seconds(run))
        legs = [_Leg(chain._replace(batches=()), run.centre, *sizes) for chain in run.chains]
        steps = batches * length * len(legs)
        ends, sums = zip(
            *self._problem.runner.distribute(self._walk, legs, label, steps), strict=True
        )
        chains = tuple(
            end._replace(batches=start.batches + end.batches)
            for start, end in zip(run.chains, ends, strict=True)
        )
        return run._replace(chains=chains), sum(sums[1:], sums[0])

    def _walk(self, leg: _Leg, report: Report) -> tuple[Chain, Tally]:
        chain, length, kept = leg.chain, leg.length, leg.draws_per_batch
        workshop, random = self._shared.workshop(chain.memory), deepcopy(chain.random)
        walker = Walker(self._problem, self._prior, workshop, chain.model, leg.centre, random)
        tick, batches, total = chain.time_per_step * length / min(kept, length), [], None
        for _ in range(leg.batches):
            tally, draws = walker.run(length, tick, leg.steps_per_call, report)
            batches.append(Batch.of(tally, draws.thinned(kept, random.random())))
            total = tally if total is None else total + tally
        assert total is not None
        pace = max(total.mass / (leg.batches * length), 1e-9)
        return Chain(walker.model, random, pace, tuple(batches), workshop.memory()), total
