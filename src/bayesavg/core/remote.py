"""Runs tasks on a user's executor or Dask cluster.

A task names its shared data, and a worker that lacks them asks. So workers may come and go.
"""

import contextlib
import math
import pickle
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor
from functools import partial
from typing import Any

from bayesavg.core import parcels
from bayesavg.core.errors import InputError
from bayesavg.core.parcels import Label, Missing, Parcel, Pieces
from bayesavg.core.progress import Report

Work = Callable[[Any, Report], Any]

_RECOUNT_SECONDS = 1.0


def remote_for(executor: Any, workers: int) -> "Remote":
    if not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be a concurrent.futures.Executor or a Dask client; got {executor!r}."
        )
    kind = _Threads if isinstance(executor, ThreadPoolExecutor) else Remote
    remote = (_Dask if hasattr(executor, "nthreads") else kind)(executor, workers)
    if not remote.is_open():
        raise InputError("The executor has been shut down. Pass one that is running.")
    return remote


class Remote:
    """Any `concurrent.futures.Executor`, which is taken to run `workers` tasks at once."""

    def __init__(self, executor: Any, workers: int) -> None:
        self.executor, self._workers = executor, workers

    def capacity(self) -> int:
        return self._workers

    def is_open(self) -> bool:
        try:
            self.executor.submit(int)
        except RuntimeError:
            return False
        return True

    @contextlib.contextmanager
    def lending(self, work: Work) -> Iterator[Work]:
        """`work`, as a function that waits for the executor. Leaving cancels what still waits."""
        loan = _Loan(self, Parcel.of(work))
        try:
            yield loan.call
        finally:
            loan.cancel()

    def submit(self, label: Label, task: bytes, carried: Pieces) -> Any:
        return self.executor.submit(parcels.run, label, task, carried)

    def deliver(self, pieces: Pieces, worker: str) -> Pieces:
        """Returns what the task must carry itself. It will most likely go to that idle worker."""
        return pieces


class _Threads(Remote):
    @contextlib.contextmanager
    def lending(self, work: Work) -> Iterator[Work]:
        yield lambda task, report: self.executor.submit(work, task, report).result()


class _Dask(Remote):
    _counted_at = -math.inf

    def capacity(self) -> int:
        if time.monotonic() > self._counted_at + _RECOUNT_SECONDS:
            had_workers, self._workers = self._workers, sum(self.executor.nthreads().values())
            self._counted_at = time.monotonic()
            if had_workers and not self._workers:
                print("Waiting for workers to join the Dask scheduler.", file=sys.stderr)
        return max(self._workers, 1)

    def is_open(self) -> bool:
        return bool(self.executor.status == "running")

    def submit(self, label: Label, task: bytes, carried: Pieces) -> Any:
        # As one opaque function, since Dask would search the arguments for its own tasks.
        call = partial(parcels.run, label, task, carried, _dask_worker)
        return self.executor.submit(call, pure=False)

    @contextlib.contextmanager
    def lending(self, work: Work) -> Iterator[Work]:
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError
        from distributed.scheduler import KilledWorker

        try:
            with super().lending(work) as call:
                yield call
        except KilledWorker as error:
            raise BrokenExecutor(
                "A task has ended several Dask workers, which may need more memory. See their logs."
            ) from error
        except (CancelledError, ClosedClientError, CommClosedError) as error:
            raise BrokenExecutor(
                "The Dask scheduler was lost. Start it and run again, with the checkpoint if any."
            ) from error

    def deliver(self, pieces: Pieces, worker: str) -> Pieces:
        with contextlib.suppress(OSError):  # The worker has gone, and another will ask.
            self.executor.run(parcels.keep, pieces, workers=[worker])
        return {}


def _dask_worker() -> str:
    from distributed import get_worker

    return str(get_worker().address)


class _Loan:
    """One job's tasks on an executor. Many threads call it at once."""

    def __init__(self, remote: Remote, parcel: Parcel) -> None:
        self._remote, self._parcel = remote, parcel
        self._waiting: set[Any] = set()
        self._is_cancelled = False
        self._lock = threading.Lock()
        self._turns: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._served_at: dict[str, float] = defaultdict(lambda: -math.inf)

    def call(self, task: Any, report: Report) -> Any:
        packed, carried = parcels.dumps(task), Pieces()
        while True:
            sent_at = time.monotonic()
            answer = self._answer(packed, carried)
            if not isinstance(answer, Missing):
                result, amount = pickle.loads(answer)
                report(amount)
                return result
            with self._lock:
                turn = self._turns[answer.worker]
            with turn:
                if sent_at >= self._served_at[answer.worker]:  # Else another task has seen to it.
                    pieces = self._parcel.pieces(answer.names)
                    carried = carried | self._remote.deliver(pieces, answer.worker)
                    self._served_at[answer.worker] = time.monotonic()

    def _answer(self, task: bytes, carried: Pieces) -> Any:
        with self._lock:
            if self._is_cancelled:
                raise CancelledError
            self._waiting.add(future := self._remote.submit(self._parcel.label, task, carried))
        try:
            return future.result()
        finally:
            with self._lock:
                self._waiting.discard(future)

    def cancel(self) -> None:
        with self._lock:
            self._is_cancelled, waiting = True, list(self._waiting)
        for future in waiting:
            future.cancel()
