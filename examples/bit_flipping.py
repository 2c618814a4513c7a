"""A goal environment: flip one bit a step, until all match the goal (Andrychowicz et al. 2017).

zoo train bdq examples/bit_flipping.py:BitFlipping
"""

import gymnasium as gym
import numpy as np


class BitFlipping(gym.Env):
    def __init__(self, bits=20):
        self.bits = bits
        row = gym.spaces.MultiBinary(bits)
        self.observation_space = gym.spaces.Dict({"achieved_goal": row, "desired_goal": row})
        self.action_space = gym.spaces.Discrete(bits)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.goal = self.np_random.integers(2, size=(2, self.bits), dtype=np.int8)
        self.steps = 0
        return self.observation(), {}

    def step(self, action):
        self.state[action] ^= 1
        self.steps += 1
        reward = self.compute_reward(self.state, self.goal, {})
        solved = bool(self.compute_terminated(self.state, self.goal, {}))
        return self.observation(), reward, solved, self.steps == self.bits, {"is_success": solved}

    def observation(self):
        return {"achieved_goal": self.state.copy(), "desired_goal": self.goal.copy()}

    # These take one pair of goals, or a batch of them.
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0
