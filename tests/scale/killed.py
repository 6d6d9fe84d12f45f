"""Kills searches at random times until they finish. Forks spare each attempt the imports."""

import os
import random
import signal
import sys
import time
from pathlib import Path

import bayesavg as ba
from bayesavg.core import journal

# Writing all the time puts many of the kills in the middle of a write.
journal._LEAST_SECONDS, journal._MOST_SECONDS, journal._SHARE = 0.001, 0.001, 2.0
GROWTH, clock = ba.dataset("fls_growth"), random.Random(0)
SEARCHES = {
    "exact": lambda **run: ba.fit("y ~ .", GROWTH.iloc[:, :28], search="exact", **run),
    "tempered": lambda **run: ba.fit("y ~ .", GROWTH, precision=0.003, **run),
}


def is_killed_after(seconds, search, path):
    if not (child := os.fork()):
        search(checkpoint=path)
        os._exit(0)
    time.sleep(seconds)
    os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


for name, search in SEARCHES.items():
    search()
    start, path = time.monotonic(), Path(sys.argv[1], name)
    expected = search()
    patience, states = (time.monotonic() - start) / 4, set()
    while is_killed_after(clock.uniform(0, patience), search, path):
        patience *= 1.25
        states |= {path.read_bytes()} if path.exists() else set()
    found = search(checkpoint=path)
    assert found.coefficients().equals(expected.coefficients()), name
    assert found.models(30).equals(expected.models(30)), name
    print(len(states))
