"""Batch renormalisation (Ioffe 2017): batch norm, corrected towards the running statistics."""

from collections.abc import Callable, Sequence

import numpy as np

from zoo.seam import Array, Arrays
from zoo.settings.algorithm_options import CrossQOptions
from zoo.specs.layers import BatchNorm, Weight, constant
from zoo.specs.networks import MLP

EPS, MOMENTUM = 1e-3, 0.01  # momentum is the weight of the new value
R_MAX, D_MAX = 3.0, 5.0


class BatchRenorm(BatchNorm):
    """In training, (x - mean) / std * r + d, where the batch's variance divides by n - 1.

    r and d carry no gradient, and make the result match what the running statistics would give.
    They are clipped, and during the warm-up they are 1 and 0, which is plain batch norm.
    """

    def __init__(self, name: str, size: int, warmup_steps: int) -> None:
        super().__init__(name, size)
        self.r, self.d, self.steps = f"{name}.r", f"{name}.d", f"{name}.running_steps"
        self.weights[self.steps] = Weight((1,), constant(1, 0.0), "norm", False, positive=True)
        self.warmup_steps = warmup_steps

    def acting(self, weights: Arrays, x: Array) -> Array:
        x = (x - weights[self.mean]) / np.sqrt(weights[self.variance] + EPS)
        return x * weights[self.weight] + weights[self.bias]

    def corrections(self, weights: Arrays, x: Array) -> Arrays:
        if weights[self.steps][0] <= self.warmup_steps:
            return {self.r: np.ones(1), self.d: np.zeros(1)}
        running_std = np.sqrt(weights[self.variance] + EPS)
        r = np.sqrt(x.var(axis=0, ddof=1) + EPS) / running_std
        d = (x.mean(axis=0) - weights[self.mean]) / running_std
        return {self.r: r.clip(1 / R_MAX, R_MAX), self.d: d.clip(-D_MAX, D_MAX)}

    def training(self, weights: Arrays, x: Array, corrections: Arrays) -> Array:
        x = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0, ddof=1) + EPS)
        x = x * corrections[self.r] + corrections[self.d]
        return x * weights[self.weight] + weights[self.bias]

    def statistics_after(self, weights: Arrays, x: Array) -> Arrays:
        seen = {self.mean: x.mean(axis=0), self.variance: x.var(axis=0, ddof=1)}
        moved = {k: weights[k] + MOMENTUM * (new - weights[k]) for k, new in seen.items()}
        return moved | {self.steps: weights[self.steps] + 1}


class RenormMLP(MLP):
    """An MLP with a renormalisation before each dense layer, the head included."""

    def __init__(
        self,
        name: str,
        inputs: int,
        widths: Sequence[int],
        outputs: int,
        options: CrossQOptions,
        head_scale: float = 1.0,
    ) -> None:
        super().__init__(name, inputs, widths, outputs, options, head_scale=head_scale)
        self.renorms = [
            BatchRenorm(f"{name}.renorms.{i}", size, options.renorm_warmup_steps)
            for i, size in enumerate([inputs, *widths])
        ]
        for renorm in self.renorms:
            self.weights |= renorm.weights

    def _through(
        self, weights: Arrays, x: Array, renormalise: Callable[[BatchRenorm, Array], Array]
    ) -> Array:
        assert self.head is not None
        for index, layer in enumerate(self.hidden):
            x = layer(weights, renormalise(self.renorms[index], x))
            x = self.activation(self.norms[index](weights, x) if self.norms else x)
        return self.head(weights, renormalise(self.renorms[-1], x))

    def __call__(self, weights: Arrays, x: Array) -> Array:
        return self._through(weights, x, lambda renorm, x: renorm.acting(weights, x))

    def training(self, weights: Arrays, x: Array, corrections: Arrays) -> Array:
        return self._through(weights, x, lambda renorm, x: renorm.training(weights, x, corrections))

    def constants(self, weights: Arrays, x: Array) -> tuple[Arrays, Arrays]:
        """Every layer's r and d in a training pass on `x`, and the running statistics after it."""
        corrections: Arrays = {}
        statistics: Arrays = {}

        def noting(renorm: BatchRenorm, x: Array) -> Array:
            corrections.update(renorm.corrections(weights, x))
            statistics.update(renorm.statistics_after(weights, x))
            return renorm.training(weights, x, corrections)

        self._through(weights, x, noting)
        return corrections, statistics
