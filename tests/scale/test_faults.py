"""Real signals, a full disk, other processes and threads, and a read-only install."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from faults import CrashError, Elsewhere

import bayesavg as ba
from bayesavg.cli import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and resource limits")
GROWTH = ba.dataset("fls_growth").iloc[:, :26]


def python(*arguments, **keywords):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stderr
    return done


def test_searches_killed_at_random_times_give_the_uninterrupted_answer(tmp_path):
    stages = python(Path(__file__).with_name("killed.py"), tmp_path).stdout.split()
    assert len(stages) == 2
    assert min(map(int, stages)) >= 2


def test_a_full_disk_spares_the_checkpoint_and_the_answer(tmp_path, capsys):
    GROWTH.to_csv(data := tmp_path / "growth.csv", index=False)
    path = tmp_path / "run"
    with pytest.raises(CrashError):
        ba.fit("y ~ .", data, checkpoint=path, executor=Elsewhere(lifetime=4))
    before, command = path.read_bytes(), ["fit", str(data), "y ~ .", "--json"]
    assert run(command) == 0
    expected = json.loads(capsys.readouterr().out)
    limited = (
        "import resource; from bayesavg.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); main()"
    )
    done = python("-c", limited, *command, "--checkpoint", path)
    assert json.loads(done.stdout) == expected
    assert done.stderr.count("The run goes on") == 1
    assert path.read_bytes() == before
    assert sorted(each.name for each in tmp_path.iterdir()) == ["growth.csv", "run"]


PROCESSES = """
import multiprocessing, threading
from concurrent.futures import ThreadPoolExecutor
import bayesavg as ba

def work(search, **run):
    data = ba.dataset("fls_growth").iloc[:, :18]
    return ba.fit("y ~ .", data, search=search, workers=2, **run)

def later_step():
    return inherited.models(99)

class Stalling(ThreadPoolExecutor):
    def submit(self, function, *arguments):
        if arguments:
            is_searching.set()
            may_go_on.wait()
        return super().submit(function, *arguments)

if __name__ == "__main__":
    inherited = work("exact", executor=ThreadPoolExecutor(1))
    expected = [inherited.coefficients(), work("tempered").coefficients()]
    is_searching, may_go_on = threading.Event(), threading.Event()
    threading.Thread(target=lambda: work("exact", executor=Stalling(1))).start()
    is_searching.wait()
    try:
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                fits = pool.map_async(work, ["exact", "tempered"]).get(300)
                if method == "fork":
                    assert pool.apply_async(later_step).get(300).equals(later_step())
            print([fit.coefficients().equals(table) for fit, table in zip(fits, expected)])
    finally:
        may_go_on.set()
"""


def test_forked_and_spawned_processes_fit_and_return_their_fits(tmp_path):
    """Meanwhile a thread of the parent is in the middle of a search."""
    (tmp_path / "processes.py").write_text(PROCESSES)
    assert python(tmp_path / "processes.py", timeout=900).stdout == "[True, True]\n" * 2


def test_searches_in_two_threads_overlap():
    class Meeting(Elsewhere):
        has_met = False

        def submit(self, function, /, *arguments):
            if arguments and not self.has_met:
                both.wait(300)
                self.has_met = True
            return super().submit(function, *arguments)

    def fit(_):
        return ba.fit("y ~ .", GROWTH.iloc[:, :4], executor=Meeting()).n_models

    both = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fit, range(2))) == [8, 8]


def test_threads_share_a_fit_and_make_their_own(tmp_path):
    data = GROWTH.iloc[:, :12]
    shared = ba.fit("y ~ .", data)
    jobs = [
        lambda fit: fit.coefficients(0.9),
        lambda fit: fit.predict(data.head()),
        lambda fit: fit.models(500),
        lambda fit: fit.refit(search="tempered").coefficients(),
        lambda fit: fit.refit(prior="robust").coefficients(),
        lambda fit: pd.Series(ba.loo(fit).pointwise),
    ] * 2
    with ThreadPoolExecutor(len(jobs)) as pool:
        found = list(pool.map(lambda job: job(shared), jobs))
    alone = pickle.loads(pickle.dumps(ba.fit("y ~ .", data)))
    expected = [job(alone) for job in jobs[: len(jobs) // 2]] * 2
    assert all(a.equals(b) for a, b in zip(found, expected, strict=True))


@pytest.mark.filterwarnings("ignore::bayesavg.ReliabilityWarning")
def test_an_install_with_nowhere_to_write_works(tmp_path):
    """A file in each cache folder's place stops even the superuser."""
    install, blocked = tmp_path / "site" / "bayesavg", tmp_path / "home"
    shutil.copytree(ba.__path__[0], install, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [each.parent for each in install.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    blocked.touch()
    before = set(tmp_path.rglob("*"))
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    environment = os.environ | homes | {"PYTHONPATH": str(install.parent)}
    # A fit wraps the searches' kernels, and `loo` compiles some that are quick to compile.
    answer = "ba.loo(ba.fit(['SO2 ~ temp', 'SO2 ~ wind'], 'usair').draws(99).to_numpy() / 1e3).elpd"
    code = f"import bayesavg as ba; print(ba.__file__, {answer})"
    where, elpd = python("-c", code, env=environment, cwd=tmp_path).stdout.split()
    assert Path(where).parent == install
    assert float(elpd) == eval(answer)
    assert set(tmp_path.rglob("*")) == before
