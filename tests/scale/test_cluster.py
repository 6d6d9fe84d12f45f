"""Real processes: a Dask scheduler with two workers, and a process pool."""

import contextlib
import itertools
import json
import multiprocessing
import os
import pickle
import signal
import socket
import threading
import time
from collections import OrderedDict
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from functools import cache, partial

import numpy as np
import pytest
from faults import Elsewhere

import bayesavg as ba
from bayesavg.cli import run
from bayesavg.core import parcels
from bayesavg.core.tasks import Runner

GROWTH = ba.dataset("fls_growth").iloc[:, :26]


def test_a_worker_killed_part_way_leaves_the_answer_unchanged(cluster, tmp_path):
    pids, finished = set(cluster.run(os.getpid).values()), []

    def fatal(call):
        answer = call()
        if isinstance(answer, bytes):
            with contextlib.suppress(FileExistsError):
                (tmp_path / "died").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return answer

    class Saboteur:
        """The client, but a task in a later round dies with its worker, its work done."""

        def __getattr__(self, name):
            return getattr(cluster, name)

        def submit(self, call, **keywords):
            future = cluster.submit(partial(fatal, call) if len(finished) > 4 else call, **keywords)
            future.add_done_callback(count)
            return future

    def count(future):
        if isinstance(future.result(), bytes):
            finished.append(future.key)

    keywords = {"search": "tempered", "chains": 8, "precision": 0.001}
    expected = ba.fit("y ~ .", GROWTH, **keywords)
    found = ba.fit("y ~ .", GROWTH, **keywords, executor=Saboteur())
    assert found.coefficients().equals(expected.coefficients())
    cluster.wait_for_workers(2, timeout=120)
    assert len(pids - set(cluster.run(os.getpid).values())) == 1


def test_the_command_line_uses_a_scheduler(cluster, capsys, tmp_path):
    def finished_tasks():
        return cluster.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    def answer(*more):
        assert run(["fit", str(tmp_path / "growth.csv"), "y ~ .", "--json", *more]) == 0
        return json.loads(capsys.readouterr().out)

    GROWTH.to_csv(tmp_path / "growth.csv", index=False)
    before = finished_tasks()
    assert answer("--scheduler", cluster.scheduler.address) == answer()
    assert finished_tasks() >= before + 8


@pytest.mark.parametrize("as_executor", [False, True])
def test_data_travel_once_to_each_dask_worker_over_several_rounds(
    as_executor, cluster, monkeypatch
):
    data, deliveries, deliver = (
        np.random.default_rng(int(as_executor)).random(2**17),
        [],
        cluster.run,
    )

    def spy(function, pieces, workers):
        deliveries.append(sum(map(len, pieces.values())))
        return deliver(function, pieces, workers=workers)

    monkeypatch.setattr(cluster, "run", spy)
    runner = Runner.of(1, False, cluster.get_executor() if as_executor else cluster)
    assert runner.capacity == 2
    for turn in range(3):
        work = partial(lambda data, turn, task, _: data[task] + turn, data, turn)
        assert list(runner.distribute(work, range(20), "", 20)) == list(data[:20] + turn)
    assert round(sum(deliveries) / data.nbytes, 1) == 2


def test_a_worker_that_cannot_be_called_gets_the_data_with_a_task(cluster, monkeypatch):
    def refuse(*_, **__):
        raise OSError

    monkeypatch.setattr(cluster, "run", refuse)
    found = Runner.of(None, False, cluster).distribute(lambda task, _: -task, range(5), "", 5)
    assert list(found) == [0, -1, -2, -3, -4]


def test_an_interruption_leaves_the_cluster_free(cluster):
    def stop(state, result):
        raise KeyboardInterrupt

    def work(task, report):
        time.sleep(0.2 * bool(task))

    with pytest.raises(KeyboardInterrupt):
        Runner.of(None, False, cluster).fold(work, range(10_000), stop, None, "", 1)
    assert all(state.status != "pending" for state in list(cluster.futures.values()))


def test_a_lost_scheduler_is_named(cluster):
    from distributed import Client

    with Client(cluster.scheduler.address, set_as_default=False) as client:
        runner = Runner.of(None, False, client)
        with pytest.raises(BrokenExecutor, match="scheduler was lost"):
            runner.fold(lambda *_: 0, range(100), lambda *_: client.close(), None, "", 1)


def test_a_users_error_comes_back_from_the_cluster(cluster):
    def work(task, report):
        raise ba.InputError("Not this one.")

    with pytest.raises(ba.InputError, match="Not this one"):
        list(Runner.of(None, False, cluster).distribute(work, range(3), "", 3))


