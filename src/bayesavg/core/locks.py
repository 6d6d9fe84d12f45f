"""Keeps one thread's lock from stalling a forked process."""

import os
import threading


def process_lock() -> "threading.RLock":
    """For a module's own state. A fork waits for it, or the child would find it held for ever."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock
