"""Branching DQN: its options and weights, and when its target is copied."""

from typing import Any, Literal

import numpy as np

from zoo.algorithms import layout
from zoo.algorithms.base import OffPolicy, shipped
from zoo.algorithms.exploration import EpsilonGreedy, Explorer
from zoo.errors import OptionError
from zoo.seam import Arrays
from zoo.settings.options import (
    Activation,
    Count,
    ListsOfWidths,
    OffPolicyOptions,
    Real,
    Schedule,
    Widths,
    changed,
    option,
)
from zoo.settings.schedules import crossed
from zoo.settings.streams import Streams
from zoo.specs import bdq
from zoo.specs.distributions import forbid


class BDQOptions(OffPolicyOptions):
    value_arch: Widths = option((64,), "hidden widths of the value stream")
    advantage_arch: Widths = option((64,), "hidden widths of every advantage stream")
    branch_archs: ListsOfWidths | None = option(None, "instead, a list for each: [[64],[32,16]]")
    bins: Count = option(33, "choices for each Box dimension, both bounds included", ge=2)
    scale_trunk_gradient: bool = option(True, "divide the trunk's gradient by branches + 1")
    target_update_interval: Count = option(1000, "environment steps between target copies", ge=1)
    exploration: Literal["epsilon", "gaussian"] = option(
        "epsilon", "epsilon-greedy, or for Box dimensions Gaussian noise around the greedy bin"
    )
    exploration_initial_eps: Real = option(1.0, "epsilon at first", ge=0, le=1)
    exploration_final_eps: Real = option(0.05, "epsilon in the end", ge=0, le=1)
    exploration_fraction: Real = option(
        0.2, "share of the run over which epsilon falls", gt=0, le=1
    )
    explore_one_branch: bool = option(False, "a random action draws only one branch again")
    noise_std: Real = option(
        0.2, "deviation of Gaussian exploration, with actions in [-1, 1]", ge=0
    )
    noise_schedule: Schedule = option("constant", "course of noise_std")

    net_arch: Widths = changed(OffPolicyOptions, "net_arch", (128, 128))
    activation: Activation = changed(OffPolicyOptions, "activation", "relu")
    n_steps: Count = changed(OffPolicyOptions, "n_steps", 3)
    batch_size: Count = changed(OffPolicyOptions, "batch_size", 64)
    max_grad_norm: Real | None = changed(OffPolicyOptions, "max_grad_norm", 10.0)
    grad_clip: Literal["global", "network", "tensor"] = changed(
        OffPolicyOptions, "grad_clip", "tensor"
    )

    def advantage_widths(self, branch: int) -> tuple[int, ...]:
        return self.advantage_arch if self.branch_archs is None else self.branch_archs[branch]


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

    def layout(self) -> layout.Layout:
        options, shapes = self.options, self.shapes
        if options.branch_archs is not None and len(options.branch_archs) != len(shapes.branches):
            raise OptionError(
                f"branch_archs needs one list for each of {len(shapes.branches)} branches."
            )
        if options.exploration == "gaussian" and not self.binned:
            raise OptionError("exploration 'gaussian' needs Box actions. Use 'epsilon'.")
        width = (shapes.features, *options.net_arch)[-1]
        weights = layout.encoder("encoder", shapes)
        weights |= layout.mlp("trunk", shapes.features, options.net_arch, None)
        weights |= layout.mlp("state_value", width, options.value_arch, 1)
        for d, size in enumerate(shapes.branches):
            widths = options.advantage_widths(d)
            weights |= layout.mlp(f"advantages.{d}", width, widths, size, options.head_scale)
        return weights

    def infer_to_act(self, weights: Arrays, obs: Arrays) -> Arrays:
        """V and the mean shift a whole branch alike, so the advantages rank actions as Q does."""
        _, branches = bdq.advantages(self.setup, weights, obs)
        scores = branches[0] if len(branches) == 1 else np.concatenate(branches, axis=1)
        return {"q": forbid(scores, obs)}

    def explorer(self, rng: np.random.Generator) -> Explorer:
        return EpsilonGreedy(self.options, self.shapes, self.binned, rng)

    def sample(self, outputs: Arrays, obs: Arrays, rng: np.random.Generator) -> Arrays:
        return self.explorer(rng).around(outputs, obs, progress=1.0)

    def prepare(self, batches: Arrays, streams: Streams, since: int, now: int) -> Arrays:
        copy_target = np.zeros(len(batches["reward"]), bool)
        copy_target[0] = crossed(since, now, self.options.target_update_interval)
        return batches | {"copy_target": copy_target}
