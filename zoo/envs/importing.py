"""The user's own modules, and the optional packages that environments need."""

import hashlib
import importlib
import importlib.util
import logging
import os
import sys
from importlib.machinery import PathFinder
from types import ModuleType

import cloudpickle

from zoo.errors import EnvError, describe

EXTRAS = {"mujoco": "mujoco", "Box2D": "box2d", "ale_py": "atari", "cv2": "atari"}


def install_hint(error: BaseException | None) -> str:
    """What to install, if this error comes of importing a package that one of the extras has."""
    while error is not None:
        if isinstance(error, ImportError) and (extra := EXTRAS.get(error.name or "")):
            return f" Install the extra: pip install 'parity-zoo[{extra}]'"
        error = error.__cause__
    return ""


def import_installed(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except Exception as error:
        hint = install_hint(error)
        raise EnvError(f"Cannot import {name!r}: {describe(error)}.{hint}") from error


def import_own(name: str) -> ModuleType:
    """A module's name or a file's path. The working directory comes before what is installed."""
    folder, dotted = os.path.split(os.path.expanduser(name.removesuffix(".py")))
    top, dot, rest = dotted.partition(".")
    if top in EXTRAS and not folder:  # a checkpoint may name ale_py, so no file may stand in for it
        return import_installed(dotted)
    folder = os.path.abspath(folder)
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that the user's files hide nothing from other code
    importlib.invalidate_caches()
    if top not in ("", "__main__"):
        top = _unhidden(top, folder)
    return import_installed(top + dot + rest)


def plain_id(env_id: str) -> str:
    """One spelling for ./maze.py:Maze and maze:Maze."""
    module, _, name = env_id.rpartition(":")
    if module in ("", "ale_py"):
        return name
    return f"{os.path.normpath(module.removesuffix('.py'))}:{name}"


def _unhidden(name: str, folder: str) -> str:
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
        except Exception as error:
            del sys.modules[alias]
            raise EnvError(f"Cannot import {own.origin}: {describe(error)}.") from error
        cloudpickle.register_pickle_by_value(module)  # a subprocess could not import the alias
    return alias


def quieten_simulators() -> None:
    """ALE greets each process. MuJoCo prints its warnings, and leaves them in MUJOCO_LOG.TXT."""
    if ale := sys.modules.get("ale_py"):
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    if (mujoco := sys.modules.get("mujoco")) and mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_log_mujoco)


def _log_mujoco(message: str) -> None:
    """An unstable simulation is worth a warning; the age of Gymnasium's own models is not."""
    level = logging.INFO if "deprecated" in message else logging.WARNING
    logging.getLogger("mujoco").log(level, "MuJoCo: %s", message)
