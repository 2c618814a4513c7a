"""Checks what environments return, and copies it into arrays. Errors name the environment."""

import math
from typing import Any

import numpy as np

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
        self.first = 0  # the number of the first environment that it checks
        self.wants_masks = options.action_masks and bool(actions.choices)
        # Variances square observations and add them up: in float64, if they are normalised first.
        squared_in = "float64" if options.normalize_obs else options.dtype
        self.largest_obs = float(np.finfo(squared_in).max) ** 0.4
        largest = float(np.finfo(options.dtype).max) / options.reward_scale
        self.reward_bound = math.inf if options.reward_clip else largest

    def located(self, index: int, error: ZooError) -> ZooError:
        return type(error)(f"In environment {self.first + index}, {error}")

    def write(self, raw: Arrays, index: int, obs: Any, info: Any, ended: bool = False) -> None:
        try:
            self.observations.write(raw, index, obs)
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
        except TypeError:
            if isinstance(info, dict):
                raise
            raise self.located(index, EnvError(f"info is {info!r}. Return a dict.")) from None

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
