"""The user's cache of compiled steps: one file each, named by a hash of the build's inputs.

Entries are executable code. So the folder is private, an entry is used only if its checksum
matches, and only this module and environment variables decide where the folder is.
"""

import hashlib
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from backends.common.process import processor
from zoo.errors import ZooWarning

VARIABLE = "ZOO_CACHE_DIR"
MOST_BYTES = 2**29
LONGEST_WAIT = 300  # seconds, for another process that is building the same entry


def key(*parts: object) -> str:
    """The cache key: a hash of these parts, the Python version and the processor."""
    return hashlib.sha256(repr((sys.version, processor(), parts)).encode()).hexdigest()


def fetch(name: str, build: Callable[[], bytes]) -> bytes:
    """Return the entry, building it if missing or corrupt. A lock lets one process build it."""
    try:
        path = _private_folder() / f"{name}.step"
    except OSError as error:
        _warn(error)
        return build()
    with ExitStack() as held:
        if (data := _read(path)) is None:
            with suppress(OSError):  # without the lock, the worst is that two processes build
                held.enter_context(FileLock(path.with_name(f"{name[:2]}.lock"), LONGEST_WAIT))
            data = _read(path)
        if data is None:
            data = build()
            try:
                _write(path, data)
            except OSError as error:
                _warn(error)
    return data


def folder() -> Path:
    root = os.environ.get(VARIABLE) or platformdirs.user_cache_dir("parity-zoo")
    return Path(os.path.expanduser(root), "steps")


def _private_folder() -> Path:
    path = folder()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _is_private(path.stat()):
        raise PermissionError("other users can write to it")
    return path


def _is_private(status: os.stat_result) -> bool:
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _checksum(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            private, checksum, data = (
                _is_private(os.fstat(file.fileno())),
                file.read(32),
                file.read(),
            )
    except OSError:
        return None
    with suppress(OSError):  # a read-only cache still serves what it has
        os.utime(path)
    return data if private and checksum == _checksum(path, data) else None


def _write(path: Path, data: bytes) -> None:
    _make_room(path.parent, len(data))
    descriptor, partial = tempfile.mkstemp(".step", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(_checksum(path, data) + data)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _make_room(place: Path, needed: int) -> None:
    """Evict the least recently used entries until `needed` more bytes fit."""
    entries = []
    for path in place.glob("*.step"):
        with suppress(FileNotFoundError):  # another process is making room too
            status = path.stat()
            entries.append((status.st_mtime, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        needed += size
        if needed > MOST_BYTES:
            path.unlink(missing_ok=True)


def _warn(error: OSError) -> None:
    warnings.warn(
        f"Compiled steps cannot be kept in {folder()} ({error.strerror or error}), so each run "
        f"builds its own. Set {VARIABLE} to a folder that only you can write to.",
        ZooWarning,
        stacklevel=2,
    )
