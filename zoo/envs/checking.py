"""Checks what environments return, and copies it into arrays. Errors name the environment."""

import copy
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from zoo.envs.spaces import tree
from zoo.envs.spaces.actions import ActionCodec
from zoo.envs.spaces.observations import ObservationCodec
from zoo.errors import EnvError, NonFiniteError, ZooError
from zoo.seam import Array, Arrays
from zoo.settings.options import Options

NUMBERS = (float, int, np.floating)


class StepChecker:
    def __init__(
        self, observations: ObservationCodec, actions: ActionCodec, options: Options
    ) -> None:
        self.observations, self.actions = observations, actions
        self.numbers: Sequence[int] = range(sys.maxsize)  # of the environment in each row
        self.logged = options.log_info
        self.is_choice = isinstance(actions.space, spaces.Discrete) and not actions.space.start
        # The shape and dtype of an observation that needs only copying, if there is such a one.
        is_array = isinstance(observations.space, tree.LEAF_TYPES) and not observations.mask_size
        self.usual_obs = observations.fields["0"] if is_array else (None, None)
        self.wants_masks = options.action_masks and bool(actions.choices)
        # Variances square observations and add them up: in float64, if they are normalised first.
        squared_in = "float64" if options.normalize_obs else options.dtype
        self.largest_obs = float(np.finfo(squared_in).max) ** 0.4
        largest = float(np.finfo(options.dtype).max) / options.reward_scale
        self.reward_bound = math.inf if options.reward_clip else largest

    def numbered(self, numbers: Sequence[int]) -> Self:
        """The same, for a pool that has only those environments."""
        other = copy.copy(self)
        other.numbers = numbers
        return other

    def located(self, index: int, error: ZooError) -> ZooError:
        found = type(error)(f"In environment {self.numbers[index]}, {error}")
        vars(found)["environment"] = self.numbers[index]
        return found

    def write(self, raw: Arrays, index: int, obs: Any, info: Any, ended: bool = False) -> None:
        try:
            self.observations.write(raw, index, obs)
            if type(info) is not dict and not isinstance(info, Mapping):
                raise EnvError(f"info is {info!r}. Return a dict.")
            if self.observations.mask_size:
                if "action_mask" in info:
                    raw["mask"][index] = self.actions.mask(info["action_mask"], ended)
                elif ended:
                    raw["mask"][index] = True
                else:
                    raise EnvError("info has no action_mask. Give one from reset and every step.")
            elif self.wants_masks and "action_mask" in info:
                raise EnvError(
                    "info has an action_mask, but the run's first reset gave none. Give one from "
                    "reset and every step, or set action_masks to false."
                )
        except ZooError as error:
            raise self.located(index, error) from None

    def reward(self, index: int, value: Any) -> float:
        try:
            reward = float(value if isinstance(value, NUMBERS) else np.asarray(value).item())
        except (TypeError, ValueError):
            problem = EnvError(f"the reward {value!r} is not one number. Return a float.")
            raise self.located(index, problem) from None
        if abs(reward) < self.reward_bound:
            return reward
        fix = "Fix the environment."
        if math.isfinite(reward):
            fix = f"That is too large for {self.observations.dtype}: set reward_clip."
        raise self.located(index, NonFiniteError(f"the reward is {reward}. {fix}"))

    def rewards(self, values: Any) -> Array:
        """Those of all the environments at once."""
        if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "fiu":
            rewards = values.astype(np.float64)
            if np.abs(rewards).max() < self.reward_bound:
                return rewards
        return np.array([self.reward(index, value) for index, value in enumerate(values)])

    def checked(self, raw: Arrays, first: int = 0) -> Arrays:
        if fault := self.observations.first_fault(raw, self.largest_obs):
            raise self.located(first + fault[0], fault[1])
        return raw
