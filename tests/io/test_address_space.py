"""Importing bayesavg changes the process only under a tight `ulimit -v`."""

import os
import subprocess
import sys

import pytest

import bayesavg as ba
from bayesavg.core import address_space

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")

UNLIMITED = pytest.importorskip("resource").RLIM_INFINITY
IMPORT = """import os, resource, sys
resource.setrlimit(resource.RLIMIT_AS, ({0}, {0}))
os.cpu_count = lambda: 64
before = dict(os.environ)
import bayesavg
print(sorted(os.environ.items() - before.items()), "numpy" in sys.modules)"""
SPARING = [("ARROW_DEFAULT_MEMORY_POOL", "system"), ("OMP_NUM_THREADS", "1")]


@pytest.mark.parametrize(("limit", "changes"), [(UNLIMITED, []), (2**36, []), (10**9, SPARING)])
def test_what_an_import_changes(limit, changes):
    plain = {name: each for name, each in os.environ.items() if name not in dict(SPARING)}
    found = subprocess.check_output([sys.executable, "-c", IMPORT.format(limit)], env=plain)
    assert found.decode().strip() == f"{changes} False"


@pytest.mark.parametrize(
    ("limit", "workers"), [(10**8, 1), (10**9, 2), (2**31, 19), (UNLIMITED, 2**20)]
)
def test_workers_fit_within_the_limit(limit, workers, monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda _: (limit, limit))
    assert address_space.most_workers() == workers
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    assert ba.fit("SO2 ~ temp", ba.dataset("usair"))._call.runner.workers == min(workers, 64)
