"""Writes a SavedModel folder without damaging whatever is already at its path."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from zoo.errors import OptionError
from zoo.system.files import writing

FOLDERS = ("assets", "variables")
FILES = (
    "saved_model.pb",
    "fingerprint.pb",
    "variables/variables.index",
    "variables/variables.data-?????-of-?????",
)


@contextmanager
def saved_model_folder(path: Path) -> Iterator[Path]:
    """Yields a folder to fill, which takes the place of `path` only if the block succeeds."""
    folder = Path(os.path.realpath(path))  # so that a symlink keeps pointing to the model
    hidden = f".zoo-{os.urandom(4).hex()}"
    new, old = folder.parent / f"{hidden}.partial", folder.parent / f"{hidden}.old"
    with writing(path):
        _check_replaceable(folder, path)
        new.mkdir(parents=True)
    try:
        yield new
        with writing(path):
            _check_replaceable(folder, path)  # again, since an export takes seconds
            try:
                if folder.exists():
                    folder.rename(old)
                new.rename(folder)
            except BaseException:
                if old.exists() and not folder.exists():
                    old.rename(folder)
                raise
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(new, ignore_errors=True)


def _check_replaceable(folder: Path, path: Path) -> None:
    """Raise unless the folder is absent, empty, or holds nothing but a SavedModel's files."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise OptionError(f"{path} is a file, and a SavedModel is a folder. Choose another name.")
    for entry in folder.rglob("*"):
        name = entry.relative_to(folder).as_posix()
        if not (name in FOLDERS if entry.is_dir() else any(fnmatch(name, x) for x in FILES)):
            raise OptionError(
                f"{path} holds {name}, which an export does not write, so the folder is not "
                "replaced. Name a new folder."
            )
    if Path.cwd().is_relative_to(folder):
        raise OptionError(f"The working directory is in {folder}. Name a new folder.")
