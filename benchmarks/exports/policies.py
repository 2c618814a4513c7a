"""Small untrained policies for every kind of space."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import zoo

VECTOR = Box(-50, 50, (3,), np.float64)
MOTORS = Box(np.float32([-2, 0, 1]), np.float32([2, 5, 1]))
PIXELS = Box(0, 255, (14, 17, 3), np.uint8)
OBSERVATIONS = {
    "matrix": Box(-1, 1, (2, 3), np.float32),
    "scalar": Box(-1, 1, (), np.float16),
    "integers": Box(-5, 5, (2,), np.int16),
    "flags": Box(0, 1, (4,), bool),
    "bytes": Box(0, 255, (6,), np.uint8),
    "discrete": Discrete(7, start=-2),
    "factors": MultiDiscrete([[2, 3], [4, 2]], dtype=np.uint8),
    "bits": MultiBinary([2, 2]),
    "image": PIXELS,
    "channels first": Box(0, 255, (4, 84, 84), np.uint8),
    "grey": Box(0, 255, (5, 6), np.uint8),
    "tuple": Tuple([Discrete(3), VECTOR]),
    "dict": Dict(camera=PIXELS, state=VECTOR, more=Tuple([MultiBinary(2), Dict(a=Discrete(3))])),
}
ACTIONS = {
    "box": MOTORS,
    "matrix": Box(-1, 3, (2, 2), np.float64),
    "scalar": Box(-1, 3, ()),
    "integers": Box(-9, 9, (2,), np.int32),
    "unbounded": Box(np.float32([-np.inf, 0]), np.inf),
    "discrete": Discrete(5, start=3),
    "factors": MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [2, 3]]),
    "bits": MultiBinary(3),
    "mixed": Dict(gear=Discrete(3), pedals=Tuple([MOTORS, MultiBinary(2)])),
}


class Spaces(gym.Env):
    def __init__(self, observation_space, action_space, mask):
        self.observation_space, self.action_space = observation_space, action_space
        self.info = {"action_mask": np.ones(mask, np.int8)} if mask else {}

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), self.info


def scrambled(algorithm, observations, actions, mask=0, **options):
    """An agent in which every bias and statistic matters, as after training."""
    options = {"normalize_obs": True, "clip_obs": 2.0, "net_arch": [8, 8], "n_envs": 1} | options
    options.setdefault("image_encoder", "pixels")  # these images are small, but test the CNN
    if algorithm not in ("vpg", "ppo"):
        options["buffer_size"] = 10
    env = Spaces(observations, actions, mask)
    agent = zoo.make(algorithm, env, head_scale=1.0, init="orthogonal", **options)
    rng, weights = np.random.default_rng(0), agent.weights()
    for name, x in weights.items():
        if x.ndim == 1:
            weights[name] = x + rng.uniform(-0.1, 0.1, x.shape)
        if name == "normalizer.obs.var" and observations in (VECTOR, OBSERVATIONS["dict"]):
            weights[name] = 400 * weights[name]
    agent.set_weights(weights)
    return agent


def leaves(value, name):
    """Arrays by the names that docs/export.md gives them."""
    if not isinstance(value, dict | tuple):
        return {name: value}
    found = {}
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        found |= leaves(part, key if name == "obs" and isinstance(key, str) else f"{name}.{key}")
    return found
