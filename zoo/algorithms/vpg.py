"""VPG: one gradient step per rollout."""

from collections.abc import Callable, Iterator
from typing import Any

from zoo.algorithms.base import FOR_MEMORY, OnPolicy, shipped
from zoo.seam import Arrays
from zoo.settings.algorithm_options import VPGOptions
from zoo.specs import vpg


class VPG(OnPolicy[VPGOptions]):
    title = "Vanilla policy gradient"
    options_type = VPGOptions
    spec = vpg
    learners = shipped("vpg:VPG")
    search = OnPolicy.search | {"n_steps": [8, 16, 32, 64], "normalize_advantage": [False, True]}

    @classmethod
    def defaults(cls, pixels: bool, continuous: bool) -> dict[str, Any]:
        if pixels:
            return {
                "net_arch": (),
                "learning_rate": 2.5e-4,
                "vf_coef": 1.0,
                "ent_coef": 0.01,
                "n_steps": 5,
            }
        return {}

    @classmethod
    def memory_defaults(cls, pixels: bool, continuous: bool) -> dict[str, Any]:
        """Each rollout is one sequence, so n_steps limits backpropagation through time."""
        return {"n_steps": 32} | ({} if pixels else FOR_MEMORY)

    def minibatches(self, batch: Arrays, estimate: Callable[[], Arrays]) -> Iterator[Arrays]:
        yield batch

    def gradient_steps_per_step(self) -> float:
        return 1 / self.minibatch_size()

    def loop_length(self) -> int:
        return self.options.n_steps if self.options.memory else 1

    def minibatch_size(self) -> int:
        return self.options.n_steps * self.options.n_envs
