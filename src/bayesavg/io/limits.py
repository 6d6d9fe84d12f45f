"""How large a data file may be. A frame that the user has loaded has no limit here."""

import contextlib
import ctypes
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from bayesavg.core.errors import InputError

STREAM_FROM_BYTES = 32 * 2**20
"""Of text, or at 8 bytes a cell. A linear fit reads a larger file in chunks."""
CELLS_PER_CHUNK = 2**19

MAX_BYTES = 8 * 2**30
"""After decompression."""
MAX_CELLS = 2**30
"""For formats whose cells can take far more memory than file."""
MAX_SHEET_CELLS = 50_000_000
"""From A1 to the last row and column in use. Each takes about 70 bytes while it is read."""
_M_ARENA_MAX = -8


def chunk_cells(columns: int) -> int:
    """More in a wide file, where each chunk's cost by column would outweigh that of few rows."""
    return int(CELLS_PER_CHUNK * min(max(columns / 250, 1), 4))


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES / 2**30:g} GiB; pass a data frame")


def check_cells(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"its {rows:,} rows of {columns:,} columns are over the limit of {MAX_CELLS:,} cells; "
            "pass a data frame"
        )


def check_sheet(rows: int, columns: int) -> None:
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"a sheet spans {rows:,} rows and {columns:,} columns, over the limit of "
            f"{MAX_SHEET_CELLS:,} cells. Delete any stray cells far from the table, or save it "
            "as CSV"
        )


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
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            with contextlib.suppress(AttributeError):  # Only glibc has mallopt.
                ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
            if arrow := sys.modules.get("pyarrow"):  # pandas imports it if it is installed.
                arrow.set_memory_pool(arrow.system_memory_pool())


def _room_on_linux() -> Iterator[float]:
    import resource

    text = Path("/proc/meminfo").read_text() + Path("/proc/self/status").read_text()
    size = {name: 1024 * int(kb) for name, kb in re.findall(r"(\w+):\s+(\d+) kB", text)}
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
