"""How much memory this process has left, and how to make the most of a limit on it."""

import contextlib
import math
import mmap
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

_M_ARENA_MAX = -8


def free_memory() -> float:
    """The bytes that this process may yet take, as far as the system tells."""
    known = [math.inf]
    with contextlib.suppress(AttributeError, ValueError):  # Windows has no sysconf.
        if not os.path.exists("/proc/meminfo"):
            known.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError, KeyError):
        known.extend(_room_on_linux())
    return max(min(known), 0)


def spare_address_space() -> None:
    """Under `ulimit -v`, stop allocators from reserving space that they will never fill.

    glibc takes 64 MB for each thread, and Arrow 1 GB if it can. OpenBLAS then waits for ever.
    """
    if sys.platform != "linux":
        return
    import resource

    if (most := resource.getrlimit(resource.RLIMIT_AS)[0]) == resource.RLIM_INFINITY:
        return
    import ctypes

    with contextlib.suppress(AttributeError):  # Only glibc has mallopt.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    if (arrow := sys.modules.get("pyarrow")) is None:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        return
    # Once Arrow is loaded, Parquet keeps to its pool, which settles for 128 MB if space is short.
    if arrow.default_memory_pool().backend_name == "mimalloc":
        with contextlib.suppress(OSError, KeyError, OverflowError):
            surplus = max(most - _sizes()["VmSize"] - 2**29, 1)
            with mmap.mmap(-1, surplus, mmap.MAP_PRIVATE, prot=0):
                arrow.allocate_buffer(1)
        arrow.set_memory_pool(arrow.system_memory_pool())


def _room_on_linux() -> Iterator[float]:
    import resource

    size = _sizes()
    yield size["MemAvailable"] + size["SwapFree"]
    for limit, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (most := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            yield most - size[used]
    groups = Path("/proc/self/cgroup").read_text()
    for version_1, group in re.findall(r"^\d+:(memory)?:/(.*)$", groups, re.MULTILINE):
        name = "memory.limit_in_bytes" if version_1 else "memory.max"
        for folder in (Path(group), *Path(group).parents):
            with contextlib.suppress(OSError, ValueError):  # "max" is no limit.
                most = int(Path("/sys/fs/cgroup", version_1, folder, name).read_text())
                yield most - size["VmRSS"]


def _sizes() -> dict[str, int]:
    text = Path("/proc/meminfo").read_text() + Path("/proc/self/status").read_text()
    return {name: 1024 * int(kb) for name, kb in re.findall(r"(\w+):\s+(\d+) kB", text)}
