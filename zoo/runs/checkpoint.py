"""The checkpoint format: a JSON manifest, and the safetensors files that it names.

Each save writes files under new names and then swaps the manifest, so a crash at any moment
leaves one whole checkpoint. The manifest holds each file's size and SHA-256, and its own.
"""

import hashlib
import json
import os
import re
import uuid
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from zoo.errors import RunError
from zoo.runs import files
from zoo.seam import Arrays, State

FORMAT = 1
FOLDER, MANIFEST = "checkpoint", "manifest.json"
PART_FILE = re.compile(r"[a-z0-9-]+\.[0-9a-f]{8}\.safetensors")
TENSOR = "$tensor"


def _pack(value: Any, path: str, tensors: Arrays) -> Any:
    """Move the arrays of a nested value into `tensors`, named by where they were."""
    if isinstance(value, np.ndarray):
        tensors[path] = np.asarray(value, order="C")
        return {TENSOR: path}
    if isinstance(value, dict):
        return {key: _pack(x, f"{path}/{key}".lstrip("/"), tensors) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [_pack(x, f"{path}/{index}", tensors) for index, x in enumerate(value)]
    return value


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


def write(run: Path, header: State, parts: Iterable[tuple[str, State]]) -> None:
    folder, token = run / FOLDER, uuid.uuid4().hex[:8]
    folder.mkdir(exist_ok=True)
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
        _remove_unnamed(run)


def _remove_unnamed(run: Path) -> None:
    """Whichever manifest now stands, its files stay and no others."""
    entries = read_manifest(run)["parts"] if manifest_path(run).exists() else {}
    named = {entry["file"] for entry in entries.values()}
    for path in (run / FOLDER).iterdir():
        if PART_FILE.fullmatch(path.name) and path.name not in named:
            with suppress(PermissionError):  # Windows, while a reader has it open
                path.unlink()


def read_manifest(run: Path) -> State:
    path = manifest_path(run)
    try:
        content = json.loads(path.read_bytes())
        version = content["format"]
        if version > FORMAT:
            raise RunError(
                f"{path} is in format {version}, newer than our {FORMAT}. Upgrade parity-zoo."
            )
        whole = content.pop("sha256") == _digest(content)
    except (FileNotFoundError, NotADirectoryError):
        raise RunError(f"{run} is not a run directory: it has no {FOLDER}/{MANIFEST}.") from None
    except OSError as error:
        raise RunError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, RecursionError):
        whole = False
    if not whole or not all(
        PART_FILE.fullmatch(entry["file"]) for entry in content["parts"].values()
    ):
        raise RunError(f"{path} is truncated or altered. Restore it from a copy.")
    return content


class Checkpoint:
    """Opens every file at once and reads each on demand, so a later save cannot take one away."""

    def __init__(self, run: Path) -> None:
        self.run = run
        stack = ExitStack()
        self.close = weakref.finalize(self, stack.close)
        while True:
            self.header = read_manifest(run)
            self.entries: State = self.header["parts"]
            try:
                self.open = {
                    name: stack.enter_context(self._path(name).open("rb")) for name in self.entries
                }
                break
            except OSError as error:
                if read_manifest(run) == self.header:  # else a running job has just saved again
                    raise RunError(f"Cannot read {error.filename}: {error.strerror}.") from error
        for name, file in self.open.items():
            if os.fstat(file.fileno()).st_size != self.entries[name]["bytes"]:
                raise self._damaged(name)

    def _path(self, name: str) -> Path:
        return self.run / FOLDER / self.entries[name]["file"]

    def _damaged(self, name: str) -> RunError:
        return RunError(f"{self._path(name)} is truncated or altered. Restore it from a copy.")

    def __contains__(self, name: str) -> bool:
        return name in self.entries

    def read(self, name: str) -> State:
        self.open[name].seek(0)
        data = self.open[name].read()
        if hashlib.sha256(data).hexdigest() != self.entries[name]["sha256"]:
            raise self._damaged(name)
        tensors = {key: np.array(x) for key, x in safetensors.numpy.load(data).items()}
        return _unpack(self.entries[name]["state"], tensors)

    def shards(self) -> Iterator[Arrays]:
        numbers = sorted(
            int(name.removeprefix("replay-")) for name in self.entries if "replay-" in name
        )
        return (self.read(f"replay-{number}") for number in numbers)
