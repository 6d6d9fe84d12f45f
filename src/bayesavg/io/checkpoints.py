"""The checkpoint file: a heading, the digests of the call and of the journal, and the journal."""

import contextlib
import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path

from bayesavg.core.digests import digest
from bayesavg.core.errors import InputError
from bayesavg.core.journal import Journal
from bayesavg.core.version import RELEASE
from bayesavg.io.output import FilePath, check_writable, replacing

_HEADING = b"bayesavg checkpoint "
_DIGEST_BYTES = 32
_REMEDY = "Delete it to start again, or name another file."


@contextlib.contextmanager
def journal_at(path: FilePath, identity: object) -> Iterator[Journal]:
    """Resumes from the file if it exists, and keeps it up to date."""
    check_writable(path)
    file = _File(path, digest(identity))
    journal = file.read()
    with journal.written_by(file.write):
        yield journal


class _File:
    def __init__(self, path: FilePath, call: bytes) -> None:
        self._name, self._path = repr(os.fspath(path)), Path(path).expanduser().absolute()
        self._call, self._has_failed = call, False

    def read(self) -> Journal:
        if not self._path.exists() or not self._path.stat().st_size:
            return Journal(None)
        with self._path.open("rb") as stream:
            if stream.read(len(_HEADING)) != _HEADING:
                raise InputError(
                    f"{self._name} exists, and is not a checkpoint. Name another file."
                )
            release = stream.readline(100).decode(errors="replace").strip()
            checksum, call = stream.read(_DIGEST_BYTES), stream.read(_DIGEST_BYTES)
            saved = stream.read()
        if checksum != _checksum(call, saved):
            raise self._refusal("is damaged")
        if release != RELEASE:
            raise self._refusal(f"needs bayesavg {release}, and this is {RELEASE}")
        if call != self._call:
            raise self._refusal("is from other data or settings")
        try:
            return Journal(saved)
        except (pickle.UnpicklingError, AttributeError, ImportError, TypeError) as error:
            raise self._refusal(f"cannot be read ({error})") from None

    def write(self, saved: bytes) -> bool:
        """A failure must not end the run, whose result may still be had."""
        try:
            with replacing(self._path) as stream:
                stream.write(_HEADING + f"{RELEASE}\n".encode())
                stream.write(_checksum(self._call, saved) + self._call)
                stream.write(saved)
        except InputError as error:
            if not self._has_failed:
                text = "The run goes on, and the checkpoint stays as it was until a write succeeds."
                print(f"Warning: {error} {text}", file=sys.stderr, flush=True)
            self._has_failed = True
        else:
            self._has_failed = False
        return not self._has_failed

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"The checkpoint {self._name} {cause}. {_REMEDY}")


def _checksum(call: bytes, saved: bytes) -> bytes:
    hashed = hashlib.sha256(call)
    hashed.update(saved)
    return hashed.digest()
