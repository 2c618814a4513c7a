"""`vec_env="envpool"`: EnvPool's implementation of a Gymnasium task, as a vector environment."""

import warnings
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from zoo.envs import making
from zoo.envs.survey import Facts
from zoo.errors import EnvError, OptionError, suggest
from zoo.settings.options import Options
from zoo.system import machine
from zoo.system.extras import needs

BOOKKEEPING = ("env_id", "players", "elapsed_step", "terminated", "reward")  # not the task's info
IN_THE_ID = {"continuous", "hardcore", "is_slippery", "map_name", "natural", "sab"}
INSTEAD = "Leave vec_env out, or pass a pool that you made with envpool.make."


def arguments_for(env_id: str | None, options: Options) -> dict[str, Any]:
    """The `envpool.make` arguments that give the same task. Raises if EnvPool cannot give it."""
    if env_id is None:
        raise OptionError(f"vec_env is envpool, which needs the environment's id. {INSTEAD}")
    asked = {
        "env_kwargs": options.env_kwargs,
        "wrappers": options.wrappers,
        "frame_stack": options.frame_stack > 1 and not options.atari,
        "frame_padding": options.frame_padding != Options().frame_padding,
        "atari_life_loss": options.atari and options.atari_life_loss,
        "atari_fire": options.atari and options.atari_fire,
    }
    if unmet := [name for name, is_set in asked.items() if is_set]:
        raise OptionError(f"{unmet[0]} cannot reach inside EnvPool's environments. {INSTEAD}")
    spec = making.registered(env_id.rpartition(":")[2])
    arguments: dict[str, Any] = {"task_id": spec.id if spec else env_id}
    if spec and options.atari and "game" in spec.kwargs:
        arguments = {
            "task_id": spec.kwargs["game"].title().replace("_", "") + "-v5",
            "stack_num": options.frame_stack,
            "img_height": options.atari_size,
            "img_width": options.atari_size,
            "repeat_action_probability": spec.kwargs["repeat_action_probability"],
            "use_fire_reset": False,
        }
    elif spec and making.is_stock(making.find(env_id)):
        if changed := spec.kwargs.keys() - IN_THE_ID:
            raise OptionError(
                f"{env_id} is registered with {min(changed)}, which cannot reach inside EnvPool's "
                f"environments. {INSTEAD}"
            )
        arguments["max_episode_steps"] = spec.max_episode_steps or 2**31 - 1
    known = needs("envpool", "envpool").list_all_envs()
    if arguments["task_id"] not in known or not making.is_stock(making.find(env_id)):
        others = [x for x in known if x != arguments["task_id"] and making.registered(x)]
        raise EnvError(f"EnvPool has no {env_id}.{suggest(env_id, others)} {INSTEAD}")
    return arguments


class FromEnvPool(VectorEnv[Any, Any, Any]):
    """A seeded EnvPool that auto-resets in the same step, so that every step is a transition."""

    def __init__(self, arguments: dict[str, Any], count: int, facts: Facts) -> None:
        self.envpool, self.pool = needs("envpool", "envpool"), None
        threads = 1 if machine.is_worker() else min(machine.cores(), count)
        self.arguments = arguments | {"num_envs": count, "num_threads": threads}
        self.num_envs, self.metadata = count, {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = facts.observation_space
        self.single_action_space = facts.action_space
        self.observation_space = batch_space(facts.observation_space, count)
        self.action_space = batch_space(facts.action_space, count)
        with warnings.catch_warnings(action="ignore"):  # its bounds are float64
            theirs = self.envpool.make_spec(**self.arguments).gymnasium_observation_space
        ours = facts.observation_space
        has_axis = theirs.shape == (1, *(ours.shape or ()))  # a stack of one frame
        self.shape = (-1, *(ours.shape or ())) if has_axis else None
        if type(theirs) is not type(ours) or not (has_axis or theirs.shape == ours.shape):
            raise EnvError(f"EnvPool's {facts.name} observes {theirs}, not {ours}. {INSTEAD}")

    def _own(self, obs: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        kept = {key: x for key, x in info.items() if key not in BOOKKEEPING}
        return obs if self.shape is None else obs.reshape(self.shape), kept

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """EnvPool takes a seed only when it is made, and gives copy i that seed plus i."""
        self.close_extras()
        with warnings.catch_warnings(action="ignore"):
            self.pool = self.envpool.make_gymnasium(**self.arguments, seed=seed % 2**30)
            return self._own(*self.pool.reset())

    def step(self, actions: Any) -> Any:
        assert self.pool is not None
        obs, rewards, terminated, truncated, info = self.pool.step(actions)
        obs, info = self._own(obs, info)
        ended = np.flatnonzero(terminated | truncated)
        if len(ended):
            info["final_obs"], obs = obs, obs.copy()
            obs[ended] = self._own(*self.pool.reset(ended))[0]
        return obs, rewards, terminated, truncated, info

    def close_extras(self, **keywords: Any) -> None:
        if self.pool is not None:
            self.pool.close()
