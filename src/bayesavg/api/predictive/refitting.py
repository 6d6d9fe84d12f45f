"""Runs the many fits behind folds and exact leave-one-out densities."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from bayesavg.core.progress import ProgressBar, Report
from bayesavg.core.tasks import Runner


def own_fits[Task, Result](
    fit: Callable[[Task], Result], tasks: Sequence[Task], runner: Runner, label: str
) -> list[Result]:
    """Side by side. If that would leave threads idle, the fits take turns with all of them."""
    is_plain = runner.remote is None and runner.journal is None
    if not tasks or (is_plain and len(tasks) < runner.workers):
        return _in_turn(fit, tasks, runner, label)
    return list(runner.distribute(partial(_counted, fit), tasks, label, len(tasks)))


def users_fits[Task, Result](
    fit: Callable[[Task], Result], tasks: Sequence[Task], runner: Runner, label: str
) -> list[Result]:
    """Without an executor, in the caller's thread: a user's sampler may start processes."""
    if runner.remote is None and runner.journal is None:
        return _in_turn(fit, tasks, runner, label)
    return own_fits(fit, tasks, replace(runner, workers=1, limits_blas=False), label)


def _counted[Task, Result](fit: Callable[[Task], Result], task: Task, report: Report) -> Result:
    result = fit(task)
    report(1)
    return result


def _in_turn[Task, Result](
    fit: Callable[[Task], Result], tasks: Sequence[Task], runner: Runner, label: str
) -> list[Result]:
    """Outside any task, so that a fit's own jobs may use threads."""
    results = []
    with contextlib.closing(ProgressBar(label)) as bar:
        for task in tasks:
            results.append(fit(task))
            if runner.progress:
                bar.show(len(results) / len(tasks))
    return results
