"""Branching DQN: how it explores, and when its target is copied."""

from typing import Any

import numpy as np

from zoo.algorithms.base import OffPolicy, shipped
from zoo.algorithms.exploration import EpsilonGreedy, Explorer
from zoo.errors import OptionError
from zoo.seam import Arrays, Shapes
from zoo.settings.algorithm_options import BDQOptions
from zoo.settings.schedules import crossed
from zoo.settings.streams import Streams
from zoo.specs import bdq
from zoo.specs.distributions import forbid


class BDQ(OffPolicy[BDQOptions]):
    title = "Branching DQN"
    options_type = BDQOptions
    spec = bdq
    learners = shipped("bdq:BDQ")
    search = OffPolicy.search | {
        "target_update_interval": [128, 256, 512, 1024],
        "exploration_fraction": (0.05, 0.5),
        "exploration_final_eps": (0.01, 0.1),
    }
    takes = frozenset({"discrete", "bounded"})

    def __init__(self, options: BDQOptions, shapes: Shapes, binned: int = 0) -> None:
        if options.exploration == "gaussian" and not binned:
            raise OptionError("exploration 'gaussian' needs Box actions. Use 'epsilon'.")
        super().__init__(options, shapes, binned)

    @classmethod
    def defaults(cls, pixels: bool, continuous: bool) -> dict[str, Any]:
        if pixels:
            return {
                "net_arch": (),
                "buffer_size": 100_000,
                "batch_size": 32,
                "train_freq": 4,
                "learning_rate": 1e-4,
            }
        return {}

    @classmethod
    def bins(cls, options: BDQOptions) -> int:
        return options.bins

    def infer_to_act(self, weights: Arrays, obs: Arrays) -> Arrays:
        """Skip V and the mean advantage: both are constant in a branch, so argmax is the same."""
        _, branches = bdq.advantages(self.setup, weights, obs)
        scores = branches[0] if len(branches) == 1 else np.concatenate(branches, axis=1)
        return {"q": forbid(scores, obs)}

    def explorer(self, rng: np.random.Generator) -> Explorer:
        return EpsilonGreedy(self.options, self.shapes, self.binned, rng)

    def sample(self, outputs: Arrays, obs: Arrays, rng: np.random.Generator) -> Arrays:
        return self.explorer(rng).around(outputs, obs, progress=1.0)

    def prepare(self, batches: Arrays, streams: Streams, since: int, now: int) -> Arrays:
        copy_target = np.zeros(len(batches["reward"]), bool)
        copy_target[0] = crossed(since, now, self.options.target_interval)
        return batches | {"copy_target": copy_target}
