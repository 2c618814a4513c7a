"""The episodes in progress: their observations and returns, and how to come back to them.

An environment cannot be saved, so its episodes are seeded and its actions are kept. Giving a new
environment the same seed and actions brings it to the same place.
"""

import warnings
from collections import deque
from typing import NamedTuple

import numpy as np

from zoo.envs.pools import LENGTH, Pool
from zoo.errors import ZooWarning
from zoo.seam import Array, Arrays, State

ATARI_STEPS_A_SEED = 3_000  # a seed makes ALE load the game again, which costs hundreds of steps
MAX_REPLAYED_STEPS = 30_000  # that, and then Atari's longest game


class Transition(NamedTuple):
    next_obs: Arrays  # raw [N, ...]; an episode's true last observation where it ended
    reward: Array
    terminated: Array
    truncated: Array  # and not terminated
    finished: list[tuple[int, float, int]]  # environment, return, length


class Collector:
    def __init__(self, count: int, rng: np.random.Generator, atari: bool) -> None:
        self.pool: Pool | None = None
        self.steps_a_seed = ATARI_STEPS_A_SEED if atari else 0  # at least
        self.obs: Arrays = {}
        self.seeds: list[int] = rng.integers(2**31, size=count).tolist()  # + 1 at each use
        self.returns = np.zeros(count)
        self.clock = 0  # steps of the pool
        self.began = [0] * count  # the clock at each episode's start
        self.seeded = [0] * count  # and at each environment's last seeded reset
        self.actions: deque[Arrays] = deque(maxlen=MAX_REPLAYED_STEPS)

    def attach(self, pool: Pool) -> tuple[Arrays, list[int]]:
        """Bring a new pool to the episodes in progress, and start afresh those that it misses.

        Returns the observations from before, and the environments whose episodes were cut there.
        """
        before, everyone = self.obs, list(range(len(self.seeds)))
        if not before:
            self.obs, self.pool = pool.start(self.seeds), pool
            return before, []
        ages = [self.clock - start for start in self.seeded]
        kept = [age if age <= len(self.actions) else 0 for age in ages]
        now = pool.replay(self.seeds, self._stacked_actions(), kept)
        length = now.pop(LENGTH)
        lost = [
            index
            for index in everyone
            if length[index] != self.clock - self.began[index]
            or kept[index] != ages[index]
            or not all(np.array_equal(now[key][index], before[key][index]) for key in now)
        ]
        if lost and not pool.seeds_episodes:
            lost = everyone
            self.seeds = [(seed + self.clock) % 2**31 for seed in self.seeds]
            self.seeded = [self.clock] * len(everyone)
            pool.start(self.seeds)
        for index in lost:
            self._next_episode(pool, index, now, reseed=True)
        if lost:
            warnings.warn(
                f"Environments {lost} did not come back to their saved observations (they failed, "
                f"draw on more than their seed, or have run over {MAX_REPLAYED_STEPS:,} steps), "
                "so they start fresh episodes. The run goes on, but not bit for bit.",
                ZooWarning,
                stacklevel=2,
            )
        self.obs, self.pool = now, pool
        return before, lost

    def _next_episode(self, pool: Pool, index: int, obs: Arrays, reseed: bool) -> None:
        seed = None
        if reseed and pool.seeds_episodes:
            seed = self.seeds[index] = (self.seeds[index] + 1) % 2**31
            self.seeded[index] = self.clock
        for key, first in pool.reset(index, seed).items():
            obs[key][index] = first[0]
        self.returns[index], self.began[index] = 0.0, self.clock

    def step(self, action: Arrays) -> Transition:
        assert self.pool is not None
        next_obs, reward, terminated, truncated = self.pool.step(action)
        self.clock += 1
        self.actions.append(action)
        self.returns += reward
        obs, finished = next_obs, []
        ended = (terminated | truncated).nonzero()[0]
        if len(ended):
            truncated = truncated & ~terminated
            obs = {key: x.copy() for key, x in next_obs.items()}
            for index in ended.tolist():
                finished.append((index, float(self.returns[index]), self.clock - self.began[index]))
                reseed = self.clock - self.seeded[index] >= self.steps_a_seed
                self._next_episode(self.pool, index, obs, reseed)
            while len(self.actions) > self.clock - min(self.seeded):
                self.actions.popleft()
        self.obs = obs
        return Transition(next_obs, reward, terminated, truncated, finished)

    def _stacked_actions(self) -> Arrays:
        keys = self.actions[0] if self.actions else ()
        return {key: np.stack([action[key] for action in self.actions]) for key in keys}

    def abandon(self) -> None:
        """After a failure in mid-step, nothing can be known of the episodes in progress."""
        self.seeded = [-1] * len(self.seeded)
        self.close()

    def close(self) -> None:
        pool, self.pool = self.pool, None
        if pool is not None:
            pool.close()

    def state(self) -> State:
        names = ("obs", "seeds", "returns", "clock", "began", "seeded")
        return {name: getattr(self, name) for name in names} | {"actions": self._stacked_actions()}

    def restore(self, state: State) -> None:
        for name in ("obs", "seeds", "returns", "clock", "began", "seeded"):
            setattr(self, name, state[name])
        actions = state["actions"]
        for row in zip(*actions.values(), strict=True):
            self.actions.append(dict(zip(actions, row, strict=True)))
