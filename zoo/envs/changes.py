"""The user's calls through `agent.envs`, and the environment attributes that they change.

A change is recorded as the resulting attribute values. As plain data, it can be saved in a
checkpoint and applied to the evaluation copies without calling any method again.
"""

import copy
import pickle
import warnings
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from zoo.envs import anatomy, attributes, lasting
from zoo.envs.making import Env
from zoo.errors import EnvError, ZooWarning, suggest
from zoo.seam import State

ASSIGNED = "assigned"  # the key of the changes in an environment's persistent state
ABSENT = object()


class Request(NamedTuple):
    verb: Literal["call", "get", "set"]
    name: str
    arguments: tuple[Any, ...] = ()  # for "set", the value
    keywords: dict[str, Any] = {}


def own_copy(value: Any) -> Any:
    """A deep copy, or the value itself if it cannot be copied (a simulator handle, say)."""
    with suppress(Exception):
        return copy.deepcopy(value)
    return value


def _hint(env: Env, name: str) -> str:
    return suggest(name, {x for layer in anatomy.layers(env) for x in dir(layer) if x[0] != "_"})


def carry_out(env: Env, request: Request) -> Any:
    """Run the request on the outermost layer that has the attribute."""
    verb, name = request.verb, request.name
    arguments, keywords = own_copy((request.arguments, request.keywords))
    holder = next((layer for layer in anatomy.layers(env) if hasattr(layer, name)), None)
    missing = f"{type(env.unwrapped).__name__} and its wrappers have no {name!r}"
    if verb == "set":
        if holder is None:
            message = f"{missing}, so set_attr has added it.{_hint(env, name)}"
            warnings.warn(message, ZooWarning, stacklevel=1)
        return setattr(env.unwrapped if holder is None else holder, name, *arguments)
    if holder is None:
        raise EnvError(f"{missing}.{_hint(env, name)}")
    found = getattr(holder, name)
    if verb == "call":
        if not callable(found):
            raise EnvError(f"{name!r} is not a method. Read it with get_attr({name!r}).")
        found = found(*arguments, **keywords)
    return own_copy(found)


def packed(value: Any, where: str) -> State:
    """Checkpoints hold no tuples or NumPy scalars, so the value is tagged with its kind."""
    if isinstance(value, np.number):
        return {"scalar": np.array([value])}
    return {"tuple" if type(value) is tuple else "value": lasting.saveable(value, where)}


def unpacked(saved: State) -> Any:
    ((kind, value),) = copy.deepcopy(saved).items()
    if kind == "scalar":
        return value[0]
    return tuple(value) if kind == "tuple" else value


class Assignments:
    """The attributes that were changed, each named "Class-number.attribute"."""

    def __init__(self, env: Env) -> None:
        self.env = env
        self.values: State = {}
        self.originals: dict[str, Any] = {}

    def _owners(self) -> dict[str, dict[str, Any]]:
        owners, seen = {}, Counter[str]()
        everyone = {id(x): x for x in (*anatomy.layers(self.env), *anatomy.user_objects(self.env))}
        for owner in everyone.values():
            kind = type(owner).__name__
            owners[f"{kind}-{seen[kind]}"] = vars(owner)
            seen[kind] += 1
        return owners

    def _held(self) -> dict[str, Any]:
        owners = self._owners().items()
        return {f"{owner}.{name}": x for owner, held in owners for name, x in held.items()}

    def current(self, keys: Collection[str]) -> State:
        """The current values of these attributes, omitting any that a checkpoint cannot hold."""
        found, held = {}, self._held()
        for key in held.keys() & set(keys):
            with suppress(EnvError):
                found[key] = packed(held[key], key)
        return found

    def perform(self, request: Request) -> tuple[Any, State]:
        """Run the request. Returns its result and the attributes that it changed."""
        before = self._held()
        contents = {key: _contents(x) for key, x in before.items()}
        answer, changed = carry_out(self.env, request), {}
        for key, value in self._held().items():
            is_named = request.verb == "set" and key.partition(".")[2] == request.name
            was = contents.get(key)
            if is_named or value is not before.get(key, ABSENT) or _contents(value) != was:
                try:
                    changed[key] = packed(value, key)
                except EnvError:
                    _warn_unsaved(key.partition(".")[2], value)
                    continue
                original = pickle.loads(was) if was else before.get(key, ABSENT)
                self.originals.setdefault(key, original)
        self.values |= changed
        return answer, changed

    def apply(self, values: State) -> None:
        owners = self._owners()
        for key, saved in values.items():
            owner, _, name = key.partition(".")
            if (held := owners.get(owner)) is not None:
                self.originals.setdefault(key, held.get(name, ABSENT))
                held[name], self.values[key] = unpacked(saved), saved

    def become(self, values: State) -> None:
        """Apply or undo only the changes that differ: the other attributes may have evolved."""
        for key in self.values.keys() - values.keys():
            owner, _, name = key.partition(".")
            held, original = self._owners()[owner], self.originals.pop(key)
            del self.values[key]
            if original is ABSENT:
                held.pop(name, None)
            else:
                held[name] = original
        if new := {k: x for k, x in values.items() if not same(x, self.values.get(k))}:
            self.apply(new)


def same(a: Any, b: Any) -> bool:
    return bool(data_equivalence(a, b, exact=True))


def _contents(value: Any) -> bytes | None:
    """Pickle a small container, to detect whether a method mutates it in place."""
    if attributes.is_small(value):
        with suppress(Exception):
            return pickle.dumps(value)
    return None


def _warn_unsaved(name: str, value: Any) -> None:
    warnings.warn(
        f"The environment's {name} is now a {type(value).__name__} that a checkpoint cannot hold, "
        "so evaluation and a resumed run will not have this change. Use numbers, text, NumPy "
        "arrays, lists, and dicts whose keys are text.",
        ZooWarning,
        stacklevel=1,
    )
