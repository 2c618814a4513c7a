"""The algorithms and backends by name. The only module that imports a backend, and only lazily.

A name is a built-in one or `module:Class`. `algorithm`, and whatever calls it, imports that module:
check `is_built_in` first if the name was read from a stored file.
"""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from zoo.errors import BackendError, OptionError, suggest
from zoo.system.importing import import_own

if TYPE_CHECKING:
    from zoo.algorithms.base import Algorithm
    from zoo.seam import Blueprint, EncoderRunner, Learner, Setup

# Name -> the class in zoo/algorithms/<name>.py
ALGORITHMS = {
    "vpg": "VPG",
    "ppo": "PPO",
    "naf": "NAF",
    "td3": "TD3",
    "bdq": "BDQ",
    "sac": "SAC",
    "crossq": "CrossQ",
}
BACKENDS = ("torch", "tensorflow")
TITLES = {"torch": "PyTorch", "tensorflow": "TensorFlow"}
ALIASES = {"tf": "tensorflow", "pytorch": "torch"}
COUNTERPARTS = {"a2c": "vpg", "dqn": "bdq"}
DECLARED = ("title", "options_type", "spec", "learners", "takes")  # required of every algorithm
NEEDED_TO_ACT = ("networks", "infer", "value")  # required of its spec


def _known(kind: str, name: object, names: dict[str, str], more: str = "") -> str:
    key = str(name).strip().lower()
    if key not in names:
        choices = ", ".join(dict.fromkeys(names.values()))
        raise OptionError(
            f"Unknown {kind} {name!r}.{suggest(key, names)} Choose from {choices}{more}."
        )
    return names[key]


def is_built_in(name: str) -> bool:
    """Whether the name is a built-in algorithm, so using it imports no user code."""
    return str(name).strip().lower() in ALGORITHMS


def algorithm_name(name: str) -> str:
    """The canonical name: ppo for PPO, and mine:DDPG for ./mine.py:DDPG. Imports nothing."""
    module, _, attribute = str(name).strip().rpartition(":")
    if module and attribute.isidentifier():
        return f"{os.path.normpath(module.removesuffix('.py'))}:{attribute}"
    if ours := COUNTERPARTS.get(str(name).strip().lower()):
        raise OptionError(f"{name} is {ours} here. Use the preset sb3 to match Stable-Baselines3.")
    own = ", or name your own as 'module:Class'"
    return _known("algorithm", name, {key: key for key in ALGORITHMS}, own)


def algorithm(name: str) -> type[Algorithm[Any]]:
    name = algorithm_name(name)
    if is_built_in(name):
        return getattr(importlib.import_module(f"zoo.algorithms.{name}"), ALGORITHMS[name])
    module, _, attribute = name.rpartition(":")
    return _checked(name, class_in(import_own(module, OptionError), attribute))


def class_in(module: ModuleType, attribute: str) -> Any:
    classes = dict(inspect.getmembers(module, inspect.isclass))
    if attribute not in classes:
        where = getattr(module, "__file__", None) or module.__name__
        raise OptionError(f"{where} has no class {attribute!r}.{suggest(attribute, classes)}")
    return classes[attribute]


def _checked(name: str, kind: Any) -> type[Algorithm[Any]]:
    from zoo.algorithms.base import OffPolicy, OnPolicy  # slow; `zoo -h` does not need it

    if not issubclass(kind, OnPolicy | OffPolicy):
        raise OptionError(
            f"{name} is not an algorithm. Name a subclass of OnPolicy, OffPolicy or Deterministic, "
            "from zoo.algorithms.base."
        )
    missing = [key for key in DECLARED if not getattr(kind, key, None)]
    missing += sorted(kind.__abstractmethods__)
    if "spec" not in missing:
        missing += [f"spec.{key}" for key in NEEDED_TO_ACT if not hasattr(kind.spec, key)]
    if missing:
        raise OptionError(f"{name} lacks {', '.join(missing)}. See 'Adding an algorithm'.")
    places = kind.learners.values() if isinstance(kind.learners, dict) else [None]
    if not all(isinstance(x, str) and ":" in x for x in places) or set(kind.learners) - {*BACKENDS}:
        raise OptionError(
            f"The learners of {name} cannot be {kind.learners!r}. Map 'torch', 'tensorflow' or "
            "both to text of the form 'module:Class'."
        )
    return kind


