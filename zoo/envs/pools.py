"""Several environments stepped together, in this process or in subprocesses.

A pool's `step` returns the true next observation even where an episode ends; `reset` follows.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import psutil

from zoo.envs import goals, making
from zoo.envs.checking import StepChecker
from zoo.envs.managed import ManagedEnv
from zoo.envs.scoring import Report
from zoo.errors import OptionError, SpaceError
from zoo.seam import Array, Arrays, State
from zoo.system.machine import free_memory
from zoo.system.remote import Remote

HEAVY = 2**23  # bytes; less than this cannot be told from noise


class Outcome(NamedTuple):
    obs: Arrays  # raw [N, ...]
    reward: Array
    terminated: Array
    truncated: Array
    reports: dict[int, Report]  # of the episodes that ended and have one


class Script(NamedTuple):
    """How one environment got to where it was."""

    seed: int
    state: State  # what outlives a reset, as it was before the seeded one
    actions: Arrays  # [T, ...]; empty if there were none
    its_own: bool = False  # this very object took them, and has been evaluated on since


class Replayed(NamedTuple):
    obs: Arrays  # raw [1, ...]
    length: int | None  # of the episode in progress; None after an exception
    total: float  # its rewards so far
    last_total: float  # those of the episode before it


class Pool(Protocol):
    seeds_episodes: bool  # whether any reset can take a seed, or only the first
    resets_late: bool  # whether the step after an episode's end is its reset, and no transition

    def start(self, seeds: Sequence[int]) -> Arrays:
        """Reset all the environments."""

    def reset(self, index: int, seed: int | None) -> Arrays:
        """The first observation [1, ...] of one environment's next episode."""

    def step(self, action: Arrays) -> Outcome: ...

    def replay(self, scripts: Sequence[Script]) -> list[Replayed]: ...

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        """A method of one `ManagedEnv`."""

    def close(self) -> None: ...


def join(parts: Sequence[Arrays]) -> Arrays:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _resident() -> int:
    return int(psutil.Process().memory_info().rss)


def _check_room(each: int, more: int) -> None:
    if each > HEAVY and each * more > (free := free_memory()):
        raise OptionError(
            f"Each copy of the environment takes {each / 2**20:,.0f} MiB, so {more:,} more would "
            f"not fit in the {free / 2**30:.1f} GiB that is free. Lower n_envs."
        )


class LocalPool:
    seeds_episodes, resets_late = True, False

    def __init__(self, makers: Sequence[Callable[[], ManagedEnv]], checker: StepChecker) -> None:
        self.envs: list[ManagedEnv] = []
        self.checker, self.reports = checker, dict[int, Report]()
        try:
            for make in makers:
                before = _resident() if len(self.envs) == 1 else None
                self.envs.append(make())
                if before is not None:  # the first has loaded whatever they share
                    _check_room(_resident() - before, len(makers) - 2)
        except BaseException:
            self.close()
            raise

    def start(self, seeds: Sequence[int]) -> Arrays:
        return join([self.reset(index, seed) for index, seed in enumerate(seeds)])

    def reset(self, index: int, seed: int | None) -> Arrays:
        raw = self.checker.observations.empty(len(self.envs))
        self.checker.write(raw, index, *self.envs[index].reset(seed))
        return self.checker.checked({key: x[index : index + 1] for key, x in raw.items()}, index)

    def _step_one(self, raw: Arrays, index: int, action: Any) -> tuple[float, bool, bool]:
        env = self.envs[index]
        try:
            obs, reward, terminated, truncated, info = env.step(action)
        except SpaceError as error:  # from under the frame stack
            raise self.checker.located(index, error) from None
        except (ValueError, TypeError) as error:
            making.explain_bad_step(error)
            raise
        terminated, truncated = bool(terminated), bool(truncated)
        ended = terminated or truncated
        self.checker.write(raw, index, obs, info, ended)
        if ended and (report := env.scorer.report(info)):
            self.reports[index] = report
        if env.has_goals:
            env.goal_info = goals.info_text(info)
        return self.checker.reward(index, reward), terminated, truncated

    def step(self, action: Arrays) -> Outcome:
        count, self.reports = len(self.envs), {}
        raw, reward = self.checker.observations.empty(count), np.empty(count)
        terminated, truncated = np.empty(count, bool), np.empty(count, bool)
        for i, own in enumerate(self.checker.actions.for_each(action)):
            reward[i], terminated[i], truncated[i] = self._step_one(raw, i, own)
        return Outcome(self.checker.checked(raw), reward, terminated, truncated, self.reports)

    def replay(self, scripts: Sequence[Script]) -> list[Replayed]:
        return [self._replay_one(index, script) for index, script in enumerate(scripts)]

    def _replay_one(self, index: int, script: Script) -> Replayed:
        env, raw = self.envs[index], self.checker.observations.empty(len(self.envs))
        length, total, last_total, failed = 0, 0.0, 0.0, False
        with env.rewound(script.state, script.its_own):
            self.checker.write(raw, index, *env.reset(script.seed))
            actions = self.checker.actions.for_each(script.actions) if script.actions else []
            try:
                for action in actions:
                    reward, *ends = self._step_one(raw, index, action)
                    length, total = length + 1, total + reward
                    if any(ends):
                        self.checker.write(raw, index, *env.reset(None))
                        length, total, last_total = 0, 0.0, total
            except Exception:  # with other cards dealt, say, the saved moves may be illegal
                failed = True
        obs = {key: x[index : index + 1] for key, x in raw.items()}
        return Replayed(obs, None if failed else length, total, last_total)

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        return getattr(self.envs[index], method)(*arguments)

    def close(self) -> None:
        """Those that are borrowed stay open: their `Source` has them."""
        while self.envs:
            if not (env := self.envs.pop()).borrowed:
                env.close()


class SubprocessPool:
    """A process for each environment."""

    seeds_episodes, resets_late = True, False

    def __init__(self, makers: Sequence[Callable[[], ManagedEnv]], checker: StepChecker) -> None:
        self.processes: list[Remote] = []
        for index, make in enumerate(makers):
            own = copy.copy(checker)
            own.first = index
            try:
                self.processes.append(Remote(f"Environment {index}", LocalPool, [make], own))
            except Exception as error:
                self.close()
                raise making.cannot_send(error) from error

    def _all(self, method: str, argument: Callable[[int], Any]) -> list[Any]:
        for index, process in enumerate(self.processes):
            process.send(method, argument(index))
        return [process.receive() for process in self.processes]

    def start(self, seeds: Sequence[int]) -> Arrays:
        return join(self._all("start", lambda i: seeds[i : i + 1]))

    def reset(self, index: int, seed: int | None) -> Arrays:
        return self.processes[index].call("reset", 0, seed)

    def step(self, action: Arrays) -> Outcome:
        outcomes = self._all("step", lambda i: {key: x[i : i + 1] for key, x in action.items()})
        obs, reward, terminated, truncated, reports = zip(*outcomes, strict=True)
        return Outcome(
            join(obs),
            np.concatenate(reward),
            np.concatenate(terminated),
            np.concatenate(truncated),
            {index: own[0] for index, own in enumerate(reports) if own},
        )

    def replay(self, scripts: Sequence[Script]) -> list[Replayed]:
        return [own[0] for own in self._all("replay", lambda i: scripts[i : i + 1])]

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        return self.processes[index].call("call", 0, method, *arguments)

    def close(self) -> None:
        for process in self.processes:
            process.close()
