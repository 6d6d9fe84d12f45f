"""The one wrapper around Numba's compiler."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import overload

from bayesavg.core.small_code import SmallCode

# Kernels never allocate, so reference counting is off.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SMALL = {"jumps"}
"""Packages that gain nothing from LLVM's unrolling and vectorising."""


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # Numba names its cache files after the function, and would miss an edit to a callee elsewhere.
    function.__qualname__ += f"_{_fingerprint(_package(function))}"
    compiled = numba.njit(nogil=True, **_options(function))(function)
    with contextlib.suppress(RuntimeError):  # No directory is writable: compile on every run.
        compiled.enable_caching()
    return cast(Function, compiled)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    compiled = numba.njit(forceinline=True, no_cpython_wrapper=True, **_options(function))
    return cast(Function, compiled(function))


def _package(function: Callable[..., Any]) -> str:
    return function.__module__.removeprefix("bayesavg.").partition(".")[0]


def _options(function: Callable[..., Any]) -> dict[str, Any]:
    return _OPTIONS | ({"pipeline_class": SmallCode} if _package(function) in _SMALL else {})


class Generic:
    """Functions that kernels call on any of several NamedTuples, each with its own version.

    Passing a compiled function to a kernel would defeat the cache; choosing by type does not.
    """

    def __init__(self) -> None:
        self._versions: dict[tuple[object, type], Callable[..., Any]] = {}

    def declare[Function: Callable[..., Any]](self, function: Function) -> Function:
        def choose(*kinds: Any) -> Callable[..., Any]:
            return self._versions[function, kinds[0].instance_class]

        overload(function, jit_options={"forceinline": True, **_OPTIONS}, strict=False)(choose)
        return function

    def define[Function: Callable[..., Any]](
        self, function: object, owner: type
    ) -> Callable[[Function], Function]:
        def register(version: Function) -> Function:
            self._versions[function, owner] = version
            return version

        return register


@functools.cache
def _fingerprint(package: str) -> str:
    """A hash of the compiled code that a package's kernels can call: its own, and the core's."""
    folders = (Path(__file__).parents[1] / name for name in ("core", "priors", package))
    sources = (path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py")))
    compiled = (
        text for text in sources if b"core.jit" in text or b"numba" in text or b"core.lanes" in text
    )
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:12]


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, _: object) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            print("Compiling for this machine. Later runs skip this step.", file=sys.stderr)

    def on_end(self, _: object) -> None:
        pass


@contextlib.contextmanager
def announce_compilation() -> Iterator[None]:
    """Tell the user, once, if a kernel is compiled and not loaded from the cache."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
