"""What a checkpoint remembers of a call.

Every job is deterministic, so a call resumes by running again from the top. Its jobs are numbered
as they start, and each takes from the journal either its tasks' results or its loop's state.
"""

import contextlib
import dataclasses
import io
import itertools
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bayesavg.core.digests import digest
from bayesavg.core.progress import Report, metered

Key = tuple[int, int]
"""The numbers of a job and of its task, or -1 for a loop's state."""

_LEAST_SECONDS, _MOST_SECONDS = 0.25, 30.0
_SHARE = 0.05
"""Of the time so far, at most this is spent on writing, and about this much can be lost."""

_DATA_MAKERS = {
    "builtins": {"bytearray", "complex", "frozenset", "range", "set", "slice"},
    "numpy": {"dtype", "ndarray", "record"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "numpy.random._pcg64": {"PCG64"},
    "numpy.random._pickle": {"__bit_generator_ctor", "__generator_ctor"},
    "numpy.random.bit_generator": {"SeedSequence", "__pyx_unpickle_SeedSequence"},
    "bayesavg.core.errors": {"Notice"},
}


class Bookmark:
    """`state` is what an earlier run last kept, or None. A kept state must never change."""

    def __init__(self, state: Any = None, note: Callable[[Any], None] = lambda _: None) -> None:
        self.state, self._note = state, note

    def keep[State](self, state: State) -> State:
        self._note(state)
        return state


class Journal:
    def __init__(self, saved: bytes | None) -> None:
        self._entries: dict[Key, tuple[bytes, Any]] = {} if saved is None else _loads(saved)
        self._jobs, self._lock = itertools.count(), threading.Lock()
        self._has_news, self.is_open = False, False

    def bookmark(self, about: object) -> Bookmark:
        key, wanted = (next(self._jobs), -1), digest(about)
        return Bookmark(self._recall(key, wanted), partial(self._note, key, wanted))

    def recording(
        self, work: Callable[[Any, Report], Any]
    ) -> Callable[[tuple[int, Any], Report], Any]:
        """`work` on numbered tasks, which it skips if they are done."""
        return partial(self._recall_or_do, work, next(self._jobs))

    @contextlib.contextmanager
    def written_by(self, write: Callable[[bytes], bool]) -> Iterator[None]:
        """Writes any news now and then, and on leaving. `write` says whether it succeeded."""
        stop = threading.Event()

        def write_news() -> None:
            with self._lock:
                entries, has_news, self._has_news = dict(self._entries), self._has_news, False
            if has_news and not write(pickle.dumps(entries, 5)):
                self._has_news = True

        def keep_writing() -> None:
            start, pause = time.monotonic(), _LEAST_SECONDS
            while not stop.wait(pause):
                before = time.monotonic()
                write_news()
                pause = min(max(_SHARE * (before - start), _LEAST_SECONDS), _MOST_SECONDS)
                pause = max(pause, (time.monotonic() - before) / _SHARE)

        writer, self.is_open = threading.Thread(target=keep_writing, daemon=True), True
        writer.start()
        try:
            yield
        finally:
            self.is_open = False
            stop.set()
            writer.join()
            write_news()
            self._entries = {}

    def _note(self, key: Key, about: bytes, entry: Any) -> None:
        with self._lock:
            self._entries[key], self._has_news = (about, entry), True

    def _recall(self, key: Key, about: bytes) -> Any:
        with self._lock:
            found, entry = self._entries.get(key, (about, None))
            if found == about:
                return entry
            # Another processor's rounding has led this run along another path.
            self._entries = {at: each for at, each in self._entries.items() if at < key}
            return None

    def _recall_or_do(
        self, work: Callable[[Any, Report], Any], job: int, item: tuple[int, Any], report: Report
    ) -> Any:
        key, task, about = (job, item[0]), item[1], digest(item[1])
        if (packed := self._recall(key, about)) is None:
            result, amount = metered(work, task, report)
            self._note(key, about, pickle.dumps((result, amount), 5))
        else:
            result, amount = _loads(packed)
            report(amount)
        return result


class _DataUnpickler(pickle.Unpickler):
    """Makes arrays, containers and our own records, so that a file can run no code."""

    def find_class(self, module: str, name: str) -> Any:
        if name in _DATA_MAKERS.get(module, ()):
            return super().find_class(module, name)
        if module.startswith("bayesavg.") and "__" not in module and "." not in name:
            found = super().find_class(module, name)
            is_own = isinstance(found, type) and found.__module__ == module
            if is_own and (dataclasses.is_dataclass(found) or issubclass(found, tuple)):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


def _loads(packed: bytes) -> Any:
    return _DataUnpickler(io.BytesIO(packed)).load()
