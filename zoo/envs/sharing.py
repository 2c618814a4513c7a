"""Detects whether an environment is self-contained, so that its copies can run in any process.

It is if all the code reachable from it is free of side effects: it prints nothing, opens nothing,
assigns no outside variable, and reads none that holds a mutable object, except to look up a
constant in a table. Anything not proven self-contained is assumed to share state with the user's
program.
"""

import builtins
import dis
import inspect
import pickle
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from zoo.envs import anatomy, attributes, reading
from zoo.envs.making import Env, Factory

PURE_PACKAGES = {
    *("abc", "bisect", "cmath", "collections", "copy", "dataclasses", "enum", "functools"),
    *("heapq", "itertools", "math", "operator", "random", "statistics", "time", "typing"),
    *("_bisect", "_heapq", "_operator", "builtins", "warnings"),
    *("ale_py", "gymnasium", "highway_env", "minigrid", "mujoco", "numpy", "scipy"),
}
IMPURE_BUILTINS = {
    *("__import__", "breakpoint", "delattr", "eval", "exec", "globals", "hash", "id", "input"),
    *("open", "print", "setattr", "type", "vars"),
}
IMPURE_ATTRIBUTES = {
    *("__class__", "__dict__", "__globals__", "dump", "fromfile", "genfromtxt", "io", "load"),
    *("loadtxt", "memmap", "register", "save", "savetxt", "savez", "savez_compressed", "tofile"),
}
CONSTANTS = (bool, int, float, complex, str, bytes, range, slice, type(None), Enum)
NUMPY_CONSTANTS = (np.generic, np.dtype, np.ufunc)
DECLARATIONS = ("metadata", "_abc_impl")  # class attributes that no step reads
# The members that Python generates for these kinds of class.
DATACLASS = ("__repr__", "__eq__", "__hash__", "__setattr__", "__delattr__")
NAMED_TUPLE = ("_asdict", "_field_defaults", "_make", "_replace", "__getnewargs__", "__repr__")
MOST_ENTRIES = 500  # of a list or dict, whose contents are compared at every step
MISSING = ...

Variable = tuple[Any, str]  # a class and an attribute, or a function and a name from outside it


class Shared(Exception):
    """Something that the user's program may see or change."""


def _is_pure(module: str | None) -> bool:
    name = module or ""
    return name.partition(".")[0] in PURE_PACKAGES or name.startswith("zoo.envs.")


def _is_users(value: Any) -> bool:
    """`functools.wraps` copies a function's `__module__`, but not its globals."""
    return inspect.isfunction(value) and not _is_pure(value.__globals__.get("__name__"))


def _is_number(name: str, value: Any) -> bool:
    return isinstance(value, int | float) and not name.startswith("_")


def _cell(function: FunctionType, name: str) -> Any:
    names = function.__code__.co_freevars
    return (function.__closure__ or ())[names.index(name)] if name in names else None


def read(holder: Any, name: str) -> Any:
    if isinstance(holder, type):
        return vars(holder).get(name, MISSING)
    cell = _cell(holder, name)
    return holder.__globals__.get(name, MISSING) if cell is None else cell.cell_contents


def write(holder: Any, name: str, value: Any) -> None:
    if isinstance(holder, type):
        if value is not MISSING:
            setattr(holder, name, value)
        elif name in vars(holder):
            delattr(holder, name)
    elif (cell := _cell(holder, name)) is not None:
        cell.cell_contents = value
    else:
        holder.__globals__[name] = value


