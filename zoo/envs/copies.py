"""Copies of an environment that is already made, where a copy would be the same environment."""

import copy
import gc
import inspect
from types import FunctionType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

from zoo.envs.making import Env, quieten_simulators
from zoo.errors import EnvError

FIX = "Pass its id, or a function that makes a new one each time."


def duplicate(env: Env) -> Env:
    quieten_simulators()
    copies: dict[int, Any] = {}
    try:
        twin = copy.deepcopy(env, copies)
    except Exception as error:
        raise EnvError(f"The environment cannot be copied ({error}). {FIX}") from error
    if function := _tied_to_original(copies):
        raise EnvError(
            f"The environment cannot be copied: in a copy, {function.__qualname__} would still "
            f"refer to the original. {FIX}"
        )
    if isinstance(env.unwrapped, EzPickle) and (lost := _lost(env.unwrapped, twin.unwrapped)):
        raise EnvError(f"The environment cannot be copied: its changed {lost} would be lost. {FIX}")
    return twin


def _tied_to_original(copies: dict[int, Any]) -> FunctionType | None:
    """deepcopy shares functions, and with them whatever they close over."""
    for held in gc.get_referents(*copies.values()):
        if isinstance(held, FunctionType):
            cells = gc.get_referents(*held.__closure__ or ())
            named = [held.__globals__.get(name) for name in held.__code__.co_names]
            for value in (*cells, *named, *(held.__defaults__ or ())):
                owner = value.__self__ if inspect.ismethod(value) else value
                if id(owner) in copies and isinstance(owner, gym.Env):
                    return held
    return None


def _lost(env: Env, twin: Env) -> str | None:
    """EzPickle (MuJoCo, Box2D, Atari) copies by calling the constructor again."""
    for name, made in vars(twin).items():
        now = getattr(env, name, None)
        if type(made).__name__ == "MjModel":
            same = made.__getstate__() == now.__getstate__()
        elif isinstance(made, np.ndarray):
            same = np.array_equal(made, np.asarray(now))
        elif isinstance(made, int | float | str | np.number | tuple | gym.Space):
            same = name == "_np_random_seed" or repr(made) == repr(now)
        else:
            continue
        if not same:
            return name
    patched = [name for name, value in vars(env).items() if inspect.isroutine(value)]
    return next((name for name in patched if name not in vars(twin)), None)
