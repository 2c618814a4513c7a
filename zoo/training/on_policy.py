"""Fill a [T, N] rollout with the current policy, learn from it, and drop it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from zoo.algorithms import exploration
from zoo.algorithms.base import OnPolicy
from zoo.envs.pools import join
from zoo.seam import Array, Arrays, State, prefixed
from zoo.specs.returns import flatten_time
from zoo.training import normalizers
from zoo.training.loop import Loop
from zoo.training.policy import Policy


class Rows:
    """Dictionaries of [N, ...] arrays, gathered into [T, N, ...]."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.arrays: Arrays = {}

    def put(self, t: int, row: Arrays) -> None:
        arrays = self.arrays
        for key, x in row.items():
            if key not in arrays:
                arrays[key] = np.empty((self.length, *x.shape), x.dtype)
            arrays[key][t] = x

    def state(self, filled: int) -> Arrays:
        return {key: x[:filled] for key, x in self.arrays.items()}

    def restore(self, state: Arrays) -> None:
        for key, x in state.items():
            self.arrays[key] = np.empty((self.length, *x.shape[1:]), x.dtype)
            self.arrays[key][: len(x)] = x


def without_rows(
    idle: list[int], rollout: Arrays, outputs: Arrays, rng: np.random.Generator
) -> tuple[Arrays, Arrays]:
    """Replace each idle (reset-only) row with a real transition, so the rollout keeps its shape.

    The replacement is sampled uniformly, so it favours no kind of transition. It is treated as a
    one-step sequence: it bootstraps from its own next observation, and has its own recurrent state.
    """
    shape = rollout["reward"].shape
    source = np.arange(math.prod(shape))
    source[idle] = rng.choice(np.delete(source, idle), len(idle))

    def gathered(arrays: Arrays) -> Arrays:
        flat = flatten_time({k: x for k, x in arrays.items() if not k.startswith("tail.")})
        return arrays | {key: x[source].reshape(arrays[key].shape) for key, x in flat.items()}

    rollout = gathered(rollout)
    rollout["ended"].flat[idle] = True
    return rollout, gathered(outputs)


class OnPolicyLoop(Loop):
    def __init__(self, policy: Policy, algorithm: OnPolicy[Any]) -> None:
        super().__init__(policy)
        self.algorithm, self.options = algorithm, algorithm.options
        self.obs, self.outputs, self.rest = (Rows(self.options.n_steps) for _ in range(3))
        self.filled = 0
        self.last_obs: dict[int, Arrays] = {}  # by t * N + index; a truncation's final observation
        self.idle: list[int] = []  # rows in which an environment only reset, indexed the same way
        self.carried = algorithm.first_state(self.n_envs)  # the recurrent state, if there is memory
        self.rng = self.streams["exploration"]

    def _observation(self) -> Arrays:
        return self.policy.encode(self.collector.obs) | self.carried

    def step(self, total_steps: int | None) -> None:
        obs = self._observation()
        outputs = self.policy.infer(obs)
        action = exploration.sample(outputs, self.algorithm.shapes.branches, self.rng)
        next_obs, reward, terminated, truncated, ended, idle, _ = self.advance(action)

        t = self.filled
        self.obs.put(t, obs)
        self.carried = {key: outputs.pop(key).copy() for key in self.carried}
        self.outputs.put(t, outputs)
        self.rest.put(
            t, {**action, "reward": reward, "terminated": terminated, "ended": terminated}
        )
        self.idle += [t * self.n_envs + index for index in idle]
        self.filled += 1
        for index in ended:
            if truncated[index]:
                self.cut(index, next_obs)
        self._forget(ended + idle)
        if self.filled == self.options.n_steps:
            self._learn(total_steps)

    def _learn(self, total_steps: int | None) -> None:
        rollout, outputs = self._take_rollout(), self.outputs.arrays
        idle, self.idle = self.idle, []
        if len(idle) == rollout["reward"].size:
            return
        if idle:
            rollout, outputs = without_rows(idle, rollout, outputs, self.streams["idle rows"])
        batch = self.algorithm.prepare(rollout, outputs, self.streams)
        self.update(batch, self.progress(total_steps))

    def cut(self, index: int, last_obs: Arrays) -> None:
        if not self.filled:
            self.scale.discounted[index] = 0.0
        elif not (ended := self.rest.arrays["ended"][self.filled - 1])[index]:
            ended[index] = True
            own, state = (
                {key: x[index : index + 1].copy() for key, x in arrays.items()}
                for arrays in (last_obs, self.carried)  # the state after the episode's last step
            )
            self.last_obs[(self.filled - 1) * self.n_envs + index] = self.policy.encode(own) | state
        self._forget([index])

    def _forget(self, environments: list[int]) -> None:
        if environments:
            for x in self.carried.values():
                x[environments] = 0.0

    def _take_rollout(self) -> Arrays:
        n, rows = self.n_envs, self.filled * self.n_envs
        next_index = np.arange(n, rows + n)
        next_index[list(self.last_obs)] = rows + n + np.arange(len(self.last_obs))
        tail = join([self._observation(), *self.last_obs.values()])
        # A new shape triggers recompilation, so the tail is padded to one of only two lengths.
        # Images are too costly to pad with, except that TensorFlow convolves two faster than one.
        spare = int(n == 1) if self.algorithm.shapes.images else n
        length = n + (spare if len(self.last_obs) <= spare else rows)
        padded = np.minimum(np.arange(length), n + len(self.last_obs) - 1)
        self.filled, self.last_obs = 0, {}
        return {
            **prefixed("obs", self.obs.arrays),
            **prefixed("tail", {key: x[padded] for key, x in tail.items()}),
            **self.rest.arrays,
            "reward": self._training_reward(),
            "next_index": next_index.reshape(-1, n),
        }

    def _training_reward(self) -> Array:
        reward = normalizers.shape_reward(self.options, self.rest.arrays["reward"])
        return self.scale.of_rollout(reward, self.rest.arrays["ended"])

    def state(self) -> State:
        return super().state() | {
            "filled": self.filled,
            "idle": self.idle,
            "carried": self.carried,
            "rollout": [rows.state(self.filled) for rows in (self.obs, self.outputs, self.rest)],
            "last_obs": list(self.last_obs.items()),
        }

    def restore(self, state: State, shards: Iterator[Arrays]) -> None:
        super().restore(state, shards)
        self.filled, self.idle = state["filled"], state["idle"]
        self.last_obs = dict(state["last_obs"])
        self.carried = {key: state["carried"][key].copy() for key in self.carried}
        for rows, saved in zip((self.obs, self.outputs, self.rest), state["rollout"], strict=True):
            rows.restore(saved)
