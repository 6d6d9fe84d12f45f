"""The one task runner: threads or a cluster, checkpoints, progress and prompt interruption."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

from bayesavg.core.address_space import most_workers
from bayesavg.core.blas import single_threaded_blas
from bayesavg.core.checks import whole_number
from bayesavg.core.journal import Bookmark, Journal
from bayesavg.core.progress import ProgressBar, Report, announcing_compilation, metered
from bayesavg.core.remote import Remote, remote_for

__all__ = ["Report", "Runner"]

_WAKE_SECONDS = 0.1
_MOST_IN_HAND = 4096
_SLOW_START = 16
"""On a cluster, each result of a fold admits this many more tasks, so that most get good hints."""
_in_task = ContextVar("in_task", default=False)


def available_cores() -> int:
    return min(os.process_cpu_count() or 1, most_workers())


@dataclass(frozen=True, slots=True)
class Runner:
    """Results come in the order of the tasks, so they never depend on who ran them.

    With one worker, and inside another task, tasks run in turn on the calling thread.
    """

    workers: int
    progress: bool
    remote: Remote | None = None
    journal: Journal | None = None
    limits_blas: bool = True
    """Whether tasks get one BLAS thread each. Users' own functions may want more."""

    @classmethod
    def of(cls, workers: int | None, progress: bool, executor: Any = None) -> "Runner":
        """From a user's keywords. None means every core."""
        count = available_cores() if workers is None else whole_number("workers", workers, 1)
        if executor is None:
            return cls(count, bool(progress))
        return cls(min(count, available_cores()), bool(progress), remote_for(executor, count))

    def __reduce__(self) -> tuple[Any, ...]:
        """An executor and a checkpoint belong to this process."""
        return Runner, (self.workers, self.progress, None, None, self.limits_blas)

    @property
    def capacity(self) -> int:
        """How many tasks `distribute` runs at once."""
        remote = self._remote()
        return self.workers if remote is None else remote.capacity()

    def map[Task, Result](
        self,
        work: Callable[[Task, Report], Result],
        tasks: Iterable[Task],
        label: str,
        total: float,
    ) -> Iterator[Result]:
        """Yield `work(task, report)` for each task, on this machine's threads.

        `total` is what the reports will add up to.
        """
        return self._run(partial(_as_task, work), tasks, _Meter(self, label, total), None)

    def distribute[Task, Result](
        self,
        work: Callable[[Task, Report], Result],
        tasks: Iterable[Task],
        label: str,
        total: float,
    ) -> Iterator[Result]:
        """`map` for long jobs: it uses the executor, and the checkpoint records each result.

        `work` must change neither itself nor its task, since either may be a copy, and a task may
        run twice or not at all. It holds the shared data, which travel once to each worker.
        """
        meter, remote = _Meter(self, label, total), self._remote()
        with self._placed(work, remote) as placed:
            if (journal := self._journal()) is None:
                yield from self._run(placed, tasks, meter, remote)
            else:
                yield from self._run(journal.recording(placed), enumerate(tasks), meter, remote)

    def fold[Task, Result, State](
        self,
        work: Callable[[Any, Report], Result],
        tasks: Iterable[Task],
        combine: Callable[[State, Result], State],
        start: State,
        label: str,
        total: float,
        brief: Callable[[Task, State], Any] = lambda task, _: task,
    ) -> State:
        """`distribute`, with a pure `combine`. The checkpoint holds only the state.

        `brief` can add a hint from the state so far to a task, if its result does not hang on it.
        """
        first = list(islice(tasks := iter(tasks), 1))
        mark, remote = self.bookmark((label, first)), self._remote()
        count, done, state = mark.state or (0, 0.0, start)
        briefed = (brief(task, state) for task in islice(chain(first, tasks), count, None))
        meter = _Meter(self, label, total, done)
        with self._placed(work, remote) as placed:
            growth = _MOST_IN_HAND if remote is None else _SLOW_START
            for result, amount in self._run(
                partial(metered, placed), briefed, meter, remote, growth
            ):
                count, done, state = mark.keep((count + 1, done + amount, combine(state, result)))
        return state

    def bookmark(self, about: object) -> Bookmark:
        """A place in the checkpoint for the state of a loop, which then runs `unrecorded`."""
        journal = self._journal()
        return Bookmark() if journal is None else journal.bookmark(about)

    def unrecorded(self) -> "Runner":
        return replace(self, journal=None)

    def _remote(self) -> Remote | None:
        """A result outlives its executor, and its later steps then use threads."""
        is_usable = self.remote is not None and not _in_task.get() and self.remote.is_open()
        return self.remote if is_usable else None

    def _journal(self) -> Journal | None:
        is_usable = self.journal is not None and not _in_task.get() and self.journal.is_open
        return self.journal if is_usable else None

    def _placed[Task, Result](
        self, work: Callable[[Task, Report], Result], remote: Remote | None
    ) -> contextlib.AbstractContextManager[Callable[[Task, Report], Result]]:
        if remote is None:
            return contextlib.nullcontext(partial(_as_task, work))
        return remote.lending(partial(_as_remote_task, work, self.limits_blas))

    def _run(
        self,
        work: Callable[[Any, Report], Any],
        tasks: Iterable[Any],
        meter: "_Meter",
        remote: Remote | None,
        growth: int = _MOST_IN_HAND,
    ) -> Iterator[Any]:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(meter.close)
            if self.progress:
                cleanup.enter_context(announcing_compilation())
            if self.limits_blas:
                cleanup.enter_context(single_threaded_blas())
            if remote is None and (self.workers == 1 or _in_task.get()):
                yield from (work(task, meter.add_and_show) for task in tasks)
                return
            # A task that runs elsewhere has a thread here, which waits for it.
            pool = ThreadPoolExecutor(self.workers if remote is None else _MOST_IN_HAND)
            cleanup.callback(pool.shutdown, wait=False, cancel_futures=True)
            futures = (pool.submit(work, task, meter.add) for task in tasks)
            queue: deque[Future[Any]] = deque()
            allowed = growth
            while True:
                # A short queue bounds the memory held by results that wait for their turn.
                room = 2 * (self.workers if remote is None else remote.capacity()) + 1
                queue.extend(islice(futures, max(min(room, allowed) - len(queue), 0)))
                if not queue:
                    return
                is_done = wait([queue[0]], _WAKE_SECONDS).done
                meter.show()
                if is_done:
                    allowed += growth
                    yield queue.popleft().result()


