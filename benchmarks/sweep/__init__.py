"""Every feature at three sizes, through Python and the command line, with the steps after a fit.

Each module here is a part, and lists its `CASES`. `python -m benchmarks sweep` runs all of them,
and `sweep:regression` one. `first-runs` times each case's command with nothing compiled.
"""

import contextlib
import importlib
import os
import pkgutil
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

SIZES = ("small", "usual", "large")
PARTS = [module.name for module in pkgutil.iter_modules(__path__)]
_STATUS = Path("/proc/self/status")
_COMMAND = f"""
import atexit, os, sys
if os.path.exists("{_STATUS}"):
    atexit.register(lambda: print(open("{_STATUS}").read(), file=sys.stderr))
from bayesavg.cli import main
main()
"""


@dataclass(frozen=True)
class Case:
    """One feature. It runs in an empty folder, so steps and commands may write files there."""

    name: str
    sizes: tuple[Any, Any, Any]
    """Small, usual and ten times larger. They are printed, so keep them short."""
    make: Callable[[Any], Any]
    """The input of one size. Not timed."""
    call: Callable[[Any], Any]
    """`call(input)` gives the result. Pass `progress=False`."""
    steps: Mapping[str, Callable[[Any, Any], Any]] = field(default_factory=dict)
    """Each `step(result, input)` is timed once, in order, on the one result."""
    command: Sequence[str] | Callable[[Any], Sequence[str]] = ()
    """The words after `bayesavg`; an input that is a frame is in data.csv. Or a function of the
    input that writes its own files and returns the words."""


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None
    """The peak: for a call, above what was held before it; for a command, the whole process."""


def run(setup):
    sizes = [SIZES.index(size) for size in setup.sizes]
    clock = time.process_time if setup.cpu else time.perf_counter
    _line("CPU seconds" if setup.cpu else "seconds", [*setup.sizes, "growth", "peak MB"])
    for case in _cases(setup):
        with _scratch():
            _in_python(case, case.make(case.sizes[0]), clock)  # Imports, and loads the kernels.
            costs = {size: _measure(case, case.sizes[size], setup, clock) for size in sizes}
        print(f"{case.name}: {' / '.join(str(case.sizes[size]) for size in sizes)}")
        for step in costs[sizes[0]]:
            _show(step, {size: each[step] for size, each in costs.items()})


def first_runs(setup):
    _line("CPU seconds" if setup.cpu else "seconds", ["first", "second", "peak MB"])
    for case in _cases(setup):
        if case.command:
            with _scratch():
                words = _words(case, case.make(case.sizes[0]))
                cache = {"NUMBA_CACHE_DIR": os.path.abspath("cache")}
                first, second = (_in_shell(words, setup.cpu, cache) for _ in range(2))
            _line(case.name, [f"{first.seconds:.1f}", f"{second.seconds:.1f}", _peak(first)])


def _cases(setup):
    for part in setup.parts or PARTS:
        cases = importlib.import_module(f"{__name__}.{part}").CASES
        yield from (case for case in cases if re.search(setup.only, case.name, re.IGNORECASE))


@contextlib.contextmanager
def _scratch():
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def _measure(case, size, setup, clock):
    data = case.make(size)
    costs = _in_python(case, data, clock)
    if case.command:
        costs["command"] = _in_shell(_words(case, data), setup.cpu)
    return costs


def _in_python(case, data, clock):
    result, cost = _timed(clock, case.call, data)
    later = {name: _timed(clock, step, result, data)[1] for name, step in case.steps.items()}
    return {"call": cost, **later}


def _timed(clock, work, *arguments):
    held = None
    with contextlib.suppress(OSError):  # Only Linux can reset the peak.
        _STATUS.with_name("clear_refs").write_text("5")
        held = _megabytes(_STATUS.read_text())
    start = clock()
    result = work(*arguments)
    return result, Cost(clock() - start, held and _megabytes(_STATUS.read_text()) - held)


def _words(case, data):
    if callable(case.command):
        return case.command(data)
    if "data.csv" in case.command:
        data.to_csv("data.csv", index=False)
    return case.command


def _in_shell(words, cpu, environment=None):
    clock = (lambda: sum(os.times()[2:4])) if cpu else time.perf_counter
    command, start = [sys.executable, "-c", _COMMAND, *map(str, words)], clock()
    done = subprocess.run(
        command, env=os.environ | (environment or {}), capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"bayesavg {' '.join(command[3:])} failed:\n{done.stderr[:2000]}")
    return Cost(clock() - start, _megabytes(done.stderr))


def _megabytes(status):
    found = re.search(r"VmHWM:\s*(\d+)", status)
    return found and int(found[1]) / 1024


def _show(step, costs):
    """Growth is from usual to large, so about 10 is linear. The peak is at the largest size."""
    growth = f"{costs[2].seconds / costs[1].seconds:.1f}x" if {1, 2} <= costs.keys() else ""
    times = [f"{cost.seconds:.3f}" for cost in costs.values()]
    _line(f"  {step}", [*times, growth, _peak(costs[max(costs)])])


def _peak(cost):
    return "" if cost.megabytes is None else f"{cost.megabytes:,.0f}"


def _line(name, cells):
    print(f"{name:<44}", *(f"{cell:>8}" for cell in cells), flush=True)
