"""Writes that leave either the old file or the new one."""

import os
from pathlib import Path

LOCK = ".lock"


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
