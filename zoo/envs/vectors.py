"""Ready-made vector environments, whose copies cannot be reached one at a time."""

import copy
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from zoo.envs import anatomy, goals, infos, lasting, making, scoring
from zoo.envs.changes import Request
from zoo.envs.checking import StepChecker
from zoo.envs.pools import Ending, Outcome, Replayed, Script
from zoo.envs.randomness import PrivateGlobals
from zoo.envs.spaces.actions import ActionCodec
from zoo.envs.wrapping import has_mask_method
from zoo.errors import EnvError, OptionError, ZooWarning
from zoo.seam import Array, Arrays, State
from zoo.settings.options import Options
from zoo.specs.distributions import best

Vector = VectorEnv[Any, Any, Any]
VECTOR_ARGUMENTS = ("num_envs", "vectorization_mode", "vector_kwargs")
ALWAYS_TRACKED = (infos.SUCCESS, "final_info")
INSTEAD = "Pass the function that makes one environment, and n_envs."


def factory_of(vector: Vector) -> making.Factory | None:
    """A factory for one of its environments. Vector wrappers cannot be applied to a single one."""
    if vector is not vector.unwrapped:
        return None
    if makers := getattr(vector, "env_fns", None):
        return makers[0]
    spec = vector.spec
    if isinstance(spec, EnvSpec) and type(vector).__module__.startswith("gymnasium."):
        keywords = {key: x for key, x in spec.kwargs.items() if key not in VECTOR_ARGUMENTS}
        return partial(gym.make, spec.id, **keywords)
    return None


def autoreset_mode(vector: Vector) -> AutoresetMode:
    """Gymnasium's default is the next step."""
    declared = vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(vector.unwrapped, "autoreset_mode", declared))


def check_options(vector: Vector, options: Options) -> None:
    is_open = type(vector) is gym.vector.SyncVectorEnv  # its instances are stepped one by one
    if options.wrappers or options.atari or (options.frame_stack > 1 and not is_open):
        raise OptionError(
            "wrappers, frame_stack and atari cannot reach inside a ready-made vector environment. "
            "Wrap each environment before it goes in, or pass the id and n_envs."
        )
    if options.vec_env not in ("auto", "sync"):
        message = f"vec_env={options.vec_env} has no effect on a ready-made vector environment."
        warnings.warn(f"{message} Pass the id and n_envs instead.", ZooWarning, stacklevel=1)
    envs = getattr(vector.unwrapped, "envs", ())
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise EnvError("The vector holds one environment twice. Make a new one for each place.")


def check(vector: Vector) -> None:
    """Reject a vector environment that would give wrong transitions, or lose state on resume."""
    inner = vector.unwrapped
    if getattr(inner, "is_async", False):  # EnvPool's name for it
        raise EnvError(
            "This pool steps only some of its environments at a time. Make it without batch_size."
        )
    mode = autoreset_mode(vector)
    if mode is AutoresetMode.DISABLED:
        raise EnvError(
            "The vector environment does not reset by itself. Make it with another "
            "autoreset_mode, or pass the environment's id and n_envs."
        )
    for name in anatomy.active_wrappers(vector):
        if name.startswith("Normalize"):
            raise EnvError(
                f"The statistics of a vector environment's {name} cannot be saved with the "
                "policy. Remove it: the options normalize_obs and normalize_reward do the same."
            )
    if envs := getattr(inner, "envs", None):
        _check_member(envs[0], mode)
    elif factory := factory_of(inner):
        with factory() as env:
            _check_member(env, mode)


def _check_member(env: making.Env, mode: AutoresetMode) -> None:
    if lasting.holders(env):
        raise EnvError(
            "The environments in this vector have running statistics or a state_dict, which "
            f"cannot be saved from inside it. {INSTEAD}"
        )
    mask = making.reset(env, 0)[1].get("action_mask")
    if mask is None and has_mask_method(env):
        raise EnvError(f"action_masks() cannot be called inside this vector environment. {INSTEAD}")
    if mode is AutoresetMode.NEXT_STEP:
        return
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


def _info_of(found: dict[str, Any], index: int) -> dict[str, Any]:
    """What we read of one environment's info on every step."""
    keys = ("action_mask", "_action_mask", "episode", "_episode")
    return infos.row_of({key: found[key] for key in keys if key in found}, index)


