"""Forward passes. Canonical layout: dense [in, out], convolution [H, W, in, out], images NHWC."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zoo.seam import Array, Arrays, Image, Shapes

NORM_EPS = 1e-5
NORM_MOMENTUM = 0.1  # the weight of the new value


def relu(x: Array) -> Array:
    return np.maximum(x, 0.0)


def gelu(x: Array) -> Array:
    from scipy.special import erf  # slow to import, and few runs need it

    return 0.5 * x * (1.0 + erf(x / math.sqrt(2.0)))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"tanh": np.tanh, "relu": relu, "gelu": gelu}


def dense(weights: Arrays, name: str, x: Array) -> Array:
    return x @ weights[name + ".weight"] + weights[name + ".bias"]


def hidden(weights: Arrays, name: str, x: Array, widths: Sequence[int], activation: str) -> Array:
    for index in range(len(widths)):
        x = ACTIVATIONS[activation](dense(weights, f"{name}.hidden.{index}", x))
    return x


def mlp(weights: Arrays, name: str, x: Array, widths: Sequence[int], activation: str) -> Array:
    """Hidden layers, then a linear head."""
    return dense(weights, name + ".head", hidden(weights, name, x, widths, activation))


def conv(x: Array, kernel: Array, stride: int) -> Array:
    """Cross-correlation with no padding: [B, H, W, in] -> [B, H', W', out]."""
    windows = sliding_window_view(x, kernel.shape[:2], axis=(1, 2))
    return np.tensordot(windows[:, ::stride, ::stride], kernel, axes=((4, 5, 3), (0, 1, 2)))


def cnn(weights: Arrays, name: str, pixels: Array, image: Image) -> Array:
    """uint8 [B, H, W, C] -> [B, features]; the dense layer reads H, W, C in that order."""
    x = pixels.astype(weights[name + ".dense.weight"].dtype) / 255.0
    for index, (_, _, stride) in enumerate(image.convs):
        layer = f"{name}.convs.{index}"
        x = relu(conv(x, weights[layer + ".weight"], stride) + weights[layer + ".bias"])
    return relu(dense(weights, name + ".dense", x.reshape(-1, image.flat_size)))


def batch_norm(weights: Arrays, name: str, x: Array, training: bool) -> Array:
    if training:
        mean, variance = x.mean(axis=0), x.var(axis=0)
    else:
        mean, variance = weights[name + ".running_mean"], weights[name + ".running_var"]
    standard = (x - mean) / np.sqrt(variance + NORM_EPS)
    return standard * weights[name + ".weight"] + weights[name + ".bias"]


def running_statistics(weights: Arrays, name: str, x: Array) -> Arrays:
    """Batch norm's statistics after it sees `x`. The running variance is the unbiased one."""
    seen = {name + ".running_mean": x.mean(axis=0), name + ".running_var": x.var(axis=0, ddof=1)}
    return {key: weights[key] + NORM_MOMENTUM * (new - weights[key]) for key, new in seen.items()}


def encode(
    weights: Arrays, name: str, obs: Arrays, shapes: Shapes, training: bool = False
) -> Array:
    """[B, features]: the vector part (batch-normalised if it has a norm), then each image's."""
    parts = []
    if shapes.vector:
        vector = obs["vector"]
        if name + ".norm.weight" in weights:
            vector = batch_norm(weights, name + ".norm", vector, training)
        parts.append(vector)
    for index, image in enumerate(shapes.images):
        parts.append(cnn(weights, f"{name}.images.{index}", obs[f"image{index}"], image))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
