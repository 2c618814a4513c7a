"""Several environments stepped together: here, in subprocesses, or as a ready-made vector.

A pool's `step` returns the true next observation even where an episode ends; `reset` follows.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import iterate

from zoo.envs.making import Env, explain_bad_step, reset
from zoo.envs.reader import Reader
from zoo.errors import EnvError, SpaceError, describe
from zoo.seam import Array, Arrays
from zoo.system.remote import Remote

LENGTH = "length"


class Outcome(NamedTuple):
    obs: Arrays  # raw [N, ...]
    reward: Array
    terminated: Array
    truncated: Array


class Pool(Protocol):
    seeds_episodes: bool  # whether any reset can take a seed, or only the first

    def start(self, seeds: Sequence[int]) -> Arrays:
        """Reset all the environments."""

    def reset(self, index: int, seed: int | None) -> Arrays:
        """The first observation [1, ...] of one environment's next episode."""

    def step(self, action: Arrays) -> Outcome: ...

    def replay(self, seeds: Sequence[int], actions: Arrays, ages: Sequence[int]) -> Arrays:
        """Reset each environment, give it the last `age` of its actions [T, N, ...], and look.

        With the observations comes the LENGTH of each episode in progress: -1 after an exception.
        """

    def close(self) -> None: ...


def join(parts: Sequence[Arrays]) -> Arrays:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


class LocalPool:
    seeds_episodes = True

    def __init__(
        self,
        make: Callable[[], Env],
        count: int,
        reader: Reader,
        release: Callable[[Env], None] = lambda env: env.close(),
    ) -> None:
        self.envs: list[Env] = []
        self.reader, self.release = reader, release
        try:
            for _ in range(count):
                self.envs.append(make())
        except BaseException:
            self.close()
            raise

    def start(self, seeds: Sequence[int]) -> Arrays:
        return join([self.reset(index, seed) for index, seed in enumerate(seeds)])

    def reset(self, index: int, seed: int | None) -> Arrays:
        raw = self.reader.observations.empty(len(self.envs))
        self.reader.write(raw, index, *reset(self.envs[index], seed))
        return self.reader.checked({key: x[index : index + 1] for key, x in raw.items()}, index)

    def _step_one(self, raw: Arrays, index: int, action: Any) -> tuple[float, bool, bool]:
        try:
            obs, reward, terminated, truncated, info = self.envs[index].step(action)
        except SpaceError as error:  # from under the frame stack
            raise self.reader.located(index, error) from None
        except (ValueError, TypeError) as error:
            explain_bad_step(error)
            raise
        terminated, truncated = bool(terminated), bool(truncated)
        self.reader.write(raw, index, obs, info, terminated or truncated)
        return self.reader.reward(index, reward), terminated, truncated

    def step(self, action: Arrays) -> Outcome:
        count = len(self.envs)
        raw, reward = self.reader.observations.empty(count), np.empty(count)
        terminated, truncated = np.empty(count, bool), np.empty(count, bool)
        for i, own in enumerate(self.reader.actions.for_each(action)):
            reward[i], terminated[i], truncated[i] = self._step_one(raw, i, own)
        return Outcome(self.reader.checked(raw), reward, terminated, truncated)

    def replay(self, seeds: Sequence[int], actions: Arrays, ages: Sequence[int]) -> Arrays:
        raw, length = self.start(seeds), np.zeros(len(ages), int)
        for index in np.flatnonzero(ages).tolist():
            own = {key: x[-ages[index] :, index] for key, x in actions.items()}
            try:
                for action in self.reader.actions.for_each(own):
                    length[index] += 1
                    if any(self._step_one(raw, index, action)[1:]):
                        self.reader.write(raw, index, *reset(self.envs[index], None))
                        length[index] = 0
            except Exception:  # in another deal, say, the saved moves may be illegal
                length[index] = -1
        return raw | {LENGTH: length}

    def close(self) -> None:
        while self.envs:
            self.release(self.envs.pop())


