"""Inspects an environment and its wrappers without stepping it."""

import hashlib
import inspect
from collections.abc import Iterator
from enum import Enum
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from zoo.envs.making import Env

STOCK_PACKAGES = ("gymnasium.", "ale_py.", "zoo.envs.")
RECORDERS = ("RecordEpisodeStatistics", "Monitor")  # Gymnasium's and Stable-Baselines3's
# Wrappers that change no observation, action or reward. Time limits are compared separately.
PASSIVE = (
    *RECORDERS,
    "HumanRendering",
    "Meter",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
)


def layers(env: Any) -> Iterator[Any]:
    """Yield the wrappers from the outermost inwards, and then the environment itself."""
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield env
        env = env.env
    yield env


def user_layers(env: Env) -> list[Any]:
    return [x for x in layers(env) if not type(x).__module__.startswith(STOCK_PACKAGES)]


def user_objects(env: Env) -> list[Any]:
    """The user's layers, and the helper objects that they hold, such as a custom data loader."""
    found = user_layers(env)
    modules = {type(layer).__module__ for layer in found}
    for held in [x for layer in found for x in vars(layer).values()]:
        is_helper = type(held).__module__ in modules and hasattr(held, "__dict__")
        if is_helper and not isinstance(held, Enum) and all(held is not x for x in found):
            found.append(held)
    return found


def is_stock(env: Env) -> bool:
    """Whether all its code is Gymnasium's or ALE's, whose only RNG is `np_random`."""
    held = (value for layer in layers(env) for value in vars(layer).values())
    return not user_layers(env) and not any(map(inspect.isfunction, held))


def remembers_episodes(env: Env) -> bool:
    """Of the stock environments, these two keep their Box2D world from one episode to the next."""
    return any(x.__name__ in ("BipedalWalker", "CarRacing") for x in type(env.unwrapped).__mro__)


def active_wrappers(env: Any) -> list[str]:
    """The names of the wrappers that change the task, other than ours."""
    *wrappers, _ = map(type, layers(env))
    return [
        kind.__name__
        for kind in wrappers
        if kind.__name__ not in PASSIVE and not kind.__module__.startswith("zoo.envs.")
    ]


def spec_of(env: Any) -> EnvSpec | None:
    """The Gymnasium EnvSpec, if any. Other libraries use `spec` for other things."""
    spec = getattr(env.unwrapped, "spec", None)
    return spec if isinstance(spec, EnvSpec) else None


def time_limit(env: Any) -> int | None:
    limits = [x._max_episode_steps for x in layers(env) if isinstance(x, gym.wrappers.TimeLimit)]
    declared = getattr(env.unwrapped, "_max_episode_steps", None)
    return min(limits, default=declared or getattr(spec_of(env), "max_episode_steps", None))


def constants(env: Env) -> dict[str, Any]:
    """The public numbers that a user may have edited: CartPole's length, or MuJoCo's model."""
    held = vars(env.unwrapped)
    found = {k: x for k, x in held.items() if isinstance(x, float | int) and not k.startswith("_")}
    if type(model := held.get("model")).__name__ == "MjModel":
        found["model"] = hashlib.sha256(model.__getstate__()).hexdigest()  # type: ignore[arg-type, assignment]
    return found
