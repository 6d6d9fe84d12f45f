"""A job's shared data, in pieces named by their content, and the store of them on each worker.

Large arrays are pieces of their own, so a sampler's later rounds send only what has changed.
"""

import hashlib
import os
import pickle
import platform
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from bayesavg.core.errors import InputError
from bayesavg.core.locks import process_lock
from bayesavg.core.progress import metered
from bayesavg.core.version import RELEASE

Pieces = dict[str, bytes]

_PIECE_BYTES = 2**15
_SPARE_BYTES = 2**28
"""A worker keeps this much of earlier jobs' pieces."""
_JOBS_KEPT = 2


class Label(NamedTuple):
    release: str
    names: tuple[str, ...]
    """The pickle, then its buffers."""


class Missing(NamedTuple):
    worker: str
    names: tuple[str, ...]


class Parcel(NamedTuple):
    label: Label
    contents: dict[str, memoryview]

    @classmethod
    def of(cls, work: object) -> "Parcel":
        buffers: list[memoryview] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if (view := buffer.raw()).nbytes >= _PIECE_BYTES:
                buffers.append(view)
            return view.nbytes < _PIECE_BYTES

        parts = [memoryview(dumps(work, stays_inside)), *buffers]
        names = tuple(hashlib.sha256(part).hexdigest()[:32] for part in parts)
        return cls(Label(RELEASE, names), dict(zip(names, parts, strict=True)))

    def pieces(self, names: Iterable[str]) -> Pieces:
        return {name: bytes(self.contents[name]) for name in names}


def dumps(
    thing: object, stays_inside: Callable[[pickle.PickleBuffer], bool] | None = None
) -> bytes:
    import cloudpickle  # Unlike pickle, it takes lambdas and a notebook's functions.

    try:
        return bytes(cloudpickle.dumps(thing, 5, stays_inside))
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"The work cannot be sent to the executor's workers: {error}. Let your function open "
            "files and connections itself, or use workers= for threads."
        ) from error


# The rest runs on the workers.

_pieces: OrderedDict[str, bytes] = OrderedDict()
_jobs: OrderedDict[Label, Any] = OrderedDict()
_lock = process_lock()


def _process() -> str:
    return f"{platform.node()}:{os.getpid()}"


def run(
    label: Label, task: bytes, carried: Pieces, _ticket: int, name: Callable[[], str] = _process
) -> bytes | Missing:
    """The ticket makes each attempt unique, for executors that reuse equal calls' answers."""
    if label.release != RELEASE:
        raise InputError(
            f"A worker has bayesavg {RELEASE}, and this machine {label.release}. Install the same "
            "version everywhere."
        )
    with _lock:
        _pieces.update(carried)
        if label not in _jobs:
            if lacking := tuple(each for each in label.names if each not in _pieces):
                return Missing(name(), lacking)
            _jobs[label] = _unpack(label)
        _jobs.move_to_end(label)
        work = _jobs[label]
    return dumps(metered(work, pickle.loads(task), lambda _: None))


def keep(pieces: Pieces) -> None:
    _pieces.update(pieces)  # Without the lock, which would stall a Dask worker's event loop.


def _unpack(label: Label) -> Any:
    while len(_jobs) >= _JOBS_KEPT:
        _jobs.popitem(last=False)
    for name in label.names:
        _pieces.move_to_end(name)
    spare = {name: len(piece) for name, piece in list(_pieces.items()) if name not in label.names}
    excess = sum(spare.values()) - _SPARE_BYTES
    for name, size in spare.items():
        if excess > 0:
            del _pieces[name]
        excess -= size
    whole, *buffers = (_pieces[name] for name in label.names)
    # Copies, since kernels need writable arrays, and equal arrays must not become one.
    return pickle.loads(whole, buffers=[bytearray(buffer) for buffer in buffers])
