"""Explore, store each transition in replay, and learn from batches drawn from it."""

from collections.abc import Iterator
from typing import Any

from zoo.algorithms import exploration
from zoo.algorithms.base import OffPolicy
from zoo.replay.buffer import Replay
from zoo.seam import Arrays, State, part, prefixed
from zoo.settings.schedules import Progress, linear
from zoo.training import normalizers
from zoo.training.loop import Loop
from zoo.training.policy import Policy
from zoo.training.sizes import action_fields


class OffPolicyLoop(Loop):
    def __init__(self, policy: Policy, algorithm: OffPolicy[Any]) -> None:
        super().__init__(policy)
        self.algorithm, self.options = algorithm, algorithm.options
        self.replay = Replay(self.options, policy.observations.fields, action_fields(algorithm))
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
        self.scale.observe(reward[None], (terminated | truncated)[None])
        self.replay.add(raw, action, reward, terminated, truncated, next_obs, idle)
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
        flat = self.replay.transitions(rows)
        batch = {key: x for key, x in flat.items() if not key.startswith(("obs.", "next."))}
        batch["reward"] = self.scale(batch["reward"])  # replay holds them unscaled
        for when in ("obs", "next"):
            batch |= prefixed(when, self.policy.encode(part(flat, when)))
        batches = {key: x.reshape(shape + x.shape[1:]) for key, x in batch.items()} | {
            "weight": weight
        }
        batches = self.algorithm.prepare(batches, self.streams, self.last_update, self.steps)
        self.last_update = self.steps
        self.replay.reprioritize(
            rows, self.update(batches, self.algorithm.rates(progress))["td_error"]
        )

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
