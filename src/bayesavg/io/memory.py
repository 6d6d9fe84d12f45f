"""How much memory this process has left."""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path


def free_memory() -> float:
    """The bytes that this process may yet take, as far as the system tells."""
    known = [math.inf]
    with contextlib.suppress(AttributeError, ValueError):  # Windows has no sysconf.
        if not os.path.exists("/proc/meminfo"):
            known.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError, KeyError):
        known.extend(_room_on_linux())
    return max(min(known), 0)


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
