"""SAC: explores by sampling its squashed Gaussian. The batch carries the noise for a and a'."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo.algorithms.base import FOR_PIXELS, OffPolicy, shipped
from zoo.algorithms.exploration import Explorer, SquashedGaussian
from zoo.errors import OptionError
from zoo.seam import Array, Arrays, Shapes
from zoo.settings.algorithm_options import SACOptions, SoftOptions
from zoo.settings.streams import Streams
from zoo.specs import sac


class Soft(OffPolicy[SoftOptions]):
    """A maximum-entropy algorithm. Its outputs are the Gaussian's mean and std, before tanh."""

    takes = frozenset({"bounded"})
    search = OffPolicy.search | {"initial_ent_coef": (1e-3, 1.0)}

    def __init__(self, options: SoftOptions, shapes: Shapes, binned: int = 0) -> None:
        most = shapes.continuous * math.log(2.0)  # the entropy of uniform actions in [-1, 1]
        if options.wanted_entropy(shapes.continuous) >= most:
            raise OptionError(
                f"No policy on these actions has an entropy above {most:.3g}, so alpha would grow "
                f"without end. Lower target_entropy; 'auto' is {-shapes.continuous}."
            )
        super().__init__(options, shapes, binned)

    @classmethod
    def defaults(cls, pixels: bool, continuous: bool) -> dict[str, Any]:
        return dict(FOR_PIXELS) if pixels else {}

    def bonus_weight(self) -> float | None:
        alpha = self.options.ent_coef
        return alpha if self.options.scale_ent_coef and not isinstance(alpha, str) else None

    def explorer(self, rng: np.random.Generator) -> Explorer:
        return SquashedGaussian(rng, self.options.noise_correlation)

    def sample(self, outputs: Arrays, obs: Arrays, rng: np.random.Generator) -> Arrays:
        return self.explorer(rng).around(outputs, obs, progress=1.0)

    def greedy(self, outputs: Arrays) -> Arrays:
        return {"continuous": np.tanh(outputs["mean"])}

    def interpret(
        self, outputs: Arrays, reward_unit: float, affine: Callable[[], tuple[Array, Array]]
    ) -> dict[str, Any]:
        """The greedy action, and half the width of the interval that holds 68% of the actions."""
        mean, std = outputs["mean"], outputs["std"]
        spread = (np.tanh(mean + std) - np.tanh(mean - std)) / 2
        return super().interpret({"mean": np.tanh(mean), "std": spread}, reward_unit, affine)

    def prepare(self, batches: Arrays, streams: Streams, since: int, now: int) -> Arrays:
        shape = batches["continuous"].shape
        noise, next_noise = streams["policy noise"].standard_normal((2, *shape))
        batches = batches | {"noise": noise, "next_noise": next_noise}
        if (alpha := self.options.ent_coef) != "auto":
            batches["bonus_weight"] = np.full(shape[0], alpha)
        return batches


class SAC(Soft):
    title = "Soft actor-critic"
    options_type = SACOptions
    spec = sac
    learners = shipped("sac:SAC")
    search = Soft.search | {"tau": (2e-3, 5e-2)}
