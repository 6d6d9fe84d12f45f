"""Calls a user's log density on many points: checked, counted, and in parallel if asked."""

import contextlib
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.checks import whole_number
from bayesavg.core.errors import InputError
from bayesavg.core.progress import ProgressBar
from bayesavg.marginal.layout import Layout

# The same whatever the workers, so that a vectorised function rounds in the same way.
_VECTOR_ROWS = 256
_PLAIN_ROWS, _PARALLEL_ROWS = 128, 16


@dataclass(frozen=True)
class LogFunction:
    """The user's function, taking rows of numbers. It pickles if the function does."""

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
    """Spreads batches over an executor, counts the points, and keeps the best value seen."""

    def __init__(
        self,
        function: LogFunction,
        executor: Executor | None = None,
        bar: ProgressBar | None = None,
    ) -> None:
        self.calls, self.best = 0, -math.inf
        self._function, self._executor, self._bar = function, executor, bar
        self._expected = 1.0

    def __call__(self, values: Floats, excuse: Callable[[Floats], None] | None = None) -> Floats:
        """`excuse` gets the points at which arithmetic fails. Unless it raises, they give -inf."""
        rows = _PLAIN_ROWS if self._executor is None else _PARALLEL_ROWS
        rows = _VECTOR_ROWS if self._function.vectorized else rows
        chunks = [values[start : start + rows] for start in range(0, len(values), rows)]
        self._expected = max(self._expected, self.calls + len(values))
        results = [np.empty(0)]
        function = partial(self._function, lenient=excuse is not None)
        answers = (self._executor.map if self._executor else map)(function, chunks)
        for chunk, logs in zip(chunks, answers, strict=True):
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


@contextlib.contextmanager
def calling(
    function: LogFunction, workers: int | None, executor: Executor | None, progress: bool
) -> Iterator[Caller]:
    """Threads run only on request, since the user's function may not be safe in them."""
    if executor is not None and not hasattr(executor, "map"):
        raise InputError(f"executor must be a concurrent.futures.Executor; got {executor!r}.")
    threads = 1 if workers is None else whole_number("workers", workers, 1)
    with contextlib.ExitStack() as cleanup:
        if executor is None and threads > 1:
            executor = ThreadPoolExecutor(threads)
            cleanup.callback(executor.shutdown, wait=False, cancel_futures=True)
        if bar := ProgressBar(f"Evaluating the {function.what}") if progress else None:
            cleanup.callback(bar.close)
        yield Caller(function, executor, bar)
