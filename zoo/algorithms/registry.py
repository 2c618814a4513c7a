"""The algorithms and backends by name. The only module that imports a backend, and only lazily."""

from __future__ import annotations

import importlib
import importlib.util
import os
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from zoo.errors import BackendError, OptionError, suggest

if TYPE_CHECKING:
    from zoo.algorithms.base import Algorithm
    from zoo.seam import Learner, Setup

# Name -> the class in zoo/algorithms/<name>.py and in each backends/*/<name>.py
ALGORITHMS = {
    "vpg": "VPG",
    "ppo": "PPO",
    "naf": "NAF",
    "td3": "TD3",
    "bdq": "BDQ",
}
BACKENDS = ("torch", "tensorflow")
TITLES = {"torch": "PyTorch", "tensorflow": "TensorFlow"}
ALIASES = {"tf": "tensorflow", "pytorch": "torch"}


def _known(kind: str, name: object, names: dict[str, str]) -> str:
    key = str(name).strip().lower()
    if key not in names:
        choices = ", ".join(dict.fromkeys(names.values()))
        raise OptionError(f"Unknown {kind} {name!r}.{suggest(key, names)} Choose from {choices}.")
    return names[key]


def algorithm_name(name: str) -> str:
    return _known("algorithm", name, {key: key for key in ALGORITHMS})


def algorithm(name: str) -> type[Algorithm[Any]]:
    name = algorithm_name(name)
    return getattr(importlib.import_module(f"zoo.algorithms.{name}"), ALGORITHMS[name])


def backend_name(name: str) -> str:
    return _known("backend", name, {key: key for key in BACKENDS} | ALIASES)


def installed(backend: str) -> bool:
    try:
        spec = importlib.util.find_spec(backend)
    except (ImportError, ValueError):
        return False
    return spec is not None and spec.origin is not None  # a bare folder of that name is not it


def choose_backend(name: str | None) -> str:
    """The one named, else ZOO_BACKEND, else torch if it is installed, else TensorFlow."""
    name = name or os.environ.get("ZOO_BACKEND")
    candidates = (backend_name(name),) if name else BACKENDS
    for backend in candidates:
        if installed(backend):
            return backend
    commands = " or ".join(f"pip install 'parity-zoo[{backend}]'" for backend in candidates)
    missing = f"The {candidates[0]} backend is not" if name else "Neither backend is"
    raise BackendError(f"{missing} installed. Run: {commands}")


def _backends() -> ModuleType:
    package = importlib.import_module("backends")
    if getattr(package, "DISTRIBUTION", None) != "parity-zoo":
        where = getattr(package, "__file__", None) or list(package.__path__)
        raise BackendError(
            f"Another package named 'backends' ({where}) hides parity-zoo's. "
            "Rename or uninstall it, or use a separate virtual environment."
        )
    return package


def source(backend: str, module: str) -> str:
    """The text of a backend's file. It needs no framework."""
    return Path(_backends().__path__[0], backend, f"{module}.py").read_text(encoding="utf-8")


def _backend_module(backend: str, module: str) -> ModuleType:
    _backends()
    try:
        return importlib.import_module(f"backends.{choose_backend(backend)}.{module}")
    except ImportError as error:
        raise BackendError(
            f"The {backend} backend cannot be imported ({error}). "
            f"Run: pip install 'parity-zoo[{backend}]'"
        ) from error


def has_gpu(backend: str) -> bool:
    return bool(_backend_module(backend, "engine.runtime").has_gpu())


def learner(name: str, backend: str, setup: Setup[Any]) -> Learner:
    """A learner with arbitrary weights: give it a state with `import_state`."""
    return getattr(_backend_module(backend, name), ALGORITHMS[name])(setup)
