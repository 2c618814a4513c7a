"""PPO: the old log-probabilities and shuffles that go with a rollout."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from zoo.algorithms.base import FOR_MEMORY, OnPolicy, SearchSpace, shipped
from zoo.seam import Array, Arrays, Rates
from zoo.settings.algorithm_options import PPOOptions
from zoo.settings.schedules import Progress, scheduled
from zoo.settings.streams import Streams
from zoo.specs import distributions, ppo
from zoo.specs.returns import flatten_time

# A falling rate steadies the final policy: see docs/defaults.md.
FOR_VECTORS: dict[str, Any] = {"lr_schedule": "linear", "grad_clip": "network"}
FOR_BOX_ACTIONS = {"n_steps": 256, "batch_size": 128, "learning_rate": 8e-4, "log_std_init": -0.5}
FOR_CHOICES = {"learning_rate": 2e-3, "ent_coef": 0.01}


class PPO(OnPolicy[PPOOptions]):
    title = "Proximal policy optimisation"
    options_type = PPOOptions
    spec = ppo
    learners = shipped("ppo:PPO")
    search = OnPolicy.search | {
        "n_steps": [32, 64, 128, 256],
        "batch_size": [64, 128, 256],
        "n_epochs": [4, 10, 20],
        "clip_range": [0.1, 0.2, 0.3],
    }

    @classmethod
    def defaults(cls, pixels: bool, continuous: bool) -> dict[str, Any]:
        if pixels:
            return {
                "net_arch": (),
                "learning_rate": 2.5e-4,
                "n_epochs": 4,
                "clip_range": 0.1,
                "ent_coef": 0.01,
                "recompute_advantages": False,
            }
        return FOR_VECTORS | (FOR_BOX_ACTIONS if continuous else FOR_CHOICES)

    @classmethod
    def memory_defaults(cls, pixels: bool, continuous: bool) -> dict[str, Any]:
        if pixels:
            return {}
        return FOR_MEMORY | {"n_steps": 64, "batch_size": 256, "log_std_init": 0.0, "ent_coef": 0.0}

    @classmethod
    def search_space(cls, given: Mapping[str, Any]) -> SearchSpace:
        """With memory, round n_steps and batch_size up to multiples of the sequence length."""
        space = super().search_space(given)
        if given.get("memory"):
            sizes = {key: given[key] for key in ("n_steps", "sequence_length") if key in given}
            length = PPOOptions.model_construct(memory=given["memory"], **sizes).sequence_steps
            for name in space.keys() & {"n_steps", "batch_size"}:
                space[name] = sorted({length * math.ceil(x / length) for x in space[name]})
        return space

    def rates(self, progress: Progress) -> Rates:
        options = self.options
        clip_range = scheduled(options, options.clip_range, options.clip_schedule, progress)
        return super().rates(progress) | {"clip_range": clip_range}

    def prepare(self, rollout: Arrays, outputs: Arrays, streams: Streams) -> Arrays:
        reward = rollout["reward"]
        action = flatten_time({k: rollout[k] for k in ("discrete", "continuous") if k in rollout})
        log_prob = distributions.log_prob(flatten_time(outputs), action, self.shapes.branches)
        (n_steps, n_envs), rng = reward.shape, streams["shuffles"]
        order = [self._shuffled(n_steps, n_envs, rng) for _ in range(self.options.n_epochs)]
        return rollout | {"log_prob": log_prob.reshape(reward.shape), "order": np.stack(order)}

    def _shuffled(self, n_steps: int, n_envs: int, rng: np.random.Generator) -> Array:
        """One epoch's row order. With memory, each minibatch is whole sequences, time-major."""
        rows, length = n_steps * n_envs, self.options.sequence_steps
        if length == 1:
            return rng.permutation(rows)
        firsts = np.arange(rows).reshape(n_steps, n_envs)[::length].ravel()
        sequences = rng.permutation(firsts) + n_envs * np.arange(length)[:, None]  # [L, all]
        cuts = self.options.minibatches(rows)
        batches = [sequences[:, cut.start // length : cut.stop // length] for cut in cuts]
        return np.concatenate(batches, axis=None)

    def minibatches(self, batch: Arrays, estimate: Callable[[], Arrays]) -> Iterator[Arrays]:
        return ppo.minibatches(self.setup, batch, estimate)

    def stops_update(self, metrics: Arrays) -> bool:
        return ppo.stops(self.options, metrics["kl"])

    def gradient_steps_per_step(self) -> float:
        rows = self.options.n_steps * self.options.n_envs
        return self.options.n_epochs * math.ceil(rows / self.minibatch_size()) / rows

    def loop_length(self) -> int:
        return self.options.sequence_steps

    def minibatch_size(self) -> int:
        options = self.options
        whole_sequences = options.batch_size - options.batch_size % options.sequence_steps
        return min(whole_sequences, options.n_steps * options.n_envs)