@dataclass
class Code:
    """All the user's code that an environment can run."""

    functions: list[FunctionType] = field(default_factory=list)
    classes: list[type] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)  # the user may assign to these
    tables: list[int] = field(default_factory=list)  # the variables that may change in place
    uses_random: bool = False  # Python's

    def values(self) -> list[Any]:
        return [read(holder, name) for holder, name in self.variables]

    def contents(self) -> list[bytes]:
        return [pickle.dumps(read(*self.variables[index])) for index in self.tables]

    def modules(self) -> list[ModuleType]:
        names = {x.__module__ for x in self.classes} | {x.__module__ for x in self.functions}
        return [
            sys.modules[x] for x in names - {"__main__"} if x in sys.modules and not _is_pure(x)
        ]

    def visit(self, value: Any) -> None:
        if isinstance(value, CONSTANTS + NUMPY_CONSTANTS):
            return
        if isinstance(value, tuple | frozenset):
            self._visit_all(value)
        elif isinstance(value, partial):
            self._visit_all((value.func, *value.args, *value.keywords.values()))
        elif isinstance(value, EnvSpec):
            self.visit(value.entry_point)
            self._visit_copied(value.kwargs)
        elif isinstance(value, property):
            self._visit_all((value.fget, value.fset))
        elif isinstance(value, staticmethod | classmethod):
            self.visit(value.__func__)
        elif isinstance(value, type):
            self._visit_class(value)
        elif _is_users(value):
            self._visit_function(value)
        elif inspect.ismodule(value):
            self._visit_module(value.__name__)
        elif callable(value) and isinstance(getattr(value, "__self__", sys), ModuleType):
            self._visit_module(getattr(value, "__module__", None))
        else:
            raise Shared

    def _visit_all(self, values: Any) -> None:
        for value in values:
            self.visit(value)

    def _visit_copied(self, value: Any) -> None:
        """Visit an argument that is deep-copied for each environment."""
        if isinstance(value, dict | list | tuple | set):
            for part in value.values() if isinstance(value, dict) else value:
                self._visit_copied(part)
        elif not isinstance(value, np.ndarray) or value.dtype == object:
            self.visit(value)

    def _visit_module(self, name: str | None) -> None:
        if not _is_pure(name):
            raise Shared
        self.uses_random |= name == "random"

    def _visit_class(self, kind: type) -> None:
        if kind in self.classes or issubclass(kind, Enum):
            return
        self.classes.append(kind)
        own = _written_in(kind)
        for name, value in own.items():
            self._visit_variable(kind, name, value)
        for declared in fields(kind) if is_dataclass(kind) else ():
            self.visit(declared.default_factory if callable(declared.default_factory) else None)
        self._visit_all(kind.__bases__)
        inherited = {name for holder, name in self.variables if holder in kind.__mro__[1:]}
        self.variables += [(kind, name) for name in sorted(inherited - own.keys())]

    def _visit_function(self, function: FunctionType) -> None:
        if function in self.functions:
            return
        self.functions.append(function)
        if _reaches_outside(function):
            raise Shared
        for name in reading.names(function, "IMPORT_NAME"):
            self._visit_module(name)
        defaults = function.__defaults__ or (), (function.__kwdefaults__ or {}).values()
        self._visit_all((*defaults[0], *defaults[1], *vars(function).values()))
        for name, value in reading.outside(function).items():
            self._visit_variable(function, name, value)

    def _visit_variable(self, holder: Any, name: str, value: Any) -> None:
        if _is_table(value):
            self.tables.append(len(self.variables))
        elif not (isinstance(holder, type) and isinstance(value, gym.Space)):  # each has its own
            self.visit(value)
        self.variables.append((holder, name))

    def only_looks_up_tables(self) -> bool:
        """Whether every table is used only as `table[key]` or `len(table)`, so never mutated."""
        names = {self.variables[index][1] for index in self.tables}
        return not any(names & _used_otherwise(function) for function in self.functions)


def _written_in(kind: type) -> dict[str, Any]:
    """The attributes of a class that the user wrote, or may change, and that a step may use."""
    if _is_pure(kind.__module__):
        return {k: x for k, x in vars(kind).items() if _is_users(x) or _is_number(k, x)}
    columns = getattr(kind, "_fields", ()) if issubclass(kind, tuple) else ()
    generated = (*columns, *NAMED_TUPLE) if columns else DATACLASS if is_dataclass(kind) else ()
    return {
        name: x
        for name, x in vars(kind).items()
        if (inspect.isfunction(x) or not name.startswith("__"))
        and name not in (*DECLARATIONS, *generated)
        and not (is_dataclass(kind) and name == "__init__" and _is_generated(x))
        and "render" not in name
    }


