"""Gradients in NumPy alone, fast enough for a search that takes thousands of them.

A network is differentiated by backpropagation, and a loss by the complex step:
f'(x) = Im f(x + ih) / h, which is exact to rounding. So losses are written as plain formulas that
accept complex numbers: they compare real parts, and `.real` stops a gradient.
"""

import math
from collections.abc import Callable

import numpy as np

from zoo.seam import Array

STEP = 1e-30
Backward = Callable[[Array], tuple[Array, Array]]  # d output -> d weights (flat), d input


def slopes(loss: Callable[[Array], Array], x: Array) -> Array:
    """d loss[b] / d x[b, k], for a loss [..., B, K] -> [..., B] that treats each row alone."""
    return loss(x + 1j * STEP * np.eye(x.shape[1])[:, None]).imag.T / STEP


def minimum(a: Array, b: Array) -> Array:
    return np.where(a.real <= b.real, a, b)


def maximum(a: Array, b: Array) -> Array:
    return np.where(a.real >= b.real, a, b)


def clip(x: Array, low: float, high: float) -> Array:
    return np.where(x.real < low, low, np.where(x.real > high, high, x))


def _gelu(x: Array) -> Array:
    from scipy.special import erf  # slow to import, and few ports need it

    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda x: x * (x.real > 0),
    "gelu": _gelu,
    "tanh_gelu": lambda x: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}


def mlp(layers: list[Array], x: Array, activation: str, head: bool) -> tuple[Array, Backward]:
    """The output for [weight, bias, weight, ...]. A head is a last layer with no activation."""
    function, seen = ACTIVATIONS[activation], []
    for index in range(0, len(layers), 2):
        z = x @ layers[index] + layers[index + 1]
        linear = head and index == len(layers) - 2
        y = z if linear else function(z)
        seen.append((layers[index], x, z, y, linear))
        x = y

    def backward(d: Array) -> tuple[Array, Array]:
        gradients: list[Array] = []
        for weight, x, z, y, linear in reversed(seen):
            if not linear:
                tanh = activation == "tanh"
                d = d * (1 - y * y if tanh else function(z + 1j * STEP).imag / STEP)
            gradients[:0] = (x.T @ d).ravel(), d.sum(axis=0)
            d = d @ weight.T
        return np.concatenate(gradients), d

    return x, backward
