"""Atari's preprocessing."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import AtariPreprocessing, RecordEpisodeStatistics

from zoo.envs.making import Env
from zoo.errors import OptionError
from zoo.settings.options import Options
from zoo.system.importing import import_installed

FRAMES_A_STEP = 4
NOOP, FIRE, MOVE = 0, 1, 2


def preprocess(env: Env, options: Options) -> Env:
    if getattr(env.unwrapped, "_frameskip", None) != 1:
        raise OptionError(
            "Atari's preprocessing needs an ALE game with frameskip=1, as it skips frames itself. "
            "Make the game so, or set atari to false."
        )
    import_installed("cv2").setNumThreads(0)
    screen: Env = gym.Wrapper(env)  # the preprocessing takes the screen's size from the space
    screen.observation_space = spaces.Box(
        0, 255, env.get_wrapper_attr("ale").getScreenDims(), np.uint8
    )
    env = AtariPreprocessing(screen, frame_skip=FRAMES_A_STEP, screen_size=options.atari_size)
    if options.atari_life_loss:
        env = EndsWithLife(RecordEpisodeStatistics(env))  # scores are still those of whole games
    if options.atari_fire and env.get_wrapper_attr("get_action_meanings")()[FIRE] == "FIRE":
        env = FiresFirst(env)
    return env


class EndsWithLife(gym.Wrapper[Any, Any, Any, Any]):
    """A lost life terminates the episode, and an unseeded reset continues the same game."""

    lives, lost_life = 0, False

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.lost_life = 0 < info["lives"] < self.lives and not (terminated or truncated)
        self.lives = info["lives"]
        return obs, reward, terminated or self.lost_life, truncated, info

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        goes_on, self.lost_life = self.lost_life and seed is None, False
        if goes_on:
            obs, _, terminated, truncated, info = self.env.step(NOOP)
            goes_on = not (terminated or truncated)
        if not goes_on:
            obs, info = self.env.reset(seed=seed, options=options)
        self.lives = info["lives"]
        return obs, info


class FiresFirst(gym.Wrapper[Any, Any, Any, Any]):
    """Some games wait for FIRE, and some for a move after it."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        obs, info = self.env.reset(seed=seed, options=options)
        for action in (FIRE, MOVE):
            obs, _, terminated, truncated, info = self.env.step(action)
            if terminated or truncated:
                obs, info = self.env.reset(seed=seed, options=options)
        return obs, info
