import threading
import time

import pytest

from bayesavg.core import progress
from bayesavg.core.tasks import Runner


def test_results_keep_the_order_of_the_tasks():
    def work(task, report):
        time.sleep(0.002 * (task % 3))
        return task

    assert list(Runner(3, False).map(work, range(20), "", 20)) == list(range(20))


def test_a_failure_stops_the_other_tasks():
    started, stopped = threading.Event(), threading.Event()

    def work(task, report):
        if task == 0:
            started.wait(10)
            raise KeyError
        started.set()
        try:
            for _ in range(2000):
                report(0)
                time.sleep(0.01)
        finally:
            stopped.set()

    with pytest.raises(KeyError):
        list(Runner(2, False).map(work, range(2), "", 1))
    assert stopped.wait(10)


def test_the_bar_extrapolates_the_time_left(monkeypatch, capsys):
    clock = iter([0.0, 0.5, 100.0])
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    bar = progress.ProgressBar("Working")
    bar.show(0.1)
    bar.show(0.25)
    monkeypatch.undo()
    assert capsys.readouterr().err == "Working [######..................]  25%, 5 minutes left\n"
