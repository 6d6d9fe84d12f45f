"""Calls a user's log density on many points: checked, counted, and wherever the runner says."""

import contextlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.core.progress import ProgressBar
from bayesavg.core.tasks import Report, Runner
from bayesavg.marginal.layout import Layout

# The same whatever the workers, so that a vectorised function rounds in the same way.
_VECTOR_ROWS = 256
_PLAIN_ROWS, _SERIAL_ROWS = 16, 256
_IN_PLACE = Runner(1, progress=False)


@dataclass(frozen=True)
class LogFunction:
    """The user's function, taking rows of numbers."""

    function: Callable[[Any], Any]
    layout: Layout
    vectorized: bool
    what: str = "log likelihood"

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"The {self.what} must be a function; got {self.function!r}.")

    def __call__(self, values: Floats, lenient: bool = False) -> Floats:
        """If `lenient`, a point at which arithmetic fails gives NaN, for the caller to judge."""
        with np.errstate(all="ignore"):  # log(0) is allowed, and NaN gets its own message.
            logs = self._at_once(values) if self.vectorized else self._in_turn(values, lenient)
        if not (valid := logs < math.inf).all() and not lenient:
            raise self._fault(values[~valid][0], logs[~valid][0])
        return np.where(valid, logs, math.nan)

    def fail(self, row: Floats) -> NoReturn:
        """Raises what a lenient call held back at this point."""
        self(row[None])
        raise self._fault(row, math.nan)

    def _fault(self, row: Floats, log: float) -> InputError:
        return InputError(
            f"The {self.what} is {log} at {self.layout.show(row)}. Return -inf where the density "
            "is zero, or use bounds that leave such values out. If the cause is overflow, work "
            "in logarithms, as np.logaddexp does."
        )

    def _at_once(self, values: Floats) -> Floats:
        result = self.function(self.layout.batch(values))
        if (logs := _numbers(result, len(values))) is None:
            raise InputError(
                f"The {self.what} returned {_described(result)} for {len(values)} points, the "
                f"first being {self.layout.show(values[0])}. With vectorized=True it must return "
                f"one number for each point, in shape ({len(values)},)."
            )
        return logs

    def _in_turn(self, values: Floats, lenient: bool) -> Floats:
        results: list[Any] = []
        arguments = self.layout.each(values)
        while len(results) < len(values):
            try:
                results.extend(self.function(argument) for argument in arguments)
            except Exception as error:
                if not (lenient and isinstance(error, ArithmeticError | ValueError)):
                    place = self.layout.show(values[len(results)])
                    error.add_note(f"In the {self.what}, at {place}.")
                    raise
                results.append(math.nan)
        if (logs := _numbers(results, len(values))) is not None:
            return logs
        singles = [_numbers(result, 1) for result in results]
        for row, result, single in zip(values, results, singles, strict=True):
            if single is None:
                raise InputError(
                    f"The {self.what} returned {_described(result)} at {self.layout.show(row)}. "
                    "It must return one number: sum over the observations."
                )
        return np.concatenate([single for single in singles if single is not None])


def _numbers(result: Any, count: int) -> Floats | None:
    try:
        array = np.asarray(result)
    except ValueError:  # Ragged.
        return None
    fits = array.size == count and array.shape[:1] in ((), (count,)) and array.dtype.kind in "fiu"
    return array.astype(float).ravel() if fits else None


def _described(result: Any) -> str:
    shape = getattr(result, "shape", ())
    return f"an array of shape {shape}" if shape else f"{result!r:.80}"


class Caller:
    """Runs batches of points as tasks, counts the points, and keeps the best value seen."""

    def __init__(
        self, function: LogFunction, runner: Runner = _IN_PLACE, bar: ProgressBar | None = None
    ) -> None:
        self.calls, self.best = 0, -math.inf
        self._function, self._runner, self._bar = function, runner, bar
        self._expected, self._token, self._recalled = 1.0, os.urandom(8), 0
        # A plain function's values do not depend on the chunks. Alone, longer ones cost less.
        is_alone = runner.workers == 1 and runner.remote is None and runner.journal is None
        plain_rows = _SERIAL_ROWS if is_alone else _PLAIN_ROWS
        self._rows = _VECTOR_ROWS if function.vectorized else plain_rows

    def __call__(self, values: Floats, excuse: Callable[[Floats], None] | None = None) -> Floats:
        """`excuse` gets the points at which arithmetic fails. Unless it raises, they give -inf."""
        chunks = [values[start : start + self._rows] for start in range(0, len(values), self._rows)]
        self._expected = max(self._expected, self.calls + len(values))
        work = partial(_evaluate, self._function, excuse is not None, self._token)
        results = [np.empty(0)]
        answers: Any = self._runner.distribute(work, chunks, "", 1)
        with contextlib.closing(answers):  # So that a fault stops the tasks that wait.
            for chunk, (logs, token) in zip(chunks, answers, strict=True):
                if token != self._token:
                    self._check_recalled(chunk, logs)
                if excuse and (failed := np.isnan(logs)).any():
                    excuse(chunk[failed])
                    logs[failed] = -math.inf
                results.append(logs)
                self.calls += len(logs)
                if self._bar:
                    self._bar.show(min(self.calls / self._expected, 0.99))
        logs = np.concatenate(results)
        self.best = float(logs.max(initial=self.best))
        return logs

    def expect(self, calls: float) -> None:
        """Tell the progress bar about how many calls are still to come."""
        self._expected = self.calls + calls

    def _check_recalled(self, chunk: Floats, logs: Floats) -> None:
        """Repeat a call of the checkpoint's chunks 1, 2, 4, ..., which lead into the posterior.

        An edited function may differ only there.
        """
        self._recalled += 1
        if self._recalled.bit_count() > 1:
            return
        best = int(np.fmax(logs, -math.inf).argmax())
        [now] = values_at(self._function, chunk[[best]], self._runner.unrecorded())
        if not np.isclose(now, logs[best], 1e-9, 1e-9, equal_nan=True):
            raise InputError(
                f"The checkpoint is from another {self._function.what}, which gave {logs[best]} "
                f"and not {now} at {self._function.layout.show(chunk[best])}. Delete it to start "
                "again, or name another file."
            )


def values_at(function: LogFunction, points: Floats, runner: Runner) -> Floats:
    """Uncounted, and NaN where arithmetic fails."""
    work = partial(_evaluate, function, True, b"")
    return np.concatenate([logs for logs, _ in runner.distribute(work, points[:, None], "", 1)])


def _evaluate(
    function: LogFunction, lenient: bool, token: bytes, chunk: Floats, _: Report
) -> tuple[Floats, bytes]:
    """The token tells this run's results from those that a checkpoint recalls."""
    return function(chunk, lenient), token
