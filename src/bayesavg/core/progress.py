"""A progress bar on stderr, for terminals, notebooks and logs."""

import contextlib
import sys
import time
from collections.abc import Callable
from typing import Any

Report = Callable[[float], None]
"""A task calls this with the work just done, several times a second. It raises after Ctrl-C."""

_QUIET_SECONDS = 1.0
_LOG_EVERY_SECONDS = 10.0
_BAR_WIDTH = 24


def metered(work: Callable[[Any, Report], Any], task: Any, report: Report) -> tuple[Any, float]:
    """A task's result, and the sum of its reports."""
    total = 0.0

    def tapped(amount: float) -> None:
        nonlocal total
        total += float(amount)
        report(amount)

    return work(task, tapped), total


def announcing_compilation() -> contextlib.AbstractContextManager[None]:
    if "numba" not in sys.modules:  # Work without kernels need not import it.
        return contextlib.nullcontext()
    from bayesavg.core.jit import announce_compilation

    return announce_compilation()


def duration(seconds: float) -> str:
    """A rough length of time, in words."""
    units = (("years", 365 * 86400), ("days", 86400), ("hours", 3600), ("minutes", 60))
    for unit, length in units:
        if seconds >= 2 * length:
            count = seconds / length
            return f"{count:,.0f} {unit}" if count < 1e6 else f"{count:.0e} {unit}"
    return f"{seconds:.0f} s"


class ProgressBar:
    """Stays silent for a second. Then it redraws one line or, in a log, adds one now and then."""

    def __init__(self, label: str, resumed_at: float = 0.0) -> None:
        self._label, self._resumed_at = label, resumed_at
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._start = time.monotonic()
        self._next = self._start + _QUIET_SECONDS
        self._drawn = 0

    def show(self, fraction: float) -> None:
        now = time.monotonic()
        if fraction <= self._resumed_at:  # Time spent compiling says nothing about the time left.
            self._start, self._next = now, now + _QUIET_SECONDS
        if fraction >= 1 or now < self._next:
            return
        bar = ("#" * int(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, ".")
        left = duration((now - self._start) * (1 - fraction) / (fraction - self._resumed_at))
        line = f"{self._label} [{bar}] {fraction:4.0%}, {left} left"
        if self._redraws:
            print("\r" + line.ljust(self._drawn), end="", file=sys.stderr, flush=True)
            self._drawn = max(self._drawn, len(line))
        else:
            print(line, file=sys.stderr, flush=True)
        self._next = now + (0.2 if self._redraws else _LOG_EVERY_SECONDS)

    def close(self) -> None:
        if self._drawn:
            print("\r" + " " * self._drawn + "\r", end="", file=sys.stderr, flush=True)
