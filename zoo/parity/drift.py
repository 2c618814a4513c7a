"""The built-in environment: small, but with every feature needed to expose a fault."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

TIME_LIMIT = 12


class Drift(gym.Env[Any, Any]):
    """Hold a drifting point near the origin of a plane. It terminates if the point gets away.

    Its actions have several dimensions, lopsided bounds, and masked branches of unequal size.
    """

    def __init__(self, discrete: bool = True, box: bool = True) -> None:
        parts: dict[str, spaces.Space[Any]] = {}
        if discrete:
            parts["kick"] = spaces.MultiDiscrete([2, 5])
        if box:
            parts["push"] = spaces.Box(
                np.array([-1.0, -2.0]), np.array([1.5, 1.0]), dtype=np.float64
            )
        self.action_space = spaces.Dict(parts)
        self.observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
        self.masks = discrete

    def _seen(self) -> tuple[Any, dict[str, Any]]:
        allowed = np.array([1, 1, self.position[1] > 0, 1, 1, 1, self.position[1] < 0], bool)
        info = {"action_mask": allowed} if self.masks else {}
        return np.concatenate([self.position, self.velocity]), info

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.position, self.velocity = self.np_random.uniform(-0.5, 0.5, (2, 2))
        self.time = 0
        return self._seen()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        force = action.get("push", np.zeros(2))
        if "kick" in action:
            force = force + action["kick"] / np.array([1.0, 4.0]) - 0.5
        self.velocity = 0.8 * self.velocity + 0.3 * force
        self.position = self.position + 0.3 * self.velocity
        self.time += 1
        distance = float(np.linalg.norm(self.position))
        obs, info = self._seen()
        return obs, 1.0 - distance, distance > 1.5, self.time >= TIME_LIMIT, info
