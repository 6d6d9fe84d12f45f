"""Clocks, peers and one line of output for each measurement."""

import functools
import importlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Setup:
    rscripts: list[str]
    external: Path | None
    # What the sweep covers, and its clock.
    parts: Sequence[str] = ()
    only: str = ""
    sizes: Sequence[str] = ("small", "usual", "large")
    cpu: bool = False

    def r(self, package, code, data):
        """The numbers that R `code` prints, given the frame `d`. None if the peer is missing."""
        rscript = next((each for each in self.rscripts if _has(each, package)), None)
        if rscript is None:
            print(f"({package} is not installed, so there is no ratio to it)")
            return None
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(Path(folder, "d.csv"), index=False)
            Path(folder, "run.R").write_text(
                f"suppressMessages(library({package}))\n"
                'd <- read.csv("d.csv", stringsAsFactors = TRUE)\n'
                "seconds <- function(work) system.time(work)[['elapsed']]\n" + code
            )
            done = subprocess.run(
                [rscript, "run.R"], cwd=folder, stdout=subprocess.PIPE, text=True, check=True
            )
        return [float(word) for word in done.stdout.split()]


@functools.cache
def _has(rscript, package):
    check = [rscript, "-e", f"library({package})"]
    return shutil.which(rscript) and not subprocess.run(check, capture_output=True).returncode


def installed(package):
    """A Python peer's module. None if it is missing."""
    try:
        return importlib.import_module(package)
    except ImportError:
        print(f"({package} is not installed, so there is no ratio to it)")
        return None


def seconds(work, repeats=5):
    """The median wall time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_megabytes(code):
    """The peak resident memory of a new Python process that runs `code`, on Linux."""
    probe = f"{code}\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    done = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True)
    return int(done.stdout.split()[-1]) / 1024


def show(what, measured, ratio=None, target=""):
    columns = [f"{what:<52}", f"{measured:<34}", "" if ratio is None else f"{ratio:>10,.1f}x"]
    print(*columns, f"(target: {target})" if target and ratio else "", flush=True)
