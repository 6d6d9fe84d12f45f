"""Kills searches at random times, then lets them finish. Forks spare each attempt the imports."""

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
    "exact": lambda terms=25, **run: fit(terms, search="exact", **run),
    "tempered": lambda terms=41, **run: fit(terms, search="tempered", precision=0.01, **run),
}


def fit(terms, **keywords):
    return ba.fit("y ~ .", GROWTH.iloc[:, : terms + 1], **keywords)


def contents(path):
    return path.read_bytes() if path.exists() else None


def kill_after(seconds, search, path, awaits_news):
    before = contents(path)
    if not (child := os.fork()):
        search(checkpoint=path)
        os._exit(0)
    while awaits_news and contents(path) == before:
        if os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            break
        time.sleep(0.005)
    time.sleep(seconds)
    os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGKILL)


for name, search in SEARCHES.items():
    search(8)
    start, path, states = time.process_time(), Path(sys.argv[1], name), set()
    expected = search()
    longest = (time.process_time() - start) / 5
    for attempt in range(8):
        kill_after(clock.uniform(0, longest), search, path, awaits_news=attempt % 2)
        states.add(contents(path))
    found = search(checkpoint=path)
    assert found.coefficients().equals(expected.coefficients()), name
    assert found.models(30).equals(expected.models(30)), name
    print(len(states - {None}))
