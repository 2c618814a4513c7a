"""The run's environment with some arguments changed, and all else as training left it."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from zoo.envs import changes, making
from zoo.envs.changes import ABSENT, ASSIGNED
from zoo.seam import State
from zoo.settings.arguments import overlaid

Keys = tuple[str, ...]  # the path to an entry of nested dicts


def arguments(env: Any, own: Mapping[str, Any], asked: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `asked` over `own`. A dict not in `own` starts from its registered or default value."""
    factory: Any = making.find(env) if isinstance(env, str) else env
    defaults: dict[str, Any] = {}
    if getattr(factory, "func", None) is gym.make and not isinstance(factory.args[0], str):
        spec = factory.args[0]
        factory, defaults = spec.entry_point, spec.kwargs | factory.keywords
    if not any(isinstance(x, dict) for x in asked.values()):
        return {**own, **asked}
    with suppress(TypeError, ValueError):  # it has no signature
        maker = load_env_creator(factory) if isinstance(factory, str) else factory
        defaults = {k: x.default for k, x in inspect.signature(maker).parameters.items()} | defaults
    return overlaid({k: x for k, x in defaults.items() if k in asked} | dict(own), asked)


def _leaves(tree: Mapping[Any, Any]) -> Iterator[Keys]:
    for key, value in tree.items():
        for rest in _leaves(value) if isinstance(value, dict) else [()]:
            yield str(key), *rest


def is_named(keys: Keys, asked: Mapping[str, Any]) -> bool:
    """An environment may keep config["size"] as self.config["size"] or as self._size."""
    own = tuple(key.lstrip("_") for key in keys)
    return bool(own) and any(x[-len(own) :] == own[-len(x) :] for x in _leaves(asked))


def _merged(now: Any, usual: Any, new: Any, keys: Keys, asked: Mapping[str, Any]) -> Any:
    if all(isinstance(x, dict) for x in (now, usual, new)):
        entries = {}
        for key in now | new:
            own, before, after = (x.get(key, ABSENT) for x in (now, usual, new))
            entries[key] = _merged(own, before, after, (*keys, key), asked)
        return {key: x for key, x in entries.items() if x is not ABSENT}
    is_moved = usual is not new and not changes.same(usual, new)
    return new if is_moved or (new is not ABSENT and is_named(keys, asked)) else now


def carried(state: State, usual: State, new: State, asked: Mapping[str, Any]) -> State:
    """Training's persistent `state`, except for the values that the `asked` arguments determine.

    `usual` and `new` are the same values in a fresh environment, without and with those arguments.
    """
    result, assigned = dict(state), {}
    for key, packed in state.get(ASSIGNED, {}).items():
        fresh = (x[ASSIGNED].get(key) for x in (usual, new))
        before, after = (changes.unpacked(x) if x else ABSENT for x in fresh)
        value = _merged(changes.unpacked(packed), before, after, (key.partition(".")[2],), asked)
        if value is not after:
            assigned[key] = changes.packed(value, key)
    for name in state.keys() & usual.keys() & new.keys():
        if name.startswith("state_dict"):
            now, before, after = (x[name]["value"] for x in (state, usual, new))
            result[name] = {"value": _merged(now, before, after, (), asked)}
    return result | {ASSIGNED: assigned}
