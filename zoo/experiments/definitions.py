"""Sends environments and wrappers defined in a notebook or a script to the workers.

A worker is a new process and cannot import them, so each gets a name in `__main__` and is pickled
with the job. The pickles go only through pipes: a run directory holds nothing but the name.
"""

import importlib
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any, Self

import cloudpickle
import gymnasium as gym

from zoo.errors import OptionError, describe

MAIN = "__main__"


class Defined(str):
    """The name of a class or function, with the object itself in `maker`."""

    maker: Callable[..., Any]

    @classmethod
    def of(cls, maker: Callable[..., Any]) -> Self:
        name = getattr(getattr(maker, "func", maker), "__name__", type(maker).__name__).strip("<>")
        module = getattr(maker, "__module__", MAIN)
        if getattr(sys.modules.get(module), name, None) is not maker:
            module = MAIN
        text = cls(f"{module}:{name}")
        text.maker = maker
        return text


def packed(env: str, wrappers: Iterable[str]) -> bytes:
    """Pickle what a worker needs to resolve these names as this process does."""
    spec = gym.registry.get(env)
    main, found = vars(sys.modules[MAIN]), {}
    for text in (env, *wrappers, spec and spec.entry_point):
        if isinstance(text, str) and (name := re.match(rf"{MAIN}:(\w+)", text)):
            found[name[1]] = text.maker if isinstance(text, Defined) else main.get(name[1])
    try:
        return cloudpickle.dumps(({k: x for k, x in found.items() if x is not None}, spec))
    except Exception as error:
        raise OptionError(
            f"{env} cannot be sent to a worker process: {describe(error)}. Create that object in "
            "the constructor, or move the class to a module and name it as module:Class."
        ) from error


def install(definitions: bytes) -> None:
    named, spec = cloudpickle.loads(definitions) if definitions else ({}, None)
    vars(sys.modules[MAIN]).update(named)
    if spec is not None:
        if isinstance(spec.entry_point, str):  # a package may register the id as it is imported
            importlib.import_module(re.split(r"[.:]", spec.entry_point)[0])
        gym.registry.setdefault(spec.id, spec)
