"""A game from pixels: move the paddle under the ball.

cd examples && zoo train --config catch.toml
"""

from typing import Any

import gymnasium as gym
import numpy as np

CELLS, PIXELS = 7, 12  # 84 x 84 in all


class Catch(gym.Env[np.ndarray, int]):
    """The ball falls a row a step. Catching it pays 1 and missing it -1."""

    observation_space = gym.spaces.Box(0, 255, (CELLS * PIXELS, CELLS * PIXELS), np.uint8)
    action_space = gym.spaces.Discrete(3, start=-1)

    def picture(self) -> np.ndarray:
        cells = np.zeros((CELLS, CELLS), np.uint8)
        cells[-1, self.paddle] = cells[self.row, self.column] = 255
        return cells.repeat(PIXELS, axis=0).repeat(PIXELS, axis=1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.row, (self.column, self.paddle) = 0, self.np_random.integers(CELLS, size=2)
        return self.picture(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.row, self.paddle = self.row + 1, min(max(self.paddle + action, 0), CELLS - 1)
        landed = self.row == CELLS - 1
        reward = (1.0 if self.paddle == self.column else -1.0) if landed else 0.0
        return self.picture(), reward, landed, False, {}
