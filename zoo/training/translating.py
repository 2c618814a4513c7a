"""Translates Stable-Baselines3 and RL Zoo settings into this library's options."""

from typing import Any

import gymnasium as gym

from zoo.envs import anatomy, making
from zoo.envs.source import EnvLike
from zoo.settings.arguments import overlaid
from zoo.settings.config import TABLES, blaming
from zoo.settings.sb3 import defaults as sb3
from zoo.settings.sb3 import rl_zoo
from zoo.settings.sb3.values import spelled_out


def in_our_terms(
    name: str, env: EnvLike | None, given: dict[str, Any], origins: dict[str, str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Merge in an RL Zoo file's entry (`given` wins), and convert Stable-Baselines3 values."""
    if (file := given.pop("config", None)) is not None:
        entry, where = rl_zoo.options(file, name, *_identity(env), given)
        origins = {key: where for key in entry if key not in given} | origins
        for table in TABLES:
            if table in entry and isinstance(given.get(table), dict):
                given[table] = overlaid(entry[table], given[table])
        given = entry | given
    elif given.get("preset") != "sb3":
        return given, origins
    sb3.check_has_counterpart(name)
    spelled: dict[str, Any] = {}
    for key, value in given.items():
        with blaming(origins.get(key)):
            found = spelled_out(key, value)
        spelled |= {k: x for k, x in found.items() if k == key or k not in given}
    return spelled, origins


def _identity(env: Any) -> tuple[str | None, bool]:
    """The environment's id or class name for lookup in an RL Zoo file, and whether it is Atari."""
    if isinstance(env, str):
        factory = making.find(env)
        spec = next(iter(getattr(factory, "args", ())), None)
        return getattr(spec, "id", env.rpartition(":")[2]), making.is_atari(factory)
    if isinstance(env, type):
        return env.__name__, False
    if isinstance(env, gym.Env):
        spec = anatomy.spec_of(env)
        return spec.id if spec else type(env.unwrapped).__name__, hasattr(env.unwrapped, "ale")
    return None, False