class VectorPool:
    """A Gymnasium vector environment, which resets by itself: in the same step, or in the next."""

    seeds_episodes = False

    def __init__(self, vector: Vector, checker: StepChecker, is_ours: bool = False) -> None:
        self.is_ours = is_ours
        self.vector, self.checker, self.count = vector, checker, vector.num_envs
        self.resets_late = autoreset_mode(vector) is AutoresetMode.NEXT_STEP
        self.current: Arrays = {}
        self.latest: dict[str, Any] = {}  # the latest step's info
        self.tracked = {name.partition(".")[0] for name in (*checker.logged, *ALWAYS_TRACKED)}
        self.tracked |= {*checker.logged, *(f"_{name}" for name in self.tracked)}
        self.noted: list[dict[Any, Any]] = []  # each episode's last values of those keys
        self.judge: goals.Judge | None = None  # with a spare copy, made when first needed

    def _read(self, obs: Any, found: dict[str, Any], last: Array) -> Arrays:
        """`last` says which observations end an episode."""
        checker = self.checker
        raw = checker.observations.empty(self.count)
        if "action_mask" in found or checker.observations.mask_size:
            for index, one in enumerate(iterate(self.vector.observation_space, obs)):
                checker.write(raw, index, one, _info_of(found, index), last[index])
        else:
            checker.observations.write(raw, slice(None), obs, (self.count,))
        self.current = checker.checked(raw)
        return self.current

    def start(self, seeds: Sequence[int]) -> Arrays:
        obs, found = self.vector.reset(seed=seeds[0])
        self.noted = [infos.row_of(found, index) for index in range(self.count)]
        return {k: x.copy() for k, x in self._read(obs, found, np.zeros(self.count, bool)).items()}

    def reset(self, index: int, seed: int | None) -> Arrays:
        return {key: x[index : index + 1] for key, x in self.current.items()}

    def step(self, action: Arrays) -> Outcome:
        obs, rewards, terminated, truncated, found = self.vector.step(
            self.checker.actions.batched(action)
        )
        self.latest = found
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        ended = terminated | truncated
        raw = self._read(obs, found, ended & self.resets_late)
        if not self.resets_late and ended.any():
            raw = self._with_last_observations(raw, found, ended)
        endings = {index: self._ending(index) for index in ended.nonzero()[0].tolist()}
        if tracked := {key: found[key] for key in self.tracked if key in found}:
            for index in (~ended).nonzero()[0].tolist():
                self.noted[index] |= infos.copied(infos.of_step(tracked, index))
        return Outcome(raw, self.checker.rewards(rewards), terminated, truncated, endings)

    def _ending(self, index: int) -> Ending:
        last = infos.of_step(self.latest, index)
        noted, self.noted[index] = self.noted[index] | last, {}
        report = scoring.reported(last) or scoring.reported(_info_of(self.latest, index))
        return Ending(report, infos.numbers_in(noted, self.checker.logged))

    def infos(self) -> list[dict[str, Any]]:
        return [infos.copied(infos.of_step(self.latest, index)) for index in range(self.count)]

    def _with_last_observations(self, first: Arrays, found: dict[str, Any], ended: Array) -> Arrays:
        if "final_obs" not in found:
            raise EnvError("The vector environment ended an episode with no info['final_obs'].")
        raw = {key: x.copy() for key, x in first.items()}
        for index in np.flatnonzero(ended).tolist():
            info = infos.of_step(found, index)
            self.checker.write(raw, index, found["final_obs"][index], info, ended=True)
        return self.checker.checked(raw)

    def replay(self, scripts: Sequence[Script]) -> list[Replayed]:
        """All the scripts run from the one seeded reset, so they are equally long."""
        self.start([script.seed for script in scripts])
        length, total = np.zeros(self.count, int), np.zeros(self.count)
        actions = {k: np.stack([x.actions[k] for x in scripts], 1) for k in scripts[0].actions}
        try:
            for row in zip(*actions.values(), strict=True):
                outcome = self.step(dict(zip(actions, row, strict=True)))
                going = ~(outcome.terminated | outcome.truncated)
                length, total = going * (length + 1), going * (total + outcome.reward)
                length -= ~going & self.resets_late  # as the collector counts the step of a reset
            known: list[int | None] = length.tolist()
        except Exception:
            known = [None] * self.count
        return [Replayed(self.reset(i, None), known[i], total[i], 0.0) for i in range(self.count)]

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        if method == "latest_goal_info":
            return goals.info_text(infos.of_step(self.latest, index))
        if method == "judge" and (factory := factory_of(self.vector)):
            if self.judge is None:
                with PrivateGlobals(0):
                    self.judge = goals.Judge(factory())
            return self.judge(*arguments)
        raise EnvError(f"The copies in this vector environment cannot be reached. {INSTEAD}")

    def reach(self, request: Request) -> list[tuple[Any, State]]:
        """Delegate to the vector's own methods, which do not report what has changed."""
        method = {"call": "call", "get": "get_attr", "set": "set_attr"}[request.verb]
        if not hasattr(self.vector.unwrapped, method):
            raise EnvError(f"The copies in this vector environment cannot be reached. {INSTEAD}")
        arguments = request.arguments
        if request.verb == "set":  # Gymnasium reads a list as one value per environment
            arguments = ([copy.deepcopy(arguments[0]) for _ in range(self.count)],)
        found = getattr(self.vector.unwrapped, method)(request.name, *arguments, **request.keywords)
        return [(answer, {}) for answer in found or [None] * self.count]

    def close(self) -> None:
        if self.is_ours:
            self.vector.close()
        if self.judge:
            self.judge.env.close()
