"""Ready-made vector environments, whose copies cannot be reached one at a time."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from zoo.envs import anatomy, lasting, making, scoring
from zoo.envs.checking import StepChecker
from zoo.envs.pools import Outcome, Replayed, Script
from zoo.envs.spaces.actions import ActionCodec
from zoo.envs.wrapping import has_mask_method
from zoo.errors import EnvError, OptionError
from zoo.seam import Arrays
from zoo.settings.options import Options
from zoo.specs.distributions import best

Vector = VectorEnv[Any, Any, Any]
INSTEAD = "Pass the function that makes one environment, and n_envs."


def factory_of(vector: Vector) -> making.Factory | None:
    """What makes one of its environments. A vector's wrappers cannot go around a single one."""
    makers = getattr(vector, "env_fns", None) if vector is vector.unwrapped else None
    return makers[0] if makers else None


def check_options(vector: Vector, options: Options) -> None:
    if options.wrappers or options.frame_stack > 1 or options.atari:
        raise OptionError(
            "wrappers, frame_stack and atari cannot reach inside a ready-made vector environment. "
            "Wrap each environment before it goes in, or pass the id and n_envs."
        )
    envs = getattr(vector.unwrapped, "envs", ())
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise EnvError("The vector holds one environment twice. Make a new one for each place.")


def check(vector: Vector) -> None:
    """Refuses one that would give false transitions, or whose state would be lost."""
    inner = vector.unwrapped
    mode = getattr(inner, "autoreset_mode", vector.metadata.get("autoreset_mode"))
    if mode not in (AutoresetMode.SAME_STEP, AutoresetMode.SAME_STEP.value):
        raise EnvError(
            f"The vector environment's autoreset mode is {mode}, which gives false transitions "
            "here. Pass the environment's id and n_envs instead."
        )
    for name in anatomy.active_wrappers(vector):
        if name.startswith("Normalize"):
            raise EnvError(
                f"The statistics of a vector environment's {name} cannot be saved with the "
                "policy. Remove it: the options normalize_obs and normalize_reward do the same."
            )
    if envs := getattr(inner, "envs", None):
        _check_member(envs[0])
    elif factory := factory_of(inner):
        with factory() as env:
            _check_member(env)


def _check_member(env: making.Env) -> None:
    if lasting.holders(env):
        raise EnvError(
            "The environments in this vector have running statistics or a state_dict, which "
            f"cannot be saved from inside it. {INSTEAD}"
        )
    mask = making.reset(env, 0)[1].get("action_mask")
    if mask is None and has_mask_method(env):
        raise EnvError(f"action_masks() cannot be called inside this vector environment. {INSTEAD}")
    actions = ActionCodec(env.action_space)
    action = {"continuous": np.zeros((1, actions.continuous))}
    if actions.branches:
        action["discrete"] = best(actions.mask(mask)[None], actions.branches)
    obs, *_, info = env.step(actions.for_each(action)[0])
    kept = copy.deepcopy((obs, info.get("action_mask")))
    making.reset(env, 1)  # Gymnasium's vectors reset before they copy the last observation
    if not data_equivalence(kept, (obs, info.get("action_mask")), exact=True):
        raise EnvError(
            "The environment's reset overwrites what its step returned, so a vector environment "
            f"loses each episode's last observation. {INSTEAD}"
        )


def _info_of(infos: dict[str, Any], index: int) -> dict[str, Any]:
    """What we read of one environment's info, out of a vector environment's."""

    def row(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: row(x) for key, x in value.items() if not str(key).startswith("_")}
        return value[index]

    return {
        key: row(infos[key])
        for key in ("action_mask", "episode")
        if key in infos and (f"_{key}" not in infos or infos[f"_{key}"][index])
    }


class VectorPool:
    """A Gymnasium vector environment in same-step mode, which resets by itself."""

    seeds_episodes = False

    def __init__(self, vector: Vector, checker: StepChecker) -> None:
        self.vector, self.checker = vector, checker
        self.current: Arrays = {}

    def _read(self, obs: Any, infos: dict[str, Any]) -> Arrays:
        self.current = self.checker.observations.empty(self.vector.num_envs)
        for index, one in enumerate(iterate(self.vector.observation_space, obs)):
            self.checker.write(self.current, index, one, _info_of(infos, index))
        return {key: x.copy() for key, x in self.checker.checked(self.current).items()}

    def start(self, seeds: Sequence[int]) -> Arrays:
        return self._read(*self.vector.reset(seed=seeds[0]))

    def reset(self, index: int, seed: int | None) -> Arrays:
        return {key: x[index : index + 1] for key, x in self.current.items()}

    def step(self, action: Arrays) -> Outcome:
        obs, rewards, terminated, truncated, infos = self.vector.step(
            self.checker.actions.batched(action)
        )
        raw, reports = self._read(obs, infos), dict[int, scoring.Report]()
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        for index in np.flatnonzero(terminated | truncated).tolist():
            if "final_obs" not in infos:
                raise EnvError("The vector environment ended an episode with no info['final_obs'].")
            info = _info_of(infos.get("final_info", {}), index)
            self.checker.write(raw, index, infos["final_obs"][index], info, ended=True)
            if report := scoring.reported(info) or scoring.reported(_info_of(infos, index)):
                reports[index] = report
        reward = np.array([self.checker.reward(index, x) for index, x in enumerate(rewards)])
        return Outcome(self.checker.checked(raw), reward, terminated, truncated, reports)

    def replay(self, scripts: Sequence[Script]) -> list[Replayed]:
        """All the scripts run from the one seeded reset, so they are equally long."""
        self.start([script.seed for script in scripts])
        length, total = np.zeros(len(scripts), int), np.zeros(len(scripts))
        actions = {k: np.stack([x.actions[k] for x in scripts], 1) for k in scripts[0].actions}
        try:
            for row in zip(*actions.values(), strict=True):
                outcome = self.step(dict(zip(actions, row, strict=True)))
                going = ~(outcome.terminated | outcome.truncated)
                length, total = going * (length + 1), going * (total + outcome.reward)
        except Exception:
            length[:] = -1
        return [Replayed(self.reset(i, None), length[i], total[i], 0.0) for i in range(len(total))]

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        raise EnvError(f"The copies in this vector environment cannot be reached. {INSTEAD}")

    def close(self) -> None:
        """It is the user's."""
