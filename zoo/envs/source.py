"""Where a run's environments come from: all that the user gave, as one way to make more."""

import copy
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv

from zoo.envs import making
from zoo.envs.making import Env
from zoo.errors import EnvError, OptionError
from zoo.options import Options

EnvLike = str | Env | VectorEnv[Any, Any, Any] | making.Factory
DEFAULT_EPISODE_CAP = 10_000
ATARI_EPISODE_CAP = 108_000


class Source:
    """Makes the first environment at once, to learn its spaces; training then uses that one."""

    def __init__(self, env: EnvLike, options: Options) -> None:
        self.id = env if isinstance(env, str) else None
        self.factory = making.find(env) if isinstance(env, str) else env if callable(env) else None
        self.is_atari = self.factory is not None and making.is_atari(self.factory)
        if self.factory is None and options.env_kwargs:
            raise OptionError("env_kwargs cannot reach an environment that is already made.")
        self.options = options
        self.given: Any = env
        if self.factory:
            self.given = making.construct(self.factory, options)
        self.vector = self.given if isinstance(self.given, VectorEnv) else None
        if self.vector is not None:
            self._accept_vector(self.vector)
            self.observation_space = self.vector.single_observation_space
            self.action_space = self.vector.single_action_space
            self.first: Env | None = None
            result = self.vector.reset(seed=0)
        else:
            self.first = making.wrap(self.given, options)
            self.observation_space = self.first.observation_space
            self.action_space = self.first.action_space
            result = reset(self.first, 0)
        self.gives_masks = "action_mask" in result[1]
        spec = getattr(self.first or self.given, "spec", None)
        self.name = self.id or (spec.id if spec else type(self.given.unwrapped).__name__)
        self.preset_key = spec.id if spec else self.name
        limit = spec.max_episode_steps if spec else None
        self.episode_cap = limit or (ATARI_EPISODE_CAP if self.is_atari else DEFAULT_EPISODE_CAP)

    def _accept_vector(self, vector: VectorEnv[Any, Any, Any]) -> None:
        mode = getattr(vector.unwrapped, "autoreset_mode", vector.metadata.get("autoreset_mode"))
        if mode not in (AutoresetMode.SAME_STEP, AutoresetMode.SAME_STEP.value):
            raise EnvError(
                f"The vector environment's autoreset mode is {mode}, which gives false transitions "
                "here. Make it with autoreset_mode=gymnasium.vector.AutoresetMode.SAME_STEP, or "
                "pass the environment's id and n_envs."
            )
        if self.options.wrappers or self.options.frame_stack > 1 or self.options.atari:
            raise OptionError("Wrappers cannot reach inside a ready-made vector environment.")
        makers = getattr(vector, "env_fns", None) if vector is vector.unwrapped else None
        self.factory = makers[0] if makers else None
        self.options = self.options.model_copy(update={"env_kwargs": {}})

    @cached_property
    def can_make_more(self) -> bool:
        if self.id is not None:
            return True
        try:
            self.make().close()
        except EnvError:
            return False
        return True

    def take(self) -> Env:
        """An environment to train on."""
        env, self.first = self.first, None
        return self.make() if env is None else env

    def make(self, **extra: Any) -> Env:
        """A new environment that shares nothing with the others."""
        if self.factory is None and self.vector is not None:
            raise EnvError("A wrapped vector environment cannot be copied. Pass eval_env as well.")
        env = making.construct(self.factory, self.options, **extra) if self.factory else self.given
        making.check_is_env(env)
        if env.unwrapped is self.given.unwrapped:  # an instance, or `lambda: instance`
            env = duplicate(env)
        return making.wrap(env, self.options)

    def portable(self) -> making.Factory:
        """A function that makes an environment in another process."""
        factory, options = self.factory, self.options
        if factory is None:
            env = duplicate(self.given)
            return lambda: making.wrap(env, options)
        return lambda: making.wrap(making.construct(factory, options), options)


def reset(env: Env, seed: int) -> tuple[Any, dict[str, Any]]:
    fix = "Port it: reset(seed=None, options=None) must return (observation, info)."
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "'seed'" not in str(error) and "'options'" not in str(error):
            raise
        raise EnvError(f"This is an old-style Gym environment: {error}. {fix}") from error
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvError(f"This is an old-style Gym environment: its reset returns no info. {fix}")
    return result


def duplicate(env: Env) -> Env:
    fix = "Pass a function that makes a new environment each time."
    try:
        twin = copy.deepcopy(env)
    except Exception as error:
        raise EnvError(f"The environment cannot be copied ({error}). {fix}") from error
    if isinstance(env.unwrapped, EzPickle) and not _same_settings(env.unwrapped, twin.unwrapped):
        raise EnvError(f"A copy would lose what was changed since the environment was made. {fix}")
    return twin


def _same_settings(env: gym.Env[Any, Any], twin: gym.Env[Any, Any]) -> bool:
    """EzPickle (MuJoCo, Box2D, Atari) copies by calling the constructor again."""
    if hasattr(env, "model") and type(env.model).__name__ == "MjModel":
        return bool(env.model.__getstate__() == twin.model.__getstate__())  # type: ignore[attr-defined]
    scalars = bool | int | float | str | np.number
    settings = {key: value for key, value in vars(twin).items() if isinstance(value, scalars)}
    return all(data_equivalence(value, getattr(env, key, None)) for key, value in settings.items())