@pytest.mark.parametrize(
    "start",
    [
        ThreadPoolExecutor,
        partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn")),
    ],
    ids=["threads", "processes"],
)
def test_a_fit_outlives_its_pool(start):
    expected = ba.fit("y ~ .", GROWTH)
    with start(1) as pool:
        found = ba.fit("y ~ .", GROWTH, executor=pool)
    assert found.coefficients().equals(expected.coefficients())
    term = found.terms[0]
    assert found.given(term).inclusion.equals(expected.given(term).inclusion)
    with pytest.raises(ba.InputError, match="shut down"):
        ba.fit("y ~ .", GROWTH, executor=pool)


def test_data_travel_once_to_any_executor(elsewhere):
    data = np.random.default_rng(1).random(2**17)
    work = partial(lambda data, task, _: data[task], data)
    found = Runner.of(1, False, elsewhere).distribute(work, range(50), "", 50)
    assert list(found) == list(data[:50])
    assert 1 < elsewhere.bytes_sent / data.nbytes < 1.1


class InTurn(Executor):
    """A pool of idle workers, each with a store of its own, which take the calls in turn."""

    def __init__(self, size, monkeypatch):
        self.stores = [(OrderedDict(), OrderedDict()) for _ in range(size)]
        self.bytes_sent, self._turns, self._patch = 0, itertools.cycle(range(size)), monkeypatch

    def submit(self, function, /, *arguments):
        future, worker = Future(), next(self._turns) if arguments else 0
        self.bytes_sent += len(pickle.dumps(arguments))
        for name, store in zip(("_pieces", "_jobs"), self.stores[worker], strict=True):
            self._patch.setattr(parcels, name, store)
        future.set_result(function(*arguments, lambda: str(worker)) if arguments else None)
        return future


@pytest.mark.parametrize("size", [2, 4, 7])
def test_data_travel_at_most_once_to_each_idle_worker_of_a_pool(size, monkeypatch):
    data, pool = np.random.default_rng(2).random(2**17), InTurn(size, monkeypatch)
    work, runner = partial(lambda data, task, _: data[task], data), Runner.of(size, False, pool)
    for task in range(20):
        assert list(runner.distribute(work, [task], "", 1)) == [data[task]]
    assert pool.bytes_sent / data.nbytes < size + 0.1


def test_a_subclass_of_the_thread_pool_may_pickle_its_calls():
    class Pickling(ThreadPoolExecutor):
        def submit(self, *call):
            return super().submit(*pickle.loads(pickle.dumps(call)))

    with Pickling(1) as pool:
        assert list(Runner.of(1, False, pool).distribute(lambda x, _: -x, [1], "", 1)) == [-1]


def test_an_executor_that_reuses_answers_is_asked_afresh(elsewhere):
    class Remembering(Executor):
        def submit(self, *call):
            return answer(pickle.dumps(call))

    answer = cache(lambda call: elsewhere.submit(*pickle.loads(call)))
    data = np.random.default_rng(3).random(2**17)
    work, runner = (
        partial(lambda data, task, _: data[task], data),
        Runner.of(1, False, Remembering()),
    )
    for tasks in ([0, 1, 2], [2, 1, 0]):
        assert list(runner.distribute(work, tasks, "", 3)) == list(data[tasks])
    assert elsewhere.bytes_sent / data.nbytes < 1.1


def test_equal_arrays_stay_apart_and_writable(elsewhere):
    def work(a, b, task, report):
        return a.flags.writeable and not np.shares_memory(a, b)

    work = partial(work, np.zeros(2**14), np.zeros(2**14))
    assert list(Runner.of(1, False, elsewhere).distribute(work, [0], "", 1)) == [True]


def test_a_worker_forgets_old_jobs(elsewhere, monkeypatch):
    monkeypatch.setattr(parcels, "_SPARE_BYTES", 2**18)
    for value in range(8):
        work = partial(lambda data, task, _: data[0], np.full(2**14, float(value)))
        assert list(Runner.of(1, False, elsewhere).distribute(work, [0], "", 1)) == [value]
    assert sum(map(len, parcels._pieces.values())) < 2**18 + 2**17 + 2**12


def test_another_version_on_a_worker_is_refused():
    with pytest.raises(ba.InputError, match="same version"):
        parcels.run(parcels.Label("0.0.1", ()), b"", {}, 0)


def test_work_that_cannot_travel_is_named():
    lock = threading.Lock()
    with pytest.raises(ba.InputError, match=r"cannot be sent.*lock"):
        list(Runner.of(1, False, Elsewhere()).distribute(lambda *_: lock, [0], "", 1))


@pytest.mark.parametrize("executor", ["tcp://127.0.0.1:8786", ProcessPoolExecutor])
def test_what_is_no_executor_is_refused(executor):
    with pytest.raises(ba.InputError, match="Executor or a Dask client"):
        ba.fit("y ~ .", GROWTH, executor=executor)


def test_an_absent_scheduler_is_named(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("bayesavg.cli.cluster._PATIENCE_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", str(tmp_path / "none.json"), ""):
            assert run(["fit", "usair", "SO2 ~ temp", "--scheduler", address]) == 2
            assert "Cannot reach a Dask scheduler" in capsys.readouterr().err
