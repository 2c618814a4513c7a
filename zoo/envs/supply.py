"""A run's training and evaluation environments, and which of a checkpoint's may be trusted."""

from __future__ import annotations

import shlex
from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from zoo.envs.making import Env
from zoo.envs.pools import LocalPool, Pool, Reader, SubprocessPool, VectorPool
from zoo.envs.source import EnvLike, Source, duplicate
from zoo.errors import EnvError, SpaceError
from zoo.options import Options
from zoo.spaces import tree

if TYPE_CHECKING:
    from zoo.recipe import Recipe

IMPORTS_BY_ARGUMENT = ("GymV21Environment", "GymV26Environment")


def is_data(env_id: str) -> bool:
    """Whether an id can only pick among the environments already registered, or Atari's."""
    name = env_id.removeprefix("ale_py:")
    return ":" not in name and not name.startswith(IMPORTS_BY_ARGUMENT)


class Supply:
    """`env` and `wrappers` are what the user passed now; the recipe's are only text in a file."""

    def __init__(
        self,
        recipe: Recipe,
        env: EnvLike | None = None,
        wrappers: tuple[str, ...] | None = None,
        eval_env: EnvLike | None = None,
    ) -> None:
        self.recipe, self.env, self.wrappers, self.eval_env = recipe, env, wrappers, eval_env

    @cached_property
    def source(self) -> Source:
        recipe, env = self.recipe, self.env
        if env is None and recipe.env_id is not None and is_data(recipe.env_id):
            env = recipe.env_id
        if env is None or (self.wrappers is None and recipe.options.wrappers):
            raise EnvError(self._what_to_pass(env is None))
        return self.matching(env)

    def _what_to_pass(self, needs_env: bool) -> str:
        env_id, wrappers = self.recipe.env_id, self.recipe.options.wrappers
        flags = [f"--env {shlex.quote(env_id) if env_id else 'module:Class'}"] if needs_env else []
        flags += [f"--wrapper {shlex.quote(wrapper)}" for wrapper in wrappers]
        keywords = " and ".join(["env=..."] * needs_env + ["wrappers=[...]"] * bool(wrappers))
        return (
            "This run uses code that a checkpoint may name but never runs by itself. If you trust "
            f"it, add {' '.join(flags)} (in Python, pass {keywords} to zoo.load)."
        )

    def _options_for(self, env: EnvLike) -> Options:
        """An environment that is already made brings its own arguments."""
        changes: dict[str, Any] = {"wrappers": self.wrappers or ()}
        by_same_route = isinstance(env, str) or (callable(env) and self.recipe.env_id is None)
        if not by_same_route:
            changes["env_kwargs"] = {}
        return self.recipe.options.model_copy(update=changes)

    def matching(self, env: EnvLike) -> Source:
        source, recipe = Source(env, self._options_for(env)), self.recipe
        for role in ("observation_space", "action_space"):
            found, trained = getattr(source, role), getattr(recipe, role)
            if tree.to_json(found) != tree.to_json(trained):
                raise SpaceError(
                    f"The environment's {role} is {found}, but the agent was made for {trained}. "
                    "Pass the environment and wrappers that it was trained with."
                )
        return source

    def pool(self, reader: Reader) -> Pool:
        source, options = self.source, self.recipe.options
        if source.vector is not None:
            if source.vector.num_envs != options.n_envs:
                raise EnvError(f"This run needs a vector environment of {options.n_envs} copies.")
            return VectorPool(source.vector, reader)
        if options.vec_env == "subprocess":
            return SubprocessPool(source.portable(), options.n_envs, reader)
        return LocalPool(source.take, options.n_envs, reader)

    def can_evaluate(self) -> bool:
        return self.eval_env is not None or self.source.can_make_more

    @cached_property
    def evaluation(self) -> tuple[Env, int]:
        """An environment that training never sees, and the default cap on its episodes."""
        if self.eval_env is None:
            return self.source.make(), self.source.episode_cap
        return self.other(self.eval_env)

    def other(self, env: EnvLike) -> tuple[Env, int]:
        """The same for an environment that the user names; a copy, if training has that one."""
        trains = self.source.given if "source" in vars(self) else self.env
        shared = hasattr(env, "unwrapped") and env.unwrapped is getattr(trains, "unwrapped", None)
        source = self.matching(duplicate(env) if shared and isinstance(env, gym.Env) else env)
        return source.take(), source.episode_cap

    def close(self) -> None:
        if (evaluation := vars(self).pop("evaluation", None)) and self.eval_env is None:
            evaluation[0].close()
