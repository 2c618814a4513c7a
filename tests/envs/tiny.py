"""Tiny environments whose best actions and true values are known."""

import os
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import zoo


def make(algorithm, env, backend="torch", **options):
    """A small agent that starts learning at once."""
    small = {"threads": 1, "compile": False, "eval_freq": 0, "net_arch": [16]}
    if algorithm in ("vpg", "ppo"):
        small |= {"n_steps": 4}
    else:
        small |= {"learning_starts": 8, "batch_size": 8, "buffer_size": 1000, "train_freq": 1}
    return zoo.make(algorithm, env, backend, **small | options)


def same_weights(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[k], other[k]) for k in one)


class Walk(gym.Env):
    """Random steps that the action nudges. It keeps what it was made with, and counts its calls."""

    def __init__(self, length=5, continuous=False, render_mode=None, **settings):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3)
        self.length, self.settings, self.render_mode = length, settings, render_mode
        self.steps = self.closes = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.x = 0, self.np_random.normal(size=2).astype(np.float32)
        return self.x.copy(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.t, self.steps = self.t + 1, self.steps + 1
        self.x = (self.x + self.np_random.normal(size=2) + np.sum(action)).astype(np.float32)
        return self.x.copy(), float(self.x[0]), bool(self.x[1] < -2), self.t == self.length, {}

    def close(self):
        self.closes += 1


class Faulty(Walk):
    """At its `at`th step, one thing that it returns is replaced, or it raises, dies or hangs."""

    def __init__(self, what, value=None, at=3, **settings):
        super().__init__(**settings)
        self.what, self.value, self.at = what, value, at

    def step(self, action):
        names = ("obs", "reward", "terminated", "truncated", "info")
        result = dict(zip(names, super().step(action), strict=True))
        if self.steps == self.at:
            if self.what == "raise":
                raise RuntimeError("the arm fell off")
            if self.what == "die":
                os._exit(7)
            if self.what == "hang":
                print(os.getpid(), flush=True)
                time.sleep(600)
            result[self.what] = self.value
        return tuple(result.values())


class Doors(gym.Env):
    """Door i pays i, but only two are open, which the observation does not show."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(4, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, self._info()

    def _info(self):
        self.open = self.np_random.permutation([1, 1, 0, 0]).astype(np.int8)
        return {"action_mask": self.open.copy()}

    def step(self, action):
        assert self.open[action - 1], "a masked action was taken"
        self.t += 1
        return 0, float(action), False, self.t == 3, self._info()


class Hostile(gym.Wrapper):
    """Valid, but it reuses every object that it returns and scribbles on what it is given."""

    def __init__(self, env):
        super().__init__(env)
        self.obs = np.zeros(env.observation_space.shape, env.observation_space.dtype)
        self.reward, self.flags, self.info = np.zeros(()), np.zeros(2, bool), {}
        self.received = []

    def _reused(self, obs, info):
        self.obs[...] = obs
        if "action_mask" in info:
            self.info.setdefault("action_mask", info["action_mask"])[:] = info["action_mask"]
        return self.obs, self.info

    def reset(self, *, seed=None, options=None):
        self.reward[...], self.flags[:] = 99, False
        return self._reused(*self.env.reset(seed=seed))

    def step(self, action):
        obs, self.reward[...], self.flags[0], self.flags[1], info = self.env.step(action)
        if isinstance(action, np.ndarray):
            self.received = [*self.received[-3:], action]
            for old in self.received:
                old[...] = 99
        obs, info = self._reused(obs, info)
        return obs, self.reward, self.flags[0, ...], self.flags[1, ...], info


def same_step(factory, count=2, kind=gym.vector.SyncVectorEnv, **settings):
    return kind([factory] * count, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP, **settings)
