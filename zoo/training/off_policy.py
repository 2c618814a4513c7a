"""Explore, store each transition in replay, and learn from batches drawn from it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo.algorithms import exploration
from zoo.algorithms.base import OffPolicy
from zoo.envs.goals import goal_keys
from zoo.replay.buffer import Replay, paired
from zoo.replay.hindsight import Hindsight
from zoo.seam import Array, Arrays, State
from zoo.settings.schedules import Progress, linear
from zoo.training import normalizers
from zoo.training.loop import Loop
from zoo.training.policy import Policy
from zoo.training.sizes import action_fields


class OffPolicyLoop(Loop):
    def __init__(self, policy: Policy, algorithm: OffPolicy[Any]) -> None:
        super().__init__(policy)
        self.algorithm, self.options = algorithm, algorithm.options
        layout = self.options, policy.observations.fields, action_fields(algorithm)
        goals = goal_keys(policy.observations.space) if self.options.her else None
        self.hindsight = Hindsight(*layout, goals) if goals else None
        self.replay = Replay(*layout) if self.hindsight is None else self.hindsight
        self.explorer = algorithm.explorer(self.streams["exploration"])
        self.last_update = 0

    def step(self, total_steps: int | None) -> None:
        options, raw = self.options, self.collector.obs
        obs = self.policy.encode(raw)
        if self.steps < options.learning_starts:
            action = exploration.uniform_action(self.algorithm.shapes, obs, self.streams["warm-up"])
        else:
            action = self.explorer.act(self.policy, obs, self.progress(total_steps))
        next_obs, reward, terminated, truncated, ended, idle, _ = self.advance(action)

        reward = normalizers.shape_reward(options, reward)
        self.replay.add(raw, action, reward, terminated, truncated, next_obs, idle)
        if self.hindsight is None:
            self.scale.observe_step(self._sized(reward), ended)
        else:
            infos = [self._call(index, "latest_goal_info") for index in range(self.n_envs)]
            self.hindsight.note(infos, ended)
            # The real desired goals may barely vary, so the observation normaliser would clip
            # relabelled goals. Include the achieved goals in its statistics.
            self.policy.observe(self.hindsight.as_if_achieved(next_obs))
        for index in ended:
            self.explorer.end_episode(index, self.progress(total_steps))
        if (
            self.steps > options.learning_starts
            and self.steps // self.n_envs % options.train_freq == 0
        ):
            self._learn(self.progress(total_steps))

    def _learn(self, progress: Progress) -> None:
        shape = self.algorithm.gradient_steps(), self.options.batch_size
        beta = linear(self.options.priority_beta, 1.0, progress)
        rows, weight = self.replay.draw(shape, beta, self.streams["replay"])
        steps, both = self._gathered(rows)
        steps["reward"] = self.scale(steps["reward"])  # stored rewards are not normalised
        batch = paired(steps, self.policy.encode(both))
        batches = {key: x.reshape(shape + x.shape[1:]) for key, x in batch.items()}
        batches["weight"] = weight
        batches = self.algorithm.prepare(batches, self.streams, self.last_update, self.steps)
        if self.algorithm.bonus_weight() is not None:
            batches["bonus_weight"] = batches["bonus_weight"] / self.policy.reward_unit()
        self.last_update = self.steps
        self.replay.reprioritize(rows, self.update(batches, progress)["td_error"])

    def _sized(self, reward: Array) -> Array:
        """The rewards used to estimate the reward scale, floored in magnitude at the bonus weight.

        The bonus is divided by that scale, so all-zero rewards would make it explode.
        """
        if not (bonus := self.algorithm.bonus_weight()):
            return reward
        least = bonus * self.options.reward_scale
        return np.where(np.abs(reward) < least, least, reward)

    def _gathered(self, rows: Array) -> tuple[Arrays, Arrays]:
        if self.hindsight is None:
            return self.replay.gathered(rows)
        steps, both = self.hindsight.relabelled(rows, self.streams["hindsight"], self._judge)
        if self.scale.moments is not None:  # use relabelled rewards: the real ones may all be zero
            self.scale.moments.update(self._sized(steps["reward"]))
        return steps, both

    def _judge(
        self, achieved: Array, desired: Array, infos: Sequence[str]
    ) -> tuple[Array, Array | None]:
        reward, terminated = self._call(0, "judge", achieved, desired, infos)
        return normalizers.shape_reward(self.options, reward), terminated

    def _call(self, index: int, method: str, *arguments: Any) -> Any:
        assert self.collector.pool is not None
        return self.collector.pool.call(index, method, *arguments)

    def cut(self, index: int, last_obs: Arrays) -> None:
        self.replay.cut(index)
        self.scale.discounted[index] = 0.0
        self.explorer.end_episode(index, 0.0)

    def state(self) -> State:
        return super().state() | {
            "replay": self.replay.state(),
            "exploration": self.explorer.state(),
            "last_update": self.last_update,
        }

    def shards(self) -> Iterator[Arrays]:
        return self.replay.shards()

    def restore(self, state: State, shards: Iterator[Arrays]) -> None:
        super().restore(state, shards)
        self.replay.restore(state["replay"], shards)
        self.explorer.restore(state["exploration"])
        self.last_update = state["last_update"]
