"""A replay buffer for N parallel environments that stores each observation once.

Rows are numbered in insertion order, N per step, so row i's next observation is the observation
of row i + N. The newest rows and truncated rows have no such successor, so their next observations
are stored separately. The next observation of a terminated row is never used.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from zoo.replay.frames import Frames, frame_fields
from zoo.replay.priorities import Priorities
from zoo.replay.ring import Fields, Ring, row_bytes
from zoo.seam import Array, Arrays, State, part, prefixed
from zoo.settings.options import OffPolicyOptions

SHARD_BYTES = 2**26  # saving copies this much of the buffer at a time


def step_fields(action: Fields) -> Fields:
    return action | {"reward": ((), np.dtype(np.float64)), "terminated": ((), np.dtype(bool))}


def bytes_a_row(options: OffPolicyOptions, obs: Fields, action: Fields) -> int:
    return (
        row_bytes(frame_fields(obs, options.frame_stack))
        + row_bytes(step_fields(action))
        + 1
        + 9 * options.prioritized
        + 16 * bool(options.her)
    )


def paired(steps: Arrays, both: Arrays) -> Arrays:
    """Split `both` (the observations, then the next observations) into obs.* and next.*."""
    batch = dict(steps)
    for key, x in both.items():
        batch[f"obs.{key}"], batch[f"next.{key}"] = x[: len(x) // 2], x[len(x) // 2 :]
    return batch


class Replay:
    def __init__(self, options: OffPolicyOptions, obs: Fields, action: Fields) -> None:
        self.options, self.width = options, options.n_envs
        self.capacity = options.buffer_size // self.width * self.width
        self.observations = Frames(
            self.capacity, obs, self.width, options.frame_stack, options.frame_padding
        )
        self.steps = Ring(self.capacity, step_fields(action))
        self.priorities = (
            Priorities(self.capacity, options.priority_alpha) if options.prioritized else None
        )
        self.count = 0  # rows ever added
        self.has_idle_rows = False  # rows where an environment only reset; marked by a NaN reward
        self.newest_next: Arrays = {}
        # by row; the final observation of a truncated episode
        self.last_obs: dict[int, Arrays] = {}
        self.breaks = np.zeros(self.capacity, bool)  # by slot; rows that are newest or truncated

    def __len__(self) -> int:
        return min(self.count, self.capacity)

    def add(
        self,
        obs: Arrays,
        action: Arrays,
        reward: Array,
        terminated: Array,
        truncated: Array,
        next_obs: Arrays,
        idle: Sequence[int] = (),
    ) -> None:
        """Add one step of every environment. `idle` ones only reset; those rows are not sampled."""
        if idle:
            reward, self.has_idle_rows = reward.copy(), True
            reward[list(idle)] = np.nan
        self.observations.add(obs)
        self.steps.add(action | {"reward": reward, "terminated": terminated})
        before = range(self.count - self.width, self.count)
        self.breaks[self._newest_slots()] = [row in self.last_obs for row in before]
        if self.count >= self.capacity and self.last_obs:
            for row in range(self.count - self.capacity, self.count - self.capacity + self.width):
                self.last_obs.pop(row, None)
        self.count += self.width
        self.newest_next, slots = next_obs, self._newest_slots()
        self.breaks[slots] = True
        if self.priorities:
            self.priorities.add(np.arange(slots.start, slots.stop), ~np.isnan(reward))
        for index in truncated.nonzero()[0].tolist():
            self.cut(index)

    def cut(self, index: int) -> None:
        """Truncate an environment's episode at its newest row, which still bootstraps."""
        if self.count:
            last = {key: x[index].copy() for key, x in self.newest_next.items()}
            self.last_obs[self.count - self.width + index] = last

    def transitions(self, rows: Array) -> Arrays:
        """Raw obs.*, the action, the summed reward, discount = gamma^k (1 - terminated), next.*."""
        return paired(*self.gathered(rows))

    def gathered(self, rows: Array) -> tuple[Arrays, Arrays]:
        """`transitions` in two parts: the other fields, and obs concatenated with next."""
        batch, last = self._summed(rows)
        both = self.observations.get(np.concatenate([rows, last + self.width]))
        self._correct(both, last, len(rows))
        return batch, both

    def _summed(self, rows: Array) -> tuple[Arrays, Array]:
        """Each row's action, n-step reward and discount, and the last row in its n-step window."""
        n, gamma = self.options.n_steps, self.options.gamma
        if n == 1:
            batch = self.steps.get(rows)
            batch["discount"] = gamma * ~batch.pop("terminated")
            return batch, rows
        ahead = np.arange(n)[:, None]
        window = rows + self.width * ahead  # [n, rows]
        steps = self.steps.get(np.minimum(window, self.count - 1).ravel())
        reward, terminated = (steps.pop(key).reshape(n, -1) for key in ("reward", "terminated"))
        ends = terminated | self.breaks[window % self.capacity]
        ends[-1] = True
        taken = ends.argmax(axis=0)  # steps after the first
        batch = {key: x[: len(rows)] for key, x in steps.items()}
        batch["reward"] = np.where(ahead <= taken, reward * gamma**ahead, 0.0).sum(axis=0)
        batch["discount"] = gamma ** (taken + 1) * ~terminated[taken, np.arange(len(rows))]
        return batch, rows + self.width * taken

    def next_observations(self, rows: Array) -> Arrays:
        following = self.observations.get(rows + self.width)
        self._correct(following, rows, 0)
        return following

    def _correct(self, obs: Arrays, rows: Array, start: int) -> None:
        """Patch in the next observations that are stored separately.

        `obs[start:]` holds the observations one step after `rows`.
        """
        newest = self.count - self.width
        for i in self.breaks[rows % self.capacity].nonzero()[0].tolist():
            row = int(rows[i])
            for key, x in obs.items():
                x[start + i] = (
                    self.last_obs[row][key] if row < newest else self.newest_next[key][row - newest]
                )

    def _newest_slots(self) -> slice:
        start = (self.count - self.width) % self.capacity
        return slice(start, start + self.width)

    def draw(
        self, shape: tuple[int, int], beta: float, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Row numbers [G * B] and importance weights [G, B]."""
        oldest = self.count - len(self)
        if self.priorities is None:
            rows = rng.integers(oldest, self.count, shape[0] * shape[1])
            while self.has_idle_rows and (idle := np.isnan(self.steps.get(rows)["reward"])).any():
                rows[idle] = rng.integers(oldest, self.count, idle.sum())
            return rows, np.ones(shape)
        slots, weights = self.priorities.draw(shape, beta, rng)
        return oldest + (slots.ravel() - oldest) % self.capacity, weights

    def reprioritize(self, rows: Array, errors: Array) -> None:
        if self.priorities:
            self.priorities.update(rows % self.capacity, errors.ravel())

    def state(self) -> State:
        """Everything but the rows, which are in `shards`."""
        finals = list(self.last_obs.values())
        return {
            "count": self.count,
            "newest_next": self.newest_next,
            "cut_rows": np.array(list(self.last_obs), np.int64),
            "last_obs": {
                key: np.stack([x[key] for x in finals]) for key in (finals[0] if finals else ())
            },
            "priorities": self.priorities.state(len(self)) if self.priorities else None,
        }

    def shards(self) -> Iterator[Arrays]:
        """The rows, oldest first."""
        each = row_bytes(self.observations.ring.fields) + row_bytes(self.steps.fields)
        size, oldest = max(1, SHARD_BYTES // each), self.count - len(self)
        for start in range(oldest, self.count, size):
            stop = min(start + size, self.count)
            obs = self.observations.held(start, stop, oldest)
            yield prefixed("obs", obs) | self.steps.get(np.arange(start, stop))

    def restore(self, state: State, shards: Iterator[Arrays]) -> None:
        self.count, self.newest_next = state["count"], state["newest_next"]
        self.steps.first = self.count - len(self)
        self.observations.start_at(self.steps.first)
        for shard in shards:
            self.observations.restore(part(shard, "obs"))
            self.steps.add({key: shard[key] for key in self.steps.fields})
            self.has_idle_rows |= bool(np.isnan(shard["reward"]).any())
            self.steps.flush()
        for i, row in enumerate(state["cut_rows"].tolist()):
            self.last_obs[row] = {key: x[i].copy() for key, x in state["last_obs"].items()}
        self.breaks[state["cut_rows"] % self.capacity] = self.breaks[self._newest_slots()] = True
        if self.priorities:
            self.priorities.restore(state["priorities"])
