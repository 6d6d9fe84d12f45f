"""Runs tasks on a user's executor or Dask cluster.

A task names its shared data, and a worker that lacks them asks. So workers may come and go.
"""

import contextlib
import itertools
import math
import os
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
    if isinstance(executor, type) or not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be a concurrent.futures.Executor or a Dask client; got {executor!r}."
        )
    kind = _Threads if type(executor) is ThreadPoolExecutor else Remote
    remote = (_Dask if hasattr(_client_of(executor), "nthreads") else kind)(executor, workers)
    if not remote.is_open():
        raise InputError("The executor has been shut down. Pass one that is running.")
    return remote


def _client_of(executor: Any) -> Any:
    """Sees through `client.get_executor()`."""
    is_view = type(executor).__module__.startswith("distributed.")
    return getattr(executor, "_client", executor) if is_view else executor


class Remote:
    """Any `concurrent.futures.Executor`, which is taken to run `workers` tasks at once."""

    can_choose_worker = False

    def __init__(self, executor: Any, workers: int) -> None:
        self.executor, self._workers, self._process = executor, workers, os.getpid()

    def capacity(self) -> int:
        return self._workers

    def is_open(self) -> bool:
        """A forked process has a copy of the executor, but not the threads that serve it."""
        return os.getpid() == self._process and self._is_running()

    def _is_running(self) -> bool:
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

    def submit(self, label: Label, task: bytes, carried: Pieces, ticket: int) -> Any:
        return self.executor.submit(parcels.run, label, task, carried, ticket)

    def deliver(self, pieces: Pieces, worker: str) -> Pieces:
        """Returns what the task must carry itself, to whichever worker is idle."""
        return pieces


class _Threads(Remote):
    @contextlib.contextmanager
    def lending(self, work: Work) -> Iterator[Work]:
        yield lambda task, report: self.executor.submit(work, task, report).result()


class _Dask(Remote):
    can_choose_worker = True

    def __init__(self, executor: Any, workers: int) -> None:
        super().__init__(executor, workers)
        self._client, self._counted_at = _client_of(executor), -math.inf
        if self._client.asynchronous:
            raise InputError("The Dask client is asynchronous. Pass an ordinary Client(address).")

    def capacity(self) -> int:
        if time.monotonic() > self._counted_at + _RECOUNT_SECONDS:
            had_workers, self._workers = self._workers, sum(self._client.nthreads().values())
            self._counted_at = time.monotonic()
            if had_workers and not self._workers:
                print("Waiting for workers to join the Dask scheduler.", file=sys.stderr)
        return max(self._workers, 1)

    def _is_running(self) -> bool:
        is_connected = self._client.status == "running"
        return is_connected and (self.executor is self._client or super()._is_running())

    def submit(self, label: Label, task: bytes, carried: Pieces, ticket: int) -> Any:
        # As one opaque function, since Dask would search the arguments for its own tasks.
        call = partial(parcels.run, label, task, carried, ticket, _dask_worker)
        return self.executor.submit(call, pure=False)

    @contextlib.contextmanager
    def lending(self, work: Work) -> Iterator[Work]:
        from distributed.comm import CommClosedError
        from distributed.scheduler import KilledWorker

        try:
            with super().lending(work) as call:
                yield call
        except KilledWorker as error:
            raise BrokenExecutor(
                "A task has ended several Dask workers, which may need more memory. See their logs."
            ) from error
        except Exception as error:
            is_lost = isinstance(error, CancelledError | CommClosedError)
            if self._client.status == "running" and not is_lost:
                raise
            raise BrokenExecutor(
                "The Dask scheduler was lost. Start it and run again, with the checkpoint if any."
            ) from error

    def deliver(self, pieces: Pieces, worker: str) -> Pieces:
        try:
            self._client.run(parcels.keep, pieces, workers=[worker])
        except OSError:  # The worker has gone, or cannot be called directly.
            return pieces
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
        self._tickets = itertools.count()
        self._served: dict[str, int] = {}
        """For each worker that has asked for data, the first ticket that should find them there."""

    def call(self, task: Any, report: Report) -> Any:
        packed, carried = parcels.dumps(task), Pieces()
        ticket, future = self._submit(packed, carried)
        while isinstance(answer := self._answer(future), Missing):
            with self._lock:
                turn = self._turns[answer.worker]
            with turn:
                if is_due := self._is_due(answer.worker, ticket):
                    pieces = self._parcel.pieces(answer.names)
                    carried = carried | self._remote.deliver(pieces, answer.worker)
                ticket, future = self._submit(packed, carried)
                if is_due:
                    self._served[answer.worker] = ticket
        result, amount = pickle.loads(answer)
        report(amount)
        return result

    def _is_due(self, worker: str, ticket: int) -> bool:
        """Whether to send the data now. Another task may have seen to it.

        A pool's idle workers take turns, and data sent at once would often reach one that has them.
        When a worker asks twice, none such is idle.
        """
        if worker in self._served:
            return ticket >= self._served[worker]
        self._served[worker] = 0
        return self._remote.can_choose_worker or len(self._served) > self._remote.capacity()

    def _submit(self, task: bytes, carried: Pieces) -> tuple[int, Any]:
        with self._lock:
            if self._is_cancelled:
                raise CancelledError
            ticket = next(self._tickets)
            future = self._remote.submit(self._parcel.label, task, carried, ticket)
            self._waiting.add(future)
        return ticket, future

    def _answer(self, future: Any) -> Any:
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
