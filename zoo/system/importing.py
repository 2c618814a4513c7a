"""The user's own modules, and the optional packages that environments need."""

import hashlib
import importlib
import importlib.util
import os
import sys
from importlib.machinery import PathFinder
from types import ModuleType

import cloudpickle

from zoo.errors import EnvError, ZooError, describe

EXTRAS = {"mujoco": "mujoco", "Box2D": "box2d", "ale_py": "atari", "cv2": "atari"}


def install_hint(error: BaseException | None) -> str:
    """An install hint, if the error came from importing a package that an extra provides."""
    while error is not None:
        if isinstance(error, ImportError) and (extra := EXTRAS.get(error.name or "")):
            return f" Install the extra: pip install 'parity-zoo[{extra}]'"
        error = error.__cause__
    return ""


def import_installed(name: str, error: type[ZooError] = EnvError) -> ModuleType:
    try:
        return importlib.import_module(name)
    except Exception as cause:
        raise error(f"Cannot import {name!r}: {describe(cause)}.{install_hint(cause)}") from cause


def import_own(name: str, error: type[ZooError] = EnvError) -> ModuleType:
    """Import by module name or file path. The working directory wins over installed packages."""
    folder, dotted = os.path.split(os.path.expanduser(name.removesuffix(".py")))
    top, dot, rest = dotted.partition(".")
    if top in EXTRAS and not folder:  # a checkpoint may name ale_py, so no file may shadow it
        return import_installed(dotted, error)
    folder = os.path.abspath(folder)
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that the user's files shadow no other module
    importlib.invalidate_caches()
    if top not in ("", "__main__"):
        top = _unhidden(top, folder, error)
    return import_installed(top + dot + rest, error)


def plain_id(env_id: str) -> str:
    """One spelling for ./maze.py:Maze and maze:Maze."""
    module, _, name = env_id.rpartition(":")
    if module in ("", "ale_py"):
        return name
    return f"{os.path.normpath(module.removesuffix('.py'))}:{name}"


def _unhidden(name: str, folder: str, error: type[ZooError]) -> str:
    """A name to import the folder's module by, even if it is called `test` or `random`."""
    own = PathFinder.find_spec(name, [folder])
    if own is None or own.origin is None:
        return name
    usual = importlib.util.find_spec(name)
    if usual and os.path.realpath(usual.origin or "") == os.path.realpath(own.origin):
        return name
    alias = f"{name}_{hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]}"
    if alias not in sys.modules:
        spec = importlib.util.spec_from_file_location(alias, own.origin)
        assert spec and spec.loader
        module = sys.modules[alias] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as cause:
            del sys.modules[alias]
            raise error(f"Cannot import {own.origin}: {describe(cause)}.") from cause
        cloudpickle.register_pickle_by_value(module)  # a subprocess could not import the alias
    return alias
