"""The saved-file format: a ZIP of one JSON manifest and NumPy arrays. It never holds code.

The manifest names the format, its version and the kind of result, and holds a tree of values. All
but plain JSON is written as {tag: content}. See docs/output.md.
"""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from bayesavg.core.errors import InputError
from bayesavg.core.version import RELEASE
from bayesavg.io.codec import Decoder, Encoder, Records
from bayesavg.io.output import FilePath, replacing

FORMAT, VERSION = "bayesavg", 1
_MANIFEST = "manifest.json"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, MemoryError),
    *(ValueError, TypeError, LookupError, AttributeError, AssertionError, ArithmeticError),
)

type Restorer[Result] = tuple[Records, Callable[[Any], Result]]
"""The record classes that a kind of file may name, and what makes the result from its content."""


def save(path: FilePath, kind: str, content: Any, records: Records) -> None:
    manifest = {"format": FORMAT, "version": VERSION, "writer": RELEASE, "kind": kind}
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        encoder = Encoder(records, _folder(path))
        manifest["content"] = encoder.encode(content)
        with _new_member(archive, _MANIFEST, compress=True) as member:
            member.write(json.dumps(manifest, allow_nan=False).encode())
        for number, array in enumerate(encoder.arrays):
            # Measurements barely shrink, and deflating them would take most of the time.
            with _new_member(archive, f"{number}.npy", array.dtype.kind != "f") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load[Result](path: FilePath, kinds: Mapping[str, Callable[[], Restorer[Result]]]) -> Result:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a saved result; got {type(path).__name__}.")
    name = repr(os.fspath(path))
    try:
        with open(os.path.expanduser(path), "rb") as stream, _open(stream, name) as archive:
            manifest = _manifest(archive, name, kinds)
            records, restore = kinds[manifest["kind"]]()
            decoder = Decoder(records, lambda number: _array(archive, number), _folder(path))
            return restore(decoder.decode(manifest["content"]))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
    except _DAMAGE as error:
        raise InputError(
            f"{name} is damaged or cut short ({error}). Copy it again, or save the result again."
        ) from error


def _folder(path: FilePath) -> Path:
    return Path(os.path.expanduser(path)).absolute().parent


def _new_member(archive: zipfile.ZipFile, name: str, compress: bool) -> IO[bytes]:
    info = zipfile.ZipInfo(name)  # Undated, so that one result always gives the same bytes.
    info.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    return archive.open(info, "w", force_zip64=True)


def _open(stream: IO[bytes], name: str) -> zipfile.ZipFile:
    start = stream.read(64)
    if not zipfile.is_zipfile(stream) and _MANIFEST.encode() not in start:
        raise _foreign(name)
    return zipfile.ZipFile(stream)


def _manifest(archive: zipfile.ZipFile, name: str, kinds: Mapping[str, object]) -> dict[str, Any]:
    manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _foreign(name)
    if manifest["version"] > VERSION or manifest["kind"] not in kinds:
        raise InputError(
            f"{name} was saved by a newer bayesavg, {manifest['writer']}, in format "
            f"{manifest['version']}. This is {RELEASE}: upgrade it to open the file."
        )
    return manifest


def _array(archive: zipfile.ZipFile, number: int) -> Any:
    """Read whole first, so that its checksum is tested before its header is believed."""
    return np.lib.format.read_array(io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False)


def _foreign(name: str) -> InputError:
    return InputError(f"{name} is not a saved bayesavg result. Write one with save(), or --save.")
