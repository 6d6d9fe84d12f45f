"""Keeps BLAS to one thread while bayesavg runs its own. Idle BLAS threads spin, and take cores."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from threadpoolctl import ThreadpoolController

from bayesavg.core.locks import process_lock

_lock = process_lock()
_limits: list[Any] = []


@functools.cache
def _controller() -> Any:
    return ThreadpoolController()


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Calls may nest, and overlap across threads: the last to leave restores the setting."""
    with _lock:
        _limits.append(None if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if (limit := _limits.pop()) is not None:
                limit.restore_original_limits()
