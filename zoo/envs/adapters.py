"""Adapts a Stable-Baselines3 VecEnv to Gymnasium's vector environment interface."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from zoo.errors import EnvError


def as_vector(env: Any) -> Any:
    """Wrap a Stable-Baselines3 VecEnv. Anything else is returned unchanged."""
    if any(kind.__name__ == "VecEnv" for kind in type(env).__mro__):
        return FromVecEnv(env)
    return env


class FromVecEnv(VectorEnv[Any, Any, Any]):
    def __init__(self, vec_env: Any) -> None:
        self.vec_env, self.num_envs, self.render_mode = vec_env, vec_env.num_envs, None
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = vec_env.observation_space
        self.single_action_space = vec_env.action_space
        self.observation_space = batch_space(vec_env.observation_space, self.num_envs)
        self.action_space = batch_space(vec_env.action_space, self.num_envs)
        layer = vec_env
        while layer is not None:
            if type(layer).__name__ == "VecNormalize":
                raise EnvError(
                    "The statistics of VecNormalize cannot be saved with the policy. Remove it: "
                    "the options normalize_obs and normalize_reward do the same."
                )
            layer = vars(layer).get("venv")
        self.has_masks = vec_env.has_attr("action_masks")

    def _masks(self) -> dict[str, Any]:
        return {"action_mask": self.vec_env.env_method("action_masks")} if self.has_masks else {}

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.vec_env.seed(seed)
        return self.vec_env.reset(), self._masks()

    def step(self, actions: Any) -> Any:
        obs, rewards, ended, infos = self.vec_env.step(actions)
        if "action_mask" in infos[0] and not self.has_masks:
            raise EnvError(
                "A VecEnv loses the mask that reset gives in its info. Give the environment an "
                "action_masks() method, or pass the function that makes one environment."
            )
        truncated = ended & np.array([bool(info.get("TimeLimit.truncated")) for info in infos])
        # A VecEnv returns the step's info, even where it has auto-reset after the step.
        found = self._masks() | {"final_info": infos}
        if ended.any():
            found["final_obs"] = [info.get("terminal_observation") for info in infos]
        return obs, rewards, ended & ~truncated, truncated, found

    def call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        return self.vec_env.env_method(name, *arguments, **keywords)

    def get_attr(self, name: str) -> Any:
        return self.vec_env.get_attr(name)

    def set_attr(self, name: str, values: list[Any]) -> None:
        """VecEnv.set_attr would write to the outermost wrapper, where nothing reads the value."""
        for index, value in enumerate(values):
            self.vec_env.env_method("set_wrapper_attr", name, value, indices=index)
