"""Connects a command to a Dask cluster."""

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any

from bayesavg.core.errors import InputError

_PATIENCE_SECONDS = 10


@contextlib.contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A client, or None if there is no scheduler."""
    if scheduler is None:
        yield None
        return
    with _client(scheduler) as client:
        try:
            yield client
        finally:
            if client.status != "running":  # Closing would log its attempt to reconnect.
                logging.getLogger("distributed.client").setLevel(logging.CRITICAL)


def _client(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "bayesavg[dask]".') from None
    is_file = scheduler.lower().endswith(".json")
    try:
        if not scheduler or (is_file and not os.path.isfile(scheduler)):
            raise OSError("there is no such file" if is_file else "the address is empty")
        where = {"scheduler_file" if is_file else "address": scheduler}
        return Client(**where, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler!r}: {error}. Start one with "
            "`dask scheduler`, and give the address that it prints."
        ) from None
