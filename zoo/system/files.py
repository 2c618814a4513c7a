"""Atomic file writes, and a lock that allows one writer at a time."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from zoo.errors import OptionError, RunError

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


def is_out_of_space(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def partial_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def append(path: Path, data: bytes) -> None:
    """Append all of `data` or, on a full disk, none: half a row would read as a wrong number."""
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


@contextmanager
def _swapped_in(partial: Path, path: Path) -> Iterator[None]:
    """The block fills `partial`, which takes the place of `path` only if the block succeeds."""
    try:
        yield
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace(path: Path, data: bytes, durable: bool = False) -> None:
    """Replace atomically. If `durable`, it and the folder's earlier files survive a power cut."""
    partial = partial_path(path)
    with _swapped_in(partial, path):
        if durable:
            write_durably(partial, data)
            _sync_folder(path.parent)
        else:
            partial.write_bytes(data)
    if durable:
        _sync_folder(path.parent)


@contextmanager
def written_whole(path: Path, *suffixes: str) -> Iterator[Path]:
    """Write a user-named output atomically. Yields a file to fill, which then becomes `path`.

    The suffix is checked so that a typo cannot overwrite some other kind of file.
    """
    if path.suffix.lower() not in suffixes or os.path.isdir(path):
        raise OptionError(f"Name a file that ends in {' or '.join(suffixes)}, not {str(path)!r}.")
    partial = path.absolute().with_name(f".zoo-{os.urandom(4).hex()}.partial")  # no lock is held
    with writing(path):
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    with ExitStack() as swap:
        swap.enter_context(_swapped_in(partial, path))
        yield partial  # an OSError here may be the environment's, and is not ours to explain
        with writing(path):
            swap.close()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explains a failure to write an output that the user named."""
    try:
        yield
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
