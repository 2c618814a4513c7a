"""Three tasks that cannot be solved from the present observation alone.

zoo train ppo examples/remembering.py:Cue --memory gru
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Cue(gym.Env[Any, Any]):
    """The first observation says left or right, and `delay` steps later the agent must repeat it.

    The mask allows only waiting until then, and only the two answers at the end.
    """

    WAIT = 2

    def __init__(self, delay: int = 20) -> None:
        self.delay = delay
        self.observation_space = spaces.Box(0.0, 1.0, (3,), np.float32)  # left, right, answer now
        self.action_space = spaces.Discrete(3)

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        obs, due = np.zeros(3, np.float32), self.time == self.delay
        obs[self.cue], obs[2] = self.time == 0, due
        return obs, {"action_mask": np.array([due, due, not due])}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self._observe()

    def step(self, action: Any) -> Any:
        self.time += 1
        obs, info = self._observe()
        return obs, float(action == self.cue), action != self.WAIT, False, info


def _only(env_id: str, columns: list[int]) -> gym.Env[Any, Any]:
    env = gym.make(env_id)
    whole: Any = env.observation_space
    space = spaces.Box(whole.low[columns], whole.high[columns])
    return gym.wrappers.TransformObservation(env, lambda obs: obs[columns], space)


def cartpole_without_velocities() -> gym.Env[Any, Any]:
    return _only("CartPole-v1", [0, 2])


def pendulum_without_velocity() -> gym.Env[Any, Any]:
    return _only("Pendulum-v1", [0, 1])
