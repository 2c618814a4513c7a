"""Several environments stepped together.

A pool's `step` returns the true next observation even where an episode ends; `reset` follows.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import psutil

from zoo.envs import goals, infos, making
from zoo.envs.changes import Request
from zoo.envs.checking import StepChecker
from zoo.envs.managed import ManagedEnv
from zoo.envs.scoring import Report
from zoo.errors import OptionError, SpaceError
from zoo.seam import Array, Arrays, State
from zoo.system.machine import free_memory

HEAVY = 2**23  # bytes; less than this cannot be told from noise
Maker = Callable[[], ManagedEnv]


class Ending(NamedTuple):
    report: Report | None
    info: dict[str, float]  # the last value of each number that the episode's infos had


class Outcome(NamedTuple):
    obs: Arrays  # raw [N, ...]
    reward: Array
    terminated: Array
    truncated: Array
    endings: dict[int, Ending]  # by row, of the episodes that ended


class Script(NamedTuple):
    """How one environment got to where it was."""

    seed: int
    state: State  # the persistent state before the seeded reset
    actions: Arrays  # [T, ...]; empty if there were none
    its_own: bool = False  # this same object took the actions, and has since been evaluated on
    changes: Sequence[State] = ()  # the user's changes; "after" counts the actions before each


class Replayed(NamedTuple):
    obs: Arrays  # raw [1, ...]
    length: int | None  # of the episode in progress; None after an exception
    total: float  # its rewards so far
    last_total: float  # the previous episode's return


class Pool(Protocol):
    seeds_episodes: bool  # whether any reset can take a seed, or only the first
    resets_late: bool  # whether the step after an episode's end is its reset, and no transition

    def start(self, seeds: Sequence[int]) -> Arrays:
        """Reset all the environments."""

    def reset(self, index: int, seed: int | None) -> Arrays:
        """The first observation [1, ...] of one environment's next episode."""

    def step(self, action: Arrays) -> Outcome: ...

    def infos(self) -> list[dict[str, Any]]:
        """Copies of the latest step's infos."""

    def replay(self, scripts: Sequence[Script]) -> list[Replayed]: ...

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        """Call a method of one `ManagedEnv`."""

    def reach(self, request: Request) -> list[tuple[Any, State]]:
        """Run the user's request. Returns each environment's result and what changed in it."""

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
    """Steps its environments sequentially, in this process."""

    seeds_episodes, resets_late = True, False

    def __init__(self, makers: Sequence[Maker], checker: StepChecker) -> None:
        self.envs: list[ManagedEnv] = []
        self.checker = checker
        self.latest: list[Any] = []  # the infos, as they were returned
        self.bytes_each = 0
        try:
            for make in makers:
                before = _resident() if len(self.envs) == 1 else None
                self.add(make())
                if before is not None:  # measure the second copy: the first loads shared data
                    self.bytes_each = _resident() - before
                    _check_room(self.bytes_each, len(makers) - 2)
        except BaseException:
            self.close()
            raise
        # Gymnasium's own environments validate a Python int faster than a NumPy one.
        self.takes_ints = checker.is_choice and all(env.stock for env in self.envs)

    def add(self, env: ManagedEnv) -> None:
        self.envs.append(env)
        self.latest.append({})

    def only(self, rows: Sequence[int]) -> Self:
        """A view of some of these environments. Only the parent pool should be closed."""
        part = copy.copy(self)
        part.envs, part.latest = [self.envs[i] for i in rows], [{}] * len(rows)
        part.checker = self.checker.numbered([self.checker.numbers[i] for i in rows])
        return part

    def start(self, seeds: Sequence[int]) -> Arrays:
        return join([self.reset(index, seed) for index, seed in enumerate(seeds)])

    def reset(self, index: int, seed: int | None) -> Arrays:
        raw = self.checker.observations.empty(len(self.envs))
        self.checker.write(raw, index, *self.envs[index].reset(seed))
        return self.checker.checked({key: x[index : index + 1] for key, x in raw.items()}, index)

    def step(self, action: Arrays) -> Outcome:
        checker, latest, count = self.checker, self.latest, len(self.envs)
        actions = (
            action["discrete"].ravel().tolist()
            if self.takes_ints
            else checker.actions.for_each(action)
        )
        raw, rewards, endings = checker.observations.empty(count), [], {}
        terminated, truncated = np.zeros(count, bool), np.zeros(count, bool)
        rows, bound = raw["0"], checker.reward_bound
        shape, dtype = checker.usual_obs
        # With a cheap environment this loop dominates our overhead, so the usual case is inlined.
        for index, env in enumerate(self.envs):
            try:
                obs, reward, is_over, is_cut, info = env.step(actions[index])
            except SpaceError as error:  # raised inside the frame-stacking wrapper
                raise checker.located(index, error) from None
            except (ValueError, TypeError) as error:
                making.explain_bad_step(error)
                raise
            ended = is_over or is_cut
            if (
                type(obs) is np.ndarray
                and obs.dtype is dtype
                and obs.shape == shape
                and type(info) is dict
                and "action_mask" not in info
            ):
                rows[index] = obs
            else:
                checker.write(raw, index, obs, info, bool(ended))
            if type(reward) is not float or not -bound < reward < bound:
                reward = checker.reward(index, reward)
            rewards.append(reward)
            if info:
                env.noted.update(info)
            if env.has_goals:
                env.goal_info = goals.info_text(info)
            if ended:
                terminated[index], truncated[index] = bool(is_over), bool(is_cut)
                endings[index] = Ending(env.scorer.report(info), env.last_values(checker.logged))
                info = infos.copied(info)  # the reset may write into it
            latest[index] = info
        return Outcome(checker.checked(raw), np.array(rewards), terminated, truncated, endings)

    def infos(self) -> list[dict[str, Any]]:
        return [infos.copied(info) for info in self.latest]

    def replay(self, scripts: Sequence[Script]) -> list[Replayed]:
        return [self.only([index])._replay(script) for index, script in enumerate(scripts)]

    def _replay(self, script: Script) -> Replayed:
        """Replay a script in a pool of one environment."""
        env, count = self.envs[0], len(next(iter(script.actions.values()), ()))
        length, total, last_total, changes = 0, 0.0, 0.0, list(script.changes)
        with env.rewound(script.state, script.its_own):
            obs = self.reset(0, script.seed)
            try:
                for t in range(count + 1):
                    while changes and changes[0]["after"] == t:
                        env.repeat(changes.pop(0))
                    if t < count:
                        action = {key: x[t : t + 1] for key, x in script.actions.items()}
                        obs, reward, _, _, endings = self.step(action)
                        length, total = length + 1, total + float(reward[0])
                        if endings:
                            obs, length, total, last_total = self.reset(0, None), 0, 0.0, total
            except Exception:  # if the episode diverges, the saved actions may be illegal
                return Replayed(obs, None, total, last_total)
        return Replayed(obs, length, total, last_total)

    def call(self, index: int, method: str, *arguments: Any) -> Any:
        return getattr(self.envs[index], method)(*arguments)

    def reach(self, request: Request) -> list[tuple[Any, State]]:
        return [env.reach(request) for env in self.envs]

    def close(self) -> None:
        """Borrowed environments stay open, since their `Source` owns them."""
        while self.envs:
            if not (env := self.envs.pop()).borrowed:
                env.close()
