"""Writes files whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from bayesavg.core.errors import InputError

FilePath = str | os.PathLike[str]


def check_writable(path: FilePath) -> None:
    """Raise now what `replacing` would raise after the work is done."""
    with _draft_of(path):
        pass


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A stream whose bytes take the place of `path` only once all are on disk."""
    with _draft_of(path) as (target, draft):
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextlib.contextmanager
def _draft_of(path: FilePath) -> Iterator[tuple[Path, Path]]:
    """The file that `path` means, and a new empty one beside it."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a file to write; got {type(path).__name__}.")
    target = Path(os.path.realpath(os.path.expanduser(path)))
    draft = target.parent / f".bayesavg-{secrets.token_hex(8)}.part"
    try:
        if not target.parent.is_dir():
            raise OSError(f"there is no folder {str(target.parent)!r}")
        if target.exists() and not target.is_file():
            raise OSError("it is a folder or a device")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError("it is read-only")
        draft.touch(exist_ok=False)
        try:
            yield target, draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {os.fspath(path)!r}: {error.strerror or error}. Choose another path."
        ) from None
