"""A run directory: who may write it, and what goes in."""

import json
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from filelock import FileLock, Timeout

from zoo.config import PathLike
from zoo.errors import RunError
from zoo.recipe import Recipe
from zoo.runs import checkpoint, files
from zoo.runs.curves import curve_png
from zoo.runs.history import History
from zoo.runs.logs import EVENTS, Logs
from zoo.seam import State

OUR_FILES = ("options.json", "curve.png", EVENTS, *(f"{name}.csv" for name in History().tables))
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
    def __init__(self, path: PathLike, recipe: Recipe) -> None:
        self.path, self.recipe = Path(path).expanduser().absolute(), recipe
        # The system drops this lock when its holder dies, so it is never stale.
        self.lock = FileLock(self.path / ".lock", timeout=0)
        self.logs: Logs | None = None

    def check_may_write(self, steps: int) -> None:
        """Only an empty place, or this same run as it was earlier, may be written over."""
        if self.path.exists() and not self.path.is_dir():
            raise RunError(f"{self.path} is a file. Choose another directory.")
        if checkpoint.manifest_path(self.path).exists():
            header = checkpoint.read_manifest(self.path)
            if header["recipe"]["id"] != self.recipe.id:
                raise RunError(
                    f"{self.path} already holds a run. Choose another directory, or continue that "
                    "one with `zoo resume`."
                )
            if header["steps"] > steps:
                raise RunError(
                    f"{self.path} holds this run at step {header['steps']:,}, later than this "
                    f"agent's {steps:,}. Choose another directory."
                )
        elif taken := [name for name in OUR_FILES if (self.path / name).exists()]:
            raise RunError(f"{self.path} already holds {taken[0]}. Choose another directory.")

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kept = (
                " Its last checkpoint is whole."
                if checkpoint.manifest_path(self.path).exists()
                else ""
            )
            raise RunError(
                f"Cannot write to {self.path}: {error.strerror or error}.{kept}"
            ) from error

    @contextmanager
    def held(self, steps: int) -> Iterator[None]:
        with self.reporting():
            if not self.path.exists():
                self.path.mkdir(parents=True, exist_ok=True)
            elif not self.path.is_dir():
                self.check_may_write(steps)
            try:
                self.lock.acquire()
            except Timeout:
                raise RunError(
                    f"Another process is writing {self.path}. Wait for it, or stop it."
                ) from None
        try:
            self.check_may_write(steps)
            yield
        finally:
            self.lock.release()
            if not self.lock.is_locked:
                self.logs = None  # others may write before we next do

    def save(self, header: State, parts: Iterable[tuple[str, State]], history: History) -> None:
        """The checkpoint goes first: everything else can be made again from it."""
        recipe = self.recipe.to_json()
        with self.reporting():
            checkpoint.write(self.path, {"recipe": recipe, "versions": versions()} | header, parts)
            shown = {key: recipe[key] for key in ("algorithm", "backend")} | {
                "env": self.recipe.env_name
            }
            text = json.dumps(
                shown | {"options": recipe["options"], "versions": versions()}, indent=2
            )
            files.replace(self.path / "options.json", (text + "\n").encode())
        self.log(history)

    def log(self, history: History) -> None:
        with self.reporting():
            if self.logs is None:
                self.logs = Logs(self.path, history)
            self.logs.flush()

    def draw(self, history: History) -> None:
        title = f"{self.recipe.algorithm.upper()} on {self.recipe.env_name}"
        with self.reporting():
            files.replace(
                self.path / "curve.png",
                curve_png(title, {self.recipe.backend: history.episodes.rows()}),
            )