def _is_generated(function: FunctionType) -> bool:
    return function.__code__.co_filename == "<string>"


def _is_table(value: Any) -> bool:
    """A small list, dict or array of constants."""
    if type(value) is np.ndarray:
        return value.dtype != object and value.size <= attributes.MOST_ITEMS
    if type(value) not in (list, dict) or len(value) > MOST_ENTRIES:
        return False
    return all(map(_is_constant, value.items() if isinstance(value, dict) else value))


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else isinstance(value, CONSTANTS)


def _start(x: dis.Instruction) -> Any:
    return x.positions and (x.positions.lineno, x.positions.col_offset)


def _used_otherwise(function: FunctionType) -> set[str]:
    """The names that the function uses other than for a lookup."""
    instructions = reading.instructions(function.__code__)
    found = set(reading.use_of(function.__code__).written)
    # The first operation on `a.b` is the next instruction with the same start position.
    for index, x in enumerate(instructions):
        if x.opname in reading.LOADS:
            uses = (y for y in instructions[index + 1 :] if _start(y) == _start(x))
            before = [y.argval for y in instructions[:index] if _start(y) != _start(x)][-1:]
            is_measured = before == ["len"] and instructions[index + 1].opname.endswith("CALL")
            if not is_measured and not _is_subscript(next(uses, None)):
                found.add(x.argval)
    return found


def _is_subscript(x: dis.Instruction | None) -> bool:
    return x is not None and (x.opname == "BINARY_SUBSCR" or x.argrepr == "[]")


def _reaches_outside(function: FunctionType) -> bool:
    closed = set(function.__code__.co_freevars)
    named = set(reading.names(function, "LOAD_GLOBAL"))
    fetched = set(reading.names(function, "LOAD_ATTR", "LOAD_METHOD"))
    return bool(
        reading.names(function, "STORE_GLOBAL", "DELETE_GLOBAL")
        or closed.intersection(reading.names(function, "STORE_DEREF"))
        or named & IMPURE_BUILTINS
        or named - function.__globals__.keys() - vars(builtins).keys()  # it may be set later
        or fetched & IMPURE_ATTRIBUTES
        or (any("render" in x for x in fetched) and "render_mode" not in fetched)
        or any(x in named | closed | {"cls"} for x in _assigned_through(function))
    )


def _assigned_through(function: FunctionType) -> Iterator[str]:
    """Yield the `a` of each `a.b.c = ...`, matched by start position."""
    instructions = reading.instructions(function.__code__)
    starts = {_start(x) for x in instructions if x.opname in ("STORE_ATTR", "DELETE_ATTR")}
    for x in instructions:
        if x.opname.startswith(("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF")) and _start(x) in starts:
            yield x.argval


def contained(env: Env, factory: Factory, wrappers: Sequence[str]) -> Code | None:
    """The environment's code if it is self-contained, else None. `env` comes from `factory`."""
    code, layers = Code(), list(anatomy.layers(env))
    if env.render_mode is not None or not _are_classes(wrappers, layers):
        return None
    try:
        code.visit(factory)
        for layer in layers:
            code.visit(type(layer))
    except Shared:
        return None
    # These were made by the code above, and are not the same objects in each copy.
    held = tuple(x for layer in layers for x in vars(layer).values() if inspect.isfunction(x))
    return code if code.only_looks_up_tables() and only_computes(held) else None


def only_computes(function: Any) -> bool:
    code = Code()
    try:
        code.visit(function)
    except Shared:
        return False
    return not code.tables


def _are_classes(wrappers: Sequence[str], layers: Sequence[Any]) -> bool:
    """Whether every wrapper is a class. A wrapping function's code is not found in the layers."""
    names = (text.partition("(")[0].replace(":", ".").rpartition(".")[2] for text in wrappers)
    return {name.strip() for name in names} <= {type(layer).__name__ for layer in layers}
