"""Connects a command to a Dask cluster."""

import contextlib
import os
from typing import Any

from bayesavg.core.errors import InputError

_PATIENCE_SECONDS = 10


def connected(scheduler: str | None) -> contextlib.AbstractContextManager[Any]:
    """A client, or None if there is no scheduler."""
    if scheduler is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "bayesavg[dask]".') from None
    is_file = scheduler.lower().endswith(".json")
    try:
        if not scheduler or (is_file and not os.path.isfile(scheduler)):
            raise OSError("there is no such file" if is_file else "the address is empty")
        where = {"scheduler_file" if is_file else "address": scheduler}
        client: contextlib.AbstractContextManager[Any] = Client(
            **where, timeout=_PATIENCE_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler!r}: {error}. Start one with "
            "`dask scheduler`, and give the address that it prints."
        ) from None
    return client