def backend_name(name: str) -> str:
    return _known("backend", name, {key: key for key in BACKENDS} | ALIASES)


def installed(backend: str) -> bool:
    try:
        spec = importlib.util.find_spec(backend)
    except (ImportError, ValueError):
        return False
    return spec is not None and spec.origin is not None  # ignore a plain folder of that name


def backends_of(name: str) -> tuple[str, ...]:
    """The backends that an algorithm has a learner for."""
    return tuple(backend for backend in BACKENDS if backend in algorithm(name).learners)


def choose_backend(name: str | None, algorithm: str | None = None) -> str:
    """`name`, else ZOO_BACKEND, else the first installed backend that implements the algorithm."""
    able = backends_of(algorithm) if algorithm else BACKENDS
    if name and backend_name(name) not in able:
        raise BackendError(
            f"{algorithm} has no learner for {backend_name(name)}. Use the {able[0]} backend, or "
            "add one to the class's `learners`."
        )
    if len(able) > 1:
        name = name or os.environ.get("ZOO_BACKEND")
    candidates = (backend_name(name),) if name else able
    for backend in candidates:
        if installed(backend):
            return backend
    commands = " or ".join(f"pip install 'parity-zoo[{backend}]'" for backend in candidates)
    missing = (
        f"The {candidates[0]} backend is not" if len(candidates) == 1 else "Neither backend is"
    )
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
    """The source code of a backend module, read without importing the framework."""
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


def encoder_runner(backend: str, blueprint: Blueprint, threads: int) -> EncoderRunner:
    runner: EncoderRunner = _backend_module(backend, "engine.runner").Runner(blueprint, threads)
    return runner


def exporter(backend: str) -> ModuleType:
    """The module that turns a traced policy into that framework's models and files."""
    return _backend_module(backend, "export")


def learner_source(name: str, backend: str) -> str:
    """The source code of the file that defines an algorithm's learner, read without running it."""
    module = algorithm(name).learners[backend].rpartition(":")[0]
    if module.startswith(f"backends.{backend}."):
        return source(backend, module.rpartition(".")[2])
    folder, dotted = os.path.split(os.path.expanduser(module.removesuffix(".py")))
    path = Path(folder, *dotted.split(".")).with_suffix(".py")
    if not path.exists():
        try:
            found = importlib.util.find_spec(module)
        except (ImportError, ValueError):
            found = None
        if found is None or found.origin is None:
            raise OptionError(f"Cannot find {module!r}, which the learners of {name} name.")
        path = Path(found.origin)
    return path.read_text(encoding="utf-8")


def learner(name: str, backend: str, setup: Setup[Any]) -> Learner:
    """A learner with arbitrary weights: give it a state with `import_state`."""
    kind, backend = algorithm(name), choose_backend(backend, name)
    module, _, attribute = kind.learners[backend].rpartition(":")
    if module.startswith(shipped := f"backends.{backend}."):
        found = _backend_module(backend, module.removeprefix(shipped))
    else:
        _backend_module(backend, "learner")  # configure the framework before user code imports it
        found = import_own(module, BackendError)
    built: Learner = class_in(found, attribute)(setup)
    if not is_built_in(name):
        _check_state(kind.learners[backend], built, kind.spec.networks(setup).state_shapes())
    return built


def _check_state(place: str, built: Learner, wanted: dict[str, tuple[int, ...]]) -> None:
    own = {key: x.shape for key, x in built.export_state().items()}
    for key in wanted | own:
        if own.get(key) != wanted.get(key):
            here, there = (
                f"has shape {x[key]}" if key in x else "is absent" for x in (own, wanted)
            )
            raise BackendError(
                f"{key} {here} in {place}, but {there} in the spec. Give both the same layers, "
                "targets and optimisers, under the same names."
            )