class SubprocessPool:
    """A process for each environment."""

    seeds_episodes = True

    def __init__(self, make: Callable[[], Env], count: int, reader: Reader) -> None:
        self.workers: list[Remote] = []
        for index in range(count):
            own = copy.copy(reader)
            own.first = index
            try:
                self.workers.append(Remote(f"Environment {index}", LocalPool, make, 1, own))
            except Exception as error:
                self.close()
                raise EnvError(
                    f"The environment cannot be started in a subprocess: {describe(error)}. "
                    "Pass its id or class, or set vec_env to sync."
                ) from error

    def _all(self, method: str, arguments: Callable[[int], tuple[Any, ...]]) -> list[Any]:
        for index, worker in enumerate(self.workers):
            worker.send(method, *arguments(index))
        return [worker.receive() for worker in self.workers]

    def start(self, seeds: Sequence[int]) -> Arrays:
        return join(self._all("start", lambda i: (seeds[i : i + 1],)))

    def reset(self, index: int, seed: int | None) -> Arrays:
        return self.workers[index].call("reset", 0, seed)

    def step(self, action: Arrays) -> Outcome:
        outcomes = self._all("step", lambda i: ({key: x[i : i + 1] for key, x in action.items()},))
        obs, *others = zip(*outcomes, strict=True)
        return Outcome(join(obs), *map(np.concatenate, others))

    def replay(self, seeds: Sequence[int], actions: Arrays, ages: Sequence[int]) -> Arrays:
        def own(i: int) -> tuple[Any, ...]:
            return (
                seeds[i : i + 1],
                {k: x[:, i : i + 1] for k, x in actions.items()},
                ages[i : i + 1],
            )

        return join(self._all("replay", own))

    def close(self) -> None:
        for worker in self.workers:
            worker.close()


def _info_of(infos: dict[str, Any], index: int) -> dict[str, Any]:
    """One environment's action mask, out of a vector environment's infos."""

    def row(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: row(x) for key, x in value.items() if not str(key).startswith("_")}
        return value[index]

    given = "action_mask" in infos and ("_action_mask" not in infos or infos["_action_mask"][index])
    return {"action_mask": row(infos["action_mask"])} if given else {}


class VectorPool:
    """A Gymnasium vector environment in same-step mode, which resets by itself."""

    seeds_episodes = False

    def __init__(self, vector: VectorEnv[Any, Any, Any], reader: Reader) -> None:
        self.vector, self.reader = vector, reader
        self.current: Arrays = {}

    def _read(self, obs: Any, infos: dict[str, Any]) -> Arrays:
        self.current = self.reader.observations.empty(self.vector.num_envs)
        for index, one in enumerate(iterate(self.vector.observation_space, obs)):
            self.reader.write(self.current, index, one, _info_of(infos, index))
        return {key: x.copy() for key, x in self.reader.checked(self.current).items()}

    def start(self, seeds: Sequence[int]) -> Arrays:
        return self._read(*self.vector.reset(seed=seeds[0]))

    def reset(self, index: int, seed: int | None) -> Arrays:
        return {key: x[index : index + 1] for key, x in self.current.items()}

    def step(self, action: Arrays) -> Outcome:
        obs, rewards, terminated, truncated, infos = self.vector.step(
            self.reader.actions.batched(action)
        )
        raw = self._read(obs, infos)
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        for index in np.flatnonzero(terminated | truncated).tolist():
            if "final_obs" not in infos:
                raise EnvError("The vector environment ended an episode with no info['final_obs'].")
            info = _info_of(infos.get("final_info", {}), index)
            self.reader.write(raw, index, infos["final_obs"][index], info, ended=True)
        reward = np.array([self.reader.reward(index, value) for index, value in enumerate(rewards)])
        return Outcome(self.reader.checked(raw), reward, terminated, truncated)

    def replay(self, seeds: Sequence[int], actions: Arrays, ages: Sequence[int]) -> Arrays:
        self.start(seeds)
        length = np.zeros(len(ages), int)
        try:
            for t in range(-ages[0], 0):
                outcome = self.step({key: x[t] for key, x in actions.items()})
                length = np.where(outcome.terminated | outcome.truncated, 0, length + 1)
        except Exception:
            length[:] = -1
        return {key: x.copy() for key, x in self.current.items()} | {LENGTH: length}

    def close(self) -> None:
        """It is the user's."""
