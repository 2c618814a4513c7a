"""The checkpoint format: a JSON manifest, and the safetensors files that it names.

Each save writes files under new names and then swaps the manifest, so a crash at any moment
leaves one whole checkpoint. The manifest holds each file's size and SHA-256, and its own.
"""

import hashlib
import json
import os
import re
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy

from zoo.errors import RunError
from zoo.seam import Arrays, State
from zoo.storage.history import History
from zoo.storage.migrations import migrated
from zoo.system import files

FORMAT = 2
FOLDER, MANIFEST = "checkpoint", "manifest.json"
PART_FILE = re.compile(r"[a-z0-9-]+\.[0-9a-f]{8}\.safetensors")
TENSOR = "$tensor"
REPLAY = "replay-"


def _pack(value: Any, path: str, tensors: Arrays) -> Any:
    """Move the arrays of a nested value into `tensors`, named by where they were."""
    if isinstance(value, np.ndarray):
        tensors[path] = np.asarray(value, order="C")
        return {TENSOR: path}
    if isinstance(value, dict):
        return {key: _pack(x, f"{path}/{key}".lstrip("/"), tensors) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [_pack(x, f"{path}/{index}", tensors) for index, x in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, tensors: Arrays) -> Any:
    if isinstance(value, dict):
        if TENSOR in value:
            return tensors[value[TENSOR]]
        return {key: _unpack(x, tensors) for key, x in value.items()}
    return [_unpack(x, tensors) for x in value] if isinstance(value, list) else value


def _digest(content: State) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def manifest_path(run: Path) -> Path:
    return run / FOLDER / MANIFEST


def token_of(header: State) -> str:
    """The token that identifies this save."""
    return header["parts"]["latest"]["file"].split(".")[1]


def write(run: Path, header: State, parts: Iterable[tuple[str, State]], token: str) -> None:
    folder = run / FOLDER
    folder.mkdir(exist_ok=True)
    remove_unnamed(run)  # a killed save's files may be all that fills the disk
    try:
        entries = {}
        for name, state in parts:
            tensors: Arrays = {}
            packed = _pack(state, "", tensors)
            data, file = safetensors.numpy.save(tensors), f"{name}.{token}.safetensors"
            files.write_durably(folder / file, data)
            digest = hashlib.sha256(data).hexdigest()
            entries[name] = {"file": file, "bytes": len(data), "sha256": digest, "state": packed}
        content = {"format": FORMAT, **header, "parts": entries}
        text = json.dumps(content | {"sha256": _digest(content)}, indent=1)
        files.replace(manifest_path(run), text.encode(), durable=True)
    finally:
        remove_unnamed(run)


def remove_unnamed(run: Path) -> None:
    """Delete the part files that the current manifest does not name."""
    try:
        entries = read_manifest(run)["parts"] if manifest_path(run).exists() else {}
    except RunError:
        return  # a damaged manifest's files are unknown, so keep them all
    named = {entry["file"] for entry in entries.values()}
    for path in (run / FOLDER).iterdir():
        if PART_FILE.fullmatch(path.name) and path.name not in named:
            with suppress(PermissionError):  # Windows, while a reader has it open
                path.unlink()


def _absent(run: Path) -> RunError:
    if not run.exists():
        return RunError(f"There is no run at {run}: it does not exist.")
    if (run / FOLDER).is_dir() or (run / files.LOCK).exists():
        if (run / "episodes.csv").exists():
            return RunError(f"{manifest_path(run)} is missing. Restore it from a copy.")
        return RunError(
            f"{run} has no checkpoint: its run is starting, or was stopped before its first step. "
            "If it was, start it again as before."
        )
    return RunError(
        f"{run} is not a run directory: it has no {FOLDER}/{MANIFEST}. Name the folder that does."
    )


def read_manifest(run: Path) -> State:
    path = manifest_path(run)
    try:
        content = json.loads(path.read_bytes())
        version = content["format"]
        if version > FORMAT:
            raise RunError(
                f"{path} is in format {version}, newer than our {FORMAT}. Upgrade parity-zoo."
            )
        whole = content.pop("sha256") == _digest(content) and all(
            PART_FILE.fullmatch(entry["file"]) for entry in content["parts"].values()
        )
        content = migrated(content)
    except (FileNotFoundError, NotADirectoryError):
        raise _absent(run) from None
    except OSError as error:
        raise RunError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        whole = False
    if not whole:
        raise _damaged(path)
    return content


def _damaged(path: Path) -> RunError:
    return RunError(f"{path} is truncated or altered. Restore it from a copy.")


class Checkpoint:
    """Opens every file at once and reads each on demand, so a later save cannot remove one.

    The replay buffer is verified only when read, and may be missing until then: a policy does not
    need it.
    """

    def __init__(self, run: Path) -> None:
        self.run = run
        self.open: dict[str, BinaryIO] = {}
        self.close = weakref.finalize(self, _close_all, self.open)
        self.header = read_manifest(run)
        while not self._open_all() and (newer := read_manifest(run)) != self.header:
            self.header = newer  # a running job has just saved again
        for name, entry in self.header["parts"].items():
            if not name.startswith(REPLAY):
                self.verify(name)
            elif name in self.open and os.fstat(self.open[name].fileno()).st_size != entry["bytes"]:
                raise _damaged(self._path(name))

    def _open_all(self) -> bool:
        _close_all(self.open)
        for name in self.header["parts"]:
            try:
                self.open[name] = self._path(name).open("rb")
            except FileNotFoundError:
                continue
            except OSError as error:
                raise RunError(f"Cannot read {error.filename}: {error.strerror}.") from error
        return len(self.open) == len(self.header["parts"])

    def _path(self, name: str) -> Path:
        return self.run / FOLDER / self.header["parts"][name]["file"]

    def __contains__(self, name: str) -> bool:
        return name in self.header["parts"]

    def verify(self, name: str) -> bytes:
        if name not in self.open:
            raise RunError(f"{self._path(name)} is missing. Restore it from a copy.")
        self.open[name].seek(0)
        data = self.open[name].read()
        if hashlib.sha256(data).hexdigest() != self.header["parts"][name]["sha256"]:
            raise _damaged(self._path(name))
        return data

    def read(self, name: str) -> State:
        try:
            loaded = safetensors.numpy.load(self.verify(name))
        except safetensors.SafetensorError:
            raise _damaged(self._path(name)) from None
        tensors = {key: np.array(x) for key, x in loaded.items()}  # writable, and aligned
        return _unpack(self.header["parts"][name]["state"], tensors)

    def shards(self) -> Iterator[Arrays]:
        count = sum(name.startswith(REPLAY) for name in self.header["parts"])
        return (self.read(f"{REPLAY}{number}") for number in range(count))

    def policy(self, best: bool) -> State:
        """The latest or best weights, with their step and the environment's persistent state."""
        if not best:
            environment = self.read("environment") if "environment" in self else {}
            steps = self.header["steps"]
            return {"weights": self.read("latest"), "steps": steps, "environment": environment}
        if "best" not in self:
            raise RunError(
                f"{self.run} has no best policy, since it was never evaluated or no evaluation had "
                "its eval_metric. Set eval_freq or eval_env when you train, and check eval_metric."
            )
        return self.read("best")

    def history(self) -> History:
        """The run's record, without the replay."""
        history = History()
        if "training" in self:
            history.restore(self.read("training")["history"])
        return history


def _close_all(opened: dict[str, BinaryIO]) -> None:
    while opened:
        opened.popitem()[1].close()
