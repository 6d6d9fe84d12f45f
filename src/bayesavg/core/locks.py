"""Keeps one thread's locks from stalling other threads, or a forked process."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):
    """Without Python 3.11's lock, which all instances share while any one of them computes."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        super().__init__(function)
        self.lock = contextlib.nullcontext()


def process_lock() -> "threading.RLock":
    """For a module's own state. A fork waits for it, or the child would find it held for ever."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock
