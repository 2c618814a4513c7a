"""Single layers. Each defines its weights' names, shapes and initialisers, and its forward pass.

A layer stores no values: it is called with a dictionary of weights, and reads its own by name.
The layout is dense [in, out], convolution [H, W, in, out] and images [B, H, W, C].
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zoo.seam import Array, Arrays

HIDDEN_GAIN = math.sqrt(2.0)
NORM_EPS = 1e-5
NORM_MOMENTUM = 0.1  # the weight of the new value

Start = Callable[[str, np.random.Generator], Array]  # (the `init` option, a generator) -> values
Role = Literal["image", "hidden", "head", "norm", "free"]


@dataclass(frozen=True)
class Weight:
    shape: tuple[int, ...]
    start: Start
    role: Role  # parameter noise skips norms, and the parity tests give heads extreme values
    trained: bool = True  # false for a running statistic
    positive: bool = False
    dtype: str | None = None  # if it is not a float


def constant(size: int, value: float) -> Start:
    return lambda scheme, rng: np.full(size, value)


def orthogonal(rows: int, columns: int, rng: np.random.Generator) -> Array:
    """Saxe et al. 2014. Fixing the signs makes the draw uniform, and the same with any LAPACK."""
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diagonal(r))
    return q if rows >= columns else q.T


class Layer:
    """Anything with weights. A composite layer has the weights of its parts, in the order given."""

    def __init__(self, *parts: "Layer | None") -> None:
        self.weights: dict[str, Weight] = {}
        for part in parts:
            if part is not None:
                self.weights |= part.weights


class Parameter(Layer):
    """A trained vector that belongs to no layer, such as a policy's log std."""

    def __init__(self, name: str, size: int, start: float) -> None:
        self.name = name
        self.weights = {name: Weight((size,), constant(size, start), "free")}

    def __call__(self, weights: Arrays) -> Array:
        return weights[self.name]


class Affine(Layer):
    """A weight [..., out] and a bias [out]. `scale` multiplies their initial values."""

    def __init__(self, name: str, shape: tuple[int, ...], role: Role, scale: float = 1.0) -> None:
        self.weight, self.bias = f"{name}.weight", f"{name}.bias"
        self.shape, self.scale = shape, scale
        self.gain = 1.0 if role == "head" else HIDDEN_GAIN
        self.fan_in, self.fan_out = math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1]
        self.weights = {
            self.weight: Weight(shape, self._first_weight, role),
            self.bias: Weight(shape[-1:], self._first_bias, role),
        }

    def _first_weight(self, scheme: str, rng: np.random.Generator) -> Array:
        if scheme == "orthogonal":
            matrix = self.gain * orthogonal(self.fan_in, self.shape[-1], rng)
            return self.scale * matrix.reshape(self.shape)
        if scheme == "torch":
            limit = 1.0 / math.sqrt(self.fan_in)
        else:
            limit = math.sqrt(6.0 / (self.fan_in + self.fan_out))
        return self.scale * rng.uniform(-limit, limit, self.shape)

    def _first_bias(self, scheme: str, rng: np.random.Generator) -> Array:
        if scheme != "torch":
            return np.zeros(self.shape[-1])
        limit = 1.0 / math.sqrt(self.fan_in)
        return self.scale * rng.uniform(-limit, limit, self.shape[-1])


class Dense(Affine):
    def __init__(
        self, name: str, inputs: int, outputs: int, role: Role = "hidden", scale: float = 1.0
    ) -> None:
        super().__init__(name, (inputs, outputs), role, scale)

    def __call__(self, weights: Arrays, x: Array) -> Array:
        return x @ weights[self.weight] + weights[self.bias]


class Conv(Affine):
    """Cross-correlation with no padding: [B, H, W, in] -> [B, H', W', out]."""

    def __init__(self, name: str, channels: int, filters: int, kernel: int, stride: int) -> None:
        super().__init__(name, (kernel, kernel, channels, filters), "image")
        self.stride = stride

    def __call__(self, weights: Arrays, x: Array) -> Array:
        windows = sliding_window_view(x, self.shape[:2], axis=(1, 2))
        windows = windows[:, :: self.stride, :: self.stride]
        product = np.tensordot(windows, weights[self.weight], axes=((4, 5, 3), (0, 1, 2)))
        return product + weights[self.bias]


class Norm(Layer):
    """The learned scale and shift that follow a normalisation."""

    def __init__(self, name: str, size: int) -> None:
        self.weight, self.bias = f"{name}.weight", f"{name}.bias"
        self.weights = {
            self.weight: Weight((size,), constant(size, 1.0), "norm"),
            self.bias: Weight((size,), constant(size, 0.0), "norm"),
        }

    def rescaled(self, weights: Arrays, centred: Array, variance: Array) -> Array:
        return centred / np.sqrt(variance + NORM_EPS) * weights[self.weight] + weights[self.bias]


class LayerNorm(Norm):
    """Standardises each row of [B, size] by its own mean and biased variance."""

    def __call__(self, weights: Arrays, x: Array) -> Array:
        centred = x - x.mean(axis=1, keepdims=True)
        return self.rescaled(weights, centred, (centred * centred).mean(axis=1, keepdims=True))


class BatchNorm(Norm):
    """Standardises each column of [B, size]: batch statistics in training, else running ones."""

    def __init__(self, name: str, size: int) -> None:
        super().__init__(name, size)
        self.mean, self.variance = f"{name}.running_mean", f"{name}.running_var"
        zeros, ones = constant(size, 0.0), constant(size, 1.0)
        self.weights[self.mean] = Weight((size,), zeros, "norm", trained=False)
        self.weights[self.variance] = Weight((size,), ones, "norm", trained=False, positive=True)

    def __call__(self, weights: Arrays, x: Array, training: bool = False) -> Array:
        if training:
            return self.rescaled(weights, x - x.mean(axis=0), x.var(axis=0))
        return self.rescaled(weights, x - weights[self.mean], weights[self.variance])

    def statistics_after(self, weights: Arrays, x: Array) -> Arrays:
        """The running statistics after a training pass on `x`. The running variance is unbiased."""
        seen = {self.mean: x.mean(axis=0), self.variance: x.var(axis=0, ddof=1)}
        return {k: weights[k] + NORM_MOMENTUM * (new - weights[k]) for k, new in seen.items()}
