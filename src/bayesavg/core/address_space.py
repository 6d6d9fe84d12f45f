"""Work within `ulimit -v`, which counts all the space that threads and allocators reserve.

With no such limit, or an ample one, nothing here changes the process.
"""

import contextlib
import math
import mmap
import os
import sys

_LIBRARIES = 800 * 2**20
_WORKER = 64 * 2**20
"""A stack, and a BLAS buffer or a chunk of rows."""
_CORE = 256 * 2**20
"""What the libraries reserve for each core, if they are let."""
_ARROW_POOL = 2**30
_M_ARENA_MAX = -8


def most_workers() -> int:
    """How many threads the limit has room for."""
    return _room_for(_WORKER)


def spare_address_space() -> None:
    """Stop the libraries from reserving space that they will never fill.

    glibc takes 64 MB for each thread, each OpenBLAS 40 MB for each core as it loads, and Arrow
    1 GB if it can. An OpenBLAS that finds no space waits for ever.
    """
    if _limit() >= _LIBRARIES + _ARROW_POOL + _CORE * (os.cpu_count() or 1):
        return
    import ctypes

    os.environ.setdefault("OMP_NUM_THREADS", str(_room_for(2 * _CORE)))  # BLAS and Arrow heed it.
    with contextlib.suppress(AttributeError):  # Only glibc has mallopt.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    if (arrow := sys.modules.get("pyarrow")) is None:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    elif arrow.default_memory_pool().backend_name == "mimalloc":
        # Parquet keeps to the pool that Arrow loaded with, which takes 128 MB if space is short.
        with contextlib.suppress(OSError), open("/proc/self/statm") as sizes:
            surplus = _limit() - int(sizes.read().split()[0]) * mmap.PAGESIZE - _ARROW_POOL // 2
            with mmap.mmap(-1, int(max(surplus, 1)), mmap.MAP_PRIVATE, prot=0):
                arrow.allocate_buffer(1)
        arrow.set_memory_pool(arrow.system_memory_pool())


def _room_for(each: int) -> int:
    return int(min(max((_limit() - _LIBRARIES) / each, 1), 2**20))


def _limit() -> float:
    if sys.platform != "linux":
        return math.inf
    import resource

    most = resource.getrlimit(resource.RLIMIT_AS)[0]
    return math.inf if most == resource.RLIM_INFINITY else most
