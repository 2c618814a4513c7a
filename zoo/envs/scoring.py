"""An episode's true return, where it differs from the sum of the rewards that the agent sees."""

from typing import Any, Literal

import gymnasium as gym
import numpy as np

from zoo.envs.anatomy import RECORDERS, layers
from zoo.envs.making import Env

# A return and a length, or "unsure" if a statistics wrapper did not report the episode's end.
Report = tuple[float, int] | Literal["unsure"]


def reported(info: Any) -> tuple[float, int] | None:
    """The return and length in info["episode"], as Gymnasium and Stable-Baselines3 write them."""
    if "episode" not in info:
        return None
    try:
        episode = info["episode"]
        return float(np.asarray(episode["r"]).item()), int(np.asarray(episode.get("l", 0)).item())
    except (KeyError, IndexError, TypeError, ValueError, AttributeError):
        return None  # many environments keep the episode's number under that key


class Meter(gym.Wrapper[Any, Any, Any, Any]):
    """Inserts itself directly under another wrapper, and records the rewards and resets there."""

    def __init__(self, above: gym.Wrapper[Any, Any, Any, Any]) -> None:
        super().__init__(above.env)
        above.env = self
        self.episodes, self.total = 0, 0.0
        self.report: tuple[float, int] | None = None

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    def reset(self, **keywords: Any) -> Any:
        self.episodes, self.total, self.report = self.episodes + 1, 0.0, None
        return self.env.reset(**keywords)

    def step(self, action: Any) -> Any:
        result = _, reward, _, _, info = self.env.step(action)
        self.total += float(np.asarray(reward).sum())
        self.report = reported(info)
        return result


class Scorer:
    def __init__(self, env: Env) -> None:
        self.env = env
        scalers = [x for x in layers(env) if isinstance(x, gym.wrappers.NormalizeReward)]
        recorders = [x for x in layers(env) if type(x).__name__ in RECORDERS]
        self.unscaled = Meter(scalers[-1]) if scalers else None
        self.recorded = Meter(recorders[-1]) if recorders else None
        self.episodes = 0

    def report(self, info: Any) -> Report | None:
        """Call at an episode's end. A length of 0 means the caller should use its step count."""
        found = reported(info)
        if self.recorded is not None:
            self.episodes = self.recorded.episodes
            if found is None:
                return "unsure"
        if self.unscaled is not None:
            return self.unscaled.report or (self.unscaled.total, 0)
        return found

    def went_on(self) -> bool:
        """After "unsure" and a reset: whether the game is still the same, as after a lost life."""
        return self.recorded is not None and self.recorded.episodes == self.episodes

    def detach(self) -> None:
        for layer in list(layers(self.env))[-2::-1]:
            if layer.env in (self.unscaled, self.recorded):
                layer.env = layer.env.env
