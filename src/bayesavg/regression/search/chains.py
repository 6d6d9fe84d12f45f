"""Runs several Markov chains, from dispersed starts, until they reach the precision asked for."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import Notice
from bayesavg.core.tasks import Report
from bayesavg.core.weights import log_sum
from bayesavg.regression.families.family import workshops_for
from bayesavg.regression.families.gaussian import DENSE_COLUMNS
from bayesavg.regression.posterior import Errors, Posterior
from bayesavg.regression.search import controls, history, tallies
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.search.starts import promising_model, random_model, smallest_model
from bayesavg.regression.search.tallies import KEPT_DRAWS, Batch, Draws, Tally
from bayesavg.regression.search.walker import Walker, pack_prior

_BATCHES = 8
"""Each chain holds from one to two times this many."""
_BUDGET_SECONDS = 240.0
_SCOUTING_SECONDS = 4.0
_AGREEMENT = 1.05
_HOPELESS = 25.0
_USUAL_PRECISION = 0.005


@dataclass
class _Chain:
    number: int
    model: Ints
    random: np.random.Generator
    time_per_step: float = math.inf
    batches: tuple[Batch, ...] = ()


def sample_chains(problem: Problem) -> Posterior | None:
    space, settings = problem.space, problem.settings
    space = replace(space, max_columns=min(space.max_columns, DENSE_COLUMNS))
    problem = replace(problem, space=space)
    if (base := smallest_model(problem)) is None:
        return None
    run = _Run(problem, base)
    total, budget = (
        run.extend(_BATCHES),
        settings.max_steps or int(_BUDGET_SECONDS / run.step_seconds),
    )
    while True:
        batches = [batch for chain in run.chains for batch in chain.batches]
        plain_error, r_hat = tallies.inclusion_errors(total, batches, settings.chains)
        estimate, batches = controls.corrected(total, batches, space.widths)
        error = (
            plain_error if estimate is total else tallies.inclusion_errors(estimate, batches, 1)[0]
        )
        worst, agree = float(error.max(initial=0)), r_hat.max(initial=1) <= _AGREEMENT
        # Spreads and intervals gain nothing from control variates, so the plain error counts too.
        excess = max(worst, float(plain_error.max(initial=0)) / 1.75) / settings.precision
        growth = 1.1 * excess**2
        is_hopeless = worst <= _USUAL_PRECISION and growth * run.steps > 2 * budget
        if agree and (excess <= 1 or is_hopeless):
            break
        if len(run.chains[0].batches) == 2 * _BATCHES:
            run.merge_batches()
        held = len(run.chains[0].batches)
        wanted = 2 * math.ceil(max(growth - 1 if agree else 1.0, 0.1) * held / 2)
        affordable = 2 * ((budget - run.steps) // (2 * run.steps_per_batch))
        if not (added := min(wanted, affordable, 2 * _BATCHES - held)) > 0:
            break
        if not agree and added == _BATCHES:  # A chain may only just have found the others.
            run.restart()
            total = run.extend(2 * _BATCHES if affordable >= 2 * _BATCHES else _BATCHES)
        else:
            total += run.extend(added)

    run.shared.finish()
    notices = list(_doubts(problem, total, worst, float(r_hat.max(initial=1)), run.steps))
    log_mass, is_rough = _log_mass(
        [tallies.join([b.draws for b in c.batches]) for c in run.chains], len(space)
    )
    if is_rough:
        text = (
            "The chains seldom met the same model, so single models' probabilities are only rough."
        )
        notices.append(Notice(f"{text} This does not affect the averages.", "model-probabilities"))
    size = tallies.effective_size(total, plain_error)
    past = history.of_chains([chain.batches for chain in run.chains], run.steps_per_batch, error)
    errors = Errors(
        settings.method, run.steps, error, np.zeros(0), r_hat, size, None, tuple(notices), past
    )
    return tallies.summarise(problem, estimate, batches, run.centre, errors, log_mass)


class _Run:
    """The chains, warmed up."""

    def __init__(self, problem: Problem, base: Ints) -> None:
        self._problem, space, settings = problem, problem.space, problem.settings
        self.shared = workshops_for(problem.family, space, problem.scorer)
        self._prior = pack_prior(space)
        # The largest start is the full model where possible, since terms may matter only jointly.
        rows = int(problem.family.geometry.dimensions.rows)
        largest = len(space) if len(space) <= min(rows * 3 // 4, 256) else min(rows // 2, 15)
        self.chains, self.steps = [], 0
        for number, size in enumerate(
            np.linspace(0, largest, settings.chains).astype(int).tolist()
        ):
            random = problem.random(number)
            self.chains.append(_Chain(number, random_model(problem, base, size, random), random))
        self.chains[1].model = promising_model(problem, base)
        self.centre = np.zeros(problem.family.width)
        self._columns_in = 10.0
        # Before any verdict on precision, every block should have had several turns.
        scouting = min(40 * len(space), _SCOUTING_SECONDS / self.step_seconds)
        batches = settings.chains * _BATCHES
        self._length = max(
            int(scouting / batches),
            1024 if self.step_seconds < 2e-6 else 256 if self.step_seconds < 2e-4 else 64,
        )
        if space.parents and self.step_seconds < 2e-5:  # Modes joined only by jumps take longer.
            self._length = max(self._length, 4096)
        if settings.max_steps:
            self._length = max(1, min(self._length, settings.max_steps // batches))
        warm_up = self._advance(1, 2 * self._length + 8 * largest, "Warming up")
        self._columns_in = float(warm_up.inclusion @ space.widths) / max(warm_up.mass, 1e-300)
        found = tallies.join([chain.batches[0].draws for chain in self.chains])
        best = found.models[np.argmax(found.log_weight)] if len(found.mass) else base
        self.centre = tallies.centre_of(problem, best)
        # A mode this far below another holds no mass, and a chain there may never find the way out.
        for chain in self.chains:
            lowest = found.log_weight.max(initial=-math.inf) - _HOPELESS - len(chain.model)
            if chain.batches[0].draws.log_weight.max(initial=-math.inf) < lowest:
                chain.model = best[best >= 0]
        self.restart()

    def restart(self) -> None:
        """Treat the steps so far as more warm-up."""
        for chain in self.chains:
            chain.batches = ()

    @property
    def step_seconds(self) -> float:
        seconds = self.shared.step_seconds(self._columns_in) + 3e-8 * len(
            self._problem.space.parents
        )
        return seconds * (8 if self._problem.settings.method == "mc3" else 1)

    @property
    def steps_per_batch(self) -> int:
        """In all chains together."""
        return self._length * len(self.chains)

    def extend(self, batches: int) -> Tally:
        self.steps += batches * self.steps_per_batch
        return self._advance(batches, self._length, f"Sampling to {self.steps:,} steps")

    def merge_batches(self) -> None:
        self._length *= 2
        for chain in self.chains:
            pairs = zip(chain.batches[::2], chain.batches[1::2], strict=True)
            chain.batches = tuple(a.merge(b, self._kept, chain.random.random()) for a, b in pairs)

    @property
    def _kept(self) -> int:
        return max(16, KEPT_DRAWS // (len(self.chains) * _BATCHES))

    def _advance(self, batches: int, length: int, label: str) -> Tally:
        per_call = 1 + int(0.02 / self.step_seconds)

        def work(chain: _Chain, report: Report) -> Tally:
            workshop = self.shared.workshop(chain.number)
            walker = Walker(
                self._problem, self._prior, workshop, chain.model, self.centre, chain.random
            )
            total = None
            for _ in range(batches):
                tick = chain.time_per_step * length / min(self._kept, length)
                tally, draws = walker.run(length, tick, per_call, report)
                chain.batches += (
                    Batch.of(tally, draws.thinned(self._kept, chain.random.random())),
                )
                total = tally if total is None else total + tally
            assert total is not None
            chain.model, chain.time_per_step = (
                walker.model,
                max(total.mass / (batches * length), 1e-9),
            )
            return total

        steps = batches * length * len(self.chains)
        first, *rest = self._problem.runner.map(work, self.chains, label, steps)
        return sum(rest, first)


def _doubts(problem: Problem, total: Tally, error: float, r_hat: float, steps: int) -> list[Notice]:
    doubts = []
    if r_hat > _AGREEMENT:
        text = (
            f"The chains disagree (R-hat {r_hat:.3g} after {steps:,} steps), so neither the "
            "results nor their errors can be trusted. Raise max_steps (--max-steps), or use a "
            "model prior that favours smaller models."
        )
        doubts.append(Notice(text, "disagreement", doubtful=True))
    if error > problem.settings.precision:
        doubts.append(tallies.budget_notice(error, problem.settings.precision, steps, "steps"))
    space = problem.space
    if (
        space.most_columns
        > space.max_columns
        == DENSE_COLUMNS
        < 1.1 * total.inclusion @ space.widths / total.mass
    ):
        text = (
            f"The chains pressed against their limit of {DENSE_COLUMNS:,} columns in a model. Use "
            "a model prior that favours smaller models."
        )
        doubts.append(Notice(text, "size-limit", doubtful=True))
    return doubts


def _log_mass(by_chain: list[Draws], blocks: int) -> tuple[float, bool]:
    """The total weight of all models, and whether that estimate is rough.

    Half of the chains mark a set of models, whose weight is known. The other half measure its
    probability (George and McCulloch 1997). Then they change places.
    """
    halves = [tallies.join(by_chain[start::2]) for start in (0, 1)]
    keys = [tallies.fingerprints(half.models, blocks) for half in halves]
    marked, shares, hits = [], 0.0, 0
    for own, other in ((0, 1), (1, 0)):
        distinct, first = np.unique(keys[own], return_index=True)
        marked.append(halves[own].log_weight[first])
        mass: Floats = halves[other].mass
        caught = np.isin(keys[other], distinct)
        shares += max(
            float(mass @ caught) / max(float(mass.sum()), 1e-300), 0.5 / max(len(mass), 1)
        )
        hits += int(np.count_nonzero(mass[caught]))
    return log_sum(np.concatenate(marked)) - math.log(shares), hits < 200 and shares < 1
