"""The networks that the algorithms share, composed from `zoo.specs.layers`."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from zoo.errors import OptionError
from zoo.seam import Array, Arrays, Image, Setup
from zoo.settings.options import Options
from zoo.specs.layers import BatchNorm, Conv, Dense, Layer, LayerNorm
from zoo.specs.own import Opaque


def relu(x: Array) -> Array:
    return np.maximum(x, 0.0)


def gelu(x: Array) -> Array:
    from scipy.special import erf  # slow to import, and few runs need it

    return 0.5 * x * (1.0 + erf(x / math.sqrt(2.0)))


def silu(x: Array) -> Array:
    """x sigmoid(x), with the sigmoid written as a tanh, which cannot overflow."""
    return 0.5 * x * (1.0 + np.tanh(0.5 * x))


def elu(x: Array) -> Array:
    return np.maximum(x, 0.0) + (np.exp(np.minimum(x, 0.0)) - 1.0)


def leaky_relu(x: Array) -> Array:
    return np.maximum(x, 0.01 * x)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": relu,
    "gelu": gelu,
    "silu": silu,
    "elu": elu,
    "leaky_relu": leaky_relu,
}


class MLP(Layer):
    """Hidden layers, then a linear head unless `outputs` is None.

    A hidden layer is dense, then a layer norm if the options ask for one, then the activation.
    """

    def __init__(
        self,
        name: str,
        inputs: int,
        widths: Sequence[int],
        outputs: int | None,
        options: Options,
        activation: str | None = None,
        head_scale: float = 1.0,
    ) -> None:
        if options.layer_norm and 1 in widths:
            raise OptionError("layer_norm would make a layer of width 1 constant. Widen the layer.")
        sizes = [inputs, *widths]
        self.hidden = [
            Dense(f"{name}.hidden.{i}", a, b) for i, (a, b) in enumerate(pairwise(sizes))
        ]
        normalised = widths if options.layer_norm else ()
        self.norms = [LayerNorm(f"{name}.norms.{i}", size) for i, size in enumerate(normalised)]
        self.head = None
        if outputs is not None:
            self.head = Dense(f"{name}.head", sizes[-1], outputs, "head", head_scale)
        self.activation = ACTIVATIONS[activation or options.activation]
        super().__init__(*self.hidden, *self.norms, self.head)

    def __call__(self, weights: Arrays, x: Array) -> Array:
        for index, layer in enumerate(self.hidden):
            x = layer(weights, x)
            x = self.activation(self.norms[index](weights, x) if self.norms else x)
        return x if self.head is None else self.head(weights, x)


class CNN(Layer):
    """uint8 [B, H, W, C] -> [B, features]. The dense layer reads H, W and C in that order."""

    def __init__(self, name: str, image: Image, options: Options) -> None:
        self.image = image
        self.convs = [
            Conv(f"{name}.convs.{i}", image.channels[i], *conv)
            for i, conv in enumerate(image.convs)
        ]
        self.dense = Dense(f"{name}.dense", image.flat_size, image.features, "image")
        self.norm = LayerNorm(f"{name}.norm", image.features) if options.layer_norm else None
        super().__init__(*self.convs, self.dense, self.norm)

    def __call__(self, weights: Arrays, pixels: Array) -> Array:
        x = pixels.astype(weights[self.dense.weight].dtype) / self.image.divisor
        for conv in self.convs:
            x = relu(conv(weights, x))
        x = self.dense(weights, x.reshape(-1, self.image.flat_size))
        return relu(x if self.norm is None else self.norm(weights, x))


class Encoder(Layer):
    """Observations -> [B, features]: the vector, then each image's features; or the user's own."""

    def __init__(self, name: str, setup: Setup[Options], batch_norm: bool = False) -> None:
        shapes = setup.shapes
        self.features = shapes.features
        self.own = Opaque(f"{name}.own", shapes.own, setup) if shapes.own else None
        self.vector, images = (0, ()) if shapes.own else (shapes.vector, shapes.images)
        self.norm = BatchNorm(f"{name}.norm", self.vector) if batch_norm and self.vector else None
        self.images = {
            f"image{i}": CNN(f"{name}.images.{i}", image, setup.options)
            for i, image in enumerate(images)
        }
        super().__init__(self.own, self.norm, *self.images.values())

    def __call__(self, weights: Arrays, obs: Arrays, training: bool = False) -> Array:
        if self.own:
            return self.own(weights, obs)
        parts = []
        if self.vector:
            vector = obs["vector"]
            parts.append(vector if self.norm is None else self.norm(weights, vector, training))
        for key, cnn in self.images.items():
            parts.append(cnn(weights, obs[key]))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def statistics_after(self, weights: Arrays, obs: Arrays) -> Arrays:
        """The running statistics, if there are any, after a training pass on `obs`."""
        return {} if self.norm is None else self.norm.statistics_after(weights, obs["vector"])
