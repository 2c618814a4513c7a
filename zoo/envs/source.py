"""Where a run's environments come from: all that the user gave, as one way to make more."""

from functools import cached_property
from typing import Any

from gymnasium.vector import VectorEnv

from zoo.envs import making, vectors
from zoo.envs.copies import duplicate
from zoo.envs.making import Env
from zoo.envs.wrapping import wrapping
from zoo.errors import EnvError, OptionError
from zoo.settings.options import Options

EnvLike = str | Env | VectorEnv[Any, Any, Any] | making.Factory
DEFAULT_EPISODE_CAP = 10_000
ATARI_EPISODE_CAP = 108_000


class Source:
    """Makes the first environment at once, to learn its spaces; training then uses that one."""

    def __init__(self, env: EnvLike, options: Options) -> None:
        self.id = env if isinstance(env, str) else None
        self.factory = making.find(env) if isinstance(env, str) else env if callable(env) else None
        if self.factory is None and options.env_kwargs:
            raise OptionError(
                "env_kwargs cannot reach an environment that is already made. Pass its id or class."
            )
        self.options, self.wrap = options, wrapping(options)
        self.borrowed = self.factory is None  # the user's own, so never closed here
        given: Any = making.construct(self.factory, options) if self.factory else env
        self.given = given
        self.vector = self.given if isinstance(self.given, VectorEnv) else None
        self.first: Env | None = None
        if self.vector is not None:
            vectors.check(self.vector, options)
            self.factory = vectors.factory_of(self.vector)
            self.options = options.model_copy(update={"env_kwargs": {}})
            self.observation_space = self.vector.single_observation_space
            self.action_space = self.vector.single_action_space
            self.first_obs, info = self.vector.reset(seed=0)
        else:
            self.first = self.wrap(self.given)
            self.observation_space = self.first.observation_space
            self.action_space = self.first.action_space
            self.first_obs, info = making.reset(self.first, 0)
        self.gives_masks = "action_mask" in info
        spec = self.given.unwrapped.spec
        self.preset_key = spec.id if spec else self.id or type(self.given.unwrapped).__name__
        self.name = self.id or self.preset_key
        self.episode_cap = _episode_cap(self.first or self.given)

    @cached_property
    def obstacle(self) -> str | None:
        """Why there can be no second environment, if there cannot."""
        try:
            if self.id is None:
                probe = self.make()
                if self.factory and not self.borrowed:  # closing a copy may close what it shares
                    probe.close()
        except EnvError as error:
            return str(error)
        return None

    @property
    def on_screen(self) -> bool:
        return self.given.render_mode == "human"

    @property
    def can_make_more(self) -> bool:
        """Unasked, that is: each would open a window of its own, if the first does."""
        return not self.on_screen and self.obstacle is None

    def take(self) -> Env:
        """An environment to train on."""
        env, self.first = self.first, None
        return self.make() if env is None else env

    def release(self, env: Env) -> None:
        """The reverse of `take`."""
        if self.borrowed and self._is_given(env):
            self.first = env
        else:
            env.close()

    def close(self) -> None:
        if self.first is not None:
            self.release(self.take())

    def _is_given(self, env: Env) -> bool:
        given = getattr(self.given.unwrapped, "envs", ()) if self.vector else [self.given]
        return any(env.unwrapped is one.unwrapped for one in given)

    def _unwrapped(self, **extra: Any) -> Env:
        if self.factory is None and self.vector is not None:
            raise EnvError(
                "Single environments cannot be made from this vector environment. Pass eval_env."
            )
        env = making.construct(self.factory, self.options, **extra) if self.factory else self.given
        making.check_is_env(env)
        if self._is_given(env):  # an instance, or `lambda: instance`
            self.borrowed = True
            return duplicate(env)
        return env

    def make(self, **extra: Any) -> Env:
        """A new environment that shares nothing with the others."""
        return self.wrap(self._unwrapped(**extra))

    def portable(self) -> making.Factory:
        """A function that makes an environment in another process."""
        factory, options, wrap = self.factory, self.options, self.wrap
        self.obstacle  # noqa: B018  (finds out whether the function only lends one instance)
        if factory is None or self.borrowed:
            env = self._unwrapped()
            return lambda: wrap(env)
        self.close()
        return lambda: wrap(making.construct(factory, options))


def _episode_cap(env: Any) -> int:
    """The environment's own time limit, if it has one."""
    if not isinstance(env, VectorEnv) and env.has_wrapper_attr("_max_episode_steps"):
        limit = env.get_wrapper_attr("_max_episode_steps")
    else:
        limit = getattr(env.spec, "max_episode_steps", None)
    return limit or (ATARI_EPISODE_CAP if hasattr(env.unwrapped, "ale") else DEFAULT_EPISODE_CAP)
