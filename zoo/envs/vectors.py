"""Which ready-made vector environments give true transitions."""

import copy
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv

from zoo.envs import making
from zoo.envs.spaces.actions import ActionCodec
from zoo.errors import EnvError, OptionError
from zoo.settings.options import Options
from zoo.specs.distributions import best

Vector = VectorEnv[Any, Any, Any]


def factory_of(vector: Vector) -> making.Factory | None:
    """What makes one of its environments. A vector's wrappers cannot go around a single one."""
    makers = getattr(vector, "env_fns", None) if vector is vector.unwrapped else None
    return makers[0] if makers else None


def check(vector: Vector, options: Options) -> None:
    inner = vector.unwrapped
    mode = getattr(inner, "autoreset_mode", vector.metadata.get("autoreset_mode"))
    if mode not in (AutoresetMode.SAME_STEP, AutoresetMode.SAME_STEP.value):
        raise EnvError(
            f"The vector environment's autoreset mode is {mode}, which gives false transitions "
            "here. Make it with autoreset_mode=gymnasium.vector.AutoresetMode.SAME_STEP, or "
            "pass the environment's id and n_envs."
        )
    if options.wrappers or options.frame_stack > 1 or options.atari:
        raise OptionError(
            "wrappers, frame_stack and atari cannot reach inside a ready-made vector environment. "
            "Wrap each environment before it goes in, or pass the id and n_envs."
        )
    if envs := getattr(inner, "envs", None):
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            raise EnvError("The vector holds one environment twice. Make a new one for each place.")
        _check_last_observation(envs[0])
    elif factory := factory_of(inner):
        with factory() as env:
            _check_last_observation(env)


def _check_last_observation(env: making.Env) -> None:
    """Gymnasium's vectors reset before they copy an episode's last observation."""
    actions, mask = ActionCodec(env.action_space), making.reset(env, 0)[1].get("action_mask")
    action = {"continuous": np.zeros((1, actions.continuous))}
    if actions.branches:
        action["discrete"] = best(actions.mask(mask)[None], actions.branches)
    obs, *_, info = env.step(actions.for_each(action)[0])
    kept = copy.deepcopy((obs, info.get("action_mask")))
    making.reset(env, 1)
    if not data_equivalence(kept, (obs, info.get("action_mask")), exact=True):
        raise EnvError(
            "The environment's reset overwrites what its step returned, so a vector environment "
            "loses each episode's last observation. Return copies, or pass the function that makes "
            "one environment, and n_envs."
        )
