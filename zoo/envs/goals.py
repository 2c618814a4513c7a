"""Goal-conditioned environments, which can recompute a step's reward for another goal."""

import json
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from zoo.envs.making import Env
from zoo.envs.spaces import tree
from zoo.errors import EnvError, OptionError, ZooWarning, describe
from zoo.seam import Array

GOALS = ("achieved_goal", "desired_goal")
LARGEST_KEPT = 1024  # numbers in an array of `info`; a larger one, such as a frame, is not kept
ARRAY = "__array__"


def goal_keys(space: Space[Any]) -> tuple[str, str] | None:
    """The raw observation's keys for the achieved and desired goals, if their shapes match."""
    if not isinstance(space, spaces.Dict):
        return None
    found = [space.spaces.get(name) for name in GOALS]
    if not all(isinstance(x, tree.LEAF_TYPES) for x in found):
        return None
    if space[GOALS[0]].shape != space[GOALS[1]].shape:
        return None
    paths = [path for path, _ in tree.leaves(space, "observation")]
    achieved, desired = (str(paths.index((name,))) for name in GOALS)
    return achieved, desired


def is_goal_env(env: Env) -> bool:
    return goal_keys(env.observation_space) is not None and env.has_wrapper_attr("compute_reward")


def use_hindsight(asked: bool | None, space: Space[Any], has_goals: bool, vector: bool) -> bool:
    """Hindsight is on by default wherever possible. `vector`: a ready-made vector environment."""
    if has_goals or asked is False:
        return has_goals and asked is not False
    if not goal_keys(space):
        if asked:
            raise OptionError(
                "her needs a goal environment, and this one lacks a Dict observation whose "
                "achieved_goal and desired_goal are arrays of one shape. Add that, or leave "
                "her out."
            )
        return False
    problem = (
        "Hindsight replay needs a method compute_reward(achieved_goal, desired_goal, info), which "
        "this environment lacks. Add it, or set her to false."
    )
    if vector:
        problem = (
            "Hindsight replay cannot reach compute_reward inside this vector environment. Pass the "
            "function that makes one environment, and n_envs, or set her to false."
        )
    if asked:
        raise OptionError(problem)
    warnings.warn(f"The run goes on without hindsight. {problem}", ZooWarning, stacklevel=6)
    return False


def info_text(info: Any) -> str:
    """A step's info as JSON, which a checkpoint can hold. Other objects become None."""
    return json.dumps(info, default=_plain, skipkeys=True)


def _plain(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "biuf":
        return None
    if isinstance(value, np.generic):
        return value.item()
    return (
        {ARRAY: value.tolist(), "dtype": str(value.dtype)} if value.size <= LARGEST_KEPT else None
    )


def _with_arrays(entries: dict[str, Any]) -> Any:
    return np.array(entries[ARRAY], entries["dtype"]) if ARRAY in entries else entries


class Judge:
    """Calls compute_reward and compute_terminated, in batches if they are vectorised."""

    def __init__(self, env: Env) -> None:
        self.env = env
        self.takes_batches: dict[str, bool] = {}

    def __call__(
        self, achieved: Array, desired: Array, infos: Sequence[str]
    ) -> tuple[Array, Array | None]:
        """Each row's reward, and whether it terminates, if the environment can tell."""
        decoded = np.array(json.loads(f"[{','.join(infos)}]", object_hook=_with_arrays), object)
        reward = self._ask("compute_reward", achieved, desired, decoded)
        if not self.env.has_wrapper_attr("compute_terminated"):
            return reward, None
        return reward, self._ask("compute_terminated", achieved, desired, decoded) != 0

    def _ask(self, name: str, achieved: Array, desired: Array, infos: Array) -> Array:
        """Call a method, in batches once a batched result has matched the row-by-row one."""

        def method(*arguments: Any) -> Any:
            return self.env.get_wrapper_attr(name)(*arguments)

        together = np.empty(0)
        if self.takes_batches.get(name, True):
            with suppress(Exception):  # whatever a method that was written for one row raises
                together = np.array(method(achieved.copy(), desired.copy(), infos), float)
        whole = together.shape == infos.shape
        if not (whole and name in self.takes_batches):
            try:
                rows = zip(achieved.copy(), desired.copy(), infos, strict=True)
                singly = np.array([np.asarray(method(*row)).item() for row in rows], float)
            except Exception as error:
                raise EnvError(
                    f"{name}(achieved_goal, desired_goal, info) failed: {describe(error)}. It must "
                    "give one number, from an info that keeps only numbers, text and arrays of up "
                    f"to {LARGEST_KEPT:,} numbers. Fix it, or set her to false. If a wrapper "
                    "stacks the goals, use frame_stack in its place."
                ) from error
            self.takes_batches[name] = whole and np.allclose(together, singly)
            together = together if self.takes_batches[name] else singly
        if not np.isfinite(together).all():
            raise EnvError(f"{name} gave NaN or infinity. Fix it, or set her to false.")
        return together
