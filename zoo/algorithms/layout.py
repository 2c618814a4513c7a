"""The names and shapes of an algorithm's weights, and their initial values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from zoo.seam import Array, Arrays, Shapes

HIDDEN_GAIN = math.sqrt(2.0)


@dataclass(frozen=True)
class Layer:
    """A dense [in, out] or convolution [H, W, in, out] weight, with its bias [out]."""

    shape: tuple[int, ...]
    gain: float = HIDDEN_GAIN  # of the orthogonal scheme
    scale: float = 1.0  # under every scheme


Layout = dict[str, Layer | Array]  # an array is a weight that starts as itself


def mlp(
    name: str, inputs: int, widths: Sequence[int], outputs: int | None, head_scale: float = 1.0
) -> Layout:
    sizes = [inputs, *widths]
    layout: Layout = {f"{name}.hidden.{i}": Layer(pair) for i, pair in enumerate(pairwise(sizes))}
    if outputs is not None:
        layout[f"{name}.head"] = Layer((sizes[-1], outputs), gain=1.0, scale=head_scale)
    return layout


def encoder(name: str, shapes: Shapes, batch_norm: bool = False) -> Layout:
    layout: Layout = {}
    if batch_norm and shapes.vector:
        for key, start in {
            "weight": 1.0,
            "bias": 0.0,
            "running_mean": 0.0,
            "running_var": 1.0,
        }.items():
            layout[f"{name}.norm.{key}"] = np.full(shapes.vector, start)
    for i, image in enumerate(shapes.images):
        for j, (filters, kernel, _) in enumerate(image.convs):
            layout[f"{name}.images.{i}.convs.{j}"] = Layer(
                (kernel, kernel, image.channels[j], filters)
            )
        layout[f"{name}.images.{i}.dense"] = Layer((image.flat_size, image.features))
    return layout


def weight_shapes(layout: Layout) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for name, entry in layout.items():
        if isinstance(entry, Layer):
            shapes |= {name + ".weight": entry.shape, name + ".bias": entry.shape[-1:]}
        else:
            shapes[name] = entry.shape
    return shapes


def orthogonal(rows: int, columns: int, rng: np.random.Generator) -> Array:
    """Saxe et al. 2014. The sign makes the draw uniform, and the same under any LAPACK."""
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diagonal(r))
    return q if rows >= columns else q.T


def draw(layer: Layer, scheme: str, rng: np.random.Generator) -> tuple[Array, Array]:
    *inputs, outputs = layer.shape
    fan_in, fan_out = math.prod(inputs), math.prod(inputs[:-1]) * outputs
    if scheme == "torch":
        limit = 1.0 / math.sqrt(fan_in)
        return rng.uniform(-limit, limit, layer.shape), rng.uniform(-limit, limit, outputs)
    if scheme == "keras":
        limit = math.sqrt(6.0 / (fan_in + fan_out))
        return rng.uniform(-limit, limit, layer.shape), np.zeros(outputs)
    return layer.gain * orthogonal(fan_in, outputs, rng).reshape(layer.shape), np.zeros(outputs)


def initialize(layout: Layout, scheme: str, dtype: str, rng: np.random.Generator) -> Arrays:
    """Drawn in float64 and then rounded, so both precisions start at the same place."""
    weights: Arrays = {}
    for name, entry in layout.items():
        if isinstance(entry, Layer):
            weight, bias = draw(entry, scheme, rng)
            weights |= {name + ".weight": entry.scale * weight, name + ".bias": entry.scale * bias}
        else:
            weights[name] = entry
    return {name: np.array(weight, dtype, order="C") for name, weight in weights.items()}
