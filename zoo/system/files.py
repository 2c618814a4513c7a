"""Writes that leave either the old file or the new one, by one writer at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from zoo.errors import RunError

LOCK = ".lock"


def lock(folder: Path) -> BaseFileLock:
    """The system drops this lock when its holder dies, so it is never stale."""
    return FileLock(folder / LOCK, timeout=0)


def acquire(lock: BaseFileLock, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire()
    except Timeout:
        raise RunError(f"Another process is writing {folder}. Wait for it, or stop it.") from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    held = lock(folder)
    try:
        acquire(held, folder)
        yield
    except OSError as error:
        raise RunError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    finally:
        held.release()


def partial_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def append(path: Path, data: bytes) -> None:
    """All of it or, on a full disk, none: half a row would read as a wrong number."""
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(data)
    except OSError:
        os.truncate(path, size)
        raise


def write_durably(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace(path: Path, data: bytes, durable: bool = False) -> None:
    """Durable: it survives a power cut too, as do the files made in its folder before it."""
    partial = partial_path(path)
    try:
        if durable:
            write_durably(partial, data)
            _sync_folder(path.parent)
        else:
            partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
