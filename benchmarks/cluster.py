"""What a task costs on Dask, what a checkpoint costs, and the time that implies on many cores."""

import contextlib
import tempfile
import time
from pathlib import Path
from unittest import mock

import bayesavg as ba
from bayesavg.core import tasks
from benchmarks.harness import installed, seconds, show

GROWTH = ba.dataset("fls_growth")
SAMPLED_TASKS, EMPTY_TASKS = 16, 200


def enumerate_growth(terms, **run):
    keywords = {"prior": "g(1681)", "model_prior": "uniform", "search": "exact", "progress": False}
    return ba.fit("y ~ .", GROWTH.iloc[:, : terms + 1], **keywords, **run)


class EnoughError(Exception):
    pass


def first_tasks(client, terms=41):
    """The job's number of tasks, then CPU seconds: to set up, and to do, merge and pass a task."""
    fold, found, merges, results = tasks.Runner.fold, [], [], []

    def on_workers():
        return sum(client.run(time.process_time).values())

    def shortened(self, work, shards, combine, *rest):
        def timed(state, result):
            before = time.thread_time()
            state = combine(state, result)
            merges.append(time.thread_time() - before)
            results.append(result)
            return state

        shards, set_up, before = list(shards), time.process_time() - start, on_workers()
        fold(self, work, shards[:SAMPLED_TASKS], timed, *rest)
        each = (on_workers() - before) / len(merges)
        # Tasks that return a real result at once, lest the cluster's idling count as their cost.
        last, before = results[-1], time.process_time()
        fold(self, lambda *_: last, shards[:1] * EMPTY_TASKS, lambda state, _: state, *rest)
        passing = (time.process_time() - before) / EMPTY_TASKS
        found.extend([len(shards), set_up, each, sum(merges) / len(merges), passing])
        raise EnoughError

    start = time.process_time()
    with mock.patch.object(tasks.Runner, "fold", shortened), contextlib.suppress(EnoughError):
        enumerate_growth(terms, executor=client)
    return found


def modelled(cores, count, work, serial):
    """Tasks run in waves, slow start included, or as fast as they can be handed out and merged."""
    waves = done = 0
    while done < count:
        done, waves = done + min(cores, tasks._SLOW_START * (done + 1)), waves + 1
    return max(waves * work + min(cores, count) * serial, work + count * serial)


def run(setup):
    enumerate_growth(20)
    plain = seconds(lambda: enumerate_growth(31), 3)
    show("2^31 models on threads", f"{plain:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        paths = (Path(folder, str(number)) for number in range(3))
        kept = seconds(lambda: enumerate_growth(31, checkpoint=next(paths)), 3)
        size = Path(folder, "0").stat().st_size / 1e6
    show("  with a checkpoint", f"{kept:.2f} s, {size:.1f} MB")
    if (distributed := installed("distributed")) is None:
        return
    with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        enumerate_growth(28, executor=client)
        spread = seconds(lambda: enumerate_growth(31, executor=client), 3)
        show("  on two Dask workers", f"{spread:.2f} s")
        count, start, work, merge, passing = first_tasks(client)
    show(f"2^41 models: {count:,} tasks; set-up", f"{start:.2f} s")
    show("  a task's work", f"{work:.2f} s")
    show("  its merge", f"{1e3 * merge:.1f} ms")
    show("  its passing, by the caller and the scheduler", f"{1e3 * passing:.1f} ms")
    for cores in (2, 10, 100, 1000):
        total = start + modelled(cores, count, work, merge + passing)
        share = count * work / cores / total
        show(f"  modelled on {cores:,} cores", f"{total:,.0f} s, {share:.0%} efficient")
