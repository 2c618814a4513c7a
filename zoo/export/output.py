"""What both exports share: an optional package, and a file that appears whole or not at all."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from zoo.errors import OptionError, RunError, ZooError


def needs(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ZooError(
            f"This needs the package {module}. Run: pip install 'parity-zoo[{extra}]'"
        ) from error


@contextmanager
def written_whole(path: Path, *suffixes: str) -> Iterator[Path]:
    """Yields a file to fill, which then takes the place of `path`.

    The suffix is what keeps a slip from replacing some other kind of file.
    """
    if path.suffix.lower() not in suffixes or os.path.isdir(path):
        raise OptionError(f"Name a file that ends in {' or '.join(suffixes)}, not {str(path)!r}.")
    partial = path.absolute().with_name(f".zoo-{os.urandom(4).hex()}.partial")
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise _cannot_write(path, error) from error
    try:
        yield partial
        with writing(path):
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _cannot_write(path, error) from error


def _cannot_write(path: Path, error: OSError) -> RunError:
    return RunError(f"Cannot write {path}: {error.strerror}. Choose another place.")
