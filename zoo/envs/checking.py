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

FLOAT32_SQUARED = float(np.finfo(np.float32).max) ** 2
NUMBERS = (float, int, np.floating)


class StepChecker:
    def __init__(
        self, observations: ObservationCodec, actions: ActionCodec, options: Options
    ) -> None:
        self.observations, self.actions = observations, actions
        self.numbers: Sequence[int] = range(sys.maxsize)  # the environment's index for each row
        self.logged = options.log_info
        self.is_choice = isinstance(actions.space, spaces.Discrete) and not actions.space.start
        # The shape and dtype of an observation that can be copied directly, if there is one.
        is_leaf = isinstance(observations.space, tree.LEAF_TYPES)
        self.leaf = observations.fields["0"] if is_leaf else (None, None)
        self.usual_obs = (None, None) if observations.mask_size else self.leaf
        self.wants_masks = options.action_masks and bool(actions.choices)
        # Variances sum squared observations, in float64 if observations are normalised.
        squared_in = "float64" if options.normalize_obs else options.dtype
        self.largest_obs = float(np.finfo(squared_in).max) ** 0.4
        largest = float(np.finfo(options.dtype).max) / options.reward_scale
        self.reward_bound = math.inf if options.reward_clip else largest

    def numbered(self, numbers: Sequence[int]) -> Self:
        """A copy of this checker for a pool that holds only the given environments."""
        other = copy.copy(self)
        other.numbers = numbers
        return other

    def located(self, index: int, error: ZooError) -> ZooError:
        found = type(error)(f"In environment {self.numbers[index]}, {error}")
        vars(found)["environment"] = self.numbers[index]
        return found

    def _needs_no_check(self, obs: Any) -> bool:
        """Whether `obs` can be assigned to a row without loss. `checked` validates the values."""
        shape, dtype = self.leaf
        if type(obs) is int:
            return shape == () and dtype == np.int64 and -(2**63) <= obs < 2**63
        if type(obs) is not np.ndarray or obs.shape != shape:
            return False
        narrows = obs.dtype == np.float64 and dtype == np.float32
        return obs.dtype is dtype or bool(narrows and np.vdot(obs, obs) < FLOAT32_SQUARED)

    def _mask(self, given: Any, ended: bool) -> Array:
        """Fast path: the usual mask, one byte per choice of a Discrete, is checked as bytes."""
        size = self.observations.mask_size
        if self.is_choice and type(given) is np.ndarray and given.shape == (size,):
            flags = given.tobytes()
            if len(flags) == size and 0 < flags.count(1) == size - flags.count(0):
                return given
        return self.actions.mask(given, ended)

    def write(self, raw: Arrays, index: int, obs: Any, info: Any, ended: bool = False) -> None:
        try:
            if self._needs_no_check(obs):
                raw["0"][index] = obs
            else:
                self.observations.write(raw, index, obs)
            if type(info) is not dict and not isinstance(info, Mapping):
                raise EnvError(f"info is {info!r}. Return a dict.")
            if self.observations.mask_size:
                if "action_mask" in info:
                    raw["mask"][index] = self._mask(info["action_mask"], ended)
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
        """Check the rewards of all the environments at once."""
        if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "fiu":
            rewards = values.astype(np.float64)
            if np.abs(rewards).max() < self.reward_bound:
                return rewards
        return np.array([self.reward(index, value) for index, value in enumerate(values)])

    def checked(self, raw: Arrays, first: int = 0) -> Arrays:
        if fault := self.observations.first_fault(raw, self.largest_obs):
            raise self.located(first + fault[0], fault[1])
        return raw
