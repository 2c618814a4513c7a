"""Carries class attributes set at run time to subprocesses, which would import the defaults."""

import importlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from zoo.envs import reading
from zoo.system.pickling import users_modules

Setting = tuple[str, str, str, Any]  # a module, a class in it, an attribute and its value


class ClassSettings:
    """Pickling this object captures the current values, and unpickling it applies them."""

    def __init__(self, entry_point: str = "") -> None:
        self.entry_module = entry_point.partition(":")[0]  # of an id, which is imported lazily

    def __reduce__(self) -> tuple[Any, ...]:
        return _applied, (list(_settings()), self.entry_module)


def _settings() -> Iterator[Setting]:
    """Public numbers and strings, except those that the class itself assigns, such as counters."""
    for module in users_modules():
        for title, kind in list(vars(module).items()):
            if _is_env_class(kind) and kind.__module__ == module.__name__:
                methods = [x for own in kind.__mro__ for x in vars(own).values()]
                functions = filter(inspect.isfunction, (getattr(x, "__func__", x) for x in methods))
                kept = {name for x in functions for name in reading.names(x, "STORE_ATTR")}
                for name, value in vars(kind).items():
                    is_plain = type(value) in (bool, int, float, str)
                    if is_plain and not name.startswith("_") and name not in kept:
                        yield module.__name__, title, name, value


def _is_env_class(value: Any) -> bool:
    return isinstance(value, type) and gym.Env in getattr(value, "__mro__", ())


def _applied(settings: list[Setting], entry_module: str) -> ClassSettings:
    for module, title, name, value in settings:
        if module == entry_module:
            importlib.import_module(module)
        if kind := getattr(sys.modules.get(module), title, None):  # if the environment needs it
            setattr(kind, name, value)
    return ClassSettings(entry_module)
