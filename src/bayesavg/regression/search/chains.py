"""Runs several Markov chains until they reach the precision asked for."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import Notice
from bayesavg.core.weights import log_sum
from bayesavg.regression.families.gaussian import DENSE_COLUMNS
from bayesavg.regression.posterior import Errors, Posterior
from bayesavg.regression.search import controls, history, tallies
from bayesavg.regression.search.chain_rounds import BATCHES, Run, Sampler
from bayesavg.regression.search.problem import Problem
from bayesavg.regression.search.starts import smallest_model
from bayesavg.regression.search.tallies import Batch, Draws, Tally

_BUDGET_SECONDS = 240.0
_AGREEMENT = 1.05
_USUAL_PRECISION = 0.005


def sample_chains(problem: Problem) -> Posterior | None:
    space = replace(problem.space, max_columns=min(problem.space.max_columns, DENSE_COLUMNS))
    mark = problem.runner.bookmark(problem.settings.method)
    problem = replace(problem, space=space, runner=problem.runner.unrecorded())
    if (base := smallest_model(problem)) is None:
        return None
    sampler = Sampler(problem)
    run = mark.state or mark.keep(sampler.warm_up(base))
    while True:
        while run.owed:
            run = mark.keep(sampler.extend(run))
        budget = problem.settings.max_steps or int(_BUDGET_SECONDS / sampler.step_seconds(run))
        run = run._replace(budget=run.budget or budget)
        verdict = _Verdict.of(problem, run)
        if (following := _plan(problem, run, verdict)) is None:
            problem.note_failures(sampler.failures(run))
            return _summarise(problem, run, verdict)
        run = following


class _Verdict(NamedTuple):
    estimate: Tally
    batches: list[Batch]
    error: Floats
    plain_error: Floats
    """Without control variates."""
    r_hat: Floats

    @classmethod
    def of(cls, problem: Problem, run: Run) -> "_Verdict":
        assert run.total is not None
        batches = [batch for chain in run.chains for batch in chain.batches]
        plain, r_hat = tallies.inclusion_errors(run.total, batches, len(run.chains))
        estimate, batches = controls.corrected(run.total, batches, problem.space.widths)
        is_plain = estimate is run.total
        error = plain if is_plain else tallies.inclusion_errors(estimate, batches, 1)[0]
        return cls(estimate, batches, error, plain, r_hat)


def _plan(problem: Problem, run: Run, verdict: _Verdict) -> Run | None:
    """The run with more batches owed, or None if it should stop."""
    worst, agree = float(verdict.error.max(initial=0)), verdict.r_hat.max(initial=1) <= _AGREEMENT
    # Spreads and intervals gain nothing from control variates, so the plain error counts too.
    plain = float(verdict.plain_error.max(initial=0))
    excess = max(worst, plain / 1.75) / problem.settings.precision
    growth = 1.1 * excess**2
    is_hopeless = worst <= _USUAL_PRECISION and growth * run.steps > 2 * run.budget
    if agree and (excess <= 1 or is_hopeless):
        return None
    if len(run.chains[0].batches) == 2 * BATCHES:
        run = run.with_batches_merged()
    held = len(run.chains[0].batches)
    wanted = 2 * math.ceil(max(growth - 1 if agree else 1.0, 0.1) * held / 2)
    affordable = 2 * ((run.budget - run.steps) // (2 * run.steps_per_batch))
    if not (added := min(wanted, affordable, 2 * BATCHES - held)) > 0:
        return None
    if not agree and added == BATCHES:  # A chain may only just have found the others.
        return run.restarted(2 * BATCHES if affordable >= 2 * BATCHES else BATCHES)
    return run._replace(owed=added)


def _summarise(problem: Problem, run: Run, verdict: _Verdict) -> Posterior:
    assert run.total is not None
    estimate, batches, error, plain_error, r_hat = verdict
    worst = float(error.max(initial=0))
    notices = _doubts(problem, run.total, worst, float(r_hat.max(initial=1)), run.steps)
    by_chain = [chain.batches for chain in run.chains]
    draws = [tallies.join([batch.draws for batch in each]) for each in by_chain]
    log_mass, is_rough = _log_mass(draws, len(problem.space))
    if is_rough:
        text = (
            "The chains seldom met the same model, so single models' probabilities are only rough."
        )
        notices.append(Notice(f"{text} This does not affect the averages.", "model-probabilities"))
    size = tallies.effective_size(run.total, plain_error)
    past, method = history.of_chains(by_chain, run.steps_per_batch, error), problem.settings.method
    errors = Errors(method, run.steps, error, np.zeros(0), r_hat, size, None, tuple(notices), past)
    return tallies.summarise(problem, estimate, batches, run.centre, errors, log_mass)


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
