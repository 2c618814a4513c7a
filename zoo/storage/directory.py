"""A run directory: who may write it, and what goes in."""

import json
import os
import platform
import secrets
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from zoo.errors import RunError, ZooWarning
from zoo.seam import State
from zoo.settings.config import PathLike, as_path
from zoo.storage import checkpoint, kept
from zoo.storage.curves import EVALUATIONS, curve_png
from zoo.storage.history import History
from zoo.storage.logs import EVENTS, Logs
from zoo.system import files

OUR_FILES = ("options.json", "curve.png", *(f"{name}.csv" for name in History().tables))
PACKAGES = (
    "parity-zoo",
    "numpy",
    "gymnasium",
    "cpprb",
    "torch",
    "tensorflow",
    "tensorflow-cpu",
    "keras",
)


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


class RunDirectory:
    def __init__(self, path: PathLike, run_id: str, ancestors: set[str]) -> None:
        self.path, self.run_id = as_path(path, "A run directory").absolute(), run_id
        self.ancestors = ancestors  # the tokens of the saves that the writer read or made
        self.lock = files.lock(self.path)
        self.logs: Logs | None = None
        self.warned: set[str] = set()  # files already reported as unwritable

    def _check_place(self) -> None:
        if os.path.isfile(self.path):
            raise RunError(f"{self.path} is a file. Choose another directory.")
        if kept.is_kept(self.path):
            raise RunError(
                f"{self.path} is among another run's kept checkpoints, which that run removes in "
                "time. Copy it elsewhere and go on from the copy, or choose another directory."
            )

    def check_may_write(self, steps: int) -> None:
        """Only an empty directory, or an earlier save of this same run, may be overwritten."""
        self._check_place()
        if os.path.exists(checkpoint.manifest_path(self.path)):
            header = checkpoint.read_manifest(self.path)
            if header["recipe"]["id"] != self.run_id:
                raise RunError(
                    f"{self.path} already holds a run. Choose another directory, or continue that "
                    "one with `zoo resume` or, in Python, zoo.load(path, out=path).learn(). To "
                    "replace it, delete it or use agent.save(path, overwrite=True)."
                )
            if header["steps"] > steps:
                raise RunError(
                    f"{self.path} holds this run at step {header['steps']:,}, later than this "
                    f"agent's {steps:,}. Choose another directory."
                )
            if checkpoint.token_of(header) not in self.ancestors:
                raise RunError(
                    f"{self.path} holds a save of this run that this agent does not come from. "
                    "Choose another directory, or save with overwrite=True."
                )
        elif taken := [name for name in OUR_FILES if os.path.exists(self.path / name)]:
            raise RunError(f"{self.path} already holds {taken[0]}. Choose another directory.")

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.logs = None  # some files may have a row that others lack
            fix = "Free some space" if files.is_out_of_space(error) else "Make it writable"
            if os.path.exists(checkpoint.manifest_path(self.path)):
                fix = f"Its last checkpoint is whole. {fix}, and `zoo resume` goes on from there"
            else:
                fix += ", or choose another directory"
            raise RunError(
                f"Cannot write to {self.path}: {error.strerror or error}. {fix}."
            ) from error

    @contextmanager
    def held(self, steps: int, overwrite: bool = False) -> Iterator[None]:
        with self.reporting():
            self._check_place()
            files.acquire(self.lock, self.path)
        try:
            if not overwrite:
                self.check_may_write(steps)
            with self.reporting():  # remove partial files left by a killed writer
                for path in (
                    *map(self.path.joinpath, OUR_FILES),
                    checkpoint.manifest_path(self.path),
                ):
                    files.partial_path(path).unlink(missing_ok=True)
                for path in self.path.glob(files.partial_path(Path(EVENTS.format("*"))).name):
                    path.unlink()
            yield
        finally:
            self.lock.release()
            if not self.lock.is_locked:
                self.logs = None  # others may write before we next do

    def save(self, header: State, parts: Iterable[tuple[str, State]], history: History) -> None:
        """The checkpoint goes first: everything else can be made again from it."""
        header = {"versions": versions()} | header
        self.ancestors.add(token := secrets.token_hex(4))
        with self.reporting():
            checkpoint.write(self.path, header, parts, token)
            kept.update(self.path)
        self.describe(header, history)

    def describe(self, header: State, history: History) -> None:
        """Write options.json, and bring the logs up to date."""
        recipe = header["recipe"]
        shown = {
            "algorithm": recipe["algorithm"],
            "backend": recipe["backend"],
            "env": recipe["env_name"],
            "preset": recipe["preset"],
            **({"origin": recipe["origin"]} if recipe["origin"] else {}),
            "options": recipe["options"],
            "versions": header["versions"],
        }
        self._put("options.json", f"{json.dumps(shown, indent=2)}\n".encode(), history)

    def log(self, history: History) -> None:
        with self.reporting():
            self._logs(history).flush()

    def draw(self, header: State, history: History) -> None:
        recipe = header["recipe"]
        title = f"{recipe['algorithm'].upper()} on {recipe['env_name']}"
        rows = {recipe["backend"]: history.episodes.rows(), EVALUATIONS: history.evaluations.rows()}
        self._put("curve.png", curve_png(title, rows), history)

    def _logs(self, history: History) -> Logs:
        if self.logs is None or self.logs.history is not history:
            self.logs = Logs(self.path, history)
        return self.logs

    def _put(self, name: str, content: bytes, history: History) -> None:
        logs = self._logs(history)
        logs.put(name, content)
        with self.reporting():
            logs.flush(insist=True)
        for blocked in sorted(logs.blocked.keys() - self.warned):
            self.warned.add(blocked)
            warnings.warn(
                f"Cannot update {self.path / blocked}: {logs.blocked[blocked].strerror}. Close any "
                "program that has it open. Nothing is lost: it is written again as soon as it can "
                "be, or by `zoo resume` if the run ends first.",
                ZooWarning,
                stacklevel=2,
            )


def rebuild_logs(path: Path) -> None:
    """Check a run's whole checkpoint, and make its other files again from it."""
    saved = checkpoint.Checkpoint(path)
    directory = RunDirectory(
        path, saved.header["recipe"]["id"], {checkpoint.token_of(saved.header)}
    )
    with directory.held(saved.header["steps"]):
        for name in saved.header["parts"]:
            saved.verify(name)
        with directory.reporting():
            checkpoint.remove_unnamed(path)  # a save that was killed may leave the previous files
            kept.update(path)
        history = saved.history()
        directory.describe(saved.header, history)
        directory.draw(saved.header, history)
