"""The keywords that say where a call runs. They never change its answer."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from bayesavg.core.tasks import Runner
from bayesavg.io.checkpoints import journal_at
from bayesavg.io.output import FilePath

RUN_KEYWORDS = ("workers", "executor", "checkpoint", "progress")


@contextlib.contextmanager
def resuming(runner: Runner, checkpoint: FilePath | None, identity: object) -> Iterator[Runner]:
    """`identity` holds what settles the answer: the method's name, the data and the settings."""
    if checkpoint is None:
        yield runner
    else:
        with journal_at(checkpoint, identity) as journal:
            yield replace(runner, journal=journal)
