"""Tracks the episodes in progress (observations and returns), and restores them on resume.

An environment cannot be serialised, so episodes are seeded and their actions recorded. Replaying
the same seed, persistent state and actions brings a new environment to the same state.
"""

import warnings
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from zoo.envs.changes import ASSIGNED, Request
from zoo.envs.pools import Pool, Script, join
from zoo.envs.survey import Facts
from zoo.errors import ZooWarning
from zoo.seam import Array, Arrays, State

ATARI_STEPS_A_SEED = 3_000  # seeding makes ALE reload the game, which costs hundreds of steps
MAX_REPLAYED_STEPS = 30_000  # the interval above, plus Atari's longest game
SAVED = (
    "obs",
    "seeds",
    "returns",
    "clock",
    "began",
    "seeded",
    "seeded_from",
    "earlier",
    "lasting",
    "counters",
)


class Transition(NamedTuple):
    next_obs: Arrays  # raw [N, ...]; an episode's true last observation where it ended
    reward: Array
    terminated: Array
    truncated: Array  # and not terminated
    ended: list[int]
    idle: list[int]  # environments that only reset in this step; they count as terminated
    scores: list[tuple[float, int]]  # the true return and the length of each finished episode


class Collector:
    def __init__(self, count: int, rng: np.random.Generator, atari: bool) -> None:
        self.pool: Pool | None = None
        self.steps_a_seed = ATARI_STEPS_A_SEED if atari else 0  # minimum steps between seeds
        self.obs: Arrays = {}
        self.seeds: list[int] = rng.integers(2**31, size=count).tolist()  # + 1 at each use
        self.returns = np.zeros(count)
        self.clock = 0  # steps of the pool
        self.began = [0] * count  # the clock at each episode's start
        self.seeded = [0] * count  # and at each environment's last seeded reset
        self.actions: deque[Arrays] = deque(maxlen=MAX_REPLAYED_STEPS)
        # State that survives reset: before the last seeded reset, and when the pool was last open.
        self.seeded_from: list[State] = [{}] * count
        self.lasting: list[State] = [{}] * count
        # The previous episode's start and return. Replaying it too reveals lost state when
        # rewards come only at an episode's end.
        self.earlier: list[tuple[int, float] | None] = [None] * count
        self.counters: dict[str, str] = {}  # of the first environment; also reveal lost state
        # The user's changes to each environment since its last seeded reset.
        self.changes: list[list[State]] = [[] for _ in range(count)]
        self.has_state = self.may_hide_state = self.was_changed = False
        self.episode_infos: list[dict[str, float]] = []  # aligned with the latest step's `scores`

    def hold(self, pool: Pool, facts: Facts) -> None:
        """Adopt a pool before its first episodes begin, so that the user can access it."""
        self._note(pool, facts)
        if pool is not self.pool and self.has_state:
            for index, state in enumerate(self.lasting):
                pool.call(index, "restore", state)
        self.pool = pool

    def _note(self, pool: Pool, facts: Facts) -> None:
        self.was_changed |= any(ASSIGNED in state for state in self.lasting)
        self.has_state = (facts.has_state or self.was_changed) and pool.seeds_episodes
        self.may_hide_state = not (facts.stock or facts.has_state) and pool.seeds_episodes

    def attach(self, pool: Pool, facts: Facts) -> tuple[Arrays, list[int]]:
        """Replay the episodes in progress in a pool, and restart those that it cannot reproduce.

        The pool is either new, or the current one after an evaluation has used its environment.
        Returns the previous observations, and the environments whose episodes were cut short there.
        """
        before, everyone, is_new = self.obs, range(len(self.seeds)), pool is not self.pool
        self._note(pool, facts)
        if not before:
            self.hold(pool, facts)
            self.seeded_from = [self._state_of(pool, index) for index in everyone]
            self.obs = pool.start(self.seeds)
            return before, []
        lasting, actions = self.lasting_states(), self._stacked_actions()
        forgetful = self._replay_earlier(pool, actions) if is_new else []
        taken = [self._part(actions, i, self.seeded[i]) for i in everyone]
        now = pool.replay(
            [
                Script(self.seeds[i], self.seeded_from[i], taken[i], not is_new, self.changes[i])
                for i in everyone
            ]
        )
        lost = [
            i
            for i, own in enumerate(now)
            if own.length != self.clock - self.began[i]
            or self.clock - self.seeded[i] > len(self.actions)
            or not all(np.array_equal(x[0], before[key][i]) for key, x in own.obs.items())
            or (is_new and own.total != self.returns[i])
        ]
        obs = join([own.obs for own in now])
        if is_new and self.may_hide_state and self.counters:
            found = pool.call(0, "counters")
            forgetful += [
                f"{name} is {found[name]}, not {x}"
                for name, x in self.counters.items()
                if found.get(name, x) != x
            ]
        for index in everyone if self.has_state else ():
            pool.call(index, "restore", lasting[index])
        if lost and not pool.seeds_episodes:
            lost = list(everyone)
            self.seeds = [(seed + self.clock) % 2**31 for seed in self.seeds]
            self.seeded = [self.clock] * len(everyone)
            pool.start(self.seeds)
        for index in lost:
            self._next_episode(pool, index, obs, reseed=True)
            self.earlier[index] = None
        _warn_of(lost, forgetful)
        self.obs, self.pool = obs, pool
        return before, lost

    def _replay_earlier(self, pool: Pool, actions: Arrays) -> list[str]:
        """Replay the last finished episodes. Returns a message if any return differs."""
        known = {
            i: own
            for i, own in enumerate(self.earlier)
            if own and self.clock - own[0] <= len(self.actions) and self.seeded[i] >= 0
        }
        if not (known and self.may_hide_state) or self.was_changed:
            return []
        scripts = [
            Script((seed - 1) % 2**31, {}, self._part(actions, i, known[i][0], self.seeded[i]))
            if i in known
            else Script(seed, {}, {})
            for i, seed in enumerate(self.seeds)
        ]
        now = pool.replay(scripts)
        differs = any(now[i].length != 0 or now[i].last_total != known[i][1] for i in known)
        return ["they did not repeat the rewards of their last episode"] if differs else []

    def _part(self, actions: Arrays, index: int, start: int, end: int | None = None) -> Arrays:
        """One environment's actions between two clock values, if they are still stored."""
        first = self.clock - len(self.actions)
        end = self.clock if end is None else end
        if not first <= start < end:
            return {}
        return {key: x[start - first : end - first, index] for key, x in actions.items()}

    def _state_of(self, pool: Pool, index: int) -> State:
        return pool.call(index, "state") if self.has_state else {}

    def lasting_states(self) -> list[State]:
        """Each environment's current persistent state: the part that survives a reset."""
        if self.pool is not None:
            self.lasting = [self._state_of(self.pool, i) for i in range(len(self.seeds))]
            self.counters = self.pool.call(0, "counters") if self.may_hide_state else {}
        return self.lasting

    def _next_episode(self, pool: Pool, index: int, obs: Arrays, reseed: bool) -> None:
        seed = None
        if reseed and pool.seeds_episodes:
            if self.may_hide_state:
                self.earlier[index] = self.seeded[index], float(self.returns[index])
            seed = self.seeds[index] = (self.seeds[index] + 1) % 2**31
            self.seeded[index], self.seeded_from[index] = self.clock, self._state_of(pool, index)
            self.changes[index] = []
        for key, first in pool.reset(index, seed).items():
            obs[key][index] = first[0]
        self.returns[index], self.began[index] = 0.0, self.clock

    def reach(self, request: Request) -> list[Any]:
        """Run the request on every environment, and record the changes to replay on resume."""
        assert self.pool is not None
        answers = self.pool.reach(request)
        for index, (_, change) in enumerate(answers):
            if change:
                self.has_state = self.was_changed = True
                if self.obs:
                    self.changes[index].append(change | {"after": self.clock - self.seeded[index]})
        return [answer for answer, _ in answers]

    def infos(self) -> list[dict[str, Any]]:
        """The latest step's infos, copied or fetched from other processes only on demand."""
        return [{} for _ in self.seeds] if self.pool is None else self.pool.infos()

    def step(self, action: Arrays) -> Transition:
        pool = self.pool
        assert pool is not None
        next_obs, reward, terminated, truncated, endings = pool.step(action)
        self.clock += 1
        idle = [i for i, x in enumerate(self.began) if x == self.clock] if pool.resets_late else []
        self.actions.append(action)
        self.returns += reward
        obs, scores, self.episode_infos = next_obs, [], []
        if endings:
            truncated = truncated & ~terminated
            obs = {key: x.copy() for key, x in next_obs.items()}
            for index, (report, info) in endings.items():
                total, length = float(self.returns[index]), self.clock - self.began[index]
                report = report or (total, length)
                due = self.clock - self.seeded[index] >= self.steps_a_seed
                if report == "unsure":  # possibly a lost life, after which the reset is unseeded
                    self._next_episode(pool, index, obs, reseed=due and bool(truncated[index]))
                    if not pool.call(index, "went_on"):
                        scores.append((total, length))
                        self.episode_infos.append(info)
                else:
                    self._next_episode(pool, index, obs, reseed=due)
                    scores.append((report[0], report[1] or length))
                    self.episode_infos.append(info)
                self.began[index] += pool.resets_late
            self._forget_old_actions()
        self.obs = obs
        if idle:
            terminated[idle] = True
        return Transition(next_obs, reward, terminated, truncated, [*endings], idle, scores)

    def _forget_old_actions(self) -> None:
        oldest = min(self.seeded)
        if self.may_hide_state:
            oldest = min([oldest, *(own[0] for own in self.earlier if own)])
        while len(self.actions) > self.clock - oldest:
            self.actions.popleft()

    def _stacked_actions(self) -> Arrays:
        keys = self.actions[0] if self.actions else ()
        return {key: np.stack([action[key] for action in self.actions]) for key in keys}

    def abandon(self) -> None:
        """Drop the pool. After a failure in mid-step, the episodes' state is unknown."""
        pool, self.pool = self.pool, None
        self.seeded, self.lasting = [-1] * len(self.seeded), list(self.seeded_from)
        self.counters = {}
        if pool is not None:
            pool.close()

    def close(self) -> None:
        try:
            self.lasting_states()
        finally:
            pool, self.pool = self.pool, None
            if pool is not None:
                pool.close()

    def state(self) -> State:
        self.lasting_states()
        state = {name: getattr(self, name) for name in SAVED} | {"actions": self._stacked_actions()}
        return state | ({"changes": self.changes} if any(self.changes) else {})

    def restore(self, state: State) -> None:
        for name in SAVED:
            setattr(self, name, state[name])
        actions, self.changes = state["actions"], state.get("changes", self.changes)
        for row in zip(*actions.values(), strict=True):
            self.actions.append(dict(zip(actions, row, strict=True)))


def _warn_of(lost: list[int], forgetful: list[str]) -> None:
    fix = (
        "If they have state that outlives reset, such as a curriculum, it has been lost: give "
        "them state_dict() and load_state_dict(state)."
    )
    if lost:
        message = (
            f"Environments {lost} did not repeat their saved observations and rewards, so they "
            f"start fresh episodes, and the run goes on but not bit for bit. {fix} Otherwise they "
            f"failed, do not follow their seed, or have run over {MAX_REPLAYED_STEPS:,} steps. If "
            "this followed an evaluation on a training environment, pass a separate eval_env."
        )
    elif forgetful:
        message = f"The environments are not as they were saved: {forgetful[0]}. {fix}"
    else:
        return
    warnings.warn(message, ZooWarning, stacklevel=3)
