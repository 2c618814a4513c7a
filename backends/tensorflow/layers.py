"""Layers shared by the algorithms. Initial weights are loaded later."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import keras
import tensorflow as tf

from backends.tensorflow.engine.own import Harness, is_recording
from backends.tensorflow.engine.runtime import Tensor, Tensors
from zoo.seam import Image, Setup
from zoo.settings.options import Options


def gelu(x: Tensor) -> Tensor:
    """Keras's exact GELU rounds sqrt(2) to float32."""
    return 0.5 * x * (1.0 + tf.math.erf(x / math.sqrt(2.0)))


def leaky_relu(x: Tensor) -> Tensor:
    """With PyTorch's slope. tf.nn.leaky_relu would round it to float32."""
    return tf.where(x > 0, x, 0.01 * x)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": tf.tanh,
    "relu": tf.nn.relu,
    "gelu": gelu,
    "silu": tf.nn.silu,
    "elu": tf.nn.elu,
    "leaky_relu": leaky_relu,
}


def built(layer: keras.Layer, inputs: Sequence[int]) -> Any:
    """Keras makes weights at the first call; we need them now, to load the initial ones."""
    layer.build((None, *inputs))
    return layer


def dense(inputs: int, outputs: int, dtype: str) -> keras.Layer:
    return built(keras.layers.Dense(outputs, kernel_initializer="zeros", dtype=dtype), [inputs])


class LayerNorm(keras.Layer):
    """Keras's own has an epsilon of 1e-3, and calls its weights gamma and beta."""

    EPS = 1e-5

    def __init__(self, size: int, dtype: str) -> None:
        super().__init__(dtype=dtype)
        self.weight = self.add_weight(shape=[size], initializer="ones")
        self.bias = self.add_weight(shape=[size], initializer="zeros")
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        mean, variance = tf.nn.moments(x, axes=[1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + self.EPS) * self.weight.value + self.bias.value


class MLP(keras.Layer):
    """Hidden layers, then a linear head unless `outputs` is None."""

    def __init__(
        self,
        inputs: int,
        widths: Sequence[int],
        outputs: int | None,
        options: Options,
        activation: str | None = None,
    ) -> None:
        super().__init__(dtype=options.dtype)
        sizes, dtype = [inputs, *widths], options.dtype
        self.hidden = [dense(a, b, dtype) for a, b in pairwise(sizes)]
        normalised = widths if options.layer_norm else ()
        self.norms = [LayerNorm(width, dtype) for width in normalised]
        self.head = None if outputs is None else dense(sizes[-1], outputs, dtype)
        self.activation = ACTIVATIONS[activation or options.activation]
        self.built = True

    def call(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.hidden):
            x = layer(x)
            x = self.activation(self.norms[index](x) if self.norms else x)
        return x if self.head is None else self.head(x)


class CNN(keras.Layer):
    """uint8 [B, H, W, C] -> [B, features]."""

    def __init__(self, image: Image, options: Options) -> None:
        super().__init__(dtype=options.dtype)
        dtype = options.dtype
        settings = {"data_format": "channels_last", "kernel_initializer": "zeros", "dtype": dtype}
        self.convs = [
            built(
                keras.layers.Conv2D(filters, kernel, stride, **settings), [kernel, kernel, channels]
            )
            for channels, (filters, kernel, stride) in zip(image.channels, image.convs, strict=True)
        ]
        self.dense = dense(image.flat_size, image.features, dtype)
        self.norm = LayerNorm(image.features, dtype) if options.layer_norm else None
        self.flat_size, self.divisor = image.flat_size, image.divisor
        self.built = True

    def call(self, pixels: Tensor) -> Tensor:
        x = tf.cast(pixels, self.dtype) / self.divisor
        for conv in self.convs:
            x = tf.nn.relu(conv(x))
        x = self.dense(tf.reshape(x, [-1, self.flat_size]))
        return tf.nn.relu(x if self.norm is None else self.norm(x))


class BatchNorm(keras.Layer):
    """Keras's own keeps a biased running variance, whatever its eps and momentum are set to."""

    EPS, MOMENTUM = 1e-5, 0.1  # momentum: the new value's weight

    def __init__(self, size: int, dtype: str) -> None:
        super().__init__(dtype=dtype)
        self.weight = self.add_weight(shape=[size], initializer="ones")
        self.bias = self.add_weight(shape=[size], initializer="zeros")
        self.running_mean = self.add_weight(shape=[size], initializer="zeros", trainable=False)
        self.running_var = self.add_weight(shape=[size], initializer="ones", trainable=False)
        self.built = True

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        mean, variance = self.running_mean.value, self.running_var.value
        if training:
            mean, variance = tf.nn.moments(x, axes=[0])
            unbiased = variance * (x.shape[0] / (x.shape[0] - 1))
            self.running_mean.assign_add(self.MOMENTUM * (mean - self.running_mean.value))
            self.running_var.assign_add(self.MOMENTUM * (unbiased - self.running_var.value))
        return (x - mean) / tf.sqrt(variance + self.EPS) * self.weight.value + self.bias.value


class Encoder(keras.Layer):
    """Concatenates the vector (optionally batch-normalised) and each image's features.

    A user-defined encoder replaces both. It is in training mode only while a tape records it, and
    never in a target network.
    """

    def __init__(self, setup: Setup[Options], batch_norm: bool = False) -> None:
        super().__init__(dtype=setup.options.dtype)
        shapes, dtype = setup.shapes, setup.options.dtype
        self.features = shapes.features
        self.own = None
        if shapes.own:
            self.own = Harness(shapes.own.blueprint, shapes.own.blueprint.seed)
            self._tracked_parts = [self.own.layer, self.own.generator]  # for Keras's `variables`
        else:
            self.norm = BatchNorm(shapes.vector, dtype) if batch_norm and shapes.vector else None
            self.images = [CNN(image, setup.options) for image in shapes.images]
        self.built = True

    def call(self, obs: Tensors, training: bool = False) -> Tensor:
        if self.own:
            return self.own(obs, self.own.learns and is_recording())
        parts = []
        if "vector" in obs:
            vector = obs["vector"]
            parts.append(vector if self.norm is None else self.norm(vector, training=training))
        for index, cnn in enumerate(self.images):
            parts.append(cnn(obs[f"image{index}"]))
        return parts[0] if len(parts) == 1 else tf.concat(parts, axis=1)
