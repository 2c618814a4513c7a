"""A run's training and evaluation environments, and which of a checkpoint's may be trusted."""

from __future__ import annotations

import re
import shlex
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from zoo.envs.copies import duplicate
from zoo.envs.making import Env, find
from zoo.envs.pools import LocalPool, Pool, SubprocessPool, VectorPool
from zoo.envs.reader import Reader
from zoo.envs.source import EnvLike, Source
from zoo.envs.spaces import tree
from zoo.errors import EnvError, SpaceError, ZooWarning
from zoo.settings.options import Options

if TYPE_CHECKING:
    from zoo.training.planning import Recipe

IMPORTS_BY_ARGUMENT = ("GymV21Environment", "GymV26Environment")


def is_data(env_id: str) -> bool:
    """Whether an id can only pick among the environments already registered, or Atari's."""
    module, _, name = env_id.rpartition(":")
    if module:  # after a module, an identifier would name any function in it
        return module == "ale_py" and re.fullmatch(r"(ALE/)?\w+-v\d+", name) is not None
    return not name.startswith(IMPORTS_BY_ARGUMENT)


def trust_flags(recipe: Recipe, env: bool = True, wrappers: bool = True) -> list[str]:
    """What a command needs, to be allowed the code that a run names."""
    words = []
    if env and recipe.env_id is None:
        # An id would leave out the arguments and wrappers that the user's own code gave it.
        words += [
            "--env",
            f"MODULE:{recipe.env_name if recipe.env_name.isidentifier() else 'make'}",
        ]
    elif env and recipe.env_id is not None and not is_data(recipe.env_id):
        words += ["--env", recipe.env_id]
    for wrapper in recipe.options.wrappers if wrappers else ():
        words += ["--wrapper", wrapper]
    return words


class Untrusted(EnvError):
    """A run needs code that the user has not passed. A command rewords this as what to type."""

    def __init__(self, flags: list[str]) -> None:
        super().__init__(flags)
        self.flags = flags

    def __str__(self) -> str:
        keywords = {"--env": "env=...", "--wrapper": "wrappers=[...]"}
        needed = " and ".join(text for flag, text in keywords.items() if flag in self.flags[::2])
        return self._message(f"pass {needed} to zoo.load: {', '.join(map(repr, self.flags[1::2]))}")

    def as_command(self, words: Sequence[str]) -> EnvError:
        return EnvError(self._message(f"run: {shlex.join([*words, *self.flags])}"))

    def _message(self, fix: str) -> str:
        unnamed = any(word.startswith("MODULE:") for word in self.flags)
        where = " (MODULE is your module or file that makes it)" if unnamed else ""
        return (
            f"This run needs code that loading never runs by itself{where}. If you trust it, {fix}"
        )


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
        recipe.has_eval_env |= eval_env is not None

    @cached_property
    def source(self) -> Source:
        recipe = self.recipe
        if flags := trust_flags(recipe, self.env is None, self.wrappers is None):
            raise Untrusted(flags)
        if self.env is not None:
            return self.matching(self.env)
        assert recipe.env_id is not None
        try:
            find(recipe.env_id)
        except EnvError as error:
            if error.__cause__:  # a package is missing, and the message says which
                raise
            raise Untrusted(["--env", f"MODULE:{recipe.env_id}"]) from None
        return self.matching(recipe.env_id)

    def _options_for(self, env: EnvLike) -> Options:
        """An environment that is already made brings its own arguments."""
        changes: dict[str, Any] = {"wrappers": self.wrappers or ()}
        by_same_route = isinstance(env, str | type) or (
            callable(env) and self.recipe.env_id is None
        )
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
        if self.env is not None:  # the next resume must get what the run last trained on
            self._warn_if_another(source)
            self.recipe.settle(env_kwargs=self._options_for(self.env).env_kwargs)
            self.recipe.env_id, self.recipe.env_name = source.id, source.name
        if source.vector is not None:
            if source.vector.num_envs != options.n_envs:
                raise EnvError(f"This run needs a vector environment of {options.n_envs} copies.")
            return VectorPool(source.vector, reader)
        if options.vec_env == "subprocess":
            return SubprocessPool(source.portable(), options.n_envs, reader)
        return LocalPool(source.take, options.n_envs, reader, source.release)

    def _warn_if_another(self, source: Source) -> None:
        """By name alone: a class may be given by its id, as itself or as an instance."""
        names = source.name, source.preset_key, getattr(self.env, "__name__", "")
        before = self.recipe.env_id
        if before and before.rpartition(":")[2] not in [x.rpartition(":")[2] for x in names]:
            message = f"The run was trained on {before}, and now goes on in {source.name}."
            warnings.warn(message, ZooWarning, stacklevel=2)

    def has_only_one(self) -> bool:
        """Whether evaluation can only borrow the environment that training uses."""
        return not self.can_evaluate() and self.source.vector is None

    def can_evaluate(self) -> bool:
        return self.eval_env is not None or self.source.can_make_more

    @cached_property
    def evaluation(self) -> tuple[Env, int]:
        """An environment that training never sees, and the default cap on its episodes."""
        if self.eval_env is None:
            return self.source.make(), self.source.episode_cap
        source = self._apart(self.eval_env)
        return source.take(), source.episode_cap

    def _apart(self, env: EnvLike) -> Source:
        """The source of an environment that the user names; a copy, if training has that one."""
        trains = self.source.given if "source" in vars(self) else self.env
        shared = hasattr(env, "unwrapped") and env.unwrapped is getattr(trains, "unwrapped", None)
        return self.matching(duplicate(env) if shared and isinstance(env, gym.Env) else env)

    @contextmanager
    def lent(self, env: EnvLike | None, drawn: bool) -> Iterator[tuple[Env, int]]:
        """An environment for one evaluation, and its cap. A `drawn` one renders to arrays."""
        if env is None and not drawn and self.eval_env is None:
            source = self.source
            if source.first is not None and not source.can_make_more:  # and training has not got it
                yield source.first, source.episode_cap
                return
        if env is None and not drawn:
            yield self.evaluation
            return
        env = self.eval_env if env is None else env
        source = self.source if env is None else self._apart(env)
        if drawn and source.factory and source.given.render_mode != "rgb_array":
            try:
                played = source.make(render_mode="rgb_array")
            except EnvError as error:
                raise EnvError(f"{error}. A video needs it to take render_mode.") from error
        else:
            played = source.make() if env is None else source.take()
        try:
            yield played, source.episode_cap
        finally:
            if env is None or isinstance(env, str):  # any other may be the user's to close
                played.close()

    def close(self) -> None:
        if "source" in vars(self):
            self.source.close()
        if (evaluation := vars(self).pop("evaluation", None)) and self.eval_env is None:
            evaluation[0].close()