class _Meter:
    """Adds up the tasks' reports, and stops the tasks once it is closed."""

    def __init__(self, runner: Runner, label: str, total: float, done: float = 0.0) -> None:
        self._done, self._total = done, total or 1.0
        is_shown = runner.progress and not _in_task.get()
        self._bar = ProgressBar(label, done / self._total) if is_shown else None
        self._lock, self._is_closed = threading.Lock(), False

    def add(self, amount: float) -> None:
        with self._lock:
            if self._is_closed:
                raise CancelledError
            self._done += amount

    def show(self) -> None:
        if self._bar:
            self._bar.show(self._done / self._total)

    def add_and_show(self, amount: float) -> None:
        self.add(amount)
        self.show()

    def close(self) -> None:
        self._is_closed = True
        if self._bar:
            self._bar.close()


def _as_task[Task, Result](
    work: Callable[[Task, Report], Result], task: Task, report: Report
) -> Result:
    token = _in_task.set(True)
    try:
        return work(task, report)
    finally:
        _in_task.reset(token)


def _as_remote_task[Task, Result](
    work: Callable[[Task, Report], Result], limits_blas: bool, task: Task, report: Report
) -> Result:
    with single_threaded_blas() if limits_blas else contextlib.nullcontext():
        return _as_task(work, task, report)
