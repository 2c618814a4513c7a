"""The numbers that an environment's own code uses, which random play may never reach."""

import dis
import hashlib
import inspect
import numbers
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from zoo.envs import anatomy

ENTRY_POINTS = ("step", "reset", "observation", "reward", "action")


@cache
def _instructions(code: CodeType) -> list[dis.Instruction]:
    """With those of the comprehensions and functions inside it."""
    inner = (x for const in code.co_consts if inspect.iscode(const) for x in _instructions(const))
    return [*dis.get_instructions(code), *inner]


def _names(function: FunctionType, *operations: str) -> set[str]:
    return {x.argval for x in _instructions(function.__code__) if x.opname in operations}


def _is_users(function: Any) -> bool:
    module = getattr(function, "__module__", None) or ""
    return inspect.isfunction(function) and not module.startswith(anatomy.STOCK_PACKAGES)


def functions_of(layer: Any) -> list[FunctionType]:
    """The user's functions that a step or a reset can reach by name, other than for drawing."""

    def methods(name: str) -> Iterator[Any]:
        for holder in (layer, *type(layer).__mro__):
            found = vars(holder).get(name)
            yield getattr(found, "fget", None) or getattr(found, "__func__", found)

    found: list[FunctionType] = []
    waiting = [x for name in (*ENTRY_POINTS, "func") for x in methods(name)]
    while waiting:
        function = waiting.pop()
        if _is_users(function) and function not in found and "render" not in function.__name__:
            found.append(function)
            for name in sorted(_names(function, "LOAD_ATTR", "LOAD_METHOD")):
                waiting += methods(name)
            named = map(function.__globals__.get, sorted(_names(function, "LOAD_GLOBAL")))
            waiting += [x for x in named if getattr(x, "__module__", "") == function.__module__]
    return found


def settings_of(layer: Any) -> dict[str, Any]:
    """The attributes, and the module's constants, that those functions read and never write."""
    functions, found = functions_of(layer), {}
    written = {name for x in functions for name in _names(x, "STORE_ATTR", "STORE_GLOBAL")}
    for function in functions:
        for name in _names(function, "LOAD_ATTR") - written:
            found[name.lstrip("_")] = inspect.getattr_static(layer, name, None)
        for name in filter(str.isupper, _names(function, "LOAD_GLOBAL") - written):
            found[name] = function.__globals__.get(name)
    return found


def literals(env: Any) -> dict[str, list[str]]:
    """A digest of the numbers written in each function, keyed by its name and all its other code.

    So two functions compare only if nothing but numbers differ. A rewrite is left to the trace.
    """
    found: dict[str, list[str]] = {}
    for function in (x for layer in anatomy.layers(env) for x in functions_of(layer)):
        shape, values = [], []
        for x in _instructions(function.__code__):
            is_number = x.opname.endswith("_CONST") and isinstance(x.argval, numbers.Real)
            values += [float(x.argval)] if is_number else []
            shape.append((x.opname, x.argrepr if x.opname == "BINARY_OP" else ""))
        found.setdefault(f"{function.__name__} {_digest(shape)}", []).append(_digest(values))
    return found


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
