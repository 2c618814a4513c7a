"""Small environments for the tests of users' own encoders."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Items(gym.Env):
    """Five items of three numbers each. The first position always holds the largest ones."""

    observation_space = spaces.Box(-10, 10, (5, 3), np.float32)

    def __init__(self, box=False):
        self.action_space = spaces.Box(-1, 1, (2,)) if box else spaces.Discrete(3)

    def look(self):
        items = self.np_random.normal(size=(5, 3))
        items[0] += 3
        return items.astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.look(), {}

    def step(self, action):
        self.t += 1
        return self.look(), float(np.sum(action) + self.np_random.normal()), False, self.t == 7, {}


class Mixed(Items):
    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (36, 38, 3), np.uint8),
        things=Items.observation_space,
        kind=spaces.Discrete(4, start=1),
        words=spaces.Box(0, 5, (4,), np.int64),
    )

    def look(self):
        rng = self.np_random
        return {
            "image": rng.integers(0, 256, (36, 38, 3), np.uint8),
            "things": super().look(),
            "kind": int(rng.integers(1, 5)),
            "words": rng.integers(0, 6, 4),
        }


class Screen(Mixed):
    observation_space = Mixed.observation_space["image"]

    def look(self):
        return super().look()["image"]
