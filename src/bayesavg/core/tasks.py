"""The one task runner: threads, progress and prompt interruption."""

import contextlib
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

from bayesavg.core.blas import single_threaded_blas
from bayesavg.core.checks import whole_number
from bayesavg.core.progress import ProgressBar

Task = TypeVar("Task")
Result = TypeVar("Result")

Report = Callable[[float], None]
"""A task calls this with the work just done, several times a second. It raises after Ctrl-C."""

_WAKE_SECONDS = 0.1


def available_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@dataclass(frozen=True, slots=True)
class Runner:
    """Results come in the order of the tasks, so they never depend on the number of workers."""

    workers: int
    progress: bool

    @classmethod
    def of(cls, workers: int | None, progress: bool) -> "Runner":
        """From a user's keywords. None means every core."""
        cores = available_cores() if workers is None else whole_number("workers", workers, 1)
        return cls(cores, bool(progress))

    def map(
        self,
        work: Callable[[Task, Report], Result],
        tasks: Iterable[Task],
        label: str,
        total: float,
    ) -> Iterator[Result]:
        """Yield `work(task, report)` for each task. `total` is what the reports will add up to."""
        stopped, lock = threading.Event(), threading.Lock()
        bar, done = ProgressBar(label), 0.0

        def report(amount: float) -> None:
            nonlocal done
            with lock:
                if stopped.is_set():
                    raise CancelledError
                done += amount

        def result_of(future: Future[Result]) -> Result:
            while True:
                finished = wait([future], _WAKE_SECONDS).done
                if self.progress:
                    bar.show(done / total)
                if finished:
                    return future.result()

        with contextlib.ExitStack() as cleanup:
            if self.progress and "numba" in sys.modules:  # Work without kernels need not import it.
                from bayesavg.core.jit import announce_compilation

                cleanup.enter_context(announce_compilation())
            cleanup.enter_context(single_threaded_blas())
            pool = ThreadPoolExecutor(self.workers)
            cleanup.callback(pool.shutdown, wait=False, cancel_futures=True)
            cleanup.callback(stopped.set)
            cleanup.callback(bar.close)
            futures = (pool.submit(work, task, report) for task in tasks)
            # A short queue bounds the memory held by results that wait for their turn.
            queue = deque(islice(futures, 2 * self.workers))
            for future in chain(futures, [None] * len(queue)):
                if future is not None:
                    queue.append(future)
                yield result_of(queue.popleft())
