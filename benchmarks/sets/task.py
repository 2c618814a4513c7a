"""Name the colour of the tallest of 16 items, which come in any order. Guessing scores 0.25."""

from typing import Any

import gymnasium as gym
import numpy as np

ITEMS, COLOURS = 16, 4


class Tallest(gym.Env[Any, Any]):
    observation_space = gym.spaces.Box(0, 1, (ITEMS, 1 + COLOURS), np.float32)
    action_space = gym.spaces.Discrete(COLOURS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        heights, colours = self.np_random.random(ITEMS), self.np_random.integers(0, COLOURS, ITEMS)
        self.answer = colours[heights.argmax()]
        self.items = np.column_stack([heights, np.eye(COLOURS)[colours]]).astype(np.float32)
        return self.items, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.items, float(action == self.answer), True, False, {}
