"""Static analysis of an environment's bytecode, including code that random rollouts may miss."""

import dis
import hashlib
import inspect
import numbers
import sys
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from zoo.envs import anatomy

SB3_MONITOR = "stable_baselines3.common.monitor"  # it only records, so is no part of the task
ENTRY_POINTS = ("step", "reset", "observation", "reward", "action", "func")
LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_DEREF")
STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")
MUTATORS = {"append", "appendleft", "extend", "add", "update", "pop", "popleft", "clear", "remove"}
LIBRARIES = {*sys.stdlib_module_names, "numpy", "gymnasium", "scipy", "pandas"}


@cache
def instructions(code: CodeType) -> list[dis.Instruction]:
    """The instructions of `code`, including those of nested comprehensions and functions."""
    inner = (x for const in code.co_consts if inspect.iscode(const) for x in instructions(const))
    return [*dis.get_instructions(code), *inner]


def names(function: FunctionType, *operations: str) -> list[str]:
    return sorted({x.argval for x in instructions(function.__code__) if x.opname in operations})


def _is_users(function: Any) -> bool:
    module = getattr(function, "__module__", None) or ""
    return inspect.isfunction(function) and not module.startswith(anatomy.STOCK_PACKAGES)


def functions_of(layer: Any) -> list[FunctionType]:
    """The user's functions that `step` or `reset` can reach by name, except for rendering."""

    def methods(name: str) -> Iterator[Any]:
        for holder in (layer, *type(layer).__mro__):
            found = vars(holder).get(name)
            is_property = isinstance(found, property)
            yield found.fget if is_property else getattr(found, "__func__", found)  # type: ignore[union-attr]

    found: list[FunctionType] = []
    waiting = [x for name in ENTRY_POINTS for x in methods(name)]
    while waiting:
        function = waiting.pop()
        if _is_users(function) and function not in found and "render" not in function.__name__:
            found.append(function)
            for name in names(function, "LOAD_ATTR", "LOAD_METHOD"):
                waiting += methods(name)
            named = filter(_is_users, outside(function).values())
            waiting += [x for x in named if x.__module__ == function.__module__]
    return found


def outside(function: FunctionType) -> dict[str, Any]:
    """The globals and closure variables that the function refers to."""
    known = function.__globals__
    found = {name: known[name] for name in names(function, "LOAD_GLOBAL") if name in known}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # not yet assigned
            continue
    return found


class Use(NamedTuple):
    written: set[str]  # the names that are assigned, or changed in place
    consulted: set[str]  # those that are read other than to change them


@cache
def use_of(code: CodeType) -> Use:
    use = Use(set(), set())
    for _, group in groupby(instructions(code), lambda x: x.positions and x.positions.lineno):
        line = list(group)
        loaded = {x.argval for x in line if x.opname in LOADS}
        stored = {x.argval for x in line if x.opname in STORES}
        for index, x in enumerate(line):
            if x.opname == "STORE_SUBSCR" or (x.opname in LOADS and x.argval in MUTATORS):
                stored |= _container(line[:index], x)
        use.written.update(stored)
        use.consulted.update(loaded - stored)
    return use


def _container(before: list[dis.Instruction], change: dis.Instruction) -> set[str]:
    """The names in `a.b` of `a.b[key] = ...` or `a.b.append(...)`, matched by start column."""
    start = change.positions and change.positions.col_offset
    return {
        x.argval
        for x in before
        if x.opname in LOADS and x.positions and x.positions.col_offset == start
    }


def use_by(layer: Any) -> Use:
    uses = [use_of(function.__code__) for function in functions_of(layer)]
    return Use(*(set[str]().union(*(use[i] for use in uses)) for i in range(2)))


def settings_of(layer: Any) -> dict[str, Any]:
    """The attributes, and the module's constants, that its functions read and never write."""
    written, found = use_by(layer).written, {}
    for function in functions_of(layer):
        for name in set(names(function, "LOAD_ATTR")) - written:
            found[name.lstrip("_")] = inspect.getattr_static(layer, name, None)
        found |= {k: x for k, x in outside(function).items() if k.isupper() and k not in written}
    return found


def counters_of(layer: Any) -> dict[str, str]:
    """The numeric attributes that its functions both write and read, such as a curriculum level."""
    use, found = use_by(layer), {}
    for name in sorted(use.written & use.consulted & vars(layer).keys()):
        value = vars(layer)[name]
        for key, x in value.items() if isinstance(value, dict) else [(None, value)]:
            if isinstance(x, numbers.Real) and "time" not in name:
                found[name if key is None else f"{name}[{key!r}]"] = f"{float(x):.12g}"
    return found


def may_share_state(a: Any, b: Any) -> bool:
    """Whether two environments share an object, or the first uses state outside itself."""
    held = {id(x) for layer in anatomy.layers(b) for x in vars(layer).values()}
    for layer in anatomy.user_layers(a):
        reached = [x for x in vars(layer).values() if id(x) in held]
        for function in functions_of(layer):
            if names(function, "STORE_GLOBAL", "STORE_DEREF"):
                return True
            reached += outside(function).values()
            reached += [getattr(type(layer), name, None) for name in names(function, "LOAD_ATTR")]
        if any(map(_has_state, reached)):
            return True
    return False


def _has_state(value: Any) -> bool:
    if inspect.ismodule(value):
        return value.__name__.partition(".")[0] not in LIBRARIES
    if callable(value) or isinstance(value, property):
        return False
    is_users = type(value).__module__.partition(".")[0] not in LIBRARIES
    return is_users or isinstance(value, dict | list | set)


def literals(env: Any) -> dict[str, list[str]]:
    """A digest of each function's numeric literals, keyed by its name and the rest of its code.

    Literals are therefore compared only between functions that are otherwise the same.
    """
    found: dict[str, list[str]] = {}
    layers = [x for x in anatomy.layers(env) if type(x).__module__ != SB3_MONITOR]
    for function in (x for layer in layers for x in functions_of(layer)):
        shape, values = [], []
        for x in instructions(function.__code__):
            is_number = x.opname.endswith("_CONST") and isinstance(x.argval, numbers.Real)
            values += [float(x.argval)] if is_number else []
            if x.opname not in ("NOP", "EXTENDED_ARG"):  # these depend on source formatting
                shape.append((x.opname, x.argrepr if x.opname.endswith("_OP") else ""))
        found.setdefault(f"{function.__name__} {digest(shape)}", []).append(digest(values))
    return found


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
