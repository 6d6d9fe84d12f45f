"""Where a user's functions run, and how a checkpoint knows them again."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayesavg.api.running import resuming
from bayesavg.core.arrays import Floats
from bayesavg.core.blas import single_threaded_blas
from bayesavg.core.progress import ProgressBar
from bayesavg.core.tasks import Runner
from bayesavg.io.output import FilePath
from bayesavg.marginal.calls import Caller, LogFunction, values_at
from bayesavg.marginal.model import Model

Sampled = Model | tuple[LogFunction, Floats]
"""A function that comes with some points at which it can be called."""

_MARKS = 4


@contextlib.contextmanager
def calling(
    identity: object,
    functions: Mapping[str, Sampled],
    *,
    workers: int | None,
    executor: Any,
    checkpoint: FilePath | None,
    progress: bool,
) -> Iterator[list[Caller]]:
    """A caller for each function. Threads run only on request, as a function may not be safe."""
    runner = Runner.of(1 if workers is None and executor is None else workers, False, executor)
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(single_threaded_blas())
        if checkpoint is not None:
            identity = identity, {name: _marks(each, runner) for name, each in functions.items()}
        runner = cleanup.enter_context(resuming(runner, checkpoint, identity))
        callers = []
        for each in functions.values():
            function = each.log_likelihood if isinstance(each, Model) else each[0]
            bar = ProgressBar(f"Evaluating the {function.what}")
            cleanup.callback(bar.close)
            callers.append(Caller(function, runner, bar if progress else None))
        yield callers


def _marks(given: Sampled, runner: Runner) -> object:
    """A few points and the values there, in few enough digits for other processors to agree."""
    with np.errstate(all="ignore"):
        if isinstance(given, Model):
            free = given.prior.sample_free(np.random.default_rng(0), _MARKS)
            given = given.log_likelihood, given.prior.decode(free)[0]
        function, points = given[0], given[1][:_MARKS]
        marks = np.column_stack([points, values_at(function, points, runner)])
        return function.layout, function.vectorized, marks.astype(np.float32)
